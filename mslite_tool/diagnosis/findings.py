"""What a diagnosis has found. The command line, the TUI and the reports only show this."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.explain import Hint
from mslite_tool.diagnosis.layers import Culprit, LayerNoise, TensorCheck, Verdict
from mslite_tool.diagnosis.numerics import Numerics
from mslite_tool.diagnosis.results import Results
from mslite_tool.graph import Layer


@dataclass(frozen=True)
class Diagnosis:
    verdict: Verdict
    summary: str  # the verdict in one sentence
    results: Results  # over all the samples
    sample_names: tuple[str, ...]
    # The rest is about one sample: the worst that fails, or else the worst.
    comparison: Comparison  # gives the values behind the figures
    numerics: Numerics
    tensors: tuple[TensorCheck, ...]  # in running order
    culprits: tuple[Culprit, ...]  # the likeliest first
    hints: tuple[Hint, ...]
    warnings: tuple[str, ...]
    unchecked: tuple[str, ...]  # our tensors without a partner
    unmatched: tuple[str, ...]  # the reference's tensors without one
    could_miss: float | None = (
        None  # on a pass, the relative L2 error that a fault could cause unnoticed; but see `looser`
    )
    quantisation: tuple[LayerNoise, ...] = ()  # the noisiest first; only against a quantised twin
    is_strict: bool = False
    smallest: Comparison | None = None  # of the cut model on which a device still shows the first fault

    @property
    def passed(self) -> bool:
        return self.verdict is Verdict.PASS or (self.verdict is Verdict.INCONCLUSIVE and not self.is_strict)

    @cached_property
    def checks(self) -> Mapping[str, TensorCheck]:
        return {check.name: check for check in self.tensors}

    @property
    def looser(self) -> list[TensorCheck]:
        """The few tensors in which a fault larger than `could_miss` would pass too, the loosest first."""
        found = (each for each in self.tensors if self.could_miss and (each.allowed or 0) > self.could_miss)
        return sorted(found, key=lambda each: -(each.allowed or 0))

    def verdict_on(self, layer: Layer) -> Verdict:
        """That of its worst output."""
        if any(culprit.layer is layer for culprit in self.culprits):
            return Verdict.FAIL
        found = {self.checks[name].verdict for name in layer.outputs if name in self.checks}
        return next((each for each in (Verdict.FAIL, Verdict.PASS) if each in found), Verdict.UNCHECKED)

    def hints_for(self, culprit: Culprit) -> list[Hint]:
        return [hint for hint in self.hints if hint.tensor == culprit.tensor]
