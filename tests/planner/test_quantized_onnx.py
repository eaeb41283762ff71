"""Quantised ONNX models stay on the kernels, and agree with ONNX Runtime."""

import numpy as np
import pytest
from onnx import numpy_helper

from mslite_tool.importers import read_model
from mslite_tool.runtime.executor import Executor
from tests.importers.onnx.models import assert_same, noise, on_onnxruntime, parse, saved


def profiled(folder, model, feeds, **allowance):
    path = saved(model, folder)
    profile = Executor(read_model(path)).profile(feeds)
    for name, want in on_onnxruntime(path, feeds).items():
        assert_same(profile.values[name], want, **allowance)
    assert {step.ran_on for step in profile.steps} == {"kernel"}
    return [[layer.type for layer in step.layers] for step in profile.steps if not step.is_layout_copy]


def qdq(body, w_shape, axis, dtype=np.uint8, outputs=""):
    """`body` makes `real` from `x`, `w` and `bias`, with 8 channels."""
    text = f"""g ({np.dtype(dtype)}[2,4,6,6] raw) => ({np.dtype(dtype)}[] y {outputs}) {{
        x = DequantizeLinear(raw, x_scale, zero)
        w = DequantizeLinear<axis={axis}>(w_raw, w_scale)
        {body}
        y = QuantizeLinear(real, y_scale, zero)
    }}"""
    weights = {"w_raw": noise(*w_shape, dtype=np.int8), "w_scale": (np.abs(noise(8)) + 1) / 500, "bias": noise(8)}
    scales = {"x_scale": np.float32(0.02), "y_scale": np.float32(0.07), "zero": np.array(90, dtype)}
    return parse(text, **weights, **scales), {"raw": noise(2, 4, 6, 6, dtype=dtype)}


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(
    ("body", "w_shape", "axis"),
    [
        ("real = Conv<pads=[1,1,1,1]>(x, w, bias)", (8, 4, 3, 3), 0),
        ("c = Conv<group=4>(x, w) real = Relu(c)", (8, 1, 3, 3), 0),
        ("m = MatMul(x, w) real = Add(m, bias)", (6, 8), 1),
    ],
)
def test_qdq_becomes_one_integer_product(tmp_path, body, w_shape, axis, dtype):
    steps = profiled(tmp_path, *qdq(body, w_shape, axis, dtype), steps=1)
    assert all(step[0] in ("Conv", "MatMul") and step[-2:] == ["QuantizeLinear", "DequantizeLinear"] for step in steps)


@pytest.mark.parametrize(
    ("body", "w_shape", "axis", "outputs"),
    [
        ("real = Conv(x, w)", (8, 4, 1, 1), 0, ", float[] real"),
        ("real = Conv(x, w)", (8, 4, 1, 1), 0, ", float[] x"),
        ("c = Conv(x, w) real = Tanh(c)", (8, 4, 1, 1), 0, ""),
        ("c = Conv(x, w) real = Mul(c, y_scale)", (8, 4, 1, 1), 0, ""),
        ("a = Conv(x, w) b = QuantizeLinear(a, y_scale) real = DequantizeLinear(b, y_scale)", (8, 4, 1, 1), 0, ""),
        (
            "wide = Concat<axis=1>(x, x) q = QuantizeLinear(wide, x_scale, zero) "
            "d = DequantizeLinear(q, x_scale, zero) real = Conv(d, w)",
            (8, 8, 1, 1),
            1,
            "",
        ),
    ],
    ids=["observed result", "observed input", "activation", "factor", "in a chain", "scales along the depth"],
)
def test_qdq_keeps_what_an_integer_product_cannot_do(tmp_path, body, w_shape, axis, outputs):
    profiled(tmp_path, *qdq(body, w_shape, axis, outputs=outputs), steps=1)


@pytest.mark.parametrize("bias", [2**31 - 1000, -(2**31) + 1000])
def test_a_dead_channel_whose_bias_fills_an_int32_stays_on_integers(tmp_path, bias):
    model, feeds = qdq("real = Conv(x, w, bias)", (8, 4, 3, 3), 0)
    stored = {each.name: each for each in model.graph.initializer}
    scales, biases = (numpy_helper.to_array(stored[name]).copy() for name in ("w_scale", "bias"))
    scales[3], biases[3] = 2 / 0.02 / 2**31, 2 * bias / 2**31
    for name, values in (("w_scale", scales), ("bias", biases)):
        stored[name].CopyFrom(numpy_helper.from_array(values, name))
    assert profiled(tmp_path, model, feeds, steps=1) == [["Conv", "QuantizeLinear", "DequantizeLinear"]]


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("body", ["real = Add(a, b)", "sum = Add(a, b) real = Relu(sum)", "real = Add(a, a)"])
def test_a_qdq_sum_is_one_step(tmp_path, dtype, body):
    text = f"""g ({dtype}[3,40] p, {dtype}[40] q) => ({dtype}[] y) {{
        a = DequantizeLinear(p, a_scale, zero) b = DequantizeLinear(q, b_scale) {body}
        y = QuantizeLinear(real, y_scale, zero)
    }}"""
    scales = dict(zip(("a_scale", "b_scale", "y_scale"), np.float32([0.02, 0.013, 0.031]), strict=True))
    feeds = {"p": noise(3, 40, dtype=dtype), "q": noise(40, dtype=dtype)}
    (step,) = profiled(tmp_path, parse(text, zero=np.array(90, dtype), **scales), feeds, steps=1)
    assert step[0] == "Add"


@pytest.mark.parametrize("depth", [1, 64, 258, 259, 900])
def test_products_of_two_activations_are_exact(tmp_path, depth):
    a, b = (noise(*shape, dtype=np.uint8) // 2 + 128 for shape in ((2, 3, 5, depth), (3, depth, 7)))
    text = """g (uint8[2,3,5,K] a, uint8[3,K,7] b) => (uint8[] y) {
        y = QLinearMatMul(a, scale, zero, b, scale, zero, y_scale, zero)
    }"""
    model = parse(text, scale=np.float32(0.1), zero=np.uint8(3), y_scale=np.float32(2.5 * depth))
    profiled(tmp_path, model, {"a": a, "b": b})


@pytest.mark.parametrize("x", [noise(5, 40), np.abs(noise(5, 40)), -np.abs(noise(5, 40)), noise(5, 40) * 0])
def test_dynamic_quantization_is_exact(tmp_path, x):
    text = """g (float[5,40] x) => (uint8[] q, float[] scale, uint8[] zero, int32[] y) {
        q, scale, zero = DynamicQuantizeLinear(x)
        y = MatMulInteger(q, w, zero, w_zero)
    }"""
    model = parse(text, w=noise(40, 9, dtype=np.uint8), w_zero=np.uint8(120))
    profiled(tmp_path, model, {"x": x}, tolerance=0)
