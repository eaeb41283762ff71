"""Ops that copy stored values to new places."""

from __future__ import annotations

import math
from typing import Literal

import numpy as np

from mslite_tool.graph import Array, Shape
from mslite_tool.ops.registry import Operand, op
from mslite_tool.ops.rules import axis_of, ints, require, require_choice

PadMode = Literal["constant", "reflect", "symmetric", "edge", "wrap"]


def _concat_shape(*parts: Operand, axis: int) -> Shape:
    first = parts[0]
    axis = axis_of(axis, first.ndim)
    others = {(part.ndim, *part.shape[:axis], *part.shape[axis + 1 :]) for part in parts}
    require(len(others) == 1, f"cannot join shapes {[list(part.shape) for part in parts]} on axis {axis}")
    return (*first.shape[:axis], sum(part.shape[axis] for part in parts), *first.shape[axis + 1 :])


@op(shape=_concat_shape, raw=True)
def concat(*parts: Array, axis: int) -> Array:
    return np.concatenate(parts, axis).astype(parts[0].dtype, copy=False)


def _tile_shape(x: Operand, repeats: Operand) -> Shape:
    require(repeats.size == x.ndim and (repeats.value >= 0).all(), f"it needs {x.ndim} repeats, none negative")
    return tuple(n * times for n, times in zip(x.shape, ints(repeats.value), strict=True))


@op(shape=_tile_shape, raw=True)
def tile(x: Array, repeats: Array) -> Array:
    return np.tile(x, ints(repeats))


def pad_widths(ndim: int, pads: Array, axes: Array | None) -> list[tuple[int, int]]:
    chosen = range(ndim) if axes is None else [axis_of(axis, ndim) for axis in ints(axes)]
    require(pads.size == 2 * len(chosen), f"it needs {2 * len(chosen)} pads, not {pads.size}")
    widths = [(0, 0)] * ndim
    for axis, (before, after) in zip(chosen, pads.reshape(-1, 2).tolist(), strict=True):
        widths[axis] = (int(before), int(after))
    return widths


def crop_and_pad(shape: Shape, widths: list[tuple[int, int]]) -> tuple[tuple[slice, ...], list[tuple[int, int]]]:
    """What is kept of each axis, and the borders to put around that. A crop may reach into the other border."""
    kept, borders = [], []
    for n, (before, after) in zip(shape, widths, strict=True):
        start, end, size = min(max(-before, 0), n), max(n + min(after, 0), 0), n + before + after
        first = min(max(before, 0), size)
        kept.append(slice(start, max(start, end)))
        borders.append((first, size - first - max(end - start, 0)))
    return tuple(kept), borders


def _pad_shape(
    x: Operand, pads: Operand, value: Operand | None = None, axes: Operand | None = None, *, mode: PadMode
) -> Shape:
    require_choice(mode, PadMode, "mode")
    require(value is None or value.size <= 1, "the fill value is not a scalar")
    widths = pad_widths(x.ndim, pads.value, axes.value if axes else None)
    shape = tuple(n + sum(width) for n, width in zip(x.shape, widths, strict=True))
    require(min(shape, default=0) >= 0, f"pads {widths} crop more than shape {list(x.shape)} has")
    starved = any(
        n and part.start == part.stop for n, part in zip(shape, crop_and_pad(x.shape, widths)[0], strict=True)
    )
    require(mode == "constant" or not starved, f"an empty axis has nothing to {mode}-pad with")
    return shape


@op(shape=_pad_shape, raw=True)
def pad(
    x: Array, pads: Array, value: Array | None = None, axes: Array | None = None, *, mode: PadMode = "constant"
) -> Array:
    """`pads` has a (before, after) row per axis, and a negative one crops. `value` is raw."""
    if x.ndim == 0:
        return x
    kept, borders = crop_and_pad(x.shape, pad_widths(x.ndim, pads, axes))
    if mode == "constant":
        return np.pad(x[kept], borders, constant_values=value.item() if value is not None and value.size else 0)
    return np.pad(x[kept], borders, mode)


def gather_axes(x: Shape, indices: Shape, axis: int, batch_dims: int) -> tuple[int, int]:
    axis, batch_dims = axis_of(axis, len(x)), batch_dims + len(indices) if batch_dims < 0 else batch_dims
    fits = 0 <= batch_dims <= axis and x[:batch_dims] == indices[:batch_dims]
    require(fits, f"shapes {list(x)} and {list(indices)} do not share {batch_dims} batch axes")
    return axis, batch_dims


def _gather_shape(x: Operand, indices: Operand, axis: Operand, *, batch_dims: int) -> Shape:
    require(indices.dtype.kind in "iu", f"indices are {indices.dtype}, not integers")
    along, batch_dims = gather_axes(x.shape, indices.shape, int(axis.value.item()), batch_dims)
    return (*x.shape[:along], *indices.shape[batch_dims:], *x.shape[along + 1 :])


@op(shape=_gather_shape, raw=True)
def gather(x: Array, indices: Array, axis: Array, *, batch_dims: int = 0) -> Array:
    """Negative indices count from the end."""
    along, batch_dims = gather_axes(x.shape, indices.shape, int(axis.item()), batch_dims)
    if batch_dims == 0:
        return np.asarray(x.take(indices, along))
    batch = math.prod(x.shape[:batch_dims])
    items = zip(
        x.reshape(batch, *x.shape[batch_dims:]), indices.reshape(batch, *indices.shape[batch_dims:]), strict=True
    )
    picked = np.array([item.take(chosen, along - batch_dims) for item, chosen in items], x.dtype)
    return picked.reshape(*x.shape[:along], *indices.shape[batch_dims:], *x.shape[along + 1 :])
