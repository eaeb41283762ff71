"""What is known of the arithmetic on both sides."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from mslite_tool.diagnosis.comparison import Comparison, Trial
from mslite_tool.diagnosis.rounding.arithmetic import OWN, Arithmetic
from mslite_tool.diagnosis.rounding.precision import TF32, Precision, Source
from mslite_tool.diagnosis.rounding.storage import Storage
from mslite_tool.graph import Graph, Layer
from mslite_tool.quantisation.floating import floated
from mslite_tool.quantisation.levels import Levels


@dataclass(frozen=True)
class Numerics:
    precision: Precision
    source: Source
    storage: Mapping[str, Storage]  # of each paired tensor
    arithmetic: Arithmetic = OWN  # the one that gives the reference's results best
    exact_ops: frozenset[str] = frozenset()  # The integer ops that the reference is seen to compute bit-exactly.
    coarser: Precision | None = None  # A lower precision that the evidence neither shows nor rules out.
    # The layers behind tensors that show fewer bits.
    coarse_layers: Mapping[Layer, Precision] = field(default_factory=dict)
    # The clamps that our ranges hide; set only if the reference quantises its activations differently or not at all.
    hidden: Mapping[str, Levels] | None = None
    has_float_source: bool = False  # the reference is a float model or module, whose weights ours were made from
    has_narrow_activations: bool = False  # Activations of under 8 bits run exactly, but their noise is not modelled.
    has_stored_weights: bool = False  # The reference stores its weights more coarsely, and `arithmetic` does the same.

    @property
    def is_twin(self) -> bool:
        """Whether one side is quantised and the other not, or each in its own way."""
        return bool(self.precision.integer_bits)

    def has_same_steps(self, name: str) -> bool:
        return name in self.storage and self.storage[name].same_steps

    def computed(self, trial: Trial) -> Trial:
        """The trial in the reference's arithmetic."""
        return replace(trial, graph=self.arithmetic.apply(trial.graph))

    def precision_of(self, trial: Trial) -> Precision:
        """The precision for one trial.

        It may be lower than the model's, if the tensors around it show float16 or other scales.
        """
        precision = self.precision
        if trial.is_unrounded:  # quantisers keep their scales in float16, and GPUs multiply in TF32
            return replace(min(precision, TF32, key=lambda each: each.bits), name="float", integer_bits=None)
        if self.source is Source.FLAG:
            return precision
        ends = [self.storage[name] for name in (*trial.feeds, trial.tensor) if name in self.storage]
        if not precision.integer_bits and any(
            each.ours.step and each.theirs.step and not each.same_steps for each in ends
        ):
            precision = replace(precision, integer_bits=8)
        grids = [*(each.grid for each in ends), *(self.coarse_layers.get(each) for each in trial.graph.layers)]
        coarsest = min(filter(None, grids), key=lambda grid: grid.bits, default=precision)
        if coarsest.bits < precision.bits:
            return replace(precision, name=coarsest.name, bits=coarsest.bits, underflow=coarsest.underflow)
        return precision


def in_float(comparison: Comparison, trial: Trial, bounds: Mapping[str, Levels]) -> Trial:
    """The trial without the quantisation of its activations, on the reference's own numbers."""
    return _on_numbers(comparison, trial, floated(trial.graph, bounds), bounds)


def on_reals(comparison: Comparison, name: str) -> Trial:
    """As `in_float`, but cut from the graph whose constants are paired, which also has no dynamic quantisers."""
    trial, constants = comparison.trial(name), comparison.constants
    layers = [constants.real.layers[comparison.graph.positions[each]] for each in comparison.span(name)]
    graph = comparison.restoring(constants.real.cut(layers, [name]).trimmed())
    return _on_numbers(comparison, trial, graph, constants.hidden)


def unrounded(comparison: Comparison, name: str) -> Trial:
    """As `on_reals`, with the float model's weights too. If all are recovered, the span must match that model's."""
    trial = on_reals(comparison, name)
    return replace(trial, graph=comparison.constants.unrounded(trial.graph), is_unrounded=True)


def _on_numbers(comparison: Comparison, trial: Trial, graph: Graph, bounds: Mapping[str, Levels]) -> Trial:
    reals = (name for name in trial.feeds if trial.graph.tensors[name].quant and not graph.tensors[name].quant)
    feeds = {name: bounds.get(name, Levels()).clamp(comparison.given(name)).astype(np.float32) for name in reals}
    return Trial(graph, {**trial.feeds, **feeds}, trial.tensor, is_floated=True)
