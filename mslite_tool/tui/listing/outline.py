"""Which entries the list shows, and in what order."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from enum import StrEnum

import numpy as np

from mslite_tool.graph import Graph, Layer
from mslite_tool.reports.marks import Mark
from mslite_tool.tui.listing.branches import Branches
from mslite_tool.tui.listing.tree import Entry, build_tree
from mslite_tool.tui.state import State

_SHORT = 40  # layers, which about fit a screen unfolded
_LARGE = 0.4  # of the layers: such a group, as an encoder is, opens to show its blocks
_FILTERS = {
    "is:fail": (Mark.FAIL, Mark.HARMFUL),
    "is:suspect": (Mark.SUSPECT,),
    "is:pass": (Mark.PASS, Mark.ROUNDING),
    "is:unchecked": (Mark.UNCHECKED,),
}


class Order(StrEnum):
    RUNNING = "running order"
    COST = "cost"
    ERROR = "error"


class Outline:
    """A tree in running order. Filtered or sorted, it is a flat list of all the layers."""

    def __init__(self, graph: Graph) -> None:
        self.filter, self.order = "", Order.RUNNING
        self.roots = build_tree(graph)
        self.all = [entry for root in self.roots for entry in root.walk()]
        by_layer = {entry.layer: entry for entry in self.all if not entry.group}
        self.entries = {layer: by_layer[layer] for layer in graph.walk()}
        self.places = {layer: place for place, layer in enumerate(self.entries)}
        self._words = [
            " ".join((layer.name, layer.type, layer.origin.module, *layer.outputs)).casefold() for layer in self.entries
        ]
        # In the order of the tree, all that folds into an entry follows it. Attendants count as their layer.
        self._ranks = {entry: rank for rank, entry in enumerate(self.all)}
        ranks = {layer: self._ranks[x.parent if x.attends and x.parent else x] for layer, x in self.entries.items()}
        edges = [
            (ranks[graph.producers[name]], ranks[layer])
            for layer in self.entries
            for name in layer.reads
            if name in graph.producers and not graph.is_constant(name)
        ]
        self._edges = np.array(edges, int).reshape(-1, 2)
        self.folds = any(each.children for each in self.roots)
        count = len(self.entries)
        self.opened = {
            each
            for each in self.all
            if each.group
            and (count <= _SHORT or (len(each.members) > _LARGE * count and any(x.group for x in each.children)))
        }
        self._peeked: set[Entry] = set()  # opened only to show a layer that was jumped to
        self._laid_out: tuple[set[Entry], list[Entry], Branches] | None = None

    @property
    def is_tree(self) -> bool:
        return not self.filter and self.order is Order.RUNNING

    def shown(self, state: State) -> tuple[list[Entry], Branches | None]:
        if self.is_tree:
            if not self._laid_out or self._laid_out[0] != self.opened:
                entries = list(self._visible(self.roots))
                self._laid_out = set(self.opened), entries, self._branches(entries)
            return self._laid_out[1:]
        entries = self.matching(self.filter, state)
        if self.order is not Order.RUNNING:
            figures = state.costs if self.order is Order.COST else state.errors
            entries.sort(key=lambda entry: -figures.get(entry.layer.name, -1))
        return entries, None

    def matching(self, query: str, state: State) -> list[Entry]:
        """Each word must be in the name, op, module path or an output's name; `is:fail` and its like pick marks."""
        found = list(zip(self._words, self.entries.values(), strict=True))
        for word in query.casefold().split():
            if marks := _FILTERS.get(word):
                found = [each for each in found if state.marks.get(each[1].layer.name, Mark.UNCHECKED) in marks]
            elif word == "is:target":
                found = [each for each in found if each[1].layer.name in state.problems]
            else:
                found = [each for each in found if word in each[0]]
        return [entry for _, entry in found]

    def set_open(self, entries: Iterable[Entry], is_open: bool) -> None:
        entries = {each for each in entries if each.children}
        self.opened = self.opened | entries if is_open else self.opened - entries
        self._peeked = set()

    def reveal(self, layer: Layer, state: State) -> bool:
        """Open what is around it, close what the last jump opened, and drop a filter that hides it. True if any did."""
        entry, before = self.entries[layer], (self.opened, self.filter)
        kept, around = self.opened - self._peeked, set(entry.ancestors)
        self.opened, self._peeked = kept | around, around - kept
        if self.filter and entry not in self.matching(self.filter, state):
            self.filter = ""
        return before != (self.opened, self.filter)

    def _visible(self, entries: list[Entry]) -> Iterator[Entry]:
        for entry in entries:
            yield entry
            if entry in self.opened:
                yield from self._visible(entry.children)

    def _branches(self, entries: list[Entry]) -> Branches:
        """The rows are the nodes, but for attendants and open groups."""
        nodes = [row for row, x in enumerate(entries) if not (x.attends or (x.group and x in self.opened))]
        rows = np.searchsorted([self._ranks[each] for each in entries], self._edges, "right") - 1
        return Branches(len(entries), nodes, rows)
