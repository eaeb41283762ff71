"""A profile in its producer's own terms."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from mslite_tool.errors import InputError
from mslite_tool.graph import Array
from mslite_tool.profiling.latency import Latency
from mslite_tool.profiling.report import Span


@dataclass(frozen=True, eq=False)
class DeviceNode:
    name: str
    op: str  # "" if the profile does not say
    ms: Array  # in each run, or just the mean
    calls: float = 1  # in one run
    layer_names: tuple[str, ...] = ()  # what its layer may be called, likeliest first
    tensor_names: tuple[str, ...] = ()  # what it writes
    position: int | None = None  # among the file's nodes, if it has no name
    is_layout_copy: bool = False
    is_accelerated: bool = False  # a delegate or a provider ran it, and not the runtime's own CPU kernel


@dataclass(frozen=True)
class DeviceProfile:
    producer: str
    nodes: tuple[DeviceNode, ...]  # in running order, if the profile keeps that
    latency: Latency
    threads: int | None = None
    delegated: bool = False  # some nodes belong to a delegate, which does not name the layers that it ran
    overhead_ms: float = 0  # the most that the profiler adds to the time of one call

    def __post_init__(self) -> None:
        if not self.nodes:
            raise InputError(f"this {self.producer} profile has no times of nodes")

    def spans(self) -> tuple[Span, ...]:
        """The nodes' typical times, end to end."""
        times = [float(np.median(node.ms)) for node in self.nodes]
        starts = accumulate(times, initial=0.0)
        return tuple(Span(n.name, n.op, start, ms) for n, start, ms in zip(self.nodes, starts, times, strict=False))


def amount(value: object) -> float:
    """A time or a count."""
    try:
        if isinstance(value, str | int | float) and 0 <= (number := float(value)) < math.inf:
            return number
    except ValueError:
        pass
    raise InputError(f"{value!r} is not a time or a count")
