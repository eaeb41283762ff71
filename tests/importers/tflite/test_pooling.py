import numpy as np
import pytest
from numpy import float32, int8, int16, int32, int64, uint8

from tests.importers.tflite.files import SAME, VALID, Op, Tensor, activation, fed, ints, options, result

TYPES = [float32, int8, uint8, int16]


@pytest.mark.parametrize(
    ("kind", "dtype"), [(kind, dtype) for kind in ("AVERAGE", "MAX") for dtype in TYPES] + [("L2", float32)]
)
@pytest.mark.parametrize("padding", [SAME, VALID])
def test_pool(check, rng, kind, dtype, padding):
    x = activation(rng, dtype, (2, 9, 10, 19))
    sizes = dict(zip(("strideH", "strideW", "filterHeight", "filterWidth"), rng.integers(1, 5, 4), strict=True))
    table = options("Pool2D", padding=padding, fusedActivationFunction=rng.integers(4), **sizes)
    check(Op(f"{kind}_POOL_2D", [x], [x.like()], table))


@pytest.mark.parametrize(
    ("dtype", "y"),
    [
        (float32, Tensor(float32)),
        (int8, Tensor(int8, quant=(1 / 256, -128))),
        (uint8, Tensor(uint8, quant=(1 / 256, 0))),
        (int8, Tensor(int16, quant=(2**-16, -32768))),
        (int16, Tensor(int16, quant=(2**-15, 0))),
    ],
)
@pytest.mark.parametrize("span", [1, 10, 100])
def test_softmax(check, rng, dtype, y, span):
    x = activation(rng, dtype, (300, rng.integers(1, 40)), span)
    check(Op("SOFTMAX", [x], [y], options("Softmax", beta=rng.uniform(0.5, 2))))


def test_int16_softmax_widens_its_scale_before_multiplying_by_beta(check):
    """With a float32 product, these gaps would fall on other places of the table."""
    x = fed(int16([[0, -8199], [0, -11944], [0, -15689]]), (1e-4, 0))
    check(Op("SOFTMAX", [x], [Tensor(int16, quant=(2**-15, 0))], options("Softmax", beta=0.7)))


@pytest.mark.parametrize(("dtype", "quant"), [(float32, None), (int8, (1 / 16, 127)), (uint8, (1 / 16, 255))])
@pytest.mark.parametrize("span", [2, 40])
def test_log_softmax(check, rng, dtype, quant, span):
    check(Op("LOG_SOFTMAX", [activation(rng, dtype, (300, 12), span)], [Tensor(dtype, quant=quant)]))


def test_log_softmax_gives_up_on_gaps_that_might_not_fit(check):
    """At this scale the last gap that it keeps is 124 steps, though the output could hold 127."""
    x = fed(int8([[127, 127 - gap] for gap in (124, 125, 126, 127)]), (0.125, 0))
    check(Op("LOG_SOFTMAX", [x], [Tensor(int8, quant=(1 / 16, 127))]))


def test_log_softmax_where_the_true_logarithm_would_round_the_other_way(check):
    check(Op("LOG_SOFTMAX", [fed(int8([[0, -94, -101]]), (0.037, 0))], [Tensor(int8, quant=(1 / 16, 127))]))


@pytest.mark.parametrize(("dtype", "quant"), [(float32, None), (int8, (1 / 128, 0)), (uint8, (1 / 128, 128))])
@pytest.mark.parametrize("depth", [1, 3, 200])
def test_l2_normalization(check, rng, dtype, quant, depth):
    check(
        Op("L2_NORMALIZATION", [activation(rng, dtype, (300, depth))], [Tensor(dtype, quant=quant)], options("L2Norm"))
    )


def test_local_response_normalization_spans_its_whole_window(check, rng):
    table = options("LocalResponseNormalization", radius=2, bias=1.5, alpha=0.3, beta=0.6)
    x = activation(rng, float32, (1, 2, 3, 9))
    check(Op("LOCAL_RESPONSE_NORMALIZATION", [x], [x.like()], table), reference=False)


@pytest.mark.parametrize("kind", ["BILINEAR", "NEAREST_NEIGHBOR"])
@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("mode", [{}, {"alignCorners": True}, {"halfPixelCenters": True}])
def test_resize(check, rng, kind, dtype, mode):
    x = activation(rng, dtype, (2, *rng.integers(1, 15, 2), 5))
    table = options(f"Resize{kind.title().replace('_', '')}", **mode)
    check(Op(f"RESIZE_{kind}", [x, ints(*rng.integers(1, 40, 2))], [result(rng, dtype)], table))


@pytest.mark.parametrize("mode", [{}, {"alignCorners": True}, {"halfPixelCenters": True}])
def test_nearest_neighbours_are_placed_in_single_precision(check, mode):
    x = fed(np.arange(28, dtype=float32).reshape(1, 2, 14, 1))
    check(Op("RESIZE_NEAREST_NEIGHBOR", [x, ints(82, 46)], [x.like()], options("ResizeNearestNeighbor", **mode)))


@pytest.mark.parametrize("kind", ["MEAN", "SUM"])
@pytest.mark.parametrize("dtype", [*TYPES, int32])
@pytest.mark.parametrize("axes", [(1, 2), (-1,), (0, 2, 2)])
@pytest.mark.parametrize("rescaled", [False, True])
def test_mean_and_sum(check, rng, kind, dtype, axes, rescaled):
    x = activation(rng, dtype, (3, 7, 6, 21))
    y = result(rng, dtype, 4 if kind == "MEAN" else 60) if rescaled else x.like()
    check(Op(kind, [x, ints(*axes)], [y], options("Reducer", keepDims=bool(rng.integers(2)))))


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [("MAX", float32), ("MAX", int8), ("MIN", float32), ("MIN", uint8), ("MIN", int32), ("PROD", float32)],
)
def test_reductions(check, rng, kind, dtype):
    x = activation(rng, dtype, (3, 4, 5))
    check(Op(f"REDUCE_{kind}", [x, ints(0, -1)], [x.like()], options("Reducer")))


@pytest.mark.parametrize("dtype", [int8, int16])
@pytest.mark.parametrize("axes", [[1], [0, 2]])
def test_quantised_product(check, rng, dtype, axes):
    x, y = activation(rng, dtype, (2, 3, 2, 200), 2), activation(rng, dtype, (1,), 3)
    check(Op("REDUCE_PROD", [x, ints(*axes)], [y.like()], options("Reducer")))


@pytest.mark.parametrize("kind", ["ANY", "ALL"])
def test_truth_reductions(check, rng, kind):
    check(Op(f"REDUCE_{kind}", [fed(rng.random((9, 2)) < 0.5), ints(1)], [Tensor(bool)], options("Reducer")))


@pytest.mark.parametrize("kind", ["MAX", "MIN"])
@pytest.mark.parametrize(("dtype", "index_type", "code"), [(float32, int32, 2), (int8, int64, 4)])
def test_arg_reductions(check, rng, kind, dtype, index_type, code):
    table = options(f"Arg{kind.title()}", outputType=code)
    check(Op(f"ARG_{kind}", [activation(rng, dtype, (3, 90, 5)), ints(1)], [Tensor(index_type)], table))
