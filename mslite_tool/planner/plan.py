"""A stage as kernel calls with their buffers placed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import kernels_cy
from mslite_tool import limits
from mslite_tool.errors import InputError
from mslite_tool.graph import Array, Shape, Value
from mslite_tool.planner.fusion import fuse
from mslite_tool.planner.half import without_round_trips
from mslite_tool.planner.lowering import Call, Calls, lower
from mslite_tool.planner.patterns import recognise
from mslite_tool.planner.placement import Block, place, place_by_size
from mslite_tool.planner.qdq import to_integer_products
from mslite_tool.planner.schedule import Schedule
from mslite_tool.planner.stage import find_stage
from mslite_tool.planner.view import Buffer, View, memory_order

_CACHE_BYTES = 32 << 20  # an arena beyond this is in no core's cache, so it may as well be small


@dataclass(frozen=True)
class Plan:
    end: int  # the first node of the schedule that it does not cover
    signature: tuple[tuple[str, Shape, np.dtype[Any]], ...]
    guards: Mapping[str, Array]
    inputs: Mapping[str, View]
    calls: tuple[Call, ...]
    outputs: Mapping[str, View]
    folded: Mapping[str, Array]  # outputs that are the same in every run
    offsets: Mapping[Buffer, int]
    arena_bytes: int
    runs_once: bool

    def suits(self, values: Mapping[str, Value]) -> bool:
        for name, shape, dtype in self.signature:
            value = values[name]
            if not isinstance(value, np.ndarray) or value.shape != shape or value.dtype != dtype:
                return False
        return not self.guards or all(np.array_equal(np.asarray(values[n]), v) for n, v in self.guards.items())

    def array(self, view: View, arena: Array) -> Array:
        return view.data if view.is_constant else view.over(arena, self.offsets[view.buffer])


def make_plan(
    schedule: Schedule, start: int, values: Mapping[str, Value], threads: int, fused: bool, runs_once: bool
) -> Plan:
    """Plan from node `start` on, as far as the types of `values` settle things."""
    try:
        kernels_cy.isa()
    except ValueError as error:
        raise InputError(str(error)) from None
    stage = find_stage(schedule, start, values)
    known = stage.operands

    def is_wanted(name: str) -> bool:
        return schedule.outlives(name, stage.end)

    calls = Calls(threads, may_round_differently=fused, runs_once=runs_once)
    inputs = {name: _input_view(np.asarray(values[name])) for name in stage.inputs if name not in stage.guards}
    calls.views.update(inputs)
    units = recognise(without_round_trips(stage.units, is_wanted), is_wanted) if fused else stage.units
    units = fuse(units, is_wanted, across_layers=fused)
    for unit in to_integer_products(units, known, schedule.dequantized, is_wanted) if fused else units:
        lower(calls, unit, known, schedule.graph.tensors)
    wanted = list(filter(is_wanted, stage.made))
    outputs = {name: calls.views[name] for name in wanted if known[name].data is None}
    folded = {name: np.broadcast_to(known[name].value, known[name].shape) for name in wanted if name not in outputs}
    moments = [list(inputs.values()), *(call.views for call in calls.recorded), list(outputs.values())]
    offsets, size = _place(moments, threaded=fused and threads > 1)
    limits.ARENA_BYTES.check(size, "holding the tensors")
    signature = tuple((name, known[name].shape, known[name].dtype) for name in stage.inputs)
    recorded = tuple(calls.recorded)
    return Plan(stage.end, signature, stage.guards, inputs, recorded, outputs, folded, offsets, size, runs_once)


def _input_view(array: Array) -> View:
    """In the array's own memory order, so that feeding a layer another's result is a plain copy."""
    return View.empty(array.dtype, array.shape, None if array.flags.c_contiguous else memory_order(array.strides))


def _place(moments: list[list[View]], threaded: bool) -> tuple[dict[Buffer, int], int]:
    """A buffer lives from the first moment that mentions it to the last."""
    first: dict[Buffer, int] = {}
    last: dict[Buffer, int] = {}
    for moment, views in enumerate(moments):
        for view in views:
            if not view.is_constant:
                first.setdefault(view.buffer, moment)
                last[view.buffer] = moment
    blocks = [Block(buffer.size, start, last[buffer]) for buffer, start in first.items()]
    placement = place_by_size(blocks) if threaded else None
    if placement is None or placement.size > _CACHE_BYTES:
        placement = place(blocks)
    return dict(zip(first, placement.offsets, strict=True)), placement.size
