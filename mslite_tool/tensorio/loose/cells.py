"""How a table's rows fall into cells, and what a cell holds."""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence
from typing import NamedTuple

from mslite_tool.tensorio.loose.words import (
    FILE_NAME,
    MISSING,
    error_at,
    has_decimal_commas,
    is_number,
    no_number,
    words_in,
)

# A word, a file, a path or a time.
_NAME = re.compile(rf"[^\W\d].*|{FILE_NAME.pattern}|\.*[/\\].*\w|\d{{1,4}}[-/.:]\d\d?[-/.:]\d.*")
_COMMA_NUMBER = re.compile(r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


class Row(NamedTuple):
    line: int
    text: str


def delimiter_of(row: str) -> str:
    """A space stands for any white space, and for a mix of delimiters."""
    bare = re.sub(r'"[^"]*"', "0", row).strip().rstrip(";,") or row
    for each in ";|\t,":
        if each in bare:
            cells = bare.split(each)
            holds_list = any(
                re.search(r"\d,? +[-+.]?\d|,.*,|\.\d*,\d*\.", cell) and not _is_text(cell) for cell in cells
            )
            return " " if holds_list else each
    return " "


def _is_text(cell: str) -> bool:
    return not all(map(is_number, words_in(cell)))


def cells_of(row: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        if '"' in row:
            return [cell.strip('"') for cell in re.findall(r'"[^"]*"|[^\s,;]+', row)]
        return row.split() if has_decimal_commas(row) and ", " not in row else words_in(row)
    try:
        cells = (
            next(csv.reader([row], delimiter=delimiter, skipinitialspace=True)) if '"' in row else row.split(delimiter)
        )
    except csv.Error:
        cells = row.split(delimiter)
    return [cell.strip() for cell in cells]


def is_value(cell: str) -> bool:
    return is_number(cell) or bool(_COMMA_NUMBER.fullmatch(cell))


def is_name(cell: str) -> bool:
    return bool(_NAME.fullmatch(cell)) and not is_value(cell) and not MISSING.fullmatch(cell)


def is_column_of_decimals(rows: Sequence[str], above: Sequence[Row], is_csv: bool) -> bool:
    """`0,5` on each line is one value or two. A heading, a `,05` or a line without a comma settles it."""
    rows = [row.strip() for row in rows]
    if not all(_COMMA_NUMBER.fullmatch(row) or row.lstrip("-").isdecimal() for row in rows):
        return False
    has_one_name = is_csv and bool(above) and "," not in above[-1].text
    return has_one_name or any("," not in row for row in rows[:-1]) or any(re.search(r",0\d|^-0,", row) for row in rows)


def with_points(cells: list[list[str]], lines: Sequence[int], remarks: list[str]) -> list[list[str]]:
    """A comma inside a cell is a decimal point, unless it may part thousands."""
    found = [
        (line, cell)
        for line, row in zip(lines, cells, strict=True)
        if "," in "".join(row)
        for cell in row
        if "," in cell
    ]
    if not found:
        return cells
    has_points = any("." in cell for row in cells for cell in row)
    if has_points or all(_THOUSANDS.fullmatch(cell) for _, cell in found):
        line, cell = next((each for each in found if "." in each[1]), found[0])
        cause = f"the point or comma in {cell[:60]!r} may part thousands; save the numbers without grouping"
        raise error_at(line, cause) if is_number(cell.replace(",", "").replace(".", "")) else no_number(line, cell)
    remarks.append("read its commas as decimal points")
    return [[cell.replace(",", ".") if _COMMA_NUMBER.fullmatch(cell) else cell for cell in row] for row in cells]


def check_points(cells: list[list[str]], lines: Sequence[int]) -> None:
    """Where semicolons part the cells, `1.250` beside `750` or `0,5` may be one thousand two hundred and fifty."""
    pointed = [(line, cell) for line, row in zip(lines, cells, strict=True) for cell in row if "." in cell]
    if 0 < len(pointed) < sum(map(len, cells)) and all(
        _THOUSANDS.fullmatch(each.replace(".", ",")) for _, each in pointed
    ):
        line, cell = pointed[0]
        raise error_at(line, f"the point in {cell!r} may part thousands; save the numbers without grouping")
