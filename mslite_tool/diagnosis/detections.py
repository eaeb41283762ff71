"""A detector's outputs as a set of boxes, since runtimes list the same boxes in different orders."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from mslite_tool.graph import Array, Graph
from mslite_tool.ops import Trait, downstream_of, has
from mslite_tool.quantisation.probabilities import last_computation
from mslite_tool.runtime.trace import Tensors

_WIDTHS = range(4, 8)  # four coordinates, and perhaps a score, a class and a batch index
_MOSTLY = 0.9
_MOST_BOXES = 2000  # Longer lists are not matched as sets, since every box is compared with every other.
_SAME_BOX = 0.5  # PASCAL VOC counts a hit at this intersection over union.
# Gaps are capped at this share of the picture or the scores: beyond it, the box is simply another one.
_ANOTHER_BOX = 0.1
_CONFIDENT = 0.5  # Only boxes with this share of the best score count, since weaker ones come and go with rounding.


def detection_outputs(graph: Graph, ours: Tensors) -> list[str]:
    """The outputs that have a row for each box that a layer has selected; the one with the coordinates first."""

    def is_ranking(name: str) -> bool:
        """Whether the output holds top-k values or their indices, which are not boxes."""
        is_index = ours[name].dtype == np.int64 and ours.shape(name)[-2] == 1
        return is_index or ((node := last_computation(graph, name)) is not None and node.op == "top_k")

    def has_extents(name: str) -> bool:
        """Whether the rows look like boxes, with a second corner or a size. TopK alone could pick rows of any table."""
        if any(has(node, Trait.SELECTS) and node.op != "top_k" for layer in graph.walk() for node in layer.nodes):
            return True
        rows = graph.tensors[name].real(ours[name]).reshape(-1, ours.shape(name)[-1])
        starts = range(rows.shape[1] - 3)  # an index, a class or a score may come first
        fits = ((rows[:, at + 2 : at + 4] >= np.minimum(rows[:, at : at + 2], 0)).all(1) for at in starts)
        return not rows.size or any(each.mean() >= _MOSTLY for each in fits)

    selected = downstream_of(graph, Trait.SELECTS)
    shapes = {name: ours.shape(name) for name in graph.outputs if name in selected and name in ours}
    boxes = next(
        (name for name, shape in shapes.items() if len(shape) > 1 and shape[-1] in _WIDTHS and not is_ranking(name)),
        None,
    )
    if (
        boxes is None
        or not has_extents(boxes)
        or math.prod(shapes[boxes][:-2]) != 1
        or (count := shapes[boxes][-2]) > _MOST_BOXES
    ):
        return []
    lists = (name for name, shape in shapes.items() if math.prod(shape) == count and count in shape and count != 1)
    return [boxes, *(name for name in lists if name != boxes)]


def count_output(graph: Graph, ours: Tensors, boxes: str) -> str | None:
    """The output that tells how many rows of `boxes` are in use. LiteRT leaves stale data in the other rows."""
    siblings = (name for name in graph.producers[boxes].outputs if name in graph.outputs and name in ours)
    return next((name for name in siblings if ours.shape(name) in ((), (1,))), None)


@dataclass(frozen=True, eq=False)
class Detections:
    table: Array  # a row for each box

    @classmethod
    def of(cls, outputs: Sequence[Array], like: Sequence[Array]) -> Detections:
        """`like` has our outputs, which tell the width of a row."""
        width = like[0].shape[-1]
        boxes = np.zeros((0, width)) if outputs[0].size % width else outputs[0].reshape(-1, width)
        columns = [each.reshape(-1, 1) for each in outputs[1:] if each.size == len(boxes)]
        return cls(np.nan_to_num(np.hstack([boxes, *columns]).astype(np.float64)))

    @cached_property
    def boxes(self) -> Array:
        """The rows that are in use."""
        return self.table[self.table.any(1)]

    def gaps(self, other: Detections) -> Array:
        """How far each box of either side is from its partner on the other, in the column that differs most.

        They are shares of that column's largest value, and the widest comes first.
        """
        a, b = self.boxes, other.boxes
        if not (a.size and b.size) or a.shape[1] != b.shape[1]:
            return np.full(len(a) + len(b), _ANOTHER_BOX)
        sizes = np.abs(np.vstack([a, b])).max(0) + np.finfo(np.float32).tiny
        apart = reduce(np.maximum, (np.abs(x[:, None] - y) for x, y in zip((a / sizes).T, (b / sizes).T, strict=True)))
        paired = apart[_one_to_one(apart)].clip(0, _ANOTHER_BOX)
        return -np.sort(-np.hstack([paired, paired, np.full(abs(len(a) - len(b)), _ANOTHER_BOX)]))

    def order_like(self, other: Detections) -> Array | None:
        """Our row for each of `other`'s, the most alike first. None if the present order is as good."""
        if self.table.shape != other.table.shape or not self.table.size:
            return None
        spread = np.ptp(other.table, axis=0) + np.finfo(np.float32).tiny
        costs: Any = sum(
            np.abs(a[:, None] - b) for a, b in zip((other.table / spread).T, (self.table / spread).T, strict=True)
        )
        rows, columns = _one_to_one(costs)
        order = columns[np.argsort(rows)]
        return order if costs[np.arange(len(costs)), order].sum() < np.trace(costs) else None

    def matched(self, other: Detections) -> tuple[int, int]:
        """Of the confident boxes on both sides, how many the other side has too, and how many there are."""
        tables = self.table, other.table
        if self.table.shape[1] != other.table.shape[1]:
            return 0, len(self.table) + len(other.table)
        columns = Columns(np.vstack(tables))
        overlaps = _overlaps(*(table[:, columns.corners] for table in tables))
        for column in columns.classes:
            overlaps *= self.table[:, column, None] == other.table[:, column]
        (ours, theirs), (rows, partners) = map(columns.confident, tables), _one_to_one(-overlaps, -_SAME_BOX)
        return int(ours[rows].sum() + theirs[partners].sum()), int(ours.sum() + theirs.sum())


@dataclass(frozen=True, eq=False)
class Columns:
    """What each column holds, told from the values: exporters agree on no order."""

    table: Array

    @cached_property
    def corners(self) -> list[int]:
        def is_box(start: int) -> bool:
            box = self.table[:, start : start + 4]
            return bool((box[:, 2:] >= box[:, :2]).all())

        starts = [start for start in range(self.table.shape[1] - 3) if is_box(start)]
        start = max(starts, key=lambda start: sum(map(self._is_real, range(start, start + 4))), default=0)
        return list(range(start, start + 4))

    @cached_property
    def classes(self) -> list[int]:
        return [each for each in range(self.table.shape[1]) if each not in self.corners and not self._is_real(each)]

    def confident(self, table: Array) -> Array:
        scores = [each for each in range(table.shape[1]) if each not in (*self.corners, *self.classes)]
        if not scores:
            return np.asarray(table.any(1))
        return (table[:, scores[0]] >= _CONFIDENT * self.table[:, scores[0]].max(initial=0)) & table.any(1)

    def _is_real(self, column: int) -> bool:
        return bool((self.table[:, column] % 1).any())


def _one_to_one(costs: Array, most: float = math.inf) -> tuple[Array, Array]:
    """Match rows with columns, the most alike first. Each is used once, or a list with duplicates would match."""
    pairs, free = list[tuple[int, int]](), np.ones(costs.shape[1], bool)
    for row in np.argsort(costs.min(1), kind="stable") if costs.size else ():
        column = np.where(free, costs[row], np.inf).argmin()
        if free[column] and costs[row, column] <= most:
            pairs.append((row, int(column)))
            free[column] = False
    rows, columns = np.array(pairs, np.intp).reshape(-1, 2).T
    return rows, columns


def _overlaps(a: Array, b: Array) -> Array:
    """Intersection over union, of every pair. Equal boxes count as 1 even without an area."""
    sides = np.minimum(a[:, None, 2:], b[:, 2:]) - np.maximum(a[:, None, :2], b[:, :2])
    shared = sides.clip(0).prod(-1)
    union = (a[:, 2:] - a[:, :2]).prod(-1)[:, None] + (b[:, 2:] - b[:, :2]).prod(-1) - shared
    return np.where(np.isclose(a[:, None], b).all(-1), 1, shared / np.where(union > 0, union, 1))
