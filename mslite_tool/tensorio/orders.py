"""Which of two orders of the stored results is the samples', by their values."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice, product

import numpy as np

from mslite_tool.graph import Array

_TRIALS = 16  # samples: so many unrelated values hardly ever correlate by chance
_PLAINLY = 0.25  # The right order leaves at most a quarter of the squared error that the other does.

_Results = Callable[[int], Mapping[str, Array]]


def plainly_right(
    first: Sequence[int], second: Sequence[int], ours: _Results, stored: _Results
) -> Sequence[int] | None:
    """Each order has the place of every sample's result. None if the values favour neither, or each in some output."""
    if not (trials := list(islice(_disputed(first, second, stored), _TRIALS))):
        return first
    outputs, sides = [ours(index) for index, _, _ in trials], ([x for _, x, _ in trials], [x for _, _, x in trials])
    # Sorted values are a weaker sign, but they are the same in any layout and for any order of a detector's boxes.
    for arrange in (np.ravel, _sorted):
        votes = set()
        for own, theirs in product(outputs[0], sides[0][0]):
            mine = [arrange(each[own]) for each in outputs]
            a, b = (_distance(mine, [arrange(each.get(theirs, np.empty(0))) for each in side]) for side in sides)
            votes |= {0} if a < _PLAINLY * min(b, 1) else {1} if b < _PLAINLY * min(a, 1) else set()
        if votes:
            return (first, second)[votes.pop()] if len(votes) == 1 else None
    return None


def _disputed(
    first: Sequence[int], second: Sequence[int], stored: _Results
) -> Iterator[tuple[int, Mapping[str, Array], Mapping[str, Array]]]:
    """The samples to which the two orders give different values, with those."""
    for index, places in enumerate(zip(first, second, strict=True)):
        if places[0] != places[1]:
            a, b = map(stored, places)
            if a.keys() != b.keys() or not all(np.array_equal(a[name], b[name]) for name in a):
                yield index, a, b


def _sorted(values: Array) -> Array:
    return np.sort(values, axis=None)


def _distance(ours: list[Array], theirs: list[Array]) -> float:
    """One minus their correlation, which no scale or zero point changes."""
    if [each.size for each in ours] != [each.size for each in theirs] or sum(each.size for each in ours) < 2:
        return math.inf
    with np.errstate(all="ignore"):
        sides = [np.nan_to_num(np.concatenate(each).astype(np.float64), posinf=0, neginf=0) for each in (ours, theirs)]
        found = 1 - float(np.corrcoef(sides).flat[1])
    return math.inf if math.isnan(found) else max(found, float(np.finfo(np.float64).eps) * 8)
