"""What a benchmark found."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

import numpy as np

from mslite_tool.graph import Origin, Shape, Value
from mslite_tool.profiling.latency import Latency
from mslite_tool.profiling.machine import Machine
from mslite_tool.profiling.plan_check import PlanCheck
from mslite_tool.profiling.roofline import Roofline
from mslite_tool.runtime.waste import Waste
from mslite_tool.text import plural

LAYOUT_OP, OVERHEAD_OP = "LayoutCopy", "Overhead"  # the op types of rows that are not layers


class Kind(StrEnum):
    LAYER = "layer"
    LAYOUT = "layout"  # a change of memory order
    OVERHEAD = "overhead"  # the call itself, and copying inputs and outputs
    UNPLACED = "unplaced"  # another runtime's node that is no layer of the model


@dataclass(frozen=True)
class Row:
    """The time that one run spends on one thing. A fused group's time and cost are all in its first row."""

    name: str
    op: str
    ms: float  # the median, or the mean where a device's profile has nothing else
    ran_on: str  # "kernel", "numpy", "onnx.reference", "fused" or "folded"
    kind: Kind = Kind.LAYER
    share: float = 0.0  # of the sum of all rows
    kernel: str = ""  # what did the work, or why nothing did
    fused_into: str | None = None  # the row that has this layer's time, if that is known
    calls: float = 0  # executions in one run
    min_ms: float | None = None
    p25_ms: float | None = None
    p75_ms: float | None = None
    macs: int = 0
    bytes: int = 0
    gflops: float | None = None
    roofline_share: float | None = None  # the least time that this machine needs, over the time taken
    bound: str | None = None  # which sets that least time: "compute" or "memory"
    module: str | None = None  # the PyTorch module of its layer


@dataclass(frozen=True)
class OpTotal:
    """The rows of one op type."""

    op: str
    count: int
    ms: float
    share: float
    macs: int
    bytes: int
    gflops: float | None
    roofline_share: float | None
    bound: str | None


@dataclass(frozen=True)
class ModuleTotal:
    """The rows of a PyTorch module and of all that it holds."""

    module: str
    ms: float
    share: float
    macs: int


@dataclass(frozen=True)
class Span:
    """One step of one run, on a time line."""

    name: str
    op: str
    start_ms: float
    ms: float


@dataclass(frozen=True)
class Timing:
    """One runtime's times, for one thread count and one set of input shapes."""

    runtime: str  # a name that `--runtime` takes, or "profile"
    title: str  # whose time it is, for people
    threads: int | None
    shapes: Mapping[str, Shape]
    latency: Latency
    rows: tuple[Row, ...] = ()  # in running order; none if the runtime does not tell
    spans: tuple[Span, ...] = ()
    load_ms: float | None = None
    prepare_ms: float | None = None
    first_run_ms: float | None = None
    arena_bytes: int | None = None
    profiling_overhead: float | None = None  # how much longer a profiled run takes, as a fraction
    roofline: Roofline | None = None
    plan_check: PlanCheck | None = None
    yardstick_ms: Mapping[str, float] = field(default_factory=dict)  # fixed workloads, timed between the runs
    warnings: tuple[str, ...] = ()
    waste: tuple[Waste, ...] = ()

    @property
    def shapes_text(self) -> str:
        return " ".join(f"{name}={'x'.join(map(str, shape))}" for name, shape in self.shapes.items())

    @property
    def label(self) -> str:
        """Tells this timing from the others of a sweep."""
        threads = plural(self.threads, "thread") if self.threads else ""
        return ", ".join(filter(None, (self.title, threads, self.shapes_text)))

    def as_row(self) -> Row:
        times = self.latency
        row = Row("(whole model)", "Model", times.typical, "kernel", Kind.UNPLACED, share=1, calls=1)
        return replace(row, min_ms=times.min, p25_ms=times.p25, p75_ms=times.p75)

    @property
    def rows_ms(self) -> float:
        return sum(row.ms for row in self.rows)

    @cached_property
    def ops(self) -> tuple[OpTotal, ...]:
        """Slowest first."""
        groups: dict[str, list[Row]] = {}
        for row in self.rows:
            groups.setdefault(row.op, []).append(row)
        return tuple(sorted((_total(op, rows) for op, rows in groups.items()), key=lambda total: -total.ms))

    @cached_property
    def modules(self) -> tuple[ModuleTotal, ...]:
        """As a tree: each is followed by those that it holds, in running order."""
        groups: dict[str, list[Row]] = {}
        for row in self.rows:
            for module in Origin(row.module or "").holders:
                groups.setdefault(module, []).append(row)
        ranks = {module: rank for rank, module in enumerate(groups)}
        return tuple(
            ModuleTotal(module, sum(x.ms for x in rows), sum(x.share for x in rows), sum(x.macs for x in rows))
            for module, rows in sorted(groups.items(), key=lambda item: [ranks[x] for x in Origin(item[0]).holders])
        )


@dataclass(frozen=True)
class OwnRuntime:
    """A short timing on the format's own runtime, beside ours."""

    name: str
    title: str
    ms: float


@dataclass(frozen=True)
class Report:
    model: str
    machine: Machine
    timings: tuple[Timing, ...]
    peak_memory_bytes: int | None = None  # of this process, once every runtime had run
    own_runtime: OwnRuntime | None = None


def shapes_of(feeds: Mapping[str, Value]) -> dict[str, Shape]:
    return {name: value.shape for name, value in feeds.items() if isinstance(value, np.ndarray)}


def gflops(macs: int, ms: float) -> float | None:
    return 2 * macs / ms / 1e6 if macs and ms else None


def _total(op: str, rows: list[Row]) -> OpTotal:
    ms, macs = sum(row.ms for row in rows), sum(row.macs for row in rows)
    least: dict[str, float] = {}
    for row in rows:
        if row.bound and row.roofline_share:
            least[row.bound] = least.get(row.bound, 0) + row.roofline_share * row.ms
    reached, bound = (sum(least.values()) / ms, max(least, key=least.__getitem__)) if least else (None, None)
    share, moved = sum(row.share for row in rows), sum(row.bytes for row in rows)
    return OpTotal(op, len(rows), ms, share, macs, moved, gflops(macs, ms), reached, bound)
