"""StableHLO's general gather, scatter and reduction over windows."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from mslite_tool import limits
from mslite_tool.graph import Array, Shape
from mslite_tool.ops.movement import pad
from mslite_tool.ops.registry import Operand, op
from mslite_tool.ops.rules import require
from mslite_tool.ops.traits import Trait

Combiner: TypeAlias = Literal["add", "mul", "minimum", "maximum", "logical_and", "logical_or"]


@dataclass(frozen=True)
class Slices:
    """Where a tensor of slices, a gather's result or a scatter's updates, lies in the operand."""

    window_axes: Shape  # its axes that run within a slice; the others follow those of the indices
    collapsed: Shape  # the operand's axes on which a slice is one element, with no axis of its own
    indexed: Shape  # the operand's axis for each entry of an index vector
    vector_axis: int  # of the indices; their rank if each vector is one number

    def batch(self, indices: Operand) -> Shape:
        require(indices.dtype.kind in "iu", f"indices are {indices.dtype}, not integers")
        at = self.vector_axis
        fits = 0 <= at <= indices.ndim and (*indices.shape, 1)[at] == len(self.indexed)
        require(fits, f"indices {list(indices.shape)} do not have vectors of {len(self.indexed)} on axis {at}")
        return indices.shape[:at] + indices.shape[at + 1 :]

    def kept(self, rank: int) -> list[int]:
        """The operand's axis for each of `window_axes`."""
        for axes in (self.collapsed, self.indexed):
            require(len(set(axes) & set(range(rank))) == len(axes), f"axes {list(axes)} do not fit rank {rank}")
        require(rank == len(self.collapsed) + len(self.window_axes), f"its slices do not fit rank {rank}")
        return [axis for axis in range(rank) if axis not in self.collapsed]

    def shape(self, indices: Operand, window: Shape) -> Shape:
        shape = list(self.batch(indices))
        require(list(self.window_axes) == sorted(set(self.window_axes)), "its window's axes are not in order")
        for axis, extent in zip(self.window_axes, window, strict=True):
            require(0 <= axis <= len(shape), f"its window's axis {axis} is out of range")
            shape.insert(axis, extent)
        return tuple(shape)

    def places(self, rank: int, indices: Array, shape: Shape, last_starts: Array | None = None) -> list[Array]:
        """The operand's coordinates for each element of slices of `shape`. `last_starts` clamps where slices begin."""
        vectors = np.moveaxis(indices[..., None] if self.vector_axis == indices.ndim else indices, self.vector_axis, 0)
        places = [np.zeros((), np.int64)] * rank
        for axis, starts in zip(self.indexed, vectors.astype(np.int64), strict=True):
            clamped = starts if last_starts is None else np.clip(starts, 0, last_starts[axis])
            places[axis] = np.expand_dims(clamped, self.window_axes)
        for axis, within in zip(self.kept(rank), self.window_axes, strict=True):
            places[axis] = places[axis] + np.indices(shape, sparse=True)[within]
        return [np.broadcast_to(each, shape) for each in places]


def _gather_shape(x: Operand, indices: Operand, *, slices: Slices, sizes: Shape) -> Shape:
    kept = slices.kept(x.ndim)
    fits = len(sizes) == x.ndim and all(0 <= n <= extent for n, extent in zip(sizes, x.shape, strict=True))
    require(fits, f"slices of {list(sizes)} do not fit shape {list(x.shape)}")
    return slices.shape(indices, tuple(sizes[axis] for axis in kept))


@op(shape=_gather_shape, raw=True)
def gather_slices(x: Array, indices: Array, *, slices: Slices, sizes: Shape) -> Array:
    """A slice that would reach outside `x` is moved inside."""
    shape = _gather_shape(Operand.holding(x), Operand.holding(indices), slices=slices, sizes=sizes)
    return np.asarray(x[tuple(slices.places(x.ndim, indices, shape, np.subtract(x.shape, sizes)))])


def _scatter_shape(x: Operand, indices: Operand, updates: Operand, *, slices: Slices, **_: object) -> Shape:
    slices.kept(x.ndim)
    wanted = slices.shape(indices, tuple(updates.shape[axis] for axis in slices.window_axes))
    require(updates.shape == wanted, f"the updates have shape {list(updates.shape)}, not {list(wanted)}")
    return x.shape


@op(shape=_scatter_shape)
def scatter_slices(x: Array, indices: Array, updates: Array, *, slices: Slices, combiner: Combiner | None) -> Array:
    """Updates that fall outside `x` are dropped. Without a combiner, the last one wins."""
    places, result = slices.places(x.ndim, indices, updates.shape), x.copy()
    inside = np.logical_and.reduce([(each >= 0) & (each < n) for each, n in zip(places, x.shape, strict=True)])
    where = tuple(each[inside] for each in places)
    if combiner:
        _ufunc(combiner).at(result, where, updates[inside])
    else:
        result[where] = updates[inside]
    return result


def _spread_shape(shape: Shape, base_dilations: Shape) -> Shape:
    return tuple(max((n - 1) * step + 1, 0) for n, step in zip(shape, base_dilations, strict=True))


def _reduced_shape(x: Operand, first: Operand, *, pads: Shape, combiner: Combiner, **geometry: Shape) -> Shape:
    require(first.size == 1, "the initial value is not a scalar")
    for name, values in geometry.items():
        require(len(values) == x.ndim and min(values, default=1) > 0, f"{name} {list(values)} do not fit rank {x.ndim}")
    require(len(pads) == 2 * x.ndim, f"it needs {2 * x.ndim} pads, not {len(pads)}")
    spread = _spread_shape(x.shape, geometry["base_dilations"])
    padded = [max(n + before + after, 0) for n, before, after in zip(spread, pads[::2], pads[1::2], strict=True)]
    limits.TENSOR_BYTES.check(8 * max(math.prod(spread), math.prod(padded)), "the padded input")
    spans = _spread_shape(geometry["window"], geometry["dilations"])
    return tuple(max((n - span) // s + 1, 0) for n, span, s in zip(padded, spans, geometry["strides"], strict=True))


@op(shape=_reduced_shape, traits=Trait.SUMS)
def reduce_window(
    x: Array,
    first: Array,
    *,
    window: Shape,
    strides: Shape,
    base_dilations: Shape,
    dilations: Shape,
    pads: Shape,
    combiner: Combiner,
) -> Array:
    """`first` starts each reduction, and fills the padding and the holes of `base_dilations`."""
    geometry = {"window": window, "strides": strides, "base_dilations": base_dilations, "dilations": dilations}
    shape = _reduced_shape(Operand.holding(x), Operand.holding(first), pads=pads, combiner=combiner, **geometry)
    if 0 in shape:
        return np.zeros(shape, x.dtype)
    spread = np.full(_spread_shape(x.shape, base_dilations), first.item(), x.dtype)
    spread[_every(base_dilations)] = x
    views = np.lib.stride_tricks.sliding_window_view(
        pad(spread, np.array(pads), first), _spread_shape(window, dilations)
    )
    taps = tuple(range(x.ndim, 2 * x.ndim))
    return np.asarray(_ufunc(combiner).reduce(views[_every((*strides, *dilations))], taps, initial=first.item()))


def _every(steps: Shape) -> tuple[slice, ...]:
    return tuple(slice(None, None, step) for step in steps)


def _ufunc(combiner: Combiner) -> Any:
    return np.multiply if combiner == "mul" else getattr(np, combiner)
