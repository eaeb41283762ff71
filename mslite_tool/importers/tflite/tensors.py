"""A stored tensor: its type, quantisation and constant data."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tflite

from mslite_tool import limits
from mslite_tool.errors import ModelError, UnsupportedError, blaming
from mslite_tool.graph import Array, Dim, Quant, Rounding, Shape
from mslite_tool.importers.tflite import newer
from mslite_tool.importers.tflite.options import enum_names
from mslite_tool.importers.tflite.sparse import Sparsity, read_sparsity

_TYPE_NAMES = enum_names(tflite.TensorType) | {19: "INT2", 20: "UINT4"}  # these are newer than the bindings
_PACKED_BITS = {"INT4": 4, "UINT4": 4, "INT2": 2}  # widened to a byte each when read
_STAND_INS = {"INT4": "int8", "UINT4": "uint8", "INT2": "int8", "STRING": "object", "RESOURCE": "int32"}
_MOST_AXES = 64  # as in NumPy
_NUMERIC = ("FLOAT", "INT", "UINT", "BOOL", "COMPLEX")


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
    blocks: newer.Blocks | None = None
    bits: int | None = None  # if fewer than its dtype has


def vector(field: Array | int) -> Array:
    """The bindings give 0 for a vector that is absent."""
    return field if isinstance(field, np.ndarray) else np.empty(0, np.uint8)


def read_tensor(table: Any, content_of: Callable[[Any], memoryview]) -> FileTensor:
    name = (table.Name() or b"").decode(errors="replace")
    kind = _TYPE_NAMES.get(table.Type(), f"number {table.Type()}")
    shape, signature = (_shape(name, each) for each in (table.ShapeAsNumpy(), table.ShapeSignatureAsNumpy()))
    dims = tuple("?" if n < 0 else n for n in (signature if len(signature) == len(shape) else shape))
    is_state, details = table.IsVariable(), table.Quantization()
    blocks = newer.blocks(details) if details and details.DetailsType() == newer.BLOCKWISE else None
    quantization, sparsity = _quantization(details), read_sparsity(table.Sparsity())
    try:
        with blaming(f"tensor {name!r}"):
            raw = content_of(table)
    except UnsupportedError as reason:
        return FileTensor(name, unsupported=str(reason))
    with blaming(f"tensor {name!r}"):
        try:
            dtype = _dtype(kind)
            quant = (
                _quant(*quantization, shape, _PACKED_BITS.get(kind)) if quantization and dtype.kind in "iu" else None
            )
        except UnsupportedError as reason:
            return FileTensor(name, unsupported=f"tensor {name!r} {reason}")
        data = _constant(raw, kind, dtype, shape, sparsity) if raw and not is_state else None
        return FileTensor(name, dtype, shape, dims, quant, data, is_state, blocks=blocks, bits=_PACKED_BITS.get(kind))


def with_block_scales(tensors: list[FileTensor]) -> list[FileTensor]:
    """The scales and zero points of blocks are tensors of the same subgraph."""
    return [_by_blocks(each, each.blocks, tensors) if each.blocks else each for each in tensors]


def _by_blocks(tensor: FileTensor, blocks: newer.Blocks, tensors: list[FileTensor]) -> FileTensor:
    data, size = tensor.data, blocks.size
    if (
        data is None
        or data.dtype.kind not in "iu"
        or not data.ndim
        or blocks.shape not in ((), (*[1] * (data.ndim - 1), size))
    ):
        return FileTensor(
            tensor.name, unsupported=f"tensor {tensor.name!r} is not a constant in blocks along its last axis"
        )

    def per_block(index: int, what: str) -> Array:
        values = tensors[index].data if 0 <= index < len(tensors) else None
        if values is None or size < 1 or values.size != math.prod(data.shape[:-1]) * -(-data.shape[-1] // size):
            raise ModelError(f"its {what} do not fit blocks of {size} in shape {list(data.shape)}")
        return values.ravel()

    with blaming(f"tensor {tensor.name!r}"):
        scales = per_block(blocks.scales, "scales")
        zeros = per_block(blocks.zero_points, "zero points") if blocks.zero_points >= 0 else np.zeros(1)
        bits = tensor.bits or 8 * data.itemsize
        return replace(tensor, quant=Quant.of_blocks(scales, zeros, Rounding.TFLITE, data.ndim - 1, size, bits))


def _shape(name: str, field: Array | int) -> Shape:
    if (rank := len(vector(field))) > _MOST_AXES:
        raise ModelError(f"tensor {name!r}: it has {rank:,} axes")
    return tuple(vector(field).tolist())


def _dtype(kind: str) -> np.dtype[Any]:
    if kind not in _STAND_INS and not kind.startswith(_NUMERIC):
        raise UnsupportedError(f"has type {kind}")
    return np.dtype(_STAND_INS.get(kind, kind.lower()))


def _quantization(table: Any) -> tuple[Array, Array, int, int] | None:
    if table is None:
        return None
    return (
        vector(table.ScaleAsNumpy()),
        vector(table.ZeroPointAsNumpy()),
        table.QuantizedDimension(),
        table.DetailsType(),
    )


def _quant(scales: Array, zero_points: Array, axis: int, details: int, shape: Shape, bits: int | None) -> Quant | None:
    if details > newer.BLOCKWISE:
        raise UnsupportedError("is quantised along several axes")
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
