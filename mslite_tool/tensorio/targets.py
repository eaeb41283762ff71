"""Labels that are no classes: numbers, masks, tokens or texts, from a table or from a folder with a file for each."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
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
_FILE_NAME = re.compile(r"\S*\w\.[A-Za-z]\w{1,3}(\s|$)")
_TITLES = ("label", "labels", "target", "text", "transcript", "transcription", "sentence")
_INDEX_TITLES = ("", "id", "index", "unnamed: 0")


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


def targets_in_text(text: str, samples: Sequence[str]) -> tuple[Sequence[Any], bool]:
    """From JSON, a table, or lines that may start with a sample's name; and whether names told whose each is."""
    if re.match(r"\s*[\[{]", text):
        content = json.loads(text)
        if not isinstance(content, dict):
            return content, False
        if (places := _places(list(content), samples)) is None:
            raise InputError(f"its keys name none of the samples, which are {some(samples)}")
        return [list(content.values())[place] for place in places], True
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    for delimiter in "\t;,|":
        rows = [cells for _, cells in delimited_rows(text, delimiter)]
        if len(rows) > 1 and len({len(each) for each in rows}) == 1 < len(rows[0]):
            return _in_table(rows, delimiter, samples)
    for delimiter in "\t;,| ":
        keys, rests = zip(*(line.partition(delimiter)[::2] for line in lines), strict=True)
        if all(rests[1:] or rests) and (places := _places(keys, samples)):
            return _values([_unquoted(rests[place]) for place in places]), True
    return _in_table([[_unquoted(line)] for line in lines], "", samples)


def _in_table(rows: list[list[str]], delimiter: str, samples: Sequence[str]) -> tuple[Sequence[Any], bool]:
    columns = [list(each) for each in zip(*rows, strict=True)]
    keyed = ((at, _places(each, samples)) for at, each in enumerate(columns) if delimiter)
    key, places = next((each for each in keyed if each[1]), (None, None))
    if key is None and any(all(map(_FILE_NAME.match, each[-2:])) for each in columns):
        raise InputError(f"its rows name none of the samples, which are {some(samples)}")
    is_worded = any(not _is_numeric(each[:1]) and _is_numeric(each[1:]) for each in columns)
    counts = [str(at) for at in range(len(columns))]  # as pandas heads columns that have no names
    is_counted = rows[0] in (counts, ["", *counts[:-1]]) and not all(map(str.isdecimal, rows[-1]))
    has_heading = 0 not in places if places else is_worded or is_counted or len(rows) == len(samples) + 1
    titles = [each.casefold() if has_heading else "?" for each in rows[0]]
    cells = [[each[place] for place in places or range(has_heading, len(rows))] for each in columns]
    kept = [at for at, each in enumerate(cells) if at != key and any(each) and titles[at] not in _INDEX_TITLES]
    kept = [at for at in kept if titles[at] in _TITLES] or kept
    are_numbers = [_is_numeric(cells[at]) for at in kept]
    if not kept or (len(kept) == 1 and not all(cells[kept[0]])):
        raise InputError("it has no label for some samples")
    if len(kept) > 1 and not all(are_numbers) and (has_heading or any(are_numbers)):
        raise InputError("its columns are not all of numbers; call the right one `label`, or take the others out")
    if len(kept) > 1 and all(are_numbers):
        return list(np.array([list(map(_number, cells[at])) for at in kept]).T), key is not None
    return _values(
        [f"{delimiter} ".join(row) for row in zip(*(cells[at] for at in kept), strict=True)]
    ), key is not None


def _places(keys: Sequence[str], samples: Sequence[str]) -> list[int] | None:
    """Each sample's place among the keys; None if they name none, or are mere numbers."""
    matches = named_after(samples, [each.strip('"') for each in keys], exactly=True)
    if not any(matches) or (_is_numeric(keys) and (len(samples) == 1 or not all(matches))):
        return None
    if unsure := [name for name, each in zip(samples, matches, strict=True) if len(each) != 1]:
        raise InputError(f"it has no label, or several, for {some(unsure)}")
    return [next(iter(each)) for each in matches]


def _unquoted(text: str) -> str:
    rows = delimited_rows(text, "\0") if re.fullmatch(r'\s*".*"\s*', text) else []
    return rows[0][1][0] if rows else text.strip()


def _is_numeric(cells: Sequence[str]) -> bool:
    """Whether most are numbers, or rows of them."""
    rows = (re.findall(_CELL, each) for each in cells)
    return 2 * sum(bool(row) and all(map(is_number, row)) for row in rows) > len(cells)


def _number(cell: str) -> float:
    """An empty cell is no target."""
    try:
        return float(cell.replace(",", ".") or "nan")
    except ValueError:
        raise InputError(f"the label {cell[:60]!r} is no number, as the others are") from None


def _values(texts: Sequence[str]) -> list[Any]:
    """Arrays if they are numbers, and else the texts. Only a text starts with a zero."""
    if not _is_numeric(texts) or any(re.fullmatch(r"0\d+", each) for each in texts):
        return list(texts)
    are_single = all(re.fullmatch(r"-?\d*,?\d*", each) for each in texts)  # with decimal commas
    return [np.array([_number(x) for x in ([each] if are_single else re.findall(_CELL, each))]) for each in texts]
