"""Run both sides on the samples."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from mslite_tool.backends import Backend, Dump, Scope
from mslite_tool.backends.other_model import OtherModel
from mslite_tool.diagnosis.align import align
from mslite_tool.diagnosis.align.constants import Constants
from mslite_tool.diagnosis.align.moved_scale import may_have_moved_scale, with_moved_scale
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.outputs.ties import choice_behind
from mslite_tool.diagnosis.settings import Settings
from mslite_tool.graph import Graph
from mslite_tool.runtime.executor import Executor, Options
from mslite_tool.runtime.trace import Tensors, arrays, trace
from mslite_tool.runtime.work import Work
from mslite_tool.tensorio.feeds import Sample
from mslite_tool.tensorio.samples import Samples


class Comparisons:
    """The model beside its reference on each sample. They are aligned once, on the first."""

    def __init__(self, graph: Graph, samples: Samples, reference: Backend, settings: Settings, work: Work) -> None:
        self.samples, self.reference = samples, reference
        self._graph, self._settings, self._work = graph, settings, work
        scores = (node.inputs[0] for name in graph.outputs if (node := choice_behind(graph, name)))
        self._fused = Executor(graph, dict.fromkeys((*graph.outputs, *scores)), Options(work.threads))
        work.report("running", 0, 0)
        self.first = first = self.aligned_on(samples.first)
        if isinstance(reference, OtherModel) and may_have_moved_scale(first.constants):
            feeds = reference.converted(first.sample).values
            if rescaled := with_moved_scale(first.constants, reference.other, feeds):
                del self.first, first  # before the tensors are made again
                self.reference = reference.rescaled(rescaled)
                self.first = self.aligned_on(samples.first)

    def aligned_on(self, sample: Sample) -> Comparison:
        graph, work = self._graph, self._work
        ours = trace(graph, sample.values, work)
        dump = self.reference.dump(sample, Scope.ALL, ours, work)
        pairs = align(graph, ours, dump, self._settings.pairs, work)
        partners = {name: pair.theirs for name, pair in pairs.items()}
        constants = Constants(graph, self.reference.weights, dump.other_model, partners)
        return Comparison(graph, sample, ours, dump, pairs, constants, work)

    def whole(self, index: int) -> Comparison:
        """The comparison on one sample, with every tensor."""
        if index == 0:
            return self.first
        ours = trace(self._graph, (sample := self.samples[index]).values, self._work)
        return replace(
            self.first, sample=sample, ours=ours, dump=self.reference.dump(sample, Scope.ALL, ours, self._work)
        )

    def outputs(self, index: int) -> Comparison:
        """The comparison of the outputs alone, from the optimised plans and sessions that a user would ship."""
        if index == 0 and self.reference.shipped is self.reference:
            return self.first
        sample = self.samples[index]
        ours = self.first.ours if index == 0 else self.our_outputs(sample)
        return replace(self.first, sample=sample, ours=ours, dump=self.their_outputs(sample, ours))

    def on(self, sample: Sample) -> Comparison:
        """The comparison of the outputs on any input. The reference must be one that can be run."""
        ours = self.our_outputs(sample)
        return replace(self.first, sample=sample, ours=ours, dump=self.their_outputs(sample, ours))

    def our_outputs(self, sample: Sample) -> Tensors:
        return Tensors(arrays(self._fused.run(sample.values, self._work.cancel)))

    def their_outputs(self, sample: Sample, ours: Tensors) -> Dump:
        return self.reference.shipped.dump(sample, Scope.OUTPUTS, ours, self._work)

    def all_outputs(self, target: Backend | None = None) -> Iterator[Comparison]:
        """A `target` gives the model's outputs, in place of our executor."""
        for index in range(len(self.samples)):
            self._work.report("running the samples", index, len(self.samples))
            found = self.outputs(index)
            yield _as_on(target, found) if target else found


def _as_on(target: Backend, comparison: Comparison) -> Comparison:
    """Replace our outputs by the target's.

    One of another size is kept, as the comparison with the target reports it.
    """
    ours = comparison.ours
    for name, value in target.shipped.dump(comparison.sample, Scope.OUTPUTS, ours, comparison.work).values.items():
        if name in ours and value.size == ours[name].size:
            ours = ours.but(name, value.reshape(ours.shape(name)).astype(ours[name].dtype, copy=False))
    return replace(comparison, ours=ours)
