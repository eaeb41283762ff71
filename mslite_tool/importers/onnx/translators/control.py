"""Branches, loops, sequences and optionals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from mslite_tool.graph import Array, Graph, Shape
from mslite_tool.importers.onnx.site import Site, Subgraph
from mslite_tool.importers.onnx.table import translates
from mslite_tool.importers.unknown import unknown_value
from mslite_tool.ops.rules import require


def _build(inputs: int, outputs: int, *subgraphs: Subgraph) -> tuple[list[str], list[Graph]]:
    """What the subgraphs capture between them, and their graphs, which take all of that last."""
    captures = list(dict.fromkeys(name for each in subgraphs for name in each.captures))
    graphs = [each.build(captures) for each in subgraphs]
    for graph in graphs:
        has = len(graph.inputs) - len(captures), len(graph.outputs)
        problem = f"subgraph {graph.name!r} has {has[0]} inputs and {has[1]} outputs, not {inputs} and {outputs}"
        require(has == (inputs, outputs), problem)
    return captures, graphs


def _empty_stacks(body: Graph, start: int) -> tuple[Array, ...]:
    """What the outputs of `body` from `start` on stack up to when it never runs."""
    items = (body.tensors[name] for name in body.outputs[start:])
    return tuple(
        np.zeros((0, *(n if isinstance(n, int) else 0 for n in item.shape or ())), item.dtype or np.float32)
        for item in items
    )


@translates("If", as_stored=True)
def if_(site: Site, condition: str, *, then_branch: Subgraph, else_branch: Subgraph) -> list[str]:
    captures, (then, otherwise) = _build(0, len(site.outputs), then_branch, else_branch)
    return site.emit_many("if", len(site.outputs), condition, *captures, then_body=then, else_body=otherwise)


@translates("Loop", as_stored=True)
def loop(site: Site, count: str | None, condition: str | None, *state: str, body: Subgraph) -> list[str]:
    captures, (graph,) = _build(2 + len(state), 1 + len(site.outputs), body)
    attrs: dict[str, Any] = {"body": graph, "carried": len(state), "empty": _empty_stacks(graph, 1 + len(state))}
    return site.emit_many("loop", len(site.outputs), count, condition, *state, *captures, **attrs)


@translates("Scan", as_stored=True)
def scan(
    site: Site,
    *inputs: str | None,
    body: Subgraph,
    num_scan_inputs: int,
    directions: Shape = (),
    scan_input_axes: Shape = (),
    scan_input_directions: Shape = (),
    scan_output_axes: Shape = (),
    scan_output_directions: Shape = (),
) -> list[str]:
    batched = site.opset < 9  # everything then has a batch axis, and the first input gives each item's length
    given = len(inputs) - batched
    require(0 < num_scan_inputs <= given, f"it cannot scan {num_scan_inputs} of {given} inputs")
    carried = given - num_scan_inputs
    captures, (graph,) = _build(given, len(site.outputs), body)
    return site.emit_many(
        "batched_scan" if batched else "scan",
        len(site.outputs),
        *inputs,
        *captures,
        body=graph,
        carried=carried,
        reading=_walks(num_scan_inputs, scan_input_axes, scan_input_directions or directions),
        writing=_walks(len(site.outputs) - carried, scan_output_axes, scan_output_directions),
        empty=_empty_stacks(graph, carried),
    )


def _walks(count: int, axes: Sequence[int], backwards: Sequence[int]) -> tuple[tuple[int, int], ...]:
    require(count >= 0 and {len(axes), len(backwards)} <= {0, count}, f"it needs {count} axes and directions")
    if not set(backwards) <= {0, 1}:
        raise unknown_value("directions", backwards)
    steps = [-1 if backward else 1 for backward in backwards or [0] * count]
    return tuple(zip(axes or [0] * count, steps, strict=True))


_RENAMED = {
    "SequenceAt": "sequence_at",
    "SequenceConstruct": "list_of",
    "SequenceErase": "sequence_erase",
    "SequenceInsert": "sequence_insert",
    "OptionalGetElement": "optional_value",
    "OptionalHasElement": "has_value",
}


@translates(*_RENAMED, as_stored=True)
def renamed(site: Site, *inputs: str | None) -> str:
    return site.emit(_RENAMED[site.type], *inputs)


@translates("SequenceEmpty")
def sequence_empty(site: Site, *, dtype: int = 1) -> str:
    return site.emit("list_of")


@translates("SequenceLength")
def sequence_length(site: Site, items: str) -> str:
    return site.emit("list_length", items, dtype=np.dtype(np.int64))


@translates("SplitToSequence", as_stored=True)
def split_to_sequence(site: Site, x: str, sizes: str | None = None, *, axis: int = 0, keepdims: bool = True) -> str:
    return site.emit("sequence_split", x, sizes, axis=axis, keep_dims=keepdims)


@translates("ConcatFromSequence")
def concat_from_sequence(site: Site, items: str, *, axis: int, new_axis: bool = False) -> str:
    return site.emit("sequence_join", items, axis=axis, new_axis=new_axis)


@translates("SequenceMap", as_stored=True)
def sequence_map(site: Site, *inputs: str, body: Subgraph) -> list[str]:
    captures, (graph,) = _build(len(inputs), len(site.outputs), body)
    count = len(site.outputs)
    return site.emit_many("sequence_map", count, *inputs, *captures, body=graph, mapped=len(inputs), results=count)


@translates("Optional", as_stored=True)
def optional(site: Site, x: str | None = None, *, type: str = "") -> str:
    return site.emit("optional", x)
