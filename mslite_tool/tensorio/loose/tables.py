"""Rows of cells: CSV, what pandas prints, and plain lines of numbers. Headings and names are told from values."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from mslite_tool.tensorio.loose.cells import Row, cells_of, check_widths, is_value, numbers_in, table_delimiter
from mslite_tool.tensorio.loose.piece import MOST_EXTENTS, Label, Piece
from mslite_tool.tensorio.loose.words import (
    FILE_NAME,
    MISSING,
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

_Cells = list[list[str]]

# A name is a word, a file, a path or a time.
_NAME = re.compile(rf"[^\W\d].*|{FILE_NAME.pattern}|\.*[/\\].*\w|\d{{1,4}}[-/.:]\d\d?[-/.:]\d.*")
_INDEX = re.compile(r"|#|i|n|id|idx|index|no\.?|nr|row|sample|step|frame|unnamed: 0", re.IGNORECASE)
_NO_FEATURE = re.compile(r"timestamp|labels?|target|class", re.IGNORECASE)
_EPOCH = re.compile(r"[12]\d{9}(?:\.\d+|\d{3})?")  # It counts seconds or milliseconds since 1970.
_COUNTS_BEYOND_CHANCE = 4


def read_table(rows: Sequence[Row], above: Sequence[Row], is_csv: bool) -> list[Piece]:
    """`above` has the lines of words that come straight before it."""
    lines, delimiter = [row.line for row in rows], table_delimiter(rows, above, is_csv)
    cells = [cells_of(row.text, delimiter) for row in rows]
    for line, row in zip(lines, cells, strict=True):
        if len(row) == len(cells[0]) > 1 and cells[0][-1] and not row[-1]:  # This is no mere trailing comma.
            raise no_number(line, "")
    margin = min(next((at for at, cell in enumerate(row) if cell), 0) for row in cells)
    cells, remarks = [_trimmed(row, margin) for row in cells], list[str]()
    heading = _heading_above(cells, above, delimiter, margin)
    if not heading and (named := list(_named_rows(cells, lines))):
        return named
    if not heading and (heading := _heading_of_numbers(cells, lines[0], delimiter, is_csv, remarks)):
        cells, lines = cells[1:], lines[1:]
    if heading:
        may_be_index = all(row and (row[0].isdecimal() or not is_value(row[0])) for row in cells)
        if may_be_index and len(heading) == len(cells[0]) - 1:  # R and pandas print no name above the index.
            heading = ["", *heading]
        check_widths(cells, lines, heading)
        remarks.append(f"skipped the heading {some(heading, 3)}")
    if is_csv and len(cells[0]) == 1:
        remarks += _gaps([*(row.line for row in above[-1:] if heading), *lines])
    return [_piece(cells, lines, heading, delimiter, remarks)]


def _heading_above(cells: _Cells, above: Sequence[Row], delimiter: str, margin: int) -> list[str]:
    """The topmost of the lines above that are as wide as the table, since units may stand under the names."""
    heading: list[str] = []
    for line, text, _ in reversed(above):
        names = cells_of(text, delimiter)
        names = _trimmed(names, 0 if any(names[:margin]) else margin)
        fits = len(cells[0]) - (len(names) > 1) <= len(names) <= len(cells[0]) + 1 and len(names) > 0
        if not fits or text.rstrip().endswith(":") or (len(names) == 1 and heading):
            break
        if delimiter != " " and any(is_value(name) and not name.isdecimal() for name in names):
            check_numbers(names, line)  # It is a damaged row.
        heading = names
    if delimiter != " " or not heading:
        return heading
    # With spaces, a sentence may happen to have about as many words as a row has values.
    if all(len(row) == len(heading) + 1 and row[0].isdecimal() for row in cells):  # pandas indents its heading.
        is_indexed = len(cells) > 1 and counts([row[0] for row in cells], 0)
        return heading if is_indexed or above[-1].text.startswith("  ") else []
    return heading if len(cells) > 1 and all(len(row) == len(heading) for row in cells) else []


def _named_rows(cells: _Cells, lines: Sequence[int]) -> Iterator[Piece]:
    """Lines such as `logits 1 2 3`, unless they make a table."""
    if len(cells) > 1 and len(set(map(len, cells))) == 1:
        return
    starts = [next((at for at, cell in enumerate(row) if is_value(cell)), 0) for row in cells]
    if starts[0] and not all(starts) and all(map(str.isdecimal, cells[0][starts[0] :])):
        raise error_at(lines[0], f"expected a heading, NAME RANK D0 D1 ..., but found {' '.join(cells[0])[:60]!r}")
    for line, row, start in zip(lines, cells, starts, strict=True) if all(starts) else ():
        if not _is_name(row[start - 1]):
            raise no_number(line, row[start - 1])
        words = numbers_in([row[start:]], [line], " ", [])
        is_aside = start > 1 and len(words) <= start + 1  # It may be a sentence, such as `built with version 2 14`.
        yield Piece(line, line, Label.of(" ".join(row[:start])), words, None, [len(words)], is_aside=is_aside)


def _heading_of_numbers(cells: _Cells, line: int, delimiter: str, is_csv: bool, remarks: list[str]) -> list[str]:
    """The first row, if it has pandas' names 0, 1, 2. Other integers that may be no values are an error."""
    first, *rest = cells
    if not rest or not first:
        return []
    has_corner = not is_value(first[0])  # It heads an index, or the rows' names.
    names, are_reals = first[has_corner:], all("." in cell or "," in cell for row in rest for cell in row[has_corner:])
    are_integers, is_counting = all(re.fullmatch(r"\d{1,9}", name) for name in names), counts(names, 0)
    may_be_shape = are_integers and not has_corner and len(first) <= MOST_EXTENTS and not len(first) == len(rest[0]) > 1
    if may_be_shape and are_reals and math.prod(map(int, first)) == sum(map(len, rest)) > 2:
        raise error_at(line, "its integers may be values or the shape of the rest; remove the line if it is the shape")
    if is_counting and len(rest[0]) == len(first) + 1 and counts([row[0] for row in rest if row], 0):
        return ["", *first]
    titles = [cell for cell in first if not is_value(cell)]
    if titles and all(map(_is_title, titles)) and counts(list(filter(is_value, first)), 0):
        return first
    if delimiter == " " and not is_csv:
        return []
    if are_reals and is_counting and len(names) > 2:
        return first
    is_odd = is_counting and rest[0][:1] != [str(len(names))]  # The next row does not go on counting.
    rises = are_integers and len(names) > 1 and all(a < b for a, b in pairwise(map(int, names)))  # These may be years.
    if (are_reals and is_csv and (is_counting or rises)) or (is_odd and len(names) > (1 if is_csv else 2)):
        remedy = "remove the line if they are names, or else put a line of names above it"
        raise error_at(line, f"its numbers may be the columns' names or their first values: {remedy}")
    if is_csv and is_odd:  # Many a column of integers really starts so.
        remarks.append("took its first line, 0, as a value: remove it if it is pandas' name for the column")
    return []


def _piece(cells: _Cells, lines: list[int], heading: list[str], delimiter: str, remarks: list[str]) -> Piece:
    """The values of a table, without its index, names, times, labels and empty columns."""
    label, dropped = Label(heading[0] if len(heading) == 1 else ""), []
    piece = Piece(lines[0], lines[-1], label, [], remarks=remarks, has_commas=delimiter == ",")
    if (width := len(cells[0])) > 1 and all(len(row) == width for row in cells):
        names = heading or [""] * width
        kept = [at for at in range(width) if not _is_other(cells, at, heading, delimiter, lines[0])]
        kept = kept or [at for at in range(1, width) if _NO_FEATURE.fullmatch(names[at])][-1:] or list(range(width))
        if dropped := [at for at in range(width) if at not in kept and any(row[at] for row in cells)]:
            for line, row in zip(lines, cells, strict=True):
                check_no_total((row[at] for at in dropped), line)
            remarks.append(f"skipped the column {', '.join(repr(names[at] or at + 1) for at in dropped)}")
        piece.keys = row_keys((names[at], [row[at] for row in cells]) for at in dropped)
        piece.headings = tuple(heading[at] for at in kept if heading)
        cells = [[row[at] for at in kept] for row in cells] if len(kept) < width else cells
    if delimiter == " " and all(len(row) > 2 and "," in row[0] and "," not in "".join(row[1:]) for row in cells):
        raise error_at(lines[0], f"the comma in {cells[0][0][:60]!r} may be a decimal point or end a label")
    if cells[0] and re.fullmatch("0{6,}", cells[0][0]):
        raise error_at(lines[0], "it is a dump of words after offsets; make it with xxd or hexdump -Cv")
    piece.words, piece.widths = numbers_in(cells, lines, delimiter, remarks), list(map(len, cells))
    if heading or dropped:  # Its lines are then no mere wrapping.
        piece.shape = (len(cells), len(cells[0])) if len(cells[0]) > 1 else (len(cells),)
    return piece


def _is_other(cells: _Cells, at: int, heading: list[str], delimiter: str, line: int) -> bool:
    """Whether a column holds something else than values."""
    if heading and not any(heading[: at + 1]):  # pandas' index, at any depth, has no name.
        return True
    name = STRAY.sub("", heading[at]) if heading else ""
    if at and is_value(cells[0][at]) and not (name and _is_title(name)):
        return False
    if not any(column := [row[at] for row in cells]):
        return not name
    if all(map(_is_name, filter(None, column))):
        return at == 0 or delimiter != " " or bool(heading)
    if _NO_FEATURE.fullmatch(name) or name.lower() in ("id", "index", "unnamed: 0"):
        return True
    if NAMING.fullmatch(name) and not any(is_value(cell) and not cell.isdecimal() for cell in column):
        return True
    if not at and len(column) > 1 and all(map(_EPOCH.fullmatch, column)) and column == sorted(set(column)):
        return True
    column = [cell.removesuffix(".0") for cell in column] if name else column
    is_counting = counts(column, 0) or counts(column, 1)
    if heading:
        if name != heading[at] and len(set(column)) == len(column) > 1 and all(map(str.isdecimal, column)):
            cause = "a column may be an index or values, and its heading is not UTF-8 text"
            raise error_at(line - 1, f"{cause}; save the file as UTF-8")
        return is_counting and bool(_INDEX.fullmatch(name))
    if at or not is_counting or len(column) < 2:
        return False
    is_long = len(column) >= _COUNTS_BEYOND_CHANCE
    are_reals = not any(cell.lstrip("-").isdecimal() for row in cells for cell in row[1:])
    if (is_long and not are_reals) or (not is_long and are_reals and column[0] == "0"):
        remedy = "put a line of names above, with `index` first if it is one"
        raise error_at(line, f"its first column counts the rows, so it may be an index or values: {remedy}")
    return is_long


def _is_name(cell: str) -> bool:
    return bool(_NAME.fullmatch(cell)) and not is_value(cell) and not MISSING.fullmatch(cell)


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
