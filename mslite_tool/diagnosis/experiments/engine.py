"""Run a graph many times with small changes, doing only the work that each change calls for."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from mslite_tool.graph import Array, Graph, Layer, Node, Value
from mslite_tool.graph.rewrite import NodeRule, rewrite_nodes
from mslite_tool.runtime.arena import Arenas
from mslite_tool.runtime.executor import Executor, Options
from mslite_tool.runtime.work import Work

_STAGE_LAYERS = 4  # Without taps, a stage has this many layers. It is short because an edit replans its whole stage.


@dataclass(frozen=True, eq=False)
class Edit:
    """A change to some nodes of the model, to some of its tensors, to what it is fed, or to its result."""

    nodes: frozenset[Node] = frozenset()
    rule: NodeRule | None = None
    inputs: Mapping[str, Array] = field(default_factory=dict)  # real values
    after: Callable[[Array], Array] | None = None
    taps: Mapping[str, Callable[[Array], Array]] = field(default_factory=dict)  # what is done to each such tensor
    is_reused: bool = False  # it serves many runs, so its plans are kept

    def applied(self, graph: Graph) -> Graph:
        if (rule := self.rule) is None:
            return graph
        return rewrite_nodes(graph, lambda node, draft: rule(node, draft) if node in self.nodes else [node])


class Engine:
    """Planning costs more than running, so the graph is cut into stages that keep their plans.

    A stage ends at each of `taps`, the tensors that edits may change with no new plan. It ends at none that is `bulky`,
    since what passes between stages is kept. `form` gives a stage, once it is edited, the form in which it is run:
    another arithmetic, real activations or unrounded weights.
    """

    def __init__(
        self,
        graph: Graph,
        form: Callable[[Graph], Graph],
        options: Options,
        work: Work,
        taps: Collection[str] = (),
        bulky: Collection[str] = (),
    ) -> None:
        self._graph, self._form, self._work = graph, form, work
        self._options = replace(options, arenas=Arenas(is_shared=True))
        groups = _groups(graph, taps, bulky)
        self.stages = stages_of(graph, groups, {*graph.outputs, *taps})
        # Beyond the last edit, the many short stages between taps run as a few long ones, which is far faster.
        size = math.isqrt(len(groups)) + 1
        starts = range(0, len(groups), size) if taps else range(0)
        longer = [[x for group in groups[start : start + size] for x in group] for start in starts]
        merged = stages_of(graph, longer, graph.outputs)
        self._merged = {start: (each, start + size) for start, each in zip(starts, merged, strict=True)}
        self._places: dict[Node | str, list[int]] = {}
        for index, stage in enumerate(self.stages):
            keys: list[Node | str] = [*(node for layer in stage.layers for node in layer.nodes), *stage.outputs]
            for key in keys:
                self._places.setdefault(key, []).append(index)
        self._executors: dict[tuple[Graph, tuple[Edit, ...]], Executor] = {}

    def run(
        self,
        feeds: Mapping[str, Value],
        edits: Sequence[Edit] = (),
        known: Mapping[str, Value] | None = None,
        charge: Callable[[Graph, bool], None] | None = None,
        shows_taps: bool = False,
    ) -> dict[str, Value]:
        """The outputs; and without `known`, or if it `shows_taps`, the tensors between the stages too.

        `known` is an earlier run without edits. Only what the edits and `feeds` change in it is then computed again.
        `charge` is told of each stage that runs, and whether it was planned anew.
        """
        taps = {name: change for edit in edits for name, change in edit.taps.items()}
        values, changed = dict(known or {}), set[str]()

        def take(results: Mapping[str, Value]) -> None:
            for name, value in results.items():
                value = taps[name](np.asarray(value)) if name in taps else value
                if known is None or not _equal(value, known.get(name)):
                    values[name] = value
                    changed.add(name)

        take({name: values[name] for name in self._graph.inputs if name in taps and name in values} | dict(feeds))
        route = list(self._route(edits, shows_taps))
        last_reads = {name: stage for stage, _ in route for name in stage.inputs if name not in self._graph.outputs}
        for stage, own in route:
            self._work.check()
            if known is None or own or not changed.isdisjoint(stage.inputs):
                if charge:
                    charge(stage, bool(own))
                executor = self._executor(stage, own)
                take(executor.run({name: values[name] for name in executor.graph.inputs}))
            else:
                take({name: values[name] for name in stage.outputs if name in taps})
            if known is not None and not shows_taps:
                values |= {name: known.get(name) for name in stage.inputs if last_reads.get(name) is stage}
        return values

    def in_step(
        self, feeds: Sequence[Mapping[str, Value]], edits: Callable[[], Sequence[Edit]], nodes: Collection[Node]
    ) -> Iterator[tuple[Node, list[Value]]]:
        """Runs each stage on all the feeds before the next, and stops to show the results of each of `nodes`.

        The caller may then change the edits of that node, and the run continues with the new ones.
        """
        last_reads = {name: stage for stage in self.stages for name in stage.inputs}
        taps = {name: change for edit in edits() for name, change in edit.taps.items()}

        def tapped(results: Mapping[str, Value]) -> dict[str, Value]:
            return {name: taps[name](np.asarray(x)) if name in taps else x for name, x in results.items()}

        def results(stage: Graph) -> Iterator[dict[str, Value]]:
            held = {node for layer in stage.layers for node in layer.nodes}
            executor = self._executor(stage, tuple(each for each in edits() if not held.isdisjoint(each.nodes)))
            return (executor.run({name: each[name] for name in executor.graph.inputs}) for each in values)

        values = list(map(tapped, feeds))
        for stage in self.stages:
            self._work.check()
            for node in (node for layer in stage.layers for node in layer.nodes if node in nodes):
                yield node, [each[node.outputs[0]] for each in results(replace(stage, outputs=node.outputs[:1]))]
            for own, new in zip(values, results(stage), strict=True):
                own.update(tapped(new))
                for name in (each for each in stage.inputs if last_reads[each] is stage):
                    del own[name]

    def _route(self, edits: Sequence[Edit], shows_taps: bool) -> Iterator[tuple[Graph, tuple[Edit, ...]]]:
        """The stages to go through, each with the edits of its nodes."""
        own: dict[int, dict[Edit, None]] = {}
        for edit in edits:
            for index in (index for node in edit.nodes for index in self._places.get(node, ())):
                own.setdefault(index, {})[edit] = None
        tapped = (index for edit in edits for name in edit.taps for index in self._places.get(name, ()))
        index, last = 0, len(self.stages) if shows_taps else max((*own, *tapped), default=-1)
        while index < len(self.stages):
            if index > last and index in self._merged:
                stage, index = self._merged[index]
                yield stage, ()
            else:
                yield self.stages[index], tuple(own.get(index, ()))
                index += 1

    def _executor(self, stage: Graph, edits: tuple[Edit, ...]) -> Executor:
        if executor := self._executors.get((stage, edits)):
            return executor
        is_kept = all(each.is_reused for each in edits)
        graph = self._form(reduce(lambda graph, edit: edit.applied(graph), edits, stage))
        executor = Executor(graph, options=replace(self._options, once=not is_kept))
        return self._executors.setdefault((stage, edits), executor) if is_kept else executor


def _groups(graph: Graph, taps: Collection[str], bulky: Collection[str]) -> list[list[Layer]]:
    groups = [list[Layer]()]
    for layer in graph.layers:
        if graph.varies(layer) or not set(layer.outputs).isdisjoint(graph.outputs):
            groups[-1].append(layer)
            is_full = len(groups[-1]) >= _STAGE_LAYERS and not any(name in bulky for name in layer.outputs)
            if any(name in taps for name in layer.outputs) if taps else is_full:
                groups.append([])
    return list(filter(None, groups))


def stages_of(graph: Graph, groups: list[list[Layer]], shown: Collection[str]) -> list[Graph]:
    """A graph for each group. Its outputs are the tensors that later stages read, and those among `shown`."""
    stages, wanted = [], set(shown)
    for layers in reversed(groups):
        stages.append(graph.cut(layers, [name for x in layers for name in x.outputs if name in wanted]).trimmed())
        wanted.update(stages[-1].inputs)
    return stages[::-1]


def _equal(a: Value, b: Value) -> bool:
    return a is b or (isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and np.array_equal(a, b))
