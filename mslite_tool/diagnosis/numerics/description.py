"""What is known of the arithmetic on both sides."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from mslite_tool.diagnosis.comparison import Comparison, Trial
from mslite_tool.diagnosis.numerics.arithmetic import OWN, Arithmetic
from mslite_tool.diagnosis.numerics.precision import Evidence, Precision
from mslite_tool.diagnosis.numerics.storage import Storage
from mslite_tool.graph import Layer
from mslite_tool.quantisation.floating import floated, hidden_activations
from mslite_tool.quantisation.levels import Levels, quantised_form
from mslite_tool.quantisation.probabilities import last_computation


@dataclass(frozen=True)
class Numerics:
    precision: Precision
    evidence: Evidence
    storage: Mapping[str, Storage]  # of each paired tensor
    arithmetic: Arithmetic = OWN  # the one that gives the reference's results best
    exact_ops: frozenset[str] = frozenset()  # integer ops that the reference is seen to round just so
    coarser: Precision | None = None  # one that the evidence neither shows nor rules out
    coarse_layers: Mapping[Layer, Precision] = field(default_factory=dict)  # behind tensors that show fewer bits
    hidden: Mapping[str, Levels] | None = None  # set if our activations are quantised and theirs are not, or not so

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
        """A device may work at float16, or with scales of its own, in a few layers only; the tensors around show it."""
        precision = self.precision
        if self.evidence is Evidence.FLAG:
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
    graph = floated(trial.graph, bounds)
    reals = (name for name in trial.feeds if trial.graph.tensors[name].quant and not graph.tensors[name].quant)
    feeds = {name: bounds.get(name, Levels()).clamp(comparison.given(name)).astype(np.float32) for name in reals}
    return Trial(graph, {**trial.feeds, **feeds}, trial.tensor, is_floated=True)


def hidden_bounds(comparison: Comparison) -> dict[str, Levels]:
    """The clamps that our ranges stand for. Where the reference is a model, it shows which activations were dropped."""
    graph, other, found = comparison.graph, comparison.dump.graph, hidden_activations(comparison.graph)
    if other is None:
        return found
    for name, pair in comparison.pairs.items():
        form, node = quantised_form(graph, name), last_computation(other, pair.theirs)
        own = Levels.of(graph.tensors[form])
        if node and node.op == "clip":
            if node.attrs["low"] - own.step <= own.low and own.high <= node.attrs["high"] + own.step:
                found[form] = Levels(0, node.attrs["low"], node.attrs["high"])
        elif node and all(layer.nodes[0].op != "clip" for layer in other.consumers.get(pair.theirs, ()) if layer.nodes):
            found.pop(form, None)  # the calibration data just had no negative value there
    return found
