"""Element-wise ops. A result takes the memory order of its largest operand."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from kernels_cy import scalar
from kernels_cy.elementwise import (
    Activate,
    Arithmetic,
    ConvertHalf,
    ConvertQuantized,
    ConvertSums,
    Lookup,
    QuantizedAdd,
)
from kernels_cy.parameters import ACTIVATIONS, ARITHMETIC, IDENTITY, Activation, Requant
from kernels_cy.step import Step
from mslite_tool.graph import Array, Rounding, Shape, Tensor
from mslite_tool.ops import OPS, evaluate
from mslite_tool.ops.quantized.activations import clip_bounds
from mslite_tool.ops.quantized.arithmetic import is_held, onnx_sum_terms
from mslite_tool.ops.quantized.fixed_point import quantize_multiplier
from mslite_tool.ops.quantized.operands import dialect, is_fixed_point, quant_of
from mslite_tool.ops.rules import broadcast
from mslite_tool.planner.fusion import as_activation, as_affine
from mslite_tool.planner.lowering.calls import Calls
from mslite_tool.planner.lowering.table import Domain, lowers
from mslite_tool.planner.unit import Unit
from mslite_tool.planner.view import View

_UNARY = tuple(name for name in ACTIVATIONS if name in OPS and name != "round_to_half")
_BINARY = tuple(name for name in dict.fromkeys((*ARITHMETIC, *scalar.FUNCTIONS)) if name not in ("cast", "logical_not"))
_BYTES = (np.dtype(np.int8), np.dtype(np.uint8))
_TIES = {Rounding.TFLITE: "away", Rounding.MSLITE: "away_after_zero_point", Rounding.ONNX: "even"}


def aligned(calls: Calls, dtype: DTypeLike, shape: Shape, *operands: View) -> tuple[View, list[View]]:
    """A new result; then it and the operands with their axes in its memory order, and contiguous or constant rows."""
    largest = operands[0]
    for x in operands[1:]:
        if (x.size, not x.is_constant, not x.is_dense) > (largest.size, not largest.is_constant, not largest.is_dense):
            largest = x
    order = largest.broadcast(shape).order if largest.size == math.prod(shape) else tuple(range(len(shape)))
    y = calls.empty(dtype, shape, order)
    long_axes = [axis for axis in order if shape[axis] > 1]
    turned = [y.transposed(order)]
    for x in operands:
        spread = x.broadcast(shape)
        if long_axes and spread.strides[long_axes[-1]] not in (0, x.dtype.itemsize):
            spread = calls.dense(x.broadcast((1,) * (len(shape) - x.ndim) + x.shape), order).broadcast(shape)
        turned.append(spread.transposed(order))
    return y, turned


def mapped(calls: Calls, kernel: Callable[..., Step], x: View, dtype: DTypeLike, *args: Any) -> View:
    """`kernel(x, y, *args)` for a kernel that needs contiguous rows."""
    if 0 in x.strides and any(n > 1 and stride == 0 for n, stride in zip(x.shape, x.strides, strict=True)):
        x = calls.dense(x)
    y, (target, source) = aligned(calls, dtype, x.shape, x)
    calls(kernel, source, target, *args)
    return y


@lowers(Domain.FLOAT, *_UNARY, "pow", "round_to_half", takes_fused=True)
def _activation(calls: Calls, unit: Unit, x: View, *_: View) -> View | None:
    if (function := as_activation(unit)) is None:
        return None
    function = function._replace(scale=unit.activation.scale, shift=unit.activation.shift)
    return mapped(calls, Activate, x, x.dtype, function)


@lowers(Domain.ANY, "round_to_half")
def _nothing_to_round(_calls: Calls, _unit: Unit, x: View) -> View | None:
    return x if x.dtype.kind != "f" or x.dtype == np.float16 else None


def arithmetic(calls: Calls, kind: str, *operands: View, activation: Activation = IDENTITY) -> View:
    """activation(kind(a, b) + addend) in float32, where the addend is an optional third operand."""
    shape = broadcast(*[x.shape for x in operands])
    y, (target, a, b, *addend) = aligned(calls, np.float32, shape, *operands)
    calls(Arithmetic, kind, a, b, target, addend[0] if addend else None, activation)
    return y


@lru_cache(maxsize=1024)
def number(value: float, dtype: DTypeLike = np.float32) -> View:
    return View.constant(np.array(value, dtype))


def whole_numbers(calls: Calls, x: View, dtype: DTypeLike, zero_point: int = 0) -> View:
    """From 8 bits to float32 or back, with a scale of 1. Ties go to even."""
    return mapped(calls, ConvertQuantized, x, dtype, 1.0, zero_point, "even")


@lowers(Domain.FLOAT, *ARITHMETIC, takes_fused=True)
def _float_arithmetic(calls: Calls, unit: Unit, a: View, b: View) -> View | None:
    addend = [calls.views[unit.addend]] if unit.addend else []
    return arithmetic(calls, unit.op, a, b, *addend, activation=unit.activation) if b.dtype == np.float32 else None


@lowers(Domain.FLOAT, "batch_norm", takes_fused=True)
def _batch_norm(calls: Calls, unit: Unit, x: View, *_: View | None) -> View | None:
    if (affine := calls.kept.under((as_affine, unit.node, unit.y.ndim, *unit.operands[1:]), as_affine, unit)) is None:
        return None
    scale, shift = (calls.constant(each, np.float32) for each in affine)
    return arithmetic(calls, "mul", x, scale, shift, activation=unit.activation)


def any_arithmetic(calls: Calls, function: str, dtype: DTypeLike, *operands: View) -> View:
    """For any of `scalar.DTYPES`, and slower than `arithmetic`."""
    y, turned = aligned(calls, dtype, broadcast(*(x.shape for x in operands)), *operands)
    calls(scalar.Scalar, function, *turned)
    return y


def _scalar(calls: Calls, function: str, dtype: np.dtype[Any], *operands: View) -> View | None:
    if any(kind.str[1:] not in scalar.DTYPES for kind in (dtype, *(x.dtype for x in operands))):
        return None
    return any_arithmetic(calls, function, dtype, *operands)


@lowers(Domain.PLAIN, *(name for name in scalar.FUNCTIONS if name != "cast"))
def _plain_arithmetic(calls: Calls, unit: Unit, *operands: View) -> View | None:
    return _scalar(calls, unit.op, unit.y.dtype, *operands)


@lowers(Domain.PLAIN, "clip")
def _integer_clip(calls: Calls, unit: Unit, x: View) -> View | None:
    if x.dtype.kind != "i":
        return None
    y: View | None = x
    bounds = np.iinfo(x.dtype)
    for function, bound in (("maximum", unit.attrs["low"]), ("minimum", unit.attrs["high"])):
        if y and abs(bound) != np.inf:
            limit = View.constant(np.array(int(min(max(bound, bounds.min), bounds.max)), x.dtype))
            y = _scalar(calls, function, x.dtype, y, limit)
    return y


@lowers(Domain.ANY, "cast")
def _cast(calls: Calls, unit: Unit, x: View) -> View | None:
    to = unit.y.dtype
    if x.dtype == to:
        return x
    if x.dtype == np.int32 and to == np.float32:  # as after each product of a dynamically quantised model
        return mapped(calls, ConvertSums, x, to)
    if np.float16 not in (x.dtype, to):
        return _scalar(calls, "cast", to, x)
    other = to if x.dtype == np.float16 else x.dtype
    if other.str[1:] not in scalar.DTYPES or x.dtype == np.float64:  # which would be rounded twice
        return None
    if x.dtype == np.float16:
        wide = mapped(calls, ConvertHalf, x, np.float32)
        return wide if to == np.float32 else any_arithmetic(calls, "cast", to, wide)
    return mapped(calls, ConvertHalf, x if other == np.float32 else any_arithmetic(calls, "cast", np.float32, x), to)


@lowers(Domain.QUANTIZED, "convert")
def convert(calls: Calls, unit: Unit, x: View) -> View | None:
    narrow, wide = (unit.operand(0), unit.y) if x.dtype.itemsize == 1 else (unit.y, unit.operand(0))
    quant = narrow.quant
    if wide.dtype != np.float32 or narrow.dtype not in _BYTES or not quant or quant.axis is not None:
        return None
    if abs(quant.zero_point) > 255:
        return None
    return mapped(calls, ConvertQuantized, x, unit.y.dtype, quant.scale, quant.zero_point, _TIES[quant.rounding])


@lowers(Domain.QUANTIZED, "add", takes_fused=True)
def _quantized_add(calls: Calls, unit: Unit, a: View, b: View) -> View | None:
    """The sum in a residual block is frequent enough to deserve vectors in place of a table."""
    types = (unit.operand(0), unit.operand(1), unit.y)
    if {(t.dtype, t.shape) for t in types} != {(a.dtype, a.shape)} or a.dtype.itemsize > 1 or not dialect(*types):
        return None
    if (requant := calls.kept.for_unit(unit, _sum_requant)) is None:
        return None
    y, turned = aligned(calls, a.dtype, a.shape, *(calls.dense(x, x.order) for x in (a, b)))
    calls(QuantizedAdd, *turned, [quant_of(t).zero_point for t in types[:2]], requant)
    return y


def _sum_requant(unit: Unit) -> Requant | None:
    a, b, y = unit.operand(0), unit.operand(1), unit.y
    first, second, result = map(quant_of, (a, b, y))
    common = 2 * max(first.scale, second.scale)
    if not 0 < common < 2**19 * result.scale or max(abs(q.zero_point) for q in (first, second, result)) > 255:
        return None
    bounds = clip_bounds(y, unit.activation.a, unit.activation.b)
    if not is_fixed_point(y, a, b):
        unused = np.zeros(3, np.int32)
        return Requant("float32", np.array(onnx_sum_terms(y, a, b), np.float64), unused, unused, 0, *bounds)
    real = np.array([first.scale / common, second.scale / common, common / 2**20 / result.scale])
    return Requant("fixed_point", real, *quantize_multiplier(real), result.zero_point, *bounds)


@lowers(Domain.QUANTIZED, *_UNARY, *_BINARY, "convert", "rescale_part", takes_fused=True)
def _tabulated(calls: Calls, unit: Unit, *operands: View) -> View | None:
    """An 8-bit op has so few possible inputs that its reference can compute them all beforehand."""
    types, y = [unit.operand(i) for i in range(len(operands))], unit.y
    if any(t.dtype.str[1:] not in ("i1", "u1", "b1") or (t.quant and t.quant.axis is not None) for t in (*types, y)):
        return None
    varying = [x for x in operands if not (x.is_constant and x.size == 1)]
    if any(x.dtype.kind == "b" for x in varying):
        return None
    fixed = tuple(None if x in varying else x for x in operands)
    # The table must be broadcast as the operands are, if that changes the rounding.
    table = calls.kept.for_unit(unit, _table, fixed, len(varying) == 2 and is_held(*(x.shape for x in varying)))
    result, turned = aligned(calls, y.dtype, y.shape, *varying)
    calls(Lookup, table, *turned)
    return result


def _table(unit: Unit, fixed: tuple[View | None, ...], is_sparse: bool) -> Array:
    """The unit's result for each byte of the operands that are not `fixed`."""
    types, y = [unit.operand(i) for i in range(len(fixed))], unit.y
    axes = np.ix_(*[np.arange(256, dtype=np.uint8)] * fixed.count(None))
    grids = iter(axes if is_sparse else np.broadcast_arrays(*axes))
    values = [x.data.reshape(()) if x else next(grids).view(t.dtype) for x, t in zip(fixed, types, strict=True)]
    names = (*unit.node.inputs, unit.node.outputs[0])
    tensors = {name: Tensor(name, t.dtype, quant=t.quant) for name, t in zip(names, (*types, y), strict=True)}
    table = np.ascontiguousarray(evaluate(unit.node, values, tensors)[0])
    if unit.activation != IDENTITY:
        table = table.clip(*clip_bounds(y, unit.activation.a, unit.activation.b))
    return table
