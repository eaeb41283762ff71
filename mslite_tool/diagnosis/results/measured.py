"""The tensors on which a quantiser's effect is measured."""

from __future__ import annotations

from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.ops import Trait, downstream_of
from mslite_tool.quantisation.levels import quantised_form, reads_values


def measured_tensors(comparison: Comparison) -> dict[str, str]:
    """The outputs of real numbers; and for classes and detected boxes, the last paired scores that they come from.

    Each is named as the model goes on with it, after any quantiser, and maps to its name among the pairs.
    """
    graph, found = comparison.graph, dict[str, str]()
    by_chance = downstream_of(graph, Trait.RANDOM)
    listed = downstream_of(graph, Trait.SELECTS) if comparison.detections else set()
    wanted = [name for name in graph.outputs if name in comparison.pairs and name not in by_chance]
    seen = set(wanted)
    for name in wanted:  # grows while it is read
        if comparison.is_paired(name) and name not in listed and not is_index(comparison, name):
            found[name if name in graph.outputs else quantised_form(graph, name)] = name
        elif layer := graph.producers.get(name):
            sources = [each for each in layer.reads if each not in seen and reads_values(layer, each)]
            wanted += [each for each in sources if each in graph.producers and not graph.is_constant(each)]
            seen.update(sources)
    return found


def is_index(comparison: Comparison, name: str) -> bool:
    """Classes and truths are right or wrong, and not near or far."""
    dtype = comparison.ours[name].dtype
    return not comparison.graph.tensors[name].quant and (
        dtype.kind == "b" or (dtype.kind in "iu" and dtype.itemsize > 2)
    )
