"""Ops that move values: free where a view will do, and otherwise copies."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from kernels_cy.axis import Resample
from kernels_cy.movement import Gather
from mslite_tool.graph import Array
from mslite_tool.ops import OPS
from mslite_tool.ops.blocks import SHUFFLES
from mslite_tool.ops.movement import crop_and_pad, gather_axes, pad_widths
from mslite_tool.ops.resize import taps, targets
from mslite_tool.ops.views import VIEW_OPS
from mslite_tool.planner.lowering.calls import Calls
from mslite_tool.planner.lowering.table import Domain, lowers
from mslite_tool.planner.unit import Unit
from mslite_tool.planner.view import View, inverse

_RESHAPES = ("reshape", "flatten", "squeeze", "unsqueeze", "identity")


def _parameters(unit: Unit) -> list[Array | None]:
    """The inputs after the first, which the op's shape rule has already asked for."""
    return [x.value if x else None for x in unit.operands[1:]]


@lowers(Domain.ANY, *_RESHAPES)
def _reshape(calls: Calls, unit: Unit, x: View, *_: View | None) -> View:
    return x if x.shape == unit.y.shape else calls.reshaped(x, *unit.y.shape)


@lowers(Domain.ANY, *(VIEW_OPS - set(_RESHAPES)))
def _view(_calls: Calls, unit: Unit, x: View, *_: View | None) -> list[View]:
    return x.through(lambda array: OPS[unit.op].reference(array, *_parameters(unit), **unit.attrs))


@lowers(Domain.ANY, *SHUFFLES)
def _shuffle(calls: Calls, unit: Unit, x: View, *_: View) -> View:
    shuffle = SHUFFLES[unit.op](x.shape, *_parameters(unit), **unit.attrs)
    source = calls.reshaped(x, *shuffle.split).transposed(shuffle.perm)
    y = calls.empty(x.dtype, shuffle.merged, None if unit.attrs.get("channels_last", True) else x.order)
    calls.copy(source, y.reshaped(*source.shape))
    return y


@lowers(Domain.ANY, "concat")
def _concat(calls: Calls, unit: Unit, *parts: View) -> View | None:
    if any(part.dtype != unit.y.dtype for part in parts):
        return None
    leader = max(parts, key=lambda part: (not part.is_constant, sum(n > 1 for n in part.shape), part.size))
    y, axis, start = calls.empty(leader.dtype, unit.y.shape, leader.order), unit.attrs["axis"], 0
    for part in parts:
        calls.copy(part, y.part(axis, start, start := start + part.shape[axis]))
    return y


@lowers(Domain.ANY, "tile")
def _tile(calls: Calls, unit: Unit, x: View, _repeats: View) -> View:
    y = calls.empty(x.dtype, unit.y.shape, x.order)
    shape = [extent for whole, n in zip(y.shape, x.shape, strict=True) for extent in (whole // n, n)]
    calls.copy(x.restrided(shape, [each for stride in x.strides for each in (0, stride)]), y.reshaped(*shape))
    return y


def _along(calls: Calls, x: View, axis: int, extent: int, record: Callable[[View, View], None]) -> View:
    """Give `axis` a new extent, keeping the memory order. `record` gets both arrays as [outer, axis, inner]."""
    order = x.order
    source, at = calls.dense(x.transposed(order)), order.index(axis)
    before, after = source.shape[:at], source.shape[at + 1 :]
    y = calls.empty(x.dtype, (*before, extent, *after))
    record(*(each.reshaped(math.prod(before), each.shape[at], math.prod(after)) for each in (source, y)))
    return y.transposed(inverse(order))


def _take(calls: Calls, x: View, axis: int, indices: View) -> View:
    def record(source: View, y: View) -> None:
        flat = calls.dense(indices).reshaped(1, indices.size)
        calls(Gather, _table(calls, source.reshaped(1, *source.shape)), flat, y.reshaped(1, *y.shape))

    return _along(calls, x, axis, indices.size, record)


def _table(calls: Calls, x: View) -> View | Array:
    """A mapped file may hold a table at any address, and an aligned copy would read all of it for a few rows."""
    return calls.kept(_in_place, x) if x.is_constant else x


def _in_place(x: View) -> Array:
    return x.in_place


@lowers(Domain.ANY, "gather")
def _gather(calls: Calls, unit: Unit, x: View, indices: View, axis: View) -> View | None:
    if indices.dtype not in (np.int32, np.int64):
        return None
    along, batch_dims = gather_axes(x.shape, indices.shape, int(axis.data.item()), unit.attrs["batch_dims"])
    if batch_dims == 0 and indices.ndim == 1:
        return _take(calls, x, along, indices)
    parts = (x.shape[:batch_dims], x.shape[batch_dims:along], x.shape[along + 1 :])
    (batch, outer, inner), count = map(math.prod, parts), math.prod(indices.shape[batch_dims:])
    y = calls.empty(x.dtype, unit.y.shape)
    source = calls.dense(x).reshaped(batch, outer, x.shape[along], inner)
    calls(
        Gather,
        _table(calls, source),
        calls.dense(indices).reshaped(batch, count),
        y.reshaped(batch, outer, count, inner),
    )
    return y


@lowers(Domain.ANY, "pad")
def _pad(
    calls: Calls, unit: Unit, x: View, pads: View, fill: View | None = None, axes: View | None = None
) -> View | None:
    if fill and fill.size and fill.is_constant:
        fill = View.constant(fill.data.astype(x.dtype))
    elif not fill or not fill.size:
        fill = View.constant(np.zeros((), x.dtype))
    elif fill.dtype != x.dtype:
        return None
    kept, widths = crop_and_pad(x.shape, pad_widths(x.ndim, pads.data, axes.data if axes else None))
    for axis, part in enumerate(kept):
        x = x.part(axis, part.start, part.stop)
    if unit.attrs["mode"] == "constant":
        return calls.padded(x, widths, fill.reshaped(), x.order) if any(map(any, widths)) else x
    for axis, width in enumerate(widths):
        if any(width):
            x = _take(calls, x, axis, View.constant(np.pad(np.arange(x.shape[axis]), width, unit.attrs["mode"])))
    return x


def _resample(calls: Calls, x: View, axis: int, indices: Array, weights: Array) -> View:
    tables = indices.astype(np.int64), weights.astype(np.float32)
    return _along(calls, x, axis, len(indices), lambda source, y: calls(Resample, source, *tables, y))


@lowers(Domain.ANY, "resize")
def _resize(calls: Calls, unit: Unit, x: View, *_: View | None) -> View | None:
    is_nearest, source = unit.attrs["mode"] == "nearest", unit.operand(0)
    if (source.dtype, source.quant) != (unit.y.dtype, unit.y.quant) or not (is_nearest or x.dtype == np.float32):
        return None
    sizes, scales = (*_parameters(unit), None)[:2]
    changed = targets(x.shape, sizes, scales, **unit.attrs)
    for axis in reversed(x.order):  # the slowest axis goes last, when its pieces are longest
        if axis in changed:
            table = taps(x.shape[axis], *changed[axis], **unit.attrs)
            if is_nearest:
                x = _take(calls, x, axis, View.constant(table.indices[:, 0]))
            else:
                x = _resample(calls, x, axis, table.indices, table.weights)
    return x
