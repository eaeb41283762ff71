"""Bars, drawn to a fraction of a cell."""

from __future__ import annotations

import math
from collections.abc import Sequence

_ACROSS = " ╸━"
_UP = " ▁▂▃▄▅▆▇█"


def bar(share: float, width: int) -> str:
    """A thin one, so that those of neighbouring rows stay apart."""
    return "".join(_cells(share, width, _ACROSS))


def columns(shares: Sequence[float], height: int) -> list[str]:
    """Upright bars, one cell wide. The top row comes first."""
    bars = [_cells(share, height, _UP) for share in shares]
    return ["".join(each[row] for each in bars) for row in reversed(range(height))]


def spans(count: int, width: int) -> list[range]:
    """Which of `count` items each column shows: several, or one that is repeated to widen it."""
    if count > width:
        return [range(x * count // width, (x + 1) * count // width) for x in range(width)]
    return [range(item, item + 1) for item in range(count) for _ in range(width // count)]


def gaps(spans: Sequence[range]) -> list[bool]:
    """Which columns to leave empty, so that widened bars stay apart."""
    is_widened = len(spans) > 1 and spans[0] == spans[1]
    return [is_widened and span != after for span, after in zip(spans, [*spans[1:], None], strict=True)]


def trace(rows: Sequence[int | None], height: int) -> list[list[str]]:
    """A line through the given row of each column, where 0 is the top. None leaves a gap."""
    cells = [[" "] * len(rows) for _ in range(height)]
    for x, (before, row) in enumerate(zip([None, *rows], rows, strict=False)):
        if row is not None and before in (None, row):
            cells[row][x] = "─"
        elif row is not None and before is not None:
            for y in range(min(before, row), max(before, row)):
                cells[y][x] = "│"
            cells[before][x], cells[row][x] = ("╯", "╭") if row < before else ("╮", "╰")
    return cells


def _cells(share: float, length: int, glyphs: str) -> list[str]:
    """Anything above zero shows, and NaN fills the bar."""
    full = len(glyphs) - 1
    parts = full * length if math.isnan(share) else math.ceil(full * length * min(max(share, 0), 1))
    return [glyphs[min(max(parts - full * index, 0), full)] for index in range(length)]
