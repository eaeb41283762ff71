"""Tensors in text that was not written for us: tables, printed arrays, C source, JSON, hex dumps and logs.

`brackets` and `lines` find pieces, `gathering` makes tensors of them, and this module says what was taken.
"""

from __future__ import annotations

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from mslite_tool.errors import InputError
from mslite_tool.tensorio import numbers
from mslite_tool.tensorio.logs import log_lines
from mslite_tool.tensorio.loose import hexadecimal
from mslite_tool.tensorio.loose.brackets import take_arrays
from mslite_tool.tensorio.loose.gathering import check_one_side, gather
from mslite_tool.tensorio.loose.layout import from_lines
from mslite_tool.tensorio.loose.lines import take_lines
from mslite_tool.tensorio.loose.piece import Piece
from mslite_tool.tensorio.loose.words import error_at
from mslite_tool.tensorio.tensor_set import Entry, TensorSet
from mslite_tool.text import format_shape, plural, some

# `#DIV/0!` and `#N/A` are cells, and `#3:` is a label.
_COMMENT = re.compile(r"(?:^|(?<=\s))(?:#(?![A-Z/0]+[!?]|N/A|\d+ *[:=]).*|//.*)|(?<=[,;{}])//.*")
_MACRO = re.compile(r"#define +(\w+)[ \t]+(?=\\?\s*\{)")
_BRANCH_IN_ARRAY = re.compile(r"(?:= ?\{|\d[fF]?,)[ \t\r]*\n[ \t]*#(?:if|else)")
_BLOCK_COMMENT = re.compile(r"/\*(?:[^*]|\*(?!/)){0,10000}\*/")
_C_SUFFIX = re.compile(r"(?<=[\d.])(?:[fF]|[uUlL]+)\b")
_CRASH = re.compile(r"\b(?:panic|abort|(?:seg(?:mentation )?|hard ?)fault|backtrace|traceback)", re.IGNORECASE)
_SAMPLE = 1 << 16  # A text of plain numbers with more characters than this is judged by its start.


def read_loose(path: Path, text: str) -> TensorSet:
    return _read_plain(path, text) or as_tensors(path, _pieces(path, text), "text")


def _pieces(path: Path, text: str) -> list[Piece]:
    if not text.isascii():  # Word processors and East Asian keyboards have their own digits, spaces and signs.
        text = unicodedata.normalize("NFKC", re.sub(r"(?<=\d)(?:[\xa0\u202f](?=\d{3}\b)|[²³])", "_", text))
        text = re.sub("[\u2212\u2013](?=[\\d.])", "-", text)
    text = re.sub(" {9,}", " " * 8, text)  # Several patterns are slow on long gaps.
    if "#" in text and (branch := _BRANCH_IN_ARRAY.search(text)):
        raise error_at(text.count("\n", 0, branch.end()) + 1, "an array's values depend on #if; keep those that count")
    logged = log_lines(_MACRO.sub(r"\1 = ", text).replace("\\\n", "\n"))
    text = "\n".join(_COMMENT.sub("", line) if "#" in line or "//" in line else line for line, _ in logged)
    text = _BLOCK_COMMENT.sub(lambda comment: " " + "\n" * comment[0].count("\n"), text)
    arrays, text = take_arrays("\n".join(hexadecimal.with_prefixes(text.split("\n"))))
    rows = take_lines(text.split("\n"), [line.tag for line in logged], path.suffix.lower() in (".csv", ".tsv"))
    found = gather(arrays + rows)
    if not found and (numeric := re.search(r"(?m)^[ \t\[{(]*[-+]?\d.*", text)):
        line = text.count("\n", 0, numeric.start()) + 1
        raise InputError(f"it holds no tensors: line {line}, {numeric[0][:60]!r}, is not a row of plain numbers")
    if found and all(each.label.is_expected for each in found) and (crash := _CRASH.search(text)):
        raise InputError(f"it has only the expected values, and then {crash[0]!r}: the device gave no result")
    return found


def _read_plain(path: Path, text: str) -> TensorSet | None:
    """A long text of nothing but numbers, at the speed of the scanner."""
    data = text.encode() if len(text) > _SAMPLE and text.isascii() else b""
    if not data or any(mark in data for mark in (b"[", b"#", b";", b",,", b", ,", b",\n", b",\r", b"\n,", b"\t\t")):
        return None
    values, scan = numbers.scan(data, 0, len(data))
    if scan.stop >= 0 or not scan.count:
        return None
    end = text.rfind("\n", 0, _SAMPLE)
    start = text[:end] if end > 0 else re.sub(r"[^\s,]*$", "", text[_SAMPLE // 2 : _SAMPLE]).partition(" ")[2] or "0"
    if any(piece.remarks or piece.shape or piece.label.name for piece in _pieces(path, start)):
        return None
    codes = np.frombuffer(data, np.uint8)
    is_gap = (codes <= ord(" ")) | (codes == ord(","))
    starts = np.flatnonzero(~is_gap & np.insert(is_gap[:-1], 0, True))
    ends = np.flatnonzero(codes == ord("\n" if b"\n" in data else "\r"))
    widths = np.diff(np.searchsorted(starts, ends), prepend=0, append=len(starts))
    if (first := int(widths[widths > 0][0])) < 8 and math.prod(values[:first].tolist()) == values.size - first:
        return None  # Its first line may be its shape.
    array = numbers.typed(data, 0, values, scan)
    precision, adapt = numbers.precision_of([scan]), from_lines(widths[widths > 0], b"," in data)
    return TensorSet.of("text", [Entry(path.stem, path, array.view, named=False, precision=precision, adapt=adapt)])


def as_tensors(path: Path, pieces: Sequence[Piece], kind: str) -> TensorSet:
    if not pieces:
        raise InputError("it holds no tensors: no table, array or row of numbers was found")
    check_one_side(pieces)
    entries = [_entry(path, each, place, len(pieces)) for place, each in enumerate(pieces)]
    if repeated := [name for name, uses in Counter(each.name for each in entries).items() if uses > 1]:
        raise InputError(f"it has several tensors named {some(repeated)}; keep one of each")
    if len(pieces) > 1:
        return TensorSet.of(kind, entries, [f"{path}: took {some(entry.name for entry in entries)}"])
    (piece,) = pieces
    lines = f"line {piece.first}" if piece.first == piece.last else f"lines {piece.first} to {piece.last}"
    shape = f" as {format_shape(piece.shape)}" if piece.shape and len(piece.shape) > 1 else ""
    taken = f"took {plural(len(piece.words), 'value')}{shape}"
    taken += f" from {lines}" * bool(piece.first) + f", after {piece.label.name!r}" * bool(piece.label.name)
    remarks = [*piece.remarks, *["read them as hexadecimal bytes"] * entries[0].untyped]
    return TensorSet.of(kind, entries, [f"{path}: {'; '.join([taken, *dict.fromkeys(remarks)])}"])


def _entry(path: Path, piece: Piece, place: int, count: int) -> Entry:
    """The only tensor of a file is not `named`: its label is more often a word such as "output" than a name."""
    label, words, keys, headings = piece.label, piece.words, piece.keys, piece.headings
    name, named = label.name or (f"{path.stem}[{place}]" if count > 1 else path.stem), bool(label.name) and count > 1
    index = place if label.is_call and not label.name and count > 1 else None
    entry = partial(Entry, name, path, named=named, index=index, is_loose=True, keys=keys, headings=headings)
    text = " ".join(words)
    if label.element and (octal := re.search(r"(?<![\w.+-])-?0\d+(?![\w.])", text)):
        raise error_at(piece.first, f"C reads {octal[0][:20]} as octal; remove the leading zeros")
    if "x" in text.lower():
        if (units := hexadecimal.as_units(words, label.element)) is not None:
            raw, for_input = units.view(np.uint8), partial(hexadecimal.for_input, units.dtype)
            return entry(raw.view, untyped=True, spelled_bytes=raw.size, adapt=for_input)
        text = " ".join(hexadecimal.as_decimal(word, label.element) for word in words)
    elif all(len(word) == 2 for word in words) and re.search(r"\b0\d", text) and re.search(r"\b[1-9]\d", text):
        raise error_at(piece.first, "its numbers may be decimal or hexadecimal; write 0x before each, or no leading 0")
    data = (_C_SUFFIX.sub("", text) if re.search("[fFuUlL]", text) else text).encode()
    values, scan = numbers.scan(data, 0, len(words))
    if scan.count != len(words):
        raise error_at(piece.first, "one of its numbers is too long")
    array = numbers.typed(data, 0, values, scan).reshape(-1 if piece.shape is None else piece.shape)
    adapt = from_lines(np.array(piece.widths), piece.has_commas) if piece.shape is None else None
    return entry(array.view, precision=numbers.precision_of([scan]), adapt=adapt)
