"""How a table's rows fall into cells, and what a cell holds."""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from mslite_tool.tensorio.loose.words import check_numbers, error_at, has_decimal_commas, is_number, no_number, words_in

_COMMA_NUMBER = re.compile(r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_LIST = re.compile(r"\d,? +[-+.]?\d|,.*,|\.\d*,\d*\.")


class Row(NamedTuple):
    line: int
    text: str
    tag: str = ""  # It names the part of the program that logged the line.


def delimiter_of(row: str) -> str:
    """A space stands for any white space, and for a mix of delimiters."""
    bare = re.sub(r'"[^"]*"', "0", row).strip().rstrip(";,") or row
    delimiter = next((each for each in ";|\t," if each in bare), " ")
    holds_list = any(all(map(is_number, words_in(cell))) for cell in filter(_LIST.search, bare.split(delimiter)))
    return " " if holds_list else delimiter


def cells_of(row: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        if '"' in row:
            return [cell.strip('"') for cell in re.findall(r'"[^"]*"|[^\s,;]+', row)]
        return row.split() if has_decimal_commas(row) and ", " not in row else words_in(row)
    if '"' in row:
        with suppress(csv.Error):
            return [cell.strip() for cell in next(csv.reader([row], delimiter=delimiter, skipinitialspace=True))]
    return [cell.strip() for cell in row.split(delimiter)]


def is_value(cell: str) -> bool:
    return is_number(cell) or bool(_COMMA_NUMBER.fullmatch(cell))


def table_delimiter(rows: Sequence[Row], above: Sequence[Row], is_csv: bool) -> str:
    """`0,5` on each line is one value or two. A heading, a `,05` or a line without a comma settles it."""
    texts, delimiter = [row.text.strip() for row in rows], delimiter_of(max((row.text for row in rows[:3]), key=len))
    if delimiter != "," or not all(_COMMA_NUMBER.fullmatch(text) or text.lstrip("-").isdecimal() for text in texts):
        return delimiter
    has_one_name = is_csv and bool(above) and "," not in above[-1].text
    is_one = any("," not in text for text in texts[:-1]) or any(re.search(r",0\d|^-0,", text) for text in texts)
    return ";" if has_one_name or is_one else ","


def numbers_in(rows: list[list[str]], lines: Sequence[int], delimiter: str, remarks: list[str]) -> list[str]:
    """The cells, row by row, if all are numbers. A comma in one is a decimal point, unless it may part thousands."""
    marked = with_commas = [cell for cell in chain.from_iterable(rows) if "," in cell]
    if delimiter == ";" and not marked and any("." not in cell for cell in chain.from_iterable(rows)):
        marked = [cell for cell in chain.from_iterable(rows) if "." in cell]  # `1.250` beside `750` may be 1250.
    is_mixed = with_commas and any("." in cell for cell in chain.from_iterable(rows))
    if is_mixed or (marked and all(map(_THOUSANDS.fullmatch, marked))):
        suspects = (cell for cell in chain.from_iterable(rows) if _THOUSANDS.fullmatch(cell) or {*".,"} <= {*cell})
        cell = next(suspects, marked[0])
        line = next(line for line, row in zip(lines, rows, strict=True) if cell in row)
        cause = f"the point or comma in {cell[:60]!r} may part thousands; save the numbers without grouping"
        raise error_at(line, cause) if is_number(re.sub("[.,]", "", cell)) else no_number(line, cell)
    if with_commas:
        remarks.append("read its commas as decimal points")
        rows = [[cell.replace(",", ".") if _COMMA_NUMBER.fullmatch(cell) else cell for cell in row] for row in rows]
    return [cell for line, row in zip(lines, rows, strict=True) for cell in check_numbers(row, line)]


def check_widths(rows: Sequence[Sequence[str]], lines: Sequence[int], heading: Sequence[str]) -> None:
    for line, row in zip(lines, rows, strict=True):
        if len(row) != len(heading):
            raise error_at(line, f"it has {len(row)} cells, but the heading has {len(heading)}")
