"""Rerun a span many times with small changes, doing only the work that each change calls for."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mslite_tool.diagnosis.comparison import Trial
from mslite_tool.diagnosis.explain.hints import Edit
from mslite_tool.errors import Error
from mslite_tool.graph import Array, Graph, Layer, Node, Value
from mslite_tool.ops import Trait, has
from mslite_tool.runtime.executor import Executor, Options
from mslite_tool.runtime.survey import Cost
from mslite_tool.runtime.work import Work

_STAGE_LAYERS = 4
# Work is counted in multiply-adds, so that the same experiments are made on a slow machine as on a fast one. These
# are the costs of running and of planning in that unit, from timings of our executor.
_RUN_PER_BYTE, _RUN_PER_LAYER = 5, 1e6
_SELECT_PER_BYTE = 5000  # suppression goes over all the candidates for each box that it keeps
_PLAN_PER_BYTE, _PLAN_PER_LAYER = 20, 2e7
SECOND = 4e10  # on one core of a recent laptop


@dataclass
class Budget:
    left: float

    @property
    def is_spent(self) -> bool:
        return self.left <= 0


@dataclass(frozen=True)
class _Stage:
    graph: Graph
    executor: Executor
    nodes: frozenset[Node]
    running: float
    planning: float


class Replay:
    """Planning costs more than running, so the span is cut into stages that keep their plans and their results.

    `prepare` gives a stage of `graph` the form that `trial` has: another arithmetic, or real activations.
    """

    def __init__(
        self,
        graph: Graph,
        costs: Mapping[Layer, Cost],
        trial: Trial,
        prepare: Callable[[Graph], Graph],
        work: Work,
    ) -> None:
        self._tensor, self._prepare, self._work = trial.graph.tensors[trial.tensor], prepare, work
        self._values: dict[str, Value] = dict(trial.feeds)
        self._stages = []
        for part in _cut_in_stages(
            graph,
            [
                layer
                for layer in graph.layers
                if not graph.is_constant(layer.outputs[0]) or trial.tensor in layer.outputs
            ],
        ):
            own = [costs[layer] for layer in part.layers]
            stage = _Stage(
                part,
                self._executor(part),
                frozenset(node for layer in part.layers for node in layer.nodes),
                running=sum(_running(layer, costs[layer]) for layer in part.layers),
                planning=sum(_PLAN_PER_BYTE * cost.bytes + _PLAN_PER_LAYER for cost in own),
            )
            self._stages.append(stage)
            self._values |= self._run(stage.executor, self._values)

    @property
    def setting_up(self) -> float:
        """The work that it has taken."""
        return sum(stage.planning + stage.running for stage in self._stages)

    def result(self, edit: Edit, feeds: Mapping[str, Value], budget: Budget) -> Array | None:
        """The real values of the span's tensor with the edit's nodes and these feeds; None if that is impossible."""
        changed = dict(feeds)
        try:
            for stage in self._stages:
                executor = stage.executor
                if not stage.nodes.isdisjoint(edit.nodes):
                    executor = self._executor(edit.applied(stage.graph), once=True)
                    budget.left -= stage.planning
                elif changed.keys().isdisjoint(stage.graph.inputs):
                    continue
                budget.left -= stage.running
                results = self._run(executor, self._values | changed)
                changed |= {name: value for name, value in results.items() if not _equal(value, self._values[name])}
        except Error:
            return None
        old = self._values[self._tensor.name]
        new = changed.get(self._tensor.name, old)
        is_alike = isinstance(old, np.ndarray) and isinstance(new, np.ndarray) and old.shape == new.shape
        return self._tensor.real(np.asarray(new)) if is_alike else None

    def _executor(self, graph: Graph, once: bool = False) -> Executor:
        return Executor(self._prepare(graph), options=Options(self._work.threads, fuse=False, once=once))

    def _run(self, executor: Executor, values: Mapping[str, Value]) -> dict[str, Value]:
        self._work.report("testing explanations", 0, 0)
        return executor.run({name: values[name] for name in executor.graph.inputs})


def _running(layer: Layer, cost: Cost) -> float:
    selects = any(has(node, Trait.SELECTS) for node in layer.nodes)
    return cost.macs + (_SELECT_PER_BYTE if selects else _RUN_PER_BYTE) * cost.bytes + _RUN_PER_LAYER


def _cut_in_stages(graph: Graph, span: Sequence[Layer]) -> list[Graph]:
    stages, wanted = [], set(graph.outputs)
    for start in reversed(range(0, len(span), _STAGE_LAYERS)):
        layers = span[start : start + _STAGE_LAYERS]
        stages.append(graph.cut(layers, [name for x in layers for name in x.outputs if name in wanted]).trimmed())
        wanted.update(stages[-1].inputs)
    return stages[::-1]


def _equal(a: Value, b: Value) -> bool:
    return isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and np.array_equal(a, b)
