"""The public `benchmark`, and the job that it shares with the command."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mslite_tool.backends import OURS, OWN_RUNTIMES, runtime_class
from mslite_tool.diagnosis import Settings
from mslite_tool.errors import InputError, ModelError
from mslite_tool.extras import is_installed
from mslite_tool.graph import Graph
from mslite_tool.profiling.benchmark import Regimen
from mslite_tool.profiling.benchmark import benchmark as measure
from mslite_tool.profiling.documents import report_json
from mslite_tool.profiling.report import OwnRuntime, Report
from mslite_tool.profiling.slowness.suspects import likely_waste
from mslite_tool.profiling.slowness.trying import try_cures
from mslite_tool.reports.benchmark import show_report
from mslite_tool.reports.plain import PlainReport, printed
from mslite_tool.requests import python_request
from mslite_tool.runtime.model import Model
from mslite_tool.runtime.survey import survey
from mslite_tool.runtime.work import Work
from mslite_tool.session import Session
from mslite_tool.tensorio.feeds import Sample
from mslite_tool.tensorio.guard import guarding_inputs, protect
from mslite_tool.tensorio.writing import atomic_file, check_writable


@dataclass(frozen=True)
class BenchmarkReport(PlainReport):
    """What `benchmark` measured. It is plain data, and prints as the command does."""

    median_ms: float  # of the first runtime


def benchmark(
    model: str | os.PathLike[str] | Model,
    inputs: Any = None,
    *,
    runtime: str | Sequence[str] = (),
    threads: int | None = None,
    loops: int | None = None,
    max_time: float = 10,
    output: str | os.PathLike[str] | None = None,
    signature: str | None = None,
) -> BenchmarkReport:
    """Time a model and its layers, and say why it is slow. Raises `Error` on bad input.

    `inputs` is a sample or a path, as for `compare`. The keywords are the flags of the command.
    """
    if (loops is not None and loops < 1) or not max_time > 0:
        raise InputError("loops and max_time must be positive")
    names = tuple(runtime.split(",") if isinstance(runtime, str) else runtime)
    with guarding_inputs():
        session = Session(python_request(model, None, inputs, Settings(), None, None, None, signature, threads))
        graph, sample, path = session.graph, session.sample, None if output is None else Path(output)
        check_output(path, graph)
        regimen = Regimen((session.threads,), names or (OURS,), loops, max_seconds=max_time)
        report = measure(graph, [sample.values], regimen)
        report, _ = with_cures(report, graph, sample, not names, path, Work(session.threads))
    text = printed(lambda out: show_report(out, report, all_layers=False, warns=True))
    return BenchmarkReport(report.timings[0].latency.typical, _text=text, _document=json.loads(report_json(report)))


def check_output(path: Path | None, graph: Graph) -> None:
    if path:
        protect(filter(None, (graph.path, *graph.weight_files)))
        check_writable(path)


def with_cures(
    report: Report, graph: Graph, sample: Sample, asks_own: bool, output: Path | None, work: Work
) -> tuple[Report, bool]:
    """On the first runtime that got the file or, if it `asks_own`, on the format's own. Also whether it has written."""
    timings, sizes = list(report.timings), survey(graph, sample.values)
    timed = (at for at, each in enumerate(timings) if each.runtime != "profile")
    place = next((at for at in timed if runtime_class(timings[at].runtime).reads_file), None)
    own, _, module = OWN_RUNTIMES.get(graph.format, ("", "", ""))
    if place is None and not asks_own:
        return report, False
    timing, tried = timings[place or 0], None
    if place is not None or (own and is_installed(module)):
        runtime, work = own if place is None else timing.runtime, replace(work, threads=timing.threads or 1)
        try:
            tried = try_cures(runtime, sizes, sample, timing.rows, work)
        except ModelError as error:
            timing = replace(timing, warnings=(*timing.warnings, f"On {runtime}: {error}"))
    waste = tried.waste if tried else likely_waste(sizes, timing.rows)
    others = (each for each in timing.waste if all(each.kind != other.kind for other in waste))
    timings[place or 0] = replace(timing, waste=(*waste, *others))
    if output and tried and tried.cured:
        with atomic_file(output) as file:
            file.write(tried.cured)
    beside = OwnRuntime(own, tried.title, tried.ms) if tried and place is None else None
    return replace(report, timings=tuple(timings), own_runtime=beside), bool(output and tried and tried.cured)
