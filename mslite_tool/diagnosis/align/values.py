"""Pair tensors whose names say nothing, by their order, shapes and values."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

import numpy as np

from mslite_tool.diagnosis.align.pairs import Match, Partners
from mslite_tool.diagnosis.align.sketches import CLOSE, RELATED, Sketches
from mslite_tool.graph import Array, Graph
from mslite_tool.quantisation.levels import quantised_form

# A pair scores a point for each digit that its values share, up to the five that float32 keeps through a model.
_MOST_DIGITS = 5
_SHAPE_SCORE = 0.2  # A matching shape scores a little, so that of two paths with no matching digits the longer wins.
_OUTPUT_SCORE = 1.0  # a reference is far likelier to hold an output than any other tensor
_STRETCH = 256  # The reference's tensors are aligned this many at a time, which keeps the work linear.


def our_candidates(sketches: Sketches) -> list[str]:
    graph = sketches.graph
    names = [name for name in sketches.ours if name not in graph.inputs]
    return [name for name in names if _is_lasting(graph, name)] if sketches.dump.other_model else names


def their_candidates(sketches: Sketches) -> list[str]:
    other, values = sketches.dump.other_model, sketches.dump.values
    names = [name for name in values if math.prod(values.shape(name)) and name not in sketches.copies]
    return [name for name in names if _is_lasting(other, name) and sketches.is_their_real(name)] if other else names


def _is_lasting(graph: Graph, name: str) -> bool:
    """Whether a conversion keeps the tensor. Weights and the float forms of quantised tensors come and go."""
    return not graph.is_constant(name) and (name in graph.outputs or quantised_form(graph, name) == name)


def by_values(sketches: Sketches, known: Mapping[str, tuple[str, Match]], has_names: bool) -> Partners:
    """New pairs, beside the `known` ones. `has_names` says that some of those were found by name."""
    taken = {theirs for theirs, _ in known.values()}
    if len(taken) == len(sketches.dump.values):
        return {}
    theirs = [name for name in their_candidates(sketches) if name not in taken]
    ours = [name for name in our_candidates(sketches) if name not in known]
    found: Partners = {}
    while ours and len(theirs) > _STRETCH:
        reach = max(2 * _STRETCH * len(ours) // len(theirs), 2 * _STRETCH)
        settled = set(theirs[: _STRETCH // 2])  # the path's end is not to be trusted
        part = _aligned(sketches, ours[:reach], theirs[:_STRETCH], has_names)
        found |= (kept := {name: pair for name, pair in part.items() if pair[0] in settled})
        ordered = [
            index for index, name in enumerate(ours[:reach]) if kept.get(name, ("", None))[1] is Match.ORDER_AND_VALUES
        ]
        ours = [name for name in ours[max(ordered, default=-1) + 1 :] if name not in kept]
        theirs = theirs[len(settled) :]
    return found | _aligned(sketches, ours, theirs, has_names) if ours and theirs else found


def _aligned(sketches: Sketches, ours: list[str], theirs: list[str], has_names: bool) -> Partners:
    """Pair by order and values. With `has_names`, the tensors left over are probably spares, so they must be close."""
    outputs, distances = sketches.graph.outputs, _distances(sketches, ours, theirs)
    scores = _SHAPE_SCORE - np.log10(np.clip(distances, 10.0**-_MOST_DIGITS, 1))
    scores += _OUTPUT_SCORE * np.array([name in outputs for name in ours])[:, None]
    path = _best_path(np.where(np.isfinite(distances), scores, -1))

    found = {i: (j, Match.ORDER_AND_VALUES) for i, j in path if distances[i, j] < (CLOSE if has_names else RELATED)}
    unordered = distances.copy()
    unordered[list(found)] = unordered[:, [j for j, _ in found.values()]] = np.inf
    for i, j in sorted(np.argwhere(unordered < CLOSE).tolist(), key=lambda at: distances[*at]):
        if unordered[i, j] < CLOSE:
            found[i] = j, Match.VALUES
            unordered[i] = unordered[:, j] = np.inf
    weak = [(i, j) for i, j in path if np.isfinite(unordered[i, j])]
    forced = set() if has_names else set(_forced(np.isfinite(unordered), weak))
    found |= {i: (j, Match.ORDER_AND_SHAPE) for i, j in weak if (i, j) in forced or ours[i] in outputs}
    return {ours[i]: (theirs[j], match) for i, (j, match) in found.items()}


def _distances(sketches: Sketches, ours: list[str], theirs: list[str]) -> Array:
    """Infinite where the shapes, or the kinds of number, rule a pair out."""
    shapes = dict.fromkeys(map(sketches.dump.values.shape, theirs))
    sizes = set(map(math.prod, shapes))
    groups: dict[object, list[int]] = {}
    for row, name in enumerate(ours):
        if math.prod(sketches.ours.shape(name)) in sizes:
            groups.setdefault(sketches.kind(name), []).append(row)
    found = np.full((len(ours), len(theirs)), np.inf)
    for rows in groups.values():
        names = [ours[row] for row in rows]
        found[rows] = sketches.distances(names, theirs)
        if not sketches.is_real(names[0]):
            entries = sketches.dump.entries
            is_text = [name in entries and bool(entries[name].precision) for name in theirs]
            reals = [j for j, name in enumerate(theirs) if not is_text[j] and sketches.is_their_real(name)]
            found[np.ix_(rows, reals)] = np.inf
    return found


def _best_path(scores: Array) -> list[tuple[int, int]]:
    """The (row, column) pairs, ascending in both, with the greatest total score. Ties go to earlier rows."""
    totals = np.zeros((len(scores) + 1, scores.shape[1] + 1))
    for i, row in enumerate(scores):
        totals[i + 1, 1:] = np.maximum.accumulate(np.maximum(totals[i, 1:], totals[i, :-1] + row))
    path, (i, j) = [], scores.shape
    while i and j:
        if totals[i, j] == totals[i - 1, j]:
            i -= 1
        elif totals[i, j] == totals[i, j - 1]:
            j -= 1
        else:
            i, j = i - 1, j - 1
            path.append((i, j))
    return path[::-1]


def _forced(possible: Array, weak: list[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """The pairs that order leaves no choice about: each side has as many free tensors of that shape."""
    return ((i, j) for i, j in weak if possible[i].sum() == possible[:, j].sum())
