"""Convolutions. Their results are channels-last in memory, whatever the file's layout."""

from __future__ import annotations

import math

from mslite_tool.ops.window import Window, sliding
from mslite_tool.planner.lowering import winograd
from mslite_tool.planner.lowering.calls import Calls
from mslite_tool.planner.lowering.folds import as_in_file, channels_last, planar, planar_window
from mslite_tool.planner.lowering.table import Domain, lowers
from mslite_tool.planner.lowering.weights import Weights, weights_of
from mslite_tool.planner.unit import Unit
from mslite_tool.planner.view import View


def addend_of(calls: Calls, unit: Unit) -> View | None:
    """The unit's addend, channels-last."""
    if not unit.addend:
        return None
    return calls.with_contiguous_rows(channels_last(calls.views[unit.addend].broadcast(unit.y.shape), unit))


@lowers(Domain.QUANTIZED, "conv", takes_fused=True)
@lowers(Domain.FLOAT, "conv", takes_fused=True)
def _conv(calls: Calls, unit: Unit, x: View, w: View, bias: View | None = None) -> View | None:
    if x.ndim > 5 or (weights := weights_of(calls, unit, w, bias, w.shape[0], axis=0)) is None:
        return None
    x, (made, taken, *kernel) = channels_last(x, unit), w.shape
    window, groups = sliding(x.shape[1:-1], tuple(kernel), **unit.attrs), x.shape[-1] // taken
    y = calls.empty(unit.y.dtype, (x.shape[0], *window.result, made))
    if taken == 1 < groups and x.ndim <= 4 and not unit.addend:
        _depthwise(calls, weights, x, y, window)
    elif groups == 1 and (size := winograd.tile_size(calls, weights, y, window)):
        winograd.convolve(calls, weights, x, y, addend_of(calls, unit), window, size)
    else:
        grouped = calls.reshaped(weights.w, groups, made // groups, taken, *kernel)
        multiply_windows(
            calls, weights, padded_image(calls, weights, x, window), grouped, y, addend_of(calls, unit), window
        )
    return as_in_file(y, unit)


def _depthwise(calls: Calls, weights: Weights, x: View, y: View, window: Window) -> None:
    calls.name = "depthwise conv"
    if (multiplier := y.shape[-1] // x.shape[-1]) > 1:
        x = calls.dense(x.restrided((*x.shape, multiplier), (*x.strides, 0))).reshaped(*x.shape[:-1], y.shape[-1])
    geometry = planar_window(window)
    w = calls.reshaped(weights.w, y.shape[-1], *geometry.kernel).moved(0, -1)
    weights.depthwise(calls, planar(calls.dense(x)), w, planar(y), geometry)


def padded_image(calls: Calls, weights: Weights, x: View, window: Window) -> View:
    """Channels-last `x` with its padding in place, so that no kernel needs to know where the edges are."""
    widths = window.borders()
    if weights.w.shape[1] % weights.depth_multiple or x.shape[-1] % weights.depth_multiple or weights.unit.op != "conv":
        spare = -(-(weights.depth_multiple - 1) // x.shape[-1])  # for a depth that is rounded up to run into
        widths[-1] = (widths[-1][0], widths[-1][1] + spare)
    if not any(map(any, widths)):
        return calls.with_contiguous_rows(x)
    return calls.padded(x, [(0, 0), *widths, (0, 0)], weights.padding)


def multiply_windows(
    calls: Calls, weights: Weights, x: View, w: View, y: View, addend: View | None, window: Window
) -> None:
    """One product whose rows are the windows of padded `x`. `w` is [groups, out, in, *kernel]."""
    (groups, made, depth, *taps), item = w.shape, x.dtype.itemsize
    pixel_strides = x.strides[1:-1]
    tap_strides = [stride * d for stride, d in zip(pixel_strides, window.dilations, strict=True)]
    w = calls.reshaped(w, groups, made, depth, math.prod(taps)).moved(2, -1)
    if tap_strides[-1] == depth * item:  # a row of the window is one run in memory
        depth, tap_strides = depth * taps.pop(), tap_strides[:-1]
    steps = (stride * s for stride, s in zip(pixel_strides, window.strides, strict=True))
    windows = x.restrided(
        (groups, *y.shape[:-1], *taps, depth + -depth % weights.depth_multiple),
        (w.shape[-1] * item, x.strides[0], *steps, *tap_strides, item),
    )

    def by_group(image: View) -> View:
        return image.reshaped(*image.shape[:-1], groups, made).moved(-2, 0)

    weights.multiply(calls, windows, w, by_group(y), addend and by_group(addend))
