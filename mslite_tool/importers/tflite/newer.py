"""The fields of the schema that are newer than the `tflite` package's bindings, read by their slots."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from flatbuffers.number_types import Uint32Flags, Uint64Flags

from mslite_tool.importers.slots import number_at, string_at, tables_at, unknown_in
from mslite_tool.importers.tflite import layouts


@dataclass(frozen=True)
class ExternalBuffer:
    location: str
    offset: int
    length: int
    packing: str
    unknown: str | None


def external_buffer_id(tensor: Any) -> int:
    """0 if the tensor has none."""
    return number_at(tensor._tab, 10, Uint32Flags)


def external_buffers(model: Any) -> dict[int, ExternalBuffer]:
    """By id. A buffer's group is the file that holds it."""
    groups = dict(enumerate(string_at(each, 0) for each in tables_at(model._tab, 8)))
    return {
        number_at(each, 0, Uint32Flags): ExternalBuffer(
            groups.get(number_at(each, 1, Uint32Flags), ""),
            number_at(each, 2, Uint64Flags),
            number_at(each, 3, Uint64Flags),
            string_at(each, 4),
            unknown_in(each, len(layouts.EXTERNAL_BUFFER), "ExternalBuffer"),
        )
        for each in tables_at(model._tab, 9)
    }
