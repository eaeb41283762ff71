"""ONNX's dynamic quantisation, as ONNX Runtime's quantiser spells it out.

DynamicQuantizeLinear feeds an integer product. Its sums are cast to float, and multiplied by the two scales' product.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mslite_tool.graph import Graph, Layer, Node, Quant, Rounding
from mslite_tool.graph.rewrite import Draft, rewrite
from mslite_tool.ops import Trait, has

_FLOAT32 = np.dtype(np.float32)


@dataclass(frozen=True, eq=False)
class DynamicProduct:
    quantiser: Layer
    product: Layer
    scaling: Layer  # the Mul that gives the real result
    weights: str
    scale: str  # of the weights
    quant: Quant


def dynamic_products(graph: Graph) -> list[DynamicProduct]:
    """Only those whose quantiser feeds nothing else."""
    found = [each for layer in graph.layers if (each := _dynamic_product(graph, layer))]
    products = {each.product for each in found}
    return [each for each in found if products.issuperset(graph.consumers[each.quantiser.outputs[0]])]


def _dynamic_product(graph: Graph, product: Layer) -> DynamicProduct | None:
    def only_reader(layer: Layer | None, kind: str) -> Layer | None:
        readers = graph.consumers.get(layer.outputs[0], []) if layer else []
        return readers[0] if len(readers) == 1 and readers[0].type == kind else None

    if product.type not in ("MatMulInteger", "ConvInteger") or len(product.inputs) != 4:
        return None
    quantiser, scaling = graph.producers.get(product.inputs[0]), only_reader(only_reader(product, "Cast"), "Mul")
    if not (quantiser and scaling and quantiser.type == "DynamicQuantizeLinear"):
        return None
    scales = [
        each for name in scaling.inputs if (each := graph.producers.get(name)) and quantiser.outputs[1] in each.inputs
    ]
    scale = next((name for each in scales for name in each.inputs if graph.tensors[name].data is not None), None)
    values, zero = (graph.tensors[product.inputs[index]].data for index in (1, 3))
    if scale is None or values is None or zero is None:
        return None
    axis = 0 if product.type == "ConvInteger" else values.ndim - 1
    quant = Quant.of(np.asarray(graph.tensors[scale].data), zero, Rounding.ONNX, axis)
    return DynamicProduct(quantiser, product, scaling, product.inputs[1], scale, quant)


def as_float_products(graph: Graph, found: Sequence[DynamicProduct]) -> Graph:
    """Each becomes a float product of the unquantised input and the weights, which keep their quantisation."""
    by_layer = {layer: each for each in found for layer in (each.quantiser, each.product, each.scaling)}
    changed = {each.weights: replace(graph.tensors[each.weights], quant=each.quant) for each in found}
    for name in (layer.outputs[0] for each in found for layer in (each.quantiser, each.product)):
        changed[name] = replace(graph.tensors[name], dtype=_FLOAT32, quant=None)

    def rule(layer: Layer, draft: Draft) -> Sequence[Node]:
        if (each := by_layer.get(layer)) is None:
            return layer.nodes
        if layer is each.product:
            node = next(node for node in layer.nodes if has(node, Trait.MULTIPLIES))
            return [replace(node, inputs=layer.inputs[:2], outputs=layer.outputs)]
        if layer is each.scaling:
            return [Node("identity", graph.consumers[each.product.outputs[0]][0].outputs, layer.outputs)]
        (node,) = (node for node in layer.nodes if has(node, Trait.RUN_TIME_SCALES))
        unused = replace(
            node, inputs=layer.inputs, outputs=(draft.like(layer.outputs[0], dtype=None), *layer.outputs[1:])
        )
        return [unused, Node("identity", layer.inputs, layer.outputs[:1])]

    return rewrite(replace(graph, tensors={**graph.tensors, **changed}), rule)
