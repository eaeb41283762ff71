"""Reads the tables of `schema` into plain records, checking every offset against the file."""

from __future__ import annotations

import struct
from functools import cache
from mmap import mmap
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
from flatbuffers import number_types
from flatbuffers.table import Table

from mslite_tool.errors import ModelError
from mslite_tool.graph import Array
from mslite_tool.importers.mslite.schema import SCALARS, Field, fields_of, primitive_name
from mslite_tool.importers.options import Unnamed
from mslite_tool.importers.slots import unknown_in

# A table's fields by name. An enum is its value's name, a byte vector an array, any other vector a tuple.
# `unknown` says what the table has besides, or any table that is part of it.
Record: TypeAlias = SimpleNamespace

_PLAIN_TYPES = {*SCALARS, "string"}
_OWN_REASONS = ("CNode", "Tensor")  # what these have that is not known concerns only some layers
# No result here depends on these fields of a QuantParam, and a model may have very many.
_UNUSED = ("min", "max", "narrowRange", "inited", "dstDtype", "roundType", "multiplier")
_DAMAGED = "the file is truncated or damaged: an offset points outside it"


def read_root(data: bytes, table: str) -> Record:
    try:
        return _Reader(data).record(Table(data, 0).Indirect(0), table)
    except (struct.error, TypeError, ValueError, IndexError) as error:  # how the runtime and NumPy refuse an offset
        raise ModelError(_DAMAGED) from error


@cache
def defaults_of(table: str) -> Record:
    return _Reader(b"").record(None, table)


def root_string(data: bytes | mmap, slot: int) -> bytes:
    """One string of the root table of what may not be a flatbuffer at all. Empty if there is none."""
    try:
        root = Table(data, Table(data, 0).Indirect(0))
        return root.String(root.Pos + offset) if (offset := root.Offset(_vtable_offset(slot))) else b""
    except (struct.error, TypeError):
        return b""


def _vtable_offset(slot: int) -> int:
    return 4 + 2 * slot


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._bytes = np.frombuffer(data, np.uint8)
        self._budget = 4 * len(data)  # of vector elements: tables that share vectors could make the work quadratic

    def record(self, position: int | None, name: str) -> Record:
        """The table at `position`. An absent one has all its defaults."""
        table = Table(self._data, position or 0)
        values: dict[str, Any] = {}
        fields = fields_of(name)
        unknown = None if position is None else unknown_in(table, len(fields), name)
        for slot, field in enumerate(fields):
            offset = 0 if position is None else table.Offset(_vtable_offset(slot))
            if field.is_vector:
                values[field.name] = self._vector(table, offset, field)
            elif field.type in SCALARS:
                values[field.name] = self._scalar(table, offset, field)
            elif field.type == "string":
                values[field.name] = self._elements(table, offset, "u1").tobytes().decode(errors="replace")
            else:
                inner = primitive_name(values["type"]) if field.type == "union" else field.type
                values[field.name] = self.record(table.Indirect(table.Pos + offset) if offset else None, inner)
            if field.type not in _PLAIN_TYPES and field.type not in _OWN_REASONS and (inside := values[field.name]):
                for part in inside if isinstance(inside, tuple) else [inside]:
                    unknown = unknown or part.unknown
        return Record(**values, unknown=unknown)

    def _scalar(self, table: Table, offset: int, field: Field) -> Any:
        dtype = np.dtype(SCALARS[field.type])
        stored = np.frombuffer(self._data, dtype, 1, table.Pos + offset)[0] if offset else dtype.type(field.default)
        # The shortest decimal that is the same float32 is what the model's author wrote.
        value = float(str(stored)) if field.type == "float" else stored.item()
        if field.names:
            return field.names[int(value)] if 0 <= value < len(field.names) else Unnamed(value)
        return value

    def _elements(self, table: Table, offset: int, dtype: str) -> Array:
        if not offset:
            return np.zeros(0, dtype)
        count = table.Get(number_types.Uint32Flags, table.Indirect(table.Pos + offset))
        elements = np.frombuffer(self._data, dtype, count, table.Vector(offset))
        self._budget -= count
        if self._budget < 0:
            raise ModelError("the file is damaged: its tables overlap")
        return elements

    def _vector(self, table: Table, offset: int, field: Field) -> Any:
        if field.type in SCALARS:
            elements = self._elements(table, offset, SCALARS[field.type])
            return elements if field.type == "ubyte" else tuple(elements.tolist())
        jumps = self._elements(table, offset, "<u4")
        positions = (table.Vector(offset) if offset else 0) + 4 * np.arange(len(jumps)) + jumps
        if field.type == "QuantParam":
            return self._columns(positions, field.type) if len(positions) else None
        return tuple(self.record(position, field.type) for position in positions.tolist())

    def _columns(self, positions: Array, name: str) -> Record:
        """Tables of scalars as one array per field. A model may have a table for each of 100,000 channels."""
        vtables = positions - self._gather(positions, "<i4")
        sizes = self._gather(vtables, "<u2")
        columns, fields = {}, fields_of(name)
        longer = positions[sizes > _vtable_offset(len(fields))].tolist()
        reasons = (unknown_in(Table(self._data, position), len(fields), name) for position in longer)
        for slot, field in enumerate(fields):
            if field.name in _UNUSED:
                continue
            listed = _vtable_offset(slot) < sizes
            offsets = self._gather(vtables + listed * _vtable_offset(slot), "<u2") * listed
            column = np.full(len(positions), field.default, SCALARS[field.type])
            column[offsets > 0] = self._gather((positions + offsets)[offsets > 0], SCALARS[field.type])
            columns[field.name] = column
        return Record(**columns, unknown=next(filter(None, reasons), None))

    def _gather(self, positions: Array, dtype: str) -> Array:
        return self._bytes[positions[:, None] + np.arange(np.dtype(dtype).itemsize)].view(dtype)[:, 0]
