"""Hexadecimal text: the bytes of a tensor, not its values."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from mslite_tool.errors import InputError
from mslite_tool.graph import Array, Tensor, is_float
from mslite_tool.tensorio.loose.words import error_at, is_number

_PAIR = "[0-9a-fA-F]{2}"
_XXD = re.compile(rf"([0-9a-f]{{7,8}}): ((?:{_PAIR}){{1,4}}(?: (?:{_PAIR}){{1,4}})*)(?:  .*| ?)")
_HEXDUMP = re.compile(rf"(?:0x)?([0-9a-fA-F]{{4,16}}):? +({_PAIR}(?: {{1,2}}{_PAIR})*)(?: +[|>].*| *)")
_GUTTER = re.compile(r"  +\|.*$")  # the same bytes as characters
_TAIL = re.compile(r"((?:.*[:=\]] *)?) *([0-9a-fA-F]+(?:(?:, *| +)[0-9a-fA-F]+)*)[ ,]*")
_UNBROKEN = re.compile(rf"\s*(?:(?:{_PAIR}){{4,}}\s+)*(?:{_PAIR})+\s*")
_SIGN_EXTENDED = 0xFFFFFF80  # the least that %x makes of a negative int8


def with_prefixes(lines: list[str]) -> list[str]:
    """The lines, with `0x` before each hexadecimal word that lacks it, and without a dump's offsets."""
    whole = "\n".join(lines)
    if _UNBROKEN.fullmatch(whole) and max(map(len, whole.split())) > 8 and not all(map(is_number, whole.split())):
        return [_prefixed(re.findall(_PAIR, line)) for line in lines]
    lines = _without_offsets(lines)
    tails = [_TAIL.fullmatch(_GUTTER.sub("", line)) for line in lines]
    rows = [re.split("[ ,]+", tail[2]) if tail else [] for tail in tails]
    if not (width := next((width for row in rows if (width := _telling_width(row))), 0)):
        return lines
    found: list[str] = []
    for line, tail, row in zip(lines, tails, rows, strict=True):
        continues = bool(found) and "0x" in found[-1] and bool(tail) and not (tail and tail[1])
        is_hex = (len(row) > 1 or continues) and max(map(_width, row), default=99) <= width
        found.append(f"{tail[1]} {_prefixed(row)}" if tail and is_hex else line)
    return found


def _width(word: str) -> int:
    return len(word) - 6 * (len(word) == 8 and int(word, 16) >= _SIGN_EXTENDED)


def _telling_width(row: list[str]) -> int:
    """The width of its words, if the row is surely hexadecimal and no heading such as `a,b,c` or `f0,f1,f2`."""
    widths = set(map(_width, row))
    if len(row) < 3 or not (widths <= {1, 2} or {len(word) for word in row} in ({4}, {8})):
        return 0
    lettered = [at for at, word in enumerate(row) if len(word) > 1 and not re.fullmatch(r"\d+(e\d\d)?", word)]
    is_sure = lettered and (lettered[-1] > 0 or widths == {2}) and any(word[0].isdigit() for word in row)
    return (2 if widths <= {1, 2} else len(row[0])) if is_sure else 0


def _without_offsets(lines: list[str]) -> list[str]:
    """Of xxd, hexdump -C and od -t x1. The offsets must account for every byte."""
    rows = {at: row for at, line in enumerate(lines) if (row := _XXD.fullmatch(line) or _HEXDUMP.fullmatch(line))}
    offsets = [row[1] for row in rows.values()]
    if not rows or not (offsets[0].startswith("0000") or lines[min(rows)].startswith("0x")):
        return lines
    if wide := [at for at, row in rows.items() if re.search(f"(?:{_PAIR}){{3}}", row[2])]:
        raise error_at(wide[0] + 1, "its groups of bytes may be in either order; make the dump with plain xxd")
    data = {at: re.findall(_PAIR, row[2]) for at, row in rows.items()}
    base = 8 if offsets[1:2] == ["0000020"] and len(data[min(data)]) == 16 else 16
    found, expected = list(lines), int(offsets[0], base)
    for at, line in enumerate(lines):
        is_end = at == max(rows) + 1 and re.fullmatch("[0-9a-f]{6,8}", line)
        if at in rows or is_end or line == "*":
            if line == "*" or int(rows[at][1] if at in rows else line, base) != expected:
                raise error_at(at + 1, "the dump leaves out lines here; hexdump and od need -v to print them all")
            found[at], expected = _prefixed(data.get(at, [])), expected + len(data.get(at, []))
    return found


def _prefixed(words: Sequence[str]) -> str:
    return " ".join(f"0x{word}" for word in words)


def is_hexadecimal(word: str) -> bool:
    return word.lstrip("+-")[:2] in ("0x", "0X")


def are_bits(words: Sequence[str]) -> bool:
    """No type has three bytes: words of six digits are numbers, such as Edge Impulse's packed colours."""
    return all(is_hexadecimal(word) and word[0] == "0" for word in words) and max(map(len, words)) not in (7, 8)


def integer(word: str) -> int:
    return int(word.rstrip("uUlL"), 16 if is_hexadecimal(word) else 10)


def as_units(words: Sequence[str]) -> Array:
    """Each word is one byte, or as many, little-endian, as the widest word has."""
    values, widths = list(map(integer, words)), {len(word.rstrip("uUlL")) - 2 for word in words}
    if min(widths) <= 2 and all(value < 0x100 or _SIGN_EXTENDED <= value < 1 << 32 for value in values):
        return np.array([value & 0xFF for value in values], np.uint8)
    size = next((size for size in (2, 4) if max(widths) <= 2 * size), 8)
    return np.array(values, f"<u{size}")


def for_input(unit: np.dtype[np.generic], data: Array, tensor: Tensor) -> tuple[Array, list[str]]:
    """Words of another width than the input's type are numbers, not its bytes."""
    if tensor.dtype is None or unit.itemsize in (1, tensor.dtype.itemsize):
        return data, []
    if is_float(tensor.dtype):
        raise InputError(f"its hexadecimal words of {unit.itemsize} bytes are not the bits of {tensor.dtype} values")
    return data.view(unit), []
