"""Fields of flatbuffer tables by their place in the schema, for what generated bindings do not have or tell."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from flatbuffers.table import Table

from mslite_tool.errors import UnsupportedError
from mslite_tool.importers.unknown import unknown_field

# For each slot that is known, what it holds: None for a scalar, or else what it points at. That is a vector's item
# size, a table's layout, or a list of one for a vector of tables. For a union it is a function of the slot before.
Layout: TypeAlias = tuple["int | Layout | list[Layout] | Callable[[int], Layout] | None", ...]
STRING = 0  # in place of an item size

_OFFSET, _SIZE = struct.Struct("<i"), struct.Struct("<H")


def unknown_in(table: Table, known: int, holder: str) -> str | None:
    """The reason to refuse a table that has a field after the `known` ones."""
    vtable = table.Pos - _OFFSET.unpack_from(table.Bytes, table.Pos)[0]
    start, end = vtable + 4 + 2 * known, vtable + _SIZE.unpack_from(table.Bytes, vtable)[0]
    if start < end and (further := bytes(table.Bytes[start:end]).rstrip(b"\0")):
        return unknown_field(holder, known + (len(further) - 1) // 2)
    return None


def require_known(table: Table, layout: Layout, holder: str) -> None:
    if reason := unknown_in(table, len(layout), holder):
        raise UnsupportedError(reason)


def field_at(table: Table, slot: int) -> int:
    return int(table.Offset(4 + 2 * slot))


def number_at(table: Table, slot: int, flags: Any) -> int:
    return int(table.Get(flags, table.Pos + field)) if (field := field_at(table, slot)) else 0


def string_at(table: Table, slot: int) -> str:
    return str(table.String(table.Pos + field), errors="replace") if (field := field_at(table, slot)) else ""


def tables_at(table: Table, slot: int) -> Iterator[Table]:
    if field := field_at(table, slot):
        start = table.Vector(field)
        yield from (Table(table.Bytes, table.Indirect(start + 4 * index)) for index in range(table.VectorLen(field)))


def table_at(table: Table, slot: int) -> Table:
    if not (field := field_at(table, slot)):
        raise ValueError("a table is missing")
    return Table(table.Bytes, table.Indirect(table.Pos + field))
