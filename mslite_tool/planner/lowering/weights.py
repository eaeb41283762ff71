"""The weights, bias and rounding of a product, in the forms that the kernels take."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from kernels_cy.movement import Copy
from kernels_cy.parameters import IDENTITY, Excess, Requant, Window
from kernels_cy.product import Pack, PairedProduct, Product, packed_columns
from kernels_cy.runner import Runner
from kernels_cy.windows import Depthwise
from mslite_tool.graph import Array, Quant, Rounding, Shape
from mslite_tool.memory import aligned_bytes
from mslite_tool.ops.quantized.activations import clip_bounds
from mslite_tool.ops.quantized.fixed_point import quantize_multiplier
from mslite_tool.ops.quantized.operands import quant_of
from mslite_tool.ops.quantized.products import is_integer_product, output_multipliers, requantisation
from mslite_tool.ops.quantized.saturation import SATURATING
from mslite_tool.planner.lowering.calls import Calls
from mslite_tool.planner.lowering.elementwise import any_arithmetic, number
from mslite_tool.planner.lowering.excess import take_excess
from mslite_tool.planner.unit import Unit
from mslite_tool.planner.view import View


def packed(calls: Calls, w: View, scale: Array | None = None) -> View:
    """`w` is [*batch, columns, taps, depth]."""
    return calls.derived(packing, w, scale)


def packing(calls: Calls, w: View, scale: Array | None = None) -> View:
    *batch, columns, taps, depth = w.shape
    panels = calls.empty(w.dtype, (*batch, packed_columns(columns) * taps * depth))
    calls(Pack, w.in_place if w.is_constant else w, panels, scale)  # it needs no aligned copy
    return panels


def packed_now(w: Array) -> View:
    *batch, columns, taps, depth = w.shape
    size = packed_columns(columns) * taps * depth
    panels = aligned_bytes(4 * math.prod(batch) * size).view(w.dtype).reshape(*batch, size)
    Runner([Pack(w, panels)], 1).run()
    return View.constant(panels)


@dataclass(slots=True)
class FloatWeights:
    """`w` has the op's own layout; callers rearrange it and hand it back. `bias` is a vector."""

    unit: Unit
    w: View
    bias: View | None
    scale: Array | None
    depth_multiple = 1

    @property
    def padding(self) -> View:
        return number(0)

    def multiply(self, calls: Calls, a: View, w: View, c: View, addend: View | None) -> None:
        """The arrays are `Product`'s, with `w` as [*batch, columns, taps, depth].

        If there are more channels than columns, the batch is a convolution's groups.
        """
        batch, columns = c.shape[: w.ndim - 3], c.shape[-1]
        bias, scale = self.bias, self.scale
        if scale is not None and len(scale) > columns:
            w, scale = calls.kept(_scaled, w, scale, (*batch, columns, 1, 1)), None
        if bias:
            bias = bias.reshaped(bias.size // columns, columns) if bias.size > columns else bias
            bias = bias.broadcast((*batch, columns))
        panels = packed(calls, w, scale)
        panels = panels.broadcast((*batch, panels.shape[-1]))
        calls(Product, a, panels, c, bias, addend, self.unit.activation, None, 0, calls.threads)

    def depthwise(self, calls: Calls, x: View, w: View, y: View, window: Window) -> None:
        """The arrays are `Depthwise`'s, with `w` as [height, width, channels]."""
        w = calls.dense(w if self.scale is None else calls.kept(_scaled, w, self.scale, (-1,)))
        bias = self.bias or calls.dense(number(0).broadcast(w.shape[-1:]))
        calls(Depthwise, x, w, bias, y, window, self.unit.activation)


def _scaled(w: View, scale: Array, shape: Shape) -> View:
    return View.constant(w.data * scale.reshape(shape))


@dataclass(slots=True)
class IntegerWeights:
    """`w` is constant int8: the weights less their zero point, and less `offset`."""

    unit: Unit
    w: View
    offset: int
    bias: View | None
    requant: Requant
    depth_multiple = 4

    @property
    def padding(self) -> View:
        x = self.unit.operand(0)
        return number(quant_of(x).zero_point, x.dtype)

    def multiply(self, calls: Calls, a: View, w: View, c: View, _addend: View | None) -> None:
        """`a`'s depth may pass `w`'s by up to 3 bytes, which get weights of zero."""
        taps, depth = math.prod(a.shape[c.ndim - 1 : -1]), a.shape[-1]
        panels, excess = calls.kept(_packed_bytes, w, self.offset, taps, depth, calls.paired_lanes)
        unsigned_zero = quant_of(self.unit.operand(0)).zero_point + 128 * (a.dtype.kind == "i")
        fixed, varying = (self.bias, None) if not self.bias or self.bias.is_constant else (None, self.bias)
        bias = calls.kept(_bias_less_zero_point, fixed, unsigned_zero, w, self.offset, (-2, -1))
        if varying:  # only a matrix product has one
            bias = any_arithmetic(calls, "add", np.int32, bias, varying.reshaped(-1))
        if excess:
            calls(PairedProduct, a, panels, excess, c, bias, self.requant, self.offset, calls.threads)
        else:
            calls(Product, a, panels, c, bias, None, IDENTITY, self.requant, self.offset, calls.threads)

    def depthwise(self, calls: Calls, x: View, w: View, y: View, window: Window) -> None:
        zero = quant_of(self.unit.operand(0)).zero_point
        bias = calls.kept(_bias_less_zero_point, self.bias, zero, w, self.offset, (0, 1))
        calls(Depthwise, x, calls.kept(_halves, w, self.offset), bias, y, window, IDENTITY, self.requant, zero)


def _packed_bytes(w: View, offset: int, taps: int, depth: int, lanes: int) -> tuple[View, Excess | None]:
    """With the `lanes` of a `PairedProduct`, the weights are split for one if that gains time."""
    *batch, columns, _, _ = w.shape
    values = w.data.reshape(*batch, columns, taps, w.size // max(math.prod((*batch, columns, taps)), 1))
    quads = np.empty((*batch, columns, taps, depth), np.int8)
    quads[..., values.shape[-1] :] = -offset
    Runner([Copy(values, quads[..., : values.shape[-1]])], 1).run()
    excess = take_excess(quads.reshape(-1, columns, taps, depth), lanes) if lanes and quads.size else None
    return packed_now(quads.view(np.int32)), excess


def _bias_less_zero_point(bias: View | None, zero: int, w: View, offset: int, axes: Shape) -> View:
    """What to add to the sums over `axes` of raw inputs times `w`."""
    sums = w.data.sum(axes, np.int32) + offset * math.prod(w.shape[axis] for axis in axes)
    given = np.broadcast_to(bias.data.ravel() if bias else 0, sums.size).astype(np.int64)
    return View.constant((given.reshape(sums.shape) - zero * sums.astype(np.int64)).astype(np.int32, "C"))


def _halves(w: View, offset: int) -> View:
    return View.constant(np.ascontiguousarray((w.data + np.int16(offset)).view(np.uint16), np.uint32))


Weights = FloatWeights | IntegerWeights


def weights_of(calls: Calls, unit: Unit, w: View, bias: View | None, channels: int, axis: int) -> Weights | None:
    """None if the kernels cannot take them. `axis` is the one of `w` that may have a scale per channel."""
    if w.size == 0:
        return None
    if unit.operand(0).quant or unit.y.quant:
        return _integer_weights(calls, unit, w, bias, channels, axis)
    if w.dtype != np.float32 or (bias and bias.dtype != np.float32):
        return None
    if bias:
        bias = calls.dense(calls.reshaped(bias, bias.size).broadcast((channels,)))
    if unit.scale is None or unit.shift is None:
        return FloatWeights(unit, w, bias, None)
    if (bias and not bias.is_constant) or not (w.is_constant or unit.op == "matmul"):
        return None
    return FloatWeights(unit, w, *calls.kept(folded, bias, unit.scale, unit.shift, channels))


def folded(bias: View | None, scale: Array, shift: Array, channels: int) -> tuple[View, Array | None]:
    """The bias and the weights' factors, for a product that is then scaled and shifted."""
    total = np.full(channels, shift + (bias.data * scale if bias else 0), np.float32)
    return View.constant(total), None if (scale == 1).all() else np.full(channels, scale, np.float32)


def _integer_weights(
    calls: Calls, unit: Unit, w: View, bias: View | None, channels: int, axis: int
) -> IntegerWeights | None:
    x, weights, y = unit.operand(0), unit.operand(1), unit.y
    if not is_integer_product(y, x, weights, unit.operands[2] if bias else None):
        return None
    quant, (low, high) = quant_of(weights), (-128, 127) if x.dtype.kind == "i" else (0, 255)
    by_channel = quant.axis is None or (quant.axis % w.ndim, len(quant.scales)) == (axis, channels)
    is_fixed = w.is_constant and (not bias or bias.is_constant or unit.op == "matmul") and by_channel
    if not is_fixed or x.dtype.itemsize > 1 or not low <= quant_of(x).zero_point <= high:
        return None
    if quant.kernels in SATURATING or (centred := calls.kept(_centred, w, quant)) is None:
        return None
    requant = calls.kept.for_unit(unit, _requant, channels)
    return requant and IntegerWeights(unit, *centred, bias, requant)


def _centred(w: View, quant: Quant) -> tuple[View, int] | None:
    """The weights less their zero point, as int8 and an offset."""
    if w.dtype not in (np.int8, np.uint8) or max(map(abs, quant.zero_points)) > 255:
        return None
    if w.dtype == np.int8 and not any(quant.zero_points):
        return w, 0
    centred = w.data - quant.along(w.ndim)[1].astype(np.int16)
    low, high = int(centred.min(initial=0)), int(centred.max(initial=0))
    offset = max(high - 127, 0) + min(low + 128, 0)
    return (View.constant((centred - offset).astype(np.int8)), offset) if high - low <= 255 else None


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
