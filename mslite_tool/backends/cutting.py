"""A runtime that only runs files, and so shows inner tensors through cut copies of the model."""

from __future__ import annotations

import tempfile
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mslite_tool.backends.base import Backend
from mslite_tool.graph import Array, Value
from mslite_tool.writers import Cutter, cutter_of

Opened: TypeAlias = Callable[[Sequence[Array]], Sequence[Array]]  # from a file's inputs to its outputs, in order


class _Session(NamedTuple):
    shown: tuple[str, ...]
    inputs: tuple[str, ...]
    run: Opened


class CuttingRuntime(Backend):
    exposes = keeps_state = True
    _session: _Session | None = None

    @abstractmethod
    def open(self, model: Path) -> Opened:
        """The file may be gone once this returns."""

    def visible(self) -> Iterable[str]:
        return (name for name in self._cutter.keys if name not in self.graph.inputs)

    def restart(self) -> None:
        if self.graph.is_stateful:
            self._session = None

    def run(self, inputs: Mapping[str, Value], names: Sequence[str] | None = None) -> Mapping[str, Value]:
        shown = self.graph.outputs if names is None else tuple(name for name in names if name in self._cutter.keys)
        if not shown:
            return {}
        if self._session is None or self._session.shown != shown:
            with self.loading():
                self._session = self._opened(shown)
        with self.refusals():
            results = self._session.run([np.asarray(inputs[name], order="C") for name in self._session.inputs])
        return dict(zip(shown, results, strict=True))

    @cached_property
    def _cutter(self) -> Cutter[Any]:
        return cutter_of(self.graph)

    def _opened(self, shown: tuple[str, ...]) -> _Session:
        if shown == self.graph.outputs and not self.graph.subgraph:
            return _Session(shown, self.graph.inputs, self.open(self.path))
        cut = self._cutter.cut(self.graph.inputs, shown, {})
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, f"model{self.graph.format.suffix}")).write_bytes(cut.content)
            return _Session(shown, tuple(cut.inputs), self.open(path))
