"""Pack buffers with known lifetimes into one arena."""

from __future__ import annotations

import bisect
import heapq
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from kernels_cy.view import lifetimes
from mslite_tool.memory import ALIGNMENT
from mslite_tool.planner.view import Buffer

_CACHE_BYTES = 32 << 20  # an arena beyond this is in no core's cache, so it may as well be small
_SPARE_SHARE, _SPARE_BYTES = 4, 1 << 18  # a growing buffer gets a quarter more room, and a small one twice its size
_SHRINKAGE = 4  # times less than their room, before buffers are laid out anew


class Block(NamedTuple):
    """`size` bytes that are in use from step `first` to step `last`, both included."""

    size: int
    first: int
    last: int


@dataclass(frozen=True)
class Placement:
    offsets: tuple[int, ...]
    size: int


@dataclass(frozen=True, eq=False)
class Layout:
    """Where a plan's buffers lie. Plans that have the same one can share their steps."""

    blocks: Mapping[Buffer, Block]
    threaded: bool
    offsets: dict[Buffer, int]
    size: int

    @classmethod
    def of(cls, moments: Iterable[Iterable[Any]], threaded: bool) -> Layout:
        """A buffer lives from the first moment that mentions it to the last."""
        first, last = lifetimes(moments)
        return cls._placed({each: Block(each.size, start, last[each]) for each, start in first.items()}, threaded)

    def resized(self, sizes: Mapping[Buffer, int]) -> Layout | None:
        """For other sizes of some buffers than their own. None if much of it would go to waste."""
        sizes = {each: size for each, size in sizes.items() if each in self.blocks}  # no call names an empty one
        rooms = [self.blocks[each].size for each in sizes]
        if sum(rooms) > _SHRINKAGE * sum(sizes.values()) + _CACHE_BYTES // 2:
            return None
        if all(map(operator.le, sizes.values(), rooms)):
            return self
        blocks = dict(self.blocks)
        for each, size in sizes.items():
            if size > each.size:  # what has grown tends to grow again
                room = size + max(size // _SPARE_SHARE, min(size, _SPARE_BYTES))
                blocks[each] = blocks[each]._replace(size=max(room, blocks[each].size))
        return self._placed(blocks, self.threaded)

    @classmethod
    def _placed(cls, blocks: Mapping[Buffer, Block], threaded: bool) -> Layout:
        placement = place_by_size(list(blocks.values())) if threaded else None
        if placement is None or placement.size > _CACHE_BYTES:
            placement = place(list(blocks.values()))
        return cls(blocks, threaded, dict(zip(blocks, placement.offsets, strict=True)), placement.size)


def place(blocks: Sequence[Block], alignment: int = ALIGNMENT) -> Placement:
    """Best fit in running order: close to linear time, and it reuses memory that is still in cache."""
    offsets = [0] * len(blocks)
    in_use: list[tuple[int, int, int]] = []  # a heap of (last step, start, end)
    gaps: list[tuple[int, int]] = []  # (start, end), in order
    top = 0
    for index in sorted(range(len(blocks)), key=lambda i: (blocks[i].first, -blocks[i].size)):
        block = blocks[index]
        while in_use and in_use[0][0] < block.first:
            _release(gaps, *heapq.heappop(in_use)[1:])
        size = -(-block.size // alignment) * alignment
        if size == 0:
            continue
        if fitting := [gap for gap in gaps if gap[1] - gap[0] >= size]:
            start, end = min(fitting, key=lambda gap: gap[1] - gap[0])
            gaps.remove((start, end))
            if start + size < end:
                _release(gaps, start + size, end)
        else:
            start = gaps.pop()[0] if gaps and gaps[-1][1] == top else top
            top = start + size
        offsets[index] = start
        heapq.heappush(in_use, (block.last, start, start + size))
    return Placement(tuple(offsets), top)


def place_by_size(blocks: Sequence[Block]) -> Placement:
    """Blocks share memory only with others of their size, at the cost of a larger arena.

    Threads divide such blocks alike, so each keeps writing to the lines that are in its own cache.
    """
    groups: dict[int, list[int]] = {}
    for index, block in enumerate(blocks):
        groups.setdefault(block.size, []).append(index)
    offsets, top = [0] * len(blocks), 0
    for indices in groups.values():
        placement = place([blocks[index] for index in indices])
        for index, offset in zip(indices, placement.offsets, strict=True):
            offsets[index] = top + offset
        top += placement.size
    return Placement(tuple(offsets), top)


def _release(gaps: list[tuple[int, int]], start: int, end: int) -> None:
    at = bisect.bisect(gaps, (start, end))
    if at < len(gaps) and gaps[at][0] == end:
        end = gaps.pop(at)[1]
    if at and gaps[at - 1][1] == start:
        at -= 1
        start = gaps.pop(at)[0]
    gaps.insert(at, (start, end))
