"""The kinds of reference: stored tensors, another model, or the same model on another runtime."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from mslite_tool import limits
from mslite_tool.errors import InputError, blaming
from mslite_tool.graph import Array, Graph, Value
from mslite_tool.importers import is_model, read_model
from mslite_tool.runtime.executor import Executor, Options
from mslite_tool.runtime.peers import PEERS, PeerOptions, open_peer
from mslite_tool.runtime.trace_store import TraceStore
from mslite_tool.tensorio.fitting import fit
from mslite_tool.tensorio.reading import read_tensors
from mslite_tool.tensorio.tensor_set import Entry, TensorSet


@dataclass(frozen=True)
class Dump:
    """A reference's tensors for one input, as stored and in their own order."""

    values: Mapping[str, Array]
    graph: Graph | None = None  # the model that names and types them
    same_model: bool = False
    entries: Mapping[str, Entry] = field(default_factory=dict)  # what files say about them
    fused_outputs: Mapping[str, Array] = field(default_factory=dict)  # from a run that exposed nothing else

    def real(self, name: str) -> Array:
        return self.graph.tensors[name].real(self.values[name]) if self.graph else self.values[name]


class Reference(ABC):
    label: str
    files: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()
    inputs: TensorSet | None = None  # tensors that may be the model's inputs
    is_fixed = False  # it holds the result of one input, and cannot compute that of another

    def read_ahead(self) -> None:  # noqa: B027  (most references have nothing to read)
        """Start on what `dump` will need, while the caller loads and runs its model."""

    @abstractmethod
    def dump(self, graph: Graph, ours: Mapping[str, Array], threads: int, cancel: threading.Event | None) -> Dump:
        """`ours` has the inputs and the layers' tensors of `graph`."""


def open_reference(source: str, *, default_kernels: bool = False) -> Reference:
    """`source` names a runtime or a path. `default_kernels` spares LiteRT its reference kernels."""
    if source in PEERS:
        return _Runtime(source, default_kernels)
    path = Path(source)
    return _OtherModel(path) if not path.is_dir() and is_model(path) else _Files(path)


def arrays(values: Mapping[str, Value]) -> dict[str, Array]:
    """Those that hold numbers: lists and strings are not compared."""
    return {name: v for name, v in values.items() if isinstance(v, np.ndarray) and v.dtype.kind not in "OUSc"}


def trace(
    graph: Graph, feeds: Mapping[str, Value], threads: int, cancel: threading.Event | None = None
) -> dict[str, Array]:
    """The inputs and every layer's tensors, in running order."""
    names = dict.fromkeys((*graph.layer_outputs, *graph.outputs))
    values = Executor(graph, names, Options(threads, fuse=False, once=True)).run(feeds, cancel)
    return arrays({name: feeds[name] for name in graph.inputs} | {n: values[n] for n in names if n in values})


def _kept(values: Iterable[tuple[str, Array]]) -> Mapping[str, Array]:
    """On disk beyond the memory budget: a diagnosis holds them for as long as it lives."""
    store = TraceStore(limits.TRACE_BYTES.value)
    for name, value in values:
        store.keep({name: value})
    return arrays(store)


class _Files(Reference):
    is_fixed = True

    def __init__(self, path: Path) -> None:
        self._tensors = read_tensors(path)
        self.label, self.files, self.notes = str(path), self._tensors.files, self._tensors.notes
        named = [entry for entry in self._tensors.entries.values() if entry.named or entry.index is None]
        self.inputs = self._tensors.inputs or replace(self._tensors, entries={entry.name: entry for entry in named})
        self._ahead: dict[str, Future[Array]] = {}

    def read_ahead(self) -> None:
        pool = ThreadPoolExecutor(1)
        typed = (name for name, entry in self._tensors.entries.items() if not entry.untyped)
        self._ahead = {name: pool.submit(self._tensors.__getitem__, name) for name in typed}
        pool.shutdown(wait=False)

    def dump(self, graph: Graph, ours: Mapping[str, Array], threads: int, cancel: threading.Event | None) -> Dump:
        def load(entry: Entry) -> Array:
            if (started := self._ahead.pop(entry.name, None)) and not started.cancel():
                return started.result()
            return _typed(entry, graph, ours) if entry.untyped else self._tensors[entry.name]

        entries = self._tensors.entries
        with ThreadPoolExecutor(threads) as pool:
            return Dump(_kept(zip(entries, pool.map(load, entries.values()), strict=True)), entries=entries)


def _typed(entry: Entry, graph: Graph, ours: Mapping[str, Array]) -> Array:
    """Raw bytes, flat, in the type that gives them the size of their namesake, an output or any tensor."""
    for names in ([entry.name], graph.outputs, ours):
        for other in (None, np.float32, np.float16):
            for like in (ours[name] for name in names if name in ours):
                if entry.fits(other or like.dtype, like.shape):
                    return entry.typed(other or like.dtype, (like.size,))
    return entry.load()


class _OtherModel(Reference):
    def __init__(self, path: Path) -> None:
        self._graph = read_model(path)
        self.label, self.files = str(path), (path,)

    def dump(self, graph: Graph, ours: Mapping[str, Array], threads: int, cancel: threading.Event | None) -> Dump:
        other = self._graph
        with blaming(self.label):
            if len(other.inputs) != len(graph.inputs) or not set(graph.inputs) <= set(ours):
                raise InputError(f"its inputs {list(other.inputs)} do not correspond to {list(graph.inputs)}")
            sources = other.inputs if set(other.inputs) == set(graph.inputs) else graph.inputs
            feeds = {
                name: self._converted(graph, source, ours[source], name)
                for name, source in zip(other.inputs, sources, strict=True)
            }
            values = trace(other, feeds, threads, cancel)
        return Dump(_kept((name, value) for name, value in values.items() if name not in feeds), other)

    def _converted(self, graph: Graph, source: str, value: Array, name: str) -> Array:
        """Where both layouts fit the shape, as with dynamic extents, the first convolutions tell."""
        tensor, real = self._graph.tensors[name], graph.tensors[source].real(value)
        ours, theirs = _takes_channels_last(graph, source), _takes_channels_last(self._graph, name)
        if real.ndim > 2 and None not in (ours, theirs) and ours != theirs:
            real = np.moveaxis(real, -1, 1) if ours else np.moveaxis(real, 1, -1)
        with blaming(f"input {name!r}"):
            return fit(np.ascontiguousarray(real), tensor)[0]


def _takes_channels_last(graph: Graph, name: str) -> bool | None:
    """The layout of an input, as the first layer that cares about it reads it."""
    while readers := [r for r in graph.consumers.get(name, []) if r.outputs and r.nodes and r.nodes[0].op != "shape"]:
        for node in readers[0].nodes:
            if "channels_last" in node.attrs or node.op in ("transpose", "reshape"):
                return node.attrs.get("channels_last")
        name = readers[0].outputs[0]
    return None


class _Runtime(Reference):
    def __init__(self, name: str, default_kernels: bool) -> None:
        self.label = self._name = name
        self._reference_kernels = not default_kernels

    def dump(self, graph: Graph, ours: Mapping[str, Array], threads: int, cancel: threading.Event | None) -> Dump:
        def run(expose: bool) -> dict[str, Array]:
            peer = open_peer(self._name, graph, PeerOptions(threads, expose, self._reference_kernels))
            self.label = peer.title
            return arrays(peer.run({name: ours.get(name, []) for name in graph.inputs}))

        return Dump(_kept(run(expose=True).items()), graph, same_model=True, fused_outputs=run(expose=False))
