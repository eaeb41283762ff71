"""Where a model rounds: the ranges of its activations, and the weights of its layers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from mslite_tool.graph import Graph, Layer, Tensor, is_float
from mslite_tool.ops import OPS, Role
from mslite_tool.quantisation.constants import Constant
from mslite_tool.quantisation.floating import quantised_activations
from mslite_tool.quantisation.levels import Levels, only_converts


@dataclass(frozen=True, eq=False)
class Range:
    """The quantiser of an activation, and those that only repeat it after the values have been moved."""

    layer: Layer | None  # that computes the values; None for an input
    tensors: tuple[str, ...]
    levels: Levels | None  # None for a dynamic quantiser, whose range is computed in each run.


@dataclass(frozen=True, eq=False)
class Weights:
    """The quantised constants of one layer."""

    layer: Layer
    constants: tuple[Constant, ...]
    sharers: tuple[Layer, ...] = ()  # later layers that read one of them too

    @property
    def layers(self) -> tuple[Layer, ...]:
        return self.layer, *self.sharers

    @property
    def can_split(self) -> bool:
        return not self.sharers and any(each.can_split for each in self.constants)

    @property
    def matrix(self) -> Constant | None:
        """The weights of its product, if it has one."""
        return next((each for each in self.constants if each.channel_axis is not None), None)

    @property
    def has_bias(self) -> bool:
        return any(each.role is Role.BIAS for each in self.constants)


Quantiser = Range | Weights


def place(quantiser: Quantiser) -> str:
    """Where the quantiser is, in the user's terms."""
    if isinstance(quantiser, Weights):
        return f"the weights of {quantiser.layer.label}"
    layer = quantiser.layer
    if layer is None or only_converts(layer):
        return f"input {(layer.reads if layer else quantiser.tensors)[0]!r}"
    return f"the {'output' if quantiser.levels else 'input'} of {layer.label}"


def ranges_of(graph: Graph) -> list[Range]:
    groups: dict[str, list[str]] = {}
    leaders: dict[str, str] = {}
    for name in quantised_activations(graph):
        layer = graph.producers.get(name)
        if name in graph.inputs or (layer and any(not OPS[node.op].raw for node in layer.nodes)):
            repeated = _repeated(graph, name, leaders) if layer else None
            leaders[name] = repeated or name
            groups.setdefault(leaders[name], []).append(name)
    return [
        Range(computed_by(graph, name), tuple(names), Levels.of(graph.tensors[name])) for name, names in groups.items()
    ]


def _repeated(graph: Graph, name: str, leaders: Mapping[str, str]) -> str | None:
    """The earlier quantiser with the same levels, if nothing has been computed since."""
    quant = graph.tensors[name].quant
    while (layer := graph.producers.get(name)) and only_moves(layer):
        sources = [each for each in layer.reads if not graph.is_constant(each) and _is_real(graph.tensors[each])]
        if len(sources) != 1:
            return None
        if (name := sources[0]) in leaders:
            return leaders[name] if graph.tensors[name].quant == quant else None
    return None


def first_operand(graph: Graph, layer: Layer) -> str:
    """The activation that a layer's weights act on; "" if there is none."""
    return next((x for x in layer.reads if not graph.is_constant(x) and _is_real(graph.tensors[x])), "")


def _is_real(tensor: Tensor) -> bool:
    return bool(tensor.quant) or tensor.dtype is None or is_float(tensor.dtype)


def only_moves(layer: Layer) -> bool:
    return only_converts(layer) or all(OPS[node.op].raw or node.attrs.get("kind") == "max" for node in layer.nodes)


def computed_by(graph: Graph, name: str) -> Layer | None:
    """The layer whose result a quantised tensor holds. For a quantised float input, that is the quantiser."""
    layer = graph.producers.get(name)
    while layer and only_converts(layer) and (earlier := graph.producers.get(layer.reads[0])):
        layer = earlier
    return layer


def weights_of(graph: Graph, constants: Iterable[Constant]) -> list[Weights]:
    """The quantised ones among `constants`, by the first layer that reads each."""
    layers, found = {layer.name: layer for layer in graph.layers}, dict[str, list[Constant]]()
    for each in (each for each in constants if each.stored.quant and layers.keys() >= set(each.layers)):
        found.setdefault(each.layers[0], []).append(each)
    sharers = ({layers[x]: None for each in own for x in each.layers[1:]} for own in found.values())
    return [
        Weights(layers[x], tuple(own), tuple(others)) for (x, own), others in zip(found.items(), sharers, strict=True)
    ]
