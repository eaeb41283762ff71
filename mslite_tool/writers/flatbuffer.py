"""Take a flatbuffer's tables apart, and write them again."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import flatbuffers
import numpy as np

from mslite_tool.errors import UnsupportedError
from mslite_tool.graph import Array
from mslite_tool.importers.slots import STRING, Layout

_SCALARS = {1: "Uint8", 2: "Uint16", 4: "Uint32", 8: "Uint64"}
_DATA_ALIGNMENT = 16  # runtimes compute on weights in place


@dataclass(frozen=True)
class Vector:
    data: bytes | memoryview
    item: int  # bytes each; 0 for a string

    @staticmethod
    def of(values: Iterable[int]) -> Vector:
        """Of 32-bit integers."""
        return Vector(np.array(list(values), "<i4").tobytes(), 4)

    @staticmethod
    def text(text: str) -> Vector:
        return Vector(text.encode(errors="replace"), 0)

    def integers(self) -> list[int]:
        return np.frombuffer(self.data, "<i4").tolist()


@dataclass(frozen=True)
class Unknown:
    """A field that the layout lacks. It may point elsewhere, so it cannot be written again."""

    slot: int


# By slot: a scalar's bytes, a `Vector`, a table, a list of tables, or `Unknown`.
Table: TypeAlias = dict[int, Any]


def unknown_fields(table: Table) -> Table:
    """For a new table that takes the place of this one, so that it does not lose them unnoticed."""
    return {slot: each for slot, each in table.items() if isinstance(each, Unknown)}


def number(table: Table, slot: int, size: int = 4) -> int:
    """An unsigned field whose default is 0."""
    return int.from_bytes(table.get(slot, b"")[:size], "little")


def scalar(value: int) -> bytes:
    return struct.pack("<i", value)


def packed(whole: Array, bits: int) -> Array:
    """Along the last axis, as bytes with the low bits first."""
    digits = np.unpackbits(whole.astype("<u2", order="C")[..., None].view(np.uint8), -1, bits, "little")
    return np.packbits(digits.reshape(*whole.shape[:-1], -1), -1, "little")


def read_table(content: memoryview, layout: Layout, field: int = 0) -> Table:
    """The one that the offset at `field` points at, in a file that an importer has checked."""
    start = _follow(content, field)
    vtable = start - struct.unpack_from("<i", content, start)[0]
    length, size = struct.unpack_from("<HH", content, vtable)
    offsets = struct.unpack_from(f"<{length // 2 - 2}H", content, vtable + 4)
    table: Table = {}
    for slot, offset in ((slot, offset) for slot, offset in enumerate(offsets) if offset):
        at = start + offset
        if slot >= len(layout):
            table[slot] = Unknown(slot)
        elif (kind := layout[slot]) is None:
            # It is as wide as its room and its place allow: that is its own width, or has padding after it.
            room = min((each for each in offsets if each > offset), default=size) - offset
            table[slot] = bytes(content[at : at + max(n for n in _SCALARS if n <= max(room, 1) and at % n == 0)])
        elif isinstance(kind, int | list):
            first = _follow(content, at) + 4
            (count,) = struct.unpack_from("<I", content, first - 4)
            if isinstance(kind, int):
                table[slot] = Vector(content[first : first + count * max(kind, 1)], kind)
            else:
                table[slot] = [read_table(content, kind[0], first + 4 * index) for index in range(count)]
        else:
            table[slot] = read_table(content, kind(number(table, slot - 1, 1)) if callable(kind) else kind, at)
    return table


def _follow(content: memoryview, field: int) -> int:
    return field + int(struct.unpack_from("<I", content, field)[0])


def file_of(root: Table, identifier: bytes) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(_written(builder, root), identifier)
    return bytes(builder.Output())


def _written(builder: Any, value: Table | Vector | list[Table] | Unknown) -> int:
    if isinstance(value, Unknown):
        raise UnsupportedError(
            f"the model cannot be cut or rewritten: a copy would lose field {value.slot} of a table, which is not known"
        )
    if isinstance(value, Vector):
        if value.item == STRING:
            return int(builder.CreateString(bytes(value.data)))
        builder.Prep(_DATA_ALIGNMENT, len(value.data))
        return int(builder.CreateNumpyVector(np.frombuffer(value.data, f"<u{value.item}")))
    if isinstance(value, list):
        offsets = [_written(builder, each) for each in value]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return int(builder.EndVector())
    pointed = {slot: _written(builder, each) for slot, each in value.items() if not isinstance(each, bytes)}
    builder.StartObject(max(value, default=-1) + 1)
    for slot, each in value.items():
        if slot in pointed:
            builder.PrependUOffsetTRelative(pointed[slot])
        else:
            getattr(builder, f"Prepend{_SCALARS[len(each)]}")(int.from_bytes(each, "little"))
        builder.Slot(slot)
    return int(builder.EndObject())
