"""Ops that pick, place or order values by index. A negative index counts from the end."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from mslite_tool import limits
from mslite_tool.graph import Array, Shape, TensorType
from mslite_tool.ops.registry import Operand, op
from mslite_tool.ops.rules import axis_of, require
from mslite_tool.ops.traits import Trait

Reduction = Literal["none", "add", "mul", "min", "max"]

_COMBINE = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}
_INT32, _INT64 = np.dtype(np.int32), np.dtype(np.int64)


def _require_integers(indices: Operand) -> None:
    require(indices.dtype.kind in "iu", f"indices are {indices.dtype}, not integers")


def _top_k_types(x: Operand, k: Operand, *, axis: int, dtype: np.dtype[Any], **_: object) -> list[Shape | TensorType]:
    axis, count = axis_of(axis, x.ndim), int(k.value.item())
    require(0 <= count <= x.shape[axis], f"cannot take {count} of {x.shape[axis]} values")
    shape = (*x.shape[:axis], count, *x.shape[axis + 1 :])
    return [shape, TensorType(np.dtype(dtype), shape)]


@op(shape=_top_k_types, traits=Trait.SELECTS)
def top_k(
    x: Array, k: Array, *, axis: int = -1, largest: bool = True, dtype: np.dtype[Any] = _INT64
) -> tuple[Array, Array]:
    """Values and their indices, best first. Of equal values, the earlier comes first."""
    if largest:  # negating would overflow integers, so sort backwards and flip
        order = x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, stable=True), axis)
    else:
        order = np.argsort(x, axis, stable=True)
    indices = order.take(np.arange(int(k.item())), axis)
    return np.take_along_axis(x, indices, axis), indices


def _one_hot_type(indices: Operand, depth: Operand, on: Operand, off: Operand, *, axis: int, **_: object) -> TensorType:
    require(on.size == off.size == 1, "the on and off values are not scalars")
    axis = axis_of(axis, indices.ndim + 1)
    shape = (*indices.shape[:axis], int(depth.value.item()), *indices.shape[axis:])
    return TensorType(np.dtype(np.float32) if on.quant else on.dtype, shape)


@op(shape=_one_hot_type)
def one_hot(indices: Array, depth: Array, on: Array, off: Array, *, axis: int = -1, wrap: bool = False) -> Array:
    """An index outside the depth gives all `off`. So does a negative one, unless `wrap`."""
    count, chosen = int(depth.item()), indices.astype(np.int64)
    chosen = np.where(chosen < 0, chosen + count, chosen) if wrap else chosen
    hot = chosen[..., None] == np.arange(count if chosen.size else 0)
    hot = hot.reshape(*chosen.shape, count)
    return np.moveaxis(np.where(hot, on.reshape(()), off.reshape(())), -1, axis)


def _gather_nd_shape(x: Operand, indices: Operand, *, batch_dims: int = 0) -> Shape:
    _require_integers(indices)
    fits = 0 <= batch_dims < indices.ndim and x.shape[:batch_dims] == indices.shape[:batch_dims]
    fits = fits and batch_dims + indices.shape[-1] <= x.ndim
    require(fits, f"indices {list(indices.shape)} do not fit shape {list(x.shape)}")
    return (*indices.shape[:-1], *x.shape[batch_dims + indices.shape[-1] :])


@op(shape=_gather_nd_shape, raw=True)
def gather_nd(x: Array, indices: Array, *, batch_dims: int = 0) -> Array:
    """The last axis of `indices` holds coordinates in the axes of `x` that follow the batch axes."""
    batch = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    picked = x[*batch, *np.moveaxis(indices, -1, 0), ...]
    return np.broadcast_to(picked, (*indices.shape[:-1], *x.shape[batch_dims + indices.shape[-1] :])).copy()


def _scatter(x: Array, where: tuple[Array, ...], updates: Array, reduction: Reduction) -> Array:
    result = x.copy()
    if reduction == "none":
        result[where] = updates
    else:
        _COMBINE[reduction].at(result, where, updates)
    return result


def _scatter_nd_shape(x: Operand, indices: Operand, updates: Operand, **_: object) -> Shape:
    wanted = _gather_nd_shape(x, indices)
    require(updates.shape == wanted, f"the updates have shape {list(updates.shape)}, not {list(wanted)}")
    return x.shape


@op(shape=_scatter_nd_shape)
def scatter_nd(x: Array, indices: Array, updates: Array, *, reduction: Reduction = "none") -> Array:
    """A copy of `x` with `updates` where `gather_nd` would read. Without a reduction, the last one wins."""
    return _scatter(x, tuple(np.moveaxis(indices, -1, 0)), updates, reduction)


def _gather_elements_shape(x: Operand, indices: Operand, *, axis: int) -> Shape:
    _require_integers(indices)
    axis = axis_of(axis, x.ndim)
    fits = x.ndim == indices.ndim and all(i == axis or n <= x.shape[i] for i, n in enumerate(indices.shape))
    require(fits, f"indices {list(indices.shape)} do not fit shape {list(x.shape)}")
    return indices.shape


def _elements(indices: Array, axis: int) -> tuple[Array, ...]:
    """Each element's own coordinates, but for its value along `axis`."""
    where: list[Array] = list(np.indices(indices.shape, sparse=True))
    where[axis] = indices
    return tuple(where)


@op(shape=_gather_elements_shape, raw=True)
def gather_elements(x: Array, indices: Array, *, axis: int = 0) -> Array:
    return x[_elements(indices, axis)]


def _scatter_elements_shape(x: Operand, indices: Operand, updates: Operand, *, axis: int, **_: object) -> Shape:
    require(updates.shape == _gather_elements_shape(x, indices, axis=axis), "updates and indices differ in shape")
    return x.shape


@op(shape=_scatter_elements_shape)
def scatter_elements(
    x: Array, indices: Array, updates: Array, *, axis: int = 0, reduction: Reduction = "none"
) -> Array:
    return _scatter(x, _elements(indices, axis), updates, reduction)


def _segment_shape(x: Operand, segments: Operand, count: Operand, **_: object) -> Shape:
    _require_integers(segments)
    require(x.shape[: segments.ndim] == segments.shape, f"segments {list(segments.shape)} do not fit {list(x.shape)}")
    return (int(count.value.item()), *x.shape[segments.ndim :])


@op(shape=_segment_shape)
def segment_reduce(x: Array, segments: Array, count: Array, *, kind: Literal["sum", "prod", "min", "max"]) -> Array:
    """Row i combines the items whose segment is i. Items of a negative segment are dropped.

    An empty segment holds 0, 1, or the far end of the finite 32-bit range.
    """
    bounds: Any = np.finfo(np.float32) if x.dtype.kind == "f" else np.iinfo(x.dtype)
    empty = {"sum": 0, "prod": 1, "min": bounds.max, "max": bounds.min}[kind]
    start, kept = np.full((int(count.item()), *x.shape[segments.ndim :]), empty, x.dtype), segments >= 0
    return _scatter(start, (segments[kept],), x[kept], "add" if kind == "sum" else "mul" if kind == "prod" else kind)


def _update_slice_shape(x: Operand, update: Operand, start: Operand) -> Shape:
    fits = x.ndim == update.ndim == start.size and all(m <= n for m, n in zip(update.shape, x.shape, strict=True))
    require(fits, f"an update of shape {list(update.shape)} does not fit {list(x.shape)}")
    return x.shape


@op(shape=_update_slice_shape, raw=True)
def update_slice(x: Array, update: Array, start: Array) -> Array:
    """A copy of `x` with `update` at `start`, moved as far as it must be to fit."""
    corner = np.clip(start.ravel(), 0, np.subtract(x.shape, update.shape)).astype(int)
    result = x.copy()
    result[tuple(map(slice, corner, corner + update.shape))] = update
    return result


def _set_diagonal_shape(x: Operand, diagonal: Operand) -> Shape:
    fits = x.ndim >= 2 and diagonal.shape == (*x.shape[:-2], min(x.shape[-2:]))
    require(fits, f"a diagonal of shape {list(diagonal.shape)} does not fit {list(x.shape)}")
    return x.shape


@op(shape=_set_diagonal_shape, raw=True)
def set_diagonal(x: Array, diagonal: Array) -> Array:
    result, along = x.copy(), np.arange(diagonal.shape[-1])
    result[..., along, along] = diagonal
    return result


def _cumsum_shape(x: Operand, axis: Operand, **_: object) -> Shape:
    require(axis.size == 1, "the axis is not a scalar")
    return x.shape


@op(shape=_cumsum_shape)
def cumsum(x: Array, axis: Array, *, exclusive: bool = False, reverse: bool = False) -> Array:
    along, step = axis_of(int(axis.item()), x.ndim), -1 if reverse else 1
    sums = np.moveaxis(x, along, 0)[::step].cumsum(0)
    if exclusive:
        sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
    return np.moveaxis(sums[::step], 0, along)


def _reverse_sequence_shape(x: Operand, lengths: Operand, *, batch_axis: int, time_axis: int) -> Shape:
    batch_axis = axis_of(batch_axis, x.ndim)
    require(batch_axis != axis_of(time_axis, x.ndim), "the batch and time axes are the same")
    require(lengths.shape == (x.shape[batch_axis],), f"it needs {x.shape[batch_axis]} lengths")
    return x.shape


@op(shape=_reverse_sequence_shape, raw=True)
def reverse_sequence(x: Array, lengths: Array, *, batch_axis: int, time_axis: int) -> Array:
    """Reverse the first `lengths[i]` steps of batch item i."""
    result = x.copy()
    for item, length in zip(np.moveaxis(result, (batch_axis, time_axis), (0, 1)), lengths.tolist(), strict=True):
        require(0 <= length <= len(item), f"length {length} is outside a sequence of {len(item)}")
        item[: int(length)] = item[: int(length)][::-1]
    return result


def _triangle_shape(x: Operand, diagonal: Operand | None = None, **_: object) -> Shape:
    require(x.ndim >= 2 and (diagonal is None or diagonal.size == 1), "it needs matrices and one diagonal")
    return x.shape


@op(shape=_triangle_shape)
def triangle(x: Array, diagonal: Array | None = None, *, upper: bool) -> Array:
    """Zero what lies below (`upper`) or above a diagonal of each matrix."""
    return (np.triu if upper else np.tril)(x, 0 if diagonal is None else int(diagonal.item()))


@op(traits=Trait.FILTERS)
def nonzero(x: Array, *, dtype: np.dtype[Any] = _INT64) -> Array:
    """The coordinates of the non-zero elements, one row each: [count, rank]."""
    limits.TENSOR_BYTES.check(int(np.count_nonzero(x)) * x.ndim * 8, "the list of coordinates")
    return np.argwhere(x).astype(dtype)


@op(raw=True, traits=Trait.FILTERS)
def unique(
    x: Array, *, axis: int | None = None, ascending: bool = False, dtype: np.dtype[Any] = _INT32
) -> tuple[Array, Array, Array, Array]:
    """The distinct values, each element's index among them, their first positions and their counts.

    They are in order of first appearance, unless `ascending`. With `axis`, whole slices are compared.
    """
    values, first, inverse, counts = np.unique(x, True, True, True, axis)
    order = np.arange(len(first)) if ascending else np.argsort(first)
    ranks = np.argsort(order)[inverse.ravel()]
    return values.take(order, axis), ranks.astype(dtype), first[order].astype(dtype), counts[order].astype(dtype)
