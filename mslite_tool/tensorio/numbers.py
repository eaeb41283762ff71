"""Numbers from text, in the narrowest type that loses nothing of what was written."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from kernels_cy.numbers import scan_numbers
from mslite_tool.graph import Array
from mslite_tool.tensorio.tensor_set import TextPrecision

_COMMENT = re.compile(rb"#.*")
_INTEGER = re.compile(rb"-?\d+")
_FLOAT32_DIGITS = 9
_FLOAT64_WHOLE_DIGITS = 15


@dataclass(frozen=True)
class Scan:
    """What `scan_numbers` returns."""

    count: int
    end: int
    stop: int
    digits: int
    decimals: int
    whole: bool


def scan(text: bytes, start: int, count: int, decimal_comma: bool = False) -> tuple[Array, Scan]:
    """Whole lines from `start`, until there are `count` values or a word is no number."""
    values = np.empty(min(count, (len(text) - start + 1) // 2))  # a heading cannot make us allocate
    found = Scan(*scan_numbers(text, start, values, decimal_comma))
    return values[: found.count], found


def typed(text: bytes, start: int, values: Array, found: Scan) -> Array:
    """Whole numbers as exact integers, and others as float32 unless that loses what was written."""
    if found.whole and found.digits <= _FLOAT64_WHOLE_DIGITS:
        return values.astype(np.int64)
    if found.whole:
        exact = [int(word) for word in _INTEGER.findall(_COMMENT.sub(b"", text[start : found.end]))]
        for dtype in (np.int64, np.uint64) if len(exact) == values.size else ():
            with suppress(OverflowError):
                return np.array(exact, dtype)
    with np.errstate(all="ignore"):
        narrow = values.astype(np.float32)
    if found.digits > _FLOAT32_DIGITS:
        return narrow if np.array_equal(narrow, values, equal_nan=True) else values
    in_range = np.array_equal(np.isinf(narrow), np.isinf(values)) and np.array_equal(narrow == 0, values == 0)
    return narrow if in_range else values


def precision_of(scans: Iterable[Scan]) -> TextPrecision:
    """Only numbers that all have the same decimals show a format. Other short ones, such as 0.5, may be exact."""
    reals = [each for each in scans if not each.whole]
    decimals = {each.decimals for each in reals}
    fixed = min(decimals) if len(decimals) == 1 and min(decimals) >= 1 else None
    return TextPrecision(max([4, *(each.digits for each in reals)]) if reals else 17, fixed)
