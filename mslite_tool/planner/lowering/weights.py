"""The weights, bias and rounding of a product, in the forms that the kernels take."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernels_cy.parameters import Requant
from kernels_cy.product import Pack, Product, packed_columns
from mslite_tool.graph import Array, Rounding
from mslite_tool.ops.quantized.activations import clip_bounds
from mslite_tool.ops.quantized.fixed_point import quantize_multiplier
from mslite_tool.ops.quantized.operands import quant_of
from mslite_tool.ops.quantized.products import is_integer_product, output_multipliers, requantisation
from mslite_tool.planner.lowering.calls import Calls
from mslite_tool.planner.lowering.elementwise import any_arithmetic
from mslite_tool.planner.unit import Unit
from mslite_tool.planner.view import View


def packed(calls: Calls, w: View, scale: Array | None = None, is_kept: bool = True) -> View:
    """`w` is [*batch, columns, taps, depth]."""
    *batch, columns, taps, depth = w.shape
    panels = calls.empty(w.dtype, (*batch, packed_columns(columns) * taps * depth))
    return calls.derive(Pack, w, panels, scale, is_kept=is_kept)


@dataclass(frozen=True)
class FloatWeights:
    """`w` has the op's own layout; callers rearrange it and hand it back. `bias` is a vector."""

    unit: Unit
    w: View
    bias: View | None
    scale: Array | None
    depth_multiple = 1

    @property
    def padding(self) -> View:
        return View.constant(np.zeros((), np.float32))

    def multiply(self, calls: Calls, a: View, w: View, c: View, addend: View | None) -> None:
        """The arrays are `Product`'s, with `w` as [*batch, columns, taps, depth].

        If there are more channels than columns, the batch is a convolution's groups.
        """
        batch, columns = c.shape[: w.ndim - 3], c.shape[-1]
        bias, scale = self.bias, self.scale
        if scale is not None and len(scale) > columns:
            w, scale = View.constant(w.data * scale.reshape(*batch, columns, 1, 1)), None
        if bias:
            bias = bias.reshaped(bias.size // columns, columns) if bias.size > columns else bias
            bias = bias.broadcast((*batch, columns))
        panels = packed(calls, w, scale)
        calls(
            Product,
            a,
            panels.broadcast((*batch, panels.shape[-1])),
            c,
            bias,
            addend,
            self.unit.activation,
            threads=calls.threads,
        )

    def depthwise(self, calls: Calls, w: View) -> tuple[View, View, dict[str, Any]]:
        """`Depthwise`'s weights, bias and keywords, for `w` as [height, width, channels]."""
        w = calls.dense(w if self.scale is None else View.constant(w.data * self.scale))
        bias = self.bias or View.constant(np.zeros(w.shape[-1], np.float32))
        return w, bias, {"activation": self.unit.activation}


@dataclass(frozen=True)
class IntegerWeights:
    """`w` is constant, less its zero point, and fits int8 once `offset` is subtracted."""

    unit: Unit
    w: View
    bias: Array
    offset: int
    requant: Requant
    varying_bias: View | None  # only a matrix product has one
    depth_multiple = 4

    @property
    def padding(self) -> View:
        x = self.unit.operand(0)
        return View.constant(np.array(quant_of(x).zero_point, x.dtype))

    def multiply(self, calls: Calls, a: View, w: View, c: View, _addend: View | None) -> None:
        """`a`'s depth may pass `w`'s by up to 3 bytes, which get weights of zero."""
        *batch, columns, _, _ = w.shape
        taps, depth = math.prod(a.shape[c.ndim - 1 : -1]), a.shape[-1]
        values = w.data.reshape(*batch, columns, taps, w.size // max(math.prod((*batch, columns, taps)), 1))
        quads = np.full((*batch, columns, taps, depth), -self.offset, np.int8)
        quads[..., : values.shape[-1]] = values - self.offset
        unsigned_zero = quant_of(self.unit.operand(0)).zero_point + 128 * (a.dtype.kind == "i")
        bias = View.constant(
            (self.bias.reshape(*batch, columns) - unsigned_zero * values.sum((-2, -1))).astype(np.int32, "C")
        )
        if self.varying_bias:
            bias = any_arithmetic(calls, "add", np.int32, bias, self.varying_bias.reshaped(-1))
        panels = packed(calls, View.constant(quads.view(np.int32)))
        calls(Product, a, panels, c, bias, requant=self.requant, row_factor=self.offset, threads=calls.threads)

    def depthwise(self, _calls: Calls, w: View) -> tuple[View, View, dict[str, Any]]:
        zero = quant_of(self.unit.operand(0)).zero_point
        bias = View.constant((self.bias - zero * w.data.sum((0, 1))).astype(np.int32))
        halves = np.ascontiguousarray(w.data.view(np.uint16), np.uint32)
        return View.constant(halves), bias, {"requant": self.requant, "zero_point": zero}


Weights = FloatWeights | IntegerWeights


def weights_of(calls: Calls, unit: Unit, w: View, bias: View | None, channels: int, axis: int) -> Weights | None:
    """None if the kernels cannot take them. `axis` is the one of `w` that may have a scale per channel."""
    if w.size == 0:
        return None
    if unit.operand(0).quant or unit.y.quant:
        return _integer_weights(unit, w, bias, channels, axis)
    if any(each and each.dtype != np.float32 for each in (w, bias)):
        return None
    if bias:
        bias = calls.dense(calls.reshaped(bias, bias.size).broadcast((channels,)))
    if unit.scale is None or unit.shift is None:
        return FloatWeights(unit, w, bias, None)
    if (bias and not bias.is_constant) or not (w.is_constant or unit.op == "matmul"):
        return None
    shift = unit.shift + (bias.data * unit.scale if bias else 0)
    scale = None if (unit.scale == 1).all() else unit.scale.astype(np.float32)
    return FloatWeights(unit, w, View.constant(shift.astype(np.float32)), scale)


def _integer_weights(unit: Unit, w: View, bias: View | None, channels: int, axis: int) -> IntegerWeights | None:
    x, weights, y = unit.operand(0), unit.operand(1), unit.y
    if not is_integer_product(y, x, weights, unit.operands[2] if bias else None):
        return None
    quant, bounds = quant_of(weights), np.iinfo(x.dtype)
    by_channel = quant.axis is None or (quant.axis % w.ndim, len(quant.scales)) == (axis, channels)
    bias, varying = (bias, None) if not bias or bias.is_constant else (None, bias)
    is_fixed = w.is_constant and (not varying or unit.op == "matmul") and by_channel
    zeros_fit = bounds.min <= quant_of(x).zero_point <= bounds.max and max(map(abs, quant.zero_points)) < 256
    if not is_fixed or not zeros_fit or x.dtype.itemsize > 1 or w.dtype.str[1:] not in ("i1", "u1"):
        return None
    centred = w.data.astype(np.int16) - quant.along(w.ndim)[1].astype(np.int16)
    low, high = int(centred.min(initial=0)), int(centred.max(initial=0))
    if high - low > 255 or (requant := _requant(unit, channels)) is None:
        return None
    sums = np.broadcast_to(bias.data.astype(np.int64).ravel() if bias else np.int64(0), channels)
    return IntegerWeights(unit, View.constant(centred), sums, max(high - 127, 0) + min(low + 128, 0), requant, varying)


def _requant(unit: Unit, channels: int) -> Requant | None:
    y, quant = unit.y, quant_of(unit.y)
    real = output_multipliers(quant_of(unit.operand(0)), quant_of(unit.operand(1)), quant)
    real = np.ascontiguousarray(np.broadcast_to(real, channels), np.float64)
    if not (np.isfinite(real) & (real >= 0)).all() or abs(quant.zero_point) > 255:
        return None
    factors = (real, *quantize_multiplier(real))
    if y.dtype == np.int32 and quant.rounding is Rounding.ONNX and (real == 1).all() and not unit.parts:
        return Requant("none", *factors, 0, 0, 0)
    if y.dtype.itemsize > 1 or (kind := requantisation(unit.op, y, unit.operand(1))) == "wide":
        return None
    return Requant(kind, *factors, quant.zero_point, *clip_bounds(y, unit.activation.a, unit.activation.b))
