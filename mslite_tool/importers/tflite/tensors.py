"""A stored tensor: its type, quantisation and constant data."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mslite_tool import limits
from mslite_tool.errors import ModelError, UnsupportedError, blaming
from mslite_tool.graph import Array, Dim, Quant, Rounding, Shape
from mslite_tool.importers.slots import require_known
from mslite_tool.importers.tflite import layouts
from mslite_tool.importers.tflite.blocks import Blocks, read_blocks
from mslite_tool.importers.tflite.sparse import Sparsity, read_sparsity

_PACKED_BITS = {"INT4": 4, "UINT4": 4, "INT2": 2}  # widened to a byte each when read
_STAND_INS = {"INT4": "int8", "UINT4": "uint8", "INT2": "int8", "STRING": "object", "RESOURCE": "int32"}
_MOST_AXES = 64  # as in NumPy
_IN_NUMPY = re.compile(r"BOOL|U?INT(8|16|32|64)|FLOAT(16|32|64)|COMPLEX(64|128)")
_OTHER_DETAILS = {layouts.CUSTOM: "in a custom way", layouts.MULTI_AXIS: "along several axes"}


@dataclass(frozen=True)
class FileTensor:
    name: str
    dtype: np.dtype[Any] | None = None
    shape: Shape = ()
    signature: tuple[Dim, ...] = ()  # the shape, with its dynamic extents marked
    quant: Quant | None = None
    data: Array | None = None
    is_state: bool = False
    unsupported: str | None = None
    blocks: Blocks | None = None
    bits: int | None = None  # if fewer than its dtype has


def vector(field: Array | int) -> Array:
    """The bindings give 0 for a vector that is absent."""
    return field if isinstance(field, np.ndarray) else np.empty(0, np.uint8)


def read_tensor(table: Any, content_of: Callable[[Any], memoryview]) -> FileTensor:
    name = (table.Name() or b"").decode(errors="replace")
    try:
        return _tensor(name, table, content_of)
    except UnsupportedError as reason:
        return FileTensor(name, unsupported=str(reason).removeprefix(f"tensor {name!r}: "))


def _tensor(name: str, table: Any, content_of: Callable[[Any], memoryview]) -> FileTensor:
    require_known(table._tab, layouts.TENSOR, "Tensor")
    kind = layouts.TYPE_NAMES.get(number := table.Type(), f"number {number}")
    shape, signature = (_shape(name, each) for each in (table.ShapeAsNumpy(), table.ShapeSignatureAsNumpy()))
    dims = tuple("?" if n < 0 else n for n in (signature if len(signature) == len(shape) else shape))
    is_state, dtype, bits = table.IsVariable(), _dtype(kind), _PACKED_BITS.get(kind)
    (scaling, blocks), sparsity = _quantization(table.Quantization()), read_sparsity(table.Sparsity())
    with blaming(f"tensor {name!r}"):
        raw = content_of(table)
        quant = _quant(*scaling, shape, bits) if scaling and dtype.kind in "iu" else None
        data = _constant(raw, kind, dtype, shape, sparsity) if raw and not is_state else None
    return FileTensor(name, dtype, shape, dims, quant, data, is_state, blocks=blocks, bits=bits)


def with_block_scales(tensors: list[FileTensor]) -> list[FileTensor]:
    return [_by_blocks(each, each.blocks, tensors) if each.blocks else each for each in tensors]


def _by_blocks(tensor: FileTensor, blocks: Blocks, tensors: list[FileTensor]) -> FileTensor:
    if (data := tensor.data) is None or data.dtype.kind not in "iu" or not data.ndim:
        return FileTensor(tensor.name, unsupported="it is in blocks, but is not a constant of integers")
    scales, zeros = (
        tensors[i] if 0 <= i < len(tensors) else FileTensor("") for i in (blocks.scales, blocks.zero_points)
    )
    for each in (scales, zeros):
        if each.unsupported:
            return FileTensor(tensor.name, unsupported=f"its blocks need {each.name!r}, and {each.unsupported}")
    with blaming(f"tensor {tensor.name!r}"):
        return replace(tensor, quant=blocks.quant(data, scales.data, zeros.data, tensor.bits or 8 * data.itemsize))


def _shape(name: str, field: Array | int) -> Shape:
    if (rank := len(vector(field))) > _MOST_AXES:
        raise ModelError(f"tensor {name!r}: it has {rank:,} axes")
    return tuple(vector(field).tolist())


def _dtype(kind: str) -> np.dtype[Any]:
    if kind not in _STAND_INS and not _IN_NUMPY.fullmatch(kind):
        raise UnsupportedError(f"its type is {kind}")
    return np.dtype(_STAND_INS.get(kind, kind.lower()))


def _quantization(table: Any) -> tuple[tuple[Array, Array, int] | None, Blocks | None]:
    """The scales, the zero points and their axis, or else the blocks."""
    if table is None:
        return None, None
    require_known(table._tab, layouts.QUANTIZATION, "QuantizationParameters")
    if (details := table.DetailsType()) == layouts.BLOCKWISE:
        return None, read_blocks(table)
    if details:
        raise UnsupportedError(f"it is quantised {_OTHER_DETAILS.get(details, f'by method {details}')}")
    return (vector(table.ScaleAsNumpy()), vector(table.ZeroPointAsNumpy()), table.QuantizedDimension()), None


def _quant(scales: Array, zero_points: Array, axis: int, shape: Shape, bits: int | None) -> Quant | None:
    if not np.isfinite(scales).all() or (scales < 0).any():
        raise ModelError("a scale is negative or not finite")
    if scales.size <= 1 and not scales.any():
        return None
    if zero_points.size not in (0, 1, scales.size):
        raise ModelError(f"it has {scales.size} scales but {zero_points.size} zero points")
    axis = 0 if len(shape) == 1 else axis  # old converters gave a bias its weights' axis
    if scales.size > 1 and not (0 <= axis < len(shape) and shape[axis] == scales.size):
        raise ModelError(f"{scales.size} scales do not fit axis {axis} of shape {list(shape)}")
    return Quant.of(scales, zero_points if zero_points.size else 0, Rounding.TFLITE, axis, bits)


def _constant(raw: memoryview, kind: str, dtype: np.dtype[Any], shape: Shape, sparsity: Sparsity | None) -> Array:
    if min(shape, default=0) < 0:
        raise ModelError(f"a constant has shape {list(shape)}")
    limits.TENSOR_BYTES.check(math.prod(shape) * dtype.itemsize, f"shape {list(shape)}")
    if kind == "STRING":
        values = _strings(raw)
    elif kind in _PACKED_BITS:
        values = _unpacked(np.frombuffer(raw, dtype), _PACKED_BITS[kind])
    elif kind == "BOOL":
        values = np.frombuffer(raw, np.uint8) != 0
    else:
        values = np.require(np.frombuffer(raw, dtype, len(raw) // dtype.itemsize), requirements="A")
    if sparsity:
        return sparsity.densify(values, shape)
    if len(values) < math.prod(shape):
        raise ModelError(f"it holds {len(values):,} values, but shape {list(shape)} needs {math.prod(shape):,}")
    return values[: math.prod(shape)].reshape(shape)


def _unpacked(packed: Array, bits: int) -> Array:
    """Low bits first. Shifting each value to the top and back extends its sign."""
    return np.stack([packed << up for up in range(8 - bits, -1, -bits)], axis=1).ravel() >> (8 - bits)


def _strings(raw: memoryview) -> Array:
    """A count, then where each string starts and where the last one ends."""
    count = int(np.frombuffer(raw, "<u4", 1)[0])
    bounds = np.frombuffer(raw, "<u4", count + 1, offset=4).tolist()
    if bounds != sorted(bounds) or bounds[-1] > len(raw):
        raise ModelError("its strings lie outside its buffer")
    return np.array([bytes(raw[a:b]).decode(errors="replace") for a, b in itertools.pairwise(bounds)], object)
