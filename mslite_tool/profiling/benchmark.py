"""Benchmarks a model on this machine."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from mslite_tool.backends import OURS, RunOptions, runtime_class
from mslite_tool.graph import Graph, Value
from mslite_tool.profiling.machine import peak_memory_bytes, this_machine
from mslite_tool.profiling.measurement import Measurement
from mslite_tool.profiling.report import Report, Timing
from mslite_tool.profiling.sampling import STABLE, Progress, sample
from mslite_tool.runtime.work import Work

_NOISY_SPREAD = 0.15
_SUM_TOLERANCE = 0.05


@dataclass(frozen=True)
class Regimen:
    threads: tuple[int, ...] = (1,)
    runtimes: tuple[str, ...] = (OURS,)
    loops: int | None = None  # None goes on until the median is stable
    warmup: int = 3  # untimed runs, after the first
    max_seconds: float = 10  # for each timing, when `loops` is None
    fuse: bool = True


def benchmark(
    graph: Graph,
    inputs: Sequence[Mapping[str, Value]],
    settings: Regimen,
    progress: Progress | None = None,
    cancel: threading.Event | None = None,
    load_ms: float | None = None,
) -> Report:
    """One timing for each set of feeds in `inputs`, each thread count and each runtime, all interleaved.

    `load_ms` is what reading `graph` took. Setting `cancel` raises `Cancelled`.
    """
    for runtime in settings.runtimes:
        runtime_class(runtime)
    measurements = [
        Measurement(runtime, graph, feeds, RunOptions(threads, settings.fuse), Work(threads, cancel))
        for feeds in inputs
        for threads in settings.threads
        for runtime in settings.runtimes
    ]
    for measurement in measurements:
        for _ in range(settings.warmup):
            measurement.run()
    peak = peak_memory_bytes() if measurements else None  # before the probes take their share
    sample(measurements, settings.loops, settings.max_seconds, progress, cancel)
    timings = (measurement.timing() for measurement in measurements)
    finished = tuple(replace(t, load_ms=t.load_ms or load_ms, warnings=tuple(_warnings(t, settings))) for t in timings)
    return Report(str(graph.path or graph.name), this_machine(), finished, peak)


def _warnings(timing: Timing, settings: Regimen) -> Iterator[str]:
    latency = timing.latency
    if latency.spread > _NOISY_SPREAD:
        yield f"The machine is noisy: the middle half of the runs spans {latency.spread:.0%} of the median."
    if not settings.loops and (width := latency.uncertainty) > 2 * STABLE:
        yield f"The median had not settled after {settings.max_seconds:g} s: it is uncertain by {width:.1%}."
    covered = timing.rows_ms / latency.typical
    if timing.rows and timing.runtime in (OURS, "reference") and abs(covered - 1) > _SUM_TOLERANCE:
        cause = "other work probably interrupted the runs" if covered < 1 else "the profiled runs were slower"
        yield f"The rows sum to {covered:.0%} of the median: {cause}."
    if (check := timing.plan_check) and not check.passed:
        yield (
            f"The fused plan's output {check.output!r} is off the unfused plan's by {check.error:.1%} of its peak; "
            "--no-fuse times the unfused one."
        )
