"""Fields of flatbuffer tables that have no generated bindings, by their place in the schema."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from flatbuffers.table import Table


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
