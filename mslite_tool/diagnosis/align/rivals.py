"""A file may hold the host's result beside the device's. Pairing by values would pick the one that agrees."""

from __future__ import annotations

import math

from mslite_tool.diagnosis.align.pairs import Match, Partners
from mslite_tool.diagnosis.align.sketches import CLOSE, Sketches
from mslite_tool.errors import InputError
from mslite_tool.text import some

_CERTAIN = Match.MAP, Match.NAME, Match.LAYER_NAME


def check_no_rival(sketches: Sketches, found: Partners) -> None:
    """A dump of layers may well have a spare tensor of an output's size, so only logs and bare results are refused."""
    graph, dump = sketches.graph, sketches.dump
    sizes = {name: math.prod(dump.values.shape(name)) for name in dump.entries if name in dump.values}
    ends = {math.prod(sketches.ours.shape(name)) for name in (*graph.inputs, *graph.outputs) if name in sketches.ours}
    is_bare = ends.issuperset(sizes.values())
    placed = {
        theirs
        for name, (theirs, match) in found.items()
        if name in graph.outputs or match in _CERTAIN or sketches.distance(name, theirs) < CLOSE
    }
    spare = [name for name in sizes if name not in placed and name not in sketches.copies]
    for name, (theirs, match) in found.items():
        if name not in graph.outputs or match in _CERTAIN:
            continue
        may_mislead = is_bare and match.is_guess and sketches.distance(name, theirs) < CLOSE
        if rivals := [x for x in spare if sizes[x] == sizes.get(theirs) and (may_mislead or dump.entries[x].is_loose)]:
            raise InputError(
                f"{some([theirs, *rivals])} could each be the output {name!r}; choose with --map OURS=THEIRS"
            )
