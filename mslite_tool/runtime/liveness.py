"""The bytes of activations that exist while each layer runs.

This is a property of the file: its layers run one at a time, in order, each writing to memory of its own. A runtime
that fuses layers or works in place needs less, and its scratch memory and the gaps in its arena add to that.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from mslite_tool.graph import Graph, Layer
from mslite_tool.runtime.survey import Survey


@dataclass(frozen=True)
class LiveTensor:
    name: str
    bytes: int


@dataclass(frozen=True)
class Peak:
    bytes: int
    layer: str
    tensors: tuple[LiveTensor, ...]  # the largest first


@dataclass(frozen=True)
class Liveness:
    by_layer: Mapping[Layer, int]  # in running order, bodies included
    peak: Peak | None  # the first of the highest; None without layers
    is_complete: bool  # False if the size of a tensor outside any body is unknown, and so counts for nothing


def liveness(survey: Survey) -> Liveness:
    """A tensor lives from its writer to its last reader, and state throughout. Weights do not count."""
    graph = survey.graph
    variables = (*graph.state, *graph.recurrent_state)
    state = {name: survey.operands[name].nbytes for name in variables if name in survey.operands}

    def moments() -> Iterator[tuple[Layer, int, Mapping[str, int]]]:
        return _moments(survey, graph, dict(state), sum(state.values()))

    by_layer: dict[Layer, int] = {}
    for layer, total, _ in moments():
        by_layer[layer] = max(total, by_layer.get(layer, 0))
    names = (*graph.inputs, *(name for layer in graph.layers for name in layer.outputs))
    is_complete = all(name in survey.operands for name in names)
    if not by_layer:
        return Liveness(by_layer, None, is_complete)
    most = max(by_layer.values())
    layer, alive = next((layer, alive) for layer, total, alive in moments() if total == most)
    tensors = sorted((LiveTensor(*each) for each in alive.items() if each[1]), key=lambda each: -each.bytes)
    return Liveness(by_layer, Peak(most, layer.name, tuple(tensors)), is_complete)


def _moments(
    survey: Survey, graph: Graph, alive: dict[str, int], total: int
) -> Iterator[tuple[Layer, int, Mapping[str, int]]]:
    """Each layer, the bytes alive and whose they are. `alive` has those of the graphs around, and changes meanwhile."""

    def size(name: str) -> int:
        known = survey.operands.get(name)
        return known.nbytes if known and known.data is None and not graph.is_constant(name) else 0

    given = graph.inputs if graph is survey.graph else ()  # a body's inputs are tensors that are counted outside it
    own = {name: size(name) for name in given}
    alive |= own
    total += sum(own.values())
    last_reader = {name: layer for layer in graph.layers for name in layer.reads}
    returned, in_variables = set(graph.outputs), {*graph.state, *graph.state.values()}
    for layer in graph.layers:
        for name in (name for name in layer.outputs if name not in in_variables):
            alive[name] = own[name] = size(name)
            total += own[name]
        yield layer, total, alive
        for body in layer.bodies:
            yield from _moments(survey, body, alive, total)
        for name in (*layer.reads, *layer.outputs):
            if name in own and name not in returned and last_reader.get(name, layer) is layer:
                total -= own.pop(name)
                del alive[name]
    for name in own:
        del alive[name]
