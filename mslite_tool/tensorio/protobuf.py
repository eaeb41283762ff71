"""ONNX's TensorProto files."""

from __future__ import annotations

from pathlib import Path

from mslite_tool.errors import BAD_DATA, InputError
from mslite_tool.graph import Array
from mslite_tool.tensorio.tensor_set import Entry, TensorSet
from mslite_tool.text import format_shape


def read_pb(path: Path) -> TensorSet:
    name, _ = _parse(path)  # the values are dropped until they are asked for
    return TensorSet.of("ONNX tensor", [Entry(name or path.stem, path, lambda: _parse(path)[1], named=bool(name))])


def _parse(path: Path) -> tuple[str, Array]:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        proto = onnx.load_tensor_from_string(path.read_bytes())
    except DecodeError:
        proto = onnx.TensorProto()
    if not proto.data_type or not isinstance(proto.name, str) or min(proto.dims, default=0) < 0:
        raise InputError("it is cut short, or is not an ONNX TensorProto")
    if proto.data_location == proto.EXTERNAL:
        raise InputError("its values are in another file; save the tensor with its data")
    try:
        return proto.name, onnx.numpy_helper.to_array(proto)
    except BAD_DATA:
        raise InputError(f"its values do not fit type {proto.data_type} and shape {format_shape(proto.dims)}") from None
