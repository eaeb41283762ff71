"""In a stream whose reference keeps its state to itself, a frame may go wrong through what earlier ones stored."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from mslite_tool.diagnosis.explain.explanation import Explanation
from mslite_tool.diagnosis.layers import Culprit
from mslite_tool.graph import Graph
from mslite_tool.graph.spans import layers_behind


def reads_state(culprit: Culprit, carried: Mapping[str, str]) -> bool:
    return any(name in carried.values() for layer in culprit.check.span for name in layer.reads)


def with_state_makers(explanation: Explanation, graph: Graph, carried: Mapping[str, str]) -> Explanation:
    """Their layers are suspects too, unless an experiment has proved a cause."""
    makers = set(layers_behind(graph, carried, lambda name: False))
    proved = {hint.tensor for hint in explanation.hints if hint.edit}

    def widened(culprit: Culprit) -> Culprit:
        if culprit.tensor in proved or not reads_state(culprit, carried) or makers <= set(culprit.span):
            return culprit
        span = tuple(layer for layer in graph.layers if layer in makers or layer in culprit.span)
        return replace(culprit, span=span, is_located=False)

    return replace(explanation, culprits=tuple(map(widened, explanation.culprits)))
