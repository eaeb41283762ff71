"""Shapes and values for the inputs that the user did not give."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from mslite_tool import limits
from mslite_tool.graph import Array, Dim, Shape, Tensor, is_float
from mslite_tool.tensorio.images import image_layout
from mslite_tool.text import format_shape

_IMAGE_EXTENTS = {"N": 1, "C": 3, "H": 224, "W": 224}
_SEQUENCE_LENGTH = 128


def default_shape(declared: Sequence[Dim], known: Mapping[str, int], channels_first: bool) -> Shape:
    """Fill in the dynamic extents. `known` has those that other inputs have settled, by name."""
    layout = image_layout(declared, channels_first) if len(declared) == 4 else None

    def default(axis: int, name: str) -> int:
        if name in known:
            return known[name]
        if layout:
            return _IMAGE_EXTENTS[layout[axis]]
        follows_batch = axis > 0 and (isinstance(declared[0], str) or declared[0] == 1)
        return _SEQUENCE_LENGTH if follows_batch and "batch" not in name.lower() else 1

    return tuple(default(axis, dim) if isinstance(dim, str) else dim for axis, dim in enumerate(declared))


def random_values(tensor: Tensor, shape: Shape, generator: np.random.Generator) -> tuple[Array, str]:
    """The values, and their range in words. Wide integers are 0 or 1, which suits any index or mask."""
    dtype = tensor.dtype or np.dtype(np.float32)
    limits.TENSOR_BYTES.check(math.prod(shape) * dtype.itemsize, f"shape {format_shape(shape)}")
    if is_float(dtype):
        return generator.random(shape, np.float32).astype(dtype, copy=False), "in [0, 1)"
    if dtype.kind in "iu" and (dtype.itemsize == 1 or tensor.quant):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return generator.integers(low, high, shape, dtype, endpoint=True), f"in [{low}, {high}]"
    bits = generator.integers(0, 2, shape, np.uint8)
    return (bits.astype(str) if dtype.hasobject else bits).astype(dtype), "0 or 1"
