"""The tensors of one run, within a bounded memory."""

from __future__ import annotations

import threading
from collections import ChainMap
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from mslite_tool import limits
from mslite_tool.graph import Array, Graph, Node, Shape, Value
from mslite_tool.graph.rewrite import Draft, rewrite_nodes
from mslite_tool.graph.spans import layers_behind
from mslite_tool.ops import evaluate
from mslite_tool.planner.infer import infer_graph
from mslite_tool.runtime.executor import Executor, Options, naming_file
from mslite_tool.runtime.work import Work

_WINDOWS_IN_BUDGET = 16  # two sides keep two each, and the rest is room for the runs and the checks
_HELD_WHOLE = 4  # windows: so few are computed in one run, and kept
_ROUNDINGS, _FOLDED_AT_MOST = ("coarsen", "shorten", "round_to_half"), 1 << 16  # ops; values of a constant

Run = Callable[[Mapping[str, Value], Sequence[str]], Mapping[str, Value]]


def arrays(values: Mapping[str, Value]) -> dict[str, Array]:
    """Those that hold numbers: lists and strings are not compared."""
    return {name: v for name, v in values.items() if isinstance(v, np.ndarray) and v.dtype.kind not in "OUSc"}


class Tensors(Mapping[str, Array]):
    """Arrays by name, in running order. Looking one up may take a run or a read; asking for its shape does not."""

    def __init__(self, values: Mapping[str, Array]) -> None:
        self._values = values
        self._shapes = {name: value.shape for name, value in values.items()}

    def shape(self, name: str) -> Shape:
        return self._shapes[name]

    def without(self, names: Collection[str]) -> Tensors:
        view = Tensors({})
        view._values, view._shapes = self, {name: each for name, each in self._shapes.items() if name not in names}
        return view

    def but(self, name: str, value: Array) -> Tensors:
        view = Tensors({})
        view._values, view._shapes = ChainMap({name: value}, self), self._shapes | {name: value.shape}  # type: ignore[arg-type]
        return view

    def release(self) -> None:
        """Free what can be computed again."""
        if isinstance(self._values, Tensors):
            self._values.release()

    def __getitem__(self, name: str) -> Array:
        return self._values[name]

    def __contains__(self, name: object) -> bool:
        return name in self._shapes

    def __iter__(self) -> Iterator[str]:
        return iter(self._shapes)

    def __len__(self) -> int:
        return len(self._shapes)


class Reals(Tensors):
    """The real values of a graph's tensors, which are decoded as they are asked for."""

    def __init__(self, graph: Graph, stored: Tensors) -> None:
        self._graph, self._values, self._shapes = graph, stored, stored._shapes

    def __getitem__(self, name: str) -> Array:
        return self._graph.tensors[name].real(self._values[name])


class Trace(Tensors):
    """Tensors that are too large to hold together are computed when asked for, a window of neighbours a run.

    `run` gives the named tensors. If it `resumes`, it also gets those that are still in use, to start from.
    """

    def __init__(self, graph: Graph, feeds: Mapping[str, Value], names: Iterable[str], run: Run, resumes: bool) -> None:
        names = list(dict.fromkeys(names))
        with naming_file(graph):
            known = infer_graph(graph, feeds)
        inner = (name for name in names if name in known and name not in feeds and name not in graph.outputs)
        sizes = {name: known[name].nbytes for name in inner if known[name].dtype.kind not in "OUSc"}
        self._windows = _windows(sizes, limits.TRACE_BYTES.value // _WINDOWS_IN_BUDGET)
        self._places = {name: place for place, window in enumerate(self._windows) for name in window}
        self._last_use = dict(self._places)
        for name, place in self._places.items():
            self._last_use |= dict.fromkeys(graph.producers[name].reads if name in graph.producers else (), place)
        self._feeds, self._run, self._resumes = feeds, run, resumes and not graph.state
        self._is_constant = graph.is_constant if resumes else lambda name: False  # ours are views of the weights
        self._lock, self._recent = threading.Lock(), dict[str, Array]()
        held = [name for name in names if name not in self._places and name not in feeds]
        super().__init__(arrays({**feeds, **run(feeds, held)}))
        shapes = self._shapes | {name: known[name].shape for name in self._places}
        self._shapes = {name: shapes[name] for name in names if name in shapes}

    def release(self) -> None:
        with self._lock:
            self._recent = {}

    def __getitem__(self, name: str) -> Array:
        if name in self._values:
            return self._values[name]
        with self._lock:
            if name not in self._recent:
                self._load(self._places[name])
            return self._recent[name]

    def _load(self, place: int) -> None:
        """The window before stays, for readers that look across the edge, and so does all that is yet to be read."""
        self._recent = {
            name: value
            for name, value in self._recent.items()
            if self._places[name] < place <= self._last_use[name] + 1
        }
        found = self._run({**self._feeds, **self._recent} if self._resumes else self._feeds, self._windows[place])
        # Copies, or they would hold on to the whole memory of the run.
        self._recent |= {x: value if self._is_constant(x) else value.copy("K") for x, value in arrays(found).items()}


def _windows(sizes: Mapping[str, int], room: int) -> list[list[str]]:
    """None if all fit at once."""
    if sum(sizes.values()) <= _HELD_WHOLE * room:
        return []
    windows, used = [list[str]()], 0
    for name, size in sizes.items():
        if used and used + size > room:
            windows.append([])
            used = 0
        windows[-1].append(name)
        used += size
    return windows


def run_unfused(
    graph: Graph, feeds: Mapping[str, Value], names: Iterable[str], work: Work, uses_kernels: bool = True
) -> dict[str, Value]:
    """`feeds` may have inner tensors, which are then not computed again."""
    names = list(names)
    if any(graph.producers.get(name) in graph.positions for name in feeds if name not in graph.inputs):
        graph = graph.cut(layers_behind(graph, names, feeds.__contains__), names)
        feeds = {name: feeds[name] for name in graph.inputs}
    options = Options(work.threads, False, uses_kernels, once=True)
    return Executor(_rounding_as_it_runs(graph), names, options).run(feeds, work.cancel)


def _rounding_as_it_runs(graph: Graph) -> Graph:
    """Large weights that an experiment rounds are then made one at a time, and are not all held as constants."""

    def is_large_rounding(node: Node) -> bool:
        data = graph.tensors[node.inputs[0]].data if node.op in _ROUNDINGS else None
        return data is not None and data.size > _FOLDED_AT_MOST

    def rule(node: Node, _: Draft) -> list[Node]:
        def change(x: Array) -> Value:
            return evaluate(node, [x], graph.tensors)[0]

        return [Node("when_run", node.inputs, node.outputs, {"change": change}) if is_large_rounding(node) else node]

    has_any = any(is_large_rounding(node) for layer in graph.layers for node in layer.nodes)
    return rewrite_nodes(graph, rule) if has_any else graph


def trace(graph: Graph, feeds: Mapping[str, Value], work: Work) -> Trace:
    """The inputs and every layer's tensors, from our own executor."""
    names = (*graph.inputs, *graph.layer_outputs, *graph.outputs)
    graph = _rounding_as_it_runs(graph)
    return Trace(graph, feeds, names, partial(run_unfused, graph, work=work), resumes=True)
