"""A plane, shrunk or stretched to fit a picture."""

from __future__ import annotations

import threading
from dataclasses import dataclass

import numpy as np

from mslite_tool.graph import Array, Shape
from mslite_tool.reports.viewing.numbers import Source, blocks
from mslite_tool.reports.viewing.plane import Plane

_THINNEST = 4  # pixels, so that a long thin plane stays visible


@dataclass(frozen=True, eq=False)
class HeatMap:
    """A pixel that covers several elements has the one of largest magnitude, or NaN, so no outlier is lost."""

    plane: Plane
    pixels: Array
    low: float  # the finite range of the plane
    high: float

    def element(self, y: int, x: int) -> Shape:
        """The first element that a pixel covers."""
        (rows, columns), (height, width) = self.plane.size, self.pixels.shape
        if columns == 1:
            return self.plane.element(x * rows // width, 0)
        return self.plane.element(y * rows // height, x * columns // width)


def heat_map(source: Source, plane: Plane, height: int, width: int, cancel: threading.Event | None = None) -> HeatMap:
    """At most `height` by `width` pixels, in the plane's proportions. A vector lies on its side."""
    upright = plane.size[1] > 1
    size = _fitted(plane.size, (height, width) if upright else (width, height))
    cells = min(size[0], plane.size[0]), min(size[1], plane.size[1])
    most, least = np.full(cells, -np.inf), np.full(cells, np.inf)
    low, high = np.inf, -np.inf
    for rows, columns in blocks(plane.size, cancel):
        part = plane.window(source, rows, columns).astype(np.float64, copy=False)
        finite = np.isfinite(part)
        low, high = part.min(initial=low, where=finite), part.max(initial=high, where=finite)
        ys, row_starts = _bands(rows, plane.size[0], cells[0])
        xs, column_starts = _bands(columns, plane.size[1], cells[1])
        for extreme, found in ((np.maximum, most), (np.minimum, least)):
            reduced = extreme.reduceat(extreme.reduceat(part, column_starts, axis=1), row_starts, axis=0)
            found[ys, xs] = extreme(found[ys, xs], reduced)
    peaks = np.where(-least > most, least, most)
    pixels = peaks[np.ix_(*(np.arange(n) * have // n for n, have in zip(size, cells, strict=True)))]
    low, high = (low, high) if low <= high else (0, 0)
    return HeatMap(plane, pixels if upright else pixels.T, float(low), float(high))


def _fitted(size: tuple[int, int], room: tuple[int, int]) -> tuple[int, int]:
    scale = min(room[0] / size[0], room[1] / size[1])
    if scale >= 2:
        scale = int(scale)  # so that every element is as large as the next
    rows, columns = (max(1, min(most, max(_THINNEST, round(n * scale)))) for n, most in zip(size, room, strict=True))
    return rows, columns


def _bands(span: slice, extent: int, cells: int) -> tuple[slice, Array]:
    """The cells that a span of an axis falls in, and where each starts within the span."""
    first, last = span.start * cells // extent, (span.stop - 1) * cells // extent
    starts = -(-np.arange(first, last + 1) * extent // cells)
    return slice(first, last + 1), np.maximum(starts - span.start, 0)
