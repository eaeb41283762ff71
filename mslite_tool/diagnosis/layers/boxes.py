"""Lists of detections that differ in length. Rounding may add or drop a box at a threshold, and move the rest."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from mslite_tool.diagnosis.comparison import Comparison, Trial
from mslite_tool.diagnosis.detections import Detections
from mslite_tool.diagnosis.rounding import Assessment, Grade, Numerics, Precision, noisy
from mslite_tool.errors import ModelError
from mslite_tool.graph import Graph
from mslite_tool.graph.spans import layers_behind
from mslite_tool.runtime.trace import arrays, run_unfused

_SIMULATIONS = 16  # A box at a threshold crosses it in about half of the simulations.
_ROOM = 2  # The reference may have this many times more boxes off than any simulation, each this many times further.


def rule_on_boxes(comparison: Comparison, numerics: Numerics) -> Assessment:
    names, (ours, theirs) = comparison.detections, comparison.detected()
    span = layers_behind(comparison.graph, names, lambda name: name not in names and comparison.is_paired(name))
    part = comparison.graph.cut(span, names).trimmed()
    trial = Trial(part, {name: comparison.fed(name) for name in part.inputs}, names[0])

    def listed(graph: Graph) -> Detections:
        with suppress(ModelError):  # the noise reached a size or an index
            values = arrays(run_unfused(graph, trial.feeds, names, comparison.work))
            reals = [graph.tensors[name].real(values[name]) for name in names]
            return Detections.of(reals, reals)
        return ours

    def explains(precision: Precision) -> bool:
        allowed = np.full(len(gaps), precision.unit)
        for seed in range(_SIMULATIONS):
            if (gaps <= allowed).all():
                break
            noise = local.gaps(listed(noisy(trial, precision, numerics.exact_ops, {}, seed)))
            allowed = np.maximum(allowed, np.pad(_ROOM * noise.repeat(_ROOM), (0, len(gaps)))[: len(gaps)])
        return bool((gaps <= allowed).all())

    gaps = (local := listed(part)).gaps(theirs)
    if explains(numerics.precision):
        return Assessment(Grade.ROUNDING if len(ours.boxes) == len(theirs.boxes) else Grade.LOOSE, excess=0.0)
    counts = f"ours {len(ours.boxes):,}, the reference's {len(theirs.boxes):,}"
    reason = f"the boxes ({counts}) differ by more than {numerics.precision.name} rounding explains"
    return Assessment(Grade.DOUBTFUL if numerics.coarser and explains(numerics.coarser) else Grade.WRONG, reason)
