"""Stage 2, beside the arithmetic: is the result still good? It is about the outputs alone, over all the samples."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.results.measured import is_index, measured_tensors
from mslite_tool.diagnosis.results.rows import batch_size
from mslite_tool.diagnosis.results.task import Answer, Task, TaskTally
from mslite_tool.errors import InputError
from mslite_tool.graph import Array
from mslite_tool.ops import Trait, downstream_of
from mslite_tool.quantisation.error import ENOUGH_SAMPLES, RUINED, ErrorSum
from mslite_tool.quantisation.likeness import Likeness
from mslite_tool.quantisation.masks import unpadded
from mslite_tool.quantisation.probabilities import probability_source
from mslite_tool.tensorio.labels import Labels

__all__ = ["ENOUGH_SAMPLES", "Answer", "Limits", "Results", "Task", "measure_results", "measured_tensors"]

# Beside the error, these make a model ruined. They are well beyond the point or two that quantisation usually costs.
_LEAST_AGREEMENT, _MOST_DROP = 0.8, 0.05
_MAP = 64  # classes for one sample: fewer are a list of the best ones, or a sentence's
_LEAST_VARIETY = 0.05  # so that specks on a blank map do not ruin it
_SIGMAS = 3  # by which the samples must show it


@dataclass(frozen=True)
class Limits:
    """The user's own budget, as fractions. Either replaces the automatic one."""

    min_agreement: float | None = None
    max_drop: float | None = None

    def __bool__(self) -> bool:
        return self != Limits()


@dataclass(frozen=True)
class Results:
    output: str | None  # the one with the largest error; None if the reference has no output
    error: float  # relative to the spread of the reference's values
    errors: tuple[float, ...]  # of each sample, in that unit
    task: Task
    columns: tuple[int, ...] = ()  # of `output`, if `error` is that of columns much smaller than their neighbours
    rows: int = 0  # in all the samples, of which each may be a batch

    @property
    def worst_first(self) -> list[int]:
        return sorted(range(len(self.errors)), key=lambda index: -self.errors[index])

    @property
    def is_telling(self) -> bool:
        """Whether so large an error, on so many samples, is more than an unlucky one's."""
        return (
            max(self.rows, self.task.answers) >= ENOUGH_SAMPLES
            or self.error >= 2 * RUINED
            or self.task.matched_boxes is not None
        )

    def ruin(self, limits: Limits) -> str:
        """How the results are too far from the reference's; empty if they are not."""
        task, count = self.task, self.task.answers
        fell = f"accuracy falls from {task.reference_accuracy or 0:.1%} to {task.accuracy or 0:.1%}"
        drop = (task.lost - task.gained) / max(count, 1)
        if limits:
            return self._beyond(limits, fell, drop)
        if drop > _MOST_DROP and task.lost - task.gained > _SIGMAS * math.sqrt(task.lost + task.gained):
            return fell
        doubt = _SIGMAS * math.sqrt(_LEAST_AGREEMENT * (1 - _LEAST_AGREEMENT) / max(count, 1))
        if task.agreement is not None and count >= 10 and task.agreement < _LEAST_AGREEMENT - doubt:
            return f"only {task.agreement:.0%} of the top-1 answers agree with the reference's"
        if task.matched_boxes is not None and 1 - task.matched_boxes > RUINED:
            return f"only {task.matched_boxes:.0%} of the detected boxes match"
        part = "the small columns of " if self.columns[1:] else "".join(f"column {each} of " for each in self.columns)
        verb = "are off by {:.2g} of their" if self.columns[1:] else "is off by {:.2g} of its"
        return f"{part}output {self.output!r} {verb.format(self.error)} spread" if self.error > RUINED else ""

    def _beyond(self, limits: Limits, fell: str, drop: float) -> str:
        task = self.task
        shares = (task.agreement, task.matched_boxes, task.agreement_if_scores)
        agreement = next((each for each in shares if each is not None), None)
        if limits.max_drop is not None and (task.accuracy is None or task.has_strange_labels):
            needs = "--max-drop needs a classifier and its labels: a folder for each class, or --labels."
            raise InputError(f"{needs} {task.note}".strip())
        if limits.min_agreement is not None and agreement is None:
            raise InputError("--min-agreement needs a classifier or a detector, and no output that was compared is one")
        if limits.max_drop is not None and drop > limits.max_drop + 1e-12:
            return f"{fell}, by more than {100 * limits.max_drop:g} points"
        if limits.min_agreement is not None and agreement is not None and agreement < limits.min_agreement - 1e-12:
            return f"agreement with the reference is {agreement:.1%}, under {100 * limits.min_agreement:g}%"
        return ""


def measure_results(comparisons: Iterator[Comparison], labels: Labels | None) -> Results:
    """It keeps a few numbers for each sample."""
    first = next(comparisons)
    graph, by_chance = first.graph, downstream_of(first.graph, Trait.RANDOM)
    outputs = [name for name in graph.outputs if first.is_paired(name) and name not in by_chance]
    listed = downstream_of(graph, Trait.SELECTS) if first.detections else set()
    reals = [name for name in outputs if name not in listed and not is_index(first, name)]
    indices = [] if reals else [name for name in outputs if name not in listed]
    sums = {name: ErrorSum(probability_source(graph, name) is not None) for name in reals}
    tally, noises, misses = TaskTally(first, outputs, labels), list[list[float]](), list[float]()
    rows, varieties, likeness = 0, list[float](), Likeness()
    for each in itertools.chain([first], comparisons):
        rows += (batch := batch_size(each))
        likeness.add(each.sample, batch)
        noises.append([_add(sums[name], each, name) for name in reals])
        classes = [(each.plain(n), each.target(n)) for n in indices if each.is_paired(n) and each.ours[n].size]
        is_misshapen = any(name in each.present and not each.is_paired(name) for name in indices)
        misses.append(max(tally.add(each), *(float(np.mean(a != b)) for a, b in classes), float(is_misshapen)))
        varieties += [_variety(right) for _, right in classes]
    for total in sums.values():
        total.has_varied_inputs = likeness.differ
    misses = [each / max(float(np.mean(varieties or 1)), _LEAST_VARIETY) for each in misses]
    signals = [max(sums[name].signal / len(noises), 1e-300) for name in reals]
    errors = (
        max(miss, *(math.sqrt(n / s) for n, s in zip(noise, signals, strict=True)), 0.0)
        for noise, miss in zip(noises, misses, strict=True)
    )
    worst = max(reals, key=lambda name: sums[name].error, default=next(iter(indices), None))
    columns, error = sums[worst].worst_part if worst in sums else ((), float(np.mean(misses)) if indices else 0.0)
    if worst and columns and len(own := sums[worst].noises_in(columns)) == len(noises):
        errors = (error * math.sqrt(len(own) * each / sum(own)) for each in own)
    return Results(worst, error, tuple(errors), tally.task(), columns, rows)


def _add(total: ErrorSum, comparison: Comparison, name: str) -> float:
    """An output of another shape than the reference's is infinitely wrong."""
    if comparison.is_paired(name):
        return total.add(*(unpadded(comparison.sample, x) for x in (comparison.plain(name), comparison.target(name))))
    if name in comparison.present:
        total.noise = math.inf
    return math.inf


def _variety(classes: Array) -> float:
    """For a map of classes, what the spread is to numbers: the share that is not the commonest. Else 1."""
    if classes.ndim < 2 or classes[0].size < _MAP:
        return 1.0
    return 1 - np.unique(classes, return_counts=True)[1].max() / classes.size
