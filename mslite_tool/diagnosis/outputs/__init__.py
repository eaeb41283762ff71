"""Every output on every sample: its error, and the figures of the model's task. It measures, and decides nothing."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.detections import Detections
from mslite_tool.diagnosis.metrics import measure
from mslite_tool.diagnosis.outputs.error import ENOUGH_SAMPLES, SLIGHT, OutputErrors
from mslite_tool.diagnosis.outputs.likeness import Likeness
from mslite_tool.diagnosis.outputs.purpose import Purpose
from mslite_tool.diagnosis.outputs.rows import batch_size, is_index
from mslite_tool.diagnosis.outputs.task import Task
from mslite_tool.diagnosis.outputs.ties import untied
from mslite_tool.graph import Array
from mslite_tool.ops import Trait, downstream_of
from mslite_tool.tensorio.labels import Labels

_MAP = 64  # An output needs this many classes for each sample to be a map. Fewer are a top-k list or a sentence's tags.
_LEAST_VARIETY = 0.05  # This floor keeps a few specks on a blank map from counting as a huge error.
_ROUNDING = 2.0**-16  # An output within this relative error passes at any precision.
_OUTLIER = 3  # A sample is suspect at this many times the median error. Rounding errors seldom differ so much.


@dataclass(frozen=True)
class Results:
    output: str | None  # the one with the largest error; None if the reference has no output
    error: float  # relative to the spread of the reference's values
    errors: tuple[float, ...]  # of each sample, in that unit
    task: Task
    columns: tuple[int, ...] = ()  # The small columns of `output`, if `error` is theirs and not the whole output's.
    rows: int = 0  # The total number of rows, since each sample may be a batch.
    are_varied: bool = False  # the samples are not nearly alike
    suspects: tuple[int, ...] = ()  # the samples on which some output is unusually far off, the furthest first
    # For each output, the first sample without a result for it.
    lacking: Mapping[str, int] = field(default_factory=dict)
    # For each output whose probabilities never change on our side, how far the reference's do.
    dead: Mapping[str, float] = field(default_factory=dict)
    precision: str | None = None  # The precision of the runtime's default session, if it reports a low one.
    far_off: frozenset[str] = frozenset()  # the outputs whose error is more than slight

    @property
    def part(self) -> str:
        """What `error` is of, in words."""
        columns = "the small columns of " if self.columns[1:] else "".join(f"column {x} of " for x in self.columns)
        return f"{columns}{self.output!r}"

    @property
    def worst_first(self) -> list[int]:
        """The samples' indices, ordered by their harm to the task's metric, if any, and then by their error."""
        harms = self.task.score.harms if self.task.score else {}
        return sorted(self.furthest_first, key=lambda index: -max(harms.get(index, 0), 0))

    @property
    def furthest_first(self) -> list[int]:
        return sorted(range(len(self.errors)), key=lambda index: -self.errors[index])


def measure_results(
    comparisons: Iterator[Comparison], labels: Labels | None = None, metric: Callable[..., Any] | None = None
) -> Results:
    """Measure all the samples in one pass. Only a few numbers are kept for each, and whatever the `metric` needs."""
    first = next(comparisons)
    graph, by_chance = first.graph, downstream_of(first.graph, Trait.RANDOM)
    outputs = [name for name in graph.outputs if name in first.pairs and name in first.ours and name not in by_chance]
    if written := first.sample.written:  # the caches count by what they do to the next tokens
        outputs = [name for name in outputs if name == written.logits]
    filtered = downstream_of(graph, Trait.SELECTS | Trait.FILTERS)
    listed = downstream_of(graph, Trait.SELECTS) if first.detections else set()
    indices = [name for name in outputs if name not in listed and is_index(first, name)]
    reals = OutputErrors(graph, (x for x in outputs if x not in listed and x not in indices), has_varied_inputs=False)
    moves = {name: _Movement() for name, each in reals.sums.items() if each.is_probability}
    tally, likeness = Purpose(first, outputs, labels, metric), Likeness()
    noises, misses, varieties, gaps = list[list[float]](), list[float](), list[float](), list[list[float]]()
    rows, lacking = 0, dict[str, int]()
    for place, each in enumerate(itertools.chain([first], comparisons)):
        rows += (batch := batch_size(each))
        likeness.add(each.sample, batch)
        noise, miss, gap = dict.fromkeys(reals.sums, 0.0), [tally.add(each)], dict.fromkeys(outputs, (0.0, 0.0))
        for name in outputs:
            if name not in each.present:
                lacking.setdefault(name, place)
            elif name in listed:
                is_first = each.detections[:1] == [name]
                gap[name] = miss[0], Detections.gaps(*each.detected()).max(initial=0) if is_first else 0
            elif name in indices:
                ours, theirs = _sides(each, name)
                gap[name] = (share := _share_wrong(each, name, ours, theirs)), share
                miss += [share] * (not reals.sums)  # beside real outputs, a class that flips is the task's concern
                varieties += [_variety(theirs)] * (not reals.sums)
            elif name in filtered and not each.is_paired(name):  # a value at a threshold may come and go
                sizes = each.ours[name].size, each.dump.values[each.pairs[name].theirs].size
                miss.append(share := 1 - min(sizes) / max(*sizes, 1))
                gap[name] = math.inf, share
            else:
                ours, theirs = _sides(each, name)
                noise[name], gap[name] = reals.add(each.sample, name, ours, theirs), _gap(ours, theirs)
                if name in moves and ours.shape == theirs.shape and ours.size:
                    moves[name].add(ours.reshape(batch, -1), theirs.reshape(batch, -1))
        noises.append(list(noise.values()))
        misses.append(max(miss))
        gaps.append([figure for pair in gap.values() for figure in pair])
    for total in reals.sums.values():
        total.has_varied_inputs = likeness.differ
    misses = [each / max(float(np.mean(varieties or 1)), _LEAST_VARIETY) for each in misses]
    signals = [max(each.signal / len(noises), 1e-300) for each in reals.sums.values()]
    errors = np.maximum(misses, np.sqrt(np.divide(noises, signals)).max(1, initial=0))
    worst = max(reals.sums, key=lambda name: reals.sums[name].error, default=next(iter(indices), None))
    columns, error = reals.sums[worst].worst_part if worst in reals.sums else ((), np.mean(misses) * bool(indices))
    if worst and columns and len(own := reals.sums[worst].noises_in(columns)) == len(noises):
        errors = error * np.sqrt(np.divide(own, np.mean(own)))
    dead = {name: moved for name, each in moves.items() if (moved := each.missed)}
    far_off = frozenset(name for name in outputs if name not in reals.sums or reals.sums[name].error > SLIGHT)
    task = tally.task(rows > len(errors), np.argsort(-errors, kind="stable").tolist())
    return Results(
        worst, float(error), tuple(errors.tolist()), task, columns, rows, likeness.differ,
        _suspects(np.array(gaps)), lacking, dead, first.dump.precision, far_off,
    )  # fmt: skip


def _sides(comparison: Comparison, name: str) -> tuple[Array, Array]:
    """Our values and the reference's. Their shapes differ if the two cannot be reconciled."""
    ours = comparison.plain(name)
    return ours, comparison.target(name) if comparison.is_paired(name) else np.zeros((*ours.shape, 0))


def _share_wrong(comparison: Comparison, name: str, ours: Array, theirs: Array) -> float:
    if ours.shape != theirs.shape or not ours.size:
        return float(ours.shape != theirs.shape)
    return float(np.mean(untied(comparison.graph, name, comparison.plain, ours, theirs) != theirs))


def _gap(ours: Array, theirs: Array) -> tuple[float, float]:
    """The relative L2 error and the worst element's error, both relative to this sample's own values."""
    if ours.shape != theirs.shape or (found := measure(ours, theirs)).non_finite_mismatches:
        return math.inf, math.inf
    return found.relative_l2, found.max_abs / (2 * found.reference_peak or 1)


def _suspects(gaps: Array) -> tuple[int, ...]:
    """The unusual samples, the worst first. `gaps` has a row for each sample, and the worst of each column counts."""
    usual = np.maximum(np.nan_to_num(np.median(gaps, 0), posinf=0), _ROUNDING / _OUTLIER)
    is_odd = (gaps > _OUTLIER * usual) | ((np.arange(len(gaps))[:, None] == gaps.argmax(0)) & (gaps > _ROUNDING))
    ranks = np.where(is_odd, gaps / usual, 0).max(1, initial=0)
    return tuple(np.argsort(-ranks, kind="stable")[: np.count_nonzero(ranks)].tolist())


class _Movement:
    """How far an output moves on both sides: among all its values, and from one sample to another."""

    def __init__(self) -> None:
        self._first: Array | None = None
        self._ends, self._moves, self._rows, self._size = list[Array](), np.zeros(2), 0, 0

    def add(self, ours: Array, theirs: Array) -> None:
        sides = np.stack([ours, theirs]).astype(np.float32)
        self._first = first = sides[:, :1] if self._first is None else self._first
        moves = np.abs(sides - first).max((1, 2)) if first.shape[2] == sides.shape[2] else np.inf
        self._ends += [sides.min((1, 2)), sides.max((1, 2))]
        self._moves, self._rows, self._size = (
            np.maximum(self._moves, moves),
            self._rows + len(ours),
            self._size + ours.size,
        )

    @property
    def missed(self) -> float:
        """How far the reference's values move, if ours never do; else 0."""
        if self._size >= ENOUGH_SAMPLES and not (spans := np.ptp(self._ends, 0))[0]:
            return float(spans[1])
        # A sound classifier too may be certain of one class throughout.
        is_stuck = self._rows >= ENOUGH_SAMPLES and not self._moves[0] and np.max(self._ends, 0)[0] < 0.99
        return float(self._moves[1]) if is_stuck else 0.0


def _variety(classes: Array) -> float:
    """The share of a class map that is not its commonest class, which serves as its spread; 1 for other outputs."""
    if classes.ndim < 2 or classes[0].size < _MAP:
        return 1.0
    return 1 - np.unique(classes, return_counts=True)[1].max() / classes.size
