"""A data set: the samples that the user's files or arrays hold, each read when it is asked for."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from mslite_tool.errors import InputError, blaming, failure_of
from mslite_tool.graph import Array, Graph
from mslite_tool.tensorio.feeds import FeedSpec, Sample, read_sample
from mslite_tool.tensorio.fitting import rows_in
from mslite_tool.tensorio.folders import DataSet, files_in, find_samples
from mslite_tool.tensorio.input_files import Source, assign, split_name, stored_inputs
from mslite_tool.tensorio.labels import Labels, labels_beside
from mslite_tool.tensorio.loose.words import counts
from mslite_tool.tensorio.python_values import named_inputs
from mslite_tool.tensorio.sample_names import partners
from mslite_tool.tensorio.sound import SoundAdapter
from mslite_tool.tensorio.tensor_set import Entry, TensorSet
from mslite_tool.tensorio.tokens.inputs import TextInputs
from mslite_tool.tensorio.tokens.tokenizing import Tokenizer, read_prompt, read_prompts


@dataclass(frozen=True)
class _Origin:
    name: str
    files: tuple[str, ...] = ()
    folder: str | None = None  # the class folder that it lies in
    held: Mapping[str, Source] = field(default_factory=dict)  # inputs that are in memory
    given: Callable[[], Any] | None = None  # a text, or a sample as Python has it
    source: Path | None = None  # the file that this is made from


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
        self.tokenizer = Tokenizer(spec.tokenizer, graph) if spec.tokenizer else None
        self._is_prepared = bool(spec.preprocess or spec.tokenizer)
        if self._is_prepared and not (spec.files or (spec.texts and not spec.preprocess)):
            raise InputError("--preprocess and --tokenizer need files to read: give them with --input")
        if spec.texts and not spec.tokenizer:
            raise InputError("texts as inputs need a tokenizer")
        found = find_samples(graph, spec.files, self._is_prepared) if spec.files else DataSet([], None, [])
        self._label_file, self._notes = found.label_file, found.notes
        self.naming = Naming.FILES if found.samples else Naming.NONE
        self._origins = self._from_python() or self._from_files(found) or self._from_stored()
        self._ready: Sequence[Sample] = ()
        self.batch: tuple[str, ...] = ()  # the names of its rows, if the only sample is a whole table
        if len(self._origins) == 1 and not self._is_prepared:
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
        return self._ready[index] if self._ready else self.first if index == 0 else self._read(index)

    @cached_property
    def first(self) -> Sample:
        return self._read(0)

    def only(self, *samples: Sample) -> Samples:
        """Some of them, perhaps with other values. Each keeps its index, by which stored results are found."""
        other = copy.copy(self)
        other._origins, other.first, other._ready = [self._origins[each.index] for each in samples], samples[0], samples
        return other

    def text(self, index: int) -> str:
        given = (origin := self._origins[index]).given
        if not isinstance(text := given and given(), str):
            raise InputError(f"sample {origin.name!r} is no text")
        return text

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
        others = self._label_file, self._spec.tokenizer, *(each.source for each in self._origins)
        return tuple(dict.fromkeys((*self.first.files, *listed, *stored, *filter(None, others))))

    def _read(self, index: int) -> Sample:
        origin, notes = self._origins[index], [] if index else list(self._notes)
        self._check_rates(sources := self._sources(origin, index, notes))
        text_inputs = self._text_inputs if 0 < len(sources) < len(self._graph.inputs) else None
        sample = read_sample(self._graph, self._spec, sources, notes, text_inputs)
        return replace(sample, name=origin.name, index=index)

    @cached_property
    def _text_inputs(self) -> TextInputs | None:
        return self.tokenizer.inputs if self.tokenizer else TextInputs.guessed(self._graph)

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
        return assign(self._graph, origin.files, stored, notes, {**self._given(origin), **origin.held})

    def _given(self, origin: _Origin) -> dict[str, Source]:
        if origin.given is None:
            return {}
        value = origin.given()
        with blaming(f"sample {origin.name!r}", InputError):
            if isinstance(value, str) and self.tokenizer:
                value = self.tokenizer.feeds(value)
            elif value is None:
                raise InputError("the preprocessing function returned nothing")
            elif self._spec.preprocess and (name := split_name(self._graph, self._spec.files[0])[0]):
                value = value if isinstance(value, Mapping) else {name: value}
            named = named_inputs(self._graph, value, is_whole=False)
        return {name: _holding(name, origin.source or Path("inputs"), each) for name, each in named.items()}

    def _from_python(self) -> list[_Origin]:
        given = self._spec.texts or self._spec.arrays
        return [_Origin(str(index), given=partial(given.__getitem__, index)) for index in range(len(given))]

    def _from_files(self, found: DataSet) -> list[_Origin]:
        """What the first --input names goes through the user's function or the tokenizer, if there is one."""
        origins = [_Origin(*each) for each in found.samples]
        if not self._is_prepared:
            return origins
        paths = [split_name(self._graph, each.files[0])[1] for each in origins]
        origins = [replace(each, files=each.files[1:], source=path) for each, path in zip(origins, paths, strict=True)]
        if function := self._spec.preprocess:
            return [
                replace(x, given=partial(_prepared, function, path)) for x, path in zip(origins, paths, strict=True)
            ]
        if paths != [split_name(self._graph, self._spec.files[0])[1]] * len(paths):
            return [replace(x, given=partial(read_prompt, path)) for x, path in zip(origins, paths, strict=True)]
        self.naming = Naming.NONE
        return [replace(origins[0], name=name, given=text.__str__) for name, text in read_prompts(paths[0]).items()]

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
        rows = {name: rows_in(stack, self._graph.tensors[name]) for name, stack in stacks.items()}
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


def _prepared(function: Callable[[str], Any], path: Path) -> Any:
    if not path.exists():
        raise InputError(f"{path}: no such file")
    try:
        return function(str(path))
    except (Exception, SystemExit) as error:  # the user's code may fail in any way
        raise InputError(f"{path}: the preprocessing fails: {failure_of(function, error)}") from error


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


def first_sample(graph: Graph, spec: FeedSpec, stored: TensorSet | None = None) -> Sample:
    """For what runs on one sample. Its notes say so if there are more."""
    samples = Samples(graph, spec, () if stored is None else (stored,))
    taken = [f"took the first of {len(samples):,} samples"] if len(samples) > 1 else []
    return replace(samples.first, notes=(*taken, *samples.first.notes))
