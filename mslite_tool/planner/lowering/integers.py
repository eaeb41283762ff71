"""8-bit pooling, means, normalisations, resizing and products of activations, each in its dialect's arithmetic."""

from __future__ import annotations

import itertools
import math
from dataclasses import replace

import numpy as np

from kernels_cy.elementwise import Lookup
from kernels_cy.integer_rows import IntegerL2Normalize, IntegerSoftmax, RealSoftmax
from kernels_cy.integer_windows import IntegerAveragePool, IntegerBilinear, IntegerMaxPool, IntegerMean, RealAveragePool
from mslite_tool.graph import Rounding, TensorType
from mslite_tool.ops import Operand
from mslite_tool.ops.pooling import window_sizes
from mslite_tool.ops.quantized.bilinear import bilinear, is_truncated
from mslite_tool.ops.quantized.normalization import (
    is_onnx_softmax,
    onnx_softmax_terms,
    rounds_once,
    softmax_exponentials,
)
from mslite_tool.ops.quantized.operands import dialect, is_fixed_point, quant_of
from mslite_tool.ops.quantized.products import output_multipliers
from mslite_tool.ops.quantized.windows import (
    after_pooling,
    global_average_multiplier,
    has_fixed_point_reduction,
    is_global,
    mean_rules,
)
from mslite_tool.ops.reduction import reduced_axes
from mslite_tool.ops.window import Window, sliding
from mslite_tool.planner.lowering.calls import Calls
from mslite_tool.planner.lowering.elementwise import aligned, any_arithmetic, arithmetic, convert, number, whole_numbers
from mslite_tool.planner.lowering.folds import as_in_file, by_rows, channels_last, planar, planar_window, reduced
from mslite_tool.planner.lowering.matmul import float_product
from mslite_tool.planner.lowering.table import LOWERINGS, Domain, lowers
from mslite_tool.planner.unit import Unit
from mslite_tool.planner.view import View

_MOST_TERMS = 1 << 21  # that the kernels sum
_EXACT_DEPTH = 2**24 // 255**2  # products of 8-bit values that float32 sums without rounding
_BYTES = np.arange(256, dtype=np.uint8)


def _is_narrow(*types: TensorType) -> bool:
    """Eight bits with one scale, and a zero point that they can hold."""
    if dialect(*types) is None or any(t.dtype.itemsize > 1 for t in types):
        return False
    return all(np.iinfo(t.dtype).min <= quant_of(t).zero_point <= np.iinfo(t.dtype).max for t in types)


def _on_real_values(calls: Calls, unit: Unit, x: View, *rest: View | None) -> View | None:
    """Dequantise, use the float32 kernel, and quantise: what a runtime without integer code for the op does."""
    real_x, real_y = (Operand(np.dtype(np.float32), t.shape) for t in (unit.operand(0), unit.y))
    real = replace(unit, operands=(real_x, *unit.operands[1:]), results=(real_y,))
    lowering = next(entry.lowering for entry in LOWERINGS[unit.op] if entry.domain is not Domain.QUANTIZED)
    recorded = len(calls.recorded)
    result = lowering(calls, real, convert(calls, replace(unit, results=(real_x,)), x), *rest)
    if not isinstance(result, View):
        calls.forget_since(recorded)
        return None
    return convert(calls, replace(unit, operands=(real_y,)), result)


@lowers(Domain.QUANTIZED, "pool")
def _pool(calls: Calls, unit: Unit, x: View) -> View | None:
    source, attrs, kind = unit.operand(0), dict(unit.attrs), unit.attrs["kind"]
    if not _is_narrow(unit.y, source) or unit.y.dtype != x.dtype or x.ndim > 4:
        return None
    if kind == "l2":
        return _on_real_values(calls, unit, x)
    x, rounding = channels_last(x, unit), dialect(unit.y)
    window = sliding(x.shape[1:-1], attrs.pop("kernel") or x.shape[1:-1], **attrs)
    if math.prod(window.kernel) > _MOST_TERMS or not (divisors := window_sizes(window, attrs["count_pads"])).all():
        return None
    if kind == "average" and rounding is Rounding.ONNX and is_global(window):
        return as_in_file(_global_average(calls, unit, x, window), unit)
    y = calls.empty(x.dtype, (x.shape[0], *window.result, x.shape[-1]))
    images, divisors = (
        (planar(calls.dense(x)), planar(y), planar_window(window)),
        divisors.reshape(planar(y).shape[1:3]),
    )
    if kind == "max":
        calls(IntegerMaxPool, *images)
    elif rounding is not Rounding.ONNX:
        calls(IntegerAveragePool, *images, divisors.astype(np.int32), rounding is Rounding.MSLITE)
    else:
        values, quant = quant_of(source).decode(_BYTES.view(x.dtype)).astype(np.float32), quant_of(unit.y)
        calls(RealAveragePool, *images, divisors.astype(np.float32), values, quant.scale, quant.zero_point)
        return as_in_file(y, unit)
    return as_in_file(_rescaled(calls, unit, y), unit)


def _global_average(calls: Calls, unit: Unit, x: View, window: Window) -> View:
    source, count = unit.operand(0), math.prod(window.image)
    factor = float(global_average_multiplier(unit.y, source, count))
    before, after = -count * quant_of(source).zero_point, quant_of(unit.y).zero_point
    return reduced(calls, IntegerMean, x, range(1, x.ndim - 1), before, factor, after)


def _rescaled(calls: Calls, unit: Unit, pooled: View) -> View:
    raw = _BYTES.view(pooled.dtype)
    with np.errstate(all="ignore"):
        table = after_pooling(raw, unit.y, unit.operand(0))
    if np.array_equal(table, raw):
        return pooled
    y, turned = aligned(calls, pooled.dtype, pooled.shape, pooled)
    calls(Lookup, table, *turned)
    return y


@lowers(Domain.QUANTIZED, "reduce")
def _reduce(calls: Calls, unit: Unit, x: View, *rest: View | None) -> View | None:
    source, kind = unit.operand(0), unit.attrs["kind"]
    if not _is_narrow(unit.y, source):
        return None
    if not has_fixed_point_reduction(unit.y, source, kind):
        return _on_real_values(calls, unit, x, *rest)
    axes = reduced_axes(unit.constant(1), x.ndim, unit.attrs["empty_means_all"])
    if kind == "prod" or x.size // unit.y.size > _MOST_TERMS:
        return None
    rules = mean_rules(unit.y, source, axes, kind)
    for rule in rules:
        dtype = unit.y.dtype if rule is rules[-1] else x.dtype
        x = reduced(calls, IntegerMean, x, rule.axes, rule.before, rule.factors, rule.after, dtype=dtype)
    return x.reshaped(*unit.y.shape)


@lowers(Domain.QUANTIZED, "matmul")
def _product_of_activations(calls: Calls, unit: Unit, a: View, b: View, bias: View | None = None) -> View | None:
    """The integer kernel needs constant weights, so the float one makes the sums, in parts that it gets exact."""
    types = (unit.operand(0), unit.operand(1), unit.y)
    if bias or b.is_constant or not _is_narrow(*types) or dialect(unit.y) is not Rounding.ONNX:
        return None
    if min(a.ndim, b.ndim) < 2 or unit.attrs["transpose_a"] or unit.attrs["transpose_b"]:
        return None
    first, second, result = map(quant_of, types)
    a, b = (whole_numbers(calls, x, np.float32, quant.zero_point) for x, quant in ((a, first), (b, second)))
    bounds = itertools.pairwise([*range(0, a.shape[-1], _EXACT_DEPTH), a.shape[-1]])
    sums, *rest = (float_product(calls, unit, a.part(-1, *each), b.part(-2, *each)) for each in bounds)
    for part in rest:
        sums = any_arithmetic(calls, "add", np.float32 if part is rest[-1] else np.float64, sums, part)
    steps = arithmetic(calls, "mul", sums, number(output_multipliers(first, second, result).item()))
    return whole_numbers(calls, steps, unit.y.dtype, result.zero_point)


@lowers(Domain.QUANTIZED, "softmax")
def _softmax(calls: Calls, unit: Unit, x: View) -> View | None:
    source, axis = unit.operand(0), unit.attrs["axis"]
    if is_onnx_softmax(unit.y, source, unit.attrs["beta"]):
        terms = onnx_softmax_terms(unit.y, source, x.shape[axis])
        return by_rows(calls, RealSoftmax, x, [axis], *terms, quant_of(unit.y).zero_point)
    if not is_fixed_point(unit.y, source):
        return _on_real_values(calls, unit, x) if _is_narrow(unit.y, source) else None
    if not _is_narrow(source) or unit.y.dtype == np.uint16 or not unit.attrs["beta"] >= 0:
        return None
    exponentials = softmax_exponentials(quant_of(source).scale, unit.attrs["beta"]).astype(np.int32)
    return by_rows(calls, IntegerSoftmax, x, [axis], exponentials, dtype=unit.y.dtype)


@lowers(Domain.QUANTIZED, "l2_normalize")
def _l2_normalize(calls: Calls, unit: Unit, x: View) -> View | None:
    source = unit.operand(0)
    if not _is_narrow(unit.y, source) or unit.y.dtype != x.dtype:
        return None
    if not is_fixed_point(unit.y):
        return _on_real_values(calls, unit, x)
    return by_rows(calls, IntegerL2Normalize, x, [unit.attrs["axis"]], quant_of(source).zero_point, rounds_once(unit.y))


@lowers(Domain.QUANTIZED, "resize")
def _resize(calls: Calls, unit: Unit, x: View, *rest: View | None) -> View | None:
    if unit.attrs["mode"] == "nearest" or not _is_narrow(unit.y, unit.operand(0)):
        return None
    if (rule := bilinear(unit.y, unit.operand(0), unit.constant(1), unit.constant(2), **unit.attrs)) is None:
        return None if is_truncated(unit.y, unit.operand(0), **unit.attrs) else _on_real_values(calls, unit, x, *rest)
    y = calls.empty(x.dtype, unit.y.shape, rule.order)
    calls(IntegerBilinear, calls.dense(x.transposed(rule.order)), y.transposed(rule.order), rule)
    return y
