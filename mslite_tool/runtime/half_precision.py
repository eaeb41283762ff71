"""Imitate float16 storage in a float32 model."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mslite_tool.graph import Graph, Layer, Node
from mslite_tool.graph.rewrite import Draft, renamed, rewrite
from mslite_tool.ops import OPS, Role


def to_half_precision(graph: Graph) -> Graph:
    """A copy whose float32 inputs, weights and layer outputs are rounded to float16 values.

    Types, and the names of layers and tensors, stay the same. Arithmetic within a layer stays float32.
    """

    def rule(layer: Layer, draft: Draft) -> list[Node]:
        def rounded(name: str, role: Role) -> str:
            tensor = graph.tensors.get(name)
            is_given = tensor is not None and (tensor.data is not None or name in graph.inputs)
            if tensor is None or not is_given or tensor.dtype != np.float32 or role is Role.GEOMETRY:
                return name
            nodes.append(Node("round_to_half", (name,), (copy := draft.like(name),)))
            return copy

        nodes: list[Node] = []
        wide = {name: draft.like(name) for name in layer.outputs if layer.nodes and not graph.tensors[name].quant}
        for node in renamed(layer.nodes, wide):
            inputs = tuple(rounded(name, OPS[node.op].role(index)) for index, name in enumerate(node.inputs))
            nodes.append(replace(node, inputs=inputs))
        return nodes + [Node("round_to_half", (source,), (name,)) for name, source in wide.items()]

    return rewrite(graph, rule, bodies=True)
