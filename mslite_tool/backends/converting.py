"""A runtime with a format of its own. Each file is converted, and then run, in another process."""

from __future__ import annotations

import shlex
import tempfile
import time
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import chdir
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import ClassVar

import numpy as np

from mslite_tool.backends.apart import Apart
from mslite_tool.backends.base import Crash, Dump, Kind, RunOptions
from mslite_tool.backends.cutting import Opened
from mslite_tool.backends.device import Device
from mslite_tool.errors import Error, InputError, blaming
from mslite_tool.extras import require_extra
from mslite_tool.graph import Array, Format, Graph, Shape, Value
from mslite_tool.runtime.trace import Tensors
from mslite_tool.runtime.work import Work
from mslite_tool.tensorio.tensor_set import Entry


@dataclass(frozen=True)
class Conversion:
    """The converter works in the present folder, which is empty."""

    model: Path
    format: Format
    inputs: tuple[tuple[str, Shape, np.dtype[np.generic]], ...]
    outputs: tuple[str, ...]
    options: tuple[str, ...]  # the user's
    threads: int
    is_exact: bool  # it is to be compared, and not timed


class ConvertingRuntime(Device):
    has_devices = True  # what follows the colon goes to the converter
    packages: ClassVar[Mapping[str, str]]  # for each module that it needs, the runtime's first
    fp16_option: ClassVar[str]

    def __init__(self, graph: Graph, options: RunOptions) -> None:
        super().__init__(graph, options)
        if ends := [name for name in (*graph.inputs, *graph.outputs) if graph.tensors[name].quant]:
            raise InputError(f"{self.name} needs float inputs and outputs here, and {ends[0]!r} is quantised")
        for module, package in self.packages.items():
            require_extra(module, package)
        with blaming(f"{self.name}:{options.device}", InputError):
            self._words = tuple(shlex.split(options.device))
        self.title += f" {version(next(iter(self.packages.values())))}" + f" ({options.device})" * bool(self._words)
        self.precision = "fp16" if self.fp16_option in self._words else None
        self._apart, self._scratch, self._runs = Apart(), tempfile.TemporaryDirectory(prefix="mslite-"), 0

    @staticmethod
    @abstractmethod
    def open(conversion: Conversion) -> Opened: ...

    @classmethod
    def can_cut_at(cls, value: Array) -> bool:
        """A converter stores quantised tensors in a way of its own."""
        return value.dtype.kind not in "iu" or value.dtype.itemsize > 2

    def run(self, inputs: Mapping[str, Value], names: Sequence[str] | None = None) -> Mapping[str, Value]:
        if names is not None or self.graph.subgraph:
            return super().run(inputs, names)
        outputs, given = self.graph.outputs, {name: inputs[name] for name in self.graph.inputs}
        return self.ask(None, given, dict(zip(outputs, outputs, strict=True)), Tensors({}), Work()).values

    def ask(
        self, cut: bytes | None, inputs: Mapping[str, Value], outputs: Mapping[str, str], ours: Tensors, work: Work
    ) -> Dump:
        self._runs += 1
        work.report(f"run {self._runs:,} on {self.title}", 0, 0)
        with tempfile.TemporaryDirectory(dir=self._scratch.name) as folder:
            model = self._whole_model if cut is None else Path(folder, f"model{self.graph.format.suffix}")
            if cut is not None:
                model.write_bytes(cut)
            given = {name: np.asarray(value, order="C") for name, value in inputs.items()}
            types = tuple((name, each.shape, each.dtype) for name, each in given.items())
            is_exact = self.options.plain_kernels or not self.options.fuse
            job = Conversion(
                model, self.graph.format, types, tuple(outputs.values()), self._words, self.threads, is_exact
            )
            try:
                answer = self._apart.call(work, _run, type(self), job, list(given.values()), self._scratch.name)
            except Crash as crash:
                words = self._apart.last_words
                raise Crash(f"{self.title}: {crash.ending}", f": {words}" * bool(words)) from None
        results, self.run_ms, load_ms = answer
        self.load_ms = self.load_ms or load_ms
        values = dict(zip(outputs, results, strict=True))
        entries = {name: Entry(name, Path(self.title), each.view) for name, each in values.items()}
        return Dump(Kind.STORED, Tensors(values), entries=entries, precision=self.precision)

    @cached_property
    def _whole_model(self) -> Path:
        """As one file."""
        if not (graph := self.graph).weight_files:
            return self.path.absolute()
        path = Path(self._scratch.name, f"model{graph.format.suffix}")
        path.write_bytes(self._cutter.cut(graph.inputs, graph.outputs, {}).content)
        return path


def _run(
    kind: type[ConvertingRuntime], conversion: Conversion, inputs: list[Array], scratch: str
) -> tuple[Sequence[Array], float, float]:
    """And the milliseconds of the run and of the conversion."""
    try:
        start, opened = time.perf_counter(), _opened(kind, conversion, scratch)
        middle, results = time.perf_counter(), opened(inputs)
    except Error:
        raise
    except Exception as error:  # the runtimes' exceptions have no narrower common base
        raise Crash(f"it fails ({str(error).strip()})") from None
    return results, 1e3 * (time.perf_counter() - middle), 1e3 * (middle - start)


@lru_cache(1)
def _opened(kind: type[ConvertingRuntime], conversion: Conversion, scratch: str) -> Opened:
    with tempfile.TemporaryDirectory(dir=scratch) as folder, chdir(folder):
        return kind.open(conversion)
