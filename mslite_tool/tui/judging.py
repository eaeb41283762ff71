"""The comparisons of a workspace's model, as it is changed and as other samples are loaded."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from mslite_tool.diagnosis import Diagnosis, Evidence, decide
from mslite_tool.graph import Graph
from mslite_tool.reports.depth import DepthPoint, ErrorAxis, depth_points, error_of
from mslite_tool.reports.marks import Mark, layer_marks
from mslite_tool.reports.samples import SampleRow, sample_rows
from mslite_tool.runtime.debugger import Debugger
from mslite_tool.runtime.what_if import WhatIf
from mslite_tool.runtime.work import Work
from mslite_tool.session import Session
from mslite_tool.tensorio.feeds import Sample


@dataclass(frozen=True)
class Judgement:
    """What is known of the model as it is now. Nothing, until it has been compared."""

    of_file: Diagnosis | None = None  # whose verdict is shown; it may be about another signature
    headline: Diagnosis | None = None  # of the open signature: on all the samples, where that holds
    diagnosis: Diagnosis | None = None  # of the loaded sample
    marks: Mapping[str, Mark] = field(default_factory=dict)
    errors: Mapping[str, float] = field(default_factory=dict)  # of each layer's worst output; local, if that is known
    depth: tuple[ErrorAxis, list[DepthPoint]] | None = None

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


class Judge:
    """Each comparison is made once. A debugger stands for the model under its edits and its what-if."""

    def __init__(self, session: Session) -> None:
        self._session = session
        # Of all the samples, by the edited model and whether it is in fp16: the first that was made, and the latest.
        self._overall: dict[tuple[Graph, bool], tuple[Diagnosis, list[SampleRow]]] = {}
        self._judged: WhatIf | None = None
        self._judgement = Judgement()
        self._visited: int | None = None
        self._other_signatures: list[Evidence] = []

    def known(self, debugger: Debugger) -> Judgement:
        return self._judgement if self._judged is debugger.what_if else Judgement()

    def rows(self, debugger: Debugger, is_alone: bool) -> list[SampleRow]:
        """A change that is judged on one sample alone leaves the rows as they were."""
        found = self._overall.get(_variant(debugger)) or (
            next(iter(self._overall.values()), None) if is_alone else None
        )
        return found[1] if found else []

    def of_all(self, debugger: Debugger, work: Work) -> Diagnosis:
        if (variant := _variant(debugger)) not in self._overall:
            if not self._overall:
                self._other_signatures = self._session.other_signatures(work)
            found = decide([self._session.evidence(debugger.graph, work)])
            work.finish()
            self._overall = dict([*self._overall.items()][:1]) | {variant: (found, sample_rows(found))}
            self._judged = None
        return self._overall[variant][0]

    def judge(self, debugger: Debugger, sample: Sample, is_alone: bool, work: Callable[[], Work]) -> Judgement:
        """It takes in all the samples if they have been compared before, unless a change is of this one alone."""
        if self._judged is not debugger.what_if:
            own = overall = self.of_all(debugger, work()) if self._overall and not is_alone else None
            if not own or not own.comparison.sample.is_same(sample):
                own = self._session.diagnose_sample(sample, debugger.graph, work())
            self._judgement = Judgement.of(own, overall, self._other_signatures)
            self._judged, self._visited = debugger.what_if, None
        return self._judgement

    def next_culprit(self, stride: int) -> int:
        """The rank of the one to visit. Each diagnosis starts with its likeliest."""
        count = len(self._judgement.headline.culprits) if self._judgement.headline else 0
        self._visited = 0 if self._visited is None or not count else (self._visited + stride) % count
        return self._visited


def _variant(debugger: Debugger) -> tuple[Graph, bool]:
    return debugger.source, debugger.what_if.half_precision
