"""Labels that are no classes: numbers, masks, tokens or texts, from a table or from a folder with a file for each."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from mslite_tool.errors import InputError, blaming
from mslite_tool.files import read_text
from mslite_tool.tensorio.columns import delimited_rows
from mslite_tool.tensorio.loose.words import is_number
from mslite_tool.tensorio.picture_files import IMAGE_SUFFIXES, stored_pixels
from mslite_tool.tensorio.reading import TEXT_SUFFIXES, listing, read_tensors
from mslite_tool.tensorio.sample_names import named_after
from mslite_tool.text import some

_CELL = r"[^\s,;\[\]]+"
_FILE_NAME = re.compile(r"\S*\w\.[A-Za-z]\w{1,3}\b[\"']?[\s,;|]")


def targets_in_folder(folder: Path, samples: Sequence[str]) -> list[Any]:
    files = [each for each in listing(folder) if each.is_file()]
    matches = named_after(samples, [each.name for each in files])
    if unsure := [name for name, each in zip(samples, matches, strict=True) if len(each) != 1]:
        raise InputError(f"{folder} has no file, or several, with the name of {some(unsure)}")
    return [_in_file(files[next(iter(each))]) for each in matches]


def _in_file(path: Path) -> Any:
    with blaming(str(path), InputError):
        if path.suffix.lower() in IMAGE_SUFFIXES:
            pixels = stored_pixels(path)
            is_grey = pixels.ndim == 3 and pixels.shape[-1] > 2 and (pixels[..., :3] == pixels[..., :1]).all()
            return pixels[..., 0] if is_grey and (pixels[..., 3:] == 255).all() else pixels
        if path.suffix.lower() in TEXT_SUFFIXES:
            text = read_text(path)
            return json.loads(text) if path.suffix.lower() == ".json" else _values([text.strip()])[0]
    stored = read_tensors(path)
    return dict(stored) if len(stored) > 1 else next(iter(stored.values()))


def targets_in_text(path: Path, text: str, samples: Sequence[str]) -> tuple[Sequence[Any], bool]:
    """The rest of each line after a sample's name, or else each line; and whether the names told."""
    if re.match(r"\s*[\[{]", text):
        content = json.loads(text)
        named = _by_name(list(content.items()), samples) if isinstance(content, dict) else None
        if named is None and isinstance(content, dict):
            raise InputError(f"its keys name none of the samples, which are {some(samples)}")
        return named or content, named is not None
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    for delimiter in "\t;,| ":
        rows = [(key.strip('"'), rest) for key, _, rest in (line.partition(delimiter) for line in lines)]
        if not any(is_number(key) for key, _ in rows) and (named := _by_name(rows, samples)):
            return _values([_unquoted(each) for each in named]), True
    if all(_FILE_NAME.match(line) for line in lines[-2:]):
        raise InputError(f"its rows name none of the samples, which are {some(samples)}")
    if not isinstance(_values(lines[1:][-2:] or lines)[0], str) and not any("[" in line for line in lines):
        with suppress(InputError):  # a table of numbers, with all the headings and indices that one may have
            if len(tables := list(read_tensors(path).values())) == 1 and len(tables[0]) >= len(lines) - 1:
                count = next((n for n in (len(lines), len(lines) - 1) if not tables[0].size % n), 0)
                return list(tables[0].reshape(count or len(tables[0]), -1) if tables[0].ndim < 2 else tables[0]), False
    has_heading = len(lines) == len(samples) + 1 and not all(map(is_number, re.findall(_CELL, lines[0])))
    return _values([_unquoted(each) for each in lines[has_heading:]]), False


def _by_name(rows: Sequence[tuple[str, Any]], samples: Sequence[str]) -> list[Any] | None:
    matches = named_after(samples, [key for key, _ in rows], exactly=True)
    if not any(matches):
        return None
    if unsure := [name for name, each in zip(samples, matches, strict=True) if len(each) != 1]:
        raise InputError(f"it has no label, or several, for {some(unsure)}")
    return [rows[next(iter(each))][1] for each in matches]


def _unquoted(text: str) -> str:
    rows = delimited_rows(text, "\0") if re.fullmatch(r'\s*".*"\s*', text) else []
    return rows[0][1][0] if rows else text.strip()


def _values(texts: Sequence[str]) -> list[Any]:
    """Arrays if all are numbers, and else the texts."""
    rows = [re.findall(_CELL, each) for each in texts]
    if any(re.fullmatch(r"0\d+", each) for each in texts):  # only a text starts with a zero
        return list(texts)
    are_numbers = [bool(row) and all(map(is_number, row)) for row in rows]
    if not all(are_numbers) and 2 * sum(are_numbers) > len(rows):
        raise InputError(f"the label {texts[are_numbers.index(False)][:60]!r} is no number, as the others are")
    return [np.array(row, float) for row in rows] if all(are_numbers) else list(texts)
