"""Refuse a dump with two candidates for one output, such as the host's result beside the device's.

Picking the one that agrees could give a false pass.
"""

from __future__ import annotations

import math
import re
from collections.abc import Collection

import numpy as np

from mslite_tool.backends import Dump
from mslite_tool.diagnosis.align.pairs import Match, Partners
from mslite_tool.diagnosis.align.sketches import CLOSE, Sketches
from mslite_tool.errors import InputError
from mslite_tool.graph import Array
from mslite_tool.text import some

_CERTAIN = Match.MAP, Match.NAME, Match.LAYER_NAME


def check_no_rival(sketches: Sketches, found: Partners) -> None:
    """Raise `InputError` if an output has two candidates.

    In a dump of layers, only a similar name makes a rival, since a spare tensor of the output's size is normal there.
    """
    graph, dump = sketches.graph, sketches.dump
    ends = {math.prod(sketches.ours.shape(name)) for name in (*graph.inputs, *graph.outputs) if name in sketches.ours}
    is_bare = ends.issuperset(math.prod(dump.values.shape(name)) for name in dump.values)
    placed = {
        theirs
        for name, (theirs, match) in found.items()
        if name in graph.outputs or match in _CERTAIN or sketches.distance(name, theirs) < CLOSE
    }
    for name in (name for name in graph.outputs if name in found and found[name][1] is not Match.MAP):
        theirs, match = found[name]
        variant = re.compile(rf"(?<![^\W_]){re.escape(theirs)}(?![^\W_])")  # as `y_device` is of `y`
        may_mislead = is_bare and match.is_guess and sketches.distance(name, theirs) < CLOSE
        rivals = [
            each
            for each in spare_results(dump, theirs, placed)
            if (variant.search(each) if match in _CERTAIN else may_mislead or dump.entries[each].is_loose)
        ]
        if rivals:
            raise InputError(
                f"{some([theirs, *rivals])} could each be the output {name!r}; choose with --map OURS=THEIRS"
            )


def spare_results(dump: Dump, taken: str, paired: Collection[str]) -> list[str]:
    """The stored tensors without a partner that have the size of `taken`, and other values."""
    if dump.outputs or taken not in dump.values:
        return []
    own, size = dump.values[taken].ravel(), math.prod(dump.values.shape(taken))
    spare = (
        x for x in dump.entries if x not in paired and x in dump.values and math.prod(dump.values.shape(x)) == size
    )
    return [x for x in spare if not are_copies(dump.values[x], own)]


def are_copies(a: Array, b: Array) -> bool:
    return a.size == b.size and np.allclose(a.ravel(), b.ravel(), 2.0**-16, 0, equal_nan=True)
