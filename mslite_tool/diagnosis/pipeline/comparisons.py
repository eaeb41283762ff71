"""Run both sides on the samples."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from mslite_tool.backends import Backend, Dump, RunOptions
from mslite_tool.backends.frames import Frames
from mslite_tool.backends.ours import Ours
from mslite_tool.diagnosis.align import Alignment, Match, align
from mslite_tool.diagnosis.align.modules import with_exact_outputs
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.settings import Settings
from mslite_tool.errors import InputError
from mslite_tool.graph import Graph
from mslite_tool.runtime.trace import Tensors, trace
from mslite_tool.runtime.work import Work
from mslite_tool.tensorio.feeds import Sample
from mslite_tool.tensorio.samples import Samples


class Comparisons:
    """The model beside its reference on each sample. They are aligned once, on the first."""

    def __init__(self, graph: Graph, samples: Samples, reference: Backend, settings: Settings, work: Work) -> None:
        self._graph, self._samples, self._reference, self._work = graph, samples, reference, work
        self._fused = Ours(graph, RunOptions(work.threads))
        work.report("running", 0, 0)
        ours = trace(graph, samples.first.values, work)
        self.count = len(samples) if reference.covers_all(ours) else 1
        if isinstance(samples, Frames) and self.count < len(samples):
            raise InputError(f"--stream: {reference.title} needs a result for each of the {len(samples):,} frames")
        dump = reference.dump(samples.first, ours, work)
        pairs = with_exact_outputs(graph, dump, _aligned(graph, ours, dump, settings.pairs, work))
        self.first = Comparison(graph, samples.first, ours, dump, pairs, work)

    def whole(self, index: int) -> Comparison:
        """With every tensor."""
        if index == 0:
            return self.first
        ours = trace(self._graph, (sample := self._samples[index]).values, self._work)
        return replace(self.first, sample=sample, ours=ours, dump=self._reference.dump(sample, ours, self._work))

    def outputs(self, index: int) -> Comparison:
        """With the outputs alone, from the plans and sessions that are shipped."""
        shipped = self._reference.shipped
        if index == 0 and shipped is self._reference:
            return self.first
        sample: Sample = self._samples[index]
        ours = self.first.ours if index == 0 else self._fused.results(sample, self.first.ours, self._work).values
        return replace(self.first, sample=sample, ours=ours, dump=shipped.results(sample, ours, self._work))

    def all_outputs(self) -> Iterator[Comparison]:
        for index in range(self.count):
            self._work.report("running the samples", index, self.count)
            yield self.outputs(index)


def _aligned(graph: Graph, ours: Tensors, dump: Dump, overrides: Sequence[str], work: Work) -> Alignment:
    """State is paired by the input that it feeds. By its values, one that is swapped or lost would pass."""
    state = {name: theirs for name, theirs in dump.carried.items() if name in ours and theirs in dump.values}
    pairs = align(graph, ours, dump, (*(f"{a}={b}" for a, b in state.items()), *overrides), work)
    return {name: replace(x, match=Match.NAME) if x.theirs == state.get(name) else x for name, x in pairs.items()}
