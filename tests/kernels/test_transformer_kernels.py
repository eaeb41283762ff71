"""Attention, RMS normalisation, and products by 4-bit weights."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mslite_tool.graph import Quant, Rounding, Tensor
from mslite_tool.runtime.executor import Executor, Options
from tests.kernels.harness import Net, check, normal, rngs, shuffled, small, widths, with_specials

FLOATS = Tensor("", np.dtype(np.float32))


def attention(net, q, k, v, mask=None, guarded=False):
    scores = net("mul", net("matmul", q, k, transpose_b=True), np.float32(0.25))
    weights = net("softmax", scores if mask is None else net("add", mask, scores))
    if guarded:
        weights = net("where", net("not_equal", weights, weights), np.float32(0), weights)
    return net("matmul", weights, v)


def kernels(steps):
    return {step.kernel for step in steps}


@given(rngs, small, widths, widths, widths, st.sampled_from([None, "fed", "by key", "constant"]), st.booleans())
def test_attention(rng, heads, rows, length, size, masking, guarded):
    net, shared = Net(), rng.choice([1, heads])
    q = net.input(shuffled(rng, normal(rng, 2, heads, rows, 8)))
    k, v = (net.input(shuffled(rng, normal(rng, 2, shared, length, n))) for n in (8, size))
    shape = {"fed": (2, 1, rows, length), "by key": (length,), "constant": (rows, length)}.get(masking)
    mask = shape and normal(rng, *shape)
    y = attention(net, q, k, v, net.input(mask) if masking == "fed" else mask, guarded)
    assert kernels(check(net, y, tolerance=1e-5)) == {"attention"}


@given(rngs, st.booleans(), st.integers(0, 3))
def test_attention_keeps_nan_and_rows_that_are_all_masked(rng, guarded, spoilt):
    values = [normal(rng, 2, 7, 8), normal(rng, 2, 9, 8), normal(rng, 2, 9, 5), normal(rng, 7, 9)]
    values[3][2], values[3][:, 4] = -np.inf, -np.inf
    values[spoilt] = with_specials(rng, values[spoilt], 1)
    net = Net()
    check(net, attention(net, *map(net.input, values), guarded), tolerance=1e-5)


@pytest.mark.parametrize(("axis", "is_fused"), [(2, True), (1, False)])
def test_attention_with_the_softmax_of_old_opsets(axis, is_fused):
    rng, net = np.random.default_rng(0), Net()
    q, k, v = (net.input(normal(rng, 2, 5, 8)) for _ in range(3))
    rows = net("softmax", net("flatten", net("matmul", q, k, transpose_b=True), axis=axis))
    y = net("matmul", net("reshape", rows, np.array([2, 5, 5])), v)
    assert ("attention" in kernels(check(net, y))) == is_fused


def test_attention_whose_weights_are_observed_stays_apart():
    rng, net = np.random.default_rng(0), Net()
    y = attention(net, *(net.input(normal(rng, 2, 5, 8)) for _ in range(3)))
    assert "attention" not in kernels(check(net, y, "softmax"))


def test_attention_as_its_cache_grows_from_nothing():
    rng, net = np.random.default_rng(0), Net()
    y = attention(net, *(net.input(normal(rng, 2, 3, 8)) for _ in range(3)), guarded=True)
    fast, reference = Executor(graph := net.graph(y)), Executor(graph, options=Options(kernels=False))
    for length in (3, 0, 1, 40):
        feeds = dict(zip(net.feeds, (normal(rng, 2, n, 8) for n in (3, length, length)), strict=True))
        np.testing.assert_allclose(fast.run(feeds)[y], reference.run(feeds)[y], atol=1e-5)


@given(rngs, small, widths, st.sampled_from(["rsqrt", "reciprocal", "div"]), st.booleans())
def test_rms_norm(rng, rows, length, form, has_gain):
    net = Net()
    x = net.input(with_specials(rng, normal(rng, rows + 1, length), 1))
    power = net("add", net("reduce", net("square", x), np.array([-1]), kind="mean", keep_dims=True), np.float32(0.01))
    if form == "div":
        y = net("div", x, net("sqrt", power))
    else:
        y = net("mul", x, net("rsqrt", power) if form == "rsqrt" else net("reciprocal", net("sqrt", power)))
    y = net("mul", normal(rng, length), y) if has_gain else y
    assert kernels(check(net, y)) == {"rms_norm"}


def in_blocks(net, rng, dtype, columns, depth, block, by_row):
    """The widened weights as a tensor of the graph, and as an array."""
    low = -8 if dtype == np.int8 else 0
    shape, blocks = ((columns, n) if by_row else (n, columns) for n in (depth, -(-depth // block)))
    quant = Quant.of_blocks(normal(rng, *blocks), rng.integers(low, low + 16, blocks), Rounding.ONNX, by_row, block, 4)
    raw = rng.integers(low, low + 16, shape).astype(dtype)
    return net("convert", net.builder.constant(raw, quant=quant), like=FLOATS), quant.decode(raw).astype(np.float32)


@given(rngs, st.sampled_from([np.int8, np.uint8]), widths, widths, st.sampled_from([8, 20, 40, 64]), st.integers(0, 1))
def test_product_by_4_bit_weights(rng, dtype, rows, columns, depth, by_row):
    net = Net()
    x, (w, _) = (
        net.input(shuffled(rng, normal(rng, 2, rows, depth))),
        in_blocks(net, rng, dtype, columns, depth, 16, by_row),
    )
    y = net("matmul", x, w, normal(rng, columns) if rng.integers(2) else None, transpose_b=bool(by_row))
    y = net("mul", y, normal(rng, columns)) if rng.integers(2) else y
    check(net, net("clip", net("add", y, net.input(normal(rng, rows, 1))), low=0.0))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_4_bit_weights_are_not_widened_and_lose_nothing(monkeypatch, dtype):
    rng, net = np.random.default_rng(0), Net()
    x, (w, widened) = net.input(normal(rng, 3, 64)), in_blocks(net, rng, dtype, 20, 64, 32, 1)
    packed, plain = (net("matmul", x, each, transpose_b=True) for each in (w, widened))
    monkeypatch.delattr(Quant, "decode")
    results = Executor(net.graph(packed, plain)).run(net.feeds)
    np.testing.assert_array_equal(results[packed], results[plain])
