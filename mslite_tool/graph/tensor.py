"""Tensors as a file declares them, and their types once the shapes are settled."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mslite_tool.graph.quant import Quant

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
Dim: TypeAlias = int | str  # a string names a dynamic extent; "?" is an anonymous one
# What flows along an edge: an array, a tensor list, or an empty optional.
Value: TypeAlias = Array | list[Array] | None


def is_float(dtype: np.dtype[Any]) -> bool:
    """True for bfloat16 and the 8-bit floats too, which NumPy does not count as floating."""
    return dtype.kind == "f" or (dtype.kind == "V" and "float" in dtype.name)


@dataclass(frozen=True)
class TensorType:
    dtype: np.dtype[Any]
    shape: Shape
    quant: Quant | None = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


@dataclass(frozen=True, eq=False)
class Tensor:
    """A named edge. `dtype` and `shape` bind on inputs and constants, and are hints elsewhere.

    `quant` always binds: a quantised tensor is stored as `dtype`, whatever computes it.
    """

    name: str
    dtype: np.dtype[Any] | None = None
    shape: tuple[Dim, ...] | None = None
    quant: Quant | None = None
    data: Array | None = None

    def real(self, raw: Array) -> Array:
        """The numbers that a value of this tensor stands for."""
        return self.quant.decode(raw) if self.quant else raw

    def stored(self, real: Array, dtype: np.dtype[Any]) -> Array:
        """The value of `dtype` that stands for the numbers."""
        with np.errstate(all="ignore"):
            return np.asarray(self.quant.encode(real, dtype) if self.quant else real.astype(dtype, copy=False))
