"""A range of layers as a graph of its own, with the inputs that reach it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from mslite_tool.errors import InputError
from mslite_tool.graph import Graph, Layer, Value
from mslite_tool.planner.infer import infer_graph
from mslite_tool.runtime.executor import Executor, Options
from mslite_tool.runtime.selection import select_tensors
from mslite_tool.text import some


def cut_span(
    graph: Graph, feeds: Mapping[str, Value], first: str | None, last: str | None
) -> tuple[Graph, dict[str, Value]]:
    """From layer `first` to layer `last` in running order, both included. None is that end of the model."""
    start = 0 if first is None else _position(graph, first)
    end = len(graph.layers) - 1 if last is None else _position(graph, last)
    if start > end:
        raise InputError(f"--from {graph.layers[start].label} runs after --to {graph.layers[end].label}")
    layers = graph.layers[start : end + 1]
    constants = {name: x.data for name, x in infer_graph(graph, feeds).items() if x.data is not None}
    inside = set(layers)
    results = [name for layer in layers for name in layer.outputs if _is_result(graph, name, inside)]
    part = graph.cut(layers, [name for name in results if name not in constants] or results)

    # What earlier layers work out from shapes alone is a constant here, not an input.
    fixed = {name: replace(graph.tensors[name], data=constants[name]) for name in part.inputs if name in constants}
    inputs = tuple(name for name in part.inputs if name not in fixed)
    values = {**feeds, **_computed(graph, feeds, [name for name in inputs if name not in feeds], start)}
    return replace(part, inputs=inputs, tensors={**graph.tensors, **fixed}), {name: values[name] for name in inputs}


def _position(graph: Graph, pattern: str) -> int:
    layers = [layer for layer in graph.layers if layer.name == pattern]
    if not layers:
        tensors = set(select_tensors(graph, [pattern]))
        layers = [layer for layer in graph.layers if tensors.intersection(layer.outputs)]
    if not layers:
        raise InputError(f"{pattern!r} is not a layer of the main graph")
    if len(layers) > 1:
        raise InputError(f"{pattern!r} matches more than one layer: {some(layer.name for layer in layers)}")
    return graph.positions[layers[0]]


def _is_result(graph: Graph, name: str, layers: set[Layer]) -> bool:
    readers = graph.consumers.get(name)
    return name in graph.outputs or not readers or not layers.issuperset(readers)


def _computed(graph: Graph, feeds: Mapping[str, Value], names: list[str], end: int) -> dict[str, Value]:
    """Runs only the layers before `end` that `names` depend on."""
    needed, layers = set(names), []
    for layer in reversed(graph.layers[:end]):
        if needed.intersection(layer.outputs):
            needed.update(layer.reads)
            layers.append(layer)
    return run_reference(graph.cut(reversed(layers), names), feeds, names)


def run_reference(graph: Graph, feeds: Mapping[str, Value], names: list[str]) -> dict[str, Value]:
    """The C operators round as the references do, so these results are the ones to expect of them."""
    return Executor(graph, names, Options(fuse=False, kernels=False)).run({name: feeds[name] for name in graph.inputs})
