"""Choose how a model is judged: by the user's metric, by the one that its labels imply, or by its classes and boxes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.outputs.scoring import ScoreTally
from mslite_tool.diagnosis.outputs.scoring.labelled import labelled_metrics
from mslite_tool.diagnosis.outputs.scoring.metric import Metric, UsersMetric
from mslite_tool.diagnosis.outputs.task import Task, TaskTally
from mslite_tool.errors import InputError
from mslite_tool.graph import Array
from mslite_tool.tensorio.labels import Labels

_REMEDY = "To judge by labels other than classes, targets, masks or CTC tokens, give --metric"


class Purpose:
    def __init__(
        self, first: Comparison, outputs: Sequence[str], labels: Labels | None, metric: Callable[..., Any] | None
    ) -> None:
        self._labels, self._is_users = labels, metric is not None
        paired = list(filter(first.is_paired, outputs))
        self._classes, metrics = TaskTally(first, paired, labels), list[Metric]()
        if metric:
            metrics = [UsersMetric(metric, first.graph)]
            if labels:  # they need not be classes at all
                labels = labels.numbered_as(next(iter(first.graph.metadata.class_names.values()), ()))
                self._classes = TaskTally(first, paired, replace(labels, found_in="--labels", other=None))
        elif labels and not self._classes.takes_labels:
            self._classes = TaskTally(first, paired, None)
            if not (labels.names or (labels.found_in and labels.classes)):
                metrics = list(labelled_metrics(first.graph, {x: first.target(x) for x in paired}, labels.values))
            if not (metrics or labels.found_in):
                raise self._misfit("no output that was compared fits them")
        self._scores = ScoreTally(metrics, labels) if metrics else None

    def add(self, comparison: Comparison) -> float:
        """Returns the share of the sample's boxes that have no match."""
        if self._scores:
            theirs = reference_outputs(comparison)
            self._scores.add(comparison.sample, {name: comparison.plain(name) for name in theirs}, theirs)
        return self._classes.add(comparison)

    def task(self, are_batches: bool, worst_first: Sequence[int]) -> Task:
        task = self._classes.task()
        if self._scores is None:
            return task
        try:
            score = self._scores.score(are_batches, worst_first)
        except InputError as error:
            if self._is_users:
                raise
            if self._labels and self._labels.found_in:
                return replace(task, note=f"No labels are taken from {self._labels.found_in}: {error}.")
            raise self._misfit(str(error).removeprefix("--labels: ")) from None
        if score.is_blind and self._labels and self._labels.found_in and not self._is_users:
            return replace(task, note=f"No labels are taken from {self._labels.found_in}: they do not fit the outputs.")
        if task.is_guess or task.has_strange_labels:  # the labels have shown that these are no classes
            return Task(matched_boxes=task.matched_boxes, score=score)
        return replace(task, score=score, note="")

    def _misfit(self, problem: str) -> InputError:
        unfit = self._labels.unfit.removeprefix("--labels: ") if self._labels else ""
        return InputError(f"--labels: {problem}" + f". As classes: {unfit}" * bool(unfit) + f". {_REMEDY}")


def reference_outputs(comparison: Comparison) -> dict[str, Array]:
    """The reference's outputs by our names. They are in our layout unless the sizes differ, as for detections."""
    pairs, names = comparison.pairs, (name for name in comparison.graph.outputs if name in comparison.present)
    return {
        x: comparison.target(x) if comparison.is_paired(x) else comparison.dump.real(pairs[x].theirs) for x in names
    }
