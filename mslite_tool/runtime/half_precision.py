"""Imitate float16 storage in a float32 model, and take it out of a float16 one."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from mslite_tool.graph import Graph, Layer, Node
from mslite_tool.graph.rewrite import Draft, renamed, rewrite
from mslite_tool.ops import OPS, Role


def to_half_precision(graph: Graph, kept: Collection[str] = ()) -> Graph:
    """A copy whose float32 inputs, weights and layer outputs are rounded to float16 values.

    Types, and the names of layers and tensors, stay the same. Arithmetic within a layer stays float32. The layers
    called `kept` round nothing.
    """

    unrounded = {name for layer in graph.layers if layer.name in kept for name in layer.outputs}

    def rule(layer: Layer, draft: Draft) -> list[Node]:
        def rounded(name: str, role: Role) -> str:
            tensor = graph.tensors.get(name)
            is_given = tensor is not None and (tensor.data is not None or name in graph.inputs)
            is_wide = (tensor and is_given and tensor.dtype == np.float32) or name in unrounded
            if not is_wide or role is Role.GEOMETRY:
                return name
            nodes.append(Node("round_to_half", (name,), (copy := draft.like(name),)))
            return copy

        if layer.name in kept:
            return list(layer.nodes)
        nodes: list[Node] = []
        wide = {name: draft.like(name) for name in layer.outputs if layer.nodes and not graph.tensors[name].quant}
        for node in renamed(layer.nodes, wide):
            inputs = tuple(rounded(name, OPS[node.op].role(index)) for index, name in enumerate(node.inputs))
            nodes.append(replace(node, inputs=inputs))
        return nodes + [Node("round_to_half", (source,), (name,)) for name, source in wide.items()]

    return rewrite(graph, rule, bodies=True)


def to_single_precision(graph: Graph) -> Graph:
    """A copy with float32 wherever it has float16, or imitates that."""
    single = np.dtype(np.float32)

    def widened(node: Node) -> Node:
        attrs = {key: single if isinstance(x, np.dtype) and x == np.float16 else x for key, x in node.attrs.items()}
        return replace(node, op="identity" if node.op == "round_to_half" else node.op, attrs=attrs)

    halves = (each for each in graph.tensors.values() if each.dtype == np.float16)
    changed = {
        x.name: replace(x, dtype=single, data=x.data if x.data is None else x.data.astype(single)) for x in halves
    }
    return rewrite(
        replace(graph, tensors={**graph.tensors, **changed}), lambda x, _: list(map(widened, x.nodes)), bodies=True
    )
