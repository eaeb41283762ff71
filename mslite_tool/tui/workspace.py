"""One model under the debugger, with all that has been found out about it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from mslite_tool import diagnosis
from mslite_tool.diagnosis import Diagnosis, Verdict
from mslite_tool.errors import InputError, blaming
from mslite_tool.graph import Array
from mslite_tool.profiling import benchmark
from mslite_tool.profiling.device import read_profile
from mslite_tool.profiling.report import Timing
from mslite_tool.reports.depth import error_of
from mslite_tool.runtime.breakpoints import Breakpoints, Stop
from mslite_tool.runtime.debugger import Debugger
from mslite_tool.runtime.executor import Executor, Options
from mslite_tool.runtime.survey import Survey, survey
from mslite_tool.runtime.what_if import WhatIf
from mslite_tool.runtime.work import Work
from mslite_tool.session import Session
from mslite_tool.tensorio.fitting import fit
from mslite_tool.tensorio.reading import read_tensors
from mslite_tool.text import some
from mslite_tool.tui.jobs import Job
from mslite_tool.tui.state import State
from mslite_tool.tui.viewing.numbers import is_numeric


class Workspace:
    """Only jobs change it, one at a time. Between them, the screen takes its `state`."""

    def __init__(self, session: Session) -> None:
        self.session, self.graph, self.feeds = session, (graph := session.graph), session.sample.values
        if not graph.layers:
            raise InputError("the model has no layers to debug")
        self.reference, self.threads, self.sources = session.reference, session.threads, session.sources
        self.notes = session.notes(first_only=True)
        self.flags = ["random input"] if session.sample.random else []  # for the title line
        self.debugger = Debugger(graph, self.feeds, Options(self.threads))
        self.timings: list[Timing] = []  # the first is shown
        self._layers = {layer.name: layer for layer in graph.walk()}
        self._survey: Survey | None = None
        self._diagnosed: WhatIf | None = None
        self._diagnosis: Diagnosis | None = None
        self._visited: int | None = None
        self._verdicts: Mapping[str, Verdict] = {}

    def state(self) -> State:
        debugger = self.debugger
        current = self._diagnosed is debugger.what_if
        return State(
            self.graph,
            self._layers,
            debugger.value,
            debugger.position,
            debugger.last,
            debugger.entered,
            dict(debugger.seconds),
            debugger.what_if,
            self._survey,
            self._reference_name(),
            self._diagnosis if current else None,
            self._verdicts if current else {},
            self.timings[0] if self.timings else None,
        )

    def _reference_name(self) -> str | None:
        """With its folder, if it would read as the model's own."""
        if not self.reference:
            return None
        path = Path(self.reference.title)
        return str(Path(*path.parts[-2:])) if self.graph.path and path.name == self.graph.path.name else path.name

    def settle_shapes(self, job: Job) -> None:
        self._survey = survey(self.graph, self.feeds)

    def run(self, job: Job, until: int | None = None, breakpoints: Breakpoints | None = None) -> Stop:
        job.begin("Running")
        return self.debugger.run(until, breakpoints, job.cancel, job.advance)

    def run_through(self, job: Job, layer: str) -> Stop:
        return self.run(job, self.debugger.position_after(layer))

    def diagnose(self, job: Job) -> Diagnosis:
        """Of the model under the current what-if. It is done once."""
        if not self.reference:
            raise InputError("there is no reference to compare with; R opens one")
        graph, what_if = self.debugger.graph, self.debugger.what_if
        if self._diagnosis is None or self._diagnosed is not what_if:
            job.begin("Comparing")
            work = Work(self.threads, job.cancel, lambda _, done, total: job.advance(done, total) if total else None)
            found = self.session.diagnose_first(graph, work)
            self._verdicts = {layer.name: found.verdict_on(layer) for layer in graph.walk()}
            self._diagnosis, self._diagnosed, self._visited = found, what_if, None
        return self._diagnosis

    def next_culprit(self, stride: int) -> int:
        """The rank of the one to visit. Each diagnosis starts with its likeliest."""
        count = len(self._diagnosis.culprits) if self._diagnosis else 0
        self._visited = 0 if self._visited is None or not count else (self._visited + stride) % count
        return self._visited

    def failing_layers(self, job: Job) -> frozenset[str]:
        self.diagnose(job)
        return frozenset(name for name, verdict in self._verdicts.items() if verdict is Verdict.FAIL)

    def benchmark(self, job: Job) -> Timing:
        settings = benchmark.Regimen(threads=(self.threads,))
        report = benchmark.benchmark(
            self.graph, [self.feeds], settings, lambda done, *_: job.advance(done, 1), job.cancel
        )
        return self._show(report.timings[0])

    def read_profile(self, path: Path) -> Timing:
        return self._show(read_profile(path, self.graph, self.feeds))

    def _show(self, timing: Timing) -> Timing:
        self.timings = [timing, *(other for other in self.timings if other.runtime != timing.runtime)]
        return timing

    def replace_from_reference(self, job: Job, names: Iterable[str]) -> None:
        comparison, values = self.diagnose(job).comparison, {}
        for name in names:
            if not comparison.is_paired(name):
                raise InputError(f"the reference has no partner for {name!r}")
            values[name] = comparison.stored(name)
        self.run(job)
        self.debugger.replace_outputs(values)

    def replace_from_file(self, job: Job, name: str, path: Path) -> None:
        entries = read_tensors(path).entries
        if name not in entries and len(entries) > 1:
            raise InputError(f"{path} has no tensor {name!r}; it has {some(entries)}")
        entry = entries.get(name) or next(iter(entries.values()))
        self.run(job)
        current = self.debugger.replaceable(name)
        given = entry.typed(current.dtype, current.shape) if entry.untyped else entry.load()
        with blaming(str(path), InputError):
            value, _ = fit(given, replace(self.graph.tensors[name], dtype=current.dtype, shape=current.shape))
        self.debugger.replace_outputs({name: value.copy()})  # the file may be mapped, and may change

    def output_errors(self, job: Job) -> dict[str, float]:
        """Each output's relative L2 error: against the reference, or else against the unchanged model."""
        if self.reference:
            checks = self.diagnose(job).checks
            return {name: error_of(checks[name].accumulated) for name in self.graph.outputs if name in checks}
        self.run(job)
        errors = {}
        for name, plain in self._plain_outputs.items():
            ours, real = self.debugger.value(name), self.graph.tensors[name].real
            if isinstance(ours, np.ndarray) and ours.shape == plain.shape:
                errors[name] = error_of(diagnosis.measure(real(ours), real(plain)))
        return errors

    @cached_property
    def _plain_outputs(self) -> dict[str, Array]:
        values = Executor(self.graph, options=self.debugger.options).run(self.feeds)
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray) and is_numeric(value)}
