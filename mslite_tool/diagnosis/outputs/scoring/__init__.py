"""A task's metric on both sides, with a bootstrap interval and each sample's part in the difference."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mslite_tool.diagnosis.outputs.error import ENOUGH_SAMPLES
from mslite_tool.diagnosis.outputs.scoring.metric import Figure, Item, Metric
from mslite_tool.errors import InputError
from mslite_tool.graph import Array
from mslite_tool.tensorio.feeds import Sample
from mslite_tool.tensorio.labels import Labels

# These limits apply unless --max-drop is given. docs/verdict.md says where they come from.
MOST_DROP = 0.01  # The allowed drop of accuracy, or of any other fraction.
MOST_RISE = 0.1  # The allowed relative rise of any other metric, such as an RMSE.
_DRAWS, _FEWEST_DRAWS = 400, 20
_SECONDS = 10  # A slow metric gets this long for its bootstrap, and as long again for its worst samples.
SURE = 1.96  # A 95% interval spans this many standard deviations on each side.
# Below this skill a metric is blind. Labels in other units than the outputs give about 0, and hide any error.
_LEAST_SKILL = 0.05
# The reference must beat this many shuffles of its results, by this many standard deviations.
_SHUFFLES, _PLAINLY = 6, 3


@dataclass(frozen=True)
class Score:
    metric: Metric
    ours: float  # NaN if our outputs have none
    reference: float
    labels: Sequence[Any] = ()  # as they were read
    interval: tuple[float, float] = (-math.inf, math.inf)  # the least and the greatest plausible `drop`
    harms: Mapping[int, float] = field(default_factory=dict)  # For each sample, the drop that its results alone cause.
    count: int = 0  # of the samples, or of the rows of their batches
    is_blind: bool = False  # The reference scores no better than shuffled results would.

    @property
    def is_relative(self) -> bool:
        """Whether drops are relative. By default, a value from 0 to 1 is taken for a fraction, and drops by points."""
        return not 0 <= self.reference <= 1 if self.metric.is_relative is None else self.metric.is_relative

    @property
    def usual_limit(self) -> float:
        return MOST_RISE if self.is_relative else MOST_DROP

    @property
    def drop(self) -> float:
        return self.drop_between(self.reference, self.ours)

    def drop_between(self, reference: float, ours: float) -> float:
        worse = (ours - reference) * (1 if self.metric.is_loss else -1)
        return math.inf if math.isnan(worse) else worse / (max(abs(self.reference), 1e-30) if self.is_relative else 1)

    def amount(self, drop: float, sign: str = "") -> str:
        number = f"{100 * drop + 0:{sign}.3g}"
        return number + ("%" if self.is_relative else " point" if number == "1" else " points")

    @property
    def change(self) -> str:
        verb = "falls" if self.ours < self.reference else "rises" if self.ours > self.reference else "goes"
        return f"{self.metric.name} {verb} from {self.reference:.4g} to {self.ours:.4g}"


class ScoreTally:
    """Collects the samples for several candidate `metrics`, and picks the one on which the reference does best."""

    def __init__(self, metrics: Sequence[Metric], labels: Labels | None) -> None:
        if labels is None and any(each.needs_labels for each in metrics):
            raise InputError("the metric takes `labels`: give --labels, or put the samples in a folder for each class")
        self._labels = labels
        self._items = {each: (list[Item](), list[Item]()) for each in metrics}  # the reference's, and ours

    def add(self, sample: Sample, ours: Mapping[str, Array], theirs: Mapping[str, Array]) -> None:
        for metric, (right, own) in list(self._items.items()):
            try:
                right.append(kept := metric.kept(sample, theirs))
                own.append(Item(metric.kept(sample, ours).outputs, kept.inputs))
            except (KeyError, ValueError):  # such as an output that this sample lacks
                del self._items[metric]

    def score(self, are_batches: bool, suspects: Sequence[int] | None = None) -> Score:
        """The score; raises `InputError` if no metric fits.

        With `suspects`, the samples from worst to best, it also has an interval and each sample's harm.
        """
        found, misfits = list[_Paired](), list[InputError]()
        other = self._labels and self._labels.other
        for metric, sides in self._items.items():
            readings = [self._labels, *([other.labels] if other else [])] if metric.needs_labels else [None]
            for labels in readings:
                try:
                    found.append(_Paired(metric, sides, labels.values if labels else None, are_batches))
                except InputError as error:
                    misfits.append(error)
        if not found:
            raise misfits[-1] if misfits else InputError("an output that the metric needs is missing for some samples")
        best = max(found, key=lambda each: (each.skill, each.plain.reference * (-1 if each.metric.is_loss else 1)))
        return best.plain if suspects is None else best.studied(suspects)


class _Paired:
    """Both sides' items in one pool, the reference's first, so that the metric can be computed on any mixture."""

    def __init__(
        self, metric: Metric, sides: Sequence[list[Item]], labels: Sequence[Any] | None, are_batches: bool
    ) -> None:
        self.metric, (right, own) = metric, sides
        self._samples = list(range(len(right)))
        rows = [each.rows for each in right]
        are_rows_meant = are_batches if labels is None else len(labels) == sum(rows) != len(rows)
        if are_rows_meant and all(rows) and rows == [each.rows for each in own]:
            self._samples = [sample for sample, count in enumerate(rows) for _ in range(count)]
            right, own = ([each.row(at) for each in side for at in range(each.rows)] for side in sides)
        elif labels is not None and len(right) == 1 != len(labels) and not are_batches:
            labels = [labels]  # all of it is the one sample's
        if labels is not None and len(labels) != len(right):
            raise InputError(f"--labels: there are {len(labels):,} labels for {max(len(right), sum(rows)):,} samples")
        self._right, self._count = right, (count := len(right))
        self._labels = [None] * count if labels is None else list(labels)
        self._figure = metric.figure([*right, *own], self._labels * 2)
        start, reference = time.perf_counter(), self._figure(range(count))
        self._draws = int(np.clip(_SECONDS / 2 / (time.perf_counter() - start + 1e-9), _FEWEST_DRAWS, _DRAWS))
        if not math.isfinite(reference):
            raise InputError(f"the reference's {metric.name} is {reference}, so there is nothing to compare with")
        ours = _or_nan(self._figure, range(count, 2 * count))
        self.plain = Score(metric, ours, reference, () if labels is None else self._labels, count=count)
        self.skill = metric.skill(reference, self._labels)

    def studied(self, suspects: Sequence[int]) -> Score:
        return replace(self.plain, interval=self._interval(), harms=self._harms(suspects), is_blind=self._is_blind())

    def _interval(self) -> tuple[float, float]:
        """A paired bootstrap interval of the drop. Draws with no value, such as an AUC of one class, are skipped."""
        if math.isinf(drop := self.plain.drop):
            return drop, drop
        picks = np.random.default_rng(0).integers(self._count, size=(self._draws * (self._count > 1), self._count))
        pairs = ([_or_nan(self._figure, (each + start).tolist()) for start in (0, self._count)] for each in picks)
        drops = [self.plain.drop_between(*each) for each in pairs if np.isfinite(each).all()]
        if len(drops) < _FEWEST_DRAWS / 2:
            return -math.inf, math.inf
        if self._draws < _DRAWS / 2:  # With so few draws, the percentiles are unreliable.
            return drop - SURE * float(np.std(drops)), drop + SURE * float(np.std(drops))
        least, most = np.percentile(drops, (2.5, 97.5)).tolist()
        return min(least, drop), max(most, drop)

    def _harms(self, suspects: Sequence[int]) -> dict[int, float]:
        """The drop when our results stand in for the reference's on one sample."""
        owners, places, found = np.array(self._samples), np.arange(self._count), dict[int, float]()
        for sample in suspects[: 2 * self._draws]:
            mixed = _or_nan(self._figure, (places + self._count * (owners == sample)).tolist())
            found[sample] = self.plain.drop_between(self.plain.reference, mixed)
        return found

    def _is_blind(self) -> bool:
        """Whether the metric barely notices results that are shuffled or, if it ignores order, scrambled."""
        if self._count < ENOUGH_SAMPLES:
            return False
        random, outputs = np.random.default_rng(0), [each.outputs for each in self._right]
        orders = (random.permutation(self._count) for _ in range(_SHUFFLES * self.metric.has_partners))
        drops = [self._drop_with([outputs[at] for at in order]) for order in orders]
        if not any(drops):
            scrambled = [{name: _scrambled(x, random) for name, x in each.items()} for each in outputs]
            return self.skill <= _LEAST_SKILL or not self._drop_with(scrambled)
        return self.skill <= _LEAST_SKILL or bool(
            np.isfinite(drops).all() and np.mean(drops) <= _PLAINLY * np.std(drops)
        )

    def _drop_with(self, outputs: Sequence[Mapping[str, Array]]) -> float:
        items = [Item(each, own.inputs) for each, own in zip(outputs, self._right, strict=True)]
        try:
            return self.plain.drop_between(
                self.plain.reference, self.metric.figure(items, self._labels)(range(len(items)))
            )
        except InputError:  # the samples may differ in shape
            return math.inf


def _scrambled(values: Array, random: np.random.Generator) -> Array:
    return (random.permutation(values.ravel()).reshape(values.shape) * -2 + 1).astype(values.dtype)


def _or_nan(figure: Figure, places: Sequence[int]) -> float:
    try:
        return figure(places)
    except InputError:
        return math.nan
