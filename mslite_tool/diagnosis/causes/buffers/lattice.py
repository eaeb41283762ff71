"""Solve for the offset and the strides with which one array lies in another's memory."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

import numpy as np

from mslite_tool.graph import Array, Shape
from mslite_tool.text import format_shape, plural

_POINTS = 64  # Each candidate stride is tested at this many points.
_ANCHORS = 12  # The search for strides starts from at most this many pairs of equal values.
_MOST_STRIDES = 20_000  # At most this many strides are tested for one axis.


@dataclass(frozen=True, eq=False)
class Lattice:
    shape: Shape
    strides: Array
    offset: int

    @property
    def places(self) -> Array:
        """The position in memory of each element, in row-major order. Some may lie outside the memory."""
        return self.offset + self.strides @ np.indices(self.shape).reshape(len(self.shape), -1)

    def oddities(self, verb: str) -> list[str]:
        """Phrases for how this differs from a contiguous array at offset 0. `verb` is "written" or "read"."""
        axes = [axis for axis, extent in enumerate(self.shape) if extent > 1]
        own, plain = self.strides[axes].tolist(), [math.prod(self.shape[axis + 1 :]) for axis in axes]
        odd, found = [at for at in range(len(axes)) if own[at] != plain[at]], []
        if 0 in own:
            found.append(f"with one slice repeated all along axis {axes[own.index(0)]}")
        elif odd and own == sorted(own, reverse=True) and own[-1] > 0:
            text = f"{verb} with a row stride of {own[odd[-1]]:,} values and not {plain[odd[-1]]:,}"
            found.append(text + f" (all strides: {format_shape(own)})" * (len(axes) > 2))
        elif odd:
            found.append(f"{verb} in another order, with strides {format_shape(own)} and not {format_shape(plain)}")
        if start := int(self.offset + np.minimum(self.strides, 0) @ np.subtract(self.shape, 1)):
            found.append(f"shifted: {verb} at an offset of {plural(start, 'value')}")
        return found


def lattice_of(seen: Array, memory: Array, tolerance: float) -> Lattice | None:
    """Locate `seen` in the flat `memory`: anchor on a rare value, then pick the best stride for each axis."""
    search = _Search(seen, memory, tolerance)
    everywhere = search.random.integers(0, seen.shape, (4 * _POINTS, seen.ndim))
    starts = search.random.integers(0, max(seen.size // 2, 1), 4 * _POINTS)  # the end may have been cut off
    rarest = sorted(((at, search.places_of(seen.flat[at])) for at in starts), key=lambda each: each[1].size)
    best, most = None, 0
    for at, place in itertools.islice(((at, place) for at, places in rarest for place in places), _ANCHORS):
        found = search.around(np.array(np.unravel_index(at, seen.shape)), int(place))
        if (score := int(search.score(found.offset + everywhere @ found.strides, everywhere))) > most:
            best, most = found, score
        if most == len(everywhere):
            break
    return best


class _Search:
    def __init__(self, seen: Array, memory: Array, tolerance: float) -> None:
        self._seen, self._memory, self._tolerance = seen, memory, tolerance
        self._order, self.random = np.argsort(memory), np.random.default_rng(0)
        self._sorted = memory[self._order]

    def places_of(self, value: float) -> Array:
        low, high = value - self._tolerance, value + self._tolerance
        return self._order[self._sorted.searchsorted(low) : self._sorted.searchsorted(high, "right")]

    def score(self, places: Array, points: Array) -> Array:
        """For each row of `places`, the matches minus the mismatches. Places outside the memory do not count."""
        is_near = np.abs(self._memory.take(places, mode="clip") - self._seen[tuple(points.T)]) <= self._tolerance
        return (np.where(is_near, 1, -1) * ((places >= 0) & (places < self._memory.size))).sum(-1)

    def around(self, anchor: Array, place: int) -> Lattice:
        """The best lattice with element `anchor` at `place`. Long axes are solved first, and help test short ones."""
        shape, strides, points = self._seen.shape, np.zeros(len(anchor), int), np.tile(anchor, (_POINTS, 1))
        for axis in (axis for axis in np.argsort(shape)[::-1] if shape[axis] > 1):
            points[:, axis] = self.random.integers(0, shape[axis], _POINTS)
            unit = np.arange(len(shape)) == axis
            steps = (step for step in (1, -1) if 0 <= anchor[axis] + step < shape[axis])
            seen = np.concatenate([(self.places_of(self._seen[tuple(anchor + x * unit)]) - place) * x for x in steps])
            tried = np.append(math.prod(shape[axis + 1 :]), seen[np.argsort(np.abs(seen))[:_MOST_STRIDES]])
            places = place + (points - anchor) @ strides + np.outer(tried, points[:, axis] - anchor[axis])
            strides[axis] = tried[self.score(places, points).argmax()]
        return Lattice(shape, strides, int(place - anchor @ strides))
