"""The float model's layers for those of the quantised one, since a quantising tool knows only the former."""

from __future__ import annotations

from collections.abc import Iterable

from mslite_tool.graph import Format, Layer
from mslite_tool.graph.spans import layers_behind
from mslite_tool.quantisation.levels import quantised_form
from mslite_tool.remedies.recipes.order import Order
from mslite_tool.text import some


def originals(order: Order, layers: Iterable[Layer]) -> dict[Layer, list[Layer]]:
    """The float model's layers for each of ours, including folded activations. The list is empty if none is found."""
    graph, source, pairs = order.graph, order.source, order.comparison.pairs
    paired, found = {pair.theirs for pair in pairs.values()}, {}
    named = {each.name: each for each in source.layers} if graph.format is Format.ONNX else {}
    for layer in layers:
        names = (each for name in layer.outputs for each in (name, quantised_form(graph, name)))
        theirs = [pairs[name].theirs for name in names if name in pairs]
        behind = {
            each
            for name in theirs
            if source.producers.get(name) in source.positions
            for each in layers_behind(source, [name], paired.__contains__)
        }
        namesake = named.get(layer.name) or named.get(layer.name.removesuffix("_quant").removesuffix("_MatMul"))
        found[layer] = sorted({*behind, *filter(None, [namesake])}, key=source.positions.__getitem__)
    return found


def left_out(order: Order) -> tuple[list[Layer], list[Layer]]:
    """The float model's layers that must stay float, in running order, and our layers that have no counterpart."""
    found = originals(order, order.in_float)
    theirs = sorted({each for layers in found.values() for each in layers}, key=order.source.positions.__getitem__)
    return theirs, [layer for layer, layers in found.items() if not layers]


def lacking(layers: Iterable[Layer]) -> list[str]:
    """The remark on layers that a recipe cannot name, if there are any."""
    names = [layer.name for layer in layers]
    return [f"The recipe lacks {some(names)}: the float model has no named layer to match."] if names else []
