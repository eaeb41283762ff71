"""Weights in blocks, and weights in other files."""

import numpy as np
import pytest
from numpy import float16, float32, int8, int16, int32, uint8

import mslite_tool
from mslite_tool.importers import read_model
from tests.importers.tflite.files import Net, Op, Tensor, constant, fed, model, options, packed, schema, values

ROWS, DEPTH, BLOCK = 6, 64, 32


def in_blocks(rng, scales_at, block=BLOCK):
    """4-bit weights, and their scales, which must be the subgraph's tensor number `scales_at`."""
    details = schema.BlockwiseQuantizationT(scales=scales_at, zeroPoints=-1, blockSize=block)
    quantization = schema.QuantizationParametersT(detailsType=schema.QuantizationDetails.BlockwiseQuantization)
    quantization.details = details
    fields = {"shape": [ROWS, DEPTH], "type": schema.TensorType.INT4, "quantization": quantization}
    scales = constant(rng.uniform(0.01, 0.1, (ROWS, DEPTH // BLOCK)).astype(float16))
    return constant(values(rng, uint8, ROWS * DEPTH // 2), **fields), scales


def with_scales(op, scales):
    return Net([op], spare=[scales])


def test_fully_connected_with_weights_in_blocks(check, rng):
    weights, scales = in_blocks(rng, scales_at=4)
    inputs = [fed(values(rng, float32, (3, DEPTH))), weights, constant(values(rng, float32, ROWS))]
    check(
        with_scales(Op("FULLY_CONNECTED", inputs, [Tensor(float32)], options("FullyConnected")), scales),
        reference=False,
    )


def test_embedding_lookup_in_blocks(check, rng):
    table, scales = in_blocks(rng, scales_at=3)
    check(with_scales(Op("EMBEDDING_LOOKUP", [fed(int32([5, 0, 2])), table], [Tensor(float32)]), scales))


@pytest.mark.parametrize(("scales_at", "block"), [(3, 16), (3, 0), (99, BLOCK), (0, BLOCK)])
def test_scales_that_do_not_fit_the_blocks(tmp_path, scales_at, block):
    table, scales = in_blocks(np.random.default_rng(0), scales_at, block)
    net = with_scales(Op("EMBEDDING_LOOKUP", [fed(int32([5])), table], [Tensor(float32)]), scales)
    (tmp_path / "m.tflite").write_bytes(packed(model(net)))
    with pytest.raises(mslite_tool.Error, match="'t1': its scales do not fit blocks"):
        read_model(tmp_path / "m.tflite")


def with_external_weights(folder, name="weights.bin", length=12, packing="unpacked"):
    (folder / "weights.bin").write_bytes(bytes(64) + float32([10, 20, 30]).tobytes())
    weights = Tensor(float32, (3,), fields={"externalBuffer": 0x80000001})
    made = model(Op("ADD", [fed(float32([1, 2, 3])), weights], [Tensor(float32, (3,))]))
    made.externalBufferGroups = [schema.ExternalBufferGroupT(name=""), schema.ExternalBufferGroupT(name=name)]
    made.externalBuffers = [schema.ExternalBufferT(id=0x80000001, group=1, offset=64, length=length, packing=packing)]
    (folder / "m.tflite").write_bytes(packed(made))
    return folder / "m.tflite"


def test_weights_in_an_external_buffer(tmp_path):
    path = with_external_weights(tmp_path)
    assert mslite_tool.load(path).run({"t0": float32([1, 2, 3])})["t2"].tolist() == [11, 22, 33]
    assert read_model(path).weight_files == (tmp_path / "weights.bin",)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"name": "lost.bin"}, "'lost.bin' is missing"),
        ({"name": "../weights.bin"}, "outside the model's folder"),
        ({"length": 16}, "bytes 64 to 80"),
        ({"packing": "xnnpack"}, "packing 'xnnpack'"),
    ],
)
def test_an_external_buffer_that_cannot_be_read(tmp_path, change, problem):
    with pytest.raises(mslite_tool.Error, match=problem):
        mslite_tool.load(with_external_weights(tmp_path, **change)).run({"t0": float32([1, 2, 3])})


@pytest.mark.parametrize(("scales", "y_scale"), [([0.01, 0.02, 0.03], 0.002), (0.01, 1e-9)])
def test_int16_batch_matmul_is_the_product_of_the_real_values(tmp_path, scales, y_scale):
    """LiteRT is no judge here: it gives zeros with a scale for each channel, and overflows on a large multiplier."""
    rng = np.random.default_rng(0)
    x, w = values(rng, int16, (1, 4, 5)), values(rng, int8, (1, 5, 3))
    op = Op("BATCH_MATMUL", [fed(x, (1e-4, 0)), constant(w, (scales, 0, 2))], [Tensor(int16, quant=(y_scale, 0))])
    (tmp_path / "m.tflite").write_bytes(packed(model(op)))
    expected = np.clip((x * 1e-4) @ (w * np.array(scales)) / y_scale, -32768, 32767)
    np.testing.assert_allclose(mslite_tool.load(tmp_path / "m.tflite").run({"t0": x})["t2"], expected, atol=1)
