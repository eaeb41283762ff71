"""Two-dimensional slices of a tensor, written as in NumPy."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from mslite_tool.errors import InputError
from mslite_tool.graph import Array, Shape
from mslite_tool.reports.viewing.numbers import Source


@dataclass(frozen=True)
class Plane:
    """For each axis of a non-empty tensor, a pinned index or a range. At most two are ranges."""

    shape: Shape
    axes: tuple[int | range, ...]

    @classmethod
    def first(cls, shape: Shape, channels_last: bool = False) -> Plane:
        """The first channel of an image; else the last two axes that are longer than one."""
        free = [axis for axis, extent in enumerate(shape) if extent > 1][-2:]
        image = [1, 2] if channels_last else [2, 3]
        if len(shape) == 4 and all(shape[axis] > 1 for axis in image):
            free = image
        return cls(shape, tuple(range(extent) if axis in free else 0 for axis, extent in enumerate(shape)))

    @classmethod
    def parse(cls, text: str, shape: Shape) -> Plane:
        """From such text as `0, 3, ::2, -8:`. Of more than two ranges, the first ones are pinned at their start."""
        parts = _parts(text)
        if "..." not in parts:
            parts.append("...")
        if parts.count("...") > 1:
            raise InputError("a slice can have only one '...'")
        if len(parts) - 1 > len(shape):
            raise InputError(f"{len(parts) - 1} indices for shape {list(shape)}")
        gap = parts.index("...")
        parts[gap : gap + 1] = [":"] * (len(shape) - len(parts) + 1)
        axes = [
            _range(part, shape, axis) if ":" in part else _integer(part, shape, axis) for axis, part in enumerate(parts)
        ]
        ranges = [(axis, each) for axis, each in enumerate(axes) if isinstance(each, range)]
        for axis, each in sorted(ranges, key=lambda pair: len(pair[1]) > 1)[:-2]:
            axes[axis] = each.start
        return cls(shape, tuple(axes))

    def __str__(self) -> str:
        return ", ".join(map(_written, self.axes, self.shape))

    @property
    def ranges(self) -> tuple[range, range]:
        """The indices of the rows and of the columns. A vector is one column."""
        rows, columns, *_ = (*(each for each in self.axes if isinstance(each, range)), range(1), range(1))
        return rows, columns

    @property
    def size(self) -> tuple[int, int]:
        rows, columns = self.ranges
        return len(rows), len(columns)

    def window(self, source: Source, rows: slice, columns: slice) -> Array:
        """Some rows and columns of the plane, as a matrix."""
        wanted = self.ranges[0][rows], self.ranges[1][columns]
        free = iter(wanted)
        key = tuple(_slice(next(free)) if isinstance(each, range) else each for each in self.axes)
        return source[key].reshape(len(wanted[0]), len(wanted[1]))

    def element(self, row: int, column: int) -> Shape:
        """The tensor's index for a cell."""
        cell = iter((row, column))
        return tuple(each[next(cell)] if isinstance(each, range) else each for each in self.axes)

    def cell(self, element: Shape) -> tuple[int, int]:
        """The row and column of an element that the plane holds."""
        found = [each.index(i) for each, i in zip(self.axes, element, strict=True) if isinstance(each, range)]
        row, column, *_ = (*found, 0, 0)
        return row, column

    def through(self, element: Shape) -> Plane:
        """The parallel plane that holds `element`."""
        axes = (
            index if isinstance(each, int) else each if index in each else range(extent)
            for each, index, extent in zip(self.axes, element, self.shape, strict=True)
        )
        return replace(self, axes=tuple(axes))

    def in_worst_channel(self, element: Shape, axis: int, errors: Array) -> Plane:
        """`errors` is of each channel. The worst `element` settles the other axes."""
        return self.through((*element[:axis], worst_channel(errors), *element[axis + 1 :]))

    @property
    def pages(self) -> int:
        """How many parallel planes there are."""
        return math.prod(self.shape[axis] for axis in self._pinned)

    @property
    def page(self) -> int:
        page = 0
        for axis, index in self._pinned.items():
            page = page * self.shape[axis] + index
        return page

    def turned(self, pages: int) -> Plane:
        """A later or earlier parallel plane, wrapping round. The last pinned axis turns fastest."""
        axes, page = list(self.axes), self.page + pages
        for axis in reversed(self._pinned):
            page, axes[axis] = divmod(page, self.shape[axis])
        return replace(self, axes=tuple(axes))

    @property
    def _pinned(self) -> dict[int, int]:
        return {axis: each for axis, each in enumerate(self.axes) if isinstance(each, int)}


def worst_channel(errors: Array) -> int:
    return int(np.nan_to_num(errors, nan=np.inf, posinf=np.inf).argmax())


def parse_element(text: str, shape: Shape) -> Shape:
    """An index for each axis, or a single one that counts through the flattened tensor."""
    parts = _parts(text)
    if len(parts) == 1 != len(shape):
        return tuple(map(int, np.unravel_index(_integer(parts[0], (math.prod(shape),), 0), shape)))
    if len(parts) != len(shape):
        raise InputError(f"{len(parts)} indices for shape {list(shape)}")
    return tuple(_integer(part, shape, axis) for axis, part in enumerate(parts))


def _parts(text: str) -> list[str]:
    inner = text.strip().strip("[]()").strip().removesuffix(",")
    return [part.strip() for part in inner.split(",")] if inner else []


def _integer(part: str, shape: Shape, axis: int) -> int:
    try:
        return range(shape[axis])[int(part)]
    except ValueError:
        raise InputError(f"{part!r} is not an index") from None
    except IndexError:
        raise InputError(f"index {part} is outside axis {axis}, which has length {shape[axis]}") from None


def _range(part: str, shape: Shape, axis: int) -> range:
    try:
        chosen = range(shape[axis])[slice(*(int(each) if each.strip() else None for each in part.split(":")))]
    except (ValueError, TypeError):
        raise InputError(f"{part!r} is not a slice") from None
    if not chosen:
        raise InputError(f"{part!r} selects nothing of axis {axis}, which has length {shape[axis]}")
    return chosen if len(chosen) > 1 else range(chosen.start, chosen.start + 1)  # whatever its step


def _slice(indices: range) -> slice:
    return slice(indices.start, None if indices.stop < 0 else indices.stop, indices.step)


def _written(each: int | range, extent: int) -> str:
    if isinstance(each, int):
        return str(each)
    start = "" if each.start == (0 if each.step > 0 else extent - 1) else each.start
    stop = each.stop if 0 <= each.stop < extent else ""
    return f"{start}:{stop}" if each.step == 1 else f"{start}:{stop}:{each.step}"
