import numpy as np
import pytest
from numpy import float32, int32

import mslite_tool
from tests.importers.tflite.files import Net, Op, Tensor, constant, fed, model, options, packed, values


def body(kind):
    a, b = Tensor(float32), Tensor(float32)
    return Net([Op(kind, [a, b], [Tensor(float32)])] if kind else [], [a, b], None if kind else [b])


@pytest.mark.parametrize(
    ("indices", "axes", "sizes", "shape"),
    [
        ([[0, 1], [2, 9], [1, 0]], ([1, 2], [0], [0, 1], 1), [1, 2, 3], (3, 2, 3)),
        ([[3], [0]], ([0, 2], [1], [1], 1), [3, 1, 2], (3, 2, 2)),
        ([[[1, 0], [2, 2]], [[0, 3], [1, 1]]], ([2], [0, 2], [0, 2], 0), [1, 4, 1], (2, 2, 4)),
    ],
)
def test_gather(check, rng, indices, axes, sizes, shape):
    fields = dict(zip(("offsetDims", "collapsedSliceDims", "startIndexMap", "indexVectorDim"), axes, strict=True))
    inputs = [fed(values(rng, float32, (3, 4, 5))), fed(int32(indices))]
    check(
        Op("STABLEHLO_GATHER", inputs, [Tensor(float32, shape)], options("StablehloGather", sliceSizes=sizes, **fields))
    )


@pytest.mark.parametrize("kind", [None, "STABLEHLO_ADD", "STABLEHLO_MULTIPLY", "STABLEHLO_MAXIMUM"])
@pytest.mark.parametrize(
    ("indices", "axes", "shape"),
    [([[1], [3], [1]], ([0], [1], [1], 1), (3, 3)), ([[0, 1], [2, 0], [7, 0]], ([1], [0], [0, 1], 1), (3, 2))],
)
def test_scatter(check, rng, kind, indices, axes, shape):
    keys = "updateWindowDims", "insertedWindowDims", "scatterDimsToOperandDims", "indexVectorDim"
    table = options("StablehloScatter", updateComputationSubgraphIndex=1, **dict(zip(keys, axes, strict=True)))
    inputs = [fed(values(rng, float32, (3, 4))), fed(int32(indices)), fed(values(rng, float32, shape))]
    check(Op("STABLEHLO_SCATTER", inputs, [Tensor(float32, (3, 4))], table), body(kind))


def windows(rng, first):
    geometry = {key: rng.integers(1, 3, 3).tolist() for key in ("windowStrides", "baseDilations", "windowDilations")}
    padding = rng.integers(-1, 3, 6).tolist()
    table = options(
        "StablehloReduceWindow", windowDimensions=[1, 2, 3], padding=padding, bodySubgraphIndex=1, **geometry
    )
    inputs = [fed(values(rng, float32, (4, 6, 8))), constant(float32(first))]
    return Op("STABLEHLO_REDUCE_WINDOW", inputs, [Tensor(float32)], table)


@pytest.mark.parametrize(("kind", "first"), [("ADD", 0), ("MUL", 1), ("MAXIMUM", -9), ("STABLEHLO_MINIMUM", 0.5)])
def test_reduce_window(check, rng, kind, first):
    check(windows(rng, first), body(kind))


def test_a_body_of_another_op_cannot_run(tmp_path):
    (tmp_path / "m.tflite").write_bytes(packed(model(windows(np.random.default_rng(0), 0), body("SUB"))))
    with pytest.raises(mslite_tool.Error, match="its body is not one sum"):
        mslite_tool.load(tmp_path / "m.tflite").run({})
