"""Arrays in JSON: nested lists, alone or under names, or flat beside their shape."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from mslite_tool.errors import InputError
from mslite_tool.graph import Shape
from mslite_tool.tensorio.loose.piece import Label, Piece
from mslite_tool.tensorio.loose.words import is_number
from mslite_tool.text import format_shape

_Path = tuple[str, ...]
_STEP = "\0"  # between the keys of a path, which may hold slashes
_NO_FEATURES = ("id", "index", "label", "target", "class", "timestamp")
_DATA, _SHAPE = ("data", "values", "value"), ("shape", "dims")


def json_pieces(content: Any) -> list[Piece]:
    """`content` has its numbers as the strings that were written. A name is a key, or a path if that is shared."""
    pieces = list(_pieces(content, ()))
    uses = Counter(each.label.name.rpartition(_STEP)[2] for each in pieces)
    for piece in pieces:
        key = piece.label.name.rpartition(_STEP)[2]
        is_told = uses[key] == 1 and not (piece.label.is_expected and not Label(key).is_expected)
        piece.label = Label(key if is_told else piece.label.name.replace(_STEP, "/"))
    return [each for each in pieces if not each.label.is_about_tensors] or pieces


def _pieces(item: Any, path: _Path) -> Iterator[Piece]:
    if isinstance(item, dict):
        yield from _object(item, path)
    elif isinstance(item, list) and item and all(isinstance(each, dict) for each in item):
        yield from _records(item, path)
    elif _has_number(item):
        words: list[str] = []
        shape = _shape(item, words, "/".join(path))
        yield Piece(0, 0, Label(_STEP.join(path)), words, shape)


def _object(item: dict[str, Any], path: _Path) -> Iterator[Piece]:
    data, shape = (next((item[key] for key in keys if key in item), None) for keys in (_DATA, _SHAPE))
    if item and list(item) == [str(index) for index in range(len(item))]:  # as JavaScript writes a typed array
        if any(isinstance(each, dict) for each in item.values()):
            raise InputError('its numbered objects may be rows or columns; from pandas, save with orient="values"')
        yield from _pieces(list(item.values()), path)
    elif isinstance(data, list | dict) and (isinstance(shape, list) or item.keys() & {"name", "columns"}):
        for piece in _pieces(data, (*path, str(item["name"])) if "name" in item else path):
            stated = tuple(map(int, shape)) if isinstance(shape, list) else piece.shape or ()
            if math.prod(stated) != len(piece.words) or min(stated, default=0) < 0:
                raise InputError(f"the shape {format_shape(stated)} does not fit its {len(piece.words):,} values")
            yield replace(piece, shape=stated)
    else:
        for key, value in item.items():
            yield from _pieces(value, (*path, key))


def _records(items: list[dict[str, Any]], path: _Path) -> Iterator[Piece]:
    """Objects with the same keys are samples, or the rows of a table."""
    order = {key: place for place, key in enumerate(items[0])}
    found = [list(_object(_features(each, order), path)) for each in items]
    forms = {tuple((piece.label.name, piece.shape) for piece in pieces) for pieces in found}
    are_rows = not any(piece.shape for pieces in found for piece in pieces)
    if are_rows and len(forms) > 1:
        raise InputError("its records do not all have a number under the same keys")
    if len(forms) > 1 or (len(found) == 1 and not are_rows):
        yield from (piece for pieces in found for piece in pieces)
    elif found[0] and are_rows:
        words = [piece.words[0] for pieces in found for piece in pieces]
        yield Piece(0, 0, Label(_STEP.join(path)), words, (len(found), len(found[0])))
    else:
        for column in zip(*found, strict=True):
            words = [word for piece in column for word in piece.words]
            yield replace(column[0], words=words, shape=(len(column), *(column[0].shape or ())))


def _features(record: dict[str, Any], order: dict[str, int]) -> dict[str, Any]:
    """In `order`, and without what only names or labels the record."""
    keys = [key for key in record if key.lower() not in _NO_FEATURES] or list(record)
    return {key: record[key] for key in sorted(keys, key=lambda key: order.get(key, len(order)))}


def _word(item: Any) -> str:
    return "null" if item is None else str(item).strip()


def _has_number(item: Any) -> bool:
    """JavaScript writes NaN as null."""
    return any(each is None or _has_number(each) for each in item) if isinstance(item, list) else is_number(_word(item))


def _shape(item: Any, words: list[str], name: str) -> Shape:
    where = f"in {name!r}, " if name else ""
    if not isinstance(item, list):
        if not is_number(word := _word(item)):
            raise InputError(f"{where}{word[:60]!r} is not a number")
        words.append(word)
        return ()
    shapes = {_shape(each, words, name) for each in item}
    if len(shapes) > 1:
        raise InputError(f"{where}the rows differ in shape: {' and '.join(map(format_shape, sorted(shapes)[:2]))}")
    return (len(item), *next(iter(shapes), ()))
