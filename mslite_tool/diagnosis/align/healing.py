"""A fault spoils the values by which later tensors are paired, so resume our run from the reference's tensor.

Where the distance between pairs jumps, the reference's tensor is tried in place of each candidate of ours. The right
candidate is the one from which our run reproduces the reference's next tensors.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

import numpy as np

from mslite_tool.diagnosis.align.pairs import Match, Partners
from mslite_tool.diagnosis.align.sketches import CLOSE, SAME, Sketches
from mslite_tool.diagnosis.align.values import by_values, our_candidates, their_candidates
from mslite_tool.errors import ModelError
from mslite_tool.graph import Array
from mslite_tool.runtime.trace import Tensors, trace
from mslite_tool.runtime.work import Work

_JUMP = 4  # A distance this many times the largest so far is a break. Noise grows far more slowly with depth.
# A candidate is judged on this many of the reference's next tensors, enough to reach past a residual block.
_WITNESSES = 6
_GAIN = 0.5  # Those tensors must gain this many digits of agreement in all, which chance does not give.
# Bounds on the work: breaks that are mended, candidates on either side for each, and layers run to try them.
_BREAKS, _THEIR_CANDIDATES, _OUR_CANDIDATES, _MOST_LAYERS = 6, 3, 12, 1500


def healed(sketches: Sketches, named: Partners, work: Work) -> Partners:
    """The pairs in `named`, and those that can be found by values."""
    has_names = any(match is not Match.POSITION for _, match in named.values())
    found = named | by_values(sketches, named, has_names)
    if len({theirs for theirs, _ in named.values()}) == len(sketches.dump.values):
        return found
    exact = (
        name for name in sketches.graph.outputs if name in found and sketches.distance(name, found[name][0]) < SAME
    )
    named = named | {name: found[name] for name in exact}
    healer, stored, start = _Healer(sketches, work), their_candidates(sketches), 0
    for _ in range(_BREAKS):
        places = _next_break(healer.sketches, found, stored, start)
        if not places:
            break
        start = places[-1] + 1
        if pin := healer.place(found, named, stored, places):
            name, place = pin
            earlier = set(stored[:place])
            kept = {ours: pair for ours, pair in found.items() if pair[0] in earlier and ours != name}
            own = found[name] if found.get(name, ("",))[0] == stored[place] else (stored[place], Match.LATER_VALUES)
            known = named | kept | {name: own}
            healer.resume(name, known)
            found, start = known | by_values(healer.sketches, known, has_names), place + 1
    return found


def _next_break(sketches: Sketches, found: Partners, stored: list[str], start: int) -> list[int]:
    """The places in `stored` of the next tensor that is far off, and of those without a partner just before it."""
    partners = {theirs: name for name, (theirs, _) in found.items()}
    level, lost = SAME / _JUMP, list[int]()
    for place, theirs in enumerate(stored):
        if theirs not in partners:
            lost += [place] * (place >= start)
            continue
        gap = sketches.distance(partners[theirs], theirs)
        if place >= start and gap > min(_JUMP * level, CLOSE):
            return [*lost, place]
        level = max(level, gap) if gap < CLOSE / _JUMP else level
        # An unpaired tensor that good ones follow is a spare, or lies on another branch. Only a model has many spares.
        lost = [] if sketches.dump.other_model else [each for each in lost if each > place - _WITNESSES]
    return [] if lost and lost[-1] < len(stored) - 1 else lost


class _Healer:
    def __init__(self, sketches: Sketches, work: Work) -> None:
        self.sketches, self._graph, self._work = sketches, sketches.graph, work
        self._layers_left = _MOST_LAYERS
        self._names = [n for n in our_candidates(sketches) if self._graph.producers.get(n) in self._graph.positions]

    def place(self, found: Partners, named: Partners, stored: list[str], places: list[int]) -> tuple[str, int] | None:
        """Our tensor to resume from, and the index in `stored` of the reference's tensor that replaces it."""
        reach = 2 * _WITNESSES * max(len(self._graph.layers) // len(stored), 1)
        for place in dict.fromkeys([*places[:_THEIR_CANDIDATES], places[-1]]):
            witnesses = stored[place + 1 : place + 1 + _WITNESSES]
            earlier = set(stored[:place])
            before = {name: pair for name, pair in found.items() if pair[0] in earlier}
            candidates = list(self._candidates(found, named, before, stored[place])) if witnesses else []
            gains = {
                n: self._gain(n, before | {n: (stored[place], Match.VALUES)}, witnesses, reach) for n in candidates
            }
            # A ReLU's result also passes for its input, so of equals the last is taken.
            best = max(reversed(gains), key=lambda name: round(gains[name], 1), default=None)
            if best and gains[best] > _GAIN:
                return best, place
        return None

    def resume(self, name: str, pairs: Partners) -> None:
        self.sketches = self.sketches.beside(self._resumed(name, pairs, len(self._graph.layers)))

    def _candidates(self, found: Partners, named: Partners, before: Partners, theirs: str) -> Iterator[str]:
        """Our unpaired tensors after the last pair.

        Against a model that pair counts too, as it may lack an activation.
        """
        if owner := next((name for name, pair in named.items() if pair[0] == theirs), None):
            return iter([owner] if owner in self._names and self.sketches.arrangements(owner, theirs) else [])
        last = max((index for index, name in enumerate(self._names) if name in before), default=-1)
        may_move = last >= 0 and self.sketches.dump.other_model is not None
        free = (name for name in self._names[last + 1 - may_move :] if name not in named)
        return itertools.islice((name for name in free if self.sketches.arrangements(name, theirs)), _OUR_CANDIDATES)

    def _gain(self, name: str, pairs: Partners, witnesses: list[str], reach: int) -> float:
        """The digits by which our tensors come nearer to the witnesses."""
        if self._layers_left <= 0:
            return 0.0
        self._layers_left -= reach
        try:
            resumed = self.sketches.beside(self._resumed(name, pairs, reach))
        except ModelError:
            return 0.0
        position = self._graph.positions[self._graph.producers[name]]
        later = [each for layer in self._graph.layers[position + 1 : position + 1 + reach] for each in layer.outputs]

        def digits(sketches: Sketches, theirs: str) -> float:
            gaps = (sketches.distance(each, theirs) for each in later if each in sketches.ours)
            return -math.log10(np.clip(min(gaps, default=1), SAME / 10, 1))

        return sum(digits(resumed, theirs) - digits(self.sketches, theirs) for theirs in witnesses)

    def _resumed(self, name: str, pairs: Partners, reach: int) -> Tensors:
        """Our tensors, after the `reach` layers that follow `name` are rerun on the reference's values."""
        graph, ours = self._graph, self.sketches.ours
        cut = graph.positions[graph.producers[name]] + 1
        rest = graph.cut(graph.layers[cut : cut + reach])
        if not all(each in ours for each in rest.inputs):  # a tensor list crosses the cut
            return ours
        feeds = {each: self._fed(each, pairs[each]) if each in pairs else ours[each] for each in rest.inputs}
        return _Overlay(trace(rest, feeds, self._work), ours, rest.inputs)

    def _fed(self, name: str, partner: tuple[str, Match]) -> Array:
        pair, own = self.sketches.pair(name, *partner), self.sketches.ours[name]
        return (
            self._graph.tensors[name].stored(pair.expected(self.sketches.dump, own.shape), own.dtype)
            if pair.arrangement
            else own
        )


class _Overlay(Tensors):
    def __init__(self, new: Tensors, old: Tensors, spared: tuple[str, ...]) -> None:
        self._new, self._values, self._shapes = new, old, old._shapes
        self._changed = {name for name in new if name in old and new.shape(name) == old.shape(name)} - set(spared)

    def __getitem__(self, name: str) -> Array:
        return self._new[name] if name in self._changed else self._values[name]
