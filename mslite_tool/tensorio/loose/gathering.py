"""Joins the pieces that belong to one tensor, and sets aside those that are none."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate, groupby, pairwise, product

from mslite_tool.errors import InputError
from mslite_tool.tensorio.loose.piece import MOST_EXTENTS, Label, Piece
from mslite_tool.tensorio.loose.words import FILE_NAME, check_numbers, error_at, is_number, row_keys
from mslite_tool.text import format_shape

_VARYING = re.compile(r"(?<![\w.:/])\d[\d.:]*(?:[mun]?s)?(?![\w/])")  # It is a time or a counter in a label.
_LAYER = re.compile(r"\b(?:layer|node|op|tensor)$", re.IGNORECASE)  # `layer 3` is a name, not a row.
_PROBABILITY_SLACK = 0.02  # An int8 softmax is off by 1/256 in each of a few classes.


def gather(pieces: Sequence[Piece]) -> list[Piece]:
    """The tensors, in the order of the text."""
    groups: dict[object, list[Piece]] = {}
    pieces = sorted(pieces, key=lambda each: each.first)
    for place, piece in enumerate([a for a, b in pairwise(pieces) if not _is_shape_of(a, b)] + pieces[-1:]):
        piece.settle_shape(piece.label.shape)
        label = piece.label = _with_index(piece)
        is_item = label.is_call and not label.name  # It is in a list of arrays, such as ONNX Runtime returns.
        key = place if is_item else (_family(label.name), len(label.subscript), piece.is_aside and not label.subscript)
        groups.setdefault(key, []).append(piece)
    found = sorted((each for group in groups.values() for each in _joined(group)), key=lambda each: each.first)
    found = [each for each in found if each.words and is_number(each.words[0])]
    lists = [each for each in found if len(each.words) > 1 and not each.label.is_about_tensors]
    tensors = [each for each in found if not _is_aside(each)]
    if all(len(each.words) == 1 for each in tensors):  # An anomaly score may stand below the classes' scores.
        tensors = _class_scores([each for each in found if _is_aside(each)]) + tensors
    return tensors or lists or found


def _is_shape_of(piece: Piece, following: Piece) -> bool:
    """`[1, 10]` just before ten values is their shape."""
    if piece.shape != (len(piece.words),) or following.first > piece.last + 1 or following.label.name:
        return False
    are_extents = all(re.fullmatch(r"\d{1,9}", each) for each in piece.words)
    return are_extents and math.prod(map(int, piece.words[:MOST_EXTENTS])) == len(following.words) > len(piece.words)


@lru_cache(maxsize=64)
def _family(name: str) -> str:
    """What the labels of one tensor's pieces have in common."""
    return name if _names_a_file(name) else _VARYING.sub("#", name)


def _names_a_file(name: str) -> bool:
    return any(map(FILE_NAME.fullmatch, name.split("/")))


def _with_index(piece: Piece) -> Label:
    """Before one number, `out_3` counts as `out[3]`. Before several, `layer 3` is a name."""
    label = piece.label
    if label.subscript and len(piece.words) > 1 and _LAYER.search(label.name):
        return _unindexed(label)
    if not label.subscript and len(piece.words) == 1 and (parts := re.fullmatch(r"(.*\D)(\d{1,18})", label.name)):
        return label._replace(name=parts[1], subscript=(int(parts[2]),))
    return label


def _unindexed(label: Label) -> Label:
    space = "" if label.name.endswith("_") else " "
    return label._replace(name=f"{label.name}{space}{','.join(map(str, label.subscript))}".strip(), subscript=())


def _is_aside(piece: Piece) -> bool:
    label = piece.label
    is_figure = len(piece.words) == 1 and bool(label.name) and not label.is_result and not piece.shape
    return piece.is_aside or label.is_about_tensors or is_figure


def _joined(group: list[Piece]) -> list[Piece]:
    if not group[0].label.subscript:
        return _repeats(group)
    if not any(is_number(each.words[0]) for each in group if each.words):
        return []
    runs: list[list[Piece]] = []
    for piece in group:
        if not runs or piece.label.subscript == runs[-1][0].label.subscript:
            runs.append([])
        runs[-1].append(piece)
    found = [list(_indexed(run)) for run in runs]
    pieces = [piece for each in found for piece in each]
    return _repeats(pieces) if len(pieces) == len(runs) else pieces


def _indexed(run: list[Piece]) -> Iterator[Piece]:
    """`out[0] = ...` and the lines after it. The index counts values, rows, or the values before the row."""
    first, indices, widths = run[0], [each.label.subscript for each in run], [len(each.words) for each in run]
    start = indices[0][0] if indices[0][0] == 1 else 0
    counts = [index[-1] - start for index in indices]
    is_wrapped = len(indices[0]) == 1 and counts == list(accumulate(widths[:-1], initial=0))
    is_ranking = any(a > b for a, b in pairwise(indices))
    if (len(run) == 1 and not is_wrapped) or is_ranking or (len(set(widths)) > 1 and not is_wrapped):
        yield from (replace(each, label=_unindexed(each.label), is_aside=len(each.words) == 1) for each in run)
        return
    extents = tuple(last - start + 1 for last in indices[-1])
    for piece in run:
        check_numbers(piece.words, piece.first)
    if not is_wrapped:
        ranges = (range(start, start + min(extent, len(run) + 1)) for extent in extents)
        for piece, index in zip(run, product(*ranges), strict=False):
            if piece.label.subscript != index:
                raise error_at(piece.first, f"the index {format_shape(index)} is missing before it")
    inner = first.shape or ((widths[0],) if widths[0] > 1 else ())
    shape = (sum(widths),) if is_wrapped else (*extents, *inner)
    words, label = [word for each in run for word in each.words], first.label._replace(subscript=())
    is_wrapping = len(shape) == 2 and not first.shape and widths[0] > 1
    shape_or_lines = (None, widths) if is_wrapping else (shape if len(words) > 1 else None, [])
    yield Piece(first.first, run[-1].last, label, words, *shape_or_lines)


def _repeats(group: list[Piece]) -> list[Piece]:
    """Pieces of one label are its lines, its samples, or one result that a loop printed again and again."""
    first, label = group[0], group[0].label
    if len(group) == 1:
        return group
    if label.element:
        raise error_at(group[1].first, f"{label.name!r} is defined twice; keep one")
    are_adjacent = all(b.first == a.last + 1 for a, b in pairwise(group))
    if all(each.words == first.words for each in group) and (label.is_result or (label.name and not are_adjacent)):
        return [replace(first, remarks=[*first.remarks, f"it is repeated {len(group):,} times"])]
    words = [word for each in group for word in each.words]
    joined = replace(first, last=group[-1].last, words=words, is_aside=all(map(_is_aside, group)), keys=())
    if len({(each.shape, len(each.words)) for each in group}) == 1 and (first.shape or not are_adjacent):
        shape = (len(group), *first.shape) if first.shape else None
        remarks = [*first.remarks, f"it comes in {len(group):,} parts"]
        columns = zip(*(each.label.cells for each in group), strict=False) if shape else ()
        keys = row_keys(("", cells) for cells in columns if len(set(cells)) > 1)
        return [replace(joined, shape=shape, widths=[len(first.words)] * len(group), remarks=remarks, keys=keys)]
    if are_adjacent and not any(each.shape for each in group):
        return [replace(joined, widths=[width for each in group for width in each.widths])]
    if label.name and not joined.is_aside and not label.is_about_tensors:
        sizes = f"{len(group[-1].words):,} values here and {len(first.words):,} on line {first.first}"
        raise error_at(group[-1].first, f"{label.name!r} has {sizes}; keep only the whole ones")
    return group


def _class_scores(asides: Sequence[Piece]) -> list[Piece]:
    """`yes: 0.9`, `no: 0.1` on lines that follow one another are one tensor, if they add up to 1."""
    figures = [each for each in asides if len(each.words) == 1 and re.fullmatch(r"[01]\.\d+", each.words[0])]
    runs = ([each for _, each in run] for _, run in groupby(enumerate(figures), lambda pair: pair[1].first - pair[0]))
    return [
        Piece(run[0].first, run[-1].last, Label("scores"), [each.words[0] for each in run], (len(run),))
        for run in runs
        if len(run) > 1 and math.isclose(sum(float(each.words[0]) for each in run), 1, abs_tol=_PROBABILITY_SLACK)
    ]


def check_one_side(tensors: Sequence[Piece]) -> None:
    """A test's log has the right answer beside the device's, and the right answer would always pass."""
    for twin in (each for each in tensors if each.label.is_expected and not _names_a_file(each.label.name)):
        for piece in tensors:
            if not piece.label.is_expected and (len(piece.words) == len(twin.words) or piece.label.is_result):
                raise InputError(
                    f"{twin.label.name!r} and {piece.label.name!r} seem to be two versions of one tensor; keep one"
                )
