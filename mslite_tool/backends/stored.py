"""Tensors that some run left in files or in memory, for one sample or for each of many."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from mslite_tool import limits
from mslite_tool.backends.base import Backend, Dump, Kind, RunOptions, Shown
from mslite_tool.errors import InputError
from mslite_tool.graph import Array, Graph, Value
from mslite_tool.runtime.trace import Tensors, arrays
from mslite_tool.runtime.work import Work
from mslite_tool.tensorio.feeds import Sample
from mslite_tool.tensorio.reading import listing, read_tensors, tensor_files
from mslite_tool.tensorio.tensor_set import Entry, TensorSet
from mslite_tool.text import some


class Archive:
    """The files alone. They are opened before the model, since they may hold its inputs, and are read meanwhile."""

    def __init__(self, title: str, tensors: TensorSet, folder: Path | None = None) -> None:
        self.title, self.tensors, self._folder = title, tensors, folder
        paths = listing(folder) if folder else []
        files = set(tensor_files(paths))
        self._parts = [each for each in paths if each.is_dir() or each in files]
        pool = ThreadPoolExecutor(1)
        self.loaded = pool.submit(_Loaded, {name: each for name, each in tensors.entries.items() if not each.untyped})
        pool.shutdown(wait=False)

    @classmethod
    def open(cls, path: Path) -> Archive:
        return cls(str(path), _read_first(path), path if path.is_dir() else None)

    @classmethod
    def holding(cls, values: Mapping[str, Array]) -> Archive:
        entries = (Entry(name, Path("reference"), value.view) for name, value in values.items())
        return cls("the given tensors", TensorSet.of("mapping", entries))

    @property
    def inputs(self) -> tuple[TensorSet, ...]:
        """Tensors that may be the model's inputs: one set, or one for each of ONNX's test data sets."""
        if len(data_sets := [each for each in self._parts if each.name.startswith("test_data_set_")]) > 1:
            return tuple(read_tensors(each).inputs for each in data_sets)
        named = {name: each for name, each in self.tensors.entries.items() if each.named or each.index is None}
        return (self.tensors.inputs or replace(self.tensors, entries=named),)

    def parts_for(self, graph: Graph, samples: Sequence[str]) -> list[Path]:
        """A file or folder for each sample, by its name or else in order; none if the files are not of that kind."""
        own = (name for name, each in self.tensors.entries.items() if each.file.parent == self._folder)
        is_one_sample = self.tensors.kind == "folder" and any(name in graph.tensors for name in own)
        if len(samples) < 2 or (is_one_sample and not self._repeats_its_names()):
            return []
        stems = {part.stem if part.is_file() else part.name: part for part in self._parts}
        if all(PurePosixPath(name).stem in stems for name in samples):
            return [stems[PurePosixPath(name).stem] for name in samples]
        return self._parts if len(self._parts) == len(samples) else []

    def _repeats_its_names(self) -> bool:
        """Whether its files are of one kind, and the later ones only name the tensors of the first again."""
        files = {each.file for each in self.tensors.entries.values()}
        return files == set(self._parts[:1]) and len({part.suffix for part in self._parts}) == 1


def _read_first(path: Path) -> TensorSet:
    """A folder that only has a folder for each sample is opened at its first."""
    try:
        return read_tensors(path)
    except InputError:
        if not (path.is_dir() and (inner := listing(path)) and all(each.is_dir() for each in inner)):
            raise
    return read_tensors(inner[0])


class Stored(Backend):
    """With many `samples`, it has a file or folder for each, or else a row for each in all its tensors."""

    computes = False

    def __init__(self, graph: Graph, options: RunOptions, archive: Archive, samples: Sequence[str]) -> None:
        super().__init__(graph, options)
        self._archive, self._count = archive, len(samples)
        self._parts = archive.parts_for(graph, samples)
        self.title, self.files = archive.title, (*archive.tensors.files, *self._parts)
        self.files += tuple(file for part in self._parts if part.is_dir() for file in part.rglob("*"))
        self.notes = () if self._parts else archive.tensors.notes

    def run(self, inputs: Mapping[str, Value], names: Sequence[str] | None = None) -> Mapping[str, Value]:
        return self._archive.loaded.result()

    def dump(self, sample: Sample, shown: Shown, ours: Tensors, work: Work) -> Dump:
        if self._parts:
            entries = read_tensors(self._parts[sample.index]).entries
            if len(entries) == 1 and not (only := next(iter(entries.values()))).named:  # named after its sample
                entries = {"output": only}
            return Dump(Kind.STORED, _Loaded(self._typed(entries, ours, 1)), entries=entries)
        whole = self._whole(ours)
        if self._is_stacked(whole, ours):
            whole = Tensors({name: _row(value, sample.index, self._count) for name, value in whole.items()})
        elif self._count > 1:
            raise InputError(f"{self.title} does not hold a result for each of the {self._count:,} samples")
        return Dump(Kind.STORED, whole, entries=self._archive.tensors.entries)

    def _whole(self, ours: Tensors) -> Tensors:
        entries = self._archive.tensors.entries
        if any(each.untyped for each in entries.values()):
            return _Loaded(self._typed(entries, ours, self._count))
        return self._archive.loaded.result()

    def _is_stacked(self, stored: Tensors, ours: Tensors) -> bool:
        sizes = {self._count * int(np.prod(ours.shape(name))) for name in self.graph.outputs if name in ours}
        shapes = [stored.shape(name) for name in stored]
        if self._count == 1 or not any(np.prod(shape) in sizes for shape in shapes):
            return False
        if odd := [n for n in stored if stored.shape(n)[:1] != (self._count,) and len(stored.shape(n)) != 1]:
            raise InputError(f"{self.title}: {some(odd)} should have a row for each of the {self._count:,} samples")
        return True

    def _typed(self, entries: Mapping[str, Entry], ours: Tensors, count: int) -> dict[str, Entry]:
        return {name: _typed(each, self.graph, ours, count) if each.untyped else each for name, each in entries.items()}


def _row(stack: Array, index: int, count: int) -> Array:
    return (stack.reshape(count, -1) if stack.ndim == 1 else stack)[index]


def _typed(entry: Entry, graph: Graph, ours: Tensors, count: int) -> Entry:
    """Raw bytes, flat, in the type that gives them the size of their namesake, an output or any tensor."""

    def read_as(dtype: np.dtype[np.generic]) -> Entry:
        size = entry.size // dtype.itemsize
        return replace(entry, reader=lambda: entry.typed(dtype, (size,)))

    for names in ([entry.name], graph.outputs, ours):
        for other in (None, np.float32, np.float16):
            for name in (name for name in names if name in ours):
                dtype = np.dtype(other or graph.tensors[name].dtype or ours[name].dtype)
                if entry.fits(dtype, ours.shape(name)) or entry.fits(dtype, (count, *ours.shape(name))):
                    return read_as(dtype)
    # It may be padded.
    like = next((ours[name].dtype for name in (entry.name, *graph.outputs) if name in ours), np.dtype(np.uint8))
    return entry if entry.size % like.itemsize else read_as(like)


class _Loaded(Tensors):
    """All are read once. Those beyond the memory budget are not kept, but read again when they are asked for."""

    def __init__(self, entries: Mapping[str, Entry]) -> None:
        self._stored = TensorSet("", entries)
        self._shapes, kept, room = {}, {}, limits.TRACE_BYTES.value // 2
        for key in entries:
            for name, value in arrays({key: self._stored[key]}).items():
                self._shapes[name] = value.shape
                if (room := room - value.nbytes) >= 0:
                    kept[name] = value
        self._values = kept

    def __getitem__(self, name: str) -> Array:
        return self._values[name] if name in self._values else self._stored[name]
