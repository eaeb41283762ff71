"""Run a quantised model in float, with any choice of its quantisers in force.

The model is cut into stages that each end at a quantiser, and NumPy rounds between them. So a choice needs no new plan.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import TypeAlias

import numpy as np

from mslite_tool.graph import Array, Graph, Layer, Node, Value
from mslite_tool.graph.rewrite import Draft, renamed, rewrite_nodes
from mslite_tool.ops import Role
from mslite_tool.quantisation.dynamic import as_float_products, dynamic_products, with_float_lookups
from mslite_tool.quantisation.floating import floated
from mslite_tool.quantisation.levels import Levels, only_converts
from mslite_tool.quantisation.quantisers import Constant, Quantiser, Range, Weights, ranges_of, weights_of
from mslite_tool.runtime.executor import Executor, Options
from mslite_tool.runtime.work import Work
from mslite_tool.tensorio.feeds import Sample


class Form(Enum):
    AS_IS = "as it is"
    FLOAT = "float"
    NEW_BIAS = "as it is, with its bias quantised anew"
    PER_CHANNEL = "a scale for each channel"


Setting: TypeAlias = Form | Levels  # a range may get other levels
Choices: TypeAlias = Mapping[Quantiser, Setting]  # one that is not there is undone


@dataclass(frozen=True, eq=False)
class _Stage:
    graph: Graph
    weights: tuple[Weights, ...]
    ranges: tuple[tuple[str, Range], ...]  # of its results

    @property
    def quantisers(self) -> tuple[Quantiser, ...]:
        return *self.weights, *(each for _, each in self.ranges)


class Simulation:
    def __init__(self, graph: Graph, source: Graph | None, hidden: Mapping[str, Levels], work: Work) -> None:
        """`source` is the float model. Without it, only the activations' quantisers can be undone.

        `hidden` has the clamps that stay when a range is undone.
        """
        self.graph, self._work, self.hidden = graph, work, hidden
        self.dynamic = dynamic_products(graph)
        self.real = real = floated(with_float_lookups(as_float_products(graph, self.dynamic)), self.hidden)
        fitted = {each.quantiser: each for each in self.dynamic}
        self.ranges = ranges_of(graph) + [
            Range(each.product, layer.outputs[:1], None) for layer, each in fitted.items()
        ]
        layers = {layer.name: layer for layer in graph.layers}
        self.weights = [
            replace(each, layer=layers[each.layer.name], sharers=tuple(layers[x.name] for x in each.sharers))
            for each in weights_of(real, source)
        ]
        self._by_tensor = {name: each for each in self.ranges for name in each.tensors}
        # The range of each layer's input, if it has one.
        self.feeding = {each: found for each in self.weights if (found := self._range_behind(each.layer))}
        groups = self._groups()
        self._stages, size = self._cut(groups, self._by_tensor), math.isqrt(len(groups)) + 1
        # Where no quantiser is in force, many stages run as one, and far faster.
        starts = range(0, len(groups), size)
        merged = self._cut(
            [[layer for group in groups[start : start + size] for layer in group] for start in starts], {}
        )
        self._merged = {
            start: (each, min(start + size, len(groups))) for start, each in zip(starts, merged, strict=True)
        }
        self._starts: dict[Quantiser, int] = {}
        for index, stage in reversed(list(enumerate(self._stages))):
            self._starts |= dict.fromkeys(stage.quantisers, index)
        self._starts |= {self._by_tensor[name]: -1 for name in graph.inputs if name in self._by_tensor}
        self._ends = self._starts | {
            each: index for index, stage in enumerate(self._stages) for each in stage.quantisers
        }
        self._executors: dict[object, Executor] = {}

    @property
    def quantisers(self) -> list[Quantiser]:
        """In running order."""
        return sorted(
            (each for each in (*self.weights, *self.ranges) if each in self._starts), key=self._starts.__getitem__
        )

    @property
    def as_is(self) -> dict[Quantiser, Setting]:
        return dict.fromkeys(self.quantisers, Form.AS_IS)

    def values(self, sample: Sample, choices: Choices) -> dict[str, Value]:
        """The real values of the outputs, and of every tensor that has a range."""
        return self._run(sample, choices, {}, -1, len(self._stages))

    def outputs(self, sample: Sample, choices: Choices) -> dict[str, Value]:
        return self._run(sample, choices, {}, -1, max(map(self._ends.__getitem__, choices), default=-1))

    def each_alone(self, sample: Sample, trials: Sequence[tuple[Quantiser, Setting]]) -> Iterator[dict[str, Value]]:
        """The outputs with no quantiser in force, and then with each one alone. Only what follows it is run again."""
        yield (known := self.values(sample, {}))
        for each, setting in trials:
            yield self._run(sample, {each: setting}, dict(known), self._starts[each], self._ends[each])

    def _run(
        self, sample: Sample, choices: Choices, values: dict[str, Value], start: int, last: int
    ) -> dict[str, Value]:
        """From stage `start` on, where -1 is the inputs. No quantiser is in force after stage `last`."""
        self._work.check()
        for name in self.graph.inputs if start < 0 else ():
            values[name] = sample.values[name]
            if each := self._by_tensor.get(name):
                values[name] = _rounded(sample.real(self.graph.tensors[name]).astype(np.float32), each, choices)
        index = max(start, 0)
        while index < len(self._stages):
            stage, index = (
                self._merged[index] if index > last and index in self._merged else (self._stages[index], index + 1)
            )
            values |= self._executor(stage, choices).run({name: values[name] for name in stage.graph.inputs})
            for name, each in stage.ranges:
                values[name] = _rounded(np.asarray(values[name]), each, choices)
        return values

    def form(self, weights: Weights, choices: Choices) -> Setting:
        """A bias counts in steps of its layer's input, and is quantised anew when a choice changes those."""
        form, feeding = choices.get(weights, Form.FLOAT), self.feeding.get(weights)
        is_stale = feeding is not None and choices.get(feeding, Form.AS_IS) is not Form.AS_IS
        return Form.NEW_BIAS if form is Form.AS_IS and is_stale and weights.has_bias else form

    def _range_behind(self, layer: Layer) -> Range | None:
        name = next(iter(layer.inputs), "")
        while name not in self._by_tensor and (maker := self.graph.producers.get(name)) and only_converts(maker):
            name = maker.inputs[0]
        return self._by_tensor.get(name)

    def _executor(self, stage: _Stage, choices: Choices) -> Executor:
        forms = tuple(self.form(each, choices) for each in stage.weights)
        if (key := (stage, forms)) not in self._executors:
            given = {
                c.name: real_values(c, form)
                for each, form in zip(stage.weights, forms, strict=True)
                for c in each.constants
            }

            def rule(node: Node, draft: Draft) -> list[Node]:
                names = {name: draft.constant(given[name]) for name in node.inputs if name in given}
                return renamed([node], names) if names else [node]

            self._executors[key] = Executor(rewrite_nodes(stage.graph, rule), options=Options(self._work.threads))
        return self._executors[key]

    def _groups(self) -> list[list[Layer]]:
        real, groups = self.real, [list[Layer]()]
        for layer in real.layers:
            if not all(map(real.is_constant, layer.outputs)) or not set(layer.outputs).isdisjoint(real.outputs):
                groups[-1].append(layer)
                groups += [[]] * any(name in self._by_tensor for name in layer.outputs)
        return list(filter(None, groups))

    def _cut(self, groups: list[list[Layer]], rounded: Mapping[str, Range]) -> list[_Stage]:
        real, weights = self.real, dict[str, list[Weights]]()
        for each in self.weights:
            for layer in each.layers:
                weights.setdefault(layer.name, []).append(each)
        stages, wanted = [], {*real.outputs, *rounded}
        for layers in reversed(groups):
            graph = real.cut(layers, [name for layer in layers for name in layer.outputs if name in wanted]).trimmed()
            wanted.update(graph.inputs)
            ranges = tuple((name, rounded[name]) for name in graph.outputs if name in rounded)
            read = dict.fromkeys(each for layer in layers for each in weights.get(layer.name, ()))
            stages.append(_Stage(graph, tuple(read), ranges))
        return stages[::-1]


def real_values(constant: Constant, setting: Setting) -> Array:
    if constant.exact is None or setting is Form.AS_IS:
        return constant.rounded
    if setting is Form.FLOAT or constant.role is Role.BIAS:  # a bias is quantised anew with its weights, and finely
        return constant.exact
    if setting is Form.NEW_BIAS or not constant.can_split:
        return constant.rounded
    return np.multiply(*constant.by_channel())


def _rounded(values: Array, quantiser: Range, choices: Choices) -> Array:
    setting = choices.get(quantiser, Form.FLOAT)
    if setting is Form.FLOAT:
        return values
    levels = setting if isinstance(setting, Levels) else quantiser.levels
    levels = levels or Levels.covering(float(values.min(initial=0)), float(values.max(initial=0)))
    step = np.float32(levels.step)
    rounded = np.asarray(np.clip(values, np.float32(levels.low), np.float32(levels.high)) / step)
    return np.multiply(np.rint(rounded, out=rounded), step, out=rounded)
