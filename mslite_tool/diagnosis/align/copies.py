"""A dump may hold a tensor twice, as one layer's output and the next one's input.

Copies are paired last: after a fault, values no longer tell them apart, and they would push the rest out of place.
"""

from __future__ import annotations

import numpy as np

from mslite_tool.backends import Kind
from mslite_tool.diagnosis.align.pairs import Match, Partners
from mslite_tool.diagnosis.align.sketches import SAME, Sketches
from mslite_tool.diagnosis.align.values import our_candidates
from mslite_tool.diagnosis.metrics import sketch


def copies_in(sketches: Sketches, named: Partners) -> dict[str, str]:
    """Map each tensor of the dump that repeats another to its original, unless it is already paired by name."""
    values, taken = sketches.dump.values, dict.fromkeys(theirs for theirs, _ in named.values())
    if sketches.dump.kind is not Kind.STORED or len(taken) == len(values):
        return {}
    originals: dict[object, str] = {}
    found = {}
    for name in {**taken, **dict.fromkeys(values)}:
        sample = sketch(values[name])
        if sample.size > 1 and sample.min() < sample.max():  # a fault may leave many tensors constant
            found[name] = originals.setdefault((values.shape(name), sample.tobytes()), name)
    return {name: original for name, original in found.items() if name != original and name not in taken}


def with_copies(sketches: Sketches, found: Partners) -> Partners:
    """Pair the copies too: one may be the result of a layer that changes nothing, or that the reference skipped."""
    graph, found = sketches.graph, dict(found)
    owners = {theirs: name for name, (theirs, _) in found.items()}
    places = {name: place for place, name in enumerate(sketches.ours)}
    for copy, original in sketches.copies.items():
        free = [name for name in our_candidates(sketches) if name not in found and sketches.arrangements(name, copy)]
        owner = owners.get(original)
        readers = graph.consumers.get(owner or "", ())
        equal = (
            (name, Match.VALUES)
            for name in free
            if sketches.distance(name, copy) < SAME or _repeats(sketches, name, owner)
        )
        skipped = ((name, Match.ORDER_AND_SHAPE) for name in free if graph.producers.get(name) in readers)
        if pair := next(equal, None) or next(skipped, None):
            found[pair[0]], owners[original] = (copy, pair[1]), pair[0]
            if owner and found[owner][1].is_guess and places[pair[0]] < places[owner]:  # they stay in order
                found[owner], found[pair[0]], owners[original] = found[pair[0]], found[owner], owner
    return found


def _repeats(sketches: Sketches, name: str, other: str | None) -> bool:
    """Whether two of our own tensors are equal, which they stay even where the reference is wrong in both."""
    if other is None or sketches.ours.shape(name) != sketches.ours.shape(other):
        return False
    return np.array_equal(sketch(sketches.ours[name]), sketch(sketches.ours[other]))
