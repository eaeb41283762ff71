"""What a diagnosis has found. The command line, the TUI and the reports only show this."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from mslite_tool.diagnosis.causes import Explanation, Hint
from mslite_tool.diagnosis.checked import Checked, unchecked_tensors
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.evidence import Evidence, Examination
from mslite_tool.diagnosis.layers import Culprit, LayerNoise, TensorCheck, Verdict, ranking
from mslite_tool.diagnosis.outputs import Results
from mslite_tool.diagnosis.rounding import Numerics
from mslite_tool.graph import Layer

_UNUSUAL = 10  # times the median allowance


@dataclass(frozen=True)
class Diagnosis:
    verdict: Verdict
    summary: str  # the verdict in one sentence
    evidence: tuple[Evidence, ...]  # for each signature, the reported one first
    examination: Examination  # of one sample: the worst that fails, a probe that does, or else the worst
    explanation: Explanation
    advice: tuple[Hint, ...]
    checked: tuple[Checked, ...]
    warnings: tuple[str, ...]

    @property
    def passed(self) -> bool:
        return self.verdict is Verdict.PASS or not (self.verdict is Verdict.FAIL or self.evidence[0].settings.strict)

    @property
    def results(self) -> Results:
        return self.evidence[0].results

    @property
    def sample_names(self) -> tuple[str, ...]:
        return self.evidence[0].sample_names

    @property
    def comparison(self) -> Comparison:
        """It gives the values behind the figures."""
        return self.examination.comparison

    @property
    def numerics(self) -> Numerics:
        return self.examination.numerics

    @property
    def culprits(self) -> tuple[Culprit, ...]:
        """The likeliest first."""
        return self.explanation.culprits

    @property
    def hints(self) -> tuple[Hint, ...]:
        return *self.explanation.hints, *self.advice

    @cached_property
    def checks(self) -> Mapping[str, TensorCheck]:
        """In running order."""
        proven = {each.check.name: each.check for each in self.culprits}
        return {each.name: proven.get(each.name, each) for each in self.examination.layers.checks}

    @cached_property
    def tensors(self) -> tuple[TensorCheck, ...]:
        return tuple(self.checks.values())

    @cached_property
    def unchecked(self) -> tuple[str, ...]:
        """Our tensors without a partner."""
        return unchecked_tensors(self.examination)

    @cached_property
    def unmatched(self) -> tuple[str, ...]:
        """The reference's tensors without one."""
        dump, used = self.comparison.dump, {pair.theirs for pair in self.comparison.pairs.values()}
        return tuple(name for name in dump.entries or dump.values if name not in used)

    @cached_property
    def quantisation(self) -> tuple[LayerNoise, ...]:
        """The noisiest first; only against a quantised twin."""
        is_ranked = self.numerics.is_twin and len(self.tensors) > len(self.comparison.graph.outputs)
        return self.explanation.ranked(ranking(self.tensors)) if is_ranked else ()

    @cached_property
    def could_miss(self) -> float | None:
        """On a pass, the relative L2 error that a fault could cause unnoticed, in all but the `looser` tensors."""
        if self.verdict is not Verdict.PASS or self.evidence[0].settings.thresholds:
            return None
        allowed = sorted(each.allowed for each in self.tensors if each.verdict is Verdict.PASS and each.allowed)
        usual = (each for each in allowed if each <= _UNUSUAL * allowed[len(allowed) // 2])
        return 0.0 if self.examination.is_exact else max(usual, default=None)

    @property
    def looser(self) -> list[TensorCheck]:
        """The few tensors that are allowed far more, as one of values near zero is; the loosest first."""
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
