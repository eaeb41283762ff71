"""Calibration text: for each tensor a heading, `NAME RANK D0 D1 ...`, and then its values."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from itertools import islice
from pathlib import Path
from typing import IO

from mslite_tool.errors import InputError
from mslite_tool.graph import Array, Shape
from mslite_tool.tensorio.numbers import Scan, precision_of, scan, typed
from mslite_tool.tensorio.tensor_set import Entry, TensorSet
from mslite_tool.text import format_shape

_CONTENT = re.compile(rb"(?m)^(?![ \t]*#)[ \t\r,;]*([^ \t\r\n,;].*)")  # a line that is not blank or a comment
_WORD = re.compile(rb"[^ \t\r\n,;]+")
_DECIMAL_COMMAS = re.compile(rb"(?im)(?:^|[ \t;])[-+]?\d+,\d+(?:e[-+]?\d+)?[ \t;]+[-+]?\d")
_MOST_AXES = 64  # NumPy's limit
_LONGEST_HEADING = 1 << 16
_WRITTEN_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class _Heading:
    name: str
    shape: Shape
    start: int
    end: int


@dataclass(frozen=True)
class _Block:
    heading: _Heading
    values: Array
    scan: Scan


class Likelihood(Enum):
    """That a text is meant as calibration text."""

    NONE = auto()
    POSSIBLE = auto()
    LIKELY = auto()
    SURE = auto()


def likelihood(text: bytes) -> Likelihood:
    """By its first lines. A heading of numbers alone, as ONNX exporters' names make it, may be a table's first row."""
    lines = [line[1] for line in islice(_CONTENT.finditer(text), 3)]
    if not lines or not (heading := next(_headings(lines[0]), None)):
        return Likelihood.NONE
    words = [_WORD.findall(line[:_LONGEST_HEADING]) for line in lines]
    has_cells = bool(re.search(rb"[,;]", lines[0]))
    is_one_word = len(words[0]) == len(heading.shape) + 2
    if re.search(r"[:=\]](?: |$)", heading.name):  # a label, as in `output: 0 1 0`
        return Likelihood.POSSIBLE if math.prod(heading.shape) else Likelihood.NONE
    if re.search(r"[^\d\s,;.+e-]", heading.name) or heading.name == "e":
        return Likelihood.SURE if is_one_word and heading.shape and not has_cells else Likelihood.LIKELY
    if not is_one_word or not heading.name.isdecimal() or len(lines) < 2 or has_cells:
        return Likelihood.NONE
    are_real, is_even = b"." in lines[1], len(words[0]) == len(words[1])
    is_ours = lines[1].endswith(b" ") and not lines[0].endswith(b" ")  # as `write_calibration` leaves them
    if is_even:
        return Likelihood.POSSIBLE if are_real or is_ours else Likelihood.NONE
    is_numbering = heading.name == "0"  # as pandas heads its columns
    return Likelihood.SURE if are_real and heading.shape and not is_numbering else Likelihood.POSSIBLE


def parse_calibration(path: Path, text: bytes) -> TensorSet:
    notes = []
    try:
        blocks = _Parser(text, decimal_comma=False).blocks()
    except InputError as as_separators:
        try:
            blocks = _Parser(text, decimal_comma=True).blocks()
        except InputError as as_points:
            raise as_points if _DECIMAL_COMMAS.search(text, 0, _LONGEST_HEADING) else as_separators from None
        notes.append(f"{path}: read its commas as decimal points")
    precision = precision_of(block.scan for block in blocks)
    entries = (Entry(block.heading.name, path, block.values.view, precision=precision) for block in blocks)
    return TensorSet.of("calibration text", entries, notes)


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
                raise self._no_heading(line)
        return blocks

    def _first_that_fits(self, headings: list[_Heading]) -> _Block:
        for heading in headings:
            values, found = self._scan(heading.end, math.prod(heading.shape))
            if found.count == math.prod(heading.shape):
                return _Block(heading, typed(self.text, heading.end, values, found).reshape(heading.shape), found)
        heading = headings[0]
        _, found = self._scan(heading.end, math.prod(heading.shape))
        raise self._swallowed(heading, found.end) or self._junk(found) or self._miscount(heading, found.count)

    def _scan(self, start: int, count: int) -> tuple[Array, Scan]:
        return scan(self.text, start, count, self.decimal_comma)

    def _swallowed(self, heading: _Heading, end: int) -> InputError | None:
        """A short tensor runs on into the next heading if that has a number for a name."""
        count = 0
        for line in _CONTENT.finditer(self.text, heading.end, end):
            if count and any(other.shape for other in _headings(line[1])):
                return self._miscount(heading, count)
            count += self._scan(line.start(), 1)[1].count
        return None

    def _junk(self, found: Scan) -> InputError | None:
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
