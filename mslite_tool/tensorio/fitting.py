"""Make an array suit a model's input, and say what that took."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mslite_tool.errors import InputError
from mslite_tool.graph import Array, Dim, Shape, Tensor, is_float
from mslite_tool.text import format_shape


def fit(array: Array, tensor: Tensor) -> tuple[Array, list[str]]:
    """The array with the tensor's shape and type, in C order, and the conversions made."""
    conversions = []
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
        conversions.append("swapped the byte order")
    if np.isfortran(array):
        conversions.append("reordered from Fortran order")
    if tensor.shape is not None and not suits(array.shape, tensor.shape):
        array, conversion = _reshaped(array, tensor.shape)
        conversions.append(conversion)
    if tensor.dtype is not None and array.dtype != tensor.dtype:
        array, conversion = _converted(array, tensor, tensor.dtype)
        conversions.append(conversion)
    return np.require(array, requirements=["C", "A"]), conversions


def suits(shape: Shape, wanted: Sequence[Dim]) -> bool:
    return len(shape) == len(wanted) and all(isinstance(w, str) or w == n for n, w in zip(shape, wanted, strict=True))


def rows_in(stack: Array, tensor: Tensor) -> int:
    """How many values of `tensor` the array holds along its first axis; 0 if it is not such a stack."""
    if tensor.shape is None or stack.ndim < 2 or suits(stack.shape, tensor.shape):
        return 0
    is_stack = suits(stack.shape[1:], tensor.shape) or (
        tensor.shape[:1] == (1,) and suits((1, *stack.shape[1:]), tensor.shape)
    )
    is_table = (
        stack.ndim == 2
        and all(isinstance(n, int) for n in tensor.shape)
        and stack.shape[1] == math.prod(map(int, tensor.shape))
    )
    is_alike = [n for n in stack.shape[1:] if n != 1] == [n for n in tensor.shape if n != 1]  # but for axes of 1
    return len(stack) if is_stack or is_table or is_alike else 0


def solve_shape(wanted: Sequence[Dim], size: int) -> Shape | None:
    """The shape with `size` elements, if at most one extent besides a batch of 1 is open."""
    unknown = [axis for axis, extent in enumerate(wanted) if isinstance(extent, str)]
    shape = [1 if isinstance(extent, str) else extent for extent in wanted]
    known = math.prod(shape)
    if unknown and set(unknown[:-1]) <= {0} and known:
        shape[unknown[-1]] = size // known
    return tuple(shape) if math.prod(shape) == size else None


def _reshaped(array: Array, wanted: Sequence[Dim]) -> tuple[Array, str]:
    for candidate, conversion in _rearrangements(array, wanted):
        if suits(candidate.shape, wanted):
            return candidate, conversion
    raise InputError(f"the model takes shape {format_shape(wanted)}, not {format_shape(array.shape)}")


def _rearrangements(array: Array, wanted: Sequence[Dim]) -> Iterator[tuple[Array, str]]:
    """Those that leave no doubt about which value goes where, the mildest first."""
    given = format_shape(array.shape)
    yield array[None], "added the batch axis"
    if array.shape[:1] == (1,):
        yield array[0, ...], "dropped the leading axis"
    solved = solve_shape(wanted, array.size)
    if solved is not None and (array.ndim == 1 or _squeezed(solved) == _squeezed(array.shape)):
        yield array.reshape(solved), f"reshaped from {given}"
    if solved is not None and array.ndim == 2 and len(wanted) > 2 and solved[0] == len(array):
        yield array.reshape(solved), f"reshaped each row of {given}"
    if array.ndim in (3, 4):
        images, batch = (array, "") if array.ndim == 4 else (array[None], "added the batch axis, ")
        yield np.moveaxis(images, -1, 1), f"{batch}transposed {given} from NHWC to NCHW"
        yield np.moveaxis(images, 1, -1), f"{batch}transposed {given} from NCHW to NHWC"


def _squeezed(shape: Shape) -> list[int]:
    return [extent for extent in shape if extent != 1]


def _converted(array: Array, tensor: Tensor, dtype: np.dtype[Any]) -> tuple[Array, str]:
    if dtype.kind in "OU" and array.dtype.kind in "OUS":
        return array.astype(str).astype(dtype), "read as strings"
    if tensor.quant and is_float(array.dtype):
        raw = tensor.quant.encode(array, dtype)
        scale, _ = tensor.quant.along(array.ndim)
        clipped = np.count_nonzero(np.abs(tensor.quant.decode(raw) - array) > scale)
        conversion = f"quantised {array.dtype} to {dtype} ({tensor.quant})"
        return raw, conversion + (f", which clipped {clipped:,} of {array.size:,} values" if clipped else "")
    if (is_float(array.dtype) or array.dtype.kind in "iub") and dtype.kind not in "OU":
        with np.errstate(all="ignore"):
            converted = array.astype(dtype)
        if is_float(dtype) or np.array_equal(converted, array):
            return converted, f"converted {array.dtype} to {dtype}"
    advice = "; give real values as floats to have them quantised" if tensor.quant else ""
    raise InputError(f"the model takes {dtype}, which cannot hold these {array.dtype} values{advice}")
