"""Rows of cells: CSV, what pandas prints, and plain lines of numbers. Headings and names are told from values."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from mslite_tool.graph import Shape
from mslite_tool.tensorio.loose.cells import (
    Row,
    cells_of,
    check_points,
    delimiter_of,
    is_column_of_decimals,
    is_name,
    is_value,
    with_points,
)
from mslite_tool.tensorio.loose.piece import Label, Piece
from mslite_tool.tensorio.loose.words import (
    NAMING,
    STRAY,
    check_no_total,
    check_numbers,
    counts,
    error_at,
    no_number,
    row_keys,
)
from mslite_tool.text import some

_INDEX = re.compile(r"|#|i|n|id|idx|index|no\.?|nr|row|sample|step|frame|unnamed: 0", re.IGNORECASE)
_NO_FEATURE = re.compile(r"timestamp|labels?|target|class", re.IGNORECASE)
_EPOCH = re.compile(r"[12]\d{9}(?:\.\d+|\d{3})?")  # seconds or milliseconds since 1970
_MOST_EXTENTS = 6
_COUNTS_BEYOND_CHANCE = 4


def read_table(rows: Sequence[Row], above: Sequence[Row], is_csv: bool) -> list[Piece]:
    """`above` has the lines of words that come straight before it."""
    table = _Table.of(rows, above, is_csv)
    if named := table.as_named_rows():
        return named
    table.take_stated_shape()
    table.take_numbered_heading(is_csv)
    table.check_widths()
    if is_csv and len(table.cells[0]) == 1:
        table.remarks += _gaps([*(row.line for row in above[-1:] if table.heading), *table.lines])
    table.drop_other_columns()
    return [table.piece()]


@dataclass
class _Table:
    lines: list[int]
    cells: list[list[str]]
    heading: list[str] | None
    delimiter: str
    remarks: list[str]
    shape: Shape | None = None  # if it states one
    has_columns: bool = False  # so its lines are no mere wrapping
    keys: tuple[tuple[str, ...], ...] = ()
    headings: tuple[str, ...] = ()  # of the columns of values

    @classmethod
    def of(cls, rows: Sequence[Row], above: Sequence[Row], is_csv: bool) -> _Table:
        texts = [row.text for row in rows]
        delimiter = delimiter_of(max(texts[:3], key=len))
        if delimiter == "," and is_column_of_decimals(texts, above, is_csv):
            delimiter = ";"
        cells = [cells_of(text, delimiter) for text in texts]
        for row, each in zip(rows, cells, strict=True):
            if len(each) == len(cells[0]) > 1 and cells[0][-1] and not each[-1]:  # so it is no trailing comma
                raise no_number(row.line, "")
        margin = min(next((at for at, cell in enumerate(each) if cell), 0) for each in cells)
        cells = [_trimmed(each, margin) for each in cells]
        table = cls([row.line for row in rows], cells, None, delimiter, [])
        for row in reversed(above):  # a row of units may stand under the names
            names = cells_of(row.text, delimiter)
            names = _trimmed(names, 0 if any(names[:margin]) else margin)
            fits = len(cells[0]) - (len(names) > 1) <= len(names) <= len(cells[0]) + 1 and len(names) > 0
            if not fits or row.text.rstrip().endswith(":") or (len(names) == 1 and table.heading):
                break
            if delimiter != " " and any(is_value(name) and not name.isdecimal() for name in names):
                check_numbers(names, row.line)  # it is a damaged row
            table.heading = names
        if table.heading and delimiter == " " and not _is_spaced_heading(table.heading, cells, above[-1].text):
            table.heading = None
        return table

    def as_named_rows(self) -> list[Piece]:
        """Lines such as `logits 1 2 3`, unless they make a table."""
        starts = [next((at for at, cell in enumerate(row) if is_value(cell)), 0) for row in self.cells]
        is_table = len(self.cells) > 1 and len(set(map(len, self.cells))) == 1
        if self.heading or is_table or not any(starts):
            return []
        if not all(starts):
            at = next(at for at, start in enumerate(starts) if start)
            if at == 0 and all(map(str.isdecimal, self.cells[0][starts[0] :])):
                found = " ".join(self.cells[0])[:60]
                raise error_at(self.lines[0], f"expected a heading, NAME RANK D0 D1 ..., but found {found!r}")
            raise no_number(self.lines[at], self.cells[at][0])
        pieces = []
        for line, row, start in zip(self.lines, self.cells, starts, strict=True):
            if not is_name(row[start - 1]):
                raise no_number(line, row[start - 1])
            check_numbers(words := with_points([row[start:]], [line], self.remarks)[0], line)
            is_aside = start > 1 and len(words) <= start + 1  # as in `built with version 2 14`
            pieces.append(
                Piece(line, line, Label.of(" ".join(row[:start])), words, None, [len(words)], is_aside=is_aside)
            )
        return pieces

    def take_stated_shape(self) -> None:
        """Programs in C and MATLAB write the extents first, as integers before reals."""
        first, rest = self.cells[0], self.cells[1:]
        if self.heading or not rest or len(first) > _MOST_EXTENTS or len(first) == len(rest[0]) > 1:
            return
        shape = tuple(int(cell) for cell in first if re.fullmatch(r"\d{1,9}", cell))
        if len(shape) == len(first) and math.prod(shape) == sum(map(len, rest)) > 2 and _are_reals(rest):
            self.shape, self.cells, self.lines = shape, rest, self.lines[1:]
            self.remarks.append("read the line above them as their shape")

    def take_numbered_heading(self, is_csv: bool) -> None:
        """pandas names the columns 0, 1, 2, and a spreadsheet may name them after years."""
        first, rest = self.cells[0], self.cells[1:]
        if self.heading or not rest or not first:
            return
        titles = [cell for cell in first if not is_value(cell)]
        has_corner = not is_value(first[0])  # the heading of an index, or of the rows' names
        names, are_reals = first[has_corner:], _are_reals([row[has_corner:] for row in rest])
        is_counting, is_delimited = counts(names, 0), self.delimiter != " " or is_csv
        if is_counting and len(rest[0]) == len(first) + 1 and counts([row[0] for row in rest if row], 0):
            first = ["", *first]
        elif titles and all(map(_is_title, titles)) and counts([cell for cell in first if is_value(cell)], 0):
            pass
        elif not is_delimited:
            return
        elif not (are_reals and len(names) > 2 and is_counting):
            goes_on = rest[0][:1] == [str(len(names))]
            rises = len(names) > 1 and all(map(str.isdecimal, names)) and names == sorted(set(names), key=_by_size)
            if (are_reals and is_csv and (is_counting or rises)) or (
                is_counting and len(names) > (1 if is_csv else 2) and not goes_on
            ):
                raise error_at(
                    self.lines[0],
                    "its numbers may be the columns' names or their first values: "
                    "remove the line if they are names, or else put a line of names above it",
                )
            if is_csv and is_counting and not goes_on:  # as many a column of integers really starts
                self.remarks.append(
                    "took its first line, 0, as a value: remove it if it is pandas' name for the column"
                )
            return
        self.heading, self.cells, self.lines = first, rest, self.lines[1:]

    def check_widths(self) -> None:
        if not self.heading:
            return
        if len(self.heading) == len(self.cells[0]) - 1 and self._may_be_index():  # as R and pandas print it
            self.heading = ["", *self.heading]
        for line, row in zip(self.lines, self.cells, strict=True):
            if len(row) != len(self.heading):
                raise error_at(line, f"it has {len(row)} cells, but the heading has {len(self.heading)}")
        self.has_columns = True
        self.remarks.append(f"skipped the heading {some(self.heading, 3)}")

    def _may_be_index(self) -> bool:
        return all(row and (row[0].isdecimal() or not is_value(row[0])) for row in self.cells)

    def drop_other_columns(self) -> None:
        """An index, names, times, labels and empty columns are not values."""
        width = len(self.cells[0])
        if width < 2 or any(len(row) != width for row in self.cells):
            return
        names: Sequence[str | None] = self.heading or (None,) * width
        kept = [at for at in range(width) if not self._is_other(at, names[at])]
        kept = kept or [at for at in range(1, width) if _NO_FEATURE.fullmatch(names[at] or "")][-1:]  # only a class
        self.headings = tuple(self.heading[at] for at in kept) if self.heading else ()
        if len(kept) == width or not kept:
            return
        dropped = [at for at in range(width) if at not in kept and any(row[at] for row in self.cells)]
        for line, row in zip(self.lines, self.cells, strict=True):
            check_no_total((row[at] for at in dropped), line)
        if dropped:
            self.remarks.append(f"skipped the column {', '.join(repr(names[at] or at + 1) for at in dropped)}")
        self.keys = row_keys((names[at] or "", [row[at] for row in self.cells]) for at in dropped)
        self.cells = [[row[at] for at in kept] for row in self.cells]
        self.has_columns = self.has_columns or bool(dropped)

    def _is_other(self, at: int, name: str | None) -> bool:
        if self.heading and not any(self.heading[: at + 1]):  # pandas' index, at any depth, has no name
            return True
        is_damaged, name = bool(STRAY.search(name or "")), name and STRAY.sub("", name)
        if at and is_value(self.cells[0][at]) and not (name and _is_title(name)):
            return False
        column = [row[at] for row in self.cells]
        if not any(column):
            return not name
        if all(map(is_name, filter(None, column))):
            return at == 0 or self.delimiter != " " or name is not None
        if name and (_NO_FEATURE.fullmatch(name) or name.lower() in ("id", "index", "unnamed: 0")):
            return True
        if name and NAMING.fullmatch(name) and not any(is_value(cell) and not cell.isdecimal() for cell in column):
            return True
        if not at and len(column) > 1 and all(map(_EPOCH.fullmatch, column)) and column == sorted(set(column)):
            return True
        column = [cell.removesuffix(".0") for cell in column] if name else column
        is_counting = counts(column, 0) or counts(column, 1)
        if is_damaged and len(set(column)) == len(column) > 1 and all(map(str.isdecimal, column)):
            raise error_at(
                self.lines[0] - 1,
                "a column may be an index or values, and its heading is not UTF-8 text; save the file as UTF-8",
            )
        if name is not None:
            return is_counting and bool(_INDEX.fullmatch(name))
        is_long = len(column) >= _COUNTS_BEYOND_CHANCE
        if at or not is_counting or len(column) < 2:
            return False
        are_reals = not any(cell.lstrip("-").isdecimal() for row in self.cells for cell in row[1:])
        if not (is_long or (are_reals and column[0] == "0")):
            return False
        if not (is_long and are_reals):
            raise error_at(
                self.lines[0],
                "its first column counts the rows, so it may be an index or values: put a line of names above, "
                "with `index` first if it is one",
            )
        return True

    def piece(self) -> Piece:
        if self.delimiter == " " and all(
            len(row) > 2 and "," in row[0] and "," not in "".join(row[1:]) for row in self.cells
        ):
            raise error_at(
                self.lines[0], f"the comma in {self.cells[0][0][:60]!r} may be a decimal point or end a label"
            )
        if self.delimiter == ";":
            check_points(self.cells, self.lines)
        cells = with_points(self.cells, self.lines, self.remarks)
        if re.fullmatch("0{6,}", cells[0][0] if cells[0] else ""):
            raise error_at(self.lines[0], "it is a dump of words after offsets; make it with xxd or hexdump -Cv")
        for line, row in zip(self.lines, cells, strict=True):
            check_numbers(row, line)
        words, widths = [cell for row in cells for cell in row], list(map(len, cells))
        label = Label(self.heading[0] if self.heading and len(self.heading) == 1 else "")
        shape = ((len(cells), widths[0]) if widths[0] > 1 else (len(cells),)) if self.has_columns else None
        return Piece(
            self.lines[0],
            self.lines[-1],
            label,
            words,
            self.shape or shape,
            widths,
            self.remarks,
            has_commas=self.delimiter == ",",
            keys=self.keys,
            headings=self.headings,
        )


def _is_title(cell: str) -> bool:
    """Whether it heads a column that holds no values."""
    return any(each.fullmatch(cell) for each in (_NO_FEATURE, _INDEX, NAMING))


def _gaps(lines: Sequence[int]) -> list[str]:
    """In a single column, a spreadsheet writes an empty cell as an empty line."""
    steps = [b - a for a, b in pairwise(lines)]
    if len(set(steps)) < 2:
        return []
    return [f"skipped line {lines[steps.index(max(steps))] + 1}, which is empty: a value may be missing there"]


def _trimmed(cells: list[str], margin: int) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[margin:end]


def _are_reals(cells: Sequence[Sequence[str]]) -> bool:
    return all("." in cell or "," in cell for row in cells for cell in row)


def _by_size(digits: str) -> tuple[int, str]:
    return len(digits), digits


def _is_spaced_heading(names: list[str], cells: list[list[str]], line: str) -> bool:
    """Or is it a sentence that happens to have about as many words as a row has values?"""
    if line.startswith("  ") and all(len(row) == len(names) + 1 and row[0].isdecimal() for row in cells):
        return True  # pandas leaves the place above the index blank
    if len(set(map(len, cells))) > 1 or len(cells) < 2:
        return False
    return len(names) == len(cells[0]) or (len(names) < len(cells[0]) and counts([row[0] for row in cells], 0))
