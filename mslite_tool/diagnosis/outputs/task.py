"""What the outputs are for, and how well the model still does it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.outputs.error import ENOUGH_SAMPLES
from mslite_tool.diagnosis.outputs.rows import Ending, ending_of, is_rowed, rows_of
from mslite_tool.diagnosis.outputs.scoring import SURE, Score
from mslite_tool.diagnosis.outputs.scoring.labelled import Accuracy
from mslite_tool.diagnosis.outputs.writing import Writing
from mslite_tool.errors import InputError
from mslite_tool.graph import Array, is_float
from mslite_tool.quantisation.probabilities import last_computation
from mslite_tool.tensorio.labels import Labels
from mslite_tool.text import some

_WIDE = 32  # Embeddings are seldom narrower than this.
_CHANCE = 2  # With the right labels, a trained model is at least this many times more accurate than guessing.
_PLAINLY = 2.58  # Chance exceeds this many standard errors one time in 100.
_BINARY_CHANCE = 0.6  # For two or three classes, the accuracy only has to reach this.


class Answer(NamedTuple):
    """One top-1 class: of a sample, or of one of its rows or tokens."""

    sample: int  # its place in `Results.errors`
    ours: int
    reference: int
    label: int | None = None


@dataclass(frozen=True)
class Task:
    """Shares are fractions, and what does not apply is None."""

    agreement: float | None = None  # of the top-1 classes, with the reference's
    accuracy: float | None = None
    reference_accuracy: float | None = None
    flipped: tuple[str, ...] | None = None  # the samples whose top-1 class is not the reference's
    matched_boxes: float | None = None
    cosine: float | None = None  # the mean over the rows of an output that has no scores
    top: tuple[Answer, ...] = ()  # those that `agreement` counts
    class_names: tuple[str, ...] = ()  # where the labels came as words
    note: str = ""
    has_strange_labels: bool = False  # the reference does no better on them than guessing
    agreement_if_scores: float | None = None  # of rows that were taken for embeddings, but may be scores
    is_guess: bool = True  # No softmax, argmax or label shows that the rows are classes, so this may be a regression.
    rows_of: str = ""  # the output that `agreement` is of
    cosine_of: str = ""
    score: Score | None = None  # the user's metric, or the one that labels other than classes ask for
    writing: Writing | None = None
    edge: float = 0.5  # A single score above this stands for class 1.

    @property
    def as_score(self) -> Score | None:
        """The `score`, or else the accuracy in that form."""
        if self.score or self.accuracy is None or self.reference_accuracy is None:
            return self.score
        metric, labels = Accuracy(self.rows_of, self.edge), [each.label for each in self.top]
        return Score(metric, self.accuracy, self.reference_accuracy, labels, is_blind=self.has_strange_labels)

    @property
    def answers(self) -> int:
        return len(self.top)

    @property
    def lost(self) -> int:
        """How many answers the reference gets right and we get wrong."""
        return sum(each.reference == each.label != each.ours for each in self.top)

    @property
    def gained(self) -> int:
        return sum(each.ours == each.label != each.reference for each in self.top)

    @property
    def drop(self) -> tuple[float, float, float] | None:
        """The loss of accuracy, and its least and its greatest plausible values. None without labels.

        That is Bonett and Price's interval for paired answers, which holds with few flips too.
        """
        if self.accuracy is None:
            return None
        lost, gained, count = self.lost + 1, self.gained + 1, self.answers + 2
        middle, margin = (
            (lost - gained) / count,
            SURE * math.sqrt(lost + gained - (lost - gained) ** 2 / count) / count,
        )
        return (lost - gained) / self.answers, max(middle - margin, -1), min(middle + margin, 1)

    def is_agreement_under(self, share: float) -> bool:
        """Whether agreement is significantly under `share`, by a one-sided binomial test at 5%."""
        if self.agreement is None or self.agreement >= share or self.answers < ENOUGH_SAMPLES:
            return False
        count, kept = self.answers, round(self.agreement * self.answers)
        logs = (
            math.lgamma(count + 1)
            - math.lgamma(k + 1)
            - math.lgamma(count - k + 1)
            + k * math.log(share)
            + (count - k) * math.log(1 - share)
            for k in range(kept + 1)
        )
        return sum(map(math.exp, logs)) < 0.05


class TaskTally:
    """Tallies the first output that has a row of scores for each sample or token, and the first of embeddings."""

    def __init__(self, first: Comparison, outputs: list[str], labels: Labels | None) -> None:
        labels = labels if labels and labels.classes else None
        self._labels, self._is_asked = labels, bool(labels and not labels.found_in)
        endings = {name: ending_of(first.graph, name) for name in outputs if name not in first.detections}
        rowed = [name for name, ending in endings.items() if is_rowed(first, name, ending, self._is_asked)]
        widths = {name: rows_of(first, name)[0].shape[1] for name in rowed}
        named = {x: each for x, each in first.graph.metadata.class_names.items() if len(each) == widths.get(x)}
        sums = [name for name in rowed if endings[name] is Ending.PRODUCT and widths[name] > 1]
        classes = [name for name in rowed if endings[name] in (Ending.PROBABILITIES, Ending.CLASS) or name in named]
        scores = [*classes, *sorted(sums, key=lambda name: widths[name] >= _WIDE), *rowed * self._is_asked]
        self._scores = next(iter(scores), None)
        self._ending = endings.get(self._scores or "")
        self._is_choice = self._scores in classes and (self._ending is Ending.CLASS or _is_softmax(first, self._scores))
        # Both a classifier and a projected embedding may end in a bare product, so the values must decide.
        self._is_unsure = self._scores in sums and widths[self._scores] >= _WIDE and not self._is_asked
        self._is_unsure &= self._scores not in named
        others = (name for name in rowed if name not in classes and name != self._scores and widths[name] > 1)
        embeddings = [name for name in others if name not in sums or widths[name] >= _WIDE]
        self._embedding = next(iter(embeddings), self._scores if self._is_unsure else None)
        self._width = widths.get(self._scores or "", 0)
        self._is_real = bool(self._scores and is_float(first.plain(self._scores).dtype))
        self._class_names = named.get(self._scores or "", ())
        if labels and self._class_names:
            self._labels = labels.numbered_as(self._class_names)
        self._top: list[Answer] = []
        self._flipped: list[str] = []
        self._cosines: list[float] = []
        self._leads: list[float] = []
        self._boxes = np.zeros(2, int) if first.detections else None
        self._classes, self._samples, self._lists = 0, 0, len(first.detections)

    @property
    def takes_labels(self) -> bool:
        """Whether the labels can be the model's classes. Integers for a single real output are regression targets."""
        labels = self._labels
        is_amount = self._width == 1 and self._ending is not Ending.CLASS and bool(labels and max(labels.classes) > 1)
        return bool(labels and self._scores) and not (is_amount and self._is_real)

    @property
    def _edge(self) -> float:
        return 0 if self._ending is Ending.PRODUCT else 0.5  # of a logit, or of a probability

    def add(self, comparison: Comparison) -> float:
        """Returns the share of the sample's boxes that have no match."""
        if self._scores and comparison.is_paired(self._scores):
            self._add_scores(comparison, self._scores)
        elif self._scores:
            self._labels = None  # The labels would no longer line up with the answers.
        if self._embedding and comparison.is_paired(self._embedding):
            self._cosines += _cosines(*rows_of(comparison, self._embedding)).tolist()
        self._samples += 1
        if self._boxes is None or len(comparison.detections) < self._lists:
            return 0.0
        detected, expected = comparison.detected()
        self._boxes += (found := detected.matched(expected))
        return 1 - found[0] / found[1] if found[1] else 0.0

    def task(self) -> Task:
        boxes = None if self._boxes is None else self._boxes[0] / self._boxes[1] if self._boxes[1] else 1.0
        cosine = float(np.mean(self._cosines)) if self._cosines else None
        task = Task(matched_boxes=boxes, cosine=cosine, rows_of=self._scores or "", cosine_of=self._embedding or "")
        if not self._top:
            if self._is_asked and self._labels:
                raise InputError("--labels: no output that was compared is a row of scores for each sample")
            return task
        agreement = float(np.mean([each.ours == each.reference for each in self._top]))
        scored = self._labelled(replace(task, agreement=agreement, flipped=tuple(self._flipped), top=tuple(self._top)))
        is_labelled = scored.accuracy is not None and not scored.has_strange_labels
        names = scored.class_names or self._class_names
        scored = replace(
            scored,
            class_names=names,
            edge=self._edge,
            is_guess=not (self._is_choice or is_labelled or self._class_names),
        )
        if not self._is_unsure:
            return scored
        has_one_answer = scored.answers >= ENOUGH_SAMPLES and len({each.reference for each in self._top}) == 1
        if is_labelled or (np.mean(self._leads) > 1 and not has_one_answer):
            return replace(scored, cosine=None) if self._embedding == self._scores else scored
        return replace(task, agreement_if_scores=agreement)

    def _add_scores(self, comparison: Comparison, name: str) -> None:
        ours, theirs = rows_of(comparison, name)
        a, b, self._classes = self._best(ours), self._best(theirs), max(ours.shape[1], 2) * is_float(ours.dtype)
        self._top += (Answer(self._samples, *pair) for pair in zip(a.tolist(), b.tolist(), strict=True))
        sample, is_batch = comparison.sample.name, len(a) > 1 and len(comparison.ours.shape(name)) != 3
        flips = np.flatnonzero(a != b)
        self._flipped += [f"{sample}[{row}]" for row in flips] if is_batch else [sample] * bool(flips.size)
        self._leads += _leads(theirs).tolist() if self._is_unsure else []

    def _best(self, rows: Array) -> Array:
        if rows.shape[1] > 1:
            return rows.argmax(1)
        return (rows[:, 0] > self._edge if is_float(rows.dtype) else rows[:, 0]).astype(int)

    def _labelled(self, task: Task) -> Task:
        if (labels := self._labels) is None:
            return task
        labels, remark, is_settled = self._reading(labels)
        if problem := self._misfit(labels):
            if self._is_asked:
                raise InputError(f"--labels: {problem}")
            return replace(task, note=f"No labels are taken from {labels.found_in}: {problem}.")
        top = tuple(each._replace(label=label) for each, label in zip(task.top, labels.classes, strict=True))
        ours, theirs = np.mean([(each.ours == each.label, each.reference == each.label) for each in top], 0).tolist()
        chance = min(_CHANCE / (self._classes or max(labels.classes) + 1), _BINARY_CHANCE)
        is_strange = len(top) >= ENOUGH_SAMPLES and theirs < chance
        note = (
            f"The reference gets only {theirs:.0%} of the labels right. They may be numbered differently from the "
            "model's classes, or the inputs may not be prepared as in training."
        )
        if not (is_settled or is_strange):
            if self._is_asked or task.flipped:  # then the verdict may depend on it
                raise InputError(remark)
            return replace(task, note=f"No labels are taken from {labels.found_in}. {remark}")
        task = replace(task, accuracy=ours, reference_accuracy=theirs, top=top, class_names=labels.names, note=remark)
        return replace(task, note=f"{note} {remark}".strip(), has_strange_labels=True) if is_strange else task

    def _reading(self, labels: Labels) -> tuple[Labels, str, bool]:
        """Choose between two numberings of the labels by the reference's answers.

        Returns the labels, a remark for the user, and whether the answers settled it.
        """
        if (other := labels.other) is None or self._misfit(other.labels):
            return labels, "", True
        rows = zip(self._top, labels.classes, other.labels.classes, strict=True)
        disputed = [(each.reference == a, each.reference == b) for each, a, b in rows if a != b]
        by_value, by_spelling = np.sum(disputed, 0).tolist()
        lead = abs(by_value - by_spelling)
        if lead < len(disputed) and lead <= _PLAINLY * math.sqrt(by_value + by_spelling):
            return labels, f"In numbering {other.of}, 10 may come before or after 2; {other.remedy}.", False
        order = "by value, with 2 before 10" if by_value > by_spelling else "by spelling, with 10 before 2"
        remark = f"Numbered {other.of} {order}, since the reference's answers fit that."
        return labels if by_value > by_spelling else replace(other.labels, found_in=labels.found_in), remark, True

    def _misfit(self, labels: Labels) -> str:
        if len(labels.classes) != len(self._top):
            return f"there are {len(labels.classes):,} labels for {len(self._top):,} answers"
        if self._classes and labels.names and len(labels.names) != self._classes:
            return f"the names {some(labels.names, 3)} cannot be numbered as the model's {self._classes:,} classes"
        if self._classes and max(labels.classes) >= self._classes:
            return f"there is a label {max(labels.classes)}, and the model's classes are 0 to {self._classes - 1}"
        return ""


def _is_softmax(comparison: Comparison, name: str | None) -> bool:
    node = last_computation(comparison.graph, name or "")
    return node is not None and node.op.endswith("softmax")


def _cosines(ours: Array, theirs: Array) -> Array:
    a, b = (np.nan_to_num(each.astype(np.float64)) for each in (ours, theirs))
    lengths = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
    return np.where(lengths > 0, (a * b).sum(1) / np.maximum(lengths, 1e-300), (a == b).all(1))


def _leads(rows: Array) -> Array:
    """How far each row's best value stands out, in units of sqrt(2 ln n) deviations. Random rows stay under 1."""
    return (rows.max(1) - rows.mean(1)) / np.maximum(rows.std(1), 1e-30) / math.sqrt(2 * math.log(rows.shape[1]))
