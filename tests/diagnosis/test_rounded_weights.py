"""Healthy twins whose weights all round one way, and float dumps that match some of a twin's layers exactly."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnxruntime.quantization import quantize_dynamic

from tests.diagnosis.devices import Net, blamed, diagnose, normal
from tests.diagnosis.test_arithmetics import four_bit
from tests.importers.onnx.models import parse, saved

X = np.abs(normal(4, 128, seed=1))
NEARLY_EQUAL = 1 + np.abs(normal(128, 64, scale=0.02, seed=2))


def dynamic(source):
    quantize_dynamic(source, twin := source.with_name("twin.onnx"), per_channel=True)
    return twin


def layer_verdicts(diagnosis):
    return {check.verdict for check in diagnosis.checks.values()}


@pytest.mark.parametrize(("gain", "expected"), [(1, "pass"), (1.3, "fail")])
def test_nearly_equal_weights_may_all_round_up(gain, expected, tmp_path):
    net = Net({"h": ("MatMul", "x w")}, {"w": NEARLY_EQUAL * np.linspace(-1, 1, 64)}, X)
    twin = four_bit(net.but(w=np.float32(net.weights["w"] * gain)), tmp_path / "twin.onnx")
    assert layer_verdicts(diagnose(twin, net.save(tmp_path / "float.onnx"), X)) == {expected}


@pytest.mark.parametrize(
    ("name", "gain", "expected"), [("w_scale", 1, "pass"), ("w_scale", 1.1, "fail"), ("w_quantized", 0, "fail")]
)
def test_small_weights_beside_an_outlier_may_all_round_to_zero(name, gain, expected, tmp_path):
    w = np.abs(normal(128, 64, scale=0.002, seed=3))
    w[::16] = np.linspace(1, 2, 64) * np.linspace(1, 0.9, 8)[:, None]
    source = Net({"h": ("MatMul", "x w")}, {"w": w}, X).save(tmp_path / "float.onnx")
    model = onnx.load(twin := dynamic(source))
    [stored] = (each for each in model.graph.initializer if each.name == name)
    stored.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(stored) * gain, name))
    onnx.save(model, twin)
    assert layer_verdicts(diagnose(twin, source, X)) == {expected}


@pytest.mark.parametrize("form", ["average", "product of masks"])
def test_a_layer_that_loses_nothing_does_not_make_a_float_dump_the_twins_own(form, tmp_path):
    w, pairs, mask = normal(128, 64), np.kron(np.eye(64), [[1], [1]]).astype(np.int8), (X > 0.2).astype(np.int32)
    nodes, y = {
        "average": ("p = DequantizeLinear(pairs, half) y = MatMul(x, p)", X @ pairs / 2),
        "product of masks": ("b = Greater(x, low) m = Cast<to=6>(b) t = Transpose(m) y = MatMul(m, t)", mask @ mask.T),
    }[form]
    step = np.abs(w).max() / 127
    text = f"g (float[4,128] x) => (h, y) {{ w = DequantizeLinear(steps, step) h = MatMul(x, w) {nodes} }}"
    weights = {"steps": np.int8(np.rint(w / step)), "step": step, "pairs": pairs}
    twin = saved(parse(text, **weights, half=np.float32(0.5), low=np.float32(0.2)), tmp_path)
    np.savez(tmp_path / "dump.npz", h=X @ w, y=y)
    assert blamed(diagnose(twin, tmp_path / "dump.npz", X)) == []
