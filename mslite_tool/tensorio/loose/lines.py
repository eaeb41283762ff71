"""Tells lines of numbers from the words around them. A damaged row is an error, never a line to skip."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import count

from mslite_tool.tensorio.loose.cells import Row, cells_of, delimiter_of, is_value
from mslite_tool.tensorio.loose.labelled import LISTED, MARK, labelled_pieces
from mslite_tool.tensorio.loose.piece import LONGEST_LABEL, STATED_SHAPE, Label, Piece
from mslite_tool.tensorio.loose.tables import read_table
from mslite_tool.tensorio.loose.words import MISSING, are_mostly_numbers, error_at, is_number, no_number, words_in

_PLAIN = re.compile(r"""[ \t,;"]*[-+]?\.?\d[-+.\deE,; \t"]*""", re.ASCII)
_NO_MARK = re.compile(r'"[^"]*"|Unnamed: 0|\b[A-Za-z]:(?=[\\/])')  # A colon in these ends no label.
_SERIES_END = re.compile(r"(?:Name: .*, )?(?:Length: \d+, )?dtype: \w+\s*$")  # pandas prints this below a Series.
_RULE = re.compile(r"(?!-$)[\s|,;:+=_*-]*|```\w*|sep=.")  # A lone dash is a missing value.
# LibTorch and MATLAB print these above the parts of a tensor.
_PARTS = re.compile(r"\s*(?:Columns \d+ (?:to|through) \d+|[\d.e+-]+ +\*|Common scale factor.*|\w+\(:,:,[\d,]+\) =)\s*")
_STARTS_AS_NUMBER = re.compile(r"""\s*["']?[-+$€£(]?\d""")


def take_lines(lines: Sequence[str], tags: Sequence[str], is_csv: bool) -> list[Piece]:
    """`tags` tells which part of a program logged each line."""
    pieces: list[Piece] = []
    above: list[Row] = []  # These are the lines of words since the last numbers.
    rows: list[Row] = []
    start: Piece | None = None  # The rows may go on from this labelled line before them.
    for row in map(Row, count(1), lines, tags):
        if _RULE.fullmatch(row.text.strip()):
            continue
        is_apart = bool(rows) and row.tag != rows[0].tag
        is_row = _is_row(row, [], [], is_csv) if is_apart else _is_row(row, rows, above, is_csv)
        if not is_row and _PARTS.fullmatch(row.text):
            raise error_at(row.line, "the tensor is printed in parts or with a factor; print each value as it is")
        if rows and (is_apart or not is_row):
            if _SERIES_END.match(row.text):  # The rows above start with their index.
                rows = [each._replace(text=each.text.split()[-1]) for each in rows]
            pieces += _from_rows(rows, above, start, is_csv)
            above, rows, start = [], [], None
        if is_row:
            rows.append(row)
        else:
            pieces += (labelled := labelled_pieces(row))
            above, start = ([], labelled[-1]) if labelled else ([*above[-3:], row], None)
    return pieces + _from_rows(rows, above, start, is_csv) if rows else pieces


def _is_row(row: Row, rows: Sequence[Row], above: Sequence[Row], is_csv: bool) -> bool:
    text = row.text.strip()
    if _PLAIN.fullmatch(text) and not re.search(r"-(?<=\d-)\d", text):
        return True
    if (re.search(r"[:=>\]]", text) and MARK.search(_NO_MARK.sub("", text))) or STATED_SHAPE.search(
        text[:LONGEST_LABEL]
    ):
        return False
    words = words_in(text)
    if are_mostly_numbers(words) or (len(words) > LISTED and all(map(is_number, words[:LISTED]))):
        return True
    delimiter = delimiter_of(rows[0].text if rows else row.text)
    cells = [cell for cell in cells_of(row.text, delimiter) if cell]
    values = sum(map(is_value, cells))
    is_in_table = bool(rows or (above and len(cells_of(above[-1].text, delimiter)) >= len(cells)))
    is_missing = text != "..." and MISSING.fullmatch(text)
    if is_missing or (delimiter != " " and values and (is_in_table or 2 * values >= len(cells))):
        return True
    if not rows or row.line > rows[-1].line + 1:
        return False
    # Straight after a row, a line of the same form is one too, however damaged.
    width = sum(map(bool, cells_of(rows[-1].text, delimiter)))
    if text == "..." or (width == 1 and _STARTS_AS_NUMBER.match(text)):
        return True
    return len(cells) == width and (is_csv or bool(re.search(r"\d", text) if width == 1 else values))


def _from_rows(rows: Sequence[Row], above: Sequence[Row], start: Piece | None, is_csv: bool) -> list[Piece]:
    """The pieces of a table, with their labels. There are none if the rows are the rest of `start`."""
    line, text = (above[-1].line, above[-1].text.strip()) if above else (0, "")
    is_cell = _STARTS_AS_NUMBER.match(text) or (is_csv and any(map(is_number, words_in(text))))
    if is_cell and line + 1 == rows[0].line and len(words_in(rows[0].text)) == 1 and not text.endswith(":"):
        raise no_number(line, text)  # The line above a column is its first value, damaged.
    pieces = read_table(rows, above, is_csv)
    if start and len(pieces) == 1 and _goes_on(start, rest := pieces[0]):
        start.words, start.widths, start.last = start.words + rest.words, [*start.widths, *rest.widths], rest.last
        return []
    for piece in pieces:
        if text.endswith((":", "=")) or (piece.shape is None and len(text.split()) == 1):
            piece.label, piece.first = Label.of(text), line
        elif not piece.label.name:
            piece.label = Label(rows[0].tag)
    return pieces


def _goes_on(start: Piece, rest: Piece) -> bool:
    if start.is_aside or start.label.is_about_tensors or rest.shape or rest.label.name:
        return False
    return len(start.words) > 1 or (start.label.is_result and not start.label.subscript and rest.widths[0] == 1)
