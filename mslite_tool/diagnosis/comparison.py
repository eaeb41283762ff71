"""A model beside its matched reference: the values to expect, and reruns of layers on them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mslite_tool.diagnosis.pairs import Pair
from mslite_tool.diagnosis.precision import Precision
from mslite_tool.diagnosis.references import Dump, arrays, trace
from mslite_tool.graph import Array, Graph, Layer, Value
from mslite_tool.runtime.executor import Executor, Options


@dataclass(frozen=True, eq=False)
class Trial:
    """Some layers, and the values to run them on. Experiments are trials with one thing changed."""

    graph: Graph  # its only output is `tensor`
    feeds: Mapping[str, Value]
    tensor: str


@dataclass(frozen=True, eq=False)
class Comparison:
    graph: Graph
    feeds: Mapping[str, Value]
    dump: Dump
    pairs: Mapping[str, Pair]
    precision: Precision
    threads: int = 1
    cancel: threading.Event | None = None

    def is_paired(self, name: str) -> bool:
        return name in self.pairs and self.pairs[name].arrangement is not None

    def expected(self, name: str) -> Array | None:
        """The reference's real values for one of our tensors, in our layout."""
        return self.target(name) if self.is_paired(name) else None

    def target(self, name: str) -> Array:
        """`expected`, of a tensor that is known to be paired."""
        return self.pairs[name].expected(self.dump)

    def stored(self, name: str) -> Array | None:
        """`expected` as our model would store it, ready to be fed."""
        return self._fed(name) if self.is_paired(name) else None

    def local(self, name: str) -> Array | None:
        """Our real values when the layers that make the tensor get the reference's inputs."""
        layer = self.graph.producers.get(name)
        return self.run(self.trial(name)) if layer in self.graph.positions else None

    def encode(self, name: str, real: Array) -> Array:
        like = self.pairs[name].type.dtype if name in self.pairs else np.asarray(self.feeds[name]).dtype
        quant = self.graph.tensors[name].quant
        with np.errstate(all="ignore"):
            return np.asarray(quant.encode(real, like) if quant else real.astype(like, copy=False))

    def _fed(self, name: str) -> Array:
        pair = self.pairs[name]
        return self.encode(name, pair.levels.clamp(self.target(name)) if self.dump.graph else self.target(name))

    def span(self, name: str) -> tuple[Layer, ...]:
        """The layers between `name` and the nearest tensors before it that the reference has."""
        return layers_behind(self.graph, name, self.is_paired)

    @cached_property
    def coarse_layers(self) -> Mapping[Layer, Precision]:
        """Those behind a tensor whose values show fewer bits than the rest have."""
        return {
            layer: pair.grid
            for name, pair in self.pairs.items()
            if pair.grid and pair.grid.bits < self.precision.bits
            if self.graph.producers.get(name) in self.graph.positions
            for layer in self.span(name)
        }

    def trial(self, name: str) -> Trial:
        graph = self.graph.cut(self.span(name), [name])
        used = {each for layer in graph.walk() for node in layer.nodes for each in (*node.inputs, *node.outputs)}
        if not any(layer.bodies for layer in graph.layers):  # planning then costs what the span does, not the model
            used.update(each for layer in graph.layers for each in layer.reads)
            graph = replace(graph, tensors={each: graph.tensors[each] for each in used if each})
        feeds = {each: self._fed(each) if self.is_paired(each) else self.feeds[each] for each in graph.inputs}
        return Trial(graph, feeds, name)

    def resumed_after(self, name: str, ours: Mapping[str, Array]) -> dict[str, Array]:
        """The reference's values up to the layer that makes `name`, and from there on a run that starts from them."""
        graph, cut = self.graph, self.graph.positions[self.graph.producers[name]] + 1
        known = {
            each: self._fed(each) for layer in graph.layers[:cut] for each in layer.outputs if self.is_paired(each)
        }
        rest = graph.cut(graph.layers[cut:])
        if not set(rest.inputs) <= set(ours):  # a tensor list crosses the cut
            return known
        feeds = {each: known.get(each, ours[each]) for each in rest.inputs}
        return known | trace(rest, feeds, self.threads, self.cancel)

    def executor(self, graph: Graph, once: bool = False) -> Executor:
        return Executor(graph, options=Options(self.threads, fuse=False, once=once))

    def run(self, trial: Trial, executor: Executor | None = None) -> Array:
        """The real values of the trial's tensor."""
        values = (executor or self.executor(trial.graph, once=True)).run(trial.feeds, self.cancel)
        return self.graph.tensors[trial.tensor].real(arrays(values)[trial.tensor])


def layers_behind(graph: Graph, name: str, is_known: Callable[[str], bool]) -> tuple[Layer, ...]:
    """Those that compute `name` from known tensors and weights, in running order."""
    found, wanted = {graph.producers[name]}, list(graph.producers[name].reads)
    while wanted:
        layer = graph.producers.get(each := wanted.pop())
        if layer and layer not in found and not is_known(each) and not graph.is_constant(each):
            found.add(layer)
            wanted += layer.reads
    return tuple(sorted(found, key=graph.positions.__getitem__))
