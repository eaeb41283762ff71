"""A repair's choices as the new tensors of a model, whatever its format."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Set
from dataclasses import replace

import numpy as np

from mslite_tool.diagnosis.experiments.simulation import Choices, Form, Setting, Simulation
from mslite_tool.graph import Array, Layer, Quant, Tensor
from mslite_tool.ops import Role
from mslite_tool.quantisation.constants import Constant
from mslite_tool.quantisation.grids import Code, Grid
from mslite_tool.quantisation.levels import Levels, quantised_form
from mslite_tool.quantisation.quantisers import Range, Weights, first_operand
from mslite_tool.quantisation.ties import Tie, by_range


class Patch:
    """`activations` has those with new scales, `wide` those that get 16 bits, and `undone` those that become float."""

    def __init__(
        self,
        simulation: Simulation,
        choices: Choices,
        ties: Iterable[Tie],
        float_layers: Set[Layer] = frozenset(),
        wide_layers: Set[Layer] = frozenset(),
    ) -> None:
        self._simulation, self._graph = simulation, simulation.model
        self.float_layers, self.wide_layers = float_layers, wide_layers - float_layers
        self.activations, self.wide = dict[str, Tensor](), dict[str, Levels]()
        ranges = (each for each, setting in choices.items() if isinstance(each, Range) and setting is Form.FLOAT)
        self.undone = {name for each in ranges if each.levels for name in each.tensors}
        for each, tie in by_range(ties).items():
            if isinstance(levels := choices.get(each), Levels) and levels.count > tie.levels.count:
                self.wide |= dict.fromkeys(each.tensors, levels)
            elif isinstance(levels, Levels):
                self.activations |= {name: with_levels(self._graph.tensors[name], levels) for name in tie.tensors}
        coded = {constant for each in simulation.weights for constant in each.constants}
        self.constants = {x: _tensor(x, simulation.exact(x)) for x in simulation.gains if x not in coded}
        for weights in simulation.weights:
            self.constants.update(self._of_weights(weights, choices.get(weights, Form.AS_IS)))

    def _of_weights(self, weights: Weights, setting: Setting) -> Iterator[tuple[Constant, Tensor]]:
        source = first_operand(self._graph, weights.layer)
        source = source and quantised_form(self._graph, source)
        if setting is Form.AS_IS and any(source in each for each in (self.activations, self.wide, self.undone)):
            setting = Form.NEW_BIAS
        new = {x: found for x in weights.constants if (found := self._simulation.under(x, setting)) is not None}
        for bias in [each for each in new if each.role is Role.BIAS and setting is not Form.FLOAT]:
            values = new.pop(bias)
            assert not isinstance(values, Code)
            yield bias, self._bias(bias, values, self._step_of(source, weights.layer), new)
        yield from ((each, _tensor(each, values)) for each, values in new.items())

    def _step_of(self, source: str, layer: Layer) -> float:
        """The step of the layer's input; 0 if it is not quantised, or if the format's writer decides it."""
        if not source or source in self.undone or layer in self.wide_layers:
            return 0.0
        return (self.wide.get(source) or Levels.of(self.activations.get(source, self._graph.tensors[source]))).step

    def _bias(self, bias: Constant, values: Array, step: float, new: dict[Constant, Code | Array]) -> Tensor:
        """The bias, quantised in steps of the integer sums.

        If it would overflow, the weights in `new` get a coarser scale.
        """
        if grid := Grid.of(bias):
            return grid.nearest(values).tensor(bias.name)
        factor = next((x for x in self._simulation.constants if x.name == bias.nodes[0].inputs[1]), None)
        code = new.get(factor) if factor else None
        quant = code.tensor("").quant if isinstance(code, Code) else factor and factor.stored.quant
        if not (step and factor and quant and not quant.block and len(quant.scales) in (1, values.size)):
            return _tensor(bias, values)
        dtype, scales = np.dtype(bias.stored.dtype or np.int32), np.array(quant.scales)
        needed = np.abs(values).ravel() / (step * 2.0 ** (8 * dtype.itemsize - 2))
        if (needed > scales).any() and len(factor.nodes) == 1 and (grid := Grid.of(factor)):
            code = code if isinstance(code, Code) else grid.nearest(self._simulation.exact(factor))
            new[factor] = code = code.no_finer_than(needed)
            scales = code.scales.ravel()
        return whole_bias(bias.name, values, Quant.of(np.float32(step) * np.float32(scales), 0, quant.rounding), dtype)


def with_levels(tensor: Tensor, levels: Levels) -> Tensor:
    assert tensor.quant and tensor.dtype is not None
    zero = tensor.quant.bounds(tensor.dtype)[0] + round(-levels.low / levels.step)
    return replace(tensor, quant=Quant.of(levels.step, zero, tensor.quant.rounding, bits=tensor.quant.bits))


def whole_bias(name: str, values: Array, quant: Quant, dtype: np.dtype[np.generic]) -> Tensor:
    quant, most = (
        replace(quant, axis=quant.axis if quant.axis is None else values.ndim - 1),
        2.0 ** (8 * dtype.itemsize - 1),
    )
    steps = np.clip(np.rint(values / quant.along(values.ndim)[0]), -most, np.nextafter(most, 0))
    return Tensor(name, dtype, values.shape, quant, steps.astype(dtype))


def _tensor(constant: Constant, values: Code | Array) -> Tensor:
    if isinstance(values, Code):
        return values.tensor(constant.name)
    return Tensor(constant.name, np.dtype(np.float32), values.shape, None, np.asarray(values, np.float32))
