"""A quantised model in float, with any choice of its quantisers in force. Each choice is an edit."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from enum import Enum
from functools import partial
from typing import TypeAlias

import numpy as np

from mslite_tool.diagnosis.align.constants import Constants
from mslite_tool.diagnosis.experiments.engine import Edit, Engine
from mslite_tool.graph import Array, Layer, Value
from mslite_tool.ops import Role
from mslite_tool.quantisation.constants import Constant, taking
from mslite_tool.quantisation.dynamic import dynamic_products
from mslite_tool.quantisation.levels import Levels, only_converts
from mslite_tool.quantisation.quantisers import Quantiser, Range, Weights, ranges_of, weights_of
from mslite_tool.runtime.executor import Options
from mslite_tool.runtime.work import Work
from mslite_tool.tensorio.feeds import Sample


class Form(Enum):
    AS_IS = "as it is"
    FLOAT = "float"
    NEW_BIAS = "as it is, with its bias quantised anew"
    PER_CHANNEL = "a scale for each channel"


Setting: TypeAlias = Form | Levels  # a range may get other levels
Choices: TypeAlias = Mapping[Quantiser, Setting]  # one that is not there is undone


class Simulation:
    def __init__(self, constants: Constants, measured: Collection[str], work: Work) -> None:
        """`measured` are the tensors to give beside the outputs. Weights without an original cannot be undone."""
        outputs = tuple(dict.fromkeys((*constants.graph.outputs, *measured)))
        self.graph = graph = replace(constants.graph, outputs=outputs)
        self.real, self.hidden = replace(constants.real, outputs=outputs), constants.hidden
        self.dynamic = dynamic_products(graph)
        fitted = {each.quantiser: each.product for each in self.dynamic}
        self.ranges = ranges_of(graph) + [Range(product, layer.outputs[:1], None) for layer, product in fitted.items()]
        self.weights = weights_of(graph, constants.ours)
        self._by_tensor = {name: each for each in self.ranges for name in each.tensors}
        # The range of each layer's input, if it has one.
        self.feeding = {each: found for each in self.weights if (found := self._range_behind(each.layer))}
        self._engine = Engine(self.real, constants.unrounded, Options(work.threads), work, self._by_tensor)
        self._edits: dict[tuple[Weights, Setting], Edit] = {}
        order: dict[str | Layer | None, int] = dict.fromkeys(graph.inputs, -1)
        for index, layer in enumerate(graph.layers):
            order[layer] = 2 * index
            order.update((name, 2 * index + 1) for name in layer.outputs)
        made = {*graph.inputs, *(name for stage in self._engine.stages for name in stage.outputs)}
        places: dict[Quantiser, int] = {each: order[each.layer] for each in self.weights}
        places |= {each: order[each.tensors[0]] for each in self.ranges if each.tensors[0] in made}
        self.quantisers = sorted(places, key=places.__getitem__)  # in running order

    @property
    def as_is(self) -> dict[Quantiser, Setting]:
        return dict.fromkeys(self.quantisers, Form.AS_IS)

    def values(self, sample: Sample) -> dict[str, Value]:
        """With no quantiser in force: the real values of the outputs, and of every tensor that has a range."""
        return self._engine.run(self._feeds(sample), shows_taps=True)

    def outputs(self, sample: Sample, choices: Choices) -> dict[str, Value]:
        return self._engine.run(self._feeds(sample), self._edits_for(choices))

    def each_alone(self, sample: Sample, trials: Sequence[tuple[Quantiser, Setting]]) -> Iterator[dict[str, Value]]:
        """The outputs with no quantiser in force, and then with each one alone."""
        yield (known := self.values(sample))
        for each, setting in trials:
            yield self._engine.run({}, self._edits_for({each: setting}), known)

    def form(self, weights: Weights, choices: Choices) -> Setting:
        """A bias counts in steps of its layer's input, and is quantised anew when a choice changes those."""
        form, feeding = choices.get(weights, Form.FLOAT), self.feeding.get(weights)
        is_stale = feeding is not None and choices.get(feeding, Form.AS_IS) is not Form.AS_IS
        return Form.NEW_BIAS if form is Form.AS_IS and is_stale and weights.has_bias else form

    def _feeds(self, sample: Sample) -> dict[str, Value]:
        tensors, quantised = self.graph.tensors, (name for name in self.graph.inputs if name in self._by_tensor)
        return sample.values | {name: sample.real(tensors[name]).astype(np.float32) for name in quantised}

    def _edits_for(self, choices: Choices) -> list[Edit]:
        edits = []
        for each, setting in ((each, setting) for each, setting in choices.items() if setting is not Form.FLOAT):
            if isinstance(each, Range):
                levels = setting if isinstance(setting, Levels) else each.levels
                edits.append(Edit(taps=dict.fromkeys(each.tensors, partial(_rounded, levels))))
                continue
            if (key := (each, self.form(each, choices))) not in self._edits:
                nodes = frozenset(node for constant in each.constants for node in constant.nodes)
                given = {constant: real_values(constant, key[1]) for constant in each.constants}
                self._edits[key] = Edit(nodes, taking(given), is_reused=True)
            edits.append(self._edits[key])
        return edits

    def _range_behind(self, layer: Layer) -> Range | None:
        name = next(iter(layer.inputs), "")
        while name not in self._by_tensor and (maker := self.graph.producers.get(name)) and only_converts(maker):
            name = maker.inputs[0]
        return self._by_tensor.get(name)


def real_values(constant: Constant, setting: Setting) -> Array:
    if constant.exact is None or setting is Form.AS_IS:
        return constant.rounded
    if setting is Form.FLOAT or constant.role is Role.BIAS:  # a bias is quantised anew with its weights, and finely
        return constant.exact
    if setting is Form.NEW_BIAS or not constant.can_split:
        return constant.rounded
    return np.multiply(*constant.by_channel())


def _rounded(levels: Levels | None, values: Array) -> Array:
    levels = levels or Levels.covering(float(values.min(initial=0)), float(values.max(initial=0)))
    step = np.float32(levels.step)
    rounded = np.asarray(np.clip(values, np.float32(levels.low), np.float32(levels.high)) / step)
    return np.multiply(np.rint(rounded, out=rounded), step, out=rounded)
