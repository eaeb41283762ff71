"""Any device, through a command of the user's that runs a model file there and leaves its outputs in a folder."""

from __future__ import annotations

import contextlib
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from mslite_tool.backends.base import Crash, Dump, Kind, RunOptions
from mslite_tool.backends.command import Command
from mslite_tool.backends.device import Device
from mslite_tool.errors import InputError, blaming
from mslite_tool.graph import Array, Graph, Value
from mslite_tool.runtime.trace import Tensors
from mslite_tool.runtime.work import Work
from mslite_tool.tensorio.reading import listing, read_tensors
from mslite_tool.tensorio.saving import save_tensors
from mslite_tool.tensorio.tensor_set import Entry
from mslite_tool.text import format_shape, some, spelling


class Runner(Device):
    title = "the runner"

    def __init__(self, graph: Graph, options: RunOptions, command: Command) -> None:
        super().__init__(graph, options)
        self._command, self._runs = command, 0
        self.files, self._file_name = command.files, f"model{graph.format.suffix}"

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

    def ask(
        self, cut: bytes | None, inputs: Mapping[str, Value], outputs: Mapping[str, str], ours: Tensors, work: Work
    ) -> Dump:
        self._runs += 1
        work.report(f"run {self._runs:,} on the device", 0, 0)
        with tempfile.TemporaryDirectory(prefix="mslite-runner-") as scratch, blaming(self.title, InputError):
            paths = {name: Path(scratch, name) for name in ("raw_inputs", "outputs")}
            for folder in paths.values():
                folder.mkdir()
            model = self._whole_model if cut is None else Path(scratch, "model", self._file_name)
            if cut is not None:
                model.parent.mkdir()
                model.write_bytes(cut)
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
