"""Compares a benchmark with an earlier one, on a machine whose speed may have changed in between.

Between two processes all of a model's layers often get slower or faster together. So each layer is judged
against that common pace, and the pace itself against the yardstick: fixed workloads timed in both benchmarks.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from mslite_tool.profiling.machine import Machine
from mslite_tool.profiling.report import OVERHEAD_OP, Report, Row, Timing

_Statistic: TypeAlias = Callable[[Row], float]

_PACE_NOISE = 0.10  # of two processes on a steady machine: their buffers land in different places
_SAME_WORK_RATIO = 1.5  # a single layer varies by less than this for no reason
_OTHER_WORK_RATIO = 1.1  # less proof is needed where the MACs, the bytes or what ran it differ too
_LEAST_SHARE = 0.002  # of the run, for a change in a layer with the same work to count
_LEAST_MS = 0.002


@dataclass(frozen=True)
class LayerChange:
    name: str
    op: str
    old_ms: float
    new_ms: float
    added_ms: float  # once the machine's change is taken out
    old_macs: int
    new_macs: int


@dataclass(frozen=True)
class BaselineCheck:
    label: str  # of the new timing
    passed: bool
    old_ms: float
    new_ms: float
    change: float  # the fraction by which the model slowed, counting only what is beyond the noise
    drift: float  # the fraction by which everything slowed, put down to the machine
    noise: float  # the least slowdown of all layers at once that could have been told from drift
    slower: tuple[LayerChange, ...]  # worst first
    faster: tuple[LayerChange, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class _Pair:
    """One row in both benchmarks. A row that is missing took no time."""

    old: Row
    new: Row

    @property
    def same_work(self) -> bool:
        return (self.old.macs, self.old.bytes, self.old.ran_on) == (self.new.macs, self.new.bytes, self.new.ran_on)


def compare(old: Report, new: Report, max_regression: float) -> tuple[BaselineCheck, ...]:
    """Each new timing against the old one that is most like it. Of several, only those with a twin are judged."""
    pairs = [(_nearest(old.timings, timing), timing) for timing in new.timings]
    twins = [(before, after) for before, after in pairs if all(_likeness(before, after))]
    return tuple(_compare(*pair, old.machine, new.machine, max_regression) for pair in twins or pairs[:1])


def _likeness(old: Timing, new: Timing) -> tuple[bool, ...]:
    return old.runtime == new.runtime, old.threads == new.threads, old.shapes == new.shapes


def _nearest(candidates: Sequence[Timing], new: Timing) -> Timing:
    return max(candidates, key=lambda old: _likeness(old, new))


def _compare(old: Timing, new: Timing, was: Machine, now: Machine, max_regression: float) -> BaselineCheck:
    pairs = _pairs(old, new)
    comparable = (was.cpu, was.isa, was.versions, old.threads) == (now.cpu, now.isa, now.versions, new.threads)
    machine, doubt = _machine_pace(old, new) if comparable else (1.0, 0.0)
    noise = _PACE_NOISE + doubt + old.latency.spread + new.latency.spread

    # The model has changed as a whole only if it has both as measured and against the yardstick.
    common = _common_pace(pairs, _quartile)
    pace = common or machine
    excused = float(np.clip(pace, min(machine, 1), max(machine, 1)))
    as_a_whole = max(pace / excused, excused / pace) > 1 + noise
    paces = {each: excused if as_a_whole else _common_pace(pairs, each) or machine for each in _STATISTICS}
    drift = paces[_quartile]

    total = sum(_quartile(pair.old) for pair in pairs) or old.latency.typical
    found = (_layer_change(pair, paces, total, lenient=as_a_whole) for pair in pairs)
    changes = sorted(filter(None, found), key=lambda each: -abs(each.added_ms))
    change = sum(each.added_ms for each in changes) / total
    if as_a_whole:
        change = sum(_quartile(pair.new) for pair in pairs) / drift / total - 1
    elif common is None and abs(change) < noise:
        change = 0.0  # too few layers stayed the same to tell the machine's pace by
    if not _has_common_rows(old, new):
        changes = []
    return BaselineCheck(
        new.label,
        change <= max_regression,
        old.latency.typical,
        new.latency.typical,
        change,
        drift - 1,
        noise,
        slower=tuple(each for each in changes if each.added_ms > 0),
        faster=tuple(each for each in changes if each.added_ms < 0),
        notes=tuple(_differences(old, new, was, now)),
    )


def _has_common_rows(old: Timing, new: Timing) -> bool:
    before, after = ({row.name for row in timing.rows if row.op != OVERHEAD_OP} for timing in (old, new))
    return old.runtime == new.runtime and not before.isdisjoint(after)


def _pairs(old: Timing, new: Timing) -> list[_Pair]:
    if not _has_common_rows(old, new):
        return [_Pair(old.as_row(), new.as_row())]
    before, after = ({row.name: row for row in timing.rows if row.op != OVERHEAD_OP} for timing in (old, new))
    rows = before | after
    absent = {name: Row(name, row.op, 0.0, "") for name, row in rows.items()}
    return [_Pair(before.get(name, absent[name]), after.get(name, absent[name])) for name in rows]


def _least(row: Row) -> float:
    return min(row.min_ms or row.ms, row.ms)


def _quartile(row: Row) -> float:
    """Interruptions only ever add time, so the quick runs say most about the layer."""
    return min(row.p25_ms or row.ms, row.ms)


_STATISTICS: tuple[_Statistic, ...] = (_least, _quartile)


def _machine_pace(old: Timing, new: Timing) -> tuple[float, float]:
    """The yardstick's new time over its old, and the doubt in applying that to a model."""
    ratios = [ms / old.yardstick_ms[name] for name, ms in new.yardstick_ms.items() if ms and old.yardstick_ms.get(name)]
    logs = np.log(ratios or [1.0])
    return math.exp(logs.mean()), float(np.abs(logs).max()) / 2 + float(np.ptp(logs)) / 2


def _common_pace(pairs: Sequence[_Pair], statistic: _Statistic) -> float | None:
    """The median of new time over old, weighted by time, among the rows whose work is unchanged."""
    times = [(statistic(pair.old), statistic(pair.new)) for pair in pairs if pair.same_work]
    old, new = np.reshape([pair for pair in times if all(pair)], (-1, 2)).T
    if old.sum() <= 0.2 * sum(statistic(pair.old) for pair in pairs):
        return None
    return float(np.quantile(new / old, 0.5, weights=old, method="inverted_cdf"))


def _layer_change(pair: _Pair, paces: dict[_Statistic, float], total_ms: float, *, lenient: bool) -> LayerChange | None:
    """A change counts if every statistic shows it."""
    bar = _SAME_WORK_RATIO if pair.same_work and not lenient else _OTHER_WORK_RATIO
    times = [(statistic(pair.old), statistic(pair.new) / pace) for statistic, pace in paces.items()]
    if not (all(new > old * bar for old, new in times) or all(old > new * bar for old, new in times)):
        return None
    added = _quartile(pair.new) / paces[_quartile] - _quartile(pair.old)
    if pair.same_work and abs(added) < max(_LEAST_SHARE * total_ms, _LEAST_MS):
        return None
    return LayerChange(pair.new.name, pair.new.op, pair.old.ms, pair.new.ms, added, pair.old.macs, pair.new.macs)


def _differences(old: Timing, new: Timing, was: Machine, now: Machine) -> Iterator[str]:
    facts = {
        "runtime": (old.title, new.title),
        "thread count": (old.threads, new.threads),
        "input shapes": (old.shapes_text, new.shapes_text),
        "CPU": (was.cpu, now.cpu),
        **{f"{name} version": (was.versions.get(name), version) for name, version in now.versions.items()},
    }
    for what, (before, after) in facts.items():
        if before and before != after:
            yield f"The baseline's {what} differed: {before}, now {after}."
    if old.rows and new.rows and old.runtime == new.runtime and not _has_common_rows(old, new):
        yield "No layer has the name of one in the baseline, so only the whole run is compared."
