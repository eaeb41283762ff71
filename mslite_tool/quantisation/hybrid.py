"""TFLite's dynamic range: within one layer, the input is quantised, multiplied by whole weights, and scaled back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mslite_tool.graph import Graph, Layer, Node
from mslite_tool.graph.rewrite import Draft, NodeRule, rewrite
from mslite_tool.ops import Trait, has, make_node


class Hybrid(NamedTuple):
    cast: Node  # of the weights
    quantiser: Node
    product: Node
    scaling: Node

    def with_rounded_input(self, rule: NodeRule) -> NodeRule:
        """Wrap a rule for the float product, so that its input is first rounded as the hybrid layer does."""

        def rounding(node: Node, draft: Draft) -> Sequence[Node]:
            steps, scales, x = (draft.like(node.inputs[0]) for _ in range(3))
            quantiser = replace(self.quantiser, inputs=node.inputs[:1], outputs=(steps, scales))
            product = replace(node, inputs=(x, *node.inputs[1:]))
            return [quantiser, make_node("mul", [steps, scales], x), *rule(product, draft)]

        return rounding


def hybrid_of(graph: Graph, layer: Layer) -> Hybrid | None:
    """The layer's parts, if it is a hybrid with one product and signed weights, scaled by channel or by tensor."""
    match [each for each in layer.nodes if each.op not in ("transpose", "reshape")][:4]:
        case [Node(op="cast") as cast, Node(op="tflite_dynamic_quantize") as quantiser, product, scaling]:
            weights = graph.tensors[cast.inputs[0]]
            is_linked = product.inputs[0] == quantiser.outputs[0] and scaling.inputs[0] == product.outputs[0]
            if is_linked and scaling.op == "scale_sums" and has(product, Trait.MULTIPLIES):
                return Hybrid(cast, quantiser, product, scaling) if weights.dtype != np.uint8 else None
    return None


def with_float_hybrids(graph: Graph) -> Graph:
    """Replace each hybrid by a float product of the unquantised input and the dequantised weights."""
    found = {layer: each for layer in graph.layers if (each := hybrid_of(graph, layer))}

    def rule(layer: Layer, _: Draft) -> Sequence[Node]:
        if layer not in found:
            return layer.nodes
        cast, quantiser, product, scaling = found[layer]
        bias = scaling.inputs[3] if scaling.inputs[3:] else ""
        inputs = quantiser.inputs[0], product.inputs[1], bias, *product.inputs[3:]
        changed = {
            cast: Node("convert", cast.inputs, cast.outputs),
            product: replace(product, inputs=inputs, outputs=scaling.outputs),
        }
        return [changed.get(each, each) for each in layer.nodes if each is not quantiser and each is not scaling]

    return rewrite(graph, rule) if found else graph
