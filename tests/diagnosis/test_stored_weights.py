"""A converter that stores float weights more coarsely. That is a precision, and it must hide no fault."""

import numpy as np
import pytest

import mslite_tool
from mslite_tool.diagnosis import Verdict
from tests.diagnosis.devices import CNN, Net, blamed, normal

GAINS = (CNN.weights["scale"] / np.sqrt(CNN.weights["variance"] + 1e-5))[:, None, None, None]


def nearest_half(w):
    return w.astype(np.float16)


def truncated_half(w):
    return (w.view(np.uint32) & 0xFFFFE000).view(np.float32)


def asymmetric(w):
    rows = w.reshape(len(w), -1)
    low, steps = rows.min(1, keepdims=True), np.ptp(rows, 1, keepdims=True) / 255
    return (low + steps * np.rint((rows - low) / steps)).reshape(w.shape)


def symmetric_nibbles(w):
    steps = np.abs(w).reshape(len(w), -1).max(1).reshape(-1, *(1,) * (w.ndim - 1)) / 7
    return np.rint(w / steps) * steps


def converted(rounded, **changes):
    """The first convolution's weights are rounded with their BatchNorm folded in."""
    w = CNN.weights | changes
    first = rounded(np.float32(w["w1"] * GAINS)) / GAINS
    return CNN.but(
        **changes | {"w1": first, "w2": rounded(w["w2"]), "w3": rounded(w["w3"]), "w4": rounded(w["w4"].T.copy()).T}
    )


@pytest.mark.parametrize("names", ["y", "act gate right y"])
@pytest.mark.parametrize(
    ("rounded", "text"),
    [
        (nearest_half, "weights stored in float16;"),
        (truncated_half, "float16 (towards zero)"),
        (asymmetric, "8 bits (asymmetric, by channel)"),
        (symmetric_nibbles, "4 bits (symmetric, by channel)"),
    ],
)
def test_the_scheme_is_recovered_and_said(rounded, text, names, tmp_path):
    diagnosis = CNN.against(converted(rounded).dump(names), tmp_path)
    assert (diagnosis.verdict, text in diagnosis.summary) == (Verdict.PASS, True)


@pytest.mark.parametrize("rounded", [asymmetric, symmetric_nibbles])
def test_a_fault_smaller_than_the_rounding_does_not_pass(rounded, tmp_path):
    device = converted(rounded, b2=CNN.weights["b2"] * 1.03)
    assert CNN.against(device.dump("act left right y"), tmp_path).verdict is not Verdict.PASS


def test_a_fault_beside_it_is_one_fault(tmp_path):
    assert blamed(CNN.against(converted(asymmetric, b2=np.zeros(8)).dump("act left right y"), tmp_path)) == ["left"]


@pytest.mark.parametrize("seed", range(6))
def test_one_large_probability_shows_no_scheme(seed, tmp_path):
    net = Net(
        {"z": ("MatMul", "x w"), "y": ("Softmax", "z")}, {"w": normal(40, 3, seed=0)}, normal(1, 40, scale=2, seed=1)
    )
    device = net.but(w=net.weights["w"] + normal(40, 3, scale=0.02, seed=seed + 2))
    assert net.against(device.dump("y"), tmp_path).verdict is Verdict.FAIL


def test_a_recurrent_layers_weights_have_a_scale_for_each_row(tmp_path):
    weights = {"w": normal(1, 64, 12), "r": normal(1, 64, 16)}
    net = Net({"y": ("LSTM", "x w r", {"hidden_size": 16})}, weights, normal(9, 2, 12, scale=1))
    device = net.but(**{name: asymmetric(each[0])[None] for name, each in weights.items()})
    diagnosis = net.against(device.dump(), tmp_path)
    assert (diagnosis.verdict, "8 bits (asymmetric, by channel)" in diagnosis.summary) == (Verdict.PASS, True)


def test_a_transposed_convolutions_weights_may_be_cut_as_they_are_stored(tmp_path):
    net = Net({"y": ("ConvTranspose", "x w")}, {"w": (w := normal(3, 6, 4, 4))})
    device = net.but(w=asymmetric(w.reshape(6, -1)).reshape(w.shape))
    assert net.against(device.dump(), tmp_path).verdict is Verdict.PASS


def test_biases_may_be_rounded_too(tmp_path):
    """They are large here, and so make most of the error."""
    weights = {"w": normal(12, 40), "b": normal(40, scale=3), "v": normal(40, 24), "c": normal(24, scale=9)}
    layers = {"h": ("Gemm", "x w b"), "t": ("Tanh", "h"), "p": ("MatMul", "t v"), "y": ("Add", "p c")}
    net = Net(layers, weights, normal(1, 12, scale=1))
    device = net.but(**{name: nearest_half(each) for name, each in weights.items()})
    assert "weights stored in float16" in net.against(device.dump("y"), tmp_path).summary


@pytest.mark.parametrize("seed", range(6))
def test_twenty_values_show_a_scheme_though_some_weights_fell_the_other_way(seed, tmp_path):
    """A converter that folds a BatchNorm in its own order of operations rounds weights near a tie differently."""
    w = normal(256, 20, seed=seed)
    net = Net({"y": ("MatMul", "x w")}, {"w": w}, normal(1, 256, scale=1, seed=seed + 6))
    device = net.but(w=nearest_half(w * (1 + normal(256, 20, scale=1e-6, seed=seed + 12))))
    assert "weights stored in float16" in net.against(device.dump("y"), tmp_path).summary


def many_samples(outputs, rounded, spoil, folder):
    """Thirty of them, with the results of a device that has rounded the weights, and has then done `spoil`."""
    weights = {"w": normal(24, 32, seed=1), "v": normal(32, outputs, seed=2)}
    xs = normal(30, 1, 24, scale=1, seed=3)
    net = Net({"h": ("MatMul", "x w"), "t": ("Tanh", "h"), "y": ("MatMul", "t v")}, weights, xs[0])
    w, v = (np.float32(rounded(np.ascontiguousarray(each.T)).T) for each in net.weights.values())
    np.save(folder / "y.npy", spoil(np.tanh(xs @ w) @ v))
    return mslite_tool.compare(net.save(folder / "model.onnx"), folder / "y.npy", list(xs))


@pytest.mark.parametrize("rounded", [nearest_half, asymmetric])
def test_two_values_show_a_scheme_over_several_samples(rounded, tmp_path):
    report = many_samples(2, rounded, lambda y: y, tmp_path)
    assert (report.verdict, "weights stored in" in report.summary) == ("pass", True)


@pytest.mark.parametrize("index", [0, 11, 29])
def test_the_rounding_hides_no_fault_of_one_sample(index, tmp_path):
    def spoil(y):
        y[index, 0, 5] += y.std() / 20
        return y

    assert many_samples(40, symmetric_nibbles, spoil, tmp_path).verdict != "pass"


def test_a_small_fault_in_one_of_two_layers_neither_passes_nor_blames_the_other(tmp_path):
    weights = {"w": normal(24, 48, seed=1), "v": normal(48, 32, seed=2)}
    net = Net({"h": ("MatMul", "x w"), "y": ("MatMul", "h v")}, weights, normal(1, 24, scale=1, seed=3))
    w, v = map(nearest_half, net.weights.values())
    diagnosis = net.against(net.but(w=w, v=v + normal(48, 32, scale=5e-4 * v.std(), seed=4)).dump("h y"), tmp_path)
    assert (diagnosis.verdict is not Verdict.PASS, "h" in blamed(diagnosis)) == (True, False)
