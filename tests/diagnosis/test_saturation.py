"""8-bit ONNX products, on a device whose sums of two products saturate, and on one with another fault."""

import numpy as np
import pytest

from tests.diagnosis.devices import diagnose, kinds
from tests.importers.onnx.models import on_onnxruntime, parse, saved

RNG = np.random.default_rng(3)
X = RNG.integers(0, 256, (1, 3, 9, 9), np.uint8)
W = RNG.integers(-127, 128, (8, 3, 2, 2), np.int8)
BIAS = RNG.integers(-9000, 9000, 8, np.int32)
SCALES = {"x_scale": np.float32(0.02), "w_scale": np.linspace(0.004, 0.008, 8, dtype="f"), "y_scale": np.float32(0.1)}
CONSTANTS = {"w": W, "bias": BIAS, "bias_scale": SCALES["x_scale"] * SCALES["w_scale"], "w_zero": np.zeros(8, np.int8)}
FORMS = {
    "operator": "y = QLinearConv<pads=[1,1,0,0]>(x, x_scale, zero, w, w_scale, w_zero, y_scale, zero, bias)",
    "qdq": """a = DequantizeLinear(x, x_scale, zero)
        b = DequantizeLinear<axis=0>(w, w_scale)
        c = DequantizeLinear<axis=0>(bias, bias_scale)
        real = Conv<pads=[1,1,0,0]>(a, b, c)
        y = QuantizeLinear(real, y_scale, zero)""",
}
ZERO = 140


def in_16_bits(inputs, weights):
    products = [int(a) * int(b) for a, b in zip(inputs, weights, strict=True)]
    return sum(max(min(sum(products[i : i + 2]), 32767), -32768) for i in range(0, len(products), 2))


def convolved(by_pixel=False, total=in_16_bits):
    image = np.pad(X[0].transpose(1, 2, 0), [(1, 0), (1, 0), (0, 0)], constant_values=ZERO)
    sums, runs = np.zeros((1, 8, 9, 9)), (4 if by_pixel else 1, -1)
    for channel, row, column in np.ndindex(8, 9, 9):
        window, kernel = image[row : row + 2, column : column + 2], W[channel].transpose(1, 2, 0)
        raw = sum(map(total, window.reshape(runs), kernel.reshape(runs)))
        sums[0, channel, row, column] = raw - ZERO * kernel.sum(dtype=int) + BIAS[channel]
    steps = sums * (CONSTANTS["bias_scale"] / SCALES["y_scale"])[:, None, None]
    return (np.rint(steps) + ZERO).clip(0, 255).astype(np.uint8)


def convolution(form, folder):
    text = f"g (uint8[1,3,9,9] x) => (uint8[1,8,9,9] y) {{ {FORMS[form]} }}"
    return saved(parse(text, zero=np.uint8(ZERO), **SCALES, **CONSTANTS), folder)


def against(model, x, folder, **tensors):
    np.savez(folder / "reference.npz", **tensors)
    return diagnose(model, folder / "reference.npz", x)


@pytest.mark.parametrize("by_pixel", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_saturation_is_named(form, by_pixel, tmp_path):
    assert kinds(against(convolution(form, tmp_path), X, tmp_path, y=convolved(by_pixel))) == ["saturation"]


@pytest.mark.parametrize("form", FORMS)
def test_sums_that_saturate_elsewhere_are_not_taken_for_it(form, tmp_path):
    def clipped_at_the_end(inputs, weights):
        return np.clip(inputs.astype(int) @ weights, -32768, 32767)

    diagnosis = against(convolution(form, tmp_path), X, tmp_path, y=convolved(total=clipped_at_the_end))
    assert diagnosis.culprits
    assert "saturation" not in kinds(diagnosis)


def test_the_real_runtime_passes_or_is_said_to_saturate(tmp_path):
    diagnosis = diagnose(convolution("operator", tmp_path), "onnxruntime", X)
    assert kinds(diagnosis) == ["saturation"] * bool(diagnosis.culprits)


DYNAMIC = """g (float[4,64] x) => (float[4,16] y) {
    raw, scale, zero = DynamicQuantizeLinear(x)
    sums = MatMulInteger(raw, w, zero)
    real = Cast<to=1>(sums)
    y = Mul(real, scale)
}"""


@pytest.mark.parametrize("kept", [("raw", "scale", "zero", "sums", "y"), ("sums", "y")])
@pytest.mark.parametrize(("fault", "expected"), [(None, None), ("saturation", ["saturation"]), ("one weight", [])])
def test_the_integers_of_a_dynamic_model_are_allowed_no_quantisation_noise(kept, fault, expected, tmp_path):
    rng = np.random.default_rng(4)
    x, w = rng.random((4, 64), np.float32), rng.integers(-127, 128, (64, 16), np.int8)
    (quantiser := tmp_path / "quantiser").mkdir()
    text = "g (float[4,64] x) => (uint8[] raw, float scale, uint8 zero) { raw, scale, zero = DynamicQuantizeLinear(x) }"
    dump = on_onnxruntime(saved(parse(text), quantiser), {"x": x})
    sums = dump["raw"].astype(int) @ w
    if fault == "saturation":
        sums = np.array([[in_16_bits(row, column) for column in w.T] for row in dump["raw"]])
    elif fault:
        sums[:, 5] += 2 * dump["raw"][:, 7].astype(int)
    dump |= {"sums": sums.astype(np.int32), "y": sums.astype(np.float32) * dump["scale"]}

    diagnosis = against(saved(parse(DYNAMIC, w=w), tmp_path), x, tmp_path, **{name: dump[name] for name in kept})

    assert [culprit.tensor for culprit in diagnosis.culprits] == ["sums"] * bool(fault)
    assert not fault or [kind for kind in kinds(diagnosis) if kind != "channels"] == expected
