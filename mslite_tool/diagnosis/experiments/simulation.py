"""A quantised model in float, with any choice of its quantisers in force. Each choice is an edit."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import partial
from typing import TypeAlias

import numpy as np

from mslite_tool.diagnosis.align.constants import Constants
from mslite_tool.diagnosis.experiments.engine import Edit, Engine
from mslite_tool.graph import Array, Layer, Node, Value
from mslite_tool.graph.rewrite import rewrite_nodes
from mslite_tool.ops import OPS, Role
from mslite_tool.quantisation.constants import Constant, taking
from mslite_tool.quantisation.dynamic import dynamic_products
from mslite_tool.quantisation.grids import Code, Grid
from mslite_tool.quantisation.hybrid import hybrid_of
from mslite_tool.quantisation.levels import Levels, only_converts
from mslite_tool.quantisation.quantisers import Quantiser, Range, Weights, first_operand, ranges_of, weights_of
from mslite_tool.runtime.executor import Executor, Options
from mslite_tool.runtime.work import Work
from mslite_tool.tensorio.feeds import Sample


class Form(Enum):
    AS_IS = "as it is"
    FLOAT = "float"
    NEW_BIAS = "as it is, with its bias quantised anew"
    PER_CHANNEL = "a scale for each channel"


@dataclass(frozen=True, eq=False)
class Recoded:
    """New integer codes for a layer's weights, and perhaps other real values for its bias."""

    values: Mapping[Constant, Code | Array]


Setting: TypeAlias = Form | Levels | Recoded  # a range may get other levels
Choices: TypeAlias = Mapping[Quantiser, Setting]  # A quantiser that is not listed is undone.


class Simulation:
    def __init__(self, constants: Constants, measured: Collection[str], work: Work) -> None:
        """`measured` are the tensors to give beside the outputs. Weights without an original cannot be undone."""
        outputs = tuple(dict.fromkeys((*constants.graph.outputs, *measured)))
        self.model = constants.graph
        self.graph = graph = replace(constants.graph, outputs=outputs)
        self.real, self.hidden = replace(constants.real, outputs=outputs), constants.hidden
        self.dynamic = dynamic_products(graph)
        fitted = {each.quantiser: each.product for each in self.dynamic}
        self.ranges = ranges_of(graph) + [Range(product, layer.outputs[:1], None) for layer, product in fitted.items()]
        self.weights = weights_of(graph, constants.ours)
        self._by_tensor = {name: each for each in self.ranges for name in each.tensors}
        # The range of each layer's input, if it has one.
        self.feeding = {each: found for each in self.weights if (found := self._range_behind(each.layer))}
        self.constants, self._work = constants.ours, work
        self._start({})
        order: dict[str | Layer | None, int] = dict.fromkeys(graph.inputs, -1)
        for index, layer in enumerate(graph.layers):
            order[layer] = 2 * index
            order.update((name, 2 * index + 1) for name in layer.outputs)
        made = {*graph.inputs, *(name for stage in self._engine.stages for name in stage.outputs)}
        places: dict[Quantiser, int] = {each: order[each.layer] for each in self.weights}
        places |= {each: order[each.tensors[0]] for each in self.ranges if each.tensors[0] in made}
        self.quantisers = sorted(places, key=places.__getitem__)  # in running order

    def _start(self, gains: Mapping[Constant, Array]) -> None:
        self.gains = gains
        rule = taking({each: self.exact(each) for each in self.constants if each.exact is not None or each in gains})
        self._unrounded = partial(rewrite_nodes, rule=rule)
        self._engine = Engine(self.real, self._unrounded, Options(self._work.threads), self._work, self._by_tensor)
        self._edits: dict[tuple[Weights, Setting], Edit] = {}

    def rescaled(self, gains: Mapping[Constant, Array]) -> Simulation:
        """A copy with factors on some constants, which cancel in float. The affected quantisers need new settings."""
        (other := copy.copy(self))._start(gains)
        return other

    def exact(self, constant: Constant) -> Array:
        """Its values before rounding, as far as they are known."""
        values = constant.rounded if constant.exact is None else constant.exact
        return values * self.gains[constant] if constant in self.gains else values

    def under(self, constant: Constant, setting: Setting) -> Code | Array | None:
        """The constant's values under a setting; None if they do not change. A requantised bias counts as exact."""
        if isinstance(setting, Recoded) and constant in setting.values:
            return setting.values[constant]
        if setting is Form.FLOAT or (setting is not Form.AS_IS and constant.role is Role.BIAS):
            return self.exact(constant)
        grid = Grid.of(constant) if setting is Form.PER_CHANNEL and constant.can_split else None
        return grid.by_channel().nearest(self.exact(constant)) if grid else None

    def real_values(self, constant: Constant, setting: Setting) -> Array:
        found = self.under(constant, setting)
        return constant.rounded if found is None else found.real if isinstance(found, Code) else found

    def observer(self, names: Iterable[str]) -> Callable[[Sample], Mapping[str, Value]]:
        """Gives the real values of any tensors with no quantiser in force, those within layers too."""
        graph = self._unrounded(replace(self.real, outputs=tuple(dict.fromkeys(names))))
        executor = Executor(graph, options=Options(self._work.threads))
        return lambda sample: executor.run(self.feeds(sample), self._work.cancel)

    @property
    def as_is(self) -> dict[Quantiser, Setting]:
        return dict.fromkeys(self.quantisers, Form.AS_IS)

    def outputs(self, sample: Sample, choices: Choices) -> dict[str, Value]:
        return self._engine.run(self.feeds(sample), self._edits_for(choices))

    def each_alone(self, sample: Sample, trials: Sequence[Choices]) -> Iterator[dict[str, Value]]:
        """The outputs with no quantiser in force, and then with those of each trial alone."""
        yield (known := self._engine.run(self.feeds(sample), shows_taps=True))
        for each in trials:
            yield self._engine.run({}, self._edits_for(each), known)

    def in_step(
        self, samples: Sequence[Sample], choices: Choices, nodes: Collection[Node]
    ) -> Iterator[tuple[Node, list[Value]]]:
        """Each node's results on all the samples. The setting of its weights in `choices` may be changed meanwhile."""
        return self._engine.in_step(list(map(self.feeds, samples)), lambda: self._edits_for(choices), nodes)

    def form(self, weights: Weights, choices: Choices) -> Setting:
        """The setting in force for the weights.

        A bias's scale follows its layer's input, so it changes with that range.
        """
        form, feeding = choices.get(weights, Form.FLOAT), self.feeding.get(weights)
        is_stale = feeding is not None and choices.get(feeding, Form.AS_IS) is not Form.AS_IS
        return Form.NEW_BIAS if form is Form.AS_IS and is_stale and weights.has_bias else form

    def feeds(self, sample: Sample) -> dict[str, Value]:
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
                given = {constant: self.real_values(constant, key[1]) for constant in each.constants}
                rule, hybrid = taking(given), hybrid_of(self.graph, each.layer)
                self._edits[key] = Edit(nodes, hybrid.with_rounded_input(rule) if hybrid else rule, is_reused=True)
            edits.append(self._edits[key])
        return edits

    def _range_behind(self, layer: Layer) -> Range | None:
        graph, name = self.graph, first_operand(self.graph, layer)
        while name not in self._by_tensor and (maker := graph.producers.get(name)):
            if not (only_converts(maker) or (graph.tensors[name].quant and all(OPS[x.op].raw for x in maker.nodes))):
                break
            name = first_operand(graph, maker)
        return self._by_tensor.get(name)


def _rounded(levels: Levels | None, values: Array) -> Array:
    levels = levels or Levels.covering(float(values.min(initial=0)), float(values.max(initial=0)))
    if not (step := np.float32(levels.step)):
        return levels.clamp(values)
    rounded = np.asarray(np.clip(values, np.float32(levels.low), np.float32(levels.high)) / step)
    return np.multiply(np.rint(rounded, out=rounded), step, out=rounded)
