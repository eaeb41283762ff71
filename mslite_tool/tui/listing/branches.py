"""The lines of a graph beside its rows, as `git log --graph` draws them. A result keeps a lane until its last use."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from enum import Enum, auto

MOST_LANES = 8  # the last stands for all further ones too
_FREE = -1


class Relation(Enum):
    """To the selected row."""

    NONE = auto()
    FEEDS = auto()
    SELF = auto()
    READS = auto()


_NODES = {Relation.FEEDS: "▲", Relation.READS: "▼"}
_JOINS = {(True, True): "╰", (True, False): "├", (False, True): "╯", (False, False): "┤"}  # by (is left, ends)


class Branches:
    def __init__(self, count: int, nodes: Collection[int], edges: Iterable[tuple[int, int]]) -> None:
        """`nodes` are the rows that compute, and `edges` run from a row to one that reads its result."""
        self._sources: dict[int, set[int]] = {}
        self._last = last = [_FREE] * count
        for source, reader in edges:
            if source < reader:
                self._sources.setdefault(reader, set()).add(source)
                if reader > last[source]:
                    last[source] = reader
        self._columns = columns = dict[int, int]()
        self._above: list[list[int]] = []  # whose result each lane brings to a row
        lanes = [_FREE]
        for row in range(count):
            self._above.append(lanes[:MOST_LANES])
            if len(lanes) > MOST_LANES:
                self._above[row][-1] = max(lanes[MOST_LANES - 1 :])
            if row in nodes:
                ending = [columns[each] for each in self._sources.get(row, ()) if last[each] == row]
                if not ending and _FREE not in lanes:
                    lanes.append(_FREE)
                columns[row] = min(ending) if ending else lanes.index(_FREE)
                for column in ending:
                    lanes[column] = _FREE
                lanes[columns[row]] = _FREE if last[row] == _FREE else row
        self.lanes = min(len(lanes), MOST_LANES)

    def relation(self, row: int, selected: int) -> Relation:
        if row in self._sources.get(selected, ()):
            return Relation.FEEDS
        if selected in self._sources.get(row, ()):
            return Relation.READS
        return Relation.SELF if row == selected else Relation.NONE

    def cells(self, row: int, selected: int, pitch: int) -> tuple[tuple[str, Relation], ...]:
        """The glyphs of a row, with its lanes `pitch` cells apart."""

        def place(owner: int) -> int:
            return min(self._columns[owner], MOST_LANES - 1) * pitch

        cells = [(" ", Relation.NONE)] * ((self.lanes - 1) * pitch + 1)
        for lane, owner in enumerate(self._above[row]):
            if owner != _FREE:
                feeds = row < selected and owner in self._sources.get(selected, ())
                tie = Relation.FEEDS if feeds else Relation.READS if owner == selected else Relation.NONE
                cells[lane * pitch] = "┊" if lane == MOST_LANES - 1 else "│", tie
        if row not in self._columns:
            return tuple(cells)
        here, sources, lines = place(row), self._sources.get(row, ()), list(cells)
        for owner in sorted(sources, key=lambda each: -abs(place(each) - here)):  # the nearer ones join the farther
            there, ends = place(owner), self._last[owner] == row
            tie = Relation.FEEDS if row == selected else Relation.READS if owner == selected else Relation.NONE
            is_passed = cells[there] != lines[there]
            for x in range(min(here, there) + 1, max(here, there)):
                cells[x] = "─", cells[x][1] if tie is Relation.NONE and cells[x][0] == "─" else tie
            glyph = ("┴" if ends else "┼") if is_passed else _JOINS[there < here, ends]
            cells[there] = glyph, lines[there][1] if tie is Relation.NONE else tie
        relation = self.relation(row, selected)
        cells[here] = _NODES.get(relation, "●" if sources else "○"), relation
        return tuple(cells)
