"""Calibration text: for each tensor a heading, `NAME RANK D0 D1 ...`, and then its values."""

from __future__ import annotations

import codecs
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from kernels_cy.numbers import scan_numbers
from mslite_tool.errors import InputError
from mslite_tool.graph import Array, Shape
from mslite_tool.tensorio.tensor_set import Entry, TensorSet, TextPrecision
from mslite_tool.text import format_shape

_COMMENT = re.compile(rb"#.*")
_CONTENT = re.compile(rb"(?m)^(?![ \t]*#)[ \t\r,;]*([^ \t\r\n,;].*)")  # a line that is not blank or a comment
_WORD = re.compile(rb"[^ \t\r\n,;]+")
_INTEGER = re.compile(rb"-?\d+")
_DECIMAL_COMMAS = re.compile(rb"(?im)(?:^|[ \t;])[-+]?\d+,\d+(?:e[-+]?\d+)?[ \t;]+[-+]?\d")
_MOST_AXES = 64  # NumPy's limit
_LONGEST_HEADING = 1 << 16
_FLOAT32_DIGITS = 9
_FLOAT64_WHOLE_DIGITS = 15
_WRITTEN_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class _Heading:
    name: str
    shape: Shape
    start: int
    end: int


@dataclass(frozen=True)
class _Scan:
    """What `scan_numbers` returns."""

    count: int
    end: int
    stop: int
    digits: int
    decimals: int
    whole: bool


@dataclass(frozen=True)
class _Block:
    heading: _Heading
    values: Array
    scan: _Scan


def is_text(head: bytes) -> bool:
    return head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or not re.search(rb"[\0-\x08\x0e-\x19]", head)


def read_calibration(path: Path) -> TensorSet:
    """A file of bare numbers is one flat tensor, named after the file."""
    text, notes = _as_utf8(path.read_bytes()), []
    try:
        blocks = _Parser(text, decimal_comma=False).blocks()
    except InputError as as_separators:
        try:
            blocks = _Parser(text, decimal_comma=True).blocks()
        except InputError as as_points:
            raise as_points if _DECIMAL_COMMAS.search(text, 0, _LONGEST_HEADING) else as_separators from None
        notes.append(f"{path}: read its commas as decimal points")
    precision = _precision([block.scan for block in blocks if not block.scan.whole])
    entries = []
    for block in blocks:
        name, reader = block.heading.name, partial(np.asarray, block.values)
        entries.append(Entry(name or path.stem, path, reader, named=bool(name), precision=precision))
    return TensorSet.of("calibration text", entries, notes)


def _as_utf8(data: bytes) -> bytes:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", errors="replace").encode()
    data = data.removeprefix(codecs.BOM_UTF8)
    return data if b"\n" in data else data.replace(b"\r", b"\n")


def _precision(scans: list[_Scan]) -> TextPrecision:
    """Short numbers such as 0.5 say little about their writer, so they earn no coarse precision."""
    decimals = {each.decimals for each in scans}
    fixed = min(decimals) if len(decimals) == 1 and min(decimals) >= 2 else None
    return TextPrecision(max([4, *(each.digits for each in scans)]) if scans else 17, fixed)


def _headings(line: bytes, start: int = 0, end: int = 0) -> Iterator[_Heading]:
    """The ways to read a line as a heading, shortest name first: a name may hold spaces and numbers."""
    words = list(_WORD.finditer(line)) if len(line) < _LONGEST_HEADING else []
    for place in range(max(1, len(words) - 1 - _MOST_AXES), len(words)):
        numbers = [word[0] for word in words[place:]]
        if all(n.isdigit() and len(n) < 20 for n in numbers) and int(numbers[0]) == len(numbers) - 1:
            name = line[: words[place - 1].end()].decode(errors="replace")
            yield _Heading(name, tuple(map(int, numbers[1:])), start, end)


@dataclass(frozen=True)
class _Parser:
    text: bytes
    decimal_comma: bool

    def blocks(self) -> list[_Block]:
        blocks: list[_Block] = []
        while line := _CONTENT.search(self.text, blocks[-1].scan.end if blocks else 0):
            if headings := list(_headings(line[1], *line.span())):
                blocks.append(self._first_that_fits(headings))
            elif blocks:
                raise self._swallowed(blocks[-1].heading, line.start()) or self._surplus(blocks[-1].heading, line)
            else:
                blocks.append(self._bare(line))
        return blocks

    def _first_that_fits(self, headings: list[_Heading]) -> _Block:
        for heading in headings:
            values, found = self._scan(heading.end, math.prod(heading.shape))
            if found.count == math.prod(heading.shape):
                return _Block(heading, self._typed(values, found, heading.end).reshape(heading.shape), found)
        heading = headings[0]
        _, found = self._scan(heading.end, math.prod(heading.shape))
        raise self._swallowed(heading, found.end) or self._junk(found) or self._miscount(heading, found.count)

    def _bare(self, line: re.Match[bytes]) -> _Block:
        if not self.decimal_comma and _DECIMAL_COMMAS.search(line[0]) and b"." not in line[0]:
            raise self._error(line.start(), "its commas are decimal points")
        values, found = self._scan(0, len(self.text))
        if found.stop >= 0:
            raise (found.count and self._junk(found)) or self._no_heading(line)
        return _Block(_Heading("", (found.count,), 0, 0), self._typed(values[: found.count], found, 0), found)

    def _scan(self, start: int, count: int) -> tuple[Array, _Scan]:
        values = np.empty(min(count, (len(self.text) - start + 1) // 2))  # a heading cannot make us allocate
        return values, _Scan(*scan_numbers(self.text, start, values, self.decimal_comma))

    def _typed(self, values: Array, found: _Scan, start: int) -> Array:
        """Whole numbers as exact integers, and others as float32 unless that loses what was written."""
        if found.whole and found.digits <= _FLOAT64_WHOLE_DIGITS:
            return values.astype(np.int64)
        if found.whole:
            exact = [int(word) for word in _INTEGER.findall(_COMMENT.sub(b"", self.text[start : found.end]))]
            for dtype in (np.int64, np.uint64):
                with suppress(OverflowError):
                    return np.array(exact, dtype)
        with np.errstate(all="ignore"):
            narrow = values.astype(np.float32)
        if found.digits > _FLOAT32_DIGITS:
            return narrow if np.array_equal(narrow, values, equal_nan=True) else values
        in_range = np.array_equal(np.isinf(narrow), np.isinf(values)) and np.array_equal(narrow == 0, values == 0)
        return narrow if in_range else values

    def _swallowed(self, heading: _Heading, end: int) -> InputError | None:
        """A short tensor runs on into the next heading if that has a number for a name."""
        count = 0
        for line in _CONTENT.finditer(self.text, heading.end, end):
            if count and any(other.shape for other in _headings(line[1])):
                return self._miscount(heading, count)
            count += self._scan(line.start(), 1)[1].count
        return None

    def _junk(self, found: _Scan) -> InputError | None:
        line = _CONTENT.search(self.text, found.end)
        word = _WORD.search(self.text, found.stop)
        if found.stop < 0 or not line or not word or any(_headings(line[1])):
            return None
        return self._error(found.stop, f"{_quoted(word[0])} is not a number")

    def _surplus(self, heading: _Heading, line: re.Match[bytes]) -> InputError:
        _, found = self._scan(line.start(), len(self.text))
        return (
            self._miscount(heading, math.prod(heading.shape) + found.count) if found.count else self._no_heading(line)
        )

    def _miscount(self, heading: _Heading, count: int) -> InputError:
        tensor = f"tensor {heading.name!r} of shape {format_shape(heading.shape)}"
        return self._error(heading.start, f"{tensor} needs {math.prod(heading.shape):,} values, but has {count:,}")

    def _no_heading(self, line: re.Match[bytes]) -> InputError:
        return self._error(line.start(), f"expected a heading, NAME RANK D0 D1 ..., but found {_quoted(line[1])}")

    def _error(self, offset: int, cause: str) -> InputError:
        line = self.text.count(b"\n", 0, offset) + 1
        return InputError(f"line {line}: {cause}")


def _quoted(text: bytes) -> str:
    return repr(text[:60].strip().decode(errors="replace"))


def write_calibration(file: IO[bytes], arrays: Mapping[str, Array]) -> None:
    """With enough digits to give every value back exactly."""
    for name, array in arrays.items():
        heading = " ".join(map(str, (name, array.ndim, *array.shape))).encode(errors="replace")
        line = _CONTENT.match(heading)
        readings = (each for each in _headings(line[1] if line else b"") if math.prod(each.shape) == array.size)
        if next((each.name for each in readings), None) != name or array.dtype.kind not in "biuf":
            raise InputError(f"calibration text cannot hold the {array.dtype} tensor {name!r}; use .npz")
        form = b"%d " if array.dtype.kind != "f" else b"%.17g " if array.itemsize > 4 else b"%.9g "
        file.write(heading + b"\n")
        flat = array.ravel()
        for start in range(0, flat.size, _WRITTEN_AT_ONCE):
            part = tuple(flat[start : start + _WRITTEN_AT_ONCE].tolist())
            file.write(form * len(part) % part)
        file.write(b"\n")
