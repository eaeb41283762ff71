"""The comparisons of a workspace's model, as it is changed and as other samples are loaded."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from mslite_tool.diagnosis import Diagnosis, Evidence, decide
from mslite_tool.diagnosis.outputs.writing import Writing
from mslite_tool.errors import ModelError
from mslite_tool.graph import Graph
from mslite_tool.reports.depth import DepthPoint, ErrorAxis, depth_points, error_of
from mslite_tool.reports.marks import Mark, layer_marks
from mslite_tool.reports.samples import SampleRow, sample_rows
from mslite_tool.runtime.debugger import Debugger
from mslite_tool.runtime.what_if import WhatIf
from mslite_tool.runtime.work import Work
from mslite_tool.session import Session
from mslite_tool.tensorio.feeds import Sample

PROBE = -1  # the index, among the samples, of a probe that failed


@dataclass(frozen=True)
class Judgement:
    """What is known of the model as it is now. Nothing, until it has been compared."""

    of_file: Diagnosis | None = None  # whose verdict is shown; it may be about another signature
    headline: Diagnosis | None = None  # of the open signature: on all the samples, where that holds
    diagnosis: Diagnosis | None = None  # of the loaded sample; None for a probe that the model cannot run
    marks: Mapping[str, Mark] = field(default_factory=dict)
    errors: Mapping[str, float] = field(default_factory=dict)  # of each layer's worst output; local, if that is known
    depth: tuple[ErrorAxis, list[DepthPoint]] | None = None
    writing: Writing | None = None  # of the samples' rows
    probe: Sample | None = None

    @cached_property
    def by_own_error(self) -> list[str]:
        """The layers that have one, the largest first."""
        return sorted(filter(self.errors.get, self.errors), key=lambda name: -self.errors[name])

    @classmethod
    def of(cls, own: Diagnosis, overall: Diagnosis | None, others: Sequence[Evidence]) -> Judgement:
        """The loaded sample's layers join the evidence of all. A layer that harms the other samples keeps its mark."""
        marks, errors, found = layer_marks(own), dict[str, float](), (overall or own).evidence[0]
        if overall and overall is not own:
            marks = {name: max(mark, marks[name]) for name, mark in layer_marks(overall).items()}
            found = replace(found, examinations=(*found.examinations, own.examination))
        for check in own.tensors:
            if check.layer:
                error = error_of(check.local or check.accumulated)
                errors[check.layer.name] = max(error, errors.get(check.layer.name, 0))
        of_file = decide([found, *others])
        headline = (
            of_file
            if of_file.evidence[0] is found
            else decide([replace(found, settings=replace(found.settings, has_signature=True))])
        )
        return cls(of_file, headline, own, marks, errors, depth_points(own, marks))


@dataclass(frozen=True)
class _Overall:
    """A comparison on all the samples."""

    diagnosis: Diagnosis

    @cached_property
    def probe(self) -> Sample | None:
        probing = self.diagnosis.evidence[0].probing
        return probing.failed if probing else None

    @cached_property
    def rows(self) -> list[SampleRow]:
        probes = [SampleRow(PROBE, f"probe: {self.probe.name}", is_flipped=True)] if self.probe else []
        return probes + sample_rows(self.diagnosis)


class Judge:
    """Each comparison is made once. A debugger stands for the model under its edits and its what-if."""

    def __init__(self, session: Session) -> None:
        self._session = session
        # By the edited model and whether it is in fp16: the first that was made, and the latest.
        self._overall: dict[tuple[Graph, bool], _Overall] = {}
        self._judged: WhatIf | None = None
        self._judgement = Judgement()
        self._visited: int | None = None
        self._others: list[Evidence] | None = None  # of the other signatures, and of the target

    def known(self, debugger: Debugger, is_alone: bool) -> Judgement:
        found = self._judgement if self._judged is debugger.what_if else Judgement()
        if not (overall := self._listed(debugger, is_alone)):
            return found
        return replace(found, writing=overall.diagnosis.results.task.writing, probe=overall.probe)

    def rows(self, debugger: Debugger, is_alone: bool) -> list[SampleRow]:
        return overall.rows if (overall := self._listed(debugger, is_alone)) else []

    def _listed(self, debugger: Debugger, is_alone: bool) -> _Overall | None:
        """A change that is judged on one sample alone leaves the rows as they were."""
        return self._overall.get(_variant(debugger)) or (next(iter(self._overall.values()), None) if is_alone else None)

    def of_file(self, work: Work) -> Diagnosis:
        """Of the model without any change, as calibration-diff gives it."""
        found = self._of_all((self._session.graph, False), self._session.graph, work)
        return decide([*found.evidence, *(self._others or ())])

    def of_all(self, debugger: Debugger, work: Work) -> Diagnosis:
        return self._of_all(_variant(debugger), debugger.graph, work)

    def _of_all(self, variant: tuple[Graph, bool], graph: Graph, work: Work) -> Diagnosis:
        session = self._session
        if variant not in self._overall:
            if variant == (session.graph, False):
                own, *self._others = session.all_evidence(work)
            else:
                self._others = session.other_signatures(work) if self._others is None else self._others
                own = self._behind.evidence(graph, work)
            work.finish()
            self._overall = dict([*self._overall.items()][:1]) | {variant: _Overall(decide([own]))}
            self._judged = None
        return self._overall[variant].diagnosis

    @property
    def runs_our_file(self) -> bool:
        return bool((reference := self._behind.reference) and reference.runs_our_file)

    @property
    def _behind(self) -> Session:
        """If the fault is the target's, the target is the reference from then on."""
        first = next(iter(self._overall.values()), None)
        return self._session.behind(first.diagnosis) if first else self._session

    def judge(self, debugger: Debugger, sample: Sample, is_alone: bool, work: Callable[[], Work]) -> Judgement:
        """It takes in all the samples if they have been compared before, unless a change is of this one alone."""
        if self._judged is not debugger.what_if:
            overall = self.of_all(debugger, work()) if self._overall and not is_alone else None
            try:
                if not (own := overall) or not own.comparison.sample.is_same(sample):
                    own = self._behind.diagnose_sample(sample, debugger.graph, work(), only_layers=bool(overall))
                self._judgement = Judgement.of(own, overall, self._others or ())
            except ModelError:
                if not (overall and sample.is_probe):
                    raise
                self._judgement = Judgement(overall, overall, marks=layer_marks(overall))
            self._judged, self._visited = debugger.what_if, None
        return self._judgement

    def visit(self, stride: int, count: int) -> int:
        """The rank of the next of `count` layers to look at. Each diagnosis starts with its first."""
        self._visited = 0 if self._visited is None or not count else (self._visited + stride) % count
        return self._visited


def _variant(debugger: Debugger) -> tuple[Graph, bool]:
    return debugger.source, debugger.what_if.half_precision
