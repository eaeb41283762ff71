"""A plan bound to memory, and the spare bindings that let threads share it."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping

import numpy as np

from kernels_cy.runner import Runner
from kernels_cy.winograd import NotFinite
from mslite_tool.errors import BAD_DATA, Error, blaming
from mslite_tool.graph import Array, Value
from mslite_tool.memory import aligned_bytes, brief_bytes
from mslite_tool.planner.plan import Plan

_WORTH_LENDING = 1 << 20  # bytes of results; fewer are copied in less time than a new arena takes


class _Arena:
    def __init__(self, plan: Plan, threads: int) -> None:
        self.memory = (brief_bytes if plan.runs_once else aligned_bytes)(plan.arena_bytes)
        self.inputs = [(name, plan.array(view, self.memory)) for name, view in plan.inputs.items()]
        self.outputs = [(name, plan.array(view, self.memory)) for name, view in plan.outputs.items()]
        steps = []
        for call in plan.calls:
            with blaming(call.layers[0].label):
                steps.append(call.step(lambda view: plan.array(view, self.memory)))
        self.runner = Runner(steps, threads)


class BoundPlan:
    """Each run has an arena to itself.

    Results are copied out of it, unless it runs once or they fill most of it, as a trace's do. Then they are views,
    and the arena is used again only when the last of them is gone.
    """

    def __init__(self, plan: Plan, threads: int) -> None:
        self.plan = plan
        self.reads = tuple(name for name, _, _ in plan.signature)
        self._threads = threads
        self._spare: list[_Arena] = []
        self._lent: dict[int, _Arena] = {}
        kept = sum(buffer.size for buffer in {view.buffer for view in plan.outputs.values() if not view.is_constant})
        self._lends = plan.runs_once or kept > max(_WORTH_LENDING, 0.75 * plan.arena_bytes)

    def free_arenas(self) -> None:
        """The next run makes a new one."""
        self._spare.clear()

    def run(
        self, values: Mapping[str, Value], poll: Callable[[], None] | None = None, clock: Array | None = None
    ) -> dict[str, Value]:
        """The plan's outputs. `clock` gets the time before each step, and after the last."""
        try:
            arena = self._spare.pop()
        except IndexError:
            arena = _Arena(self.plan, self._threads)
        for name, array in arena.inputs:
            array[...] = values[name]
        try:
            arena.runner.run(clock is not None, poll)
        except NotFinite:
            self._spare.append(arena)
            raise
        except (Error, *BAD_DATA):
            with blaming(self.plan.calls[arena.runner.position].layers[0].label):
                raise
        if clock is not None:
            clock[:] = arena.runner.times
        if self._lends:
            loan = np.frombuffer(arena.memory.data.toreadonly(), np.uint8)
            self._lent[id(arena)] = arena
            weakref.finalize(loan, _take_back, weakref.ref(self), id(arena))
            return {name: self.plan.array(view, loan) for name, view in self.plan.outputs.items()}
        outputs: dict[str, Value] = {}
        for name, array in arena.outputs:
            outputs[name] = array.copy("K")
        self._spare.append(arena)
        return outputs


def _take_back(owner: weakref.ref[BoundPlan], key: int) -> None:
    """The reference is weak so that results which outlive their model do not keep its packed weights."""
    if bound := owner():
        arena = bound._lent.pop(key)
        if not bound._spare:
            bound._spare.append(arena)
