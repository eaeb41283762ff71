"""What the verdict rests on."""

from __future__ import annotations

from dataclasses import dataclass

from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.device import Probe
from mslite_tool.diagnosis.explain import (
    Explanation,
)
from mslite_tool.diagnosis.layers import LayerChecks, TensorCheck
from mslite_tool.diagnosis.numerics import Numerics, Standing


@dataclass(frozen=True)
class Examination:
    """The stages' results for one sample."""

    numerics: Numerics
    layers: LayerChecks
    explanation: Explanation
    probe: Probe | None = None  # if the reference is a device

    @property
    def comparison(self) -> Comparison:
        return self.layers.comparison

    @property
    def doubtful(self) -> list[TensorCheck]:
        return [each for each in self.layers.checks if each.stands(Standing.DOUBTFUL)]

    @property
    def is_exact(self) -> bool:
        """Whether integers are all that was compared, and all are equal."""
        judged = [each for each in self.layers.checks if each.ruling and each.layer]
        stepped = any(each.same_steps for each in self.numerics.storage.values())
        return stepped and all(each.stands(Standing.EXACT) for each in judged)
