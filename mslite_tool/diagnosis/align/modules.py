"""Pair the inputs and outputs of PyTorch's modules with the tensors that enter and leave their layers in the file."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from mslite_tool.backends import Call, Dump
from mslite_tool.diagnosis.align.pairs import Match, Partners
from mslite_tool.diagnosis.align.sketches import CLOSE, Sketches
from mslite_tool.graph import Graph, Layer, Origin
from mslite_tool.importers.origins import SPELLINGS
from mslite_tool.runtime.trace import Tensors
from mslite_tool.tensorio.python_values import public_outputs

_REPEAT = re.compile(r"_\d+$")  # TorchScript's mark of a module's later calls
_FAR_NEARER = 4  # A neighbouring tensor overrides the paths if it is this many times nearer.
_ROUNDING = 1e-5  # Float32 rounding leaves two equal tensors this far apart.
_REACH = 3  # An optimiser may split a layer into this many that have no module path.


class Scopes:
    """The calls of modules, and their layers, by the paths that this file's exporter has for them."""

    def __init__(self, graph: Graph, calls: Sequence[Call]) -> None:
        written = {each for layer in graph.layers for each in layer.origin.holders}
        self.path: Callable[[Sequence[str]], str] = max(
            SPELLINGS, key=lambda spell: len(written.intersection(spell(each.stack) for each in calls))
        )
        self.calls: dict[str, list[Call]] = defaultdict(list)
        for call in calls:
            self.calls[self.path(call.stack)].append(call)
        self._holders = {layer: self._known(layer.origin) for layer in graph.layers}

    def of(self, layer: Layer | None) -> tuple[str, ...]:
        """The paths of the modules that hold the layer, the outermost first."""
        return self._holders.get(layer, ()) if layer else ()

    @cached_property
    def written(self) -> frozenset[str]:
        return frozenset(each for holders in self._holders.values() for each in holders)

    def _known(self, origin: Origin) -> tuple[str, ...]:
        if origin.module not in self.calls and (first := _REPEAT.sub("", origin.module)) in self.calls:
            origin = Origin(first)
        return tuple(each for each in origin.holders if each in self.calls)


def by_modules(sketches: Sketches, named: Partners) -> tuple[Partners, Sketches]:
    """The pairs in `named` and the new ones, and the sketches without the tensors that the file has folded away."""
    pairing = _Pairing(sketches)
    found, taken = dict(named), {theirs for theirs, _ in named.values()}
    for name, theirs, match in (*pairing.outputs(), *pairing.results(), *pairing.arguments()):
        if name not in found and theirs not in taken:
            found[name] = theirs, match
            taken.add(theirs)
    dump = sketches.dump
    spare = {*pairing.folded, *dump.outputs} - taken
    kept = Tensors({name: value for name, value in dump.values.items() if name not in spare})
    return found, Sketches(sketches.graph, sketches.ours, replace(dump, values=kept))


class _Pairing:
    def __init__(self, sketches: Sketches) -> None:
        self._sketches, self._graph = sketches, sketches.graph
        self._dump: Dump = sketches.dump
        self._scopes = scopes = Scopes(sketches.graph, sketches.dump.calls)
        self._leaving, self._entering = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
        for name in sketches.ours:
            if name not in self._graph.inputs and not self._graph.is_constant(name):
                made = set(scopes.of(self._graph.producers.get(name)))
                read = [set(scopes.of(each)) for each in self._readers(name)] + [set()] * (name in self._graph.outputs)
                for path in {path for each in read for path in made - each}:
                    self._leaving[path].append(name)
                for path in set().union(*read) - made:
                    self._entering[path].append(name)
        # A module that computes, yet has no layer, was folded: a BatchNorm or a ReLU into the module before it, and a
        # convolution into the BatchNorm after it. Without paths, only the BatchNorms are known to have gone.
        lost = [each for each in self._dump.calls if scopes.path(each.stack) not in scopes.written]
        products = {name for each in lost if each.has_matrix for name in each.outputs}
        self._next = {
            call.inputs[0]: call.outputs[0]
            for call in reversed(lost)
            if self._is_stepwise(call) and (scopes.written or (call.has_statistics and call.inputs[0] in products))
        }
        self._steps = {
            x.inputs[0]: x.outputs[0] for x in reversed(self._dump.calls) if self._is_stepwise(x)
        } | self._next
        normalised = {name for each in self._dump.calls if each.has_statistics for name in each.inputs}
        self.folded = {*self._next, *products & normalised} - set(self._dump.outputs)

    def outputs(self) -> Iterator[tuple[str, str, Match]]:
        """Pair the outputs by name, or else by position. If their numbers differ, the nearest values pair first."""
        named = {key: name for key, name in public_outputs(self._graph).items() if name in self._sketches.ours}
        ours, theirs = list(named.values()), self._dump.outputs
        if set(named) <= set(theirs):
            yield from ((name, key, Match.NAME) for key, name in named.items())
        elif len(ours) == len(theirs):
            yield from (
                (*pair, Match.POSITION) for pair in (*self._in_order(ours, theirs), *zip(ours, theirs, strict=True))
            )
        else:
            options = sorted(itertools.product(ours, theirs), key=lambda pair: self._sketches.distance(*pair))
            yield from ((*pair, Match.POSITION) for pair in options)

    def results(self) -> Iterator[tuple[str, str, Match]]:
        """Pair modules' results by path, unless a neighbouring tensor is far nearer: optimisers move and drop paths."""
        for path, calls in self._scopes.calls.items():
            for name, theirs in self._unmistakable(self._leaving[path], [each.outputs for each in calls]):
                plain = name, self._chain(theirs, self._next)[-1]
                ours = name, *self._unscoped(name, forward=True)
                options = itertools.product(ours, self._chain(theirs, self._steps))
                gap, best = min(((self._sketches.distance(*each), each) for each in options), key=lambda each: each[0])
                is_better = gap < CLOSE and _FAR_NEARER * gap + _ROUNDING < self._sketches.distance(*plain)
                yield *(best if is_better else plain), Match.MODULE

    def arguments(self) -> Iterator[tuple[str, str, Match]]:
        for path, calls in self._scopes.calls.items():
            for name, theirs in self._unmistakable(self._entering[path], [each.inputs for each in calls]):
                options = name, *self._unscoped(name, forward=False)
                best = min(options, key=lambda each: self._sketches.distance(each, theirs))
                is_close = self._sketches.distance(best, theirs) < CLOSE
                if is_close or (theirs not in self.folded and theirs not in self._next.values()):
                    yield best if is_close else name, theirs, Match.MODULE

    def _unmistakable(self, ours: Sequence[str], calls: Sequence[Sequence[str]]) -> Iterator[tuple[str, str]]:
        """Pair calls with layers in order. Tensors of one call that share a shape are left to be paired by values."""
        shape = self._dump.values.shape
        lone = [
            name
            for names in ([each for each in dict.fromkeys(call) if each] for call in calls)
            for name in names
            if sum(shape(each) == shape(name) for each in names) == 1
        ]
        return self._in_order(ours, lone)

    def _in_order(self, ours: Sequence[str], theirs: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Pair tensors in order, for each shape that both sides have equally often."""
        groups = defaultdict[object, list[str]](list)
        for name in theirs:
            groups[self._dump.values.shape(name), self._sketches.is_their_real(name)].append(name)
        for group in groups.values():
            fitting = [
                name
                for name in ours
                if self._sketches.arrangements(name, group[0])
                and self._sketches.is_real(name) == self._sketches.is_their_real(group[0])
            ]
            yield from zip(fitting, group, strict=True) if len(fitting) == len(group) else ()

    def _is_stepwise(self, call: Call) -> bool:
        if len(call.inputs) != 1 or len(call.outputs) != 1 or "" in call.inputs or call.inputs == call.outputs:
            return False
        shape = self._dump.values.shape
        return not call.has_matrix and shape(call.inputs[0]) == shape(call.outputs[0])

    def _chain(self, theirs: str, steps: Mapping[str, str]) -> list[str]:
        """`theirs`, and the results of the modules that follow it in turn. The chain stops before an output."""
        links = [theirs]
        while steps.get(links[-1], theirs) not in (*links, *self._dump.outputs):
            links.append(steps[links[-1]])
        return links

    def _readers(self, name: str) -> list[Layer]:
        """The layers that read the tensor's values, and not just its shape."""
        readers = self._graph.consumers.get(name, [])
        return [each for each in readers if not each.nodes or each.nodes[0].op != "shape"]

    def _unscoped(self, name: str, forward: bool) -> list[str]:
        """The tensors beyond the neighbouring layers that have no module."""
        graph, found, front = self._graph, list[str](), [name]
        for _ in range(_REACH):
            near = (x for each in front for x in (self._readers(each) if forward else [graph.producers.get(each)]))
            layers = [each for each in near if each and not self._scopes.of(each)]
            beyond = (each for layer in layers for each in (layer.outputs if forward else layer.reads))
            found += (front := [each for each in beyond if each in self._sketches.ours and not graph.is_constant(each)])
        return found
