"""The tensors that a file or folder holds, and what it knows about them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from mslite_tool.errors import InputError, blaming
from mslite_tool.graph import Array, Shape, Tensor
from mslite_tool.tensorio.raw import from_raw

# Makes stored values into those of a model's input, where a file leaves that open, and says what it did.
Adapter: TypeAlias = Callable[[Array, Tensor], tuple[Array, list[str]]]


@dataclass(frozen=True)
class TextPrecision:
    """How finely a text file's numbers were written."""

    digits: int  # significant ones
    decimals: int | None = None  # set if every number has this many, as with %f

    def error(self, values: Array) -> Array:
        """The most that writing can have moved each of `values`."""
        if self.decimals is not None:
            return np.full(values.shape, 0.5 * 10.0**-self.decimals)
        with np.errstate(all="ignore"):
            return 0.5 * 10.0 ** (np.floor(np.log10(np.abs(values.astype(np.float64)))) + 1 - self.digits)


@dataclass(frozen=True, eq=False)
class Entry:
    """One tensor, not yet read."""

    name: str
    file: Path
    reader: Callable[[], Array]
    named: bool = True  # False if the name is only the file's stem
    untyped: bool = False  # `load` gives bytes, and `typed` the tensor
    spelled_bytes: int | None = None  # how many, if a text spells them out
    precision: TextPrecision | None = None  # set for text, whose dtype is a guess
    layout: str | None = None  # a dump's label, such as NHWC; it is given for any rank
    node: str | None = None  # the dumped node's name, with each "/" as "."
    index: int | None = None  # its place among the node's, or the model's, outputs or inputs
    is_loose: bool = False  # from a text that was not written for us, which may hold rival results
    adapt: Adapter | None = None
    keys: tuple[tuple[str, ...], ...] = ()  # each column that may name its rows
    headings: tuple[str, ...] = ()  # of its columns

    def load(self) -> Array:
        """As stored: it may be read-only, big-endian or in Fortran order."""
        with blaming(f"{self.file}: tensor {self.name!r}" if self.named else str(self.file), InputError):
            return self.reader()

    def holding(self, value: Array) -> Entry:
        """A part of it, such as a row, that is read already."""
        size = value.size if self.untyped else None
        return replace(self, reader=lambda: value, spelled_bytes=size, adapt=None, keys=(), headings=())

    def as_input(self, tensor: Tensor) -> tuple[Array, list[str]]:
        stored = self.load()
        with blaming(str(self.file), InputError):
            return self.adapt(stored, tensor) if self.adapt else (stored, [])

    def typed(self, dtype: DTypeLike, shape: Shape) -> Array:
        data = self.load()
        with blaming(str(self.file), InputError):
            return from_raw(data, np.dtype(dtype), shape)

    @property
    def size(self) -> int:
        """The bytes of an untyped entry."""
        return self.file.stat().st_size if self.spelled_bytes is None else self.spelled_bytes

    def fits(self, dtype: DTypeLike, shape: Shape) -> bool:
        """Whether an untyped entry has the size of such a tensor."""
        return self.size == math.prod(shape) * np.dtype(dtype).itemsize


@dataclass(frozen=True, eq=False)
class TensorSet(Mapping[str, Array]):
    """Tensors in their source's order. Each look-up reads afresh, so memory holds only those in use."""

    kind: str
    entries: Mapping[str, Entry]
    notes: tuple[str, ...] = ()  # choices made in reading, for the user
    input_entries: Mapping[str, Entry] = field(default_factory=dict)
    node_inputs: Mapping[tuple[str, int], Entry] = field(default_factory=dict)  # a dump's, weights included
    repeats: tuple[Entry, ...] = ()  # those that were skipped, since an earlier one has their name

    @classmethod
    def of(cls, kind: str, entries: Iterable[Entry], notes: Iterable[str] = ()) -> TensorSet:
        """The first entry of each name counts."""
        kept: dict[str, Entry] = {}
        repeats = [entry for entry in entries if kept.setdefault(entry.name, entry) is not entry]
        skipped = (f"{entry.file}: skipped a second tensor named {entry.name!r}" for entry in repeats)
        return cls(kind, kept, (*notes, *skipped), repeats=tuple(repeats))

    @property
    def inputs(self) -> TensorSet:
        """The model's inputs, where they are stored with its outputs."""
        return TensorSet(self.kind, self.input_entries)

    @property
    def files(self) -> tuple[Path, ...]:
        entries = (*self.entries.values(), *self.input_entries.values(), *self.node_inputs.values())
        return tuple(dict.fromkeys(entry.file for entry in entries))

    def __getitem__(self, name: str) -> Array:
        array = self.entries[name].load()
        return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))

    def __contains__(self, name: object) -> bool:
        return name in self.entries

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)
