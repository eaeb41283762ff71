"""The arithmetic of common kernels, where it differs from a format's own. Each is a rewrite of the graph."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from mslite_tool.graph import Array, Format, Graph, Kernels, Layer, Node
from mslite_tool.graph.rewrite import Draft, renamed, rewrite, rewrite_nodes
from mslite_tool.ops import OPS, Trait, has, make_node
from mslite_tool.quantisation.constants import constants_in
from mslite_tool.quantisation.schemes import Scheme

_INT8_ACCURACY_LEVEL = 4  # of ONNX Runtime's MatMulNBits
_TF32_BITS = 11


@dataclass(frozen=True)
class Arithmetic:
    name: str
    apply: Callable[[Graph], Graph]
    apply_once: Callable[[Graph], Graph] | None = None  # for a single run, without keeping a copy of the weights


def with_kernels(graph: Graph, kernels: Kernels) -> Graph:
    quantised = ((name, each, each.quant) for name, each in graph.tensors.items() if each.quant)
    changed = {name: replace(each, quant=replace(quant, kernels=kernels)) for name, each, quant in quantised}
    return replace(graph, tensors={**graph.tensors, **changed})


def _tf32(node: Node, draft: Draft) -> list[Node]:
    if not has(node, Trait.MULTIPLIES):
        return [node]
    factors = [make_node("shorten", [name], draft.like(name), bits=_TF32_BITS) for name in node.inputs[:2]]
    return [*factors, replace(node, inputs=(*(each.outputs[0] for each in factors), *node.inputs[2:]))]


def _asks_for_int8(layer: Layer) -> bool:
    return layer.attributes.get("accuracy_level") == _INT8_ACCURACY_LEVEL


def _int8_activations(layer: Layer, draft: Draft) -> list[Node]:
    nodes = []
    for node in layer.nodes:
        if _asks_for_int8(layer) and has(node, Trait.MULTIPLIES):
            x, block = draft.like(node.inputs[0]), layer.attributes["block_size"]
            nodes.append(make_node("round_blocks", node.inputs[:1], x, block=block))
            node = replace(node, inputs=(x, *node.inputs[1:]))
        nodes.append(node)
    return nodes


OWN = Arithmetic("the format's reference rounding", lambda graph: graph)
TENSOR_FLOAT = Arithmetic("TF32", partial(rewrite_nodes, rule=_tf32))
INT8_ACTIVATIONS = Arithmetic("ONNX Runtime's int8 activations", partial(rewrite, rule=_int8_activations))
REQUANTISATIONS = tuple(
    Arithmetic(name, partial(with_kernels, kernels=kernels))
    for kernels, name in {
        Kernels.XNNPACK: "XNNPACK's rounding",
        Kernels.RUY: "ruy's rounding",
        Kernels.MICRO: "TFLite Micro's rounding",
        Kernels.SINGLE_ROUNDING: "TFLite's single rounding",
    }.items()
)


def requantisations(graph: Graph) -> tuple[Arithmetic, ...]:
    """The kernels' roundings that could change the results of the graph's integer products."""
    nodes = (node for layer in graph.layers for node in layer.nodes if has(node, Trait.MULTIPLIES))
    has_products = any(graph.tensors[node.outputs[0]].quant for node in nodes)
    return REQUANTISATIONS if has_products and graph.format is not Format.ONNX else ()


def ways_to_store(graph: Graph, scheme: Scheme) -> Iterator[Arithmetic]:
    """The ways in which converters apply a scheme to the weights, the likeliest first."""
    yield with_stored_weights(graph, scheme)
    if not scheme.is_integer:
        yield with_stored_weights(graph, scheme, with_biases=True)
    elif any(node.op == "conv_transpose" for layer in graph.layers for node in layer.nodes):
        yield with_stored_weights(graph, scheme, in_stored_order=True)


def with_stored_weights(
    graph: Graph, scheme: Scheme, in_stored_order: bool = False, with_biases: bool = False
) -> Arithmetic:
    """The weights of its products as a converter stores them, after it has folded a BatchNorm into them.

    `in_stored_order` cuts a transposed convolution's weights into as many runs as it has channels, as MNN does.
    """
    constants = {each.name: each for each in constants_in(graph) if not each.stored.quant}

    def rounded(name: str, weights: Array) -> Array:
        own = constants[name]
        if (axis := own.channel_axis) is None:  # a recurrent layer's, with a row for each unit of each gate
            return scheme.round(weights.reshape(-1, weights.shape[-1]), 0).reshape(weights.shape)
        gains = _folded_gains(graph, own.nodes[0]).reshape(-1, *(1,) * (weights.ndim - axis - 1))
        folded = weights * gains if (has_gains := (gains != 1).any()) else weights
        if in_stored_order and own.nodes[0].op == "conv_transpose":
            return (scheme.round(folded.reshape(folded.shape[axis], -1), 0).reshape(folded.shape) / gains).astype("f")
        found = scheme.round(folded, axis)
        return (found / gains).astype(np.float32, copy=False) if has_gains else found

    kept = cache(lambda name: rounded(name, constants[name].rounded))

    def matrices(node: Node) -> list[str]:
        own = [constants[name] for name in node.inputs if name in constants]
        if with_biases and (node.op == "add" or has(node, Trait.MULTIPLIES) or "time" in OPS[node.op].axes):
            return [each.name for each in own if each.rounded.ndim]
        if "time" in OPS[node.op].axes:
            return [each.name for each in own if each.rounded.ndim == max(2, *(x.rounded.ndim for x in own))]
        is_product = has(node, Trait.MULTIPLIES)
        return [x.name for x in own if is_product and x.name == node.inputs[1] and x.channel_axis is not None]

    def rule(node: Node, draft: Draft) -> list[Node]:
        changed = {name: draft.constant(kept(name)) for name in matrices(node)}
        return renamed([node], changed) if changed else [node]

    def passing_rule(node: Node, draft: Draft) -> list[Node]:
        changed = {name: draft.like(name) for name in matrices(node)}
        before = [make_node("when_run", [name], new, change=partial(rounded, name)) for name, new in changed.items()]
        return [*before, *renamed([node], changed)] if changed else [node]

    name = f"weights stored in {scheme.name}"
    return Arithmetic(name, partial(rewrite_nodes, rule=rule), partial(rewrite_nodes, rule=passing_rule))


def _folded_gains(graph: Graph, product: Node) -> Array:
    match [node for layer in graph.consumers.get(product.outputs[0], ()) for node in layer.nodes]:
        case [Node(op="batch_norm", inputs=(_, scale, _, _, variance), attrs=attrs)] if scale:
            gains, spreads = graph.tensors[scale].data, graph.tensors[variance].data
            if gains is not None and spreads is not None:
                return np.where(gains, gains, 1) / np.sqrt(spreads + attrs["epsilon"])
    return np.ones(1, np.float32)


def has_int8_activations(graph: Graph) -> bool:
    return any(map(_asks_for_int8, graph.layers))
