"""Which tensors hold probabilities. Their small values tell as much as their large ones, but only as logarithms."""

from __future__ import annotations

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


def log_odds(values: Array, step: float) -> Array:
    """`step` is the least difference that the values can show."""
    p = np.clip(np.asarray(values, np.float64), 0, 1)
    return np.log(p + max(step, _SMALLEST)) - np.log(1 - p + max(step, _NEAR_ONE))
