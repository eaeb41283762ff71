"""Which layers the list shows, and in what order."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from mslite_tool.diagnosis import Verdict
from mslite_tool.graph import Graph, Layer
from mslite_tool.tui.state import State


class Order(StrEnum):
    RUNNING = "running order"
    TIME = "time"
    ERROR = "error"


class Entry(NamedTuple):
    layer: Layer
    number: int  # its place in running order, from 1
    parents: tuple[Layer, ...]  # the loops and branches around it
    opens_body: bool
    words: str  # what a search looks in


@dataclass
class Outline:
    """A tree in running order. Filtered or sorted, it is flat and takes in the layers of all bodies."""

    graph: Graph
    filter: str = ""
    order: Order = Order.RUNNING
    opened: set[Layer] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.entries = {
            layer: Entry(layer, number, parents, first, " ".join((layer.name, layer.type, *layer.outputs)).casefold())
            for number, (layer, parents, first) in enumerate(_walk(self.graph, (), set()), 1)
        }

    @property
    def is_tree(self) -> bool:
        return not self.filter and self.order is Order.RUNNING

    def shown(self, state: State) -> list[Entry]:
        if self.is_tree:
            return [entry for entry in self.entries.values() if self.opened.issuperset(entry.parents)]
        entries = self.matching(self.filter, state)
        if self.order is not Order.RUNNING:
            figures = state.ms if self.order is Order.TIME else state.errors
            entries.sort(key=lambda entry: -figures.get(entry.layer.name, -1))
        return entries

    def matching(self, query: str, state: State) -> list[Entry]:
        """Each word must be in the name, the op or an output's name; `is:fail` and its like pick a verdict."""
        entries = list(self.entries.values())
        for word in query.casefold().split():
            if (verdict := word.removeprefix("is:")) != word and verdict in tuple(Verdict):
                entries = [e for e in entries if state.verdicts.get(e.layer.name, Verdict.UNCHECKED) == verdict]
            else:
                entries = [entry for entry in entries if word in entry.words]
        return entries

    def reveal(self, layer: Layer, state: State) -> None:
        """Open the bodies around it, and drop a filter that hides it."""
        self.opened.update(self.entries[layer].parents)
        if self.filter and self.entries[layer] not in self.matching(self.filter, state):
            self.filter = ""


def _walk(
    graph: Graph, parents: tuple[Layer, ...], seen: set[Graph]
) -> Iterator[tuple[Layer, tuple[Layer, ...], bool]]:
    for layer in graph.layers:
        yield layer, parents, layer is graph.layers[0]
        for body in layer.bodies:
            if body not in seen:
                seen.add(body)
                yield from _walk(body, (*parents, layer), seen)
