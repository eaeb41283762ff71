"""The fields of the schema that are newer than the `tflite` package's bindings, read by their slots."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from flatbuffers.number_types import Int32Flags, Uint32Flags, Uint64Flags

from mslite_tool.importers.slots import field_at, number_at, string_at, tables_at

BLOCKWISE = 2  # in the union QuantizationDetails


@dataclass(frozen=True)
class Blocks:
    scales: int  # the index of a tensor
    zero_points: int  # the same, or -1
    size: int  # along the last axis
    shape: tuple[int, ...]  # of a block, if the file gives that too


@dataclass(frozen=True)
class ExternalBuffer:
    location: str
    offset: int
    length: int
    packing: str


def blocks(quantization: Any) -> Blocks:
    if (table := quantization.Details()) is None:
        raise ValueError("no details")
    scales, zero_points, size = (number_at(table, slot, Int32Flags) for slot in range(3))
    shape = table.GetVectorAsNumpy(Int32Flags, field).tolist() if (field := field_at(table, 3)) else ()
    return Blocks(scales, zero_points, size, tuple(shape))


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
        )
        for each in tables_at(model._tab, 9)
    }
