"""The ways in which a reference may store the elements of one of our tensors."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

from mslite_tool.graph import Array, Format, Graph, Shape
from mslite_tool.planner.view import inverse


@dataclass(frozen=True)
class Arrangement:
    """The reference holds our tensor of `shape` with its axes in `order`, give or take extents of 1."""

    shape: Shape
    order: Shape
    label: str = ""

    def apply(self, theirs: Array) -> Array:
        return theirs.reshape([self.shape[axis] for axis in self.order]).transpose(inverse(self.order))


@functools.lru_cache(maxsize=4096)
def arrangements(ours: Shape, theirs: Shape) -> tuple[Arrangement, ...]:
    """All that fit and differ, the plainest first. A flat reference fits any tensor of its size."""
    if math.prod(ours) != math.prod(theirs):
        return ()
    rank = len(ours)
    orders = {"": tuple(range(rank))}
    if rank > 3 or (rank == 3 and ours != theirs):  # a square matrix that is transposed is a fault
        orders |= {"channels last": (0, *range(2, rank), 1), "channels first": (0, rank - 1, *range(1, rank - 1))}
    found: dict[Shape, Arrangement] = {}
    for label, order in orders.items():
        axes = tuple(axis for axis in order if ours[axis] != 1)
        if len(theirs) == 1 or [ours[axis] for axis in axes] == [extent for extent in theirs if extent != 1]:
            found.setdefault(axes, Arrangement(ours, order, label))
    return tuple(found.values())


def channel_axis(graph: Graph, ndim: int) -> int:
    """Where the format keeps an image's channels; the last axis of anything else."""
    return 1 if graph.format is Format.ONNX and ndim > 3 else ndim - 1
