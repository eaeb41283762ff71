"""ONNX Runtime's integer kernels, bit for bit."""

import numpy as np
import pytest
from onnx import helper

import mslite_tool
from mslite_tool.importers import read_model
from mslite_tool.runtime.executor import Executor, Options
from tests.importers.onnx.models import on_onnxruntime, one_node, saved


@pytest.fixture(params=[np.int8, np.uint8])
def dtype(request):
    return request.param


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


@pytest.fixture
def check(tmp_path):
    def check(kind, x, *constants, **attributes):
        domain = "" if kind in ("QLinearConv", "QLinearMatMul", "Resize") else "com.microsoft."
        model, feeds = one_node(domain + kind, x, *constants, opset=21)
        # Added apart, because QLinearSoftmax has an attribute called opset.
        model.graph.node[0].attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        expected = on_onnxruntime(path := saved(model, tmp_path), feeds)["y0"]
        for runner in (mslite_tool.load(path), Executor(read_model(path), options=Options(kernels=False))):
            np.testing.assert_array_equal(runner.run(feeds)["y0"], expected, strict=True)

    return check


def raw(rng, dtype, *shape):
    return rng.integers(0, 256, shape).astype(dtype)


def weights(rng, *shape):
    """Seven bits, because without VNNI the runtime's sums of two products saturate."""
    return rng.integers(-64, 64, shape).astype(np.int8)


def quant(rng, dtype, scale=0.05):
    return np.float32(scale * rng.uniform(0.5, 1.5)), dtype(np.iinfo(dtype).min + rng.integers(60, 200))


def test_conv(check, rng, dtype):
    w = weights(rng, 30, 4, 3, 3), rng.uniform(0.002, 0.004, 30).astype(np.float32), np.zeros(30, np.int8)
    bias = rng.integers(-5000, 5000, 30).astype(np.int32)
    check("QLinearConv", raw(rng, dtype, 2, 4, 30, 30), *quant(rng, dtype), *w, *quant(rng, dtype), bias, pads=[1] * 4)


def test_matmul(check, rng, dtype):
    w = weights(rng, 20, 200), np.float32(0.004), np.int8(0)
    check("QLinearMatMul", raw(rng, dtype, 2, 100, 20), *quant(rng, dtype), *w, *quant(rng, dtype))


@pytest.mark.parametrize("kind", ["QLinearAdd", "QLinearMul"])
@pytest.mark.parametrize(("first", "second"), [((300, 300), (300, 300)), ((300, 300), (1,)), ((1,), (300, 300))])
def test_arithmetic(check, rng, dtype, kind, first, second):
    a, b = raw(rng, dtype, *first), raw(rng, dtype, *second)
    check(kind, a, *quant(rng, dtype), b, *quant(rng, dtype), *quant(rng, dtype, 0.1))


def uint8_quant(scale, zero_point):
    return np.float32(scale), np.uint8(zero_point)


def test_a_product_is_rounded_before_its_zero_point_is_added(check):
    """Each is close to half a step, and a fused multiply-add takes it to the other side."""
    a, b, y = np.uint8([3, 6, 14, 28]), np.uint8([180, 178, 178, 177]), uint8_quant(0.1, 100)
    check("QLinearMul", a, *uint8_quant(0.05, 128), b, *uint8_quant(0.03, 128), *y)


@pytest.mark.parametrize("columns", [1, 2], ids=["held along its row", "varying"])
def test_a_sum_adds_a_channel_s_value_first(check, columns):
    """Each sum is on half a step, where the order of the additions decides."""
    a, b = np.uint8([[46], [47]]).repeat(columns, 1), np.uint8([[45, 85], [30, 50]])
    check("QLinearAdd", a, *uint8_quant(0.05, 120), b, *uint8_quant(0.07, 130), *uint8_quant(0.1, 100))


@pytest.mark.parametrize("same_scale", [False, True])
@pytest.mark.parametrize("kernel", [None, (2, 2), (3, 2), (6, 4)])
@pytest.mark.parametrize("channels_last", [0, 1])
def test_average_pool(check, rng, dtype, same_scale, kernel, channels_last):
    x, source = raw(rng, dtype, *((9, 6, 4, 50) if channels_last else (9, 50, 6, 4))), quant(rng, dtype)
    inputs = x, *source, *(source if same_scale else quant(rng, dtype))
    if kernel is None:
        check("QLinearGlobalAveragePool", *inputs, channels_last=channels_last)
    else:
        window = {
            "kernel_shape": kernel,
            "pads": [int(kernel[0] == 3), 0] * 2,
            "count_include_pad": int(rng.integers(2)),
        }
        check("QLinearAveragePool", *inputs, channels_last=channels_last, **window)


@pytest.mark.parametrize("axis", [-1, 1])
def test_softmax(check, rng, dtype, axis):
    y = np.float32(1 / 256), dtype(np.iinfo(dtype).min)
    check("QLinearSoftmax", raw(rng, dtype, 3000, 7, 11), *quant(rng, dtype), *y, axis=axis, opset=13)


@pytest.mark.parametrize("kind", ["QLinearSigmoid", "QLinearLeakyRelu"])
def test_activations(check, rng, dtype, kind):
    check(kind, np.arange(256).astype(dtype), *quant(rng, dtype), *quant(rng, dtype, 0.01))


@pytest.mark.parametrize("alpha", [0.1, 0.3, 0.7])
def test_leaky_relu_on_ties(check, rng, dtype, alpha):
    source = quant(rng, dtype)
    check("QLinearLeakyRelu", np.arange(256).astype(dtype), *source, *source, alpha=alpha)


@pytest.mark.parametrize("coordinates", ["half_pixel", "half_pixel_symmetric", "asymmetric", "align_corners"])
@pytest.mark.parametrize("scales", [(1, 1, 1.7, 0.6), (1, 2.3, 1.5, 1)], ids=["channels first", "channels last"])
def test_linear_resize(check, rng, dtype, coordinates, scales):
    x = raw(rng, dtype, 2, 9, 11, 13) // 50  # where neighbours are equal, the last bit decides the truncation
    check("Resize", x, None, np.float32(scales), mode="linear", coordinate_transformation_mode=coordinates)
