"""A tensor as MindSpore Lite's TensorToString prints it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from mslite_tool.graph import Array, Quant, Value, is_float
from mslite_tool.importers.mslite.schema import DTYPES, STRING, TENSOR_LIST
from mslite_tool.text import printable

SHOWN = 10
_TYPE_IDS = {name: number for number, name in reversed(DTYPES.items())}  # the first id of each type
_TYPE_IDS |= {"complex64": 47, "complex128": 48, "int4": 49}


def tensor_to_string(name: str, value: Value, quant: Quant | None = None) -> str:
    """A heading and the first values. Quantised tensors add their real values, and lists their items."""
    if value is None:
        return _heading(name, 0, 0, ()) + "\n(no value)"
    if isinstance(value, list):
        items = (tensor_to_string(f"{name}[{index}]", item, quant) for index, item in enumerate(value))
        return "\n".join([_heading(name, TENSOR_LIST, len(value), (len(value),)), *items])
    type_id = STRING if value.dtype.kind in "OUS" else _TYPE_IDS.get(value.dtype.name, 0)
    lines = [_heading(name, type_id, value.size, value.shape), _listed(value.flat[:SHOWN])]
    if quant:
        lines += [f"Real ({quant}): ", _listed(_first_real(value, quant))]
    return "\n".join(lines)


def format_value(value: Any) -> str:
    """One element: floats with six decimals, booleans as 0 or 1."""
    scalar = np.asarray(value)
    if is_float(scalar.dtype):
        return f"{float(scalar):f}"
    item = scalar.item()
    if isinstance(item, bytes):
        item = item.decode(errors="backslashreplace")
    return str(int(item)) if isinstance(item, bool) else printable(str(item))


def _heading(name: str, type_id: int, size: int, shape: Iterable[int]) -> str:
    extents = "".join(f"{extent} " for extent in shape)
    return f"name: {printable(name)}, DataType: {type_id}, Elements: {size}, Shape: [{extents}], Data: "


def _listed(values: Array) -> str:
    return "".join(f"{format_value(value)}, " for value in values)


def _first_real(raw: Array, quant: Quant) -> Array:
    """Without decoding the whole tensor."""
    scale, zero = (np.broadcast_to(each, raw.shape).flat[:SHOWN] for each in quant.spread(raw.shape))
    return (raw.flat[:SHOWN].astype(np.float64) - zero) * scale
