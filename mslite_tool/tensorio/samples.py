"""A data set: the samples that the user's files or arrays hold, each read when it is asked for."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from mslite_tool.graph import Array, Graph, Tensor
from mslite_tool.tensorio.feeds import FeedSpec, Sample, read_sample
from mslite_tool.tensorio.fitting import suits
from mslite_tool.tensorio.input_files import Source, assign, by_input, files_by_sample
from mslite_tool.tensorio.tensor_set import Entry, TensorSet


@dataclass(frozen=True)
class _Origin:
    name: str
    files: tuple[str, ...] = ()
    folder: str | None = None  # the class folder that it lies in
    held: Mapping[str, Source] = field(default_factory=dict)  # inputs that are in memory


class Samples:
    """`stored` supplies the inputs that `spec` does not: a set of tensors for all samples, or one for each."""

    def __init__(self, graph: Graph, spec: FeedSpec, stored: tuple[TensorSet, ...] = ()) -> None:
        self._graph, self._spec, self._stored = graph, spec, stored
        self._origins = self._from_arrays() or self._from_files()
        if len(self._origins) == 1:
            self._origins = self._unstacked(self._origins[0])

    def __len__(self) -> int:
        return len(self._origins)

    def __iter__(self) -> Iterator[Sample]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Sample:
        return self.first if index == 0 else self._read(index)

    @cached_property
    def first(self) -> Sample:
        return self._read(0)

    def head(self) -> Samples:
        """The first alone."""
        other = copy.copy(self)
        other._origins = self._origins[:1]
        return other

    def only(self, sample: Sample) -> Samples:
        """One of them alone, perhaps with other values. It keeps its index, by which stored results are found."""
        other = copy.copy(self)
        other._origins, other.first = [self._origins[sample.index]], sample
        return other

    @property
    def names(self) -> list[str]:
        return [origin.name for origin in self._origins]

    @property
    def folders(self) -> list[str | None]:
        return [origin.folder for origin in self._origins]

    @property
    def files(self) -> tuple[Path, ...]:
        listed = (Path(file) for origin in self._origins[1:] for file in origin.files)
        return tuple(dict.fromkeys((*self.first.files, *listed)))

    def _read(self, index: int) -> Sample:
        origin, notes = self._origins[index], list[str]()
        sample = read_sample(self._graph, self._spec, self._sources(origin, index, notes), notes)
        return replace(sample, name=origin.name, index=index)

    def _sources(self, origin: _Origin, index: int, notes: list[str]) -> dict[str, Source]:
        stored = self._stored[min(index, len(self._stored) - 1)] if self._stored else None
        return assign(self._graph, origin.files, stored, notes, origin.held)

    def _from_arrays(self) -> list[_Origin]:
        samples = (by_input(self._graph, each) for each in self._spec.arrays)
        return [
            _Origin(str(index), held={name: _holding(name, Path("inputs"), value) for name, value in each.items()})
            for index, each in enumerate(samples)
        ]

    def _from_files(self) -> list[_Origin]:
        if not self._spec.files:
            return [_Origin(str(index)) for index in range(len(self._stored) or 1)]
        return [_Origin(each.name, each.files, each.folder) for each in files_by_sample(self._graph, self._spec.files)]

    def _unstacked(self, origin: _Origin) -> list[_Origin]:
        """A sample for each row, where the inputs hold more rows than the model takes at once."""
        sources = self._sources(origin, 0, [])
        entries = {name: each.entry for name, each in sources.items() if each.entry and not each.entry.untyped}
        if self._spec.shapes or not entries or len(entries) < len(sources):
            return [origin]
        stacks = {name: entry.load() for name, entry in entries.items()}
        counts = {_rows(stack, self._graph.tensors[name]) for name, stack in stacks.items()}
        if len(counts) > 1 or (count := counts.pop()) < 2:
            return [origin]
        return [
            _Origin(f"{origin.name}[{row}]", held={n: _holding(n, sources[n].file, v[row]) for n, v in stacks.items()})
            for row in range(count)
        ]


def _holding(name: str, file: Path, value: Array) -> Source:
    return Source(file, Entry(name, file, lambda: value))


def _rows(stack: Array, tensor: Tensor) -> int:
    """How many values of `tensor` the array holds along its first axis; 0 if it is not such a stack."""
    if tensor.shape is None or stack.ndim < 2 or suits(stack.shape, tensor.shape):
        return 0
    is_stack = suits(stack.shape[1:], tensor.shape) or (
        tensor.shape[:1] == (1,) and suits((1, *stack.shape[1:]), tensor.shape)
    )
    return len(stack) if is_stack else 0


def first_sample(graph: Graph, spec: FeedSpec, stored: TensorSet | None = None) -> Sample:
    """For what runs on one sample. Its notes say so if there are more."""
    samples = Samples(graph, spec, () if stored is None else (stored,))
    taken = [f"took the first of {len(samples):,} samples"] if len(samples) > 1 else []
    return replace(samples.first, notes=(*taken, *samples.first.notes))
