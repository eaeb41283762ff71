"""A stage as kernel calls with their buffers placed."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import kernels_cy
from kernels_cy.view import lifetimes
from mslite_tool import limits
from mslite_tool.errors import InputError
from mslite_tool.graph import Array, Shape, Value
from mslite_tool.ops import Operand
from mslite_tool.planner.keeping import Keeper
from mslite_tool.planner.lowering import Call, Calls, lower
from mslite_tool.planner.outline import Outline
from mslite_tool.planner.placement import Block, place, place_by_size
from mslite_tool.planner.schedule import Schedule
from mslite_tool.planner.stage import find_stage
from mslite_tool.planner.view import Buffer, View, memory_order

_CACHE_BYTES = 32 << 20  # an arena beyond this is in no core's cache, so it may as well be small
_OUTLINES_KEPT = 4  # a model needs several only if the ranks or types of its inputs change


@dataclass(frozen=True)
class Plan:
    end: int  # the first node of the schedule that it does not cover
    signature: tuple[tuple[str, Shape, np.dtype[Any]], ...]
    guards: Mapping[str, Array]
    inputs: Mapping[str, View]
    calls: tuple[Call, ...]
    outputs: Mapping[str, View]
    folded: Mapping[str, Array]  # outputs that are the same in every run
    offsets: dict[Buffer, int]
    arena_bytes: int
    runs_once: bool
    kept: Keeper

    def suits(self, values: Mapping[str, Value]) -> bool:
        for name, shape, dtype in self.signature:
            value = values[name]
            if not isinstance(value, np.ndarray) or value.shape != shape or value.dtype != dtype:
                return False
        return not self.guards or all(np.array_equal(np.asarray(values[n]), v) for n, v in self.guards.items())


class StagePlanner:
    """Plans from node `start` on, as far as the types of the values settle things.

    New shapes reuse an earlier outline where it holds, and so only settle extents and lay buffers out.
    """

    def __init__(self, schedule: Schedule, start: int, threads: int, fused: bool, runs_once: bool) -> None:
        try:
            kernels_cy.isa()
        except ValueError as error:
            raise InputError(str(error)) from None
        self._schedule, self._start = schedule, start
        self._threads, self._fused, self._runs_once = threads, fused, runs_once
        self._outlines: tuple[Outline, ...] = ()
        self._unsteady: frozenset[str] = frozenset()

    def plan(self, values: Mapping[str, Value]) -> Plan | None:
        """None if the first node has to run on its reference."""
        for outline in self._outlines:
            if (operands := outline.resized(values)) is not None:
                if outline.holds_for(operands):
                    return self._lowered(outline, operands, values)
                self._unsteady = self._unsteady.union(outline.unsteady(operands))
        stage = find_stage(self._schedule, self._start, values)
        if stage.end == self._start:
            return None
        outline = Outline(self._schedule, stage, self._fused, self._unsteady)
        self._outlines = (outline, *self._outlines[: _OUTLINES_KEPT - 1])
        return self._lowered(outline, stage.operands, values)

    def _lowered(self, outline: Outline, known: Mapping[str, Operand], values: Mapping[str, Value]) -> Plan:
        stage = outline.stage
        calls = Calls(self._threads, may_round_differently=self._fused, runs_once=self._runs_once)
        inputs = {name: _input_view(np.asarray(values[name])) for name in stage.inputs if name not in stage.guards}
        calls.views.update(inputs)
        for unit in outline.units:
            lower(calls, unit, known, self._schedule.graph.tensors)
        outputs = {name: calls.views[name] for name in outline.wanted if known[name].data is None}
        folded = {n: np.broadcast_to(known[n].value, known[n].shape) for n in outline.wanted if n not in outputs}
        moments = [inputs.values(), *[call.args for call in calls.recorded], outputs.values()]
        offsets, size = _place(moments, threaded=self._fused and self._threads > 1)
        limits.ARENA_BYTES.check(size, "holding the tensors")
        signature = tuple((name, known[name].shape, known[name].dtype) for name in stage.inputs)
        guards, recorded = {name: known[name].value for name in stage.guards}, tuple(calls.recorded)
        return Plan(
            stage.end, signature, guards, inputs, recorded, outputs, folded, offsets, size, self._runs_once, calls.kept
        )


def _input_view(array: Array) -> View:
    """In the array's own memory order, so that feeding a layer another's result is a plain copy."""
    return View.empty(array.dtype, array.shape, None if array.flags.c_contiguous else memory_order(array.strides))


def _place(moments: Iterable[Iterable[Any]], threaded: bool) -> tuple[dict[Buffer, int], int]:
    """A buffer lives from the first moment that mentions it to the last."""
    first, last = lifetimes(moments)
    blocks = [Block(buffer.size, start, last[buffer]) for buffer, start in first.items()]
    placement = place_by_size(blocks) if threaded else None
    if placement is None or placement.size > _CACHE_BYTES:
        placement = place(blocks)
    return dict(zip(first, placement.offsets, strict=True)), placement.size
