"""Find the run of nodes whose types follow from the values at hand."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeGuard

import numpy as np

from mslite_tool.errors import BAD_DATA, Error, blaming
from mslite_tool.graph import Array, Node, Value
from mslite_tool.ops import OPS, Operand, ValueUnknown
from mslite_tool.ops.views import VIEW_OPS
from mslite_tool.planner.infer import settle
from mslite_tool.planner.schedule import Schedule
from mslite_tool.planner.unit import Unit

LONGEST_SHAPE = 64  # elements of a tensor that is still taken for shape arithmetic


@dataclass
class Stage:
    """The nodes before `end`. It holds while `inputs` keep their types and `guards` their values."""

    end: int
    units: list[Unit] = field(default_factory=list)
    operands: dict[str, Operand] = field(default_factory=dict)
    inputs: list[str] = field(default_factory=list)
    guards: dict[str, Array] = field(default_factory=dict)
    nodes: list[Node] = field(default_factory=list)


def _fits_arena(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "fiubV" and dtype.itemsize in (1, 2, 4, 8) and dtype.isnative


def _is_plain(value: Value) -> TypeGuard[Array]:
    return isinstance(value, np.ndarray) and _fits_arena(value.dtype)


def cannot_be_planned(node: Node, values: Mapping[str, Value], schedule: Schedule) -> bool:
    """Whether the node must run on its reference between two stages. `values` is what has been computed."""
    if OPS[node.op].shape is None:
        return True
    varying = (name for name in node.inputs[1:] if name not in schedule.constants and name not in schedule.from_shapes)
    if node.op in VIEW_OPS and any(name in values for name in varying):
        return True  # a plan for each value of a loop counter would cost more than NumPy's view does
    return any(not _is_plain(values[name]) for name in node.inputs if name in values)


def find_stage(schedule: Schedule, start: int, values: Mapping[str, Value]) -> Stage:
    stage = Stage(start)
    while stage.end < len(schedule.nodes):
        layer, node = schedule.nodes[stage.end]
        if cannot_be_planned(node, values, schedule):
            break
        try:
            results = _settle(stage, node, values, schedule)
        except (Error, *BAD_DATA):
            with blaming(layer.label):
                raise
        if results is None or not all(_fits_arena(result.dtype) for result in results):
            break
        if any(result.data is None for result in results):
            operands = tuple(stage.operands.get(name) for name in node.inputs)
            stage.units.append(Unit(node, (layer,), operands, tuple(results)))
        stage.operands.update(zip(node.outputs, results, strict=True))
        stage.nodes.append(node)
        stage.end += 1
    return stage


def _settle(stage: Stage, node: Node, values: Mapping[str, Value], schedule: Schedule) -> list[Operand] | None:
    tensors, known = schedule.graph.tensors, stage.operands
    for name in node.inputs:
        if name and name not in known:
            array = np.asarray(values[name])
            if name in schedule.constants:
                known[name] = Operand.holding(array, tensors[name].quant)
                continue
            known[name] = Operand(array.dtype, array.shape, tensors[name].quant)
            stage.inputs.append(name)
            if name in schedule.from_shapes and array.dtype.kind == "i" and array.size <= LONGEST_SHAPE:
                _guard(stage, name, array)  # so that shape arithmetic goes on folding
    while True:
        try:
            return settle(node, [known.get(name) for name in node.inputs], tensors)
        except ValueUnknown as unknown:
            name = next(name for name in node.inputs if known.get(name) is unknown.operand)
            if name not in values:  # this stage computes it, so the next one will know
                return None
            _guard(stage, name, values[name])


def _guard(stage: Stage, name: str, value: Value) -> None:
    """Plan for this value alone."""
    stage.guards[name] = np.array(value)
    stage.operands[name] = Operand.holding(stage.guards[name], stage.operands[name].quant)
