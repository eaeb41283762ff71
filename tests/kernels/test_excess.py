"""8-bit products stay exact on the instruction that saturates."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mslite_tool.graph import Quant, Rounding, Tensor
from mslite_tool.planner.lowering.excess import take_excess
from tests.kernels.harness import Net, check, integers, rngs, small, widths

WHOLE = Quant.of(1, 0, Rounding.ONNX)


def with_a_few_extremes(rng, *shape):
    """Small weights, and some neighbours that are both at or near an end of the range."""
    w = rng.integers(-40, 40, shape).astype(np.int8)
    for start in rng.integers(w.size, size=1 + w.size // 400):
        w.flat[start : start + 3] = rng.choice([127, -128, 65, -65, 64])
    return w


@given(rngs, widths, small, small)
def test_the_parts_add_up_and_neither_can_saturate(rng, columns, taps, quads):
    weights = with_a_few_extremes(rng, 2, columns, taps, 16 * quads)
    left = weights.copy()
    if (excess := take_excess(left, 8)) is None:
        np.testing.assert_array_equal(left, weights)
        return
    vectors = -(-columns // 8)
    total = np.pad(left.astype(int), [(0, 0), (0, 8 * vectors - columns), (0, 0), (0, 0)]).reshape(
        2 * vectors, 8, taps, -1
    )
    owners = np.repeat(np.arange(2 * vectors), np.diff(excess.starts))
    for vector, (tap, byte), entry in zip(owners, excess.places, excess.weights, strict=True):
        total[vector, :, tap, byte : byte + 4] += entry.view(np.int8).reshape(8, 4)
    np.testing.assert_array_equal(total.reshape(2, -1, taps, 16 * quads)[:, :columns], weights)
    for part in (left, excess.weights.view(np.int8)):
        assert np.abs(part.reshape(-1, 2).sum(1, dtype=int)).max(initial=0) <= 128


@given(rngs, st.sampled_from([np.int8, np.uint8]), widths, st.sampled_from([7, 16, 33]), st.integers(1, 2))
def test_sums_of_the_largest_inputs_are_exact(rng, dtype, made, taken, groups):
    net = Net()
    image = np.where(rng.random((1, 5, 4, groups * taken)) < 0.7, np.iinfo(dtype).max, integers(rng, dtype))
    x = net.input(image.astype(dtype), Tensor("", quant=WHOLE))
    w = with_a_few_extremes(rng, groups * made, 2, 2, taken).transpose(0, 3, 1, 2)
    sums = Tensor("", np.dtype(np.int32), quant=WHOLE)
    check(net, net("conv", x, net.builder.constant(w, quant=WHOLE), channels_last=True, like=sums))
