"""Pack buffers with known lifetimes into one arena."""

from __future__ import annotations

import bisect
import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mslite_tool.memory import ALIGNMENT


class Block(NamedTuple):
    """`size` bytes that are in use from step `first` to step `last`, both included."""

    size: int
    first: int
    last: int


@dataclass(frozen=True)
class Placement:
    offsets: tuple[int, ...]
    size: int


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
