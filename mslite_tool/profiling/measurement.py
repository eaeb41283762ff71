"""One runtime being timed, with one thread count and one set of inputs."""

from __future__ import annotations

import time
from array import array
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from mslite_tool.backends import RunOptions, open_runtime
from mslite_tool.backends.ours import Ours
from mslite_tool.graph import Graph, Value
from mslite_tool.profiling.device import lay_on_model, parse_profile
from mslite_tool.profiling.latency import Latency
from mslite_tool.profiling.plan_check import check_plan
from mslite_tool.profiling.probes import Yardstick
from mslite_tool.profiling.report import OVERHEAD_OP, Kind, Timing, shapes_of
from mslite_tool.profiling.rows import Charge, tabulate
from mslite_tool.profiling.step_log import StepLog
from mslite_tool.profiling.waste import waste_in_run
from mslite_tool.runtime.profile import Profile
from mslite_tool.runtime.survey import Survey, survey
from mslite_tool.runtime.waste import waste_in_file
from mslite_tool.runtime.work import Work

Result = TypeVar("Result")
_PROFILED_IN_A_ROW = 10
_WORTH_POLLING_MS = 50
_NATIVE_PROFILE_MS, _NATIVE_PROFILE_RUNS = 1000, (5, 100)


def timed(call: Callable[[], Result]) -> tuple[Result, float]:
    start = time.perf_counter()
    result = call()
    return result, 1e3 * (time.perf_counter() - start)


class Measurement:
    """Making one loads the model and runs it once."""

    def __init__(self, runtime: str, graph: Graph, feeds: Mapping[str, Value], options: RunOptions, work: Work) -> None:
        self.runtime, self.graph, self.feeds, self.threads = runtime, graph, feeds, options.threads
        self.ms, self.yardstick, self._work = array("d"), Yardstick(options.threads), work
        self._backend, setup_ms = timed(lambda: open_runtime(runtime, graph, options))
        self.run: Callable[[], object] = partial(self._backend.run, feeds)
        self._log, self._profiled_ms = StepLog(graph), list[float]()
        self._first, first_ms = timed(lambda: self._backend.profile(feeds, work))
        if self._first:
            self.first_run_ms = 1e3 * sum(step.seconds for step in self._first.steps)
            self._prepare_ms = setup_ms + first_ms - self.first_run_ms
        else:
            with self._backend.refusals():
                first_ms = timed(self.run)[1]
            self.first_run_ms = self._backend.run_ms or first_ms - (self._backend.load_ms or 0)
        if self.first_run_ms > _WORTH_POLLING_MS:  # polling is slower, and a short run can wait for its turn's end
            self.run = partial(self._backend.show, feeds, None, work)

    def measure(self, runs: int) -> None:
        """Profiled runs follow the plain ones at once, so that both meet the same machine."""
        run, clock = self.run, time.perf_counter
        for _ in range(runs):
            start = clock()
            run()
            self.ms.append(self._backend.run_ms or 1e3 * (clock() - start))
        profiled = min(runs, _PROFILED_IN_A_ROW) if self._first else 0
        for profile in filter(None, [self._backend.profile(self.feeds, self._work) for _ in range(profiled)]):
            self._log.add(profile)
            self._profiled_ms.append(1e3 * profile.seconds)

    def timing(self) -> Timing:
        """Sum up. This may run the model again, so it comes after all measuring."""
        overall = Timing(self.runtime, self._backend.title, self.threads, shapes_of(self.feeds), Latency.of(self.ms))
        overall = replace(
            overall, first_run_ms=self.first_run_ms, yardstick_ms=self.yardstick.ms(), warnings=self._backend.warnings
        )
        if self._first:
            timing = self._with_steps(overall, self._first)
            return replace(timing, waste=waste_in_run(self._survey, timing.rows))
        return self._with_native_profile(replace(overall, load_ms=self._backend.load_ms))

    @cached_property
    def _survey(self) -> Survey:
        return survey(self.graph, self.feeds)

    def _with_steps(self, overall: Timing, first: Profile) -> Timing:
        kernels = isinstance(self._backend, Ours) and self._backend.uses_kernels
        charges = [
            *self._log.charges(),
            self._overhead("numpy" if isinstance(self._backend, Ours) and not kernels else "kernel"),
        ]
        rows, roofline = tabulate(self._survey, charges, self._log.idle(), self.threads)
        is_fused = kernels and self._backend.options.fuse
        unfused = self._backend.show(self.feeds, self.graph.outputs, self._work) if is_fused else None
        return replace(
            overall,
            rows=rows,
            spans=self._log.spans(),
            prepare_ms=self._prepare_ms,
            arena_bytes=self._log.arena_bytes if kernels else None,
            profiling_overhead=float(np.median(self._profiled_ms)) / overall.latency.typical - 1,
            roofline=roofline,
            plan_check=None if unfused is None else check_plan(self.graph, first.values, unfused),
        )

    def _overhead(self, ran_on: str) -> Charge:
        """What a plain run takes beyond the steps.

        A profiled run does the same outside its steps, and more. That bounds it, so that noise is not booked here.
        """
        in_steps = self._log.totals()
        beyond = min(np.median(self.ms) - np.median(in_steps), np.median(self._profiled_ms - in_steps))
        return Charge(
            "(outside steps)",
            OVERHEAD_OP,
            Kind.OVERHEAD,
            np.array([max(beyond, 0.0)]),
            ran_on=ran_on,
            kernel="call, input and output copies",
        )

    def _with_native_profile(self, overall: Timing) -> Timing:
        runs = int(np.clip(min(_NATIVE_PROFILE_MS / overall.latency.typical, len(self.ms)), *_NATIVE_PROFILE_RUNS))
        if (text := self._backend.native_profile(self.feeds, runs)) is None:
            return replace(overall, waste=waste_in_file(self._survey))
        profile = parse_profile(text)
        rows, roofline = lay_on_model(profile, self._survey, self.threads)
        overhead = profile.latency.typical / overall.latency.typical - 1
        overall = replace(overall, waste=waste_in_run(self._survey, rows, profile.overhead_ms))
        return replace(overall, rows=rows, spans=profile.spans(), roofline=roofline, profiling_overhead=overhead)
