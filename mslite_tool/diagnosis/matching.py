"""Decide which of the reference's tensors is which of ours: by the user's map, by name, then by values."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from mslite_tool.diagnosis.alignment import RELATED, align
from mslite_tool.diagnosis.pairs import Pair, Sides
from mslite_tool.errors import InputError
from mslite_tool.graph import Graph, Layer
from mslite_tool.text import format_shape, some

RECOVERED = "later values"

# What converters fold into the layer before, as long as it keeps the shape and takes no other activation.
_HEAVY_OPS = frozenset({"conv", "conv_transpose", "matmul", "dense", "pool", "softmax", "transpose", "layer_norm"})
_FUSED_NAME = re.compile(r"(?:hard_swish_)?(.*?)(?:_post|_gelu|_layer_?norm)?", re.DOTALL)
_NUMBERED_OPERATOR = re.compile(r"([A-Z0-9_]+)-(\d+)")


def match(
    sides: Sides, overrides: Mapping[str, str], healed: Sides | None = None, recovered: Mapping[str, str] | None = None
) -> dict[str, Pair]:
    """Pairs by our tensors' names, in running order. `overrides` maps ours to theirs, or to "" for none.

    `healed` is a run with the known faults patched, whose values are the better ones to match by. `recovered` has
    the pairs that an experiment has found.
    """
    found: dict[str, tuple[str, str]] = {}
    taken: set[str] = set()
    for proposals in (_mapped(sides, overrides), _by_names(sides), _by_place(sides)):
        for name, theirs, how in proposals:
            if name not in found and (theirs not in taken or how == "map" or (how == "position" and sides.dump.graph)):
                found[name] = theirs, how
                taken.add(theirs)
    if not sides.dump.same_model:
        found |= {name: (theirs, RECOVERED) for name, theirs in (recovered or {}).items()}
        found |= align(healed or sides, {name: theirs for name, (theirs, _) in found.items()})
    found = {name: found[name] for name in sides.ours if name in found and found[name][0]}
    if all(name in sides.graph.inputs for name in found):
        listed = (f"{name} {format_shape(value.shape)}" for name, value in sides.dump.values.items())
        outputs = (f"{n} {format_shape(sides.ours[n].shape)}" for n in sides.graph.outputs if n in sides.ours)
        raise InputError(
            f"the reference matches no tensor of the model by name, shape or values. It has {some(listed)}, "
            f"and the model's outputs are {some(outputs)}. Pair them with --map OURS=THEIRS"
        )
    may_transpose = _may_transpose(sides, found)
    return {name: sides.pair(name, theirs, how, may_transpose) for name, (theirs, how) in found.items()}


def _may_transpose(sides: Sides, found: Mapping[str, tuple[str, str]]) -> bool:
    """No, if all the images whose shapes tell their layout have ours: a transposed one is then a fault."""
    images = [(name, theirs) for name, (theirs, _) in found.items() if sum(n > 1 for n in sides.ours[name].shape) > 2]
    options = [sides.arrangements(name, theirs) for name, theirs in images if name not in sides.graph.outputs]
    certain = [each[0].label for each in options if len(each) == 1]
    return not sides.dump.same_model and (not certain or any(certain))


def _mapped(sides: Sides, overrides: Mapping[str, str]) -> Iterator[tuple[str, str, str]]:
    layers = {layer.name: layer.outputs[0] for layer in sides.graph.layers if layer.outputs}
    for given, theirs in overrides.items():
        name = given if given in sides.ours else layers.get(given, given)
        if name not in sides.ours:
            raise InputError(f"--map: the model has no tensor or layer {given!r}")
        if theirs and theirs not in sides.dump.values:
            raise InputError(f"--map: the reference has no tensor {theirs!r}; it has {some(sides.dump.values)}")
        yield name, theirs, "map"


def _by_names(sides: Sides) -> Iterator[tuple[str, str, str]]:
    """A converter names a fused node after its first layer, and gives it the value of its last."""
    graph, dump = sides.graph, sides.dump
    ours, theirs = _Names(graph, sides.ours), list(dump.values)
    alone = sum((ours.layer(name) is not None) - (name in sides.ours) for name in theirs if name not in graph.outputs)
    converted = dump.graph.format is not graph.format if dump.graph else alone > 0
    fused: list[tuple[str, str, str]] = []
    if converted and dump.graph:
        other = _Names(dump.graph, dump.values)
        named = {layer for name in sides.ours if (layer := other.layer(name))}
        for name in sides.ours if len(named) > len({ours.layer(name) for name in theirs} - {None}) else ():
            chain = other.chain(name, named)
            if partner := _fused_end({each: sides.distance(name, each) for each in chain}, whole=True):
                fused.append((name, partner, "layer name"))
    if not fused and not dump.same_model:
        named = {layer for name in theirs if (layer := ours.layer(name))}
        for name in theirs:
            chain = ours.chain(name, named) if converted or name not in sides.ours else []
            if own := _fused_end({each: sides.distance(each, name) for each in chain}, whole=bool(dump.graph)):
                fused.append((own, name, "layer name"))
    exact = [(name, name, "name") for name in theirs if name in sides.ours and _is_namesake(sides, name)]
    spelled = [(own, name, "name") for name in theirs if (own := ours.tensor(name)) and sides.arrangements(own, name)]
    if converted:
        yield from (each for each in exact if each[0] in graph.outputs)
        yield from fused
    yield from exact
    yield from (each for each in spelled if each[0] != each[1])
    yield from fused


def _is_namesake(sides: Sides, name: str) -> bool:
    """Exporters number their tensors, so between two models an equal name may be chance."""
    other = sides.dump.graph
    if other is None or sides.dump.same_model or name in sides.graph.outputs:
        return True
    makers = [graph.producers.get(name) for graph in (sides.graph, other)]
    alike = len({maker and maker.name for maker in makers}) == 1
    return bool(sides.arrangements(name, name)) and (alike or sides.distance(name, name) < RELATED)


def _fused_end(distances: Mapping[str, float], whole: bool) -> str | None:
    """With a `whole` model nothing is left out, so the chain ends at its last link unless the values deny it."""
    fitting = [name for name in reversed(list(distances)) if distances[name] < float("inf")]
    if fitting and whole and distances[fitting[0]] < RELATED:
        return fitting[0]
    return min(fitting, key=distances.__getitem__, default=None)


def _by_place(sides: Sides) -> Iterator[tuple[str, str, str]]:
    """Nameless files that are numbered as outputs, and the only output of two models."""
    outputs, dump = sides.graph.outputs, sides.dump
    places = {n: e.index for n, e in dump.entries.items() if not e.named and not e.node and e.index is not None}
    if dump.graph and len(dump.graph.outputs) == len(outputs) == 1:
        places = {dump.graph.outputs[0]: 0}
    for theirs, index in places.items():
        present = index < len(outputs) and outputs[index] in sides.ours and theirs in dump.values
        if present and sides.arrangements(outputs[index], theirs):
            yield outputs[index], theirs, "position"


def _spelling(name: str) -> str:
    """What is left of a name once it has been a file's, or a word in calibration text."""
    return re.sub(r"\W", "_", name).strip("_")


def _by_spelling(names: Iterable[str]) -> dict[str, str]:
    spellings = {name: _spelling(name) for name in names}
    uses = Counter(spellings.values())
    return {spelling: name for name, spelling in spellings.items() if uses[spelling] == 1}


class _Names:
    """Looks up a graph's tensors and layers by the names that others give them."""

    def __init__(self, graph: Graph, present: Iterable[str]) -> None:
        self._graph, self._present = graph, set(present)
        self._layers = {layer.name: layer for layer in graph.layers if layer.outputs}
        self._spelled_tensors, self._spelled_layers = _by_spelling(self._present), _by_spelling(self._layers)

    def tensor(self, name: str) -> str | None:
        return self._spelled_tensors.get(_spelling(name))

    def layer(self, name: str) -> Layer | None:
        bare = _FUSED_NAME.fullmatch(name)
        for each in (name, bare[1] if bare and not name.endswith("_post") else name, re.sub(r":\d+$", "", name)):
            if layer := self._layers.get(each) or self._layers.get(self._spelled_layers.get(_spelling(each), "")):
                return layer
        if (numbered := _NUMBERED_OPERATOR.fullmatch(name)) and int(numbered[2]) < len(self._graph.layers):
            layer = self._graph.layers[int(numbered[2])]
            return layer if layer.type == numbered[1] else None
        return None

    def chain(self, name: str, named: set[Layer]) -> list[str]:
        """The tensors that a node called `name` may hold: its layer's, or those of what was fused into it."""
        graph, layer = self._graph, self.layer(name)
        if layer is None:
            return []
        found = list(layer.outputs)
        while len(layer.outputs) == 1 and len(readers := graph.consumers.get(found[-1], [])) == 1:
            layer = readers[0]
            takes_more = sum(not graph.is_constant(each) for each in layer.reads) > 1
            if layer in named or takes_more or any(node.op in _HEAVY_OPS for node in layer.nodes):
                break
            found += layer.outputs
        return [each for each in found if each in self._present]
