"""Sparse constants: a tree with a level per axis, each level dense or in compressed rows."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import tflite

from mslite_tool.errors import UnsupportedError
from mslite_tool.graph import Array, Shape
from mslite_tool.importers.slots import require_known
from mslite_tool.importers.tflite import layouts
from mslite_tool.ops.rules import require

_INDEX_VECTORS = {1: tflite.Int32Vector, 2: tflite.Uint16Vector, 3: tflite.Uint8Vector}


@dataclass(frozen=True)
class _Level:
    dense_size: int
    segments: Array | None  # where each parent's children start in `indices`; None on a dense level
    indices: Array


@dataclass(frozen=True)
class Sparsity:
    order: list[int]  # the axis of each level; those past the tensor's rank lie within a block
    blocked_axes: list[int]
    levels: list[_Level]

    def densify(self, values: Array, shape: Shape) -> Array:
        rank = len(shape) + len(self.blocked_axes)
        fits = sorted(self.order) == list(range(rank)) and len(self.levels) == rank
        require(fits and set(self.blocked_axes) <= set(range(len(shape))), "its sparse layout does not fit its rank")
        extents = list(shape)
        strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        for axis in self.blocked_axes:
            block = self.levels[self.order.index(len(extents))].dense_size
            require(block > 0 and extents[axis] % block == 0, f"shape {list(shape)} has no blocks of {block}")
            extents.append(block)
            strides.append(strides[axis])
            extents[axis] //= block
            strides[axis] *= block
        places = np.zeros(1, np.int64)
        for axis, level in zip(self.order, self.levels, strict=True):
            places = _children(places, level, extents[axis], strides[axis])
        require(len(places) <= len(values), f"it holds {len(values)} values, but its indices need {len(places)}")
        dense = np.zeros(math.prod(shape), values.dtype)
        dense[places] = values[: len(places)]
        return dense.reshape(shape)


def _children(places: Array, level: _Level, extent: int, stride: int) -> Array:
    if level.segments is None:
        return (places[:, None] + np.arange(extent) * stride).ravel()
    counts = np.diff(level.segments)
    fits = len(counts) == len(places) and ((counts >= 0) & (counts <= extent)).all()
    fits = fits and counts.sum() == len(level.indices) and ((level.indices >= 0) & (level.indices < extent)).all()
    require(fits, "its sparse indices are inconsistent")
    return np.repeat(places, counts) + level.indices * stride


def read_sparsity(table: Any) -> Sparsity | None:
    if table is None:
        return None
    require_known(table._tab, layouts.SPARSITY, "SparsityParameters")
    order = [table.TraversalOrder(i) for i in range(table.TraversalOrderLength())]
    blocked_axes = [table.BlockMap(i) for i in range(table.BlockMapLength())]
    return Sparsity(order, blocked_axes, [_level(table.DimMetadata(i)) for i in range(table.DimMetadataLength())])


def _level(table: Any) -> _Level:
    require_known(table._tab, layouts.DIMENSION, "DimensionMetadata")
    if table.Format() not in (tflite.DimensionType.DENSE, tflite.DimensionType.SPARSE_CSR):
        raise UnsupportedError(f"its sparse format, {table.Format()}, is not known")
    is_dense = table.Format() == tflite.DimensionType.DENSE
    segments = None if is_dense else _index_vector(table.ArraySegmentsType(), table.ArraySegments())
    return _Level(table.DenseSize(), segments, _index_vector(table.ArrayIndicesType(), table.ArrayIndices()))


def _index_vector(kind: int, table: Any) -> Array:
    if table is None or not kind:
        return np.empty(0, np.int64)
    if kind not in _INDEX_VECTORS:
        raise UnsupportedError(f"the type of its sparse indices, {kind}, is not known")
    values = _INDEX_VECTORS[kind]()
    values.Init(table.Bytes, table.Pos)
    return np.array(values.ValuesAsNumpy() if values.ValuesLength() else [], np.int64)
