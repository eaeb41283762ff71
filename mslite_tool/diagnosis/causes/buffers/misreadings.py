"""What becomes of an array whose writer and reader disagree about its axes, strides, offset, type or length."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from mslite_tool.diagnosis.causes.experiment import Experiment
from mslite_tool.diagnosis.experiments.engine import Edit
from mslite_tool.graph import Array, Shape

TYPES = tuple(map(np.dtype, ("f4", "f2", "f8", "i8", "i4", "i2", "u2", "i1", "u1")))
_ALIGNMENTS = (4, 8, 16, 32, 64, 128, 256, 2)
_MOST_AXES = 4  # Up to this many axes, every permutation is tried.
_FIRST_CUT = 3 / 4


class Misreading(NamedTuple):
    text: str  # follows the array's name and "is"
    apply: Callable[[Array], Array]


def reorderings(shape: Shape) -> Iterator[Misreading]:
    """Ways in which an array's elements may be reordered, the likeliest first."""
    axes, turns = _long_axes(shape), turnings(shape)
    yield from itertools.islice(turns, len(axes))
    for places, way in ((1, "on"), (-1, "back")) if axes else ():
        yield Misreading(f"shifted {way} by one place in memory", partial(np.roll, shift=places))
    yield from turns
    for axis in axes:
        for places, way in ((1, "on"), (-1, "back")) if axes[1:] else ():
            yield Misreading(f"shifted {way} by one along axis {axis}", partial(np.roll, shift=places, axis=axis))
        if (extent := shape[axis]) > 2 and not extent % 2:
            halves = partial(np.roll, shift=extent // 2, axis=axis)
            yield Misreading(f"stored with the two halves of axis {axis} exchanged", halves)
            yield Misreading(f"stored with the two halves of axis {axis} interleaved", partial(dealt, axis, 2))
            yield Misreading(f"stored with the even indices of axis {axis} first", partial(dealt, axis, extent // 2))
    for places, way in ((1, "before"), (-1, "after")) if axes else ():
        yield Misreading(f"read from one place {way} its start", partial(_offset, places))


def turnings(shape: Shape) -> Iterator[Misreading]:
    """Each axis reversed, and then the axes in each other order."""
    axes = _long_axes(shape)
    yield from (Misreading(f"reversed along axis {axis}", partial(np.flip, axis=axis)) for axis in axes)
    orders = itertools.permutations(axes) if len(axes) <= _MOST_AXES else (axes[1:] + axes[:1], axes[-1:] + axes[:-1])
    for moved in sorted((each for each in map(list, orders) if each != axes), key=_breaks):
        order = [dict(zip(axes, moved, strict=True)).get(axis, axis) for axis in range(len(shape))]
        yield Misreading(f"stored with its axes transposed as {order}", partial(written_as, order))
        yield Misreading(f"read as if its axes were transposed as {order}", partial(read_as, order))
    if axes[1:]:
        yield Misreading("reversed in memory", np.flip)


def _long_axes(shape: Shape) -> list[int]:
    return [axis for axis, extent in enumerate(shape) if extent > 1]


def _breaks(order: list[int]) -> int:
    """How many neighbouring axes the order separates. Real layout changes move one axis, and so separate few."""
    return sum(b != a + 1 for a, b in itertools.pairwise(order))


def written_as(order: list[int], x: Array) -> Array:
    return x.transpose(order).reshape(x.shape)


def read_as(order: list[int], x: Array) -> Array:
    return x.reshape([x.shape[axis] for axis in order]).transpose(np.argsort(order))


def dealt(axis: int, parts: int, x: Array) -> Array:
    """With the axis cut into `parts`, and one element taken from each in turn."""
    return x.take(np.arange(x.shape[axis]).reshape(parts, -1).T.ravel(), axis)


def _offset(places: int, x: Array) -> Array:
    return _fitted(np.pad(x.ravel(), (1, 0)) if places > 0 else x.ravel()[1:], x.shape)


def _fitted(flat: Array, shape: Shape) -> Array:
    """Cut off, or filled up with zeros."""
    size = math.prod(shape)
    return np.pad(flat[:size], (0, max(size - flat.size, 0))).reshape(shape)


def restridings(shape: Shape, itemsize: int) -> Iterator[Misreading]:
    """One side pads each row to a round length, in whole pixels or in bytes, and the other does not."""
    seen = set[tuple[int, int]]()
    for unit, axis in itertools.product(_ALIGNMENTS, range(len(shape) - 1, 0, -1)):
        row, inner = math.prod(shape[axis:]), math.prod(shape[axis + 1 :])
        for step in (unit * inner, unit, max(unit // itemsize, 1)) if 1 < row < math.prod(shape) else ():
            if row < (stride := -(-row // step) * step) <= 8 * row and (row, stride) not in seen:
                seen.add((row, stride))
                padded = f" (axis {axis} padded from {shape[axis]:,} to {stride // inner:,})" * (not stride % inner)
                rows = f"a row stride of {stride:,} values and not {row:,}{padded}"
                yield Misreading(f"written without gaps, and read with {rows}", partial(_read_apart, row, stride))
                yield Misreading(f"written with {rows}, and read without gaps", partial(_written_apart, row, stride))


def _read_apart(row: int, stride: int, x: Array) -> Array:
    return _fitted(x.ravel(), (x.size // row, stride))[:, :row].reshape(x.shape)


def _written_apart(row: int, stride: int, x: Array) -> Array:
    return _fitted(np.pad(x.reshape(-1, row), ((0, 0), (0, stride - row))).ravel(), x.shape)


def retypings(dtype: np.dtype[Any]) -> Iterator[Misreading]:
    """Ways in which a buffer that is read as `dtype` may have been written with another type."""
    for other in (each for each in TYPES if each != dtype):
        yield Misreading(
            f"written as {other}, and its bytes are read as {dtype}", partial(_reinterpreted, other, dtype)
        )
    if dtype.itemsize > 1:
        yield Misreading("written with its bytes in the other order", lambda x: x.astype(dtype).byteswap())
    for other in (each for each in TYPES if each.itemsize < dtype.itemsize or each.kind + dtype.kind == "if"):
        yield Misreading(f"cast to {other} on the way", partial(_cast, other, dtype))


def _reinterpreted(written: np.dtype[Any], read: np.dtype[Any], x: Array) -> Array:
    content = _fitted(_cast(written, written, x).ravel().view(np.uint8), (x.size * read.itemsize,))
    return content.view(read).reshape(x.shape)


def _cast(through: np.dtype[Any], to: np.dtype[Any], x: Array) -> Array:
    """A float that is too large for an integer type wraps around, as on most processors."""
    return (x.astype(np.int64) if through.kind in "iu" else x).astype(through).astype(to)


def cut_short(
    experiment: Experiment, shape: Shape, edit: Callable[[Misreading], Edit], at_start: bool = False
) -> Misreading | None:
    """Solve for how many values arrive, if the rest are zeros."""

    size = math.prod(shape)
    axis = min(_long_axes(shape), default=0)
    inner = size // max(math.prod(shape[: axis + 1]), 1)

    def keeping(count: int) -> Misreading:
        def apply(x: Array) -> Array:
            cut = np.array(x, order="C")
            cut.reshape(-1)[:: -1 if at_start else 1][count:] = 0
            return cut

        if at_start:
            return Misreading(f"zeros in its first {size - count:,} of {size:,} values", apply)
        whole = f" (the last {(size - count) // inner:,} of the {size // inner:,} channels or rows along axis {axis})"
        text = f"cut off after {count:,} of its {size:,} values, and the rest are zeros"
        return Misreading(text + whole * (inner > 1 and not count % inner), apply)

    @cache
    def error(count: int) -> float:
        predicted = None if experiment.budget.is_spent else experiment.predict(edit(keeping(count)))
        return math.inf if predicted is None else experiment.error_of(predicted)

    # One of two cuts contains the other, so if the buffer is cut, the trial's change must correlate with the error.
    if (first := experiment.predict(edit(keeping(int(size * _FIRST_CUT))))) is None:
        return None
    change, wanted = experiment.change_in(first), experiment.change_in(experiment.expected)
    if not change @ wanted > min(change @ change, wanted @ wanted) / 2:
        return None
    best, step = size // 2, -(-size // 4)
    for _ in range(2 * size.bit_length()):
        nearest = min((each for each in (best, best - step, best + step) if 0 < each < size), key=error, default=best)
        if nearest == best and step == 1:
            break
        best, step = nearest, -(-step // 2)
    # Prefer a whole row, since values that are zero anyway hide the exact end.
    best = min(round(best / inner) * inner or best, best, key=error)
    return keeping(best) if error(best) < experiment.error else None
