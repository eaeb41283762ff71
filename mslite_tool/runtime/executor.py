"""Runs a graph, yielding the tensors that are observed."""

from __future__ import annotations

import shlex
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from kernels_cy.winograd import NotFinite
from mslite_tool.errors import Cancelled, Error, UnsupportedError, blaming
from mslite_tool.graph import Format, Graph, Layer, Node, Value
from mslite_tool.ops import evaluate
from mslite_tool.planner.plan import StagePlanner
from mslite_tool.planner.schedule import Schedule, schedule
from mslite_tool.planner.stage import cannot_be_planned
from mslite_tool.runtime.arena import Arenas, BoundPlan, BoundPlans
from mslite_tool.runtime.profile import Profile
from mslite_tool.runtime.timeline import Timeline
from mslite_tool.text import printable


@dataclass(frozen=True)
class Options:
    threads: int = 1
    fuse: bool = True  # False keeps layers apart, and uses no algorithm that rounds differently
    kernels: bool = True  # False runs every op on its NumPy reference
    once: bool = False  # True packs weights as it goes: quicker and smaller for one run, slower for many
    arenas: Arenas | None = None  # for executors that take turns, so that each need not keep memory of its own


class _Run:
    """What one run gathers, across its stages and bodies."""

    def __init__(self, cancel: threading.Event | None, timeline: Timeline | None = None) -> None:
        self.cancel = cancel
        self.inner: dict[str, Value] = {}  # observed tensors of bodies
        self.timeline = timeline
        self.plans: set[BoundPlan] = set()
        self.graphs: set[Graph] = set()
        self.used_references = False

    def poll(self) -> None:
        if self.cancel and self.cancel.is_set():
            raise Cancelled


class Executor:
    """Plans on the first run, and adapts the plan to each new set of input shapes. Safe to share between threads.

    `observe` names the tensors to return, by default the graph's outputs. One inside a body has
    its last value, and is absent if the body did not run. Fusion never swallows an observed tensor.
    Feeds must have the graph's own dtypes; `runtime.feeds.check_feeds` sees to that.
    """

    def __init__(self, graph: Graph, observe: Iterable[str] | None = None, options: Options | None = None) -> None:
        self.graph = graph
        if stuck := [layer for layer in graph.walk() if layer.unsupported]:
            lines = "".join(f"\n  {layer.label}: {layer.unsupported}" for layer in stuck)
            with naming_file(graph):
                raise UnsupportedError(
                    f"{len(stuck)} layer{'s' * (len(stuck) > 1)} cannot run:{lines}{_way_round(graph)}"
                )
        self.observe = tuple(graph.outputs if observe is None else observe)
        self.options = options or Options()
        self._observed = frozenset(self.observe)
        self._whole: BoundPlan | None = None
        self._schedules: dict[Graph, Schedule] = {}
        self._plans: dict[tuple[Graph, int], BoundPlans] = {}

    def run(self, feeds: Mapping[str, Value], cancel: threading.Event | None = None) -> dict[str, Value]:
        """The observed values, safe to keep. They may be read-only, and in any memory order."""
        if cancel is None and (found := self.rerun(feeds)) is not None:
            return found
        try:
            return self._execute(feeds, _Run(cancel))
        except NotFinite:
            return self._unfused.run(feeds, cancel)

    def rerun(self, feeds: Mapping[str, Any]) -> dict[str, Value] | None:
        """`run` without the bookkeeping, if the feeds are typed like the last ones and one plan does it all."""
        bound = self._whole
        if bound is None or feeds.keys() != bound.plan.inputs.keys() or not bound.plan.suits(feeds):
            return None
        try:
            found = bound.run(feeds)
            return found if len(found) == 1 else {name: found[name] for name in self.observe}
        except NotFinite:
            return self._unfused.run(feeds)
        except Error:
            with naming_file(self.graph):
                raise

    def profile(self, feeds: Mapping[str, Value], cancel: threading.Event | None = None) -> Profile:
        """Run once, timing each step."""
        try:
            values = self._execute(feeds, run := _Run(cancel, timeline := Timeline()))
        except NotFinite:
            return self._unfused.profile(feeds, cancel)
        seconds, steps = timeline.now(), tuple(timeline.steps())
        timed = {layer for step in steps for layer in step.layers}
        folded = frozenset(layer for graph in run.graphs for layer in graph.layers if layer not in timed)
        return Profile(values, steps, folded, sum(bound.plan.layout.size for bound in run.plans), seconds)

    @cached_property
    def _unfused(self) -> Executor:
        """For runs in which NaN or Inf reaches a Winograd step, which would spread it too far."""
        return Executor(self.graph, self.observe, replace(self.options, fuse=False))

    def _execute(self, feeds: Mapping[str, Value], run: _Run) -> dict[str, Value]:
        try:
            values = self._run_graph(self.graph, feeds, run)
        except Error:
            with naming_file(self.graph):
                raise
        values.update(run.inner)
        found = {name: values[name] for name in self.observe if name in values}
        if len(run.plans) == 1 and not run.used_references:
            (bound,) = run.plans
            if bound.plan.outputs.keys() == self._observed and bound.plan.inputs.keys() == feeds.keys():
                self._whole = bound
        if run.used_references or not self._observed.isdisjoint(feeds):
            found = {name: _detached(value, feeds.values()) for name, value in found.items()}
        return found

    def _run_graph(self, graph: Graph, feeds: Mapping[str, Value], run: _Run) -> dict[str, Value]:
        todo = self._schedules.get(graph) or self._schedule(graph)
        values, position = {**todo.constants, **feeds}, 0
        run.graphs.add(graph)
        while position < len(todo.nodes):
            run.poll()
            if bound := self.options.kernels and self._plan(todo, position, values):
                self._run_plan(bound, values, run)
                read, position = bound.reads, bound.plan.end
            else:
                layer, node = todo.nodes[position]
                self._run_reference(layer, node, values, run)
                read, position = node.inputs, position + 1
            for name in read:
                if not todo.outlives(name, position):
                    values.pop(name, None)
        return values

    def _schedule(self, graph: Graph) -> Schedule:
        returned = () if graph is self.graph else graph.outputs
        return self._schedules.setdefault(graph, schedule(graph, self._observed, frozenset(returned)))

    def _plan(self, todo: Schedule, position: int, values: Mapping[str, Value]) -> BoundPlan | None:
        plans = self._plans.get(key := (todo.graph, position))
        if plans and (bound := plans.known(values)):
            return bound
        if cannot_be_planned(todo.nodes[position][1], values, todo):
            return None
        if plans is None:
            runs_once = self.options.once and todo.graph is self.graph  # a body may run many times
            planner = StagePlanner(todo, position, self.options.threads, self.options.fuse, runs_once)
            arenas = self.options.arenas or Arenas()
            plans = self._plans.setdefault(key, BoundPlans(planner, self.options.threads, arenas))
        return plans.new(values)

    def _run_plan(self, bound: BoundPlan, values: dict[str, Value], run: _Run) -> None:
        run.plans.add(bound)
        if timeline := run.timeline:
            clock, start = np.empty(len(bound.plan.calls) + 1), timeline.now()
            values |= bound.run(values, run.poll, clock)
            timeline.add_plan(bound.plan, start, clock)
        else:
            values |= bound.run(values, run.poll)
        values |= bound.plan.folded

    def _run_reference(self, layer: Layer, node: Node, values: dict[str, Value], run: _Run) -> None:
        run.used_references = True
        before = run.timeline and (run.timeline.now(), run.timeline.in_steps)
        bodies = {key: self._callable(attr, run) for key, attr in node.attrs.items()} if node.bodies else None
        with blaming(layer.label):
            results = evaluate(node, [values.get(name) for name in node.inputs], self.graph.tensors, bodies)
        values.update(zip(node.outputs, results, strict=True))
        if run.timeline and before:
            run.timeline.add_reference(layer, node, *before)

    def _callable(self, attr: Any, run: _Run) -> Any:
        """The attribute with each graph in it turned into a function."""
        if isinstance(attr, tuple) and any(isinstance(item, Graph) for item in attr):
            return tuple(self._callable(item, run) for item in attr)
        return self._body(attr, run) if isinstance(attr, Graph) else attr

    def _body(self, graph: Graph, run: _Run) -> Callable[..., list[Value]]:
        def call(*arguments: Value) -> list[Value]:
            run.poll()
            if len(arguments) != len(graph.inputs):
                raise ValueError(f"its body takes {len(graph.inputs)} values, not {len(arguments)}")
            values = self._run_graph(graph, dict(zip(graph.inputs, arguments, strict=True)), run)
            run.inner.update((name, value) for name, value in values.items() if name in self._observed)
            return [values[name] for name in graph.outputs]

        return call


def naming_file(graph: Graph) -> AbstractContextManager[None]:
    """Start the message of any failure with the model's path."""
    return blaming(str(graph.path)) if graph.path else nullcontext()


def _way_round(graph: Graph) -> str:
    """How to examine a model that only its own runtime can run."""
    runtime = {Format.ONNX: "onnxruntime", Format.TFLITE: "litert"}.get(graph.format)
    if not (runtime and graph.path):
        return ""
    model = printable(shlex.quote(str(graph.path)))
    return (
        "\nIf its own runtime runs it, save the tensors from there, and compare the model's source with them:"
        f"\n  mslite-tool run {model} --runtime {runtime} --input INPUTS --all-layers --output dump.npz"
        "\n  mslite-tool calibration-diff SOURCE dump.npz --input INPUTS"
    )


def _detached(value: Value, feeds: Iterable[Value]) -> Value:
    """A reference may return a view of its input, which the caller is free to overwrite."""
    if isinstance(value, list):
        return [item.copy() if isinstance(item, np.ndarray) else item for item in value]
    arrays = (feed for feed in feeds if isinstance(feed, np.ndarray))
    return (
        value.copy() if isinstance(value, np.ndarray) and any(np.may_share_memory(value, x) for x in arrays) else value
    )
