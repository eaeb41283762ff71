"""What a model's file can hold."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from mslite_tool.diagnosis.experiments.simulation import Choices, Simulation
from mslite_tool.graph import Layer, Tensor
from mslite_tool.quantisation.constants import Constant
from mslite_tool.quantisation.quantisers import Quantiser, Range, Weights
from mslite_tool.quantisation.ties import by_range, ties_of
from mslite_tool.remedies.costs import Widened
from mslite_tool.remedies.files.patch import Patch
from mslite_tool.remedies.steps import Kind


class ModelFile(ABC):
    """The file of a simulation's model. It cannot be used again after `written`."""

    widens_layers = False  # a layer gets more bits or float as a whole, and not one quantiser at a time

    def __init__(self, simulation: Simulation, apart: Collection[Layer] = ()) -> None:
        """The layers in `apart` need not have the same scale on both sides."""
        self.simulation, self.graph = simulation, simulation.model
        self.ties = ties_of(self.graph, simulation.ranges, apart)
        self._tie_of = by_range(self.ties)

    def can_hold(self, quantiser: Quantiser, kind: Kind) -> bool:
        if kind in (Kind.FLOAT, Kind.WIDER) and not self.can_retype(quantiser, kind):
            return False
        if isinstance(quantiser, Range):
            fed = (each for each, feeding in self.simulation.feeding.items() if feeding is quantiser and each.has_bias)
            has_scales = quantiser not in self._tie_of or all(map(self.can_rescale, self._tie_of[quantiser].tensors))
            return has_scales and all(
                self.can_replace(x) for each in filter(self.has_tied_bias, fed) for x in each.constants
            )
        is_free = kind is Kind.FLOAT or not quantiser.sharers
        can_split = kind is not Kind.PER_CHANNEL or self.can_split(quantiser)
        return is_free and can_split and all(map(self.can_replace, quantiser.constants))

    def has_tied_bias(self, weights: Weights) -> bool:
        """Whether the layer's bias is quantised with a scale that depends on its input's scale."""
        return True

    def patch(self, simulation: Simulation, choices: Choices, widened: Widened) -> Patch:
        found = Patch(simulation, choices, self.ties, widened.float_layers, widened.wide_layers)
        found.constants = {each: tensor for each, tensor in found.constants.items() if self.can_replace(each)}
        return found

    @abstractmethod
    def can_rescale(self, tensor: str) -> bool:
        """Whether a quantised activation can get another scale and zero point."""

    @abstractmethod
    def can_replace(self, constant: Constant) -> bool:
        """Whether it can get other values."""

    @abstractmethod
    def can_split(self, weights: Weights) -> bool:
        """Whether their layer's kernel takes a scale for each channel."""

    @abstractmethod
    def can_retype(self, quantiser: Quantiser, kind: Kind) -> bool:
        """Whether it can get more bits, or float."""

    def can_widen(self, layer: Layer, kind: Kind) -> bool:
        """Whether a whole layer can get more bits, or float."""
        return True

    def check_size(self) -> None:  # noqa: B027
        """Raises if the result would be too large for a file."""

    @abstractmethod
    def written(self, patch: Patch) -> bytes: ...


def is_stored_plainly(constant: Constant) -> bool:
    """Whether the file stores the constant element by element, at most transposed."""
    stored, order = constant.stored.data, constant.transposed
    has_blocks = bool(constant.stored.quant and constant.stored.quant.block)
    if stored is None or has_blocks or constant.is_computed or (order and len(order) != stored.ndim):
        return False
    return stored.transpose(order or range(stored.ndim)).shape == constant.rounded.shape


def as_stored(constant: Constant, tensor: Tensor) -> Tensor:
    """A new tensor for a constant that `is_stored_plainly`, in the file's order of axes."""
    order, quant = constant.transposed, tensor.quant
    if order is None or tensor.data is None:
        return tensor
    data = np.ascontiguousarray(tensor.data.transpose(np.argsort(order)))
    quant = replace(quant, axis=order[quant.axis]) if quant and quant.axis is not None else quant
    return replace(tensor, shape=data.shape, quant=quant, data=data)
