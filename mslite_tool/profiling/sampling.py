"""Times measurements in turns, so that all meet the same machine, until their medians are stable."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from mslite_tool.errors import Cancelled
from mslite_tool.profiling.latency import Latency
from mslite_tool.profiling.measurement import Measurement

Progress: TypeAlias = Callable[[float, int, float], None]  # the fraction done; the first measurement's runs and median

STABLE = 0.01  # the half-width of the median's confidence interval, as a fraction of it
_LEAST_SECONDS, _LEAST_RUNS = 1.0, 10  # before a median counts as stable
_RUNS_AT_ALL_COSTS = 3
_LEAST_TURNS = 5
_TURN_MS, _BATCH_MS = 100, 5
_SPIN_SECONDS = 0.05  # idle workers spin for less than this, and would slow the next runtime's


def sample(
    measurements: Sequence[Measurement],
    loops: int | None,
    max_seconds: float,
    progress: Progress | None = None,
    cancel: threading.Event | None = None,
) -> None:
    """Give each measurement `loops` timed runs, or else at most about `max_seconds`."""
    start, done = time.perf_counter(), 0.0
    while measurements and done < 1:
        for measurement in measurements:
            if cancel and cancel.is_set():
                raise Cancelled
            most = min(loops - len(measurement.ms), math.ceil(loops / _LEAST_TURNS)) if loops else math.inf
            if most:
                _take_turn(measurement, most)
                if len(measurements) > 1 and measurement.threads > 1:
                    time.sleep(_SPIN_SECONDS)
        seconds = (time.perf_counter() - start) / len(measurements)
        if loops:
            done = min(len(measurement.ms) for measurement in measurements) / loops
        else:
            done = max(done, min(_readiness(measurement.ms, seconds, max_seconds) for measurement in measurements))
        if progress:
            progress(done, len(measurements[0].ms), float(np.median(measurements[0].ms)))


def _take_turn(measurement: Measurement, most: float) -> None:
    measurement.yardstick.measure()
    pace = min(measurement.ms[-_LEAST_RUNS:], default=measurement.first_run_ms) or _BATCH_MS
    if pace < _TURN_MS / 2:
        measurement.run()  # others have had the caches; a longer run would hardly notice
    deadline = time.perf_counter() + _TURN_MS / 1e3
    while most and time.perf_counter() < deadline:
        measurement.measure(runs := int(min(most, math.ceil(_BATCH_MS / pace))))
        most -= runs


def _readiness(times: Sequence[float], seconds: float, max_seconds: float) -> float:
    """From 0 to 1. An interval narrows with the square root of the runs."""
    runs, width = len(times), Latency.of(times).uncertainty
    stable = min(seconds / _LEAST_SECONDS, runs / _LEAST_RUNS, (STABLE / width) ** 2 if width else 1)
    return min(max(stable, seconds / max_seconds), runs / _RUNS_AT_ALL_COSTS, 1)
