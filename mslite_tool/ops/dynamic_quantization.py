"""Quantisation to the range that a tensor turns out to have. Each runtime fits the grid in its own way.

A hybrid TFLite layer is `tflite_dynamic_quantize`, a product of whole numbers, then `scale_sums`. Floats
hold the whole numbers, so the float kernels can multiply them. The steps around the product follow the
runtime to the last bit, because the next such layer turns a last-bit difference into a whole step.
"""

from __future__ import annotations

import numpy as np

from mslite_tool.graph import Array, Shape, TensorType
from mslite_tool.graph.quant import round_half_away
from mslite_tool.ops.registry import Operand, op
from mslite_tool.ops.rules import axes_of, axis_of, require, require_fits
from mslite_tool.ops.runtime_scales import quantize
from mslite_tool.ops.traits import Trait

_FLOAT32, _UINT8 = np.dtype(np.float32), np.dtype(np.uint8)
_LEAST_RANGE = 0.01  # what MindSpore Lite takes as the range of a constant tensor


def _tflite_shapes(x: Operand, *, axis: int, **_: object) -> list[Shape]:
    axis = axis_of(axis, x.ndim)
    return [x.shape, (*x.shape[:axis], *[1] * (x.ndim - axis))]


@op(shape=_tflite_shapes, traits=Trait.RUN_TIME_SCALES | Trait.CONVERTS)
def tflite_dynamic_quantize(x: Array, *, symmetric: bool, axis: int = -1) -> tuple[Array, Array]:
    """Fit an 8-bit grid to each block of `axis` and those after it: the steps from zero, and their size.

    A block that holds a NaN or an infinity has no such grid, and makes the layer's result NaN.
    """
    x, block = x.astype(np.float32), tuple(range(axis % x.ndim, x.ndim))
    low, high = x.min(block, keepdims=True, initial=0), x.max(block, keepdims=True, initial=0)
    if symmetric:
        peak = np.maximum(-low, high)
        scale, steps = peak / 127, np.clip(round_half_away(x * (127 / peak)), -127, 127)
    else:
        fine_scale = (high - low).astype(np.float64) / 255
        zero = round_half_away(-128 - low / fine_scale).astype(np.float32)
        scale = fine_scale.astype(np.float32)
        steps = np.clip(round_half_away(zero + x * (1 / scale)), -128, 127) - zero
    usable = (scale >= np.finfo(np.float32).tiny) & np.isfinite(scale)
    return np.where(usable, steps, 0), scale


def _sums_shape(sums: Operand, x_scales: Operand, w_scales: Operand, bias: Operand | None = None, **_: object) -> Shape:
    require_fits(x_scales, sums.shape, "the input's scales")
    require(sums.ndim and w_scales.shape in ((1,), sums.shape[-1:]), "the weights' scales are not one per channel")
    require(bias is None or bias.size == sums.shape[-1], f"the bias does not have {sums.shape[-1]} values")
    return sums.shape


@op(shape=_sums_shape)
def scale_sums(sums: Array, x_scales: Array, w_scales: Array, bias: Array | None = None, *, in_turn: bool) -> Array:
    """In float32. The sums meet the two scales `in_turn`, or else their product."""
    sums, x_scales, w_scales = (each.astype(np.float32) for each in (sums, x_scales, w_scales))
    scaled = sums * w_scales * x_scales if in_turn else sums * (w_scales * x_scales)
    return scaled if bias is None else scaled + bias.ravel().astype(np.float32)


def _onnx_types(x: Operand) -> list[TensorType]:
    return [TensorType(_UINT8, x.shape), TensorType(_FLOAT32, ()), TensorType(_UINT8, ())]


@op(shape=_onnx_types, raw=True, traits=Trait.RUN_TIME_SCALES | Trait.CONVERTS)
def onnx_dynamic_quantize(x: Array) -> tuple[Array, Array, Array]:
    """`x` as uint8, with the scale and zero point that just cover its values and 0."""
    low, high = np.float32(x.min(initial=0)), np.float32(x.max(initial=0))
    scale = np.array(1 if low == high else (high - low) / 255, np.float32)
    zero = quantize(np.array(-low), scale, dtype=_UINT8)
    return quantize(x, scale, zero, dtype=_UINT8), scale, zero


def _parameter_shape(shape: Shape, kept_axes: Shape) -> Shape:
    kept = axes_of(kept_axes, len(shape))
    return tuple(n if axis in kept else 1 for axis, n in enumerate(shape)) if kept else ()


def _mslite_types(x: Operand, *, kept_axes: Shape, **_: object) -> list[TensorType]:
    parameter = TensorType(_FLOAT32, _parameter_shape(x.shape, kept_axes))
    return [TensorType(np.dtype(np.int8), x.shape), parameter, parameter]


@op(shape=_mslite_types, traits=Trait.RUN_TIME_SCALES | Trait.CONVERTS)
def mslite_dynamic_quantize(x: Array, *, symmetric: bool, kept_axes: Shape = ()) -> tuple[Array, Array, Array]:
    """int8 values, their scale and their zero point: one of each, or one per index of `kept_axes`."""
    x, shape = x.astype(np.float32), _parameter_shape(x.shape, kept_axes)
    over = tuple(set(range(x.ndim)) - set(axes_of(kept_axes, x.ndim)))
    low, high = x.min(over, initial=np.inf).reshape(shape), x.max(over, initial=0).reshape(shape)
    span = 2 * np.maximum(-low, high) if symmetric else high - low
    scale = np.where(span <= 0, np.float32(_LEAST_RANGE), span) / (254 if symmetric else 255)
    zero_point = np.zeros_like(scale) if symmetric else round_half_away(-128 - low / scale)
    return np.clip(np.nan_to_num(round_half_away(x / scale + zero_point)), -128, 127), scale, zero_point
