"""What the outputs are for, and how well the model still does it."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.errors import InputError
from mslite_tool.graph import Array, is_float
from mslite_tool.ops import Trait, has
from mslite_tool.quantisation.error import unpadded
from mslite_tool.quantisation.probabilities import last_computation
from mslite_tool.tensorio.labels import Labels
from mslite_tool.text import some


@dataclass(frozen=True)
class Task:
    """Shares are fractions, and what does not apply is None."""

    agreement: float | None = None  # of the top-1 classes, with the reference's
    accuracy: float | None = None
    reference_accuracy: float | None = None
    flipped: tuple[str, ...] | None = None  # the samples whose top-1 class is not the reference's
    matched_boxes: float | None = None
    cosine: float | None = None  # the mean, of embeddings
    answers: int = 0  # that `agreement` counts
    lost: int = 0  # right answers of the reference that are wrong ones of ours
    gained: int = 0
    note: str = ""


class TaskTally:
    """It goes by the first output that is a row of scores or an embedding for each sample or token."""

    def __init__(self, first: Comparison, outputs: list[str], labels: Labels | None) -> None:
        self._labels = labels
        rowed = [name for name in outputs if name not in first.detections and _is_rowed(first, name)]
        self._scores = next((name for name in rowed if _is_scores(first, name)), None)
        if labels and not labels.are_folders and not self._scores:
            self._scores = next(iter(rowed), None)
        self._embedding = next((name for name in rowed if not _is_scores(first, name) and name != self._scores), None)
        self._ours: list[int] = []
        self._theirs: list[int] = []
        self._flipped: list[str] = []
        self._cosines: list[float] = []
        self._boxes = np.zeros(2, int) if first.detections else None
        self._classes = 0

    def add(self, comparison: Comparison) -> float:
        """Returns the share of the sample's boxes that have no match."""
        if self._scores and comparison.is_paired(self._scores):
            ours, theirs = _rows(comparison, self._scores)
            a, b, self._classes = _top(ours), _top(theirs), max(ours.shape[1], 2) * is_float(ours.dtype)
            self._ours += a.tolist()
            self._theirs += b.tolist()
            name, is_batch = comparison.sample.name, len(a) > 1 and len(comparison.ours.shape(self._scores)) < 3
            flips = np.flatnonzero(a != b)
            self._flipped += [f"{name}[{row}]" for row in flips] if is_batch else [name] * bool(flips.size)
        if self._embedding and comparison.is_paired(self._embedding):
            a, b = (np.nan_to_num(each.astype(np.float64)) for each in _rows(comparison, self._embedding))
            lengths = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
            self._cosines += np.where(
                lengths > 0, (a * b).sum(1) / np.maximum(lengths, 1e-300), (a == b).all(1)
            ).tolist()
        if self._boxes is None:
            return 0.0
        detected, expected = comparison.detected()
        self._boxes += (found := detected.matched(expected))
        return 1 - found[0] / found[1] if found[1] else 0.0

    def task(self) -> Task:
        ours, theirs = np.array(self._ours), np.array(self._theirs)
        boxes = None if self._boxes is None else self._boxes[0] / self._boxes[1] if self._boxes[1] else 1.0
        cosine = float(np.mean(self._cosines)) if self._cosines else None
        if not ours.size:
            if self._labels and not self._labels.are_folders:
                raise InputError("--labels: no output that was compared is a row of scores for each sample")
            return Task(matched_boxes=boxes, cosine=cosine)
        agreement, flipped = float(np.mean(ours == theirs)), tuple(self._flipped)
        if self._labels is None or (problem := self._misfit(self._labels)):
            if self._labels and not self._labels.are_folders:
                raise InputError(f"--labels: {problem}")
            note = f"The folders are not taken for classes: {problem}." if self._labels else ""
            return Task(agreement, None, None, flipped, boxes, cosine, ours.size, note=note)
        right, was_right = (each == self._labels.classes for each in (ours, theirs))
        changes = int((was_right & ~right).sum()), int((right & ~was_right).sum())
        return Task(
            agreement, float(right.mean()), float(was_right.mean()), flipped, boxes, cosine, ours.size, *changes
        )

    def _misfit(self, labels: Labels) -> str:
        if len(labels.classes) != len(self._ours):
            return f"there are {len(labels.classes):,} labels for {len(self._ours):,} answers"
        if self._classes and labels.names and len(labels.names) != self._classes:
            return f"the names {some(labels.names, 3)} cannot be numbered as the model's {self._classes:,} classes"
        if self._classes and max(labels.classes) >= self._classes:
            return f"there is a label {max(labels.classes)}, and the model's classes are 0 to {self._classes - 1}"
        return ""


def _is_rowed(comparison: Comparison, name: str) -> bool:
    shape, inputs = comparison.ours.shape(name), comparison.sample.values.values()
    has_tokens = len(shape) == 3 and any(isinstance(x, np.ndarray) and x.shape == shape[:2] for x in inputs)
    is_input_sized = any(isinstance(x, np.ndarray) and x.size == math.prod(shape) for x in inputs)
    return (has_tokens or sum(extent > 1 for extent in shape[1:]) <= 1) and not is_input_sized and math.prod(shape) > 0


def _is_scores(comparison: Comparison, name: str) -> bool:
    """Scores end in a softmax, a sigmoid or an argmax, or in a product and its bias or pooling."""
    graph = comparison.graph
    if (node := last_computation(graph, name)) is None:
        return False
    if node.op in ("softmax", "log_softmax", "sigmoid", "arg_reduce"):
        return True
    before = last_computation(graph, node.inputs[0]) if node.op in ("add", "pool", "scale_sums") else None
    return has(before or node, Trait.MULTIPLIES) and max(comparison.ours.shape(name)[1:], default=2) > 1


def _rows(comparison: Comparison, name: str) -> list[Array]:
    sides = [unpadded(comparison.sample, each) for each in (comparison.plain(name), comparison.target(name))]
    shape = sides[0].shape
    width = (
        1
        if not is_float(sides[0].dtype)
        else shape[-1]
        if len(shape) in (1, 3) and shape[-1] > 1
        else math.prod(shape[1:])
    )
    return [each.reshape(-1, width) for each in sides]


def _top(rows: Array) -> Array:
    if rows.shape[1] > 1:
        return rows.argmax(1)
    return (rows[:, 0] > 0.5).astype(int) if is_float(rows.dtype) else rows[:, 0]
