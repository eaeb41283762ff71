"""Pooling and means: ops that combine many quantised values into one."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mslite_tool.graph import Array, Rounding, Shape, TensorType
from mslite_tool.graph.quant import round_half_away
from mslite_tool.ops.pooling import Kind, pool, window_sizes
from mslite_tool.ops.quantized.fixed_point import factor_of, multiply, saturate, scaled_wide, wide
from mslite_tool.ops.quantized.operands import centred, dialect, is_fixed_point, quant_of, scale32_of, scale_of, stored
from mslite_tool.ops.reduction import reduced_axes
from mslite_tool.ops.registry import Operand, exact
from mslite_tool.ops.window import Window, from_channels_last, sliding, to_channels_last


def after_pooling(raw: Array, y: TensorType, x: TensorType) -> Array:
    """Raw pooled values as `y` stores them. TFLite takes the two scales to be equal."""
    if quant_of(y).rounding is Rounding.TFLITE:
        return raw.astype(y.dtype)
    ratio = np.float64(scale32_of(x) / scale32_of(y))
    return stored(np.nan_to_num(round_half_away((raw - np.int64(quant_of(x).zero_point)) * ratio)), y)


def is_global(window: Window) -> bool:
    return window.kernel == window.image and not np.any(window.pads)


def global_average_multiplier(y: TensorType, x: TensorType, count: int) -> np.float32:
    """What ONNX Runtime multiplies the sum of a whole image by."""
    return scale32_of(x) / (scale32_of(y) * np.float32(count))


@exact("pool")
def _pool(y: TensorType, x: Operand, *, kind: Kind, **attrs: Any) -> Any:
    if (rounding := dialect(y, x)) is None or kind == "l2":
        return NotImplemented
    if kind == "average" and rounding is Rounding.ONNX:
        return _onnx_average(y, x, **attrs)
    pooled = pool(wide(x.value), kind=kind, **attrs)
    return after_pooling(round_half_away(pooled) if rounding is Rounding.TFLITE else np.floor(pooled + 0.5), y, x)


def _onnx_average(
    y: TensorType, x: Operand, *, kernel: Shape, count_pads: bool, channels_last: bool, **attrs: Any
) -> Array:
    """Any window but the whole image is summed in float32, whose order settles the ties."""
    values = to_channels_last(centred(x), channels_last)
    window = sliding(values.shape[1:-1], kernel or values.shape[1:-1], **attrs)
    if is_global(window):
        sums = values.sum(tuple(range(1, x.ndim - 1)), keepdims=True).astype(np.float32)
        result = stored(np.rint(sums * global_average_multiplier(y, x, math.prod(window.image))), y)
    else:
        padded = window.padded(values.astype(np.float32) * scale32_of(x), 0)
        means = sum(padded[:, *region] for _, region in window.taps(window.result))
        means /= window_sizes(window, count_pads).astype(np.float32)
        result = saturate(np.rint(np.nan_to_num(means) / scale32_of(y) + quant_of(y).zero_point), y.dtype)
    return from_channels_last(result, channels_last)


@dataclass(frozen=True)
class MeanRule:
    """The sum of raw values over `axes` plus `before`, times each fixed-point factor in turn, plus `after`."""

    axes: Shape
    before: int
    factors: tuple[tuple[int, int], ...]
    after: int


def mean_rules(y: TensorType, x: TensorType, over: Shape, kind: str) -> list[MeanRule]:
    """The stages of a "mean" or "sum" over the axes `over` of a tensor that is not empty.

    All stages but the last give values as `x` stores them.
    """
    count, ratio = math.prod(x.shape[axis] for axis in over), float(scale_of(x) / scale_of(y))
    x_zero, y_zero = quant_of(x).zero_point, quant_of(y).zero_point
    if kind == "sum" or not over:
        return [MeanRule(over, -x_zero * count, (factor_of(ratio),), y_zero)]
    if quant_of(y).rounding is Rounding.TFLITE:  # it folds the division into the multiplier, truncating
        multiplier, exponent = factor_of(ratio)
        bits = min(count.bit_length() - 1, 32, 31 + exponent)
        return [MeanRule(over, -x_zero * count, (((multiplier << bits) // count, exponent - bits),), y_zero)]
    if (x.ndim, over) == (4, (1, 2)):
        return [MeanRule(over, 0, (factor_of(ratio / count),), int(np.clip(y_zero - x_zero * ratio, -(2**30), 2**30)))]
    # Elsewhere MindSpore Lite rounds after each axis.
    *stages, last = (MeanRule((i,), -x_zero * x.shape[i], (factor_of(1 / x.shape[i]),), x_zero) for i in over)
    return [*stages, replace(last, factors=(*last.factors, factor_of(ratio)), after=y_zero)]


def has_fixed_point_reduction(y: TensorType, x: TensorType, kind: str) -> bool:
    return dialect(y, x) is Rounding.TFLITE if kind == "prod" else is_fixed_point(y, x) and kind in ("mean", "sum")


def product_share(y: TensorType, x: TensorType) -> np.float64:
    """TFLite rescales each step of a product by an equal share of the whole change of scale."""
    return scale_of(x) / scale_of(y) ** (y.size / x.size)


def _product(y: TensorType, factors: Array, share: np.float64) -> Array:
    total = factors[0]
    for factor in factors[1:]:
        total = scaled_wide(wide(total) * factor, share).astype(np.int32)
    return stored(scaled_wide(total, share).astype(np.int32), y)


@exact("reduce")
def _reduce(
    y: TensorType, x: Operand, axes: Operand | None = None, *, kind: str, empty_means_all: bool, **_: object
) -> Any:
    if not has_fixed_point_reduction(y, x, kind) or not x.size:
        return NotImplemented
    over = reduced_axes(axes.value if axes else None, x.ndim, empty_means_all)
    if kind == "prod":
        return _product(y, np.moveaxis(centred(x), over, range(len(over))).reshape(-1, *y.shape), product_share(y, x))
    values = wide(x.value)
    for rule in mean_rules(y, x, over, kind):
        values = values.sum(rule.axes, keepdims=True) + rule.before
        for factor in rule.factors:
            values = multiply(values, *factor)
        values = values + rule.after
    return saturate(values, y.dtype).reshape(y.shape)
