"""An operator's options as a dictionary, with the schema's field names and enumerations spelt out."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import tflite
from flatbuffers import flexbuffers
from flatbuffers.number_types import Uint8Flags

from mslite_tool.errors import BAD_DATA
from mslite_tool.importers.options import Unnamed
from mslite_tool.importers.slots import field_at, unknown_in
from mslite_tool.importers.tflite.layouts import QUANT_SPEC, enum_names, options_layout

_UNIONS = enum_names(tflite.BuiltinOptions), enum_names(tflite.BuiltinOptions2)
_TYPE_FIELDS = ("in_data_type", "out_data_type", "output_type", "out_type", "idx_out_type", "quantized_bias_type")
ENUMS = {
    "padding": enum_names(tflite.Padding),
    "fused_activation_function": enum_names(tflite.ActivationFunctionType),
    "weights_format": enum_names(tflite.FullyConnectedOptionsWeightsFormat),
    "kernel_type": enum_names(tflite.LSTMKernelType),
    "mode": enum_names(tflite.MirrorPadMode),
    **dict.fromkeys(_TYPE_FIELDS, enum_names(tflite.TensorType)),
}
_EMPTY_TABLE = struct.pack("<HHi", 4, 4, 4), 4  # a vtable with no field, and where the table that uses it starts


class FileOptions(NamedTuple):
    values: dict[str, Any]
    defaults: dict[str, Any]
    unknown: str | None = None  # what the table has besides


def builtin_options(operator: Any) -> FileOptions:
    if number := operator.BuiltinOptionsType():
        name, table = _UNIONS[0].get(number), operator.BuiltinOptions()
    else:
        name, table = _UNIONS[1].get(number := operator.BuiltinOptions2Type()), operator.BuiltinOptions2()
    if table is None or not number:
        return FileOptions({}, {})
    if name is None:
        return FileOptions({}, {}, unknown_in(table, 0, f"options of type {number}"))
    values, defaults = _values(name, table.Bytes, table.Pos), _defaults(name)
    if name == "FullyConnectedOptions" and (field := field_at(table, QUANT_SPEC)) and table.VectorLen(field):
        values["quant_spec"] = custom_options(table.GetVectorAsNumpy(Uint8Flags, field).tobytes())
    return FileOptions(values, defaults, unknown_in(table, len(options_layout(name)), name))


def _values(name: str, content: bytes, position: int) -> dict[str, Any]:
    options = getattr(tflite, name)()
    options.Init(content, position)
    return {field: _plain(field, read(options)) for field, read in _fields(name).items()}


@cache
def _defaults(name: str) -> dict[str, Any]:
    return _values(name, *_EMPTY_TABLE)


@cache
def _fields(table: str) -> dict[str, Callable[[Any], Any]]:
    """The accessor of each field of a generated class."""
    members = vars(getattr(tflite, table))
    fields = {}
    for name, accessor in members.items():
        if not re.search(r"^(_|GetRootAs|Init$)|(Identifier|Length|IsNone|AsNumpy)$", name):
            field = re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()
            fields[field] = _vector_reader(members[f"{name}AsNumpy"]) if f"{name}AsNumpy" in members else accessor
    return fields


def _vector_reader(accessor: Callable[[Any], Any]) -> Callable[[Any], list[Any]]:
    return lambda options: found.tolist() if isinstance(found := accessor(options), np.ndarray) else []


def _plain(field: str, value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return ENUMS[field].get(value, Unnamed(value)) if field in ENUMS and isinstance(value, int) else value


def custom_options(raw: bytes) -> dict[str, Any]:
    """The entries of a FlexBuffers map, as most operators store. Anything else stays `custom_options`."""
    try:
        entries = flexbuffers.GetRoot(raw).AsMap
        if len(entries) < len(raw):
            return {key.AsKey: _flat(entries.Values[i], len(raw)) for i, key in enumerate(entries.Keys)}
    except (*BAD_DATA, struct.error):
        pass
    return {"custom_options": raw} if raw else {}


def _flat(item: Any, limit: int) -> Any:
    """Nested containers are not followed: a damaged one could expand without end."""
    if item.IsMap or (item.IsVector and (len(item.AsVector) > limit or any(x.IsVector for x in item.AsVector))):
        raise ValueError("nested options")
    return item.Value
