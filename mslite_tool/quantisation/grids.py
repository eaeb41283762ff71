"""Quantise a constant anew, in the form that its quantiser gave it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mslite_tool.graph import Array, Quant, Rounding, Shape, Tensor
from mslite_tool.quantisation.constants import Constant

_REDUCED = 64  # This is the largest 7-bit weight. Such weights keep sums from saturating on processors without VNNI.
_DEAD = 2.0**-12  # No scale is under this share of the largest, or the bias would not fit 32 bits.
_SHARES = (1.0, 0.9, 0.8, 0.7, 0.6, 0.45, 0.3)  # A scale may cover any of these shares of the weights' range.


@dataclass(frozen=True)
class Grid:
    """The form of a quantised constant. Its values are worked on as a matrix, with a row for each channel."""

    shape: Shape  # The shape in which the nodes read it.
    axis: int | None  # of the channels
    dtype: np.dtype[Any]
    bits: int
    rounding: Rounding
    is_symmetric: bool
    is_by_channel: bool
    block: int = 0  # neighbours in a row that share a scale, if not all do
    is_reduced: bool = False  # it uses 7 of its 8 bits
    has_signed_scales: bool = False  # With signed scales, a block's largest weight gets the extra negative level.

    @classmethod
    def of(cls, constant: Constant) -> Grid | None:
        """None if it is not quantised, or has scales along another axis than that of a product's channels."""
        quant, dtype, values, axis = (
            constant.stored.quant,
            constant.stored.dtype,
            constant.rounded,
            constant.channel_axis,
        )
        if quant is None or dtype is None or dtype.kind not in "iu" or dtype.itemsize > 2:
            return None
        fits = axis is not None and (values.ndim == 2 if quant.block else len(quant.scales) == values.shape[axis])
        if quant.axis is not None and not fits:
            return None
        bits, scales = quant.bits or 8 * dtype.itemsize, np.asarray(quant.scales)
        is_symmetric = bool(np.all(np.asarray(quant.zero_points) == (sum(quant.bounds(dtype)) + 1) // 2))
        span = 2 * np.abs(values).max() if is_symmetric else values.max(initial=0) - values.min(initial=0)
        is_reduced = bool(bits == 8 and _REDUCED < span / (np.abs(scales).max() or 1) < 2 * _REDUCED + 1)
        form = is_symmetric, quant.axis is not None, quant.block, is_reduced, bool(scales.min() < 0)
        return cls(values.shape, axis, dtype, bits, quant.rounding, *form)

    def by_channel(self) -> Grid:
        """With a scale for each channel.

        It becomes symmetric too, since kernels take one zero point for all channels.
        """
        return self if self.is_by_channel else replace(self, is_by_channel=True, is_symmetric=True)

    def wider(self) -> Grid:
        """With 8 bits in place of fewer, or with 16 in place of 8."""
        if self.bits < 8:
            return replace(self, bits=8)
        return replace(self, bits=16, dtype=np.dtype(np.int16), is_symmetric=True, is_reduced=False)

    @property
    def middle(self) -> int:
        return 2 ** (self.bits - 1) if self.dtype.kind == "u" else 0

    @property
    def bounds(self) -> tuple[int, int]:
        """The least and greatest codes. Symmetric bytes leave out the lowest, since kernels may negate a weight."""
        above = _REDUCED if self.is_reduced else 2 ** (self.bits - 1) - 1
        is_mirrored = self.is_reduced or (self.is_symmetric and self.bits >= 8 and not self.has_signed_scales)
        return self.middle - above - (not is_mirrored), self.middle + above

    def matrix(self, values: Array) -> Array:
        if self.axis is None:
            return values.reshape(1, -1)
        return np.moveaxis(values, self.axis, 0).reshape(values.shape[self.axis], -1)

    def nearest(self, values: Array, importance: Array | None = None) -> Code:
        """Round to the nearest codes.

        With `importance`, a weight for each squared error, scales may clip if that helps.
        """
        matrix = self.matrix(values)
        ends = (
            self._over_scales(np.minimum, np.minimum(matrix, 0)),
            self._over_scales(np.maximum, np.maximum(matrix, 0)),
        )
        scales, zeros = self._covering(*ends)
        if importance is not None:
            options = [self._covering(*(share * each for each in ends)) for share in _SHARES]
            errors = (Code.of(self, matrix, *each).real_matrix - matrix for each in options)
            best = np.argmin([self._over_scales(np.add, importance * np.square(each)) for each in errors], 0)
            scales, zeros = (np.choose(best, each) for each in zip(*options, strict=True))
        return Code.of(self, matrix, scales, zeros)

    def spread(self, parameters: Array, columns: int) -> Array:
        """Scales or zero points, so that they broadcast against the matrix."""
        return parameters.repeat(self.block, 1)[:, :columns] if self.block else parameters

    def _over_scales(self, reduction: np.ufunc, matrix: Array) -> Array:
        """Reduce each group of values that shares a scale."""
        if self.block:
            return reduction.reduceat(matrix, np.arange(0, matrix.shape[1], self.block), 1)
        return reduction.reduce(matrix, 1 if self.is_by_channel else None, keepdims=True)

    def _covering(self, low: Array, high: Array) -> tuple[Array, Array]:
        least, most = self.bounds
        if self.has_signed_scales:
            scales = np.where(high > -low, high, low) / (least - self.middle)
        else:
            scales = (
                np.maximum(-low, high) / (most - self.middle) if self.is_symmetric else (high - low) / (most - least)
            )
        smallest = np.abs(scales).max() * _DEAD or 1
        scales = np.where(np.abs(scales) < smallest, smallest, scales).astype(np.float32)
        return scales, np.full_like(scales, self.middle) if self.is_symmetric else least - np.rint(low / scales)


@dataclass(frozen=True, eq=False)
class Code:
    """A constant on a grid. Its scales and zero points have a column for each block."""

    grid: Grid
    whole: Array  # the matrix
    scales: Array
    zeros: Array

    @classmethod
    def of(cls, grid: Grid, matrix: Array, scales: Array, zeros: Array) -> Code:
        steps, offsets = (grid.spread(each, matrix.shape[1]) for each in (scales, zeros))
        return cls(grid, np.clip(np.rint(matrix / steps) + offsets, *grid.bounds).astype(grid.dtype), scales, zeros)

    @property
    def real_matrix(self) -> Array:
        steps, offsets = (self.grid.spread(each, self.whole.shape[1]) for each in (self.scales, self.zeros))
        return (self.whole - offsets) * steps

    @property
    def real(self) -> Array:
        return self._laid_out(self.real_matrix)

    def no_finer_than(self, scales: Array) -> Code:
        """The same weights with scales of at least `scales`, which has one for each channel."""
        least = scales.reshape(-1, 1) if self.grid.is_by_channel else scales.max()
        return Code.of(self.grid, self.real_matrix, np.maximum(self.scales, least).astype(np.float32), self.zeros)

    def tensor(self, name: str) -> Tensor:
        grid, bits = self.grid, self.grid.bits if self.grid.bits != 8 * self.grid.dtype.itemsize else None
        if grid.block:
            scales, zeros = (each.T if grid.axis else each for each in (self.scales, self.zeros))
            quant = Quant.of_blocks(scales, zeros, grid.rounding, int(not grid.axis), grid.block, grid.bits)
        else:
            quant = Quant.of(self.scales, self.zeros, grid.rounding, grid.axis or 0, bits)
        return Tensor(name, grid.dtype, grid.shape, quant, self._laid_out(self.whole))

    def _laid_out(self, matrix: Array) -> Array:
        shape, axis = self.grid.shape, self.grid.axis
        if axis is None:
            return matrix.reshape(shape)
        return np.ascontiguousarray(
            np.moveaxis(matrix.reshape(shape[axis], *shape[:axis], *shape[axis + 1 :]), 0, axis)
        )
