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
_GUTTER = re.compile(r"  +\|.*$")  # It shows the same bytes as characters.
_TAIL = re.compile(r"((?:.*[:=\]] *)?) *([0-9a-fA-F]+(?:(?:, *| +)[0-9a-fA-F]+)*)[ ,]*")
_UNBROKEN = re.compile(rf"\s*(?:(?:{_PAIR}){{4,}}\s+)*(?:{_PAIR})+\s*")
_SIGN_EXTENDED = 0xFFFFFF80  # This is the least that %x makes of a negative int8.
# These are the bits of C's types. Hexadecimal words in an array of floats are numbers too.
_BITS = {r"int8|\bsigned char": 8, r"[ts]16|short": 16, r"[tsu]64|long|float|double": 64, r"[ts]32|\bint\b": 32}


def with_prefixes(lines: list[str]) -> list[str]:
    """The lines, with `0x` before each hexadecimal word that lacks it, and without a dump's offsets."""
    whole = "\n".join(lines)
    if _UNBROKEN.fullmatch(whole) and max(map(len, whole.split())) > 8 and not all(map(is_number, whole.split())):
        return [_prefixed(re.findall(_PAIR, line)) for line in lines]
    lines = _without_offsets(lines)
    tails = [_TAIL.fullmatch(_GUTTER.sub("", line)) for line in lines]
    rows = [re.split("[ ,]+", tail[2]) if tail else [] for tail in tails]
    if not (sure := [at for at, row in enumerate(rows) if _is_surely_hexadecimal(row)]):
        return lines
    if wide := [at for at in sure if max(map(len, rows[at])) > 2]:
        raise error_at(wide[0] + 1, "its words seem to be hexadecimal; write 0x before each, or delete the line")
    found = list(lines)
    for at, (tail, row) in enumerate(zip(tails, rows, strict=True)):
        if tail and max(map(len, row)) <= 2 and (len(row) > 1 or (at and "0x" in found[at - 1] and not tail[1])):
            found[at] = f"{tail[1]} {_prefixed(row)}"
    return found


def _is_surely_hexadecimal(row: list[str]) -> bool:
    """A heading such as `a,b,c` or `f0,f1,f2` is not. A negative int8 may have been printed as ffffff80."""
    if len(row) < 3 or not ((widths := set(map(len, row))) <= {1, 2, 8} or widths == {4}):
        return False
    lettered = [at for at, word in enumerate(row) if len(word) > 1 and not re.fullmatch(r"\d+(e\d\d)?", word)]
    is_lettered = bool(lettered) and (lettered[-1] > 0 or widths == {2} or 8 in widths)
    return is_lettered and any(word[0].isdigit() for word in row)


def _without_offsets(lines: list[str]) -> list[str]:
    """Keeps only the bytes of what xxd, hexdump -C or od -t x1 print. The offsets must account for all of them."""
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


def as_units(words: Sequence[str], element: str) -> Array | None:
    """The words as raw units of a byte, or of the widest word's size. None if they are numbers.

    They are numbers in a C array of a wide signed `element`, or with six digits, since no type has three bytes.
    """
    words = [word.lower().rstrip("ul") for word in words]
    widths = {len(word) - 2 for word in words}
    if not all(word.startswith("0x") for word in words) or max(widths) in (5, 6) or _signed_bits(element) > 8:
        return None
    values = [int(word, 16) for word in words]
    if min(widths) <= 2 and all(value < 0x100 or _SIGN_EXTENDED <= value < 1 << 32 for value in values):
        return np.array([value & 0xFF for value in values], np.uint8)
    return np.array(values, f"<u{next((size for size in (2, 4) if max(widths) <= 2 * size), 8)}")


def as_decimal(word: str, element: str) -> str:
    """In a C array of signed integers, 0xFF... is negative."""
    if "x" not in word.lower():
        return word
    value, bits = int(word.rstrip("uUlL"), 16), _signed_bits(element)
    return str(value - (1 << bits) if bits and value >> (bits - 1) == 1 else value)


def _signed_bits(element: str) -> int:
    is_unsigned = re.search(r"u(?:int)?(?:8|16|32)|unsigned", element)
    return 0 if is_unsigned else next((bits for names, bits in _BITS.items() if re.search(names, element)), 0)


def for_input(unit: np.dtype[np.generic], data: Array, tensor: Tensor) -> tuple[Array, list[str]]:
    """Words of another width than the input's type are numbers, not its bytes."""
    if tensor.dtype is None or unit.itemsize in (1, tensor.dtype.itemsize):
        return data, []
    if is_float(tensor.dtype):
        raise InputError(f"its hexadecimal words of {unit.itemsize} bytes are not the bits of {tensor.dtype} values")
    return data.view(unit), []
