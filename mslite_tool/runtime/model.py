"""The public API."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mslite_tool.errors import InputError
from mslite_tool.graph import Graph
from mslite_tool.importers import read_model
from mslite_tool.runtime.executor import Executor, Options
from mslite_tool.runtime.feeds import check_feeds


class _Outputs(dict[str, Any]):
    """It lists each output once, by its tensor's name, and also answers to the signature's."""

    aliases: Mapping[str, str]

    def __missing__(self, alias: str) -> Any:
        return self[self.aliases[alias]]


class Model:
    """A model made by `load`. It may be used from several threads at once, and after a fork."""

    def __init__(self, _graph: Graph, _threads: int) -> None:
        self._graph = _graph
        self._threads = _threads

    def run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, Any]:
        """The outputs by name, with the file's own shapes and dtypes. They are yours to keep.

        The names in a TFLite signature serve too, for the inputs and for looking up an output.
        """
        values: dict[str, Any] = self._fast.rerun(inputs) or self._fast.run(check_feeds(self._graph, inputs))
        for name, value in values.items():
            if isinstance(value, np.ndarray) and not value.flags.carray:
                values[name] = value.copy()
        for name, labels in self._graph.column_labels.items():
            values[name] = [dict(zip(labels, row, strict=True)) for row in np.asarray(values[name]).tolist()]
        if aliases := self._graph.output_aliases:
            values = _Outputs(values)
            values.aliases = aliases
        return values

    def trace(self, inputs: Mapping[str, ArrayLike]) -> Mapping[str, Any]:
        """Every layer's outputs by tensor name, in running order, from an unfused run.

        The arrays are safe to keep, but may be read-only views. A tensor inside a loop has its last
        value, and one inside a branch that was not taken is absent.
        """
        return self._observed.run(check_feeds(self._graph, inputs))

    @cached_property
    def _fast(self) -> Executor:
        return Executor(self._graph, options=Options(self._threads))

    @cached_property
    def _observed(self) -> Executor:
        names = dict.fromkeys((*self._graph.layer_outputs, *self._graph.outputs))
        return Executor(self._graph, names, Options(self._threads, fuse=False))


def default_threads() -> int:
    """The cores that this process may use, up to four: edge models gain little from more."""
    return min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, 4)


def load(path: str | os.PathLike[str], threads: int | None = None, *, signature: str | None = None) -> Model:
    """Open an ONNX, TFLite or MindSpore Lite model. Raises `Error` if it cannot be read.

    `signature` picks one of a TFLite file's; by default, its first subgraph runs.
    """
    if threads is not None and threads < 1:
        raise InputError(f"threads must be at least 1, not {threads}")
    return Model(read_model(Path(path), signature), threads or default_threads())
