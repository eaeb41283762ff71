"""A quantised graph with its activations left as real numbers. Its weights stay as they are."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mslite_tool.graph import Graph, Node, Tensor
from mslite_tool.graph.rewrite import Draft, renamed, rewrite_nodes
from mslite_tool.ops import OPS, Role, Trait, has, make_node
from mslite_tool.quantisation.dynamic import as_float_products, dynamic_products, with_float_lookups
from mslite_tool.quantisation.hybrid import with_float_hybrids
from mslite_tool.quantisation.levels import Levels, quantised_form
from mslite_tool.quantisation.probabilities import last_computation

_FLOAT32 = np.dtype(np.float32)
_RELU6 = 6.0


def _constant_names(graph: Graph) -> set[str]:
    """The tensors that depend on weights alone, those within layers included."""
    found = {name for name, tensor in graph.tensors.items() if tensor.data is not None}
    for node in (node for layer in graph.layers for node in layer.nodes):
        if OPS[node.op].foldable and all(name in found for name in node.inputs if name):
            found.update(node.outputs)
    return found


def quantised_activations(graph: Graph) -> list[str]:
    """The activations of 8 or 16 bits, in running order. Wider integers are the sums of integer products."""
    fixed = _constant_names(graph)
    made = (name for layer in graph.layers for node in layer.nodes for name in node.outputs)
    tensors = (graph.tensors[name] for name in (*graph.inputs, *made) if name and name not in fixed)
    return [each.name for each in tensors if each.quant and each.dtype is not None and each.dtype.itemsize <= 2]


def hidden_activations(graph: Graph) -> dict[str, Levels]:
    """The ends of ranges that may stand for a ReLU or a ReLU6, since quantisers drop those."""
    found = {}
    for node in (node for layer in graph.layers for node in layer.nodes if node.outputs):
        levels = Levels.of(graph.tensors[node.outputs[0]])
        if levels.starts_at_zero and not (node.op == "convert" and node.inputs[0] in graph.inputs):
            found[node.outputs[0]] = Levels(0, 0, _RELU6 if abs(levels.high - _RELU6) < levels.step else math.inf)
    return found


def hidden_bounds(graph: Graph, other: Graph | None, partners: Mapping[str, str]) -> dict[str, Levels]:
    """The clamps that our ranges stand for.

    If there is an `other` model, our tensors' `partners` in it show which activations were really dropped.
    """
    found = hidden_activations(graph)
    if other is None or not quantised_activations(graph):
        return found
    # A range that clips cannot be paired by values, but ONNX Runtime's quantiser keeps the partner's name in ours.
    namesakes = {name: theirs for name in found if (theirs := name.removesuffix("_quantized")) in other.producers}
    for name, theirs in {**namesakes, **partners}.items():
        form, node = quantised_form(graph, name), last_computation(other, theirs)
        own = Levels.of(graph.tensors[form])
        readers = [layer.nodes[-1] for layer in other.consumers.get(theirs, ()) if layer.nodes]
        if form in found and [each.op for each in readers] == ["clip"]:  # ours kept the name of its input
            node = readers[0]
        if node and node.op == "clip":
            if node.attrs["low"] - own.step <= own.low and own.high <= node.attrs["high"] + own.step:
                found[form] = Levels(0, node.attrs["low"], node.attrs["high"])
        elif node and all(layer.nodes[0].op != "clip" for layer in other.consumers.get(theirs, ()) if layer.nodes):
            found.pop(form, None)  # the calibration data just had no negative value there
    return found


def with_real_activations(graph: Graph, bounds: Mapping[str, Levels]) -> Graph:
    """`floated`, and without dynamic quantisers too."""
    products = dynamic_products(graph := with_float_hybrids(graph))
    return floated(with_float_lookups(as_float_products(graph, products) if products else graph), bounds)


def all_ranges(graph: Graph) -> dict[str, Levels]:
    return {name: Levels.of(graph.tensors[name]) for name in quantised_activations(graph)}


def floated(graph: Graph, bounds: Mapping[str, Levels]) -> Graph:
    """Quantised inputs and outputs become float32 too. A tensor in `bounds` is still clamped to them."""
    real = set(quantised_activations(graph))
    if not real:
        return graph
    as_float = {name: replace(graph.tensors[name], dtype=_FLOAT32, quant=None) for name in real}
    return rewrite_nodes(replace(graph, tensors={**graph.tensors, **as_float}), _Floater(graph.tensors, real, bounds))


class _Floater:
    def __init__(self, stored: Mapping[str, Tensor], real: set[str], bounds: Mapping[str, Levels]) -> None:
        self._stored, self._real, self._bounds = stored, real, bounds

    def __call__(self, node: Node, draft: Draft) -> list[Node]:
        if self._real.isdisjoint((*node.inputs, *node.outputs)) or node.op == "shape":
            return [node]
        if self._moves_reals(node):
            return self._moving(node, draft)
        keeps_sums = any(self._stored[name].quant and name not in self._real for name in node.outputs)
        return self._on_integers(node, draft) if OPS[node.op].raw or keeps_sums else self._computing(node, draft)

    def _moves_reals(self, node: Node) -> bool:
        """Whether the node only moves values within one scale. A move into another scale must stay on integers."""
        quants = {self._stored[name].quant for name in (*node.inputs, *node.outputs) if name} - {None}
        is_move = OPS[node.op].raw and not node.bodies and not self._real.isdisjoint(node.inputs)
        return is_move and len(quants) == 1 and self._real.issuperset(node.outputs)

    def _moving(self, node: Node, draft: Draft) -> list[Node]:
        """The move on real values. Its constants, such as a padding value, are raw integers and must be dequantised."""
        result, nodes, inputs = self._stored[node.outputs[0]], [], list(node.inputs)
        for index, name in enumerate(inputs):
            if name and name not in self._real and self._stored[name].dtype == result.dtype:
                labelled, inputs[index] = draft.like(name, quant=result.quant), _float_like(draft, name)
                nodes += [Node("identity", (name,), (labelled,)), Node("convert", (labelled,), (inputs[index],))]
        return [*nodes, replace(node, inputs=tuple(inputs))]

    def _computing(self, node: Node, draft: Draft) -> list[Node]:
        nodes, inputs = [], list(node.inputs)
        if node.op == "convert" and all(
            draft.tensors[name].dtype in (_FLOAT32, None) for name in (*inputs, *node.outputs)
        ):
            node = replace(node, op="identity")
        if has(node, Trait.MULTIPLIES) and Role.BIAS in OPS[node.op].roles[: len(inputs)] and inputs[2]:
            (x, w), bias = (self._stored[name].quant for name in inputs[:2]), self._stored[inputs[2]]
            if x and w and bias.dtype is not None and bias.dtype.kind == "i":  # in steps of the integer sums
                whole, inputs[2] = _float_like(draft, bias.name), _float_like(draft, bias.name)
                steps = draft.constant(np.float32(x.scales[0]) * np.array(w.scales, _FLOAT32))
                nodes += [make_node("cast", [bias.name], whole, to=_FLOAT32), Node("mul", (whole, steps), (inputs[2],))]
        name, *others = node.outputs
        if name not in self._bounds or name not in self._real:
            return [*nodes, replace(node, inputs=tuple(inputs))]
        bounds, free = self._bounds[name], draft.like(name)
        clamp = make_node("clip", [free], name, low=bounds.low, high=bounds.high)
        return [*nodes, replace(node, inputs=tuple(inputs), outputs=(free, *others)), clamp]

    def _on_integers(self, node: Node, draft: Draft) -> list[Node]:
        copies = {
            name: draft.like(name, dtype=self._stored[name].dtype, quant=self._stored[name].quant)
            for name in (*node.inputs, *node.outputs)
            if name in self._real
        }
        before = [Node("convert", (name,), (copies[name],)) for name in dict.fromkeys(node.inputs) if name in copies]
        after = [Node("convert", (copies[name],), (name,)) for name in node.outputs if name in copies]
        return [*before, *renamed([node], copies), *after]


def _float_like(draft: Draft, name: str) -> str:
    return draft.like(name, dtype=_FLOAT32, quant=None)
