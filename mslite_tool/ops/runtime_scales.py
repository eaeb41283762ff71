"""Quantisation whose scales are inputs rather than a tensor's label. All of it computes in float32."""

from __future__ import annotations

from typing import Any

import numpy as np

from mslite_tool.graph import Array, Shape, TensorType
from mslite_tool.ops.registry import Operand, op
from mslite_tool.ops.rules import axis_of, broadcast, require
from mslite_tool.ops.traits import Trait

_FLOAT32, _UINT8 = np.dtype(np.float32), np.dtype(np.uint8)


def _spread(parameter: Array, shape: Shape, axis: int, block: int) -> Array:
    """A scale or zero point, made to broadcast to `shape`."""
    if parameter.size == 1:
        return parameter.reshape(())
    given = list(parameter.shape)
    if block:
        extent = shape[axis_of(axis, len(shape))]
        fits = block > 0 and parameter.ndim == len(shape) and given[axis] == -(-extent // block)
        require(fits, f"scales {given} are not for blocks of {block} in shape {list(shape)}")
        parameter = parameter.take(np.arange(extent) // block, axis)
    elif parameter.ndim == 1:
        parameter = parameter.reshape(-1, *[1] * (len(shape) - 1 - axis_of(axis, len(shape))))
    require(broadcast(parameter.shape, shape) == shape, f"scales {given} do not fit shape {list(shape)}")
    return parameter


def _scaled_type(
    x: Operand, *parameters: Operand | None, axis: int, block: int, dtype: np.dtype[Any] = _FLOAT32
) -> TensorType:
    for each in filter(None, parameters):
        _spread(each.hollow, x.shape, axis, block)
    return TensorType(dtype, x.shape)


@op(shape=_scaled_type, raw=True, traits=Trait.RUN_TIME_SCALES | Trait.CONVERTS)
def dequantize(x: Array, scale: Array, zero: Array | None = None, *, axis: int = 1, block: int = 0) -> Array:
    """A vector of scales runs along `axis`. With `block`, that many neighbours on `axis` share a scale."""
    steps = x.astype(np.float32)
    if zero is not None:
        steps -= _spread(zero, x.shape, axis, block).astype(np.float32)
    return steps * _spread(scale, x.shape, axis, block).astype(np.float32)


@op(shape=_scaled_type, raw=True, traits=Trait.RUN_TIME_SCALES | Trait.CONVERTS)
def quantize(
    x: Array, scale: Array, zero: Array | None = None, *, dtype: np.dtype[Any], axis: int = 1, block: int = 0
) -> Array:
    """Ties go to even, and NaN becomes the zero point."""
    steps = np.asarray(x.astype(np.float32, copy=False) / _spread(scale, x.shape, axis, block).astype(np.float32))
    np.rint(steps, out=steps)
    steps[np.isnan(steps)] = 0
    if zero is not None:
        steps += _spread(zero, x.shape, axis, block).astype(np.float32)
    return steps.clip(*_bounds(dtype), out=steps).astype(dtype)


def _bounds(dtype: np.dtype[Any]) -> tuple[int, int]:
    """By its name, since NumPy does not count the types under a byte as integers."""
    bits = int(dtype.name.removeprefix("u").removeprefix("int"))
    return (0, 2**bits - 1) if dtype.name.startswith("u") else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def _unpacked_shape(x: Operand, *, bits: int, count: int) -> Shape:
    fits = x.dtype == _UINT8 and x.ndim > 0 and 0 <= count * bits <= 8 * x.shape[-1]
    require(fits, f"{x.dtype}{list(x.shape)} does not hold rows of {count} {bits}-bit values")
    return (*x.shape[:-1], count)


@op(shape=_unpacked_shape, raw=True)
def unpack_bits(x: Array, *, bits: int, count: int) -> Array:
    """The first `count` values of each row of bytes, low bits first."""
    values = x[..., None] >> np.arange(0, 8, bits, dtype=np.uint8) & (1 << bits) - 1
    return values.reshape(*x.shape[:-1], -1)[..., :count]
