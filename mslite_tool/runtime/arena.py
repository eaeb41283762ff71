"""The plans of one stage, bound to memory that they share."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping
from itertools import repeat

import numpy as np

from kernels_cy.runner import Runner
from kernels_cy.step import Step
from kernels_cy.view import placed
from kernels_cy.winograd import NotFinite
from mslite_tool.errors import BAD_DATA, Error, blaming
from mslite_tool.graph import Array, Value
from mslite_tool.memory import aligned_bytes, brief_bytes, without_collections
from mslite_tool.planner.plan import Plan, StagePlanner

_WORTH_LENDING = 1 << 20  # bytes of results; fewer are copied in less time than a new arena takes
_PLANS_KEPT = 64  # enough for the lengths of a data set's sentences
_CALLS_KEPT = 16_000  # of all those plans together, which then hold about 40 MB
_SMALL_ARENA = 16 << 20  # a larger one is given up when the shapes have shrunk


class _Binding:
    @without_collections()
    def __init__(self, plan: Plan, memory: Array, threads: int, earlier: _Binding | None) -> None:
        """It takes over the steps of the calls that an `earlier` one in this memory has too."""
        self._layout, self._calls, offsets = plan.layout, plan.calls, plan.layout.offsets
        self.inputs = list(zip(plan.inputs, placed(plan.inputs.values(), memory, offsets), strict=True))
        self.outputs = list(zip(plan.outputs, placed(plan.outputs.values(), memory, offsets), strict=True))
        self._steps: list[Step] = []
        is_alike = earlier is not None and earlier._layout is plan.layout
        made = zip(earlier._calls, earlier._steps, strict=True) if earlier and is_alike else repeat((None, None))
        try:
            for call, (old, step) in zip(plan.calls, made, strict=False):
                self._steps.append(step if step and call is old else call.kernel(*placed(call.args, memory, offsets)))
        except (Error, *BAD_DATA):
            with blaming(call.layers[0].label):
                raise
        self.runner = Runner(self._steps, threads)


class _Arena:
    def __init__(self, memory: Array) -> None:
        self.memory = memory
        self.bindings: weakref.WeakKeyDictionary[BoundPlan, _Binding] = weakref.WeakKeyDictionary()
        self.latest: Callable[[], _Binding | None] = lambda: None


class Arenas:
    """Each run has one to itself. If they are shared among the parts of a model, one only grows, and is not lent."""

    def __init__(self, is_shared: bool = False) -> None:
        self.is_shared = is_shared
        self.spare: list[_Arena] = []
        self.lent: dict[int, _Arena] = {}

    def take(self, plan: Plan) -> _Arena:
        size = plan.layout.size
        try:
            arena = self.spare.pop()
        except IndexError:
            pass
        else:
            if size <= len(arena.memory) and (self.is_shared or len(arena.memory) <= max(4 * size, _SMALL_ARENA)):
                return arena
            del arena  # before the new one is made
        return _Arena((brief_bytes if plan.runs_once else aligned_bytes)(size))

    def lend(self, arena: _Arena) -> Array:
        """Its memory, read-only. The arena is used again only when the last view of that is gone."""
        loan = np.frombuffer(arena.memory.data.toreadonly(), np.uint8)
        self.lent[id(arena)] = arena
        weakref.finalize(loan, _take_back, weakref.ref(self), id(arena))
        return loan


def _take_back(owner: weakref.ref[Arenas], key: int) -> None:
    """The reference is weak so that results which outlive their model do not keep its packed weights."""
    if arenas := owner():
        arena = arenas.lent.pop(key)
        if not arenas.spare:
            arenas.spare.append(arena)


class BoundPlan:
    """Results are copied out of the arena, unless they fill much of it, as a trace's do."""

    def __init__(self, plan: Plan, arenas: Arenas, threads: int) -> None:
        self.plan = plan
        self.reads = tuple(name for name, _, _ in plan.signature)
        self._arenas, self._threads = arenas, threads
        buffers = {view.buffer for view in plan.outputs.values() if not view.is_constant}
        kept = sum(plan.layout.blocks[each].size for each in buffers)
        size = plan.layout.size
        is_worth = size < max(_WORTH_LENDING, 4 * kept) if plan.runs_once else kept > max(_WORTH_LENDING, 0.75 * size)
        self._lends = is_worth and not arenas.is_shared

    def run(
        self, values: Mapping[str, Value], poll: Callable[[], None] | None = None, clock: Array | None = None
    ) -> dict[str, Value]:
        """The plan's outputs. `clock` gets the time before each step, and after the last."""
        plan, arena = self.plan, self._arenas.take(self.plan)
        if (binding := arena.bindings.get(self)) is None:
            binding = arena.bindings[self] = _Binding(plan, arena.memory, self._threads, arena.latest())
            arena.latest = weakref.ref(binding)
        for name, array in binding.inputs:
            array[...] = values[name]
        try:
            binding.runner.run(clock is not None, poll)
        except NotFinite:
            self._arenas.spare.append(arena)
            raise
        except (Error, *BAD_DATA):
            with blaming(plan.calls[binding.runner.position].layers[0].label):
                raise
        if clock is not None:
            clock[:] = binding.runner.times
        if self._lends:
            arrays = placed(plan.outputs.values(), self._arenas.lend(arena), plan.layout.offsets)
            return dict(zip(plan.outputs, arrays, strict=True))
        outputs: dict[str, Value] = {}
        for name, array in binding.outputs:
            outputs[name] = array.copy("K")
        self._arenas.spare.append(arena)
        return outputs


class BoundPlans:
    """The plans that one stage has needed lately, the newest first."""

    def __init__(self, planner: StagePlanner, threads: int, arenas: Arenas) -> None:
        self._planner, self._threads, self._arenas = planner, threads, arenas
        self._known: tuple[BoundPlan, ...] = ()

    def known(self, values: Mapping[str, Value]) -> BoundPlan | None:
        for bound in self._known:
            if bound.plan.suits(values):
                return bound
        return None

    @without_collections()
    def new(self, values: Mapping[str, Value]) -> BoundPlan | None:
        if (plan := self._planner.plan(values)) is None:
            return None
        older = max(min(_CALLS_KEPT // (len(plan.calls) + 1), _PLANS_KEPT - 1), 1)
        self._known = (bound := BoundPlan(plan, self._arenas, self._threads), *self._known[:older])
        return bound
