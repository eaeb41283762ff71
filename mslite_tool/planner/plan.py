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
from mslite_tool.ops import Operand
from mslite_tool.planner.keeping import Keeper
from mslite_tool.planner.lowering import Call, Calls, lower
from mslite_tool.planner.outline import Outline
from mslite_tool.planner.placement import Layout
from mslite_tool.planner.resizing import Operands
from mslite_tool.planner.schedule import Schedule
from mslite_tool.planner.stage import find_stage
from mslite_tool.planner.template import Template
from mslite_tool.planner.view import View, memory_order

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
    layout: Layout
    runs_once: bool
    kept: Keeper

    def suits(self, values: Mapping[str, Value]) -> bool:
        for name, shape, dtype in self.signature:
            value = values[name]
            if not isinstance(value, np.ndarray) or value.shape != shape or value.dtype != dtype:
                return False
        return not self.guards or all(np.array_equal(np.asarray(values[n]), v) for n, v in self.guards.items())


@dataclass
class _Draft:
    outline: Outline
    latest: tuple[Template, Layout] | None = None  # once it has met a second shape


class StagePlanner:
    """Plans from node `start` on, as far as the types of the values settle things.

    New shapes reuse an earlier outline where it holds, and then its calls too.
    """

    def __init__(self, schedule: Schedule, start: int, threads: int, fused: bool, runs_once: bool) -> None:
        try:
            kernels_cy.isa()
        except ValueError as error:
            raise InputError(str(error)) from None
        self._schedule, self._start = schedule, start
        self._threads, self._fused, self._runs_once = threads, fused, runs_once
        self._drafts: tuple[_Draft, ...] = ()
        self._unsteady: frozenset[str] = frozenset()

    def plan(self, values: Mapping[str, Value]) -> Plan | None:
        """None if the first node has to run on its reference."""
        for draft in self._drafts:
            if (operands := draft.outline.resizer.operands(values)) is not None:
                if draft.outline.holds_for(operands):
                    return self._from_template(draft, operands, values) or self._as_template(draft, operands, values)
                self._unsteady = self._unsteady.union(draft.outline.unsteady(operands))
        stage = find_stage(self._schedule, self._start, values)
        if stage.end == self._start:
            return None
        outline = Outline(self._schedule, stage, self._fused, self._unsteady)
        self._drafts = (_Draft(outline), *self._drafts[: _OUTLINES_KEPT - 1])
        calls = self._calls(outline, values)
        for unit in outline.units:
            lower(calls, unit, stage.operands, self._schedule.graph.tensors)
        return self._finished(outline, stage.operands, calls)

    def _as_template(self, draft: _Draft, known: Operands, values: Mapping[str, Value]) -> Plan:
        template = Template(draft.outline, known, calls := self._calls(draft.outline, values), self._schedule.graph)
        draft.latest = template, (plan := self._finished(draft.outline, known, calls)).layout
        return plan

    def _from_template(self, draft: _Draft, known: Operands, values: Mapping[str, Value]) -> Plan | None:
        if (latest := draft.latest) is None:
            return None
        (template, earlier), calls = latest, self._calls(draft.outline, values)
        if (sizes := template.fill(calls, known)) is None or (layout := earlier.resized(sizes)) is None:
            return None
        draft.latest = template, layout
        return self._finished(draft.outline, known, calls, layout) if layout.size <= limits.ARENA_BYTES.value else None

    def _calls(self, outline: Outline, values: Mapping[str, Value]) -> Calls:
        calls, stage = Calls(self._threads, may_round_differently=self._fused, runs_once=self._runs_once), outline.stage
        calls.views.update({name: _input_view(values[name]) for name in stage.inputs if name not in stage.guards})
        return calls

    def _finished(
        self, outline: Outline, known: Mapping[str, Operand], calls: Calls, layout: Layout | None = None
    ) -> Plan:
        stage, recorded = outline.stage, tuple(calls.recorded)
        inputs = {name: calls.views[name] for name in stage.inputs if name not in stage.guards}
        outputs = {name: calls.views[name] for name in outline.wanted if stage.operands[name].data is None}
        folded = {n: np.broadcast_to(known[n].value, known[n].shape) for n in outline.wanted if n not in outputs}
        if layout is None:
            moments = [inputs.values(), *[call.args for call in recorded], outputs.values()]
            layout = Layout.of(moments, threaded=self._fused and self._threads > 1)
        limits.ARENA_BYTES.check(layout.size, "holding the tensors")
        signature = tuple((name, known[name].shape, known[name].dtype) for name in stage.inputs)
        guards = {name: known[name].value for name in stage.guards}
        return Plan(
            stage.end, signature, guards, inputs, recorded, outputs, folded, layout, self._runs_once, calls.kept
        )


def _input_view(value: Value) -> View:
    """In the array's own memory order, so that feeding a layer another's result is a plain copy."""
    array = np.asarray(value)
    return View.empty(array.dtype, array.shape, None if array.flags.c_contiguous else memory_order(array.strides))
