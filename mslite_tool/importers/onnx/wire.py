"""Takes the weights out of a serialised model, which protobuf would otherwise copy twice."""

from __future__ import annotations

from collections.abc import Iterator
from mmap import mmap

from mslite_tool.importers.onnx.library import proto

_VARINT, _SIZED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
_TO_WEIGHTS = (
    proto.ModelProto.GRAPH_FIELD_NUMBER,
    proto.GraphProto.INITIALIZER_FIELD_NUMBER,
    proto.TensorProto.RAW_DATA_FIELD_NUMBER,
)


def split_weights(data: mmap) -> tuple[bytes, list[slice | None]]:
    """The model without its initialisers' `raw_data`, and where that lies in `data` for each of them."""
    places: list[slice | None] = []

    def without_weights(message: slice, depth: int) -> bytes:
        kept = []
        for tag, whole, payload in _fields(data, message):
            if tag != _TO_WEIGHTS[depth] << 3 | _SIZED:
                kept.append(data[whole])
            elif depth == 2:
                places[-1] = payload
            else:
                if depth == 1:
                    places.append(None)
                inner = without_weights(payload, depth + 1)
                kept += [_encoded(tag), _encoded(len(inner)), inner]
        return b"".join(kept)

    return without_weights(slice(0, len(data)), 0), places


def _fields(data: mmap, message: slice) -> Iterator[tuple[int, slice, slice]]:
    """Each field's tag, its place, and the place of its payload."""
    at = message.start
    while (start := at) < message.stop:
        tag, at = _varint(data, at)
        if tag & 7 == _VARINT:
            size = _varint(data, at)[1] - at
        elif tag & 7 == _SIZED:
            size, at = _varint(data, at)
        elif (size := _FIXED_SIZES.get(tag & 7, 0)) == 0:
            raise ValueError(f"byte {start:,} starts no protobuf field")
        if at + size > message.stop:
            raise ValueError(
                f"the field at byte {start:,} needs {at + size - message.stop:,} more bytes than there are"
            )
        yield tag, slice(start, at + size), slice(at, at + size)
        at += size


def _varint(data: mmap, at: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    raise ValueError(f"the number at byte {at:,} does not end")


def _encoded(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _encoded(value >> 7)
