"""A data set: the samples that the user's files or arrays hold, each read when it is asked for."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cache, cached_property, partial
from pathlib import Path

from mslite_tool.errors import InputError, blaming
from mslite_tool.graph import Array, Graph, Tensor
from mslite_tool.tensorio.feeds import FeedSpec, Sample, read_sample
from mslite_tool.tensorio.fitting import suits
from mslite_tool.tensorio.folders import DataSet, files_in, find_samples
from mslite_tool.tensorio.input_files import Source, assign, by_input, split_name, stored_inputs
from mslite_tool.tensorio.labels import Labels, labels_beside
from mslite_tool.tensorio.loose.words import counts
from mslite_tool.tensorio.sample_names import partners
from mslite_tool.tensorio.sound import SoundAdapter
from mslite_tool.tensorio.tensor_set import Entry, TensorSet


@dataclass(frozen=True)
class _Origin:
    name: str
    files: tuple[str, ...] = ()
    folder: str | None = None  # the class folder that it lies in
    held: Mapping[str, Source] = field(default_factory=dict)  # inputs that are in memory


class Naming(Enum):
    """Where the samples have their names from."""

    FILES = auto()
    ROWS = auto()  # of a table that has a column of names
    NONE = auto()  # they are only numbered


class Samples:
    """`stored` supplies the inputs that `spec` does not: a set of tensors for all samples, or one for each."""

    def __init__(self, graph: Graph, spec: FeedSpec, stored: tuple[TensorSet, ...] = ()) -> None:
        self._graph, self._spec, self._stored = graph, spec, stored
        self._stored_inputs = cache(lambda at: list(stored_inputs(graph, stored[at])) if stored else [])
        self._first_sounds: dict[str, tuple[Path, int]] = {}  # of each input, with its rate
        found = find_samples(graph, spec.files) if spec.files and not spec.arrays else DataSet([], None, [])
        self._label_file, self._notes = found.label_file, found.notes
        self._origins = self._from_arrays() or [_Origin(*each) for each in found.samples] or self._from_stored()
        self.naming = Naming.FILES if found.samples else Naming.NONE
        self.batch: tuple[str, ...] = ()  # the names of its rows, if the only sample is a whole table
        if len(self._origins) == 1:
            self._origins = self._unstacked(self._origins[0])
        folders = [each for each in self.folders if each]
        self.labels: Labels | None  # those that came with the files
        self.labels, notes = labels_beside(self._label_file, self.names, folders)
        self._notes += notes

    def __len__(self) -> int:
        return len(self._origins)

    def __iter__(self) -> Iterator[Sample]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Sample:
        return self.first if index == 0 else self._read(index)

    @cached_property
    def first(self) -> Sample:
        return self._read(0)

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
        """All that any sample reads."""
        given = dict.fromkeys(text for origin in self._origins for text in origin.files)
        listed = (file for text in given for file in files_in(split_name(self._graph, text)[1]))
        stored = (file for each in self._stored[1:] for file in each.files)
        return tuple(dict.fromkeys((*self.first.files, *listed, *stored, *filter(None, [self._label_file]))))

    def _read(self, index: int) -> Sample:
        origin, notes = self._origins[index], [] if index else list(self._notes)
        self._check_rates(sources := self._sources(origin, index, notes))
        return replace(read_sample(self._graph, self._spec, sources, notes), name=origin.name, index=index)

    def _check_rates(self, sources: Mapping[str, Source]) -> None:
        """A model does not state its rate, but it has only one for each input."""
        for name, (file, entry) in sources.items():
            if entry and isinstance(entry.adapt, SoundAdapter):
                other, rate = self._first_sounds.setdefault(name, (file, entry.adapt.rate))
                if rate != entry.adapt.rate:
                    raise InputError(
                        f"{other} is at {rate:,} Hz, but {file} at {entry.adapt.rate:,} Hz; "
                        "resample the data set to the rate that the model takes"
                    )

    def _sources(self, origin: _Origin, index: int, notes: list[str]) -> dict[str, Source]:
        stored = partial(self._stored_inputs, min(index, len(self._stored) - 1))
        return assign(self._graph, origin.files, stored, notes, origin.held)

    def _from_arrays(self) -> list[_Origin]:
        samples = (by_input(self._graph, each) for each in self._spec.arrays)
        return [
            _Origin(str(index), held={name: _holding(name, Path("inputs"), value) for name, value in each.items()})
            for index, each in enumerate(samples)
        ]

    def _from_stored(self) -> list[_Origin]:
        return [_Origin(str(index)) for index in range(len(self._stored) or 1)]

    def _unstacked(self, origin: _Origin) -> list[_Origin]:
        """A sample for each row, where the inputs hold more rows than the model takes at once."""
        notes: list[str] = []
        sources = self._sources(origin, 0, notes)
        entries = {name: each.entry for name, each in sources.items() if each.entry and not each.entry.untyped}
        if self._spec.shapes or not entries or len(entries) < len(sources):
            return [origin]
        stacks = {name: self._stack(name, entry) for name, entry in entries.items()}
        rows = {name: _rows(stack, self._graph.tensors[name]) for name, stack in stacks.items()}
        if min(rows.values()) > 1 and len(set(rows.values())) > 1:
            listed = ", ".join(f"{count:,} for {name!r}" for name, count in rows.items())
            raise InputError(f"the inputs hold different numbers of samples: {listed}")
        names, stacks = _in_one_order(entries, stacks)
        if (count := min(rows.values())) < 2 and not names:
            return [origin]
        self._notes += notes
        if count < 2:
            self.batch = names
            return [_Origin(origin.name, held=_parts(entries, stacks, slice(None)))]
        self.naming = Naming.ROWS if names else Naming.NONE
        return [
            _Origin(names[row] if names else f"{origin.name}[{row}]", held=_parts(entries, stacks, row))
            for row in range(count)
        ]

    def _stack(self, name: str, entry: Entry) -> Array:
        with blaming(f"input {name!r}", InputError):
            return entry.as_input(self._graph.tensors[name])[0]


def _in_one_order(entries: Mapping[str, Entry], stacks: dict[str, Array]) -> tuple[tuple[str, ...], dict[str, Array]]:
    """The names that tables give their rows, if any, and each table's rows in the order of those."""
    keyed = {name: keys for name, entry in entries.items() if (keys := _row_names(entry, stacks[name]))}
    if not keyed:
        return (), stacks
    lead, stacks = max(keyed, key=lambda name: len(keyed[name])), dict(stacks)
    for name, keys in keyed.items():
        places = partners(keyed[lead], keys, (str(entries[lead].file), str(entries[name].file)))
        stacks[name] = stacks[name][places or slice(None)]
    return keyed[lead], stacks


def _row_names(entry: Entry, stack: Array) -> tuple[str, ...]:
    """Numbers that merely count the rows are no names."""
    unique = (keys for keys in entry.keys if (len(keys),) == (len(set(keys)),) == stack.shape[:1] != (1,))
    return next((keys for keys in unique if not (counts(keys, 0) or counts(keys, 1))), ())


def _parts(entries: Mapping[str, Entry], stacks: Mapping[str, Array], rows: int | slice) -> dict[str, Source]:
    return {name: Source(entry.file, entry.holding(stacks[name][rows])) for name, entry in entries.items()}


def _holding(name: str, file: Path, value: Array) -> Source:
    return Source(file, Entry(name, file, lambda: value))


def _rows(stack: Array, tensor: Tensor) -> int:
    """How many values of `tensor` the array holds along its first axis; 0 if it is not such a stack."""
    if tensor.shape is None or stack.ndim < 2 or suits(stack.shape, tensor.shape):
        return 0
    is_stack = suits(stack.shape[1:], tensor.shape) or (
        tensor.shape[:1] == (1,) and suits((1, *stack.shape[1:]), tensor.shape)
    )
    is_table = (
        stack.ndim == 2
        and all(isinstance(n, int) for n in tensor.shape)
        and stack.shape[1] == math.prod(map(int, tensor.shape))
    )
    is_alike = [n for n in stack.shape[1:] if n != 1] == [n for n in tensor.shape if n != 1]  # but for axes of 1
    return len(stack) if is_stack or is_table or is_alike else 0


def first_sample(graph: Graph, spec: FeedSpec, stored: TensorSet | None = None) -> Sample:
    """For what runs on one sample. Its notes say so if there are more."""
    samples = Samples(graph, spec, () if stored is None else (stored,))
    taken = [f"took the first of {len(samples):,} samples"] if len(samples) > 1 else []
    return replace(samples.first, notes=(*taken, *samples.first.notes))
