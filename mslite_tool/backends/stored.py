"""Tensors that some run left in files or in memory, for one sample or for each of many."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from mslite_tool.backends.base import Backend, Dump, Kind, RunOptions, Shown
from mslite_tool.errors import InputError
from mslite_tool.graph import Array, Graph, Tensor, Value
from mslite_tool.runtime.executor import Executor, Options
from mslite_tool.runtime.trace import Tensors, arrays
from mslite_tool.runtime.work import Work
from mslite_tool.tensorio.archive import Archive, Loaded
from mslite_tool.tensorio.feeds import Sample
from mslite_tool.tensorio.folders import files_in
from mslite_tool.tensorio.orders import plainly_right
from mslite_tool.tensorio.pairing import Pairer
from mslite_tool.tensorio.samples import Samples
from mslite_tool.tensorio.tensor_set import Entry
from mslite_tool.text import some


class Stored(Backend):
    """With many samples, it has a part for each, or else a row for each in all its tensors."""

    computes = False

    def __init__(self, graph: Graph, options: RunOptions, archive: Archive, samples: Samples) -> None:
        super().__init__(graph, options)
        self.title, self._archive, self._samples = archive.title, archive, samples
        self._stacks: Tensors | None = None
        self._first: Tensors | None = None
        self._pairing = pairing = Pairer(graph, archive, self._samples, cache(self._stacked)).pair()
        self.files = tuple(file for path in pairing.paths for file in files_in(path)) or archive.tensors.files
        self.notes = pairing.notes
        self._order = self._settled(pairing.orders[0], pairing.orders[-1])

    def run(self, inputs: Mapping[str, Value], names: Sequence[str] | None = None) -> Mapping[str, Value]:
        return self._archive.loaded

    def dump(self, sample: Sample, shown: Shown, ours: Tensors, work: Work) -> Dump:
        found = self._at(self._order[sample.index], ours)
        self._check_no_newcomer(sample, found.values, ours)
        return found

    def _at(self, place: int, ours: Tensors) -> Dump:
        if self._pairing.read:
            entries = self._pairing.read(place)
            return Dump(Kind.STORED, Loaded(self._typed(entries, ours, 1)), entries=entries)
        whole, count = self._whole(ours), len(self._samples)
        if count > 1:
            whole = Tensors({name: _row(value, place, count) for name, value in whole.items()})
        return Dump(Kind.STORED, whole, entries=self._archive.tensors.entries)

    def _check_no_newcomer(self, sample: Sample, found: Tensors, ours: Tensors) -> None:
        """Tensors are paired on the first sample, so a second result that only a later one has would go unseen."""
        self._first = first = found if self._first is None else self._first
        for output in (name for name in self.graph.outputs if name in ours) if len(found) > len(first) else ():
            size = math.prod(ours.shape(output))
            now, before = ([name for name in each if math.prod(each.shape(name)) == size] for each in (found, first))
            if len(now) > len(before) > 0:
                raise InputError(
                    f"{self.title}: {some(now)} could each be the output {output!r} for {sample.name!r}; keep one"
                )

    def _settled(self, by_value: Sequence[int], by_spelling: Sequence[int]) -> Sequence[int]:
        """One of the two whole orders. Samples are never matched by their values."""
        if list(by_value) == list(by_spelling):
            return by_value
        ours = self._outputs(0)
        found = plainly_right(by_value, by_spelling, self._outputs, cache(lambda at: self._at(at, ours).values))
        if self._pairing.is_numbered and found is not by_spelling:
            return by_value
        if found is None:
            raise InputError(
                f"{self.title}: only their order pairs the results with the samples. Names may have been sorted with "
                "10 before or after 2, and the values fit neither order plainly. Name the results after the samples, "
                "or rename the files so that both orders are one, as 02 and 10 are"
            )
        order = "by value, with 2 before 10" if found is by_value else "by spelling or as stored, with 10 before 2"
        self.notes += (f"{self.title}: took the names in their order {order}, since the values fit that one",)
        return found

    @cached_property
    def _executor(self) -> Executor:
        return Executor(self.graph, None, Options(self.threads))

    def _outputs(self, index: int) -> Tensors:
        return Tensors(arrays(self._executor.run(self._samples[index].values)))

    def _whole(self, ours: Tensors) -> Tensors:
        """The raw bytes of one sample may be those of any tensor, so they are typed anew for each run."""
        entries = self._archive.tensors.entries
        if not any(each.untyped for each in entries.values()):
            return self._archive.loaded
        if self._stacks is None or len(self._samples) == 1:
            self._stacks = Loaded(self._typed(entries, ours, len(self._samples)))
        return self._stacks

    def _stacked(self) -> int | None:
        """For how many samples its tensors have a row; None if none looks like a stack of outputs."""
        ours, count = self._outputs(0), len(self._samples)
        stored, sizes = self._whole(ours), {math.prod(ours.shape(name)) for name in ours} - {0}
        shapes = {name: stored.shape(name) for name in stored}
        if any(math.prod(shape) == count * size for shape in shapes.values() for size in sizes):
            if odd := [
                name
                for name, shape in shapes.items()
                if shape[:1] != (count,) and (len(shape) != 1 or shape[0] % count)
            ]:
                raise InputError(f"{self.title}: {some(odd)} should have a row for each of the {count:,} samples")
            return count
        for name, entry in self._archive.tensors.entries.items():
            if entry.precision and entry.adapt and name in shapes:  # the lines of a text are its rows
                shapes[name] = entry.as_input(Tensor(name, None, None))[0].shape
        rows = (
            math.prod(shape) // size
            for shape in shapes.values()
            for size in sizes
            if math.prod(shape) not in sizes
            and (math.prod(shape[1:]) == size or (shape[1:] == () and not math.prod(shape) % size))
        )
        return next(rows, None)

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
