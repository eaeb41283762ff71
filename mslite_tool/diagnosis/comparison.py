"""A model beside its aligned reference, on one sample: the values to expect, and reruns of layers on them."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from mslite_tool.backends import Dump, Kind
from mslite_tool.diagnosis.align import Alignment, arrangements
from mslite_tool.diagnosis.align.constants import Constants
from mslite_tool.diagnosis.detections import Detections, count_output, detection_outputs
from mslite_tool.errors import UnsupportedError
from mslite_tool.graph import Array, Graph, Layer, Tensor, Value
from mslite_tool.graph.spans import layers_behind
from mslite_tool.ops import Trait, has
from mslite_tool.quantisation.levels import Levels, declared_levels, only_converts
from mslite_tool.runtime.trace import Tensors, arrays, run_unfused, trace
from mslite_tool.runtime.work import Work
from mslite_tool.tensorio.feeds import Sample


@dataclass(frozen=True, eq=False)
class Trial:
    """Some layers, and the values to run them on. Experiments are trials with one thing changed."""

    graph: Graph  # its only output is `tensor`
    feeds: Mapping[str, Value]
    tensor: str
    is_floated: bool = False  # its quantised activations have been made real ones
    is_unrounded: bool = False  # It also has the float model's own weights.

    def with_graph(self, graph: Graph) -> Trial:
        return replace(self, graph=graph)

    def has(self, trait: Trait) -> bool:
        return any(has(node, trait) for layer in self.graph.walk() for node in layer.nodes)


@dataclass(frozen=True, eq=False)
class Comparison:
    graph: Graph
    sample: Sample
    ours: Tensors  # from a plain run
    dump: Dump
    pairs: Alignment
    constants: Constants
    work: Work
    restored: Mapping[str, Tensor] = field(default_factory=dict)  # constants that trials take in place of our own

    @classmethod
    def alone(cls, graph: Graph, sample: Sample, work: Work) -> Comparison:
        """The model's own run, with no reference yet."""
        ours = trace(graph, sample.values, work)
        return cls(graph, sample, ours, Dump(Kind.STORED, Tensors({})), {}, Constants(graph), work)

    def part(self, layers: Iterable[Layer], name: str) -> Comparison:
        """A comparison, with no reference, of just these layers on the inputs that they got in the whole model."""
        graph, values = self.graph.cut(layers, [name]).trimmed(), self.sample.values
        if missing := [each for each in graph.inputs if each not in self.ours and each not in values]:
            raise UnsupportedError(f"{missing[0]!r} is not a tensor of numbers")
        inner = (each for each in graph.inputs if each not in self.graph.inputs)
        values = values | {each: self.stored(each) if self.is_paired(each) else self.ours[each] for each in inner}
        return Comparison.alone(graph, Sample({each: values[each] for each in graph.inputs}), self.work)

    def without(self, names: Collection[str]) -> Comparison:
        return replace(self, pairs={name: pair for name, pair in self.pairs.items() if name not in names})

    def in_their_shape(self, name: str) -> Comparison:
        """A copy in which our tensor `name` is zeros of the reference's shape."""
        pair, quant = self.pairs[name], self.graph.tensors[name].quant
        theirs = self.dump.real(pair.theirs)
        zeros = self.graph.tensors[name].stored(np.zeros(theirs.shape), self.ours[name].dtype)
        plain, decoding = arrangements(theirs.shape, theirs.shape)[0], quant if theirs.dtype.kind in "iu" else None
        pairs = {**self.pairs, name: replace(pair, arrangement=plain, decoding=decoding)}
        return replace(self, ours=self.ours.but(name, zeros), pairs=pairs)

    def expecting(self, name: str, real: Array) -> Comparison:
        """A copy in which the reference has the values `real`, given in our layout, for `name`."""
        pair = replace(self.pairs[name], arrangement=arrangements(real.shape, real.shape)[0], decoding=None)
        other, values = self.dump.graph, self.dump.values
        stored = other.tensors[pair.theirs].stored(real, values[pair.theirs].dtype) if other else real
        dump = replace(self.dump, values=values.but(pair.theirs, stored))
        return replace(self, dump=dump, pairs={**self.pairs, name: pair})

    @cached_property
    def present(self) -> list[str]:
        """The paired tensors that both sides have for this sample."""
        return [name for name, pair in self.pairs.items() if name in self.ours and pair.theirs in self.dump.values]

    def is_paired(self, name: str) -> bool:
        return name in self.pairs and name in self.ours and self.pairs[name].fits(self.dump, self.ours.shape(name))

    def plain(self, name: str) -> Array:
        """Our real values."""
        return self.graph.tensors[name].real(self.ours[name])

    def target(self, name: str) -> Array:
        """The reference's real values for a paired tensor, in our layout. Detections come in our order."""
        if name not in self.detections:
            return self.pairs[name].expected(self.dump, self.ours.shape(name))
        return self.reordered(name, self._listed(name))

    def reordered(self, name: str, values: Array) -> Array:
        """A list of detections in the reference's order, put in ours. Any other tensor stays as it is."""
        order = self.detection_order if name in self.detections else None
        return values if order is None else values.reshape(len(order), -1)[order].reshape(values.shape)

    @cached_property
    def detections(self) -> list[str]:
        """The outputs that list detected boxes."""
        return [name for name in detection_outputs(self.graph, self.ours) if name in self.present]

    def detected(self) -> tuple[Detections, Detections]:
        """Ours and the reference's, each in its own order."""
        ours = [self.plain(name) for name in self.detections]
        return Detections.of(ours, ours), Detections.of(list(map(self._listed, self.detections)), ours)

    def _listed(self, name: str) -> Array:
        """One of the reference's lists of detections, with zeros in the rows that are not in use."""
        pair, boxes = self.pairs[name], self.detections[0]
        if not self.is_paired(name):
            return self.dump.real(pair.theirs)
        values, count = pair.expected(self.dump, self.ours.shape(name)), count_output(self.graph, self.ours, boxes)
        if count is None or count in self.detections or not self.is_paired(count) or not values.size:
            return values
        own = np.count_nonzero(self.plain(boxes), axis=-1).ravel() > 0
        rows_each = max(own.sum() / max(self.plain(count).item(), 1), 1)  # a box may be listed with several classes
        is_used = own | ~(np.arange(len(own)) >= rows_each * self.target(count).item())
        return np.where(is_used[:, None], values.reshape(len(own), -1), 0).reshape(values.shape)

    @cached_property
    def detection_order(self) -> Array | None:
        """The reference's row for each of ours, if it lists the boxes in another order."""
        if not self.detections or not all(map(self.is_paired, self.detections)):
            return None
        ours, theirs = self.detected()
        return theirs.order_like(ours)

    def input_levels(self, name: str) -> Levels:
        """The levels to which the other model quantises this input."""
        other = self.dump.other_model
        return declared_levels(other, self.dump.inputs[name]) if other and name in self.dump.inputs else Levels()

    def meant(self, name: str) -> Array:
        """The real values that the user has given for an input."""
        return self.sample.real(self.graph.tensors[name])

    def given(self, name: str) -> Array:
        """The real values that the reference had in a paired tensor or an input."""
        if self.is_paired(name):
            return self.target(name)
        return self.input_levels(name).clamp(self.meant(name))

    def stored(self, name: str) -> Array:
        """`given`, as our model would store it."""
        return self.graph.tensors[name].stored(self.given(name), self.ours[name].dtype)

    def fed(self, name: str) -> Value:
        """What a span gets for a paired tensor or an input."""
        return self.stored(name) if self.is_paired(name) or self.input_levels(name).step else self.sample.values[name]

    def local(self, name: str) -> Array | None:
        """Our real values when the layers that make the tensor get the reference's inputs."""
        if not self.is_rerunnable(name):
            return None
        return self.plain(name) if self.starts_afresh(trial := self.trial(name)) else self.run(trial)

    def is_rerunnable(self, name: str) -> bool:
        """False for inputs, and for tensors inside loops and branches."""
        return self.graph.producers.get(name) in self.graph.positions

    def is_telling(self, name: str) -> bool:
        """Whether dumping the tensor would help to find a fault. Weights and sizes would not."""
        graph = self.graph
        if name not in self.ours or graph.is_constant(name) or math.prod(self.ours.shape(name)) < 2:
            return False
        return bool(graph.tensors[name].quant) or len(self.ours.shape(name)) > 1 or self.ours[name].dtype.kind != "i"

    def span(self, name: str) -> tuple[Layer, ...]:
        """The layers between `name` and the nearest tensors before it that the reference has."""
        return layers_behind(self.graph, [name], self.is_paired) if self.is_rerunnable(name) else ()

    def their_span(self, name: str) -> Graph:
        """The same span in another model; no layers if the reference is not one."""
        other, theirs = self.dump.other_model, self.pairs[name].theirs
        if other is None or other.producers.get(theirs) not in other.positions:
            return self.graph.cut([])
        paired = {pair.theirs for pair in self.pairs.values()}
        return other.cut(layers_behind(other, [theirs], paired.__contains__), [theirs])

    def trial(self, name: str) -> Trial:
        if name in self.graph.inputs:
            return Trial(replace(self.graph, inputs=(name,), outputs=(name,), layers=()), {name: self.ours[name]}, name)
        graph = self.restoring(self.graph.cut(self.span(name), [name]).trimmed())
        return Trial(graph, {each: self.fed(each) for each in graph.inputs}, name)

    def restoring(self, graph: Graph) -> Graph:
        own = {name: each for name, each in self.restored.items() if name in graph.tensors}
        return replace(graph, tensors={**graph.tensors, **own}) if own else graph

    def run(self, trial: Trial) -> Array:
        """The real values of the trial's tensor."""
        values = run_unfused(trial.graph, trial.feeds, [trial.tensor], self.work)
        return trial.graph.tensors[trial.tensor].real(arrays(values)[trial.tensor])

    def starts_afresh(self, trial: Trial) -> bool:
        """Whether the trial is a part of the plain run."""
        is_fed_alike = all(value is self.sample.values.get(name) for name, value in trial.feeds.items())
        return is_fed_alike and self.restored.keys().isdisjoint(trial.graph.tensors)


def computing(layers: Iterable[Layer]) -> tuple[Layer, ...]:
    """The layers without their quantisers and dequantisers, unless nothing else is there."""
    layers = tuple(layers)
    return tuple(layer for layer in layers if not only_converts(layer)) or layers
