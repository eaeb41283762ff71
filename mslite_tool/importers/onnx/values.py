"""The names and types of values, as the file declares them."""

from __future__ import annotations

from typing import Any

import numpy as np
from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet

from mslite_tool.errors import UnsupportedError
from mslite_tool.graph import Dim, Tensor
from mslite_tool.importers.onnx.library import proto
from mslite_tool.importers.unknown import unknown_field

_NAMES = {"FLOAT": "float32", "DOUBLE": "float64", "STRING": "object"} | {
    name.upper(): name
    for name in (
        "bool",
        "float16",
        "complex64",
        "complex128",
        *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)),
    )
}
_NUMPY_TYPES = {proto.TensorProto.DataType.Value(name): np.dtype(dtype) for name, dtype in _NAMES.items()}


def text(field: str | bytes) -> str:
    """Protobuf hands over a string that is not UTF-8 as bytes."""
    return field if isinstance(field, str) else field.decode(errors="backslashreplace")


def require_known(message: Message) -> None:
    """Protobuf sets aside the fields, and the values of enumerations, that are newer than the onnx package."""
    if len(fields := UnknownFieldSet(message)):
        raise UnsupportedError(unknown_field(type(message).__name__, fields[0].field_number))


def dtype_of(element_type: int) -> np.dtype[Any]:
    if element_type in _NUMPY_TYPES:
        return _NUMPY_TYPES[element_type]
    from onnx import helper

    try:
        return helper.tensor_dtype_to_np_dtype(element_type)
    except KeyError:
        raise UnsupportedError(f"its element type, {element_type}, is not known") from None


def element_type_of(dtype: np.dtype[Any]) -> int:
    if found := [code for code, each in _NUMPY_TYPES.items() if each == dtype]:
        return found[0]
    from onnx import helper

    return helper.np_dtype_to_tensor_dtype(dtype)


def declared(info: proto.ValueInfoProto) -> Tensor:
    """Sequences, optionals and maps have neither dtype nor shape."""
    kind = info.type.tensor_type
    shape = tuple(map(_dim, kind.shape.dim)) if kind.HasField("shape") else None
    return Tensor(text(info.name), dtype_of(kind.elem_type) if kind.elem_type else None, shape)


def _dim(dim: proto.TensorShapeProto.Dimension) -> Dim:
    # Some exporters write a dynamic extent as -1.
    return dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else text(dim.dim_param) or "?"
