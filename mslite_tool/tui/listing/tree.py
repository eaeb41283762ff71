"""The layers as a tree: grouped by module path or name prefix, each with its quantisers and its bodies under it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, takewhile
from typing import TypeAlias

from mslite_tool.graph import Graph, Layer
from mslite_tool.quantisation.levels import only_converts

_Path: TypeAlias = tuple[str, ...]

_SMALLEST_GROUP = 3  # layers: folding two saves one row, and open they cost one more
_WRAPPER = 0.75  # of the layers; a module that holds more divides nothing, so its parts stand in its place
_DEEPEST = 12  # parts of a path that are heeded


@dataclass(eq=False)
class Entry:
    """A row of the list: a layer, or a group of layers that run one after another."""

    layer: Layer  # of a group, the last, which gives its result
    label: str
    number: int  # the layer's place in its graph, from 0 as in the file; of a group, the first layer's
    scope: str = ""  # the part of its path that the groups above do not show
    group: str = ""  # the whole path, if it is a group
    attends: bool = False  # it only converts for the layer above, or makes its weights
    children: list[Entry] = field(default_factory=list)
    parent: Entry | None = None
    members: list[Layer] = field(default_factory=list)  # the layer, and all that fold into it

    def adopt(self, children: list[Entry]) -> Entry:
        self.children = children
        self.members = [] if self.group else [self.layer]
        for child in children:
            child.parent = self
            self.members += child.members
        return self

    @property
    def ancestors(self) -> list[Entry]:
        return [*self.parent.ancestors, self.parent] if self.parent else []

    def walk(self) -> Iterator[Entry]:
        yield self
        for child in self.children:
            yield from child.walk()


def build_tree(graph: Graph, seen: set[Graph] | None = None) -> list[Entry]:
    seen = set() if seen is None else seen
    hosts, attendants = _hosts(graph), dict[Layer, list[Entry]]()
    for number, layer in enumerate(graph.layers):
        if layer in hosts:
            attendants.setdefault(hosts[layer], []).append(Entry(layer, layer.name, number, attends=True).adopt([]))
    entries = []
    for number, layer in enumerate(graph.layers):
        if layer not in hosts:
            bodies = [body for body in dict.fromkeys(layer.bodies) if body not in seen]
            seen.update(bodies)
            inner = [entry for body in bodies for entry in build_tree(body, seen)]
            entries.append(Entry(layer, layer.name, number).adopt([*attendants.get(layer, ()), *inner]))
    return _grouped(list(zip(_paths([each.layer for each in entries]), entries, strict=True)), 0, 0, len(entries))


def _hosts(graph: Graph) -> dict[Layer, Layer]:
    """What makes a weight belongs to its first reader, and a conversion to the layer whose result it converts."""
    hosts: dict[Layer, Layer] = {}
    constant = {layer for layer in graph.layers if layer.outputs and not graph.varies(layer)}
    for layer in graph.layers:
        if layer not in constant and only_converts(layer) and (maker := graph.producers.get(layer.reads[0])):
            hosts[layer] = hosts.get(maker, maker)
    for layer in reversed(graph.layers):
        readers = (each for name in layer.outputs for each in graph.consumers.get(name, ()) if each in graph.positions)
        if layer in constant and not layer.bodies and not layer.unsupported and (reader := next(readers, None)):
            hosts[layer] = hosts.get(reader, reader)
    return hosts


def _paths(layers: Sequence[Layer]) -> list[_Path]:
    """A layer without one, such as an optimiser puts in, gets what its neighbours have in common."""
    if any(layer.origin.module for layer in layers):
        paths = [tuple(filter(None, layer.origin.module.split("."))) for layer in layers]
    else:
        paths = list(map(_prefix, layers))
    runs = [list(run) for _, run in groupby((path[:_DEEPEST] for path in paths), bool)]
    for before, run, after in zip(runs, runs[1:], runs[2:], strict=False):
        if not run[0]:
            run[:] = [_shared([before[-1], after[0]])] * len(run)
    return [path for run in runs for path in run]


def _shared(paths: Sequence[_Path]) -> _Path:
    pairs = zip(min(paths), max(paths), strict=False)
    return tuple(part for part, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _prefix(layer: Layer) -> _Path:
    """TFLite has no names for layers, but TensorFlow leaves their scopes in those of the tensors."""
    parts = re.split("[/.]", layer.name)[:-1] or "".join(layer.outputs[:1]).partition(";")[0].split("/")[:-1]
    return tuple(filter(None, parts))


def _grouped(items: list[tuple[_Path, Entry]], depth: int, shown: int, total: int) -> list[Entry]:
    """`items` share `depth` parts of their paths, of which `shown` need not be repeated."""
    found: list[Entry] = []
    for part, each in groupby(items, lambda item: item[0][depth : depth + 1]):
        run = list(each)
        if not part or len(run) < _SMALLEST_GROUP:
            found += (_placed(entry, path, shown) for path, entry in run)
            continue
        path = _shared([path for path, _ in run])
        if len(run) > _WRAPPER * total:
            found += _grouped(run, len(path), len(path), total)
            continue
        start = shown - (shown > 0 and path[shown].isdecimal())  # "layer.3" says more than "3"
        group = Entry(run[-1][1].layer, ".".join(path[start:]), run[0][1].number, group=".".join(path))
        found.append(group.adopt(_grouped(run, len(path), len(path), total)))
    return found


def _placed(entry: Entry, path: _Path, shown: int) -> Entry:
    """A name that spells out its path loses the part that stands above it."""
    parts = list(re.finditer("[^/.]+", entry.layer.name))
    left = iter(parts[:-1])
    found = [next((each for each in left if each[0] == part), None) for part in path]
    if not all(found):
        entry.scope = ".".join(path[shown:])
    elif 0 < shown <= len(found) and (last := found[shown - 1]):
        entry.label = entry.layer.name[last.end() + 1 :]
    return entry
