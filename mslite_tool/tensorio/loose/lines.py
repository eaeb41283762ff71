"""Tells lines of numbers from the words around them. A damaged row is an error, never a line to skip."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from mslite_tool.tensorio.loose.cells import Row, cells_of, delimiter_of, is_value
from mslite_tool.tensorio.loose.labelled import LISTED, MARK, labelled_pieces
from mslite_tool.tensorio.loose.piece import LONGEST_LABEL, STATED_SHAPE, Label, Piece
from mslite_tool.tensorio.loose.tables import read_table
from mslite_tool.tensorio.loose.words import (
    MISSING,
    are_mostly_numbers,
    error_at,
    is_number,
    no_number,
    words_in,
)

_PLAIN = re.compile(r"""[ \t,;"]*[-+]?\.?\d[-+.\deE,; \t"]*""", re.ASCII)
_ITEM = re.compile(r"\s*(\w+)\[(\d{1,18})\] *[=:] *([^\s,;]+)[,;]?\s*")
_SERIES_END = re.compile(r"(?:Name: .*, )?(?:Length: \d+, )?dtype: \w+\s*$")  # as pandas prints one
_RULE = re.compile(r"[\s|,;:+=_*-]*|```\w*|sep=.")
_PARTS = re.compile(
    r"\s*(?:Columns \d+ (?:to|through) \d+|[\d.e+-]+ +\*|Common scale factor.*|\w+\(:,:,[\d,]+\) =)\s*"
)  # as LibTorch and MATLAB print
_STARTS_AS_NUMBER = re.compile(r"""\s*["']?[-+$€£(]?\d""")


def take_lines(lines: Sequence[str], tags: Sequence[str], is_csv: bool) -> list[Piece]:
    """`tags` tells which part of a program logged each line."""
    reader, previous = _Reader(is_csv), ""
    for number, (text, tag) in enumerate(zip(lines, tags, strict=True), 1):
        if not text.strip() or (_RULE.fullmatch(text.strip()) and text.strip() != "-"):
            continue
        if tag != previous:
            reader.end_rows(tag)
        reader.take(Row(number, text))
        previous = tag
    reader.end_rows("")
    return reader.pieces


class _Reader:
    def __init__(self, is_csv: bool) -> None:
        self.pieces: list[Piece] = []
        self._is_csv = is_csv
        self._above: list[Row] = []  # the words since the last numbers
        self._rows: list[Row] = []
        self._labelled: Piece | None = None  # on the line before the rows, so they may go on from it
        self._tag = ""

    def take(self, row: Row) -> None:
        item = None if self._rows else _ITEM.fullmatch(row.text)
        if item and is_number(item[3]):  # only a short cut, since a log may have 100,000 of these
            self.pieces.append(Piece(row.line, row.line, Label(item[1], (int(item[2]),)), [item[3]], None, [1]))
            self._above, self._labelled = [], None
            return
        if (_PLAIN.fullmatch(row.text) and not re.search(r"\d-\d", row.text)) or self._is_row(row):
            self._rows.append(row)
            return
        if _PARTS.fullmatch(row.text):
            raise error_at(row.line, "the tensor is printed in parts or with a factor; print each value as it is")
        if _SERIES_END.match(row.text):  # so the rows above start with their index
            self._rows = [Row(each.line, each.text.split()[-1]) for each in self._rows]
        labelled = list(labelled_pieces(row))
        if self._rows or labelled:
            self.end_rows(self._tag)
        self.pieces += labelled
        self._labelled = labelled[-1] if labelled else None
        self._above = [] if labelled else [*self._above[-3:], row]

    def _is_row(self, row: Row) -> bool:
        text = row.text.strip()
        if MARK.search(re.sub(r'"[^"]*"|Unnamed: 0|\b[A-Za-z]:(?=[\\/])', "", text)) or STATED_SHAPE.search(
            text[:LONGEST_LABEL]
        ):
            return False
        words = words_in(text)
        if are_mostly_numbers(words) or (len(words) > LISTED and all(map(is_number, words[:LISTED]))):
            return True
        delimiter = delimiter_of(self._rows[0].text if self._rows else row.text)
        cells = [cell for cell in cells_of(row.text, delimiter) if cell]
        values = sum(map(is_value, cells))
        is_in_table = bool(self._rows) or self._is_under_heading(cells, delimiter)
        if delimiter != " " and values and (is_in_table or 2 * values >= len(cells)):
            return True
        return (bool(MISSING.fullmatch(text)) and text != "...") or self._looks_like_last_row(row, delimiter, cells)

    def _looks_like_last_row(self, row: Row, delimiter: str, cells: list[str]) -> bool:
        """Straight after a row, a line of the same form is one too, however damaged."""
        if not self._rows or row.line > self._rows[-1].line + 1:
            return False
        text, width = row.text.strip(), sum(map(bool, cells_of(self._rows[-1].text, delimiter)))
        if text == "..." or (width == 1 and _STARTS_AS_NUMBER.match(text)):
            return True
        has_digits = bool(re.search(r"\d", text)) if width == 1 else any(map(is_value, cells))
        return len(cells) == width and (has_digits or self._is_csv)

    def _is_under_heading(self, cells: list[str], delimiter: str) -> bool:
        return bool(self._above) and len(cells_of(self._above[-1].text, delimiter)) >= len(cells)

    def end_rows(self, next_tag: str) -> None:
        if self._rows:
            self._check_first_row()
            pieces = read_table(self._rows, self._above, self._is_csv)
            if len(pieces) > 1 or not self._goes_on(pieces[0]):
                self.pieces += [self._named(each) for each in pieces]
            self._rows, self._above, self._labelled = [], [], None
        self._tag = next_tag

    def _check_first_row(self) -> None:
        """The line above a column may be its first value, damaged."""
        if self._above and len(words_in(self._rows[0].text)) == 1 and self._above[-1].line + 1 == self._rows[0].line:
            line, text = self._above[-1]
            is_cell = self._is_csv and any(map(is_number, words_in(text)))
            if (is_cell or _STARTS_AS_NUMBER.match(text)) and not text.rstrip().endswith(":"):
                raise no_number(line, text.strip())

    def _goes_on(self, rows: Piece) -> bool:
        """Adds the rows to the labelled line before them, if they are the rest of it."""
        start = self._labelled
        if start is None or start.is_aside or start.label.is_about_tensors or rows.shape or rows.label.name:
            return False
        if len(start.words) == 1 and not (start.label.is_result and rows.widths[0] == 1):
            return False
        start.words, start.widths, start.last = start.words + rows.words, start.widths + rows.widths, rows.last
        return True

    def _named(self, piece: Piece) -> Piece:
        text = self._above[-1].text.strip() if self._above else ""
        if text.endswith((":", "=")) or (text and piece.shape is None and len(text.split()) == 1):
            return replace(piece, label=Label.of(text), first=self._above[-1].line)
        return piece if piece.label.name else replace(piece, label=Label(self._tag))
