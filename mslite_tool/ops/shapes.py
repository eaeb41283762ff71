"""Ops that read shapes, or make tensors from them. Planning usually folds them away."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from mslite_tool.graph import Array, Shape, TensorType
from mslite_tool.ops.registry import Operand, op
from mslite_tool.ops.rules import ints, require
from mslite_tool.ops.traits import Role


def _shape_type(x: Operand, *, dtype: np.dtype[Any], start: int, end: int | None) -> TensorType:
    return TensorType(np.dtype(dtype), (len(x.shape[start:end]),))


@op("shape", shape=_shape_type, raw=True)
def shape_of(x: Array, *, dtype: np.dtype[Any], start: int = 0, end: int | None = None) -> Array:
    """The one op that needs no data from its input. Size and rank are built from it."""
    return np.array(x.shape[start:end], dtype)


def _fill_type(shape: Operand, value: Operand) -> TensorType:
    require(value.size == 1, "the fill value is not a scalar")
    return TensorType(value.dtype, tuple(ints(shape.value)))


@op(shape=_fill_type, raw=True)
def fill(shape: Array, value: Array) -> Array:
    return np.full(ints(shape), value.reshape(()), value.dtype)


def _count(start: Array, limit: Array, delta: Array) -> int:
    require(delta.item() != 0, "the step is 0")
    return max(math.ceil((limit.item() - start.item()) / delta.item()), 0)


def _range_shape(start: Operand, limit: Operand, delta: Operand) -> Shape:
    return (_count(start.value, limit.value, delta.value),)


@op("range", shape=_range_shape, roles=(Role.GEOMETRY,) * 3)
def range_(start: Array, limit: Array, delta: Array) -> Array:
    return start.item() + delta.item() * np.arange(_count(start, limit, delta))
