"""The ways in which a reference may store the elements of one of our tensors."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mslite_tool.graph import Array, Format, Graph, Shape
from mslite_tool.planner.view import inverse

_BLOCKS = (4, 8, 16, 32)  # These are the vector widths of CPUs and GPUs, and the C0 sizes of NPUs.


@dataclass(frozen=True)
class Arrangement:
    """The reference holds our axes in `order`, give or take extents of 1. It serves every shape of that rank.

    With `block`, our axis `packed` is padded to a multiple of it, and each block lies innermost.
    """

    order: Shape
    label: str = ""
    packed: int = 0
    block: int = 0

    @property
    def is_plain(self) -> bool:
        return not self.label

    def stored_shape(self, shape: Shape) -> Shape:
        if not self.block:
            return tuple(shape[axis] for axis in self.order)
        return (*(-(-shape[a] // self.block) if a == self.packed else shape[a] for a in self.order), self.block)

    def fits(self, ours: Shape, theirs: Shape) -> bool:
        if len(ours) != len(self.order) or math.prod(stored := self.stored_shape(ours)) != math.prod(theirs):
            return False
        return len(theirs) == 1 or bool(self.block) or _squeezed(stored) == _squeezed(theirs)

    def apply(self, theirs: Array, shape: Shape) -> Array:
        """Their values in our `shape`."""
        stored = theirs.reshape(self.stored_shape(shape))
        if not self.block:
            return stored.transpose(inverse(self.order))
        split = np.moveaxis(stored.transpose(*inverse(self.order), -1), -1, self.packed + 1)
        whole = split.reshape(*shape[: self.packed], -1, *shape[self.packed + 1 :])
        return whole.take(range(shape[self.packed]), self.packed)


def _squeezed(shape: Shape) -> list[int]:
    return [extent for extent in shape if extent != 1]


def _orders(rank: int) -> list[Arrangement]:
    plain = Arrangement(tuple(range(rank)))
    if rank < 3:
        return [plain]
    last, first = (0, *range(2, rank), 1), (0, rank - 1, *range(1, rank - 1))
    return [plain, Arrangement(last, "channels last"), Arrangement(first, "channels first")]


@functools.lru_cache(maxsize=4096)
def arrangements(ours: Shape, theirs: Shape) -> tuple[Arrangement, ...]:
    """The distinct unpadded layouts that fit, the plainest first. A flat reference fits any tensor of its size."""
    options = _orders(len(ours))[: 1 if len(ours) == 3 and ours == theirs else None]  # a transposed matrix is a fault
    found: dict[Shape, Arrangement] = {}
    for each in (each for each in options if each.fits(ours, theirs)):
        found.setdefault(tuple(axis for axis in each.order if ours[axis] != 1), each)
    return tuple(found.values())


def paddings(shape: Shape, channels: int) -> Iterator[Arrangement]:
    """The buffers of accelerators: channels in blocks, or the innermost axis padded. `channels` is their axis."""
    rank = len(shape)
    others = [axis for axis in range(1, rank) if axis != channels]
    for block in _BLOCKS if rank > 1 else ():
        if others:
            yield Arrangement(
                (0, channels, *others), f"channels in blocks of {block} (NC{block}HW{block})", channels, block
            )
        for order in dict.fromkeys([(0, *others, channels), (0, channels, *others)]):
            if shape[order[-1]] % block:
                what = "channels" if order[-1] == channels else "rows"
                yield Arrangement(order, f"{what} padded to a multiple of {block}", order[-1], block)


def channel_axis(graph: Graph, ndim: int) -> int:
    """Where the format keeps an image's channels; the last axis of anything else."""
    return 1 if graph.format is Format.ONNX and ndim > 3 else ndim - 1
