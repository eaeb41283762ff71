"""Any device, through a command of the user's that runs a model file there and leaves its outputs in a folder."""

from __future__ import annotations

import contextlib
import math
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mslite_tool.backends.base import Backend, Crash, Dump, Kind, RunOptions, Scope, Shown
from mslite_tool.backends.command import Command
from mslite_tool.errors import InputError, blaming
from mslite_tool.graph import Array, Graph, Value
from mslite_tool.runtime.trace import Tensors, arrays, trace
from mslite_tool.runtime.work import Work
from mslite_tool.tensorio.feeds import Sample
from mslite_tool.tensorio.reading import listing, read_tensors
from mslite_tool.tensorio.saving import save_tensors
from mslite_tool.tensorio.tensor_set import Entry
from mslite_tool.text import format_shape, some, spelling
from mslite_tool.writers import Cutter, cutter_of


class Runner(Backend):
    title = "the runner"
    is_device = True

    def __init__(self, graph: Graph, options: RunOptions, command: Command) -> None:
        super().__init__(graph, options)
        self._command, self._runs, self._most_outputs = command, 0, math.inf
        self.files, self._file_name = command.files, f"model{graph.format.suffix}"

    def run(self, inputs: Mapping[str, Value], names: Sequence[str] | None = None) -> Mapping[str, Value]:
        work = Work(self.threads)
        return self._from_cuts(inputs, names or self.graph.outputs, trace(self.graph, inputs, work), work).values

    def dump(self, sample: Sample, shown: Shown, ours: Tensors, work: Work) -> Dump:
        if not isinstance(shown, Scope):
            return self._from_cuts(sample.values, shown, ours, work)
        graph = self.graph
        outputs = [name for name in graph.outputs if name in ours]
        if len(outputs) <= self._most_outputs and not graph.subgraph:  # another signature goes as a model of its own
            inputs = {name: sample.values[name] for name in graph.inputs}
            try:
                return self._ask(self._whole_model, inputs, dict(zip(outputs, outputs, strict=True)), ours, work)
            except Crash:
                if len(outputs) == 1:
                    raise
                self._most_outputs = len(outputs) // 2
        return self._from_cuts(sample.values, outputs, ours, work)

    def _from_cuts(self, inputs: Mapping[str, Value], names: Sequence[str], ours: Tensors, work: Work) -> Dump:
        """A device that fails on many outputs is asked for fewer at a time. The last go together."""
        left, values, entries = list(names), dict[str, Array](), dict[str, Entry]()
        while left:
            wanted = left[-int(min(self._most_outputs, len(left))) :]
            cut = self._cutter.cut(inputs, wanted, {**arrays(inputs), **{name: ours[name] for name in wanted}})
            feeds = {theirs: inputs[name] for name, theirs in cut.inputs.items()}
            try:
                shown = self._ask(cut.content, feeds, cut.outputs, ours, work)
            except Crash:
                if len(wanted) == 1:
                    raise
                self._most_outputs = len(wanted) // 2
                continue
            values, entries, left = {**shown.values, **values}, {**shown.entries, **entries}, left[: -len(wanted)]
        return Dump(Kind.STORED, Tensors(values), entries=entries)

    @cached_property
    def _cutter(self) -> Cutter[Any]:
        return cutter_of(self.graph)

    @cached_property
    def _whole_model(self) -> Path:
        """A copy in a folder of its own, beside copies of its external data. Runtimes refuse links that lead away."""
        self._scratch = tempfile.TemporaryDirectory(prefix="mslite-runner-")
        whole = Path(self._scratch.name, self._file_name)
        folders = self.path.parent, self.path.resolve().parent  # external data may lie beside either
        with blaming(f"{self.title}'s copy of the model", InputError):
            for file in (self.path, *self.graph.weight_files):
                place = next(file.relative_to(each) for each in folders if file.is_relative_to(each))
                (copy := whole if file == self.path else whole.parent / place).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)
        return whole

    def _ask(
        self, model: Path | bytes, inputs: Mapping[str, Value], outputs: Mapping[str, str], ours: Tensors, work: Work
    ) -> Dump:
        self._runs += 1
        work.report(f"run {self._runs:,} on the device", 0, 0)
        with tempfile.TemporaryDirectory(prefix="mslite-runner-") as scratch, blaming(self.title, InputError):
            paths = {name: Path(scratch, name) for name in ("raw_inputs", "outputs")}
            for folder in paths.values():
                folder.mkdir()
            if isinstance(model, bytes):
                (path := Path(scratch, "model", self._file_name)).parent.mkdir()
                path.write_bytes(model)
                model = path
            inputs = {name: np.asarray(value, order="C") for name, value in inputs.items()}
            save_tensors(npz := Path(scratch, "inputs.npz"), inputs)
            for index, value in enumerate(inputs.values() if self._command.takes("raw_inputs") else ()):
                save_tensors(paths["raw_inputs"] / f"input_{index}.bin", {"": value})
            try:
                self._command.run({"model": model, "inputs": npz, **paths}, work)
            except Crash as crash:
                with contextlib.suppress(InputError, Crash):  # runtimes are apt to die as they clean up
                    shown = _left_in(paths["outputs"], outputs, ours)
                    self.warnings = (f"The runner left all its outputs, and they were used, but {crash.ending}.",)
                    return shown
                raise
            return _left_in(paths["outputs"], outputs, ours)


def _left_in(folder: Path, outputs: Mapping[str, str], ours: Tensors) -> Dump:
    if not listing(folder):
        raise Crash("its command left no file in {outputs}")
    files = read_tensors(folder).entries
    entries = {name: replace(entry, name=name, named=True) for name, entry in _paired(files, outputs)}
    values = {name: _read(entry, ours[name]) for name, entry in entries.items()}
    return Dump(
        Kind.STORED, Tensors(values), entries={name: replace(each, untyped=False) for name, each in entries.items()}
    )


def _paired(files: Mapping[str, Entry], outputs: Mapping[str, str]) -> Iterator[tuple[str, Entry]]:
    """By the outputs' names or, if the files have none of those, by the numbers in theirs."""
    spelt = {spelling(name): entry for name, entry in files.items()}
    is_clear = len(spelt) == len(files) and len(set(map(spelling, outputs.values()))) == len(outputs)
    named = {
        name: entry
        for name, theirs in outputs.items()
        if (entry := files.get(theirs) or (spelt.get(spelling(theirs)) if is_clear else None))
    }
    numbers = {tuple(map(int, re.findall(r"\d+", name))): entry for name, entry in files.items()}
    is_numbered = len(numbers) == len(outputs) and len({re.sub(r"\d+", "", name) for name in files}) == 1
    if len(named) == len(outputs):
        yield from named.items()
    elif is_numbered and len(files) == len(outputs):
        yield from zip(outputs, (numbers[key] for key in sorted(numbers)), strict=True)
    else:
        raise InputError(
            f"it left {some(files)} for the outputs {some(outputs.values())}. Save each output of the model that it "
            "is given, under that output's name or numbered in their order"
        )


def _read(entry: Entry, like: Array) -> Array:
    """A copy, since its file goes. Raw bytes have our tensor's type, or are floats."""
    if not entry.untyped:
        return np.array(value := entry.load(), value.dtype.newbyteorder("="))
    for dtype in (like.dtype, np.float32, np.float16):
        if entry.fits(dtype, like.shape):
            return np.array(entry.typed(dtype, (like.size,)))
    raise InputError(
        f"{entry.file.name} has {entry.size:,} bytes, but {entry.name!r} is {like.dtype} {format_shape(like.shape)}"
    )
