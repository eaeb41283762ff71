"""Activations of under a byte run exactly, but the judge has no model of their rounding against a float twin."""

from __future__ import annotations

from dataclasses import replace

from mslite_tool.diagnosis.findings import Diagnosis
from mslite_tool.diagnosis.layers import Verdict
from mslite_tool.graph import Graph

_LIMIT = "layers with activations of under 8 bits cannot be judged against another model"


def without_blame_for_narrow_activations(found: Diagnosis, ruin: str) -> Diagnosis:
    """The results still count."""
    graph, dump = found.comparison.graph, found.comparison.dump
    if (
        not found.culprits
        or dump.has_our_names
        or not any(map(_has_narrow_activations, filter(None, (graph, dump.graph))))
    ):
        return found
    return replace(
        found,
        verdict=Verdict.FAIL if ruin else Verdict.INCONCLUSIVE,
        summary=f"{ruin or 'the results are not ruined'}, but {_LIMIT}",
        tensors=tuple(
            replace(x, ruling=None, excuse=_LIMIT) if x.verdict is Verdict.FAIL else x for x in found.tensors
        ),
        culprits=(),
        hints=(),
        quantisation=(),
    )


def _has_narrow_activations(graph: Graph) -> bool:
    types = (graph.tensors[name].dtype for name in graph.layer_outputs if not graph.is_constant(name))
    return any(each is not None and each.kind == "V" and "int" in each.name for each in types)
