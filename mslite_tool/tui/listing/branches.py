"""The lines of a graph beside its rows, as `git log --graph` draws them. A result keeps a lane until its last use."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto
from functools import lru_cache

import numpy as np

from mslite_tool.graph import Array

MOST_LANES = 8  # the last stands for all further ones too
_FREE = -1
_REMEMBERED = 256  # rows, which is more than a screen shows


class Relation(Enum):
    """To the selected row."""

    NONE = auto()
    FEEDS = auto()
    SELF = auto()
    READS = auto()


_NODES = {Relation.FEEDS: "▲", Relation.READS: "▼"}
_JOINS = {(True, True): "╰", (True, False): "├", (False, True): "╯", (False, False): "┤"}  # by (is left, ends)


class Branches:
    def __init__(self, count: int, nodes: Sequence[int], edges: Array) -> None:
        """`nodes` are the rows that compute, in order. Each of `edges` is a row and one that reads its result."""
        self._edges = edges = edges[edges[:, 0] < edges[:, 1]]
        self._last = np.full(count, _FREE)  # each row's last reader
        np.maximum.at(self._last, edges[:, 0], edges[:, 1])
        self._columns = columns = dict[int, int]()
        last, lanes = self._last.tolist(), [_FREE]  # the row that each lane runs to
        for row in nodes:
            if row not in lanes and _FREE not in lanes:
                lanes.append(_FREE)
            columns[row] = lanes.index(row if row in lanes else _FREE)
            lanes[columns[row]] = last[row]
            while row in lanes:
                lanes[lanes.index(row)] = _FREE
        self.lanes = min(len(lanes), MOST_LANES)
        self._sources = lru_cache(_REMEMBERED)(self._find_sources)
        self._above = lru_cache(_REMEMBERED)(self._find_above)

    def _find_sources(self, row: int) -> set[int]:
        return set(self._edges[self._edges[:, 1] == row, 0].tolist())

    def _find_above(self, row: int) -> dict[int, int]:
        """Whose result each lane brings to the row."""
        owners = np.flatnonzero(self._last[:row] >= row).tolist()
        return {min(self._columns[owner], MOST_LANES - 1): owner for owner in owners}

    def relation(self, row: int, selected: int) -> Relation:
        if row in self._sources(selected):
            return Relation.FEEDS
        if selected in self._sources(row):
            return Relation.READS
        return Relation.SELF if row == selected else Relation.NONE

    def cells(self, row: int, selected: int, pitch: int) -> tuple[tuple[str, Relation], ...]:
        """The glyphs of a row, with its lanes `pitch` cells apart."""

        def place(owner: int) -> int:
            return min(self._columns[owner], MOST_LANES - 1) * pitch

        cells = [(" ", Relation.NONE)] * ((self.lanes - 1) * pitch + 1)
        for lane, owner in self._above(row).items():
            feeds = row < selected and owner in self._sources(selected)
            tie = Relation.FEEDS if feeds else Relation.READS if owner == selected else Relation.NONE
            cells[lane * pitch] = "┊" if lane == MOST_LANES - 1 else "│", tie
        if row not in self._columns:
            return tuple(cells)
        here, sources, lines = place(row), self._sources(row), list(cells)
        for owner in sorted(sources, key=lambda each: -abs(place(each) - here)):  # the nearer ones join the farther
            there, ends = place(owner), bool(self._last[owner] == row)
            tie = Relation.FEEDS if row == selected else Relation.READS if owner == selected else Relation.NONE
            is_passed = cells[there] != lines[there]
            for x in range(min(here, there) + 1, max(here, there)):
                cells[x] = "─", cells[x][1] if tie is Relation.NONE and cells[x][0] == "─" else tie
            glyph = ("┴" if ends else "┼") if is_passed else _JOINS[there < here, ends]
            cells[there] = glyph, lines[there][1] if tie is Relation.NONE else tie
        relation = self.relation(row, selected)
        cells[here] = _NODES.get(relation, "●" if sources else "○"), relation
        return tuple(cells)
