"""Models that ONNX Runtime's quantiser wrote, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

import mslite_tool
from mslite_tool.importers import read_model
from mslite_tool.runtime.executor import Executor
from tests.importers.onnx.models import (
    assert_matches_onnxruntime,
    assert_same,
    floats,
    ints,
    noise,
    on_onnxruntime,
    one_node,
    parse,
    saved,
)

FEEDS = {"x": noise(2, 3, 16, 16)}
TYPES = [
    {"activation_type": QuantType[activations], "weight_type": QuantType[weights]}
    for activations, weights in [("QUInt8", "QUInt8"), ("QUInt8", "QInt8"), ("QInt8", "QInt8")]
]


def network():
    text = """g (float[2,3,16,16] x) => (float[2,10] y) {
        padded = Pad(x, pads)
        a = Conv<strides=[2,2]>(padded, wa, ba)
        relu = Relu(a)
        b = Conv<group=8, pads=[1,1,1,1]>(relu, wb)
        leaky = LeakyRelu<alpha=0.1>(b)
        gate = Sigmoid(b)
        gated = Mul(leaky, gate)
        sum = Add(gated, relu)
        large = Resize<mode="nearest">(sum, "", twice)
        peaks = MaxPool<kernel_shape=[4,4], strides=[4,4]>(large)
        means = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(sum)
        both = Concat<axis=1>(peaks, means)
        pooled = GlobalAveragePool(both)
        flat = Reshape(pooled, rows)
        hidden = MatMul(flat, wc)
        logits = Gemm<transB=1>(hidden, wd, bd)
        y = Softmax(logits)
    }"""
    weights = {"wa": (8, 3, 3, 3), "ba": (8,), "wb": (8, 1, 3, 3), "wc": (16, 12), "wd": (10, 12), "bd": (10,)}
    constants = {"pads": ints(0, 0, 1, 1, 0, 0, 1, 1), "twice": floats(1, 1, 2, 2), "rows": ints(2, 16)}
    return parse(text, **constants, **{name: noise(*shape) / 4 for name, shape in weights.items()})


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.batches = iter([FEEDS])

    def get_next(self):
        return next(self.batches, None)


def quantized(folder, quantize, model, *arguments, **options):
    """With every tensor as an output, so that no later layer can hide a difference."""
    # Seven-bit weights, because on some CPUs ONNX Runtime's own sums saturate with eight.
    quantize(saved(model, folder), folder / "quantized.onnx", *arguments, reduce_range=True, **options)
    model = onnx.load(folder / "quantized.onnx")
    names = {name for node in model.graph.node for name in node.output} - {each.name for each in model.graph.output}
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, sorted(names)))
    return model


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("types", TYPES)
def test_integer_operators_are_exact(tmp_path, per_channel, types):
    options = {"quant_format": QuantFormat.QOperator, "per_channel": per_channel, **types}
    model = quantized(tmp_path, quantization.quantize_static, network(), Calibration(), **options)
    assert_matches_onnxruntime(tmp_path, model, FEEDS, tolerance=0)


@pytest.mark.parametrize("types", TYPES)
def test_qdq_layers_match_one_by_one(tmp_path, types):
    """Not end to end: the float layers between may differ in the last bit, which can tip a tie."""
    options = {"quant_format": QuantFormat.QDQ, "per_channel": True, **types}
    path = saved(quantized(tmp_path, quantization.quantize_static, network(), Calibration(), **options), tmp_path)
    graph, expected = read_model(path), FEEDS | on_onnxruntime(path, FEEDS)
    for layer in graph.layers:
        alone = graph.cut([layer])
        for name, got in Executor(alone).run({name: expected[name] for name in alone.inputs}).items():
            assert_same(got, expected[name], tolerance=0 if layer.type.endswith("Linear") else 1e-5)


def test_scales_go_onto_activations_and_weights(tmp_path):
    options = {"quant_format": QuantFormat.QOperator, "per_channel": True, "activation_type": QuantType.QUInt8}
    path = saved(quantized(tmp_path, quantization.quantize_static, network(), Calibration(), **options), tmp_path)
    graph, values = read_model(path), mslite_tool.load(path).trace(FEEDS)
    weights = graph.tensors["wa_quantized"]
    assert weights.quant.axis == 0
    assert_same(weights.real(weights.data).astype(np.float32), noise(8, 3, 3, 3) / 4, tolerance=1 / 64)
    assert all(graph.tensors[name].quant for name in graph.layer_outputs if values[name].dtype == np.uint8)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("weights", [QuantType.QUInt8, QuantType.QInt8])
def test_dynamic_quantization_is_exact(tmp_path, per_channel, weights):
    text = """g (float[2,3,16,16] x) => (float[2,8,16,5] y) {
        a = Conv<pads=[1,1,1,1]>(x, wa, ba)
        relu = Relu(a)
        y = MatMul(relu, wb)
    }"""
    model = parse(text, wa=noise(8, 3, 3, 3), ba=noise(8), wb=noise(16, 5))
    model = quantized(tmp_path, quantization.quantize_dynamic, model, per_channel=per_channel, weight_type=weights)
    assert {"ConvInteger", "MatMulInteger"} <= {node.op_type for node in model.graph.node}
    assert_matches_onnxruntime(tmp_path, model, FEEDS, tolerance=0)


@pytest.mark.parametrize("per_channel", [False, True])
def test_dynamically_quantized_lstm(tmp_path, per_channel):
    text = """g (float[5,1,4] x) => (float[5,2,1,6] y) {
        y = LSTM<hidden_size=6, direction="bidirectional">(x, w, r, b)
    }"""
    model = parse(text, w=noise(2, 24, 4), r=noise(2, 24, 6), b=noise(2, 48))
    model = quantized(tmp_path, quantization.quantize_dynamic, model, per_channel=per_channel)
    assert [node.op_type for node in model.graph.node] == ["DynamicQuantizeLSTM"]
    assert_matches_onnxruntime(tmp_path, model, {"x": noise(5, 1, 4)})


def u8(*shape, seed=0):
    return noise(*shape, dtype=np.uint8, seed=seed)


def scaled(x, scale, zero):
    return x, np.float32(scale), np.uint8(zero)


A, B, Y = scaled(u8(4, 64), 0.02, 120), scaled(u8(64, 6), 0.01, 131), (np.float32(0.11), np.uint8(100))
COLUMN_SCALES = np.abs(noise(6)) / 50


@pytest.mark.parametrize("fed", [1, 9], ids=["constant", "run-time"])
@pytest.mark.parametrize(
    ("kind", "inputs", "options"),
    [
        ("QuantizeLinear", (noise(4, 6), COLUMN_SCALES, u8(6)), {}),
        ("QuantizeLinear", (np.arange(-9, 9, 0.5, np.float32), np.float32(1), np.int16(3)), {"opset": 21}),
        ("DequantizeLinear", (u8(6, 4), COLUMN_SCALES, u8(6)), {"axis": 0}),
        ("DequantizeLinear", (u8(3, 7), np.abs(noise(3, 2)), u8(3, 2)), {"block_size": 4, "opset": 21}),
        ("DynamicQuantizeLinear", (np.zeros(4, np.float32),), {"outputs": 3}),
        ("MatMulInteger", (A[0], B[0], A[2], u8(6)), {}),
        ("ConvInteger", (u8(1, 2, 5, 5), u8(3, 2, 3, 3), A[2], B[2]), {"pads": [1, 0, 2, 1]}),
        ("QLinearMatMul", (*A, *B, *Y), {}),
        ("com.microsoft.QGemm", (*A, *B, noise(6, dtype=np.int32), *Y), {"alpha": 0.7}),
        ("com.microsoft.QGemm", (*A, B[0], COLUMN_SCALES, u8(6)), {}),
        ("com.microsoft.QLinearWhere", (noise(4, 64) > 0, *A, *scaled(u8(64), 0.3, 9), *Y), {}),
        ("com.microsoft.QuantizeLinear", (noise(4, 6), *Y), {}),
        ("com.microsoft.DequantizeLinear", A, {}),
        ("com.microsoft.MatMulIntegerToFloat", (A[0], B[0], A[1], B[1], A[2], B[2]), {}),
        ("com.microsoft.DynamicQuantizeMatMul", (noise(4, 64), *B), {}),
        ("com.microsoft.MatMulIntegerToFloat", (A[0], B[0], A[1], COLUMN_SCALES, A[2], u8(6), noise(6)), {}),
        ("com.microsoft.DynamicQuantizeMatMul", (noise(4, 64), B[0], COLUMN_SCALES, u8(6), noise(6)), {}),
        (
            "com.microsoft.MatMulNBits",
            (noise(4, 40), u8(6, 3, 8), np.abs(noise(18)), u8(12)),
            {"K": 40, "N": 6, "block_size": 16, "bits": 4},
        ),
    ],
)
def test_operator(tmp_path, kind, inputs, options, fed):
    assert_matches_onnxruntime(tmp_path, *one_node(kind, *inputs, fed=fed, **options))


def test_other_layers_see_the_stored_integers(tmp_path):
    text = """g (float[8] x) => (float[8] y, uint8[16] z, float[8] other) {
        q = QuantizeLinear(x, scale, zero)
        y = Cast<to=1>(q)
        least = Min(q, zero)
        z = Concat<axis=0>(q, least)
        other = DequantizeLinear(q, twice)
    }"""
    model = parse(text, scale=np.float32(0.1), zero=np.uint8(100), twice=np.float32(0.2))
    assert_matches_onnxruntime(tmp_path, model, {"x": noise(8)}, tolerance=0)
