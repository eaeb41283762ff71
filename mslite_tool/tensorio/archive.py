"""Stored results, and the ways in which they may fall into a part for each sample."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from mslite_tool import limits
from mslite_tool.errors import InputError
from mslite_tool.graph import Array, Graph
from mslite_tool.runtime.trace import Tensors, arrays
from mslite_tool.tensorio.loose.words import row_keys
from mslite_tool.tensorio.reading import NAME_MAP, TENSOR_SUFFIXES, TEXT_SUFFIXES, listing, read_tensors, tensor_files
from mslite_tool.tensorio.sample_names import count_up, pattern
from mslite_tool.tensorio.tensor_set import Entry, TensorSet, TextPrecision
from mslite_tool.text import by_value

_DEEPEST = 4  # folders, as in `pulled/results/cat/1.npy`
_Key = TypeVar("_Key")


class Part(NamedTuple):
    """What may be one sample's result: a file, a folder, a key's tensor, a row or a column."""

    name: str
    read: Callable[[], Mapping[str, Entry]]
    path: Path | None = None  # if it is a file or a folder


class Archive:
    """It is opened before the model, since it may hold its inputs. A file is read meanwhile, and a folder on demand."""

    def __init__(self, title: str, read: Callable[[], TensorSet], folder: Path | None = None) -> None:
        self.title, self._read, self.folder = title, read, folder
        if not folder:
            self.start_loading()

    @classmethod
    def open(cls, path: Path) -> Archive:
        return cls(str(path), partial(read_tensors, path), path if path.is_dir() else None)

    @classmethod
    def holding(cls, values: Mapping[str, Array]) -> Archive:
        entries = (Entry(name, Path("reference"), value.view) for name, value in values.items())
        return cls("the given tensors", partial(TensorSet.of, "mapping", entries))

    @cached_property
    def tensors(self) -> TensorSet:
        """All of it, as one set."""
        return self._read()

    def start_loading(self) -> Future[Loaded]:
        return self._loading

    @cached_property
    def _loading(self) -> Future[Loaded]:
        pool = ThreadPoolExecutor(1)
        loading = pool.submit(Loaded, {name: each for name, each in self.tensors.entries.items() if not each.untyped})
        pool.shutdown(wait=False)
        return loading

    @property
    def loaded(self) -> Loaded:
        return self._loading.result()

    @property
    def inputs(self) -> tuple[TensorSet, ...]:
        """Tensors that may be the model's inputs: one set, or one for each of ONNX's test data sets."""
        inner = listing(self.folder) if self.folder else []
        if len(data_sets := [each for each in inner if each.name.startswith("test_data_set_")]) > 1:
            return tuple(read_tensors(each).inputs for each in data_sets)
        entries, taken = _Lazy(self._input_entries), _Lazy(lambda: self.readable.node_inputs)
        return (TensorSet("", entries, node_inputs=taken),)

    def _input_entries(self) -> Mapping[str, Entry]:
        entries = self.readable.entries.items()
        return self.readable.input_entries or {name: x for name, x in entries if x.named or x.index is None}

    @cached_property
    def readable(self) -> TensorSet:
        """A folder of the samples' folders is no set of tensors."""
        try:
            return self.tensors
        except InputError:
            return TensorSet("", {})

    def levels(self) -> Iterator[list[Part]]:
        """The files and folders at each depth, with text only where it may be a result."""
        root, folders = self.folder, [self.folder] if self.folder else []
        for _ in range(_DEEPEST):
            paths = [path for folder in folders for path in listing(folder)]
            if not root or not paths or root / NAME_MAP in paths:
                return
            folders = [path for path in paths if path.is_dir()]
            kept = {*folders, *(path for path in paths if path.suffix.lower() in TENSOR_SUFFIXES + TEXT_SUFFIXES)}
            yield [
                Part("/".join(path.parts[len(root.parts) :]), partial(_entries_at, path), path)
                for path in paths
                if path in kept
            ]

    def rows(self, graph: Graph) -> Iterator[list[Part]]:
        """For each column that may name them, the rows of all the tables."""
        entries = self.tensors.entries
        if not any(each.keys for each in entries.values()) and self.tensors.kind not in ("npz", "mapping", "folder"):
            return
        listed = (
            name for name, x in entries.items() if not (x.untyped or name in self.loaded or name in graph.tensors)
        )
        texts = {name: entries[name].load() for name in listed}
        shared = row_keys(
            (name.removesuffix("s"), each.astype(str).tolist()) for name, each in texts.items() if each.ndim == 1
        ) or next((each.keys for each in entries.values() if each.keys), ())
        series = {name: _series(each.headings, graph) for name, each in entries.items() if each.headings}
        tables: dict[tuple[tuple[str, ...], ...], list[str]] = {}
        for name in self.loaded if shared else ():
            if entries[name].keys or self.loaded.shape(name)[:1] == (len(shared[0]),):
                tables.setdefault(entries[name].keys or shared, []).append(name)
        for column in range(max(map(len, tables), default=0)):
            yield [
                Part(key, partial(self._row, names, row, series))
                for keys, names in tables.items()
                for row, key in enumerate(keys[min(column, len(keys) - 1)])
            ]

    def columns(self) -> list[Part]:
        """Of the only table."""
        entries = self.tensors.entries
        return [
            Part(heading, partial(self._slices, [name], (slice(None), at)))
            for name, entry in (entries.items() if len(entries) == 1 else ())
            if len(entry.headings) > 1 and name in self.loaded
            for at, heading in enumerate(entry.headings)
        ]

    def keys(self) -> list[Part]:
        """The tensors of one file. They were written alike, however short some of their numbers are."""
        entries = self.tensors.entries
        if len(entries) < 2 or len({each.file for each in entries.values()}) > 1:
            return []
        finest = _finest([each.precision for each in entries.values() if each.precision])
        return [Part(name, partial(self._alone, name, finest)) for name in entries]

    def _row(self, names: list[str], row: int, series: Mapping[str, list[int]]) -> dict[str, Entry]:
        """Beside a `series` of columns, each other one is a number of its own, such as a class or a time."""
        found = self._slices(names, (row,))
        for name in (name for name in names if series.get(name)):
            values, entry = self.loaded[name][row], found[name]
            others = ((at, title) for at, title in enumerate(entry.headings) if at not in series[name])
            found |= {title: replace(entry.holding(values[at, ...]), named=True) for at, title in others}
            found[name] = entry.holding(values[series[name]])
        return found

    def _slices(self, names: list[str], index: tuple[int | slice, ...]) -> dict[str, Entry]:
        return {name: self.tensors.entries[name].holding(self.loaded[name][*index, ...]) for name in names}

    def _alone(self, name: str, precision: TextPrecision | None) -> dict[str, Entry]:
        entry = replace(self.tensors.entries[name], named=False, precision=precision)
        return {name: entry.holding(self.loaded[name]) if name in self.loaded else entry}


def _series(headings: Sequence[str], graph: Graph) -> list[int]:
    """Columns such as `p0` to `p9`, in order, if they and not all the columns are as many as an output has values."""
    shapes = (graph.tensors[name].shape or () for name in graph.outputs)
    sizes = {math.prod(each for each in shape if isinstance(each, int)) for shape in shapes}
    patterns = list(map(pattern, headings))
    [(commonest, _)] = Counter(patterns).most_common(1)
    own = [at for at, each in enumerate(patterns) if each == commonest]
    if count_up([headings[at] for at in own]):
        own.sort(key=lambda at: by_value(headings[at]))
    return own if len(own) > 1 and len(own) in sizes and len(headings) not in sizes - {len(own)} else []


def _entries_at(path: Path) -> Mapping[str, Entry]:
    found = read_tensors(path)
    if path.is_dir():
        check_one_version(path, found)
    return found.entries


def check_one_version(folder: Path, found: TensorSet) -> None:
    """Of two files in a folder that hold one tensor, neither is to be taken."""
    if found.kind != "folder" or (folder / NAME_MAP).exists():
        return
    pairs = [(found.entries[each.name].file, each.file) for each in found.repeats]
    stems = {file.with_suffix(""): file for file in found.files}
    for parent in {file.parent for file in found.files}:
        texts = tensor_files(path for path in listing(parent) if path.suffix.lower() in TEXT_SUFFIXES)
        pairs += [(stems[stem], text) for text in texts if (stem := text.with_suffix("")) in stems]
    if rivals := next((pair for pair in pairs if pair[0] != pair[1]), None):
        raise InputError(
            f"{rivals[0]} and {rivals[1]} could each be the result; keep one, "
            "or if they are those of several samples, give all these as --input"
        )


def _finest(precisions: list[TextPrecision]) -> TextPrecision | None:
    decimals = {each.decimals for each in precisions}
    digits = max((each.digits for each in precisions), default=0)
    return TextPrecision(digits, decimals.pop() if len(decimals) == 1 else None) if precisions else None


class _Lazy(Mapping[_Key, Entry]):
    def __init__(self, read: Callable[[], Mapping[_Key, Entry]]) -> None:
        self._read = cache(read)

    def __getitem__(self, key: _Key) -> Entry:
        return self._read()[key]

    def __iter__(self) -> Iterator[_Key]:
        return iter(self._read())

    def __len__(self) -> int:
        return len(self._read())


class Loaded(Tensors):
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
