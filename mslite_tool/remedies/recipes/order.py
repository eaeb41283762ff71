"""The model that a quantising tool must make: the one that it made before, with a repair's changes."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.experiments.simulation import Choices, Form, Simulation
from mslite_tool.graph import Graph, Layer, Quant, Tensor, is_float
from mslite_tool.ops import multiplies
from mslite_tool.quantisation.quantisers import Weights
from mslite_tool.remedies.schemes import Mode, Scheme
from mslite_tool.remedies.steps import Step

FIXED_RANGES = ("SOFTMAX", "LOG_SOFTMAX", "LOGISTIC", "TANH", "L2_NORMALIZATION")  # by TFLite's specification


class Recipe(NamedTuple):
    text: str
    remarks: list[str]  # what the user must do beside it


@dataclass(frozen=True)
class Order:
    comparison: Comparison
    simulation: Simulation
    schemes: Mapping[Layer, Scheme]  # as the model has them
    steps: Sequence[Step]

    @property
    def graph(self) -> Graph:
        return self.simulation.graph

    @property
    def source(self) -> Graph:
        assert self.comparison.dump.graph
        return self.comparison.dump.graph

    @cached_property
    def changes(self) -> Choices:
        return {key: value for step in self.steps for key, value in step.choices.items()}

    @cached_property
    def modes(self) -> set[Mode]:
        return {each.mode for each in self.schemes.values()} - {Mode.FLOAT}

    @cached_property
    def in_float(self) -> list[Layer]:
        """The layers that the repair leaves in float, and then those that were in float before."""
        has_ranges = not self.modes.isdisjoint((Mode.STATIC, Mode.QDQ))
        could_be_quantised = self._gives_reals if has_ranges else self._has_weights
        before = (x for x, scheme in self.schemes.items() if scheme.mode is Mode.FLOAT and could_be_quantised(x))
        return [*(layer for step in self.steps for layer in step.layers), *before]

    @cached_property
    def weights(self) -> dict[Layer, Tensor]:
        """The weights of products and lookups. Other constants are quantised as activations are."""
        return {
            layer: scheme.weights
            for layer, scheme in self.schemes.items()
            if scheme.weights and (multiplies(layer) or not scheme.activations)
        }

    @cached_property
    def by_channel(self) -> set[Layer]:
        """The layers that have a weight scale for each channel, or are to get one."""
        split = (x.layer for x, form in self.changes.items() if isinstance(x, Weights) and form is Form.PER_CHANNEL)
        quants = {layer: quant_of(each) for layer, each in self.weights.items()}
        return {*split, *(layer for layer, each in quants.items() if each.axis is not None and not each.block)}

    @cached_property
    def by_tensor(self) -> list[Layer]:
        """The layers that keep one weight scale, though they could have one for each channel."""
        layers = (x.layer for x in self.simulation.weights if x.can_split and x not in self.changes)
        return [each for each in layers if each not in self.in_float]

    @cached_property
    def has_symmetric_ranges(self) -> bool:
        ranges = (x for x in self.simulation.ranges if not (x.layer and x.layer.type in FIXED_RANGES))
        levels = [each.levels for each in ranges if each.levels]
        return bool(levels) and all(each.is_symmetric for each in levels)

    def _gives_reals(self, layer: Layer) -> bool:
        dtypes = (self.graph.tensors[name].dtype for name in layer.outputs)
        return any(each is None or is_float(each) for each in dtypes)

    def _has_weights(self, layer: Layer) -> bool:
        """Of the kind that a tool which quantises only weights looks for: a matrix, a kernel or a table."""
        constants = (self.graph.tensors[name].data for name in layer.inputs if name)
        return multiplies(layer) or any(x is not None and x.ndim > 1 and is_float(x.dtype) for x in constants)


def quant_of(tensor: Tensor) -> Quant:
    assert tensor.quant
    return tensor.quant


def bits_of(tensor: Tensor) -> int:
    assert tensor.dtype is not None
    return quant_of(tensor).bits or 8 * tensor.dtype.itemsize


def is_signed(tensor: Tensor) -> bool:
    return tensor.dtype is not None and tensor.dtype.kind == "i"


def is_symmetric(tensor: Tensor) -> bool:
    middle = 0 if is_signed(tensor) else 2 ** (bits_of(tensor) - 1)
    return all(each == middle for each in quant_of(tensor).zero_points)


def type_of(tensor: Tensor) -> str:
    return f"{'' if is_signed(tensor) else 'u'}int{bits_of(tensor)}"


def as_json(value: object) -> str:
    return json.dumps(value, indent=2) + "\n"
