"""A model that was exported in training mode still drops values at random."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from mslite_tool.diagnosis.comparison import Comparison, Trial
from mslite_tool.diagnosis.rounding import Judge, Numerics
from mslite_tool.graph import Layer, Node
from mslite_tool.ops import Trait, has


def dropouts(layers: Iterable[Layer]) -> list[Layer]:
    """The dropout layers that are active."""
    return [each for each in layers if each.type == "Dropout" and any(has(node, Trait.RANDOM) for node in each.nodes)]


def drops_nothing(comparison: Comparison, numerics: Numerics, trial: Trial) -> bool:
    """Whether the reference matches the trial without its dropouts."""
    idle = {
        each: replace(each, outputs=each.outputs[:1], nodes=(Node("identity", each.inputs[:1], each.outputs[:1]),))
        for each in dropouts(trial.graph.layers)
        if not any(mask in trial.graph.consumers or mask == trial.tensor for mask in each.outputs[1:])
    }
    steady = replace(trial, graph=replace(trial.graph, layers=tuple(idle.get(x, x) for x in trial.graph.layers)))
    if steady.has(Trait.RANDOM):
        return False
    result = comparison.run(steady)
    return Judge(comparison, numerics, steady, result).accepts(result)
