"""The 8-bit kernels for pools, means, normalisations and resizing, against the NumPy references."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from mslite_tool.graph import Rounding
from mslite_tool.runtime.executor import Executor, Options
from tests.kernels.harness import Net, check, integers, normal, rngs, shuffled, stored_as

FIXED_POINT = [Rounding.TFLITE, Rounding.MSLITE]
channels = st.sampled_from([1, 3, 16, 37, 300])


def layer(rng, rounding, shape, op, *constants, y_dtype=None, **attrs):
    """A net and its output. Half the time the input has only extreme values, and half the time the scales agree."""
    net, dtype = Net(), rng.choice([np.int8, np.uint8])
    x = rng.choice([integers(rng, dtype, *shape), rng.choice([0, 127, 128, 255], shape).astype(dtype)])
    source, other = (
        stored_as(rng, kind, 10 ** rng.uniform(-2.5, -0.5), rounding) for kind in (dtype, y_dtype or dtype)
    )
    y = other if y_dtype or rng.integers(2) else source
    return net, net(op, net.input(shuffled(rng, x), source), *constants, like=y, **attrs)


@pytest.mark.parametrize("rounding", Rounding)
@pytest.mark.parametrize("kind", ["max", "average"])
@given(rng=rngs, depth=channels, rank=st.integers(1, 2), channels_last=st.booleans(), whole=st.booleans())
def test_pool(rounding, kind, rng, depth, rank, channels_last, whole):
    image = tuple(rng.integers(5, 9, rank).tolist())
    window = {
        "kernel": tuple(rng.integers(2, 4, rank).tolist()),
        "strides": tuple(rng.integers(1, 4, rank).tolist()),
        "dilations": tuple(rng.integers(1, 3, rank).tolist()),
        "pads": tuple(map(tuple, rng.integers(0, 2, (rank, 2)).tolist())),
        "ceil_mode": bool(rng.integers(2)),
        "count_pads": bool(rng.integers(2)),
    }
    shape = (2, *image, depth) if channels_last else (2, depth, *image)
    check(*layer(rng, rounding, shape, "pool", kind=kind, channels_last=channels_last, **({} if whole else window)))


@pytest.mark.parametrize("kind", ["mean", "sum"])
@given(rng=rngs, depth=channels, axes=st.sets(st.integers(0, 3)), keep_dims=st.booleans())
def test_mean_and_sum(kind, rng, depth, axes, keep_dims):
    rounding = FIXED_POINT[rng.integers(2)]
    check(*layer(rng, rounding, (2, 3, 5, depth), "reduce", np.int32(sorted(axes)), kind=kind, keep_dims=keep_dims))


@pytest.mark.parametrize("y_dtype", [None, np.int16])
@given(rng=rngs, depth=channels, axis=st.integers(-1, 1), beta=st.floats(0, 50))
def test_softmax(y_dtype, rng, depth, axis, beta):
    check(*layer(rng, Rounding.TFLITE, (4, 9, depth), "softmax", axis=axis, beta=beta, y_dtype=y_dtype))


@given(rng=rngs, depth=channels, axis=st.integers(-1, 1))
def test_onnx_softmax(rng, depth, axis):
    check(*layer(rng, Rounding.ONNX, (4, 9, depth), "softmax", axis=axis))


@pytest.mark.parametrize("rounding", FIXED_POINT)
@given(rng=rngs, depth=channels, axis=st.integers(-1, 1))
def test_l2_normalize(rounding, rng, depth, axis):
    check(*layer(rng, rounding, (4, 9, depth), "l2_normalize", axis=axis))


@pytest.mark.parametrize("coordinates", ["asymmetric", "half_pixel", "align_corners"])
@pytest.mark.parametrize("rounding", Rounding)
@given(rng=rngs, depth=channels)
def test_bilinear(rounding, coordinates, rng, depth):
    shape, size = (2, *rng.integers(1, 9, 2).tolist(), depth), rng.integers(1, 20, 2)
    axes = (2, 3) if rounding is Rounding.ONNX and rng.integers(2) else (1, 2)
    net, y = layer(rng, rounding, shape, "resize", size, axes=axes, mode="linear", coordinates=coordinates)
    source, result = (net.builder.tensors[name] for name in (*net.feeds, y))
    assume(rounding is not Rounding.MSLITE or (source.quant == result.quant and source.dtype == np.int8))
    assume(axes == (2, 3) or rounding is not Rounding.ONNX or shape[1] != size[0])  # that is a channels-first image
    check(net, y)


@pytest.mark.parametrize(
    ("op", "constants", "attrs"),
    [
        ("softmax", [], {"beta": 2.0}),
        ("l2_normalize", [], {"epsilon": 1e-6}),
        ("reduce", [np.int32([1])], {"kind": "mean"}),
        ("reduce", [np.int32([1, 3])], {"kind": "max"}),
        ("pool", [], {"kind": "l2", "kernel": (2, 2)}),
        ("resize", [np.int32([7, 9])], {"axes": (2, 3), "mode": "cubic"}),
    ],
)
@pytest.mark.parametrize("seed", range(4))
def test_ops_on_real_values_differ_only_in_ties(op, constants, attrs, seed):
    net, y = layer(np.random.default_rng(seed), Rounding.ONNX, (2, 3, 4, 5), op, *constants, **attrs)
    got, want = (Executor(net.graph(y), options=Options(kernels=on)).profile(net.feeds) for on in (True, False))
    assert {step.ran_on for step in got.steps} == {"kernel"}
    assert np.abs(got.values[y].astype(int) - want.values[y]).max() <= 1


@given(
    rng=rngs,
    depth=channels,
    axis=st.sampled_from([1, -1]),
    symmetric=st.booleans(),
    in_turn=st.booleans(),
    odd_value=st.sampled_from([1, 0, 1e-42, np.inf, -np.inf, np.nan]),
)
def test_the_ends_of_a_hybrid_layer(rng, depth, axis, symmetric, in_turn, odd_value):
    x = normal(rng, 3, 4, depth) + np.float32(rng.choice([-5, 0, 5]))
    x[1], x[2, 0, 0] = odd_value, odd_value
    w_scales, bias = rng.random(rng.choice([1, depth]), np.float32), rng.random(depth, np.float32)
    net = Net()
    steps, scales = net("tflite_dynamic_quantize", net.input(x), results=2, symmetric=symmetric, axis=axis)
    check(
        net,
        steps,
        net("scale_sums", steps, scales, w_scales, bias if rng.integers(2) else None, in_turn=in_turn),
        tolerance=0,
    )


@pytest.mark.parametrize("odd_value", [None, 0.0, np.nan, np.inf, -np.inf, 3e38])
@given(rng=rngs, depth=st.sampled_from([1, 7, 300, 2999]), shift=st.sampled_from([-9, 0, 9]))
def test_onnx_dynamic_quantisation(odd_value, rng, depth, shift):
    x = (normal(rng, 3, 5, depth) + shift) * np.float32(rng.choice([0, 1e-44, 1e-3, 1, 1e3]))
    if odd_value is not None:
        x.flat[rng.integers(x.size)] = odd_value
    net = Net()
    check(net, *net("onnx_dynamic_quantize", net.input(shuffled(rng, x)), results=3), tolerance=0)


@pytest.mark.parametrize("rounding", Rounding)
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@given(rng=rngs)
def test_sum_of_every_two_bytes(rounding, dtype, rng):
    net, types = Net(), [stored_as(rng, dtype, 10 ** rng.uniform(-2, -1), rounding) for _ in range(3)]
    a, b = (net.input(x.astype(dtype), like) for x, like in zip(np.mgrid[:256, :256], types, strict=False))
    check(net, net("add", a, b, like=types[2]))
