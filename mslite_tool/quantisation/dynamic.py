"""ONNX's dynamic quantisation, as ONNX Runtime's quantiser spells it out.

DynamicQuantizeLinear feeds an integer product. Its sums are cast to float, and multiplied by the two scales' product.
An embedding is looked up in a table of integers, and dequantised after that.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mslite_tool.graph import Format, Graph, Layer, Node, Quant, Rounding
from mslite_tool.graph.rewrite import Draft, renamed, rewrite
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
    """The dynamically quantised products whose quantiser feeds nothing but such products."""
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


def integer_lookups(graph: Graph) -> dict[Layer, Quant]:
    """The lookups whose result is only dequantised, each with its quantisation."""
    found: dict[Layer, Quant] = {}
    for layer in graph.layers:
        table = graph.tensors[layer.inputs[0]] if layer.type == "Gather" and graph.format is Format.ONNX else None
        if table is None or table.data is None or table.quant or layer.outputs[0] in graph.outputs:
            continue
        readers = graph.consumers.get(layer.outputs[0], [])
        if len(readers) == 1 and readers[0].type == "DequantizeLinear":
            quant = graph.tensors[readers[0].nodes[0].outputs[0]].quant
            found |= {layer: quant} if quant and quant.axis is None else {}
    return found


def with_float_lookups(graph: Graph) -> Graph:
    """Each of `integer_lookups` reads its table dequantised, as it would in QDQ form."""
    lookups = integer_lookups(graph)
    loads = {graph.consumers[layer.outputs[0]][0] for layer in lookups}
    results = (graph.tensors[layer.outputs[0]] for layer in lookups)
    changed = {each.name: replace(each, dtype=_FLOAT32) for each in results}

    def rule(layer: Layer, draft: Draft) -> Sequence[Node]:
        if layer in loads:
            return [Node("identity", layer.inputs[:1], layer.outputs)]
        if layer not in lookups:
            return layer.nodes
        table = layer.inputs[0]
        labelled, real = draft.like(table, quant=lookups[layer]), draft.like(table, dtype=_FLOAT32)
        loading = Node("identity", (table,), (labelled,)), Node("convert", (labelled,), (real,))
        return [*loading, *renamed(layer.nodes, {table: real})]

    return rewrite(replace(graph, tensors={**graph.tensors, **changed}), rule) if lookups else graph


def as_float_products(graph: Graph, found: Sequence[DynamicProduct]) -> Graph:
    """Replace each by a float product of the unquantised input and the weights, which stay quantised."""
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
