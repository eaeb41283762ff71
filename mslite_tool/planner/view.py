"""Arrays that do not exist yet: a place in a buffer, with a shape and strides."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mslite_tool.graph import Array, Shape


@dataclass(frozen=True, eq=False)
class Buffer:
    """Bytes that the arena will hold, or a constant's own."""

    size: int
    data: Array | None = None

    @cached_property
    def realigned(self) -> Array:
        """A copy of `data`, which a mapped file may hold at any address."""
        return np.array(self.data)


def memory_order(strides: Sequence[int]) -> Shape:
    """The axes from the slowest in memory to the fastest."""
    return tuple(sorted(range(len(strides)), key=lambda axis: -abs(strides[axis])))


def inverse(order: Sequence[int]) -> Shape:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


def _dense_strides(shape: Shape, itemsize: int, order: Sequence[int]) -> Shape:
    strides = [0] * len(shape)
    for axis in reversed(order):
        strides[axis] = itemsize
        itemsize *= max(shape[axis], 1)
    return tuple(strides)


@dataclass(frozen=True)
class View:
    """Offset and strides are in bytes, as NumPy's are."""

    buffer: Buffer
    dtype: np.dtype[Any]
    shape: Shape
    strides: Shape
    offset: int = 0

    @classmethod
    def empty(cls, dtype: DTypeLike, shape: Sequence[int], order: Sequence[int] | None = None) -> View:
        kind, shape = np.dtype(dtype), tuple(shape)
        strides = _dense_strides(shape, kind.itemsize, order or range(len(shape)))
        return cls(Buffer(math.prod(shape) * kind.itemsize), kind, shape, strides)

    @classmethod
    def constant(cls, array: Array) -> View:
        """Shares the array's memory if it has no gaps."""
        order = memory_order(array.strides)
        flat = np.require(array.transpose(order), requirements="C").reshape(-1).view(np.uint8)
        strides = _dense_strides(array.shape, array.itemsize, order)
        return cls(Buffer(flat.size, flat), array.dtype, array.shape, strides)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def order(self) -> Shape:
        return memory_order(self.strides)

    @property
    def is_constant(self) -> bool:
        return self.buffer.data is not None

    @property
    def is_dense(self) -> bool:
        """C-contiguous."""
        dense = _dense_strides(self.shape, self.dtype.itemsize, range(self.ndim))
        return all(n == 1 or a == b for n, a, b in zip(self.shape, self.strides, dense, strict=True))

    @property
    def data(self) -> Array:
        """A constant's values, aligned as kernels need them."""
        array = self.in_place
        return array if array.flags.aligned else self.over(self.buffer.realigned)

    @property
    def in_place(self) -> Array:
        """A constant's values, aligned or not."""
        assert self.buffer.data is not None
        return self.over(self.buffer.data)

    def over(self, memory: Array, start: int = 0) -> Array:
        """The real array, for a buffer that begins at `start` in `memory`. NumPy checks its bounds."""
        return np.ndarray(self.shape, self.dtype, memory, start + self.offset if self.size else 0, self.strides)

    def restrided(self, shape: Sequence[int], strides: Sequence[int]) -> View:
        return View(self.buffer, self.dtype, tuple(shape), tuple(strides), self.offset)

    def transposed(self, order: Sequence[int]) -> View:
        return self.restrided([self.shape[axis] for axis in order], [self.strides[axis] for axis in order])

    def moved(self, source: int, target: int) -> View:
        order = list(range(self.ndim))
        order.insert(target % self.ndim, order.pop(source))
        return self.transposed(order)

    def broadcast(self, shape: Sequence[int]) -> View:
        own = [0 if n == 1 else stride for n, stride in zip(self.shape, self.strides, strict=True)]
        return self.restrided(shape, [0] * (len(shape) - self.ndim) + own)

    def reshaped(self, *shape: int) -> View:
        """Raises ValueError if that needs a copy."""
        if self.is_dense and -1 not in shape and math.prod(shape) == self.size:
            return self.restrided(shape, _dense_strides(shape, self.dtype.itemsize, range(len(shape))))
        return self.through(lambda x: x.reshape(shape, copy=False))[0]

    def part(self, axis: int, start: int, stop: int, step: int = 1) -> View:
        """The indices `range(start, stop, step)` of one axis."""
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = len(range(start, stop, step)), strides[axis] * step
        return View(self.buffer, self.dtype, tuple(shape), tuple(strides), self.offset + start * self.strides[axis])

    def through(self, function: Callable[[Array], Array | tuple[Array, ...]]) -> list[View]:
        """What a function that only takes NumPy views makes of this one. It must not touch an element."""
        seed = np.empty(1, f"V{self.dtype.itemsize}")
        origin = seed.__array_interface__["data"][0]
        stand_in = np.lib.stride_tricks.as_strided(seed, self.shape, self.strides)
        results = function(stand_in)
        return [
            View(self.buffer, self.dtype, x.shape, x.strides, self.offset + x.__array_interface__["data"][0] - origin)
            for x in (results if isinstance(results, tuple) else (results,))
        ]
