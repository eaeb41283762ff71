"""The activations that must keep one scale among them, and those whose scale a kernel fixes."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from mslite_tool.graph import Format, Graph, Layer, Quant
from mslite_tool.ops import OPS, Trait, has, multiplies
from mslite_tool.quantisation.floating import quantised_activations
from mslite_tool.quantisation.levels import Levels, only_converts, quantised_form
from mslite_tool.quantisation.quantisers import Range

# TFLite and MindSpore Lite fix the output scales of these ops.
_FIXED_RESULTS = ("softmax", "log_softmax", "sigmoid", "tanh", "l2_normalize")


@dataclass(frozen=True, eq=False)
class Tie:
    """Ranges that change together, as those on both sides of a pooling or a concatenation do."""

    ranges: tuple[Range, ...]
    tensors: tuple[str, ...]  # all that have their scale
    levels: Levels
    is_fixed: bool


def ties_of(graph: Graph, ranges: Iterable[Range], apart: Collection[Layer] = ()) -> list[Tie]:
    """Group the ranges that have levels into ties. The layers in `apart` tie nothing together."""
    groups = {name: [name] for name in quantised_activations(graph)}
    ranges, fixed = [each for each in ranges if each.levels], set[str]()

    def join(names: Iterable[str]) -> None:
        whole = list(dict.fromkeys(each for name in names for each in groups[name]))
        groups.update(dict.fromkeys(whole, whole))

    for each in ranges:
        join(each.tensors)
    for layer in (each for each in graph.layers if each not in apart):
        names = [name for name in (*layer.reads, *layer.outputs) if name in groups]
        fixed.update(_fixed_by(graph, layer, names))
        if not any(has(node, Trait.MULTIPLIES) or has(node, Trait.ARITHMETIC) for node in layer.nodes):
            for quant in {graph.tensors[name].quant for name in names}:
                join(name for name in names if graph.tensors[name].quant == quant)
    members: dict[tuple[str, ...], list[Range]] = {}
    for each in ranges:
        members.setdefault(tuple(groups[each.tensors[0]]), []).append(each)
    return [
        Tie(tuple(own), names, Levels.of(graph.tensors[names[0]]), not fixed.isdisjoint(names))
        for names, own in members.items()
    ]


def by_range(ties: Iterable[Tie]) -> dict[Range, Tie]:
    return {each: tie for tie in ties for each in tie.ranges}


def _fixed_by(graph: Graph, layer: Layer, names: list[str]) -> Iterator[str]:
    """The layer's quantised activations whose scales cannot change, since more of the file depends on them."""
    ops = [OPS[node.op] for node in layer.nodes]
    constants = [graph.tensors[name] for name in layer.reads if graph.is_constant(name)]
    quants: set[Quant | None] = {graph.tensors[name].quant for name in names}
    is_opaque = layer.bodies or any("time" in op.axes for op in ops) or layer.type.upper() == "CAST"
    is_opaque = is_opaque or any(node.op == "custom" for node in layer.nodes)
    shares_with_constant = not multiplies(layer) and any(each.quant in quants for each in constants)
    has_bias_of_two = multiplies(layer) and len(set(names) - set(layer.outputs)) > 1 and any(x.quant for x in constants)
    if is_opaque or shares_with_constant or has_bias_of_two or (all(op.raw for op in ops) and len(quants) > 1):
        yield from names
    elif graph.format is not Format.ONNX and any(node.op in _FIXED_RESULTS for node in layer.nodes):
        yield from layer.outputs


def echoes_of(graph: Graph, ranges: Iterable[Range]) -> dict[Range, list[Range]]:
    """For each range, the later ones whose values and levels are its own times a constant. They add no error."""
    by_tensor = {name: each for each in ranges if each.levels for name in each.tensors}
    leaders: dict[Range, Range] = {}
    for each in dict.fromkeys(by_tensor.values()):
        if not (layer := each.layer) or [x.op for x in layer.nodes] not in (["mul"], ["div"]):
            continue
        sources = [name for name in layer.inputs if not graph.is_constant(name)]
        earlier = by_tensor.get(quantised_form(graph, sources[0])) if len(sources) == 1 else None
        factors = [graph.tensors[_stored_form(graph, name)].data for name in layer.inputs if name not in sources]
        if earlier and factors[0] is not None and factors[0].size == 1 and _zero(each) == _zero(earlier):
            leaders[each] = leaders.get(earlier, earlier)
    found: dict[Range, list[Range]] = {}
    for each, leader in leaders.items():
        found.setdefault(leader, []).append(each)
    return found


def _stored_form(graph: Graph, name: str) -> str:
    return graph.producers[name].inputs[0] if name in graph.producers else name


def _zero(quantiser: Range) -> int:
    assert quantiser.levels
    return round(-quantiser.levels.low / quantiser.levels.step)


def joined_outputs(graph: Graph) -> set[Layer]:
    """The concatenations that feed a float output, as of boxes and scores, and the moves and conversions after them."""
    found: set[Layer] = set()
    for name in (each for each in graph.outputs if not graph.tensors[each].quant):
        moves = []
        while (layer := graph.producers.get(name)) and len(graph.consumers.get(name, ())) < 2:
            moves.append(layer)
            sources = [each for each in layer.reads if not graph.is_constant(each)]
            if [node.op for node in layer.nodes] == ["concat"]:
                found.update(moves)
            if len(sources) != 1 or not (only_converts(layer) or all(OPS[node.op].raw for node in layer.nodes)):
                break
            name = sources[0]
    return found
