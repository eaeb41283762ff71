"""Quantisation by blocks, whose scales and zero points are tensors of the same subgraph."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from flatbuffers.number_types import Int32Flags

from mslite_tool.errors import ModelError
from mslite_tool.graph import Array, Quant, Rounding, Shape
from mslite_tool.importers.slots import field_at, number_at, require_known
from mslite_tool.importers.tflite import layouts


@dataclass(frozen=True)
class Blocks:
    scales: int  # the index of a tensor
    zero_points: int  # the same, or -1
    size: int  # along the last axis, in the older form
    shape: Shape  # of a block, in the newer form, which overrides `size`

    def quant(self, data: Array, scales: Array | None, zero_points: Array | None, bits: int) -> Quant:
        """A `Quant` has blocks along one axis, so the rows of a taller block each get its scale."""
        block = self.shape or (*[1] * (data.ndim - 1), self.size)

        def per_row(values: Array | None, what: str) -> Array:
            misfit = ModelError(f"its {what} do not fit blocks of {list(block)} in shape {list(data.shape)}")
            if values is None or len(block) != data.ndim or min(block) < 1:
                raise misfit
            counts = tuple(-(-extent // side) for extent, side in zip(data.shape, block, strict=True))
            if values.size == math.prod(counts):
                values = values.reshape(counts)
            try:
                values = np.broadcast_to(values, counts)
            except ValueError:
                raise misfit from None
            for axis, side in enumerate(block[:-1]):
                values = values.take(np.arange(data.shape[axis]) // side, axis) if side > 1 else values
            return values

        scale = per_row(scales, "scales")
        zero = per_row(zero_points, "zero points") if self.zero_points >= 0 else np.zeros(1, int)
        return Quant.of_blocks(scale, zero, Rounding.TFLITE, data.ndim - 1, block[-1], bits)


def read_blocks(quantization: Any) -> Blocks:
    if (table := quantization.Details()) is None:
        raise ValueError("no details")
    require_known(table, layouts.BLOCKS, "BlockwiseQuantization")
    scales, zero_points, size = (number_at(table, slot, Int32Flags) for slot in range(3))
    shape = table.GetVectorAsNumpy(Int32Flags, field).tolist() if (field := field_at(table, 3)) else ()
    return Blocks(scales, zero_points, size, tuple(shape))
