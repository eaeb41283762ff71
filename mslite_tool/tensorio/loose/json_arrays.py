"""Arrays in JSON: nested lists, alone or under names, or flat beside their shape."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import filterfalse
from typing import Any

from mslite_tool.errors import InputError
from mslite_tool.tensorio.loose.piece import Label, Piece, flattened
from mslite_tool.tensorio.loose.words import NAMING, counts, is_number, row_keys

_Path = tuple[str, ...]
_STEP = "\0"  # It parts the keys of a path, since they may hold slashes.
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
        where = f"in {'/'.join(path)!r}, " if path else ""
        items, shape = flattened(item, where)
        words = list(map(_word, items))
        if (other := next(filterfalse(is_number, words), None)) is not None:
            raise InputError(f"{where}{other[:60]!r} is not a number")
        yield Piece(0, 0, Label(_STEP.join(path)), words, shape)


def _object(item: dict[str, Any], path: _Path) -> Iterator[Piece]:
    data, shape = (next((item[key] for key in keys if key in item), None) for keys in (_DATA, _SHAPE))
    if counts(list(item), 0) and (isinstance(item["0"], dict) or is_number(_word(item["0"]))):
        raise InputError('its numbered keys may be rows or columns; save a list, as pandas does with orient="values"')
    if isinstance(data, list | dict) and (isinstance(shape, list) or item.keys() & {"name", "columns"}):
        for piece in _pieces(data, (*path, str(item["name"])) if "name" in item else path):
            if isinstance(shape, list):
                piece.shape = None
                piece.settle_shape(tuple(int(_word(each).removesuffix(".0")) for each in shape))
            yield _keyed(piece, _lists_of_names(item, "index"))
    elif _is_table(item):
        rows = _pieces([list(each.values()) for each in item.values()], path)
        yield from (replace(each, keys=(tuple(item),), headings=tuple(next(iter(item.values())))) for each in rows)
    else:
        names = _lists_of_names(item)
        for key, value in item.items():
            yield from () if key in names else (_keyed(each, names) for each in _pieces(value, (*path, key)))


def _is_table(item: dict[str, Any]) -> bool:
    """Objects of numbers under the same keys, as pandas saves a table by its rows or by its columns."""
    if len(item) < 2 or not all(isinstance(each, dict) and len(each) > 1 for each in item.values()):
        return False
    are_numbers = all(isinstance(cell, str) and is_number(cell) for row in item.values() for cell in row.values())
    return are_numbers and len(set(map(tuple, item.values()))) == 1


def _lists_of_names(item: dict[str, Any], *also: str) -> dict[str, Sequence[str]]:
    """Lists such as `"files": ["a.png", "b.png"]` may name the rows of the arrays beside it."""
    return {
        key: value
        for key, value in item.items()
        if isinstance(value, list) and value and all(isinstance(each, str) for each in value)
        if key in also or (NAMING.fullmatch(key.removesuffix("s")) and not _has_number(value))
    }


def _keyed(piece: Piece, columns: dict[str, Sequence[str]]) -> Piece:
    fitting = [
        (key.removesuffix("s"), cells) for key, cells in columns.items() if (len(cells),) == (piece.shape or ())[:1]
    ]
    return replace(piece, keys=row_keys(fitting)) if fitting else piece


def _records(items: list[dict[str, Any]], path: _Path) -> Iterator[Piece]:
    """Objects with the same keys are samples, or the rows of a table."""
    order = {key: place for place, key in enumerate(items[0])}
    found = [list(_object(_features(each, order), path)) for each in items]
    forms = {tuple((piece.label.name, piece.shape) for piece in pieces) for pieces in found}
    are_rows = not any(piece.shape for pieces in found for piece in pieces)
    others = (key for key, value in items[0].items() if isinstance(value, str) and not _is_feature(key, value))
    keys = row_keys((key, [str(each.get(key, "")) for each in items]) for key in others)
    if are_rows and len(forms) > 1:
        raise InputError("its records do not all have a number under the same keys")
    if len(forms) > 1 or (len(found) == 1 and not are_rows):
        repeats = len({piece.label.name for pieces in found for piece in pieces}) < sum(map(len, found))
        for place, pieces in enumerate(found):
            name = f"{keys[0][place]}{_STEP}" if keys and repeats else ""
            yield from (replace(piece, label=Label(name + piece.label.name)) for piece in pieces)
    elif found[0] and are_rows:
        words = [piece.words[0] for pieces in found for piece in pieces]
        yield Piece(0, 0, Label(_STEP.join(path)), words, (len(found), len(found[0])), keys=keys)
    else:
        for column in zip(*found, strict=True):
            words = [word for piece in column for word in piece.words]
            yield replace(column[0], words=words, shape=(len(column), *(column[0].shape or ())), keys=keys)


def _features(record: dict[str, Any], order: dict[str, int]) -> dict[str, Any]:
    """The record in `order`, without what only numbers or labels it. A tensor's name stays with its data."""
    is_tensor = any(isinstance(record.get(key), list | dict) for key in _DATA)
    keys = [key for key, value in record.items() if _is_feature(key, value) or (key == "name" and is_tensor)]
    keys = keys or [key for key in record if not NAMING.fullmatch(key)] or list(record)
    return {key: record[key] for key in sorted(keys, key=lambda key: order.get(key, len(order)))}


def _is_feature(key: str, value: Any) -> bool:
    if isinstance(value, str) and (not is_number(_word(value)) or NAMING.fullmatch(key)):
        return False
    return key.lower() not in _NO_FEATURES


def _word(item: Any) -> str:
    return "null" if item is None else str(item).strip()


def _has_number(item: Any) -> bool:
    """JavaScript writes NaN as null."""
    return any(each is None or _has_number(each) for each in item) if isinstance(item, list) else is_number(_word(item))
