"""Two or more models timed in turns, so that all meet the same machine."""

from __future__ import annotations

import statistics
import time
from collections.abc import Mapping, Sequence

from mslite_tool.backends.base import Backend
from mslite_tool.graph import Value

_SECONDS, _LEAST_RUNS = 0.2, 3  # for each


def median_ms(backends: Sequence[Backend], feeds: Sequence[Mapping[str, Value]]) -> list[float]:
    """Each has run before."""
    times, deadline = [list[float]() for _ in backends], time.perf_counter() + _SECONDS * len(backends)
    while len(times[0]) < _LEAST_RUNS or time.perf_counter() < deadline:
        for backend, given, own in zip(backends, feeds, times, strict=True):
            if len(backends) > 1:
                backend.run(given)  # another has had the caches and the cores
            own.append(backend.timed_run(given))
    return list(map(statistics.median, times))
