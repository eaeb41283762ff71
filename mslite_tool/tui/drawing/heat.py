"""Heat maps and pictures in colour, two pixels to a cell."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from itertools import groupby

import numpy as np
from rich.color import Color as RichColor
from rich.segment import Segment
from rich.style import Style
from textual.color import Color, Gradient
from textual.strip import Strip

from mslite_tool.graph import Array
from mslite_tool.reports.viewing.ramps import NOT_FINITE
from mslite_tool.tui.drawing.lines import line, number

_LEVELS = 33  # odd, so that zero has its own; few, so that neighbours share an escape code
_NO_PIXEL, _NON_FINITE = -1, -2
_ALARM = Style(color="#000000", bgcolor=NOT_FINITE, bold=True)


@dataclass(frozen=True)
class Scale:
    ramp: tuple[str, ...]
    low: float
    high: float

    def paint(self, pixels: Array) -> list[Strip]:
        """A cell with a NaN or Inf in it is a `!`."""
        with np.errstate(all="ignore"):
            shares = (pixels - self.low) / (self.high - self.low) if self.high > self.low else 0.5
            levels = np.rint(np.nan_to_num(shares).clip(0, 1) * (_LEVELS - 1))
        rows = np.where(np.isfinite(pixels), levels, _NON_FINITE).astype(int).tolist()
        rows += [[_NO_PIXEL] * len(rows[0])] * (len(rows) % 2)
        return [self._row(upper, lower) for upper, lower in zip(rows[::2], rows[1::2], strict=True)]

    def legend(self, width: int, style: Style) -> Strip:
        low, high = f"{number(self.low, 3)} ", f" {number(self.high, 3)}"
        length = min(width - len(low) - len(high), _LEVELS)
        levels = np.linspace(0, _LEVELS - 1, max(length, 2)).round().astype(int)
        colours = _colours(self.ramp)
        return line((low, style), *(("━", Style(color=colours[level])) for level in levels), (high, style))

    def _row(self, upper: list[int], lower: list[int]) -> Strip:
        runs = ((_cell(self.ramp, *pair), len(list(run))) for pair, run in groupby(zip(upper, lower, strict=True)))
        return Strip([Segment(glyph * length, style) for (glyph, style), length in runs], len(upper))


def photo(pixels: Array) -> list[Strip]:
    """From RGB bytes. Of an odd number of rows, the last is doubled."""
    rows = [[RichColor.from_rgb(*pixel) for pixel in row] for row in pixels.tolist()]
    return [
        Strip([Segment("▄", Style.from_color(b, a)) for a, b in zip(upper, lower, strict=True)], len(upper))
        for upper, lower in zip(rows[::2], [*rows[1::2], rows[-1]], strict=False)
    ]


@cache
def _colours(ramp: tuple[str, ...]) -> list[RichColor]:
    gradient = Gradient.from_colors(*map(Color.parse, ramp), quality=_LEVELS)
    return [colour.rich_color for colour in gradient.colors]


@cache
def _cell(ramp: tuple[str, ...], upper: int, lower: int) -> tuple[str, Style]:
    if _NON_FINITE in (upper, lower):
        return "!", _ALARM
    colours = _colours(ramp)
    if lower == _NO_PIXEL:
        return "▀", Style(color=colours[upper])
    return "▄", Style(color=colours[lower], bgcolor=colours[upper])
