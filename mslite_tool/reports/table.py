"""Columns of text that fit a terminal."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence

from rich.cells import cell_len, set_cell_size
from rich.console import Console, ConsoleOptions
from rich.segment import Segment
from rich.text import Text

from mslite_tool.text import printable

_GAP = "  "
_AMPLE = 34  # Names are shortened to this width before a spare column is dropped.
_NARROWEST = 8


class Table:
    """Plain columns. Rich's own table takes seconds over a model's worth of rows, and cuts names in a pipe.

    A header that starts with ">" is right-aligned, and a column without cells is left out. A narrow terminal
    goes without the `spare` columns, from the first, and then shortens names, but never figures.
    """

    def __init__(self, *headers: str, spare: Sequence[str] = ()) -> None:
        self._right = [header.startswith(">") for header in headers]
        self._spare = [headers.index(header) for header in spare if header in headers]
        self._rows: list[tuple[list[str | Text], str | None]] = []
        self.add_row(*(header.removeprefix(">") for header in headers), style="bold")

    def add_row(self, *cells: str | Text, style: str | None = None) -> None:
        padded = [*cells, *[""] * (len(self._right) - len(cells))]
        self._rows.append(([printable(cell) if isinstance(cell, str) else cell for cell in padded], style))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Segment]:
        widths = self._widths(options.max_width if console.is_terminal else sys.maxsize)
        for cells, row_style in self._rows:
            style = console.get_style(row_style) if row_style else None
            last = max((column for column in widths if cells[column]), default=-1)
            for column in (column for column in widths if column <= last):
                cell = _shortened(cells[column], widths[column])
                padding = " " * (widths[column] - cell_len(str(cell)))
                before, after = (padding, "") if self._right[column] else ("", padding)
                if isinstance(cell, Text):
                    yield Segment(before)
                    yield from Segment.apply_style(Text.assemble(cell).render(console), style)
                else:
                    yield Segment(before + cell, style)
                if column < last:
                    yield Segment(after + _GAP)
            yield Segment.line()

    def _widths(self, room: int) -> dict[int, int]:
        """Of the columns to show."""
        columns = enumerate(zip(*(cells for cells, _ in self._rows), strict=True))
        widths = {n: max(cell_len(str(cell)) for cell in cells) for n, cells in columns if any(cells[1:] or cells)}

        def overflows(sizes: Iterable[int]) -> bool:
            return sum(size + len(_GAP) for size in sizes) - len(_GAP) > room

        for column in self._spare:
            if overflows(min(width, _AMPLE) for width in widths.values()):
                widths.pop(column, None)
        while overflows(widths.values()):
            names = [column for column, width in widths.items() if width > _NARROWEST and not self._right[column]]
            if not names:
                break
            widths[max(names, key=widths.__getitem__)] -= 1
        return widths


def _shortened(cell: str | Text, width: int) -> str | Text:
    """Names tend to differ at their ends, so the middle goes."""
    text = str(cell)
    if cell_len(text) <= width:
        return cell
    head = (width - 1) // 3
    text = f"{set_cell_size(text, head)}…{set_cell_size(text[::-1], width - 1 - head)[::-1]}"
    return Text(text, cell.style) if isinstance(cell, Text) else text
