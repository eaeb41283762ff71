"""Find the tensors that hold probabilities. They are best compared as log-odds, where small values count too."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from mslite_tool.graph import Array, Graph, Node
from mslite_tool.ops import OPS

_SMALLEST = 1e-30  # runtimes flush what is far below this to zero
_NEAR_ONE = 1e-3  # float16 cannot tell what is nearer to 1


def last_computation(graph: Graph, name: str) -> Node | None:
    """The node that computes the tensor's values, before they are only moved or converted."""
    while layer := graph.producers.get(name):
        for node in reversed(layer.nodes):
            if name in node.outputs:
                if (
                    not node.inputs
                    or node.bodies
                    or not (node.op == "convert" or OPS[node.op].raw)
                    or node.op == "concat"
                ):
                    return node
                name = node.inputs[0]
        if graph.producers.get(name) is layer:
            break
    return None


def probability_source(graph: Graph, name: str) -> Node | None:
    node = last_computation(graph, name)
    return node if node and node.op in ("softmax", "sigmoid") else None


def logits_behind(graph: Graph, names: Iterable[str]) -> list[str]:
    """The logits, if softmaxes produce all these tensors; otherwise none.

    A confident softmax hides most of the error.
    """
    nodes = {probability_source(graph, name) for name in names}
    if not all(node and node.op == "softmax" for node in nodes):
        return []
    return [x.inputs[0] for x in graph.layers if not nodes.isdisjoint(x.nodes) and x.inputs[0] in graph.producers]


def log_odds(values: Array, step: float) -> Array:
    """`step` is the least difference that the values can show."""
    p = np.clip(np.asarray(values, np.float64), 0, 1)
    return np.log(p + max(step, _SMALLEST)) - np.log(1 - p + max(step, _NEAR_ONE))
