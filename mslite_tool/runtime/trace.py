"""The tensors of one run, within a bounded memory."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from mslite_tool import limits
from mslite_tool.graph import Array, Graph, Shape, Value
from mslite_tool.planner.infer import infer_graph
from mslite_tool.runtime.executor import Executor, Options, naming_file
from mslite_tool.runtime.work import Work

_WINDOWS_KEPT = 2  # so that a reader can look across the edge of one
_WINDOWS_IN_BUDGET = 8  # two sides keep two each, and the rest is room for the runs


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

    def __getitem__(self, name: str) -> Array:
        return self._values[name]

    def __contains__(self, name: object) -> bool:
        return name in self._shapes

    def __iter__(self) -> Iterator[str]:
        return iter(self._shapes)

    def __len__(self) -> int:
        return len(self._shapes)


class Trace(Tensors):
    """Tensors that are too large to hold together are computed again when asked for, a window of neighbours a run.

    `run` gives the tensors that it is asked for.
    """

    def __init__(
        self,
        graph: Graph,
        feeds: Mapping[str, Value],
        names: Iterable[str],
        run: Callable[[Sequence[str]], Mapping[str, Value]],
    ) -> None:
        names = list(dict.fromkeys(names))
        with naming_file(graph):
            known = infer_graph(graph, feeds)
        inner = (name for name in names if name in known and name not in feeds and name not in graph.outputs)
        sizes = {name: known[name].nbytes for name in inner if known[name].dtype.kind not in "OUSc"}
        self._windows = _windows(graph, sizes, limits.TRACE_BYTES.value // _WINDOWS_IN_BUDGET)
        self._run, self._lock, self._recent = run, threading.Lock(), list[dict[str, Array]]()
        held = [name for name in names if name not in self._windows and name not in feeds]
        super().__init__(arrays({**feeds, **run(held)}))
        shapes = self._shapes | {name: known[name].shape for name in self._windows}
        self._shapes = {name: shapes[name] for name in names if name in shapes}

    def __getitem__(self, name: str) -> Array:
        if name in self._values:
            return self._values[name]
        wanted = self._windows[name]
        with self._lock:
            if (window := next((each for each in self._recent if name in each), None)) is None:
                del self._recent[: 1 - _WINDOWS_KEPT]
                # Copies, or they would hold on to the whole memory of the run.
                window = {key: value.copy("K") for key, value in arrays(self._run(wanted)).items()}
                self._recent.append(window)
            return window[name]


def _windows(graph: Graph, sizes: Mapping[str, int], room: int) -> dict[str, list[str]]:
    """For each tensor, those to compute with it; nothing if all fit at once. A window has its layers' inputs too."""
    if sum(sizes.values()) <= _WINDOWS_KEPT * room:
        return {}
    windows: dict[str, list[str]] = {}
    window, used = list[str](), 0
    for name, size in sizes.items():
        if window and used + size > room:
            window, used = [], 0
        reads = graph.producers[name].reads if name in graph.producers else ()
        window += (each for each in (*reads, name) if each in sizes and each not in window)
        windows[name], used = window, used + size
    return windows


def run_unfused(graph: Graph, feeds: Mapping[str, Value], names: Iterable[str], work: Work) -> dict[str, Value]:
    return Executor(graph, names, Options(work.threads, fuse=False, once=True)).run(feeds, work.cancel)


def trace(graph: Graph, feeds: Mapping[str, Value], work: Work) -> Trace:
    """The inputs and every layer's tensors, from our own executor."""
    names = (*graph.inputs, *graph.layer_outputs, *graph.outputs)
    return Trace(graph, feeds, names, lambda wanted: run_unfused(graph, feeds, wanted, work))
