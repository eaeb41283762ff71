"""The part of planning that does not depend on the inputs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from mslite_tool.errors import blaming
from mslite_tool.graph import Graph, Layer, Node, Quant, Rounding, Value
from mslite_tool.ops import OPS, Operand
from mslite_tool.planner.infer import fold, frozen


@dataclass(frozen=True)
class Schedule:
    graph: Graph
    is_observed: Callable[[str], bool]
    nodes: tuple[tuple[Layer, Node], ...]  # in running order
    constants: dict[str, Value]  # all that `nodes` read or that are observed
    last_use: dict[str, int]  # an index into `nodes`
    from_shapes: frozenset[str]  # tensors that change only when some shape does
    dequantized: dict[str, Operand]  # the 8-bit weights that some of the constants were made from

    def outlives(self, name: str, end: int) -> bool:
        """Whether the tensor is wanted after `nodes[:end]` have run."""
        return self.is_observed(name) or self.last_use.get(name, -1) >= end


def schedule(graph: Graph, observed: frozenset[str], returned: frozenset[str]) -> Schedule:
    """`observed` may name tensors anywhere in the model; a body also has its `returned` ones."""

    def is_observed(name: str) -> bool:
        return name in observed or name in returned

    effects = set(graph.effects)
    needed = _needed(graph, lambda name: is_observed(name) or name in effects)
    needed = _without_widening(needed, graph, is_observed)
    names = {name for _, node in needed for name in node.inputs if name} | set(graph.outputs)
    constants: dict[str, Value] = {name: data for name in names if (data := graph.tensors[name].data) is not None}
    nodes = []
    from_shapes: set[str] = set()
    dequantized = {}
    for layer, node in needed:
        varying = [name for name in node.inputs if name and name not in constants]
        if OPS[node.op].foldable and not varying:
            with blaming(layer.label):
                results = fold(node, [constants.get(name) for name in node.inputs], graph.tensors)
            constants.update(zip(node.outputs, results, strict=True))
            if weights := _integer_source(node, constants, graph):
                dequantized[node.outputs[0]] = weights
        else:
            nodes.append((layer, node))
            if node.op == "shape" or (OPS[node.op].foldable and from_shapes.issuperset(varying)):
                from_shapes.update(node.outputs)
    last_use = {name: index for index, (_, node) in enumerate(nodes) for name in node.inputs}
    kept = {name: frozen(value) for name, value in constants.items() if name in last_use or is_observed(name)}
    return Schedule(graph, is_observed, tuple(nodes), kept, last_use, frozenset(from_shapes), dequantized)


def _without_widening(
    nodes: list[tuple[Layer, Node]], graph: Graph, is_observed: Callable[[str], bool]
) -> list[tuple[Layer, Node]]:
    """Products read weights in blocks as they are stored, so that no copy in float32 need be made."""
    tensors = graph.tensors
    stored = {
        node.outputs[0]: node.inputs[0]
        for _, node in nodes
        if node.op == "convert" and (quant := tensors[node.inputs[0]].quant) and quant.block
        if not tensors[node.outputs[0]].quant and not is_observed(node.outputs[0])
    }
    if not stored:
        return nodes

    def direct(node: Node) -> Node:
        if node.op not in ("matmul", "dense") or node.inputs[1] not in stored:
            return node
        return replace(node, inputs=(node.inputs[0], stored[node.inputs[1]], *node.inputs[2:]))

    nodes = [(layer, direct(node)) for layer, node in nodes]
    unread = stored.keys() - {name for _, node in nodes for name in node.inputs}
    return [(layer, node) for layer, node in nodes if unread.isdisjoint(node.outputs)]


def _integer_source(node: Node, constants: Mapping[str, Value], graph: Graph) -> Operand | None:
    """The 8-bit values that the node dequantises, with their scales."""
    if node.op not in ("convert", "dequantize") or node.attrs.get("block") or graph.tensors[node.outputs[0]].quant:
        return None
    raw, *parameters = (np.asarray(constants.get(name, 0)) for name in node.inputs)
    quant = graph.tensors[node.inputs[0]].quant
    if node.op == "dequantize":
        scale, zero = (*parameters, np.zeros((), int))[:2]
        quant = Quant.of(scale, zero, Rounding.ONNX, node.attrs["axis"]) if max(scale.ndim, zero.ndim) < 2 else None
    return Operand.holding(raw, quant) if quant and not quant.block and raw.dtype in (np.int8, np.uint8) else None


def _needed(graph: Graph, is_wanted: Callable[[str], bool]) -> list[tuple[Layer, Node]]:
    read: set[str] = set()
    needed = []
    for layer in reversed(graph.layers):
        for node in reversed(layer.nodes):
            inside = (name for body in node.bodies for name in body.layer_outputs)
            if any(name in read or is_wanted(name) for name in node.outputs) or any(map(is_wanted, inside)):
                needed.append((layer, node))
                read.update(node.inputs)
    return needed[::-1]
