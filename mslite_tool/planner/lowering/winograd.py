"""3x3 convolutions with fewer multiplications, where an estimate says that they gain time."""

from __future__ import annotations

import math

import numpy as np

from kernels_cy.product import packed_columns
from kernels_cy.winograd import IntegerWinograd, Winograd, WinogradWeights
from mslite_tool.graph import Array
from mslite_tool.ops.quantized.operands import quant_of
from mslite_tool.ops.window import Window
from mslite_tool.planner.lowering.calls import Calls
from mslite_tool.planner.lowering.weights import FloatWeights, IntegerWeights, Weights, packed_now, packing
from mslite_tool.planner.view import View

# The transform of the weights along one axis, in whole numbers; see simd/winograd_q8.h, also for the largest sum.
_WHOLE_TRANSFORM = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 6]], np.float32)
_LARGEST_SUM = 2**25 - 1


def tile_size(calls: Calls, weights: Weights, y: View, window: Window) -> int | None:
    """The size with the least estimated time, if one beats the direct product. The convolution has one group."""
    w = weights.w
    if not w.is_constant or (window.kernel, window.strides, window.dilations) != ((3, 3), (1, 1), (1, 1)):
        return None
    taken, made = w.shape[1], packed_columns(w.shape[0])

    def cycles(size: int) -> float:
        """In multiply-adds. Transforming a value costs about 6, and fetching a weight from memory 12."""
        points = y.shape[0] * math.prod(-(-n // (size - 2)) for n in window.result) * size**2
        arithmetic, fetching = points * (taken * made + 6 * (packed_columns(taken) + made)), 12 * size**2 * taken * made
        return max(arithmetic, fetching) + 0.3 * min(arithmetic, fetching)

    best = min((4, 6), key=cycles) if isinstance(weights, FloatWeights) else 6
    is_quicker = cycles(best) < 0.85 * 9 * taken * made * y.size / y.shape[-1]
    return best if is_quicker and _is_allowed(calls, weights) else None


def _is_allowed(calls: Calls, weights: Weights) -> bool:
    if isinstance(weights, FloatWeights):
        sample = weights.w.data[0]  # sums of whole numbers are meant to be exact
        return calls.may_round_differently and not np.array_equal(sample, np.rint(sample))
    lanes = calls.paired_lanes
    if not lanes or weights.offset or weights.w.shape[1] % (2 * lanes):
        return False
    return calls.kept(_largest_sum, weights.w) <= _LARGEST_SUM


def _largest_sum(w: View) -> int:
    return 255 * int(np.abs(w.data, dtype=np.int16).sum((1, 2, 3), np.int64).max())


def convolve(calls: Calls, weights: Weights, x: View, y: View, addend: View | None, window: Window, size: int) -> None:
    calls.name = "winograd conv"
    x, pads = calls.dense(x), tuple(before for before, _ in window.pads)
    if isinstance(weights, IntegerWeights):
        points, zero_point = calls.kept(_whole_points, weights.w), quant_of(weights.unit.operand(0)).zero_point
        bias = weights.bias and calls.kept(_per_channel, weights.bias, y.shape[-1])
        calls(IntegerWinograd, x, points, y, pads, zero_point, bias, weights.requant, calls.threads)
    else:
        points, addend = calls.derived(_points, weights.w, weights.scale, size), addend and calls.dense(addend)
        calls(Winograd, x, points, y, size, pads, weights.bias, addend, weights.unit.activation, calls.threads)


def _points(calls: Calls, w: View, scale: Array | None, size: int) -> View:
    made, taken = w.shape[:2]
    taps = packing(calls, calls.reshaped(w, made, taken, 9).moved(1, -1), scale)
    calls(WinogradWeights, taps, points := calls.empty(np.float32, [taps.size // 9 * size**2]), size, taken, made)
    return points


def _whole_points(w: View) -> View:
    """float32 holds these small sums exactly, and multiplies them much faster than integers."""
    taps = w.data.reshape(*w.shape[:2], 9).swapaxes(1, 2).astype(np.float32, "C")
    return packed_now((np.kron(_WHOLE_TRANSFORM, _WHOLE_TRANSFORM) @ taps).astype(np.int16).view(np.int32))


def _per_channel(bias: View, channels: int) -> View:
    return View.constant(np.broadcast_to(bias.data.ravel(), channels).astype(np.int32))
