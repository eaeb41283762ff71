"""Pair tensors by the user's map, by their names, and by their places among the outputs."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from mslite_tool.backends import Dump, Kind
from mslite_tool.diagnosis.align.pairs import Match, Partners
from mslite_tool.diagnosis.align.sketches import RELATED, SAME, Sketches
from mslite_tool.errors import InputError
from mslite_tool.graph import Graph, Layer
from mslite_tool.ops import Trait, has
from mslite_tool.runtime.trace import Tensors
from mslite_tool.text import some, spelling

_FUSED_NAME = re.compile(r"(?:hard_swish_)?(.*?)(?:_post|_gelu|_layer_?norm)?", re.DOTALL)
_LEARNT = 8  # With this many distinct values, a constant is the same in two layers only if they are one layer.
_NUMBER = re.compile(r"_\d+$")
_NUMBERED_OPERATOR = re.compile(r"([A-Z0-9_]+)-(\d+)")

_Proposals = Iterator[tuple[str, str, Match]]  # our name, theirs, and how


def by_names(sketches: Sketches, chosen: Partners) -> Partners:
    """The pairs that are `chosen` already, and those that signatures, names and positions give."""
    found, taken = dict(chosen), {theirs for theirs, _ in chosen.values()}
    for proposals in (_by_signature(sketches), _by_names(sketches), _by_place(sketches)):
        for name, theirs, match in proposals:
            if name not in found and (theirs not in taken or (match is Match.POSITION and sketches.dump.other_model)):
                found[name] = theirs, match
                taken.add(theirs)
    return found


def mapped(graph: Graph, ours: Tensors, dump: Dump, overrides: Sequence[str]) -> Partners:
    """The pairs of --map. The last one for a tensor counts."""
    names, found = _own_names(graph), Partners()
    for text in overrides:
        splits = [(text[:at], text[at + 1 :]) for at, char in enumerate(text) if char == "="]  # a name may hold one too
        if not splits:
            raise InputError(f"--map must look like OURS=THEIRS, not {text!r}")
        given, theirs = next((each for each in splits if each[0] in names), splits[0])
        if names.get(given) not in ours if theirs else given not in names and text[:-1] not in dump.values:
            raise InputError(f"--map: the model has no tensor or layer {given!r}")
        if theirs and theirs not in dump.values:
            raise InputError(f"--map: the reference has no tensor {theirs!r}; it has {some(dump.values)}")
        found |= {names[given]: (theirs, Match.MAP)} if theirs else {}
    return found


def left_out(graph: Graph, overrides: Sequence[str]) -> set[str]:
    """The tensors of either side that --map NAME= leaves out."""
    names = _own_names(graph)
    return {each for text in overrides if text.endswith("=") for each in (text[:-1], names.get(text[:-1], text[:-1]))}


def _own_names(graph: Graph) -> dict[str, str]:
    """Our tensor for each name that the user may give it: its own, its layer's or its signature's."""
    layers = {layer.name: layer.outputs[0] for layer in graph.layers if layer.outputs}
    return {**layers, **graph.output_aliases, **{x: x for x in (*graph.inputs, *graph.layer_outputs, *graph.outputs)}}


def _by_signature(sketches: Sketches) -> _Proposals:
    """Two files may both have a `StatefulPartitionedCall:0`, and mean different outputs by it."""
    graph, dump = sketches.graph, sketches.dump
    ours = {name: name for name in graph.outputs} | dict(graph.signature.outputs if graph.signature else {})
    aliases = dump.other_model.signature.outputs if dump.other_model and dump.other_model.signature else {}
    for alias, name in ours.items() if dump.kind is not Kind.SAME_MODEL else ():
        theirs = aliases.get(alias, alias)
        if (alias != name or alias in aliases) and name in sketches.ours and theirs in dump.values:
            yield name, theirs, Match.NAME


def _by_names(sketches: Sketches) -> _Proposals:
    """A converter names a fused node after its first layer, and gives it the value of its last."""
    graph, dump = sketches.graph, sketches.dump
    if dump.kind is Kind.SAME_MODEL:
        yield from ((name, name, Match.NAME) for name in dump.values if name in sketches.ours)
        return
    ours, theirs = _Names(graph, sketches.ours), list(dump.values)
    alone = sum(
        (ours.layer(name) is not None) - (name in sketches.ours) for name in theirs if name not in graph.outputs
    )
    converted = dump.other_model.format is not graph.format if dump.other_model else alone > 0
    fused: list[tuple[str, str, Match]] = []
    other = _Names(dump.other_model, dump.values) if dump.other_model else None
    if converted and other:
        named = {layer for name in sketches.ours if (layer := other.layer(name))}
        for name in sketches.ours if len(named) > len({ours.layer(name) for name in theirs} - {None}) else ():
            chain = other.chain(name, named)
            if partner := _fused_end({each: sketches.distance(name, each) for each in chain}, whole=True):
                fused.append((name, partner, Match.LAYER_NAME))
    if not fused:
        named = {layer for name in theirs if (layer := ours.layer(name))}
        for name in theirs:
            chain = ours.chain(name, named) if converted or name not in sketches.ours else []
            if own := _fused_end({each: sketches.distance(each, name) for each in chain}, whole=bool(dump.other_model)):
                fused.append((own, name, Match.LAYER_NAME))
    exact = [
        (name, name, Match.NAME)
        for name in theirs
        if name in sketches.ours and _is_namesake(sketches, name, ours, other)
    ]
    spelled = [
        (own, name, Match.NAME) for name in theirs if (own := ours.tensor(name)) and sketches.arrangements(own, name)
    ]
    if converted:
        yield from (each for each in exact if each[0] in graph.outputs)
        yield from fused
    yield from exact
    yield from (each for each in spelled if each[0] != each[1])
    yield from fused


def _is_namesake(sketches: Sketches, name: str, ours: _Names, other: _Names | None) -> bool:
    """Whether equal names mean one tensor. Exporters number their tensors, so between two models it may be chance.

    It is no chance if layers of the same name lead to it on both sides, even if one has folded an activation. Nor is
    it if one layer with the same learnt values makes or reads it on both.
    """
    if other is None or name in sketches.graph.outputs:
        return True
    alike = any(
        name in b.chain(maker.name, set()) for a, b in ((ours, other), (other, ours)) if (maker := a.maker(name))
    )
    alike = alike or _is_renamed_copy(ours.maker(name), other.maker(name))
    if not sketches.arrangements(name, name):
        return False
    if not ours.weighted_neighbours(name).isdisjoint(other.weighted_neighbours(name)):
        return True
    if (maker := ours.maker(name)) and 0 < other.count_like(maker) != ours.count_like(maker):
        return sketches.distance(name, name) < SAME  # one more such layer shifts the numbers of those after it
    return alike or sketches.distance(name, name) < RELATED


def _is_renamed_copy(ours: Layer | None, theirs: Layer | None) -> bool:
    """Whether one layer replaced the other: a quantiser adds a suffix to the name, and keeps the first input."""
    if ours is None or theirs is None or ours.inputs[:1] != theirs.inputs[:1]:
        return False
    short, long = sorted((ours.name, theirs.name), key=len)
    return bool(re.fullmatch(re.escape(short) + r"_[A-Za-z]\w*", long))


def _fused_end(distances: Mapping[str, float], whole: bool) -> str | None:
    """The nearest tensor of a fused chain.

    Against a `whole` model, the last is preferred unless another is far nearer.
    """
    fitting = [name for name in reversed(list(distances)) if distances[name] < float("inf")]
    if fitting and whole and distances[fitting[0]] < max(RELATED, 2 * min(distances.values())):
        return fitting[0]
    return min(fitting, key=distances.__getitem__, default=None)


def _by_place(sketches: Sketches) -> _Proposals:
    """Nameless files that are numbered as outputs, and the only output of two models."""
    outputs, dump = sketches.graph.outputs, sketches.dump
    places = {n: e.index for n, e in dump.entries.items() if not e.named and not e.node and e.index is not None}
    if dump.other_model and len(dump.other_model.outputs) == len(outputs) == 1:
        places = {dump.other_model.outputs[0]: 0}
    if len(dump.entries) == len(outputs) == 1 and not (only := next(iter(dump.entries.values()))).named:
        lone = [name for name in dump.values if outputs[0] in sketches.ours and only.untyped]
        yield from ((outputs[0], name, Match.POSITION) for name in lone if sketches.paddings(outputs[0], name))
    for theirs, index in places.items():
        present = index < len(outputs) and outputs[index] in sketches.ours and theirs in dump.values
        if present and (dump.other_model or sketches.arrangements(outputs[index], theirs)):
            yield outputs[index], theirs, Match.POSITION


def _by_spelling(names: Iterable[str]) -> dict[str, str]:
    spellings = {name: spelling(name) for name in names}
    uses = Counter(spellings.values())
    return {spelling: name for name, spelling in spellings.items() if uses[spelling] == 1}


class _Names:
    """Looks up a graph's tensors and layers by the names that others give them."""

    def __init__(self, graph: Graph, present: Iterable[str]) -> None:
        self._graph, self._present = graph, set(present)
        self._layers = {layer.name: layer for layer in graph.layers if layer.outputs}
        self._spelled_tensors, self._spelled_layers = _by_spelling(self._present), _by_spelling(self._layers)
        self._series = Counter(_NUMBER.sub("", name) for name in self._layers)

    def count_like(self, layer: Layer) -> int:
        """The layers whose names differ from its own in their last number alone."""
        return self._series[_NUMBER.sub("", layer.name)]

    def tensor(self, name: str) -> str | None:
        return self._spelled_tensors.get(spelling(name))

    def maker(self, name: str) -> Layer | None:
        return self._graph.producers.get(name)

    def weighted_neighbours(self, name: str) -> set[Hashable]:
        """A key for each layer that makes or reads the tensor and has a vector of learnt values, such as a bias."""
        graph, found = self._graph, set[Hashable]()
        for layer in filter(None, (self.maker(name), *graph.consumers.get(name, ()))):
            for each in (x for x in layer.inputs if len(graph.consumers.get(x, ())) == 1):
                data = graph.tensors[each].data
                if data is not None and data.dtype.kind == "f" and data.ndim == 1 and len(np.unique(data)) >= _LEARNT:
                    found.add((layer.type, layer.inputs, layer.outputs, data.tobytes()))
        return found

    def layer(self, name: str) -> Layer | None:
        bare = _FUSED_NAME.fullmatch(name)
        for each in (name, bare[1] if bare and not name.endswith("_post") else name, re.sub(r":\d+$", "", name)):
            if layer := self._layers.get(each) or self._layers.get(self._spelled_layers.get(spelling(each), "")):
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
            if layer in named or takes_more or any(has(node, Trait.STANDALONE) for node in layer.nodes):
                break
            found += layer.outputs
        return [each for each in found if each in self._present]
