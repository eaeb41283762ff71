"""The other samples, on which a cause that was found on one must hold too."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache

from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.comparisons import Comparisons
from mslite_tool.diagnosis.outputs import measure_results
from mslite_tool.tensorio.feeds import Sample

_WITNESSES = 4  # A cause is tested on at most this many other samples, since each needs all its tensors in memory.
_FRAMES_AHEAD = 2
# One sample is far better than another with this many times less error. Rounding alone seldom differs so much.
APART = 10


class Peers:
    def __init__(self, comparisons: Comparisons, errors: Sequence[float], hidden_state: Mapping[str, str]) -> None:
        """`hidden_state` has the input for each output that is fed back, if the reference keeps its own state."""
        self.comparisons, self.errors, self.hidden_state = comparisons, errors, hidden_state
        self.samples, self.reference = comparisons.samples, comparisons.reference
        self.whole = lru_cache(_WITNESSES + 1)(comparisons.whole)
        self.outputs = cache(comparisons.outputs)
        self._worst_first = sorted(range(len(errors)), key=lambda index: -errors[index])

    def failing(self, sample: Sample, most: int = _WITNESSES) -> list[int]:
        """The other samples that are about as wrong. In a stream whose state is hidden, the frames that follow."""
        if sample.is_probe or not self.errors[1:]:
            return []
        if self.hidden_state:
            return list(range(sample.index + 1, len(self.errors))[:_FRAMES_AHEAD])
        others = (index for index in self._worst_first[: most + 1] if index != sample.index)
        return [index for index in others if self.errors[index] >= self.errors[sample.index] / APART][:most]

    def agreeing(self, sample: Sample) -> list[int]:
        """The best other sample, if it is far better than this one."""
        if sample.is_probe:
            return [0]  # A probe is made from the first sample.
        if not self.errors[1:]:
            return []
        others = range(sample.index)[-1:] if self.hidden_state else self._worst_first[-1:]
        return [index for index in others if self.errors[index] < self.errors[sample.index] / APART]

    @staticmethod
    def agrees(other: Comparison, failing: Comparison) -> bool:
        """Whether the outputs of `other` are far nearer to the reference's."""
        a, b = (measure_results(iter([each])).errors[0] for each in (other, failing))
        return a < min(b, 1) / APART**2

    def beside(self, comparison: Comparison, offset: int) -> Sample | None:
        """The sample `offset` positions later, if there is one."""
        index = comparison.sample.index + offset
        has_it = self.errors[1:] and 0 <= index < len(self.errors) and not comparison.sample.is_probe
        return self.samples[index] if has_it else None
