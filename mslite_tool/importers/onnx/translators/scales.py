"""Quantising and dequantising.

Where scales are constant they go onto the tensors, and ordinary ops then compute on integers. Any
other scale takes the ops that read it at run time, with real values in between.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mslite_tool.graph import Array, Quant, Rounding, Shape, Tensor
from mslite_tool.importers.onnx.site import Site
from mslite_tool.importers.onnx.table import MICROSOFT, Unusual, translates
from mslite_tool.importers.onnx.values import dtype_of
from mslite_tool.importers.site import integers
from mslite_tool.ops.rules import axis_of, require

_FLOATS = Tensor("", np.dtype(np.float32))


@dataclass(frozen=True)
class Scaling:
    """A scale and zero point as a layer's inputs give them. If there are several, they run along `axis`."""

    site: Site
    scale: str
    zero: str | None
    axis: int = 1
    block: int = 0

    def __post_init__(self) -> None:
        require(self.scale, "a scale is missing")

    def constant(self, dtype: np.dtype[Any] | None, shape: tuple[int, ...] | None = None) -> Quant | None:
        """As a tensor's label, if it can be one. Several scales need a weight's `shape` to be checked against."""
        scale, zero = self.site.value(self.scale), self.site.value(self.zero) if self.zero else integers(0)
        if scale is None or zero is None or dtype is None or dtype.kind not in "iu" or self.block:
            return None
        if not (scale.size and np.isfinite(scale).all() and (scale > 0).all()):
            return None
        if (count := max(scale.size, zero.size)) == 1:
            return Quant.of(scale, zero, Rounding.ONNX)
        if shape is None or max(scale.ndim, zero.ndim) > 1:
            return None
        axis = axis_of(self.axis, len(shape))
        fits = {scale.size, zero.size} <= {1, shape[axis]}
        require(fits, f"it has {count} scales or zero points for axis {axis} of shape {list(shape)}")
        return Quant.of(scale, zero, Rounding.ONNX, axis)

    def of(self, x: str) -> str:
        """The real values that the integers `x` stand for: `x` with a label, or else floats."""
        site, data = self.site, self.site.value(x)
        dtype = site.dtype(x) or (site.dtype(self.zero) if self.zero else None)
        if data is not None and (widened := self._widened(x, data)):
            return widened
        if quant := self.constant(dtype, None if data is None else data.shape):
            return site.labelled(x, quant)
        return site.emit(
            "dequantize", site.raw(x), self.scale, self.zero, axis=self.axis, block=self.block, like=_FLOATS
        )

    def _widened(self, x: str, data: Array) -> str | None:
        """Weights of under a byte, or in blocks, as bytes with a label. None for others, and if it cannot be."""
        site, name = self.site, data.dtype.name
        if "int" not in name or (bits := int(name.partition("int")[2])) > 8 or (bits == 8 and not self.block):
            return None
        dtype = np.dtype(np.uint8 if name.startswith("u") else np.int8)
        quant = self._blocks(data.shape, bits) if self.block else self.constant(dtype, data.shape)
        if quant is None:
            return None
        return site.emit("cast", site.raw(x), to=dtype, like=Tensor("", dtype, quant=replace(quant, bits=bits)))

    def _blocks(self, shape: Shape, bits: int) -> Quant | None:
        scale, zero = self.site.value(self.scale), self.site.value(self.zero) if self.zero else integers(0)
        axis = axis_of(self.axis, len(shape))
        blocks = (*shape[:axis], -(-shape[axis] // self.block), *shape[axis + 1 :])
        if scale is None or zero is None or self.block < 0 or scale.shape != blocks or zero.shape not in ((), blocks):
            return None
        return Quant.of_blocks(scale, zero, Rounding.ONNX, axis, self.block, bits)

    def store(self, compute: Callable[..., str], dtype: np.dtype[Any] | None = None) -> str:
        """The result of `compute(like=...)`, quantised. Its type is the zero point's, or else `dtype`."""
        site = self.site
        dtype = site.dtype(self.zero) if self.zero else dtype
        if dtype is None or "int" not in dtype.name:
            raise Unusual
        if quant := self.constant(dtype):
            return compute(like=Tensor("", dtype, quant=quant))
        attrs: dict[str, Any] = {"axis": self.axis, "block": self.block, "dtype": dtype}
        return site.emit("quantize", compute(like=None), self.scale, self.zero, like=Tensor("", dtype), **attrs)

    def requantized(self, x: str, dtype: np.dtype[Any] | None = None) -> str:
        return self.store(
            lambda like: self.site.emit("convert", x, like=like) if like or self.site.tensors[x].quant else x, dtype
        )


@translates("QuantizeLinear", as_stored=True)
@translates("QuantizeLinear", domain=MICROSOFT, as_stored=True)
def quantize(
    site: Site,
    x: str,
    scale: str,
    zero: str | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    saturate: bool = True,
    precision: int = 0,
) -> str:
    if precision and dtype_of(precision) != np.float32:
        raise Unusual
    dtype = dtype_of(output_dtype) if output_dtype else np.dtype(np.uint8)
    return Scaling(site, scale, zero, axis, block_size).requantized(site.raw(x), dtype)


@translates("DequantizeLinear", as_stored=True)
@translates("DequantizeLinear", domain=MICROSOFT, as_stored=True)
def dequantize(
    site: Site,
    x: str,
    scale: str,
    zero: str | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> str:
    dtype = dtype_of(output_dtype) if output_dtype else site.dtype(scale)
    if dtype is None or dtype.itemsize == 1:
        raise Unusual
    y = Scaling(site, scale, zero, axis, block_size).of(x)
    y = site.emit("convert", y, like=_FLOATS)
    return y if dtype == np.float32 else site.cast(y, dtype)


@translates("DynamicQuantizeLinear")
def onnx_dynamic_quantize(site: Site, x: str) -> list[str]:
    return site.emit_many("onnx_dynamic_quantize", 3, x, like=Tensor(""))
