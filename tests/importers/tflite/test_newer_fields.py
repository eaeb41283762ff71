"""A field or a value is either honoured, or refuses its layer."""

from types import SimpleNamespace

import numpy as np
import pytest
from flatbuffers import flexbuffers
from numpy import float32, int8, int16, int32

from mslite_tool.errors import UnsupportedError
from mslite_tool.importers import read_model
from mslite_tool.importers.tflite import layouts
from mslite_tool.runtime.executor import Executor
from tests.importers.tflite.files import Net, Op, Tensor, constant, fed, ints, model, options, packed, schema, values
from tests.importers.tflite.newer_files import in_blocks, packed_with_a_further_field, with_quant_spec


@pytest.fixture
def refusals(tmp_path):
    def of(content):
        (path := tmp_path / "m.tflite").write_bytes(content)
        with pytest.raises(UnsupportedError, match=r"layer '\w+-\d'"):
            Executor(read_model(path))
        return [layer.unsupported for layer in read_model(path).layers]

    return of


@pytest.mark.parametrize("kind", ["FULLY_CONNECTED", "EMBEDDING_LOOKUP", "DEQUANTIZE"])
@pytest.mark.parametrize("zero_type", [None, float32, int32])
@pytest.mark.parametrize(
    ("block", "more"),
    [((1, 32), {}), ((1, 32), {"size": 16}), ((3, 24), {}), ((4, 1), {}), ((1, 32), {"grid": (1, 2)})],
)
def test_blocks_of_any_shape(check, kind, zero_type, block, more):
    check(in_blocks(np.random.default_rng(0), kind, block, zero_type=zero_type, **more))


def test_blocks_with_a_shape_and_an_asymmetric_input(check, rng):
    check(in_blocks(rng, "FULLY_CONNECTED", (1, 32), zero_type=float32, asymmetricQuantizeInputs=True))


@pytest.mark.parametrize("kind", ["Add", "Sub"])
@pytest.mark.parametrize("is_set", [True, False])
@pytest.mark.parametrize("scales", [(2**-10, 2**-13), (2**-12, 2**-10), (2**-10, 3e-4)])
def test_pot_scale_int16(check, kind, is_set, scales):
    rng = np.random.default_rng(0)
    inputs = [fed(values(rng, int16, 500), (scale, 0)) for scale in scales]
    check(Op(kind.upper(), inputs, [Tensor(int16, quant=(2**-10, 0))], options(kind, potScaleInt16=is_set)))


@pytest.mark.parametrize("sums", [schema.TensorType.INT32, schema.TensorType.INT64])
def test_quantized_bias_type_without_a_bias(check, rng, sums):
    w, x = constant(values(rng, int8, (8, 1, 1, 16)), (0.01, 0)), fed(values(rng, int16, (1, 9, 9, 16)), (0.001, 0))
    given = options("TransposeConv", strideH=1, strideW=1, quantizedBiasType=sums)
    check(Op("TRANSPOSE_CONV", [ints(1, 9, 9, 8), w, x], [Tensor(int16, quant=(0.0313, 0))], given))


def test_quant_spec(refusals):
    (reason,) = refusals(packed(model(with_quant_spec(np.random.default_rng(0)))))
    assert "quant_spec" in reason and "cint2_fp32_int4_e8m0_drq" in reason


@pytest.mark.parametrize(
    "table",
    [
        "Model",
        "SubGraph",
        "Operator",
        "OperatorCode",
        "FullyConnectedOptions",
        "Tensor",
        "Buffer",
        "QuantizationParameters",
        "BlockwiseQuantization",
    ],
)
def test_a_field_of_a_later_schema(refusals, table):
    made = model(in_blocks(np.random.default_rng(0), "FULLY_CONNECTED", (1, 32)))
    assert f"of its {table} is not known" in refusals(packed_with_a_further_field(made, table))[0]


def test_only_the_layer_with_the_field_is_refused(refusals):
    first = Op("SOFTMAX", [fed(float32([1, 2]))], [Tensor(float32)], options("Softmax", beta=1.0))
    made = model(Net([first, Op("NEG", first.outputs, [Tensor(float32)])]))
    assert list(map(bool, refusals(packed_with_a_further_field(made, "SoftmaxOptions")))) == [True, False]


def on_floats(kind, given, inputs=1):
    return Op(kind, [fed(np.ones((1, 2, 2, 1), float32)) for _ in range(inputs)], [Tensor(float32)], given)


def on_weights(**fields):
    return Op("DEQUANTIZE", [constant(int8([1, 2]), (0.5, 0), **fields)], [Tensor(float32)])


def with_details(kind):
    return on_weights(quantization=schema.QuantizationParametersT(scale=[0.5], zeroPoint=[0], detailsType=kind))


DETECTION = dict.fromkeys(
    [
        "y_scale",
        "x_scale",
        "h_scale",
        "w_scale",
        "num_classes",
        "max_detections",
        "max_classes_per_detection",
        "nms_score_threshold",
        "nms_iou_threshold",
    ],
    1,
)
UNKNOWN = {
    "'narrow_range' is True": on_floats("FAKE_QUANT", options("FakeQuant", min=-1, max=1, numBits=8, narrowRange=True)),
    "'fused_activation_function' is 40": on_floats("MUL", options("Mul", fusedActivationFunction=40), 2),
    "'padding' is 2": on_floats("MAX_POOL_2D", options("Pool2D", padding=2)),
    "'soft' is True": on_floats(
        "TFLite_Detection_PostProcess", bytes(flexbuffers.Dumps(DETECTION | {"soft": True})), 3
    ),
    "its type is FLOAT8_E5M2": on_weights(type=schema.TensorType.FLOAT8_E5M2),
    "in a custom way": with_details(1),
    "along several axes": with_details(3),
    "by method 9": with_details(9),
    "sparse format, 2": on_weights(sparsity=schema.SparsityParametersT([0], [], [schema.DimensionMetadataT(format=2)])),
}


@pytest.mark.parametrize("reason", UNKNOWN)
def test_a_value_that_is_not_implemented(refusals, reason):
    assert reason in refusals(packed(model(UNKNOWN[reason])))[0]


def test_a_result_that_is_an_unreadable_constant(tmp_path):
    w = constant(int8([1, 2]), type=schema.TensorType.FLOAT8_E5M2)
    (tmp_path / "m.tflite").write_bytes(packed(model(Net([], outputs=[w]))))
    with pytest.raises(UnsupportedError, match="FLOAT8_E5M2"):
        read_model(tmp_path / "m.tflite")


def test_no_layout_has_more_fields_than_litert():
    """One too many would let a new field through."""
    tables = {"Model": layouts.MODEL, "SubGraph": layouts.SUBGRAPH, "Tensor": layouts.TENSOR, "Buffer": layouts.BUFFER}
    tables |= {
        "Operator": layouts.OPERATOR,
        "OperatorCode": layouts.OPERATOR_CODE,
        "ExternalBuffer": layouts.EXTERNAL_BUFFER,
    }
    tables |= {"SparsityParameters": layouts.SPARSITY, "DimensionMetadata": layouts.DIMENSION}
    tables |= {name: layouts.options_layout(name) for name in vars(schema.BuiltinOptions) if name.endswith("Options")}
    for name, layout in tables.items():
        counts = []
        getattr(schema, f"{name}Start")(SimpleNamespace(StartObject=counts.append))
        assert len(layout) <= counts[0], name
