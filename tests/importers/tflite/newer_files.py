"""Files with the schema's newest fields, and with fields that no schema has yet."""

from unittest.mock import patch

from flatbuffers import flexbuffers
from numpy import float16, float32, int32, uint8

from tests.importers.tflite.files import Net, Op, Tensor, constant, fed, options, packed, schema, values

ROWS, DEPTH = 8, 64


def in_blocks(rng, kind, block, *, zero_type=None, grid=None, size=0, **more):
    """A layer whose 4-bit weights have blocks of the shape `block`. Its scales come after a tensor that is not used."""
    grid = grid or (-(-ROWS // block[0]), -(-DEPTH // block[1]))
    first = 3 if kind == "DEQUANTIZE" else 4
    details = schema.BlockwiseQuantizationT(first, first + 1 if zero_type else -1, size, list(block))
    quantization = schema.QuantizationParametersT(detailsType=schema.QuantizationDetails.BlockwiseQuantization)
    quantization.details = details
    w = constant(
        values(rng, uint8, ROWS * DEPTH // 2),
        shape=[ROWS, DEPTH],
        type=schema.TensorType.INT4,
        quantization=quantization,
    )
    inputs = {
        "FULLY_CONNECTED": [fed(values(rng, float32, (3, DEPTH))), w, None],
        "EMBEDDING_LOOKUP": [fed(int32([5, 0, 2])), w],
        "DEQUANTIZE": [w],
    }[kind]
    op = Op(kind, inputs, [Tensor(float32)], options("FullyConnected", **more) if kind == "FULLY_CONNECTED" else None)
    stored = [float32([0]), rng.uniform(0.01, 0.1, grid).astype(float16), rng.uniform(-3, 3, grid).astype(zero_type)]
    return Net([op], spare=list(map(constant, stored[: 3 if zero_type else 2])))


def with_quant_spec(rng):
    spec = flexbuffers.Dumps({"spec": "cint2_fp32_int4_e8m0_drq", "act_dilation": 1.5})
    raw = values(rng, uint8, ROWS * DEPTH // 4)
    w = constant(raw, ([0.25] * ROWS, 0), shape=[ROWS, DEPTH], type=schema.TensorType.INT2)
    inputs = [fed(values(rng, float32, (2, DEPTH))), w, None]
    return Op("FULLY_CONNECTED", inputs, [Tensor(float32)], options("FullyConnected", quantSpec=list(spec)))


def packed_with_a_further_field(made, table):
    """Every table of that type gets a field after the last that LiteRT's schema has."""
    start = getattr(schema, f"{table}Start")

    def longer(builder):
        start(builder)
        builder.current_vtable.append(0)
        builder.PrependInt32Slot(len(builder.current_vtable) - 1, 7, 0)

    with patch.object(schema, f"{table}Start", longer):
        return packed(made)
