"""Text as strips. All text passes through `line`, which parses no markup and spells out escape codes."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import TypeAlias

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from mslite_tool.text import printable

Part: TypeAlias = str | tuple[str, Style] | Strip

PLAIN = Style()
BLANK = Strip([])


def line(*parts: Part) -> Strip:
    segments: list[Segment] = []
    for part in parts:
        if isinstance(part, Strip):
            segments.extend(part)
        else:
            text, style = (part, PLAIN) if isinstance(part, str) else part
            segments.append(Segment(printable(text), style))
    return Strip(segments)


def link(text: str, style: Style, **target: object) -> Part:
    """Text that can be clicked; `target` comes back as the click's `style.meta`."""
    return text, style + Style.from_meta(target)


def shortened(text: str, width: int) -> str:
    """Long names lose their middle, since they tend to differ at either end."""
    text = printable(text)
    if cell_len(text) <= width:
        return text
    if width < 2:
        return "…" * width
    head = (width - 1) // 3
    return set_cell_size(text, head) + "…" + set_cell_size(text[::-1], width - head - 1)[::-1]


def cell(text: str, width: int) -> str:
    return set_cell_size(shortened(text, width), width)


def fitted(strip: Strip, width: int) -> Strip:
    """Padded, or cut with an ellipsis."""
    if strip.cell_length > width > 0:
        return line(strip.crop(0, width - 1), "…")
    return strip.adjust_cell_length(width, PLAIN)


def spread(left: Strip, right: Strip, width: int) -> Strip:
    """One at each end of the line. The left one gives way."""
    return line(fitted(left, max(0, width - right.cell_length - 1)), " ", right)


def wrapped(text: str, width: int, style: Style = PLAIN, lead: Part = "") -> list[Strip]:
    """A paragraph for each line of `text`, hanging after `lead`."""
    first = line(lead)
    room = max(8, width - first.cell_length)
    rows = [
        piece
        for paragraph in text.split("\n")
        for row in textwrap.wrap(printable(paragraph), room, break_on_hyphens=False)
        for piece in chop_cells(row, room)
    ]
    return [line(" " * first.cell_length if index else first, (row, style)) for index, row in enumerate(rows)]


def beside(*columns: tuple[Sequence[Strip], int], gap: int = 2) -> list[Strip]:
    """Blocks of lines side by side, each with its width."""
    return [
        line(*(line(fitted(strip, width), " " * gap) for strip, (_, width) in zip(row, columns, strict=True))).crop(
            0, sum(width + gap for _, width in columns) - gap
        )
        for row in zip_longest(*(block for block, _ in columns), fillvalue=BLANK)
    ]


def table(rows: Iterable[Sequence[Part]], align: str, gap: int = 2) -> list[Strip]:
    """Columns as wide as their content. `align` has a `<` or `>` for each."""
    cells = [[line(part) for part in row] for row in rows]
    widths = [max(each.cell_length for each in column) for column in zip(*cells, strict=True)]

    def padded(strip: Strip, index: int) -> Strip:
        space, before = " " * (widths[index] - strip.cell_length), " " * gap if index else ""
        if align[index] == ">":
            return line(before, space, strip)
        return line(before, strip, space if index + 1 < len(widths) else "")

    return [line(*(padded(strip, index) for index, strip in enumerate(row))) for row in cells]


def number(value: float, digits: int = 4) -> str:
    """Whole numbers in full, others to so many significant digits."""
    if value == 0 or (abs(value) < 1e7 and value == int(value)):
        return str(int(value))
    return f"{value:.{digits}g}".replace("nan", "NaN").replace("inf", "Inf")
