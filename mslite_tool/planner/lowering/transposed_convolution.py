"""Transposed convolutions, as ordinary ones that write interleaved results."""

from __future__ import annotations

import itertools
import math
from dataclasses import replace

import numpy as np

from mslite_tool.ops.window import Window, scattering
from mslite_tool.planner.lowering.calls import Calls
from mslite_tool.planner.lowering.convolution import addend_of, multiply_windows, padded_image
from mslite_tool.planner.lowering.folds import as_in_file, channels_last
from mslite_tool.planner.lowering.table import Domain, lowers
from mslite_tool.planner.lowering.weights import FloatWeights, Weights, weights_of
from mslite_tool.planner.unit import Unit
from mslite_tool.planner.view import View


@lowers(Domain.QUANTIZED, "conv_transpose", takes_fused=True)
@lowers(Domain.FLOAT, "conv_transpose", takes_fused=True)
def _conv_transpose(
    calls: Calls, unit: Unit, x: View, w: View, bias: View | None = None, *_: View | None
) -> View | None:
    groups, (taken, made, *kernel) = unit.attrs["groups"], w.shape
    x, size = channels_last(x, unit), unit.constant(3)
    window = scattering(x.shape[1:-1], tuple(kernel), output_size=() if size is None else tuple(size), **unit.attrs)
    if x.ndim > 5 or math.prod(window.strides) > 1024:
        return None
    if w.is_constant and not calls.kept(_is_finite, w):  # times the padding, it would spread NaN too far
        return None
    if (weights := weights_of(calls, unit, w, bias, made * groups, axis=1)) is None:
        return None
    y = calls.empty(unit.y.dtype, (x.shape[0], *window.result, made * groups))
    tiles_result = window.kernel == window.strides and max(window.dilations) == 1 and not any(map(any, window.pads))
    tiles_result &= window.result == tuple(n * k for n, k in zip(window.image, kernel, strict=True))
    if tiles_result and groups == 1 and x.ndim == 4 and isinstance(weights, FloatWeights) and not unit.addend:
        _by_blocks(calls, weights, x, y)
    else:
        grouped = calls.reshaped(weights.w, groups, taken // groups, made, *kernel).moved(1, 2)
        _by_phases(calls, weights, x, grouped, y, window)
    return as_in_file(y, unit)


def _is_finite(w: View) -> bool:
    return bool(np.isfinite(w.data).all())


def _by_blocks(calls: Calls, weights: FloatWeights, x: View, y: View) -> None:
    """Each pixel makes a block of its own, so a row of the block is one row of a product."""
    (batch, height, width, taken), (_, made, rows, columns) = x.shape, weights.w.shape
    w = calls.reshaped(weights.w.transposed((2, 3, 1, 0)), rows, columns * made, 1, taken)
    bias = weights.bias and calls.dense(weights.bias.broadcast((columns, made))).reshaped(columns * made)
    scale = None if weights.scale is None else calls.kept(np.tile, weights.scale, columns)
    blocks = y.reshaped(batch, height, rows, width, columns * made).moved(2, 0)
    a = calls.with_contiguous_rows(x).broadcast((rows, *x.shape))
    replace(weights, bias=bias, scale=scale).multiply(calls, a, w, blocks, None)


def _by_phases(calls: Calls, weights: Weights, x: View, w: View, y: View, window: Window) -> None:
    """The results whose positions agree modulo the stride are a convolution with some of the taps."""
    kernel, strides, ones = window.kernel, window.strides, (1,) * len(window.kernel)
    spans = [(k - 1) * d // s for k, d, s in zip(kernel, window.dilations, strides, strict=True)]
    counts = [(n - 1 + crop) // s + 1 for n, (crop, _), s in zip(window.result, window.pads, strides, strict=True)]
    reach = Window(window.image, tuple(n + 1 for n in spans), ones, ones, tuple((n, 0) for n in spans), tuple(counts))
    x, addend = padded_image(calls, weights, x, reach), addend_of(calls, weights.unit)
    for phase in itertools.product(*(range(min(s, n)) for s, n in zip(strides, window.result, strict=True))):
        source, taps, target, extra, dilations = x, w, y, addend, []
        for axis, start in enumerate(phase):
            s, d, at = strides[axis], window.dilations[axis], start + window.pads[axis][0]
            used = [t for t in range(kernel[axis]) if (at - t * d) % s == 0]
            last, apart = used[-1] if used else 0, s // math.gcd(s, d)
            taps = taps.part(3 + axis, last, used[0] - 1 if used else last, -apart)
            source = source.part(1 + axis, spans[axis] + (at - last * d) // s, source.shape[1 + axis])
            target = target.part(1 + axis, start, window.result[axis], s)
            extra = extra and extra.part(1 + axis, start, window.result[axis], s)
            dilations.append(apart * d // s)
        multiply_windows(calls, weights, source, taps, target, extra, replace(reach, dilations=tuple(dilations)))
