"""Tensor data: inside the file, in files beside it, or sparse."""

from __future__ import annotations

import math
import re
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mslite_tool import limits
from mslite_tool.errors import UnsupportedError
from mslite_tool.files import FileBytes
from mslite_tool.graph import Array, Shape
from mslite_tool.importers.external import ExternalFiles
from mslite_tool.importers.onnx.library import proto
from mslite_tool.importers.onnx.values import dtype_of, require_known, text
from mslite_tool.ops.rules import require

_NARROW = re.compile(r"(?:u?int|float)([246])(?:_|$)")  # the types that are packed several to a byte
_EXTERNAL_KEYS = {"location", "offset", "length", "checksum", "basepath"}
_PLAIN_FIELDS: dict[int, str] = {
    proto.TensorProto.FLOAT: "float_data",
    **dict.fromkeys((proto.TensorProto.INT8, proto.TensorProto.UINT8, proto.TensorProto.INT32), "int32_data"),
    proto.TensorProto.INT64: "int64_data",
}


class Weights:
    """Decodes the tensors of the model at `path` into read-only arrays."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.external = ExternalFiles(path)

    @cached_property
    def _content(self) -> FileBytes:
        """Opened on first use, since an operator's definition has no file."""
        return FileBytes(self._path)

    def dense(self, tensor: proto.TensorProto, place: slice | None = None) -> Array:
        """`place` is where its bytes lie in the model's file, if they were left there."""
        require_known(tensor)
        if tensor.HasField("segment"):
            raise UnsupportedError("it is stored in segments")
        dtype, shape = dtype_of(tensor.data_type), _shape(tensor)
        narrow = _NARROW.match(dtype.name)
        needed = _stored_size(dtype, shape)
        if tensor.data_location == tensor.EXTERNAL:
            raw = self.external.read(*external_place(tensor))
        elif place is not None:
            raw = self._content.read(place.start, place.stop - place.start)
        elif tensor.HasField("raw_data"):
            raw = np.frombuffer(tensor.raw_data, np.uint8)
        else:
            return _read_only(_listed(tensor, needed if narrow else math.prod(shape) * (1 + (dtype.kind == "c"))))
        require(len(raw) == needed, f"{dtype}{list(shape)} needs {needed:,} bytes, but it has {len(raw):,}")
        if narrow:
            from onnx import numpy_helper

            packed = proto.TensorProto(data_type=tensor.data_type, dims=shape, raw_data=raw.tobytes())
            return _read_only(numpy_helper.to_array(packed))
        require(dtype.kind != "O", "strings cannot be stored as raw bytes")
        values = raw != 0 if dtype.kind == "b" else raw.view(dtype)
        return _read_only(values.reshape(shape))

    def sparse(self, tensor: proto.SparseTensorProto) -> Array:
        require_known(tensor)
        values, indices, shape = self.dense(tensor.values), self.dense(tensor.indices), _shape(tensor)
        limits.TENSOR_BYTES.check(math.prod(shape) * values.itemsize, f"a sparse tensor of shape {list(shape)}")
        require(indices.shape[:1] == values.shape, "its values and indices differ in number")
        result = np.zeros(shape, values.dtype)
        if indices.ndim == 2:
            result[tuple(indices.T)] = values
        else:
            result.reshape(-1)[indices] = values
        return _read_only(result)


def external_place(tensor: proto.TensorProto) -> tuple[str, int, int]:
    """The file, offset and length of a tensor's external data."""
    entries = {text(entry.key): text(entry.value) for entry in tensor.external_data}
    if unknown := entries.keys() - _EXTERNAL_KEYS:
        raise UnsupportedError(f"its external data has the key {min(unknown)!r}, which is not known")
    offset, length = (int(entries.get(key) or 0) for key in ("offset", "length"))
    return entries.get("location", ""), offset, length or _stored_size(dtype_of(tensor.data_type), _shape(tensor))


def _stored_size(dtype: np.dtype[Any], shape: Shape) -> int:
    narrow = _NARROW.match(dtype.name)
    return -(-math.prod(shape) * (int(narrow[1]) if narrow else 8 * dtype.itemsize) // 8)


def _shape(tensor: proto.TensorProto | proto.SparseTensorProto) -> Shape:
    require(min(tensor.dims, default=0) >= 0, f"its shape {list(tensor.dims)} has a negative extent")
    return tuple(tensor.dims)


def _listed(tensor: proto.TensorProto, needed: int) -> Array:
    """The data of a tensor that lists its values in the field for its type."""
    if (field := _PLAIN_FIELDS.get(tensor.data_type)) and len(values := getattr(tensor, field)) == needed:
        return np.array(values).astype(dtype_of(tensor.data_type)).reshape(tuple(tensor.dims))
    from onnx import helper, numpy_helper

    count = len(getattr(tensor, helper.tensor_dtype_to_field(tensor.data_type)))
    fits = count in (needed, math.prod(tensor.dims))
    require(fits, f"shape {list(tensor.dims)} needs {needed:,} values, but it has {count:,}")
    return numpy_helper.to_array(tensor)


def _read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array
