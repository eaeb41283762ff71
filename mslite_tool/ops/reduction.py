"""Ops that collapse axes."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from mslite_tool.graph import Array, Shape, TensorType
from mslite_tool.ops.registry import Operand, op
from mslite_tool.ops.rules import axes_of, axis_of, ints, require
from mslite_tool.ops.traits import Trait

Kind = Literal["sum", "mean", "max", "min", "prod", "any", "all"]


def reduced_axes(axes: Array | None, ndim: int, empty_means_all: bool) -> tuple[int, ...]:
    if axes is None or (axes.size == 0 and empty_means_all):
        return tuple(range(ndim))
    return tuple(sorted(set(axes_of(ints(axes), ndim))))


def _without(shape: Shape, axes: tuple[int, ...], keep_dims: bool) -> Shape:
    return tuple(1 if i in axes else n for i, n in enumerate(shape) if keep_dims or i not in axes)


def _reduce_shape(
    x: Operand, axes: Operand | None = None, *, keep_dims: bool, empty_means_all: bool, **_: object
) -> Shape:
    return _without(x.shape, reduced_axes(axes.value if axes else None, x.ndim, empty_means_all), keep_dims)


def _extremes(dtype: np.dtype[Any]) -> tuple[Any, Any]:
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype.kind == "b" else (-np.inf, np.inf)


@op(shape=_reduce_shape, traits=Trait.SUMS)
def reduce(
    x: Array, axes: Array | None = None, *, kind: Kind, keep_dims: bool = False, empty_means_all: bool = False
) -> Array:
    """Without `axes`, over all of them."""
    over = reduced_axes(axes, x.ndim, empty_means_all)
    if kind in ("max", "min"):
        return getattr(x, kind)(over, keepdims=keep_dims, initial=_extremes(x.dtype)[kind == "min"])
    if kind == "mean":
        return x.sum(over, keepdims=keep_dims) / np.prod([x.shape[axis] for axis in over])
    return getattr(x, kind)(over, keepdims=keep_dims)


@op(shape=_reduce_shape)
def log_sum_exp(
    x: Array, axes: Array | None = None, *, keep_dims: bool = False, empty_means_all: bool = False
) -> Array:
    over, x = reduced_axes(axes, x.ndim, empty_means_all), x.astype(np.float64)
    peak = x.max(over, keepdims=True, initial=-np.inf)
    peak = np.where(np.isfinite(peak), peak, 0)
    y = np.log(np.exp(x - peak).sum(over, keepdims=True)) + peak
    return y if keep_dims else np.squeeze(y, over)


def _arg_type(x: Operand, axis: Operand, *, keep_dims: bool, dtype: np.dtype[Any], **_: object) -> TensorType:
    index = axis_of(int(axis.value.item()), x.ndim)
    require(x.shape[index] > 0, "the axis is empty")
    return TensorType(np.dtype(dtype), _without(x.shape, (index,), keep_dims))


@op(shape=_arg_type, traits=Trait.DECIDES)
def arg_reduce(
    x: Array,
    axis: Array,
    *,
    kind: Literal["max", "min"],
    dtype: np.dtype[Any],
    keep_dims: bool = False,
    last_on_ties: bool = False,
) -> Array:
    index, find = int(axis.item()), np.argmax if kind == "max" else np.argmin
    if last_on_ties:
        return x.shape[index] - 1 - find(np.flip(x, index), index, keepdims=keep_dims)
    return find(x, index, keepdims=keep_dims)
