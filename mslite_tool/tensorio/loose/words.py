"""Which words are numbers, and how a row falls into them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import filterfalse, permutations

from mslite_tool.errors import InputError

# It matches numbers as C, Python, Java and spreadsheets print them. A C literal may end in its type.
_NUMBER = re.compile(
    r"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?(?:f|u?l{0,2})|0x[0-9a-f]+u?l{0,2}"
    r"|nan(?:\(\w+\))?|inf(?:inity)?|1\.#(?:qnan|snan|ind|inf)0*|true|false)",
    re.IGNORECASE | re.ASCII,
)
# These stand where a value was lost, or left out.
MISSING = re.compile(r"""#[A-Z/0]+[!?]|#?n/?a|<na>|null|none|nil|undefined|ovf|-|\?+|""|\.\.\.""", re.IGNORECASE)
# These match the heading or key of what names a row, and of what gives its class.
NAMING = re.compile(r"(?:(?:file|image|img|sample)[ _-]?)?(?:name|path|id)|file|image|img|fname|key", re.IGNORECASE)
CLASS = re.compile(
    r"(?:\w+[ _-])?(?:labels?|target|class|pred(?:icted|iction)?|top[ _-]?1)(?:[ _-]\w+)?", re.IGNORECASE
)
FILE_NAME = re.compile(r".*[\w)\]]\.[A-Za-z]\w{1,3}")
UNDECODED = "\udc80-\udcff\ufffd"  # We could not decode these bytes, or a terminal before us could not.
STRAY = re.compile(f"[{UNDECODED}]")
_SEPARATORS = str.maketrans(dict.fromkeys(",;|\"'", " "))
_DECIMAL = re.compile(r"[-+]?\d+(?:,\d+)?(?:e[-+]?\d+)?", re.IGNORECASE)
_SUMMARY = re.compile(r"(grand )?total|sum|mean|average", re.IGNORECASE)
_GAP = re.compile(r",[ \t]*,")


def is_number(word: str) -> bool:
    return _NUMBER.fullmatch(word) is not None


def words_in(text: str) -> list[str]:
    return text.translate(_SEPARATORS).split()


def are_mostly_numbers(words: Sequence[str]) -> bool:
    others = list(filterfalse(_NUMBER.fullmatch, words))
    return len(others) < len(words) > 2 * sum(not MISSING.fullmatch(word) for word in others)


def has_decimal_commas(row: str) -> bool:
    """As in `0,5 1,25`, `0,5;3` and `0,5, 1,25`, where something else parts the values."""
    if "." in row or "," not in row or not re.search(r"\d,\d", row):
        return False
    cells = re.split(r",?[ \t;|]+", row.strip(" \t;|,"))
    is_clear = ", " not in row or all("," in cell for cell in cells)
    return len(cells) > 1 and is_clear and all(map(_DECIMAL.fullmatch, cells))


def values_in(row: str, line: int) -> list[str]:
    """The words of a row that should hold nothing but numbers."""
    if _GAP.search(row.strip(" \t,")):
        raise error_at(line, "a value is missing between two commas")
    return words_in(re.sub(r",(?=\d)", ".", row) if has_decimal_commas(row) else row)


def counts(cells: Sequence[str], start: int) -> bool:
    return bool(cells) and all(cell == str(number) for number, cell in enumerate(cells, start))


def row_keys(columns: Iterable[tuple[str, Sequence[str]]]) -> tuple[tuple[str, ...], ...]:
    """Of the columns that hold no values, under their headings, those that may name the rows; the likeliest first.

    A class names no row, but it tells the files of one name apart.
    """
    found = sorted(columns, key=lambda column: not NAMING.fullmatch(column[0]))
    own = [
        tuple(cells)
        for heading, cells in found
        if NAMING.fullmatch(heading) or not (CLASS.fullmatch(heading) or counts(cells, 0) or counts(cells, 1))
    ]
    repeating = [tuple(cells) for _, cells in found if len(set(cells)) < len(cells)]
    joined = (zip(folders, files, strict=True) for folders, files in permutations(repeating[:3], 2) if files in own)
    return *own, *(tuple(map("/".join, pairs)) for pairs in joined)


def error_at(line: int, cause: str) -> InputError:
    return InputError(f"line {line}: {cause}")


def no_number(line: int, word: str) -> InputError:
    if "..." in word:
        return error_at(
            line, "it is cut short with '...'; save the array with numpy.save, or print all of it, as tolist() does"
        )
    if re.fullmatch(r"[-+]?\d{1,3}(?:[_ ']\d{3})+(?:[.,]\d+)?", word):
        return error_at(line, "a number has its thousands set apart; save the numbers without grouping")
    return error_at(line, f"{word[:60]!r} is not a number" if word else "a cell is empty")


def check_no_total(names: Iterable[str], line: int) -> None:
    if word := next(filter(_SUMMARY.fullmatch, names), None):
        raise error_at(line, f"the row {word!r} seems to sum up the others; remove it")


def check_numbers(words: list[str], line: int) -> list[str]:
    """The words, if all are numbers."""
    if (other := next(filterfalse(_NUMBER.fullmatch, words), None)) is not None:
        raise no_number(line, other)
    return words
