"""Any text file of tensors: JSON, calibration text, or loose text."""

from __future__ import annotations

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

from mslite_tool.errors import InputError
from mslite_tool.files import read_text
from mslite_tool.tensorio.calibration import Likelihood, likelihood, parse_calibration
from mslite_tool.tensorio.loose import as_tensors, read_loose
from mslite_tool.tensorio.loose.json_arrays import json_pieces
from mslite_tool.tensorio.loose.words import STRAY, UNDECODED
from mslite_tool.tensorio.polygraphy import polygraphy_tensors
from mslite_tool.tensorio.tensor_set import TensorSet

_CONTROL = re.compile(f"[\1-\x08\x0e-\x19{UNDECODED}]")
_NUMBER = re.compile(r"(?<![A-Za-z_\d])\d")
_LAST_NUMBER = re.compile(r"\d[ ,;\]})]*$")
_BURST = 8  # bytes; a line with so many that are not text is noise, and its digits are chance
_WIDE_DIGITS = re.compile(r"\0[\d.]\0+[\d.,\s]\0")
_RECORD = re.compile(r'\s*(?:\{".*\}\s*)?')
_MOSTLY_BINARY = 0.2  # random bytes have 0.5; a serial line's noise at boot is a small part of its log


def read_text_file(path: Path) -> TensorSet:
    """A serial line's noise and a heading in a legacy encoding are passed over, as long as no value depends on them."""
    text = read_text(path, "surrogateescape")
    if len(_CONTROL.findall(head := text[:4096])) > _MOSTLY_BINARY * len(head) and not re.search(r"\d\s*\n", head):
        raise InputError("it is not text; if it is raw bytes, name it .bin")
    if _WIDE_DIGITS.search(head):
        raise InputError(
            "it has zero bytes between its digits, as UTF-16 without a byte order mark has; save it as UTF-8"
        )
    _check_stray_bytes(text)
    found = _read_json(path, text) or _read_lines(path, text)
    if damaged := next(filter(STRAY.search, (name for name, each in found.entries.items() if each.named)), None):
        raise InputError(f"the name {damaged!r} is not UTF-8 text; save the file as UTF-8")
    return found


def _check_stray_bytes(text: str) -> None:
    """The readers skip a line that they cannot parse, so one stray byte would lose a row of values."""
    lines = ["", *re.split(r"\r*\n|\r", text), ""] if not text.isascii() and STRAY.search(text) else []
    for number, line in enumerate(lines):
        if not STRAY.search(line):
            continue
        has_values = (_LAST_NUMBER if len(_CONTROL.findall(line)) >= _BURST else _NUMBER).search(line)
        if has_values or (_LAST_NUMBER.search(lines[number - 1]) and _LAST_NUMBER.search(lines[number + 1])):
            raise InputError(
                f"line {number} has bytes that are not UTF-8 text among its numbers; "
                "save the file as UTF-8, or delete the line if it is noise"
            )


def _read_json(path: Path, text: str) -> TensorSet | None:
    """What is nearly JSON, such as a list on each line or a Python dictionary, is left to the loose reader."""
    if not re.match(r"\s*[\[{]", text) and path.suffix.lower() != ".json":
        return None
    if len(records := text.split("\n")) > 1 and all(_RECORD.fullmatch(each) for each in records):  # JSON Lines
        text = f"[{','.join(filter(str.strip, records))}]" if len(list(filter(str.strip, records))) > 1 else text
    try:
        content = json.loads(text, parse_int=str, parse_float=str, parse_constant=str, object_pairs_hook=_object)
    except json.JSONDecodeError as error:
        if text.count("{") > text.count("}") or '"polygraphy_class"' in text:
            raise InputError(f"the JSON is damaged or cut short ({error})") from None
        return None
    return polygraphy_tensors(path, content) or as_tensors(path, json_pieces(content), "JSON")


def _read_lines(path: Path, text: str) -> TensorSet:
    """A line such as `ids 101 102 0` reads as a heading too, so a file is calibration text only if all of it fits."""
    data = text.encode(errors="replace")
    data = data if b"\n" in data else data.replace(b"\r", b"\n")
    if (chance := likelihood(data)) is Likelihood.NONE:
        return read_loose(path, text)
    try:
        return parse_calibration(path, data)
    except InputError as error:
        if chance is Likelihood.SURE:
            raise
        as_calibration = error
    try:
        return read_loose(path, text)
    except InputError as error:
        raise as_calibration if chance is Likelihood.LIKELY else error from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON's readers keep the last of two equal keys, and say nothing."""
    if repeated := [key for key, uses in Counter(key for key, _ in pairs).items() if uses > 1]:
        raise InputError(f"an object has the key {repeated[0]!r} twice; keep one")
    return dict(pairs)
