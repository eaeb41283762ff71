"""Bytes without a header."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from mslite_tool.errors import InputError
from mslite_tool.graph import Array, Shape
from mslite_tool.text import format_shape

_TYPES_BY_SIZE = {1: "uint8 or int8", 2: "float16 or int16", 4: "float32 or int32", 8: "float64 or int64"}


def from_raw(data: Array, dtype: np.dtype[Any], shape: Shape) -> Array:
    if dtype.hasobject or not dtype.itemsize:
        raise InputError("raw bytes cannot hold strings; use .npy or .pb")
    count = math.prod(shape)
    if data.size != count * dtype.itemsize:
        raise InputError(
            f"it has {data.size:,} bytes, but {dtype} {format_shape(shape)} takes {count * dtype.itemsize:,}: "
            + _likely_cause(data.size, count, dtype.itemsize)
        )
    typed = data != 0 if dtype.kind == "b" else np.require(data.view(dtype), requirements="A")
    return typed.reshape(shape)


def _likely_cause(size: int, count: int, itemsize: int) -> str:
    wanted, causes = count * itemsize, []
    if count and size % count == 0 and size // count in _TYPES_BY_SIZE:
        causes.append(f"holds {_TYPES_BY_SIZE[size // count]} values")
    if wanted and size > wanted and size % wanted == 0:
        causes.append(f"holds a batch of {size // wanted:,}")
    if 0 < size * 3 == wanted:
        causes.append("has one channel instead of three")
    if causes:
        return f"it probably {', or '.join(causes)}"
    if size % itemsize:
        return "it is cut short, has a header, or holds another type"
    return f"as that type it has {size // itemsize:,} values, not {count:,}, so its shape probably differs"
