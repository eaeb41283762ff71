"""Matrix products, and the LSTM that is built from them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from kernels_cy.lstm import Lstm
from kernels_cy.product import Product
from mslite_tool.graph import Shape
from mslite_tool.ops import Operand
from mslite_tool.planner.lowering.calls import Calls
from mslite_tool.planner.lowering.elementwise import number
from mslite_tool.planner.lowering.table import Domain, lowers
from mslite_tool.planner.lowering.weights import FloatWeights, Weights, packed, weights_of
from mslite_tool.planner.unit import Unit
from mslite_tool.planner.view import View


def one_tap(w: View) -> View:
    return w.restrided((*w.shape[:-1], 1, w.shape[-1]), (*w.strides[:-1], 0, w.strides[-1]))


def empty_like_rows(calls: Calls, a: View, dtype: np.dtype[Any], shape: Shape) -> View:
    """A product's result. Its rows keep `a`'s memory order, which undoes attention's transposes."""
    order = [axis for axis in a.order if axis != a.ndim - 1] if a.shape[:-1] == shape[:-1] else range(len(shape) - 1)
    return calls.empty(dtype, shape, (*order, len(shape) - 1))


def addend_rows(calls: Calls, addend: View, shape: Shape) -> View:
    return calls.with_contiguous_rows(addend.broadcast((*addend.shape[:-1], shape[-1]))).broadcast(shape)


def _multiply(calls: Calls, weights: Weights, a: View, w: View, addend: View | None) -> View:
    """`w` is [*batch, columns, depth]."""
    shape = weights.unit.y.shape
    if spare := -a.shape[-1] % weights.depth_multiple:
        a = calls.padded(a, [(0, 0)] * (a.ndim - 1) + [(0, spare)], weights.padding)
    a = calls.with_contiguous_rows(a)
    y, addend = empty_like_rows(calls, a, weights.unit.y.dtype, shape), addend and addend_rows(calls, addend, shape)
    if w.ndim > 2:
        w = w.broadcast((1,) * (len(shape) - w.ndim) + w.shape)
    weights.multiply(calls, a.broadcast((*shape[:-1], a.shape[-1])), one_tap(w), y, addend)
    return y


def float_product(calls: Calls, unit: Unit, a: View, b: View) -> View:
    """a @ b for stacks of float32 matrices, as a part of the unit's work."""
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    weights = FloatWeights(replace(unit, results=(Operand(a.dtype, shape),)), b, None, None)
    return _multiply(calls, weights, a, b.moved(-1, -2), None)


@lowers(Domain.QUANTIZED, "dense", takes_fused=True)
@lowers(Domain.FLOAT, "dense", takes_fused=True)
def _dense(calls: Calls, unit: Unit, x: View, w: View, bias: View | None = None) -> View | None:
    if (weights := weights_of(calls, unit, w, bias, w.shape[0], axis=0)) is None:
        return None
    rows = calls.reshaped(x, *unit.y.shape[:-1], w.shape[1])
    return _multiply(calls, weights, rows, weights.w, calls.views.get(unit.addend))


@lowers(Domain.QUANTIZED, "matmul", takes_fused=True)
@lowers(Domain.FLOAT, "matmul", takes_fused=True)
def _matmul(calls: Calls, unit: Unit, a: View, b: View, bias: View | None = None) -> View | None:
    is_integer, addend = unit.y.quant is not None, calls.views.get(unit.addend)
    if b.ndim < 2 or (b.ndim > 2 and (is_integer or a.ndim < 2)):
        return None
    if bias and bias.ndim and bias.size > bias.shape[-1]:  # it differs from row to row
        if addend or is_integer or unit.scale is not None or bias.dtype != np.float32:
            return None
        addend, bias = bias, None
    columns_axis = b.ndim - 1 - unit.attrs["transpose_b"]
    if (weights := weights_of(calls, unit, b, bias, unit.y.shape[-1], columns_axis)) is None:
        return None
    rows = a.moved(-1, -2) if unit.attrs["transpose_a"] and a.ndim > 1 else a
    return _multiply(calls, weights, rows, weights.w.moved(columns_axis, -2), addend)


@lowers(Domain.FLOAT, "matmul")
def _with_vector(calls: Calls, unit: Unit, a: View, b: View, bias: View | None = None) -> View | None:
    if bias or b.dtype != a.dtype or unit.attrs["transpose_a"] or unit.attrs["transpose_b"]:
        return None
    a, b = a.reshaped(1, a.size) if a.ndim == 1 else a, b.reshaped(b.size, 1) if b.ndim == 1 else b
    return float_product(calls, unit, a, b).reshaped(*unit.y.shape)


@lowers(Domain.FLOAT, "lstm")
def _lstm(calls: Calls, unit: Unit, x: View, w: View, r: View, *optional: View | None) -> list[View] | None:
    bias, h, c, lengths, peepholes = (*optional, *[None] * 5)[:5]
    steps, batch, hidden = unit.y.shape
    is_ragged = lengths and not (lengths.is_constant and (lengths.data >= steps).all())
    if is_ragged or peepholes or any(each and each.dtype != np.float32 for each in (w, r, bias, h, c)):
        return None
    driven = calls.empty(x.dtype, (steps, batch, 4 * hidden))
    calls(Product, calls.with_contiguous_rows(x), packed(calls, one_tap(w)), driven, bias and calls.dense(bias))
    y, *states = (calls.empty(x.dtype, shape) for shape in (unit.y.shape, (batch, hidden), (batch, hidden)))
    for first, state in zip((h, c), states, strict=True):
        calls.copy(first or number(0), state)
    calls(Lstm, driven, packed(calls, one_tap(r)), *states, y, unit.attrs["backward"], unit.attrs["cell_clip"])
    return [y, *states]
