"""Element-wise functions of two quantised tensors."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mslite_tool.graph import Array, Rounding, Shape, TensorType
from mslite_tool.ops.quantized.fixed_functions import reciprocal
from mslite_tool.ops.quantized.fixed_point import (
    bit_length,
    high_product,
    multiply,
    quantize_multiplier,
    saturate,
    scaled,
    shift_right,
)
from mslite_tool.ops.quantized.operands import centred, dialect, is_fixed_point, quant_of, scale32_of, scale_of, stored
from mslite_tool.ops.registry import OPS, Operand, exact


@dataclass(frozen=True)
class Alignment:
    """TFLite shifts both operands left by `headroom`, scales them to one fine step, and scales their result to `y`."""

    headroom: int
    a: float
    b: float
    y: float


def alignment(op: str, y: TensorType, a: TensorType, b: TensorType) -> Alignment:
    """For add, sub and squared_difference."""
    is_squared, is_wide = op == "squared_difference", y.dtype == np.int16
    headroom = (0 if is_wide else 7) if is_squared else (15 if is_wide else 20)
    common = 2 * max(scale_of(a), scale_of(b))
    fine = common / 2**headroom
    return Alignment(
        headroom, scale_of(a) / common, scale_of(b) / common, (fine * fine if is_squared else fine) / scale_of(y)
    )


def product_ratio(y: TensorType, a: TensorType, b: TensorType) -> float:
    return scale_of(a) * scale_of(b) / scale_of(y)


def quotient_ratio(y: TensorType, a: TensorType, b: TensorType) -> float:
    return float(scale32_of(a) / (scale32_of(b) * scale32_of(y)))


def prelu_ratios(y: TensorType, x: TensorType, slope: TensorType) -> tuple[float, float]:
    """For values above zero, and for those below."""
    return scale_of(x) / scale_of(y), product_ratio(y, x, slope)


def _aligned(op: str, y: TensorType, a: Operand, b: Operand) -> Array:
    rule = alignment(op, y, a, b)
    first, second = scaled(centred(a) << rule.headroom, rule.a), scaled(centred(b) << rule.headroom, rule.b)
    return stored(scaled(OPS[op].reference(first, second), rule.y), y)


def _fused(a: Any, b: Any, c: Any) -> Array:
    """a * b + c with one rounding to float32."""
    return np.asarray(np.asarray(a, np.float64) * b + c, np.float32)


def is_held(a: Shape, b: Shape) -> bool:
    """Whether `a` stays the same along the result's rows. ONNX Runtime then adds it first, which rounds differently."""
    extents = itertools.zip_longest(reversed(a), reversed(b), fillvalue=1)
    return next((first == 1 for first, second in extents if first * second != 1), False)


def onnx_sum_terms(y: TensorType, a: TensorType, b: TensorType) -> tuple[Any, Any, Any]:
    """In float32: the factors of the stored `a` and `b`, and what is added to their products."""
    ratio_a, ratio_b = (scale32_of(x) / scale32_of(y) for x in (a, b))
    zero_y, zero_a, zero_b = (np.float32(quant_of(x).zero_point) for x in (y, a, b))
    return ratio_a, ratio_b, zero_y - _fused(zero_a, ratio_a, zero_b * ratio_b)


def _onnx_sum(y: TensorType, a: Operand, b: Operand) -> Array:
    if is_held(a.shape, b.shape):
        a, b = b, a
    ratio_a, ratio_b, offset = onnx_sum_terms(y, a, b)
    return saturate(np.rint(_fused(a.value, ratio_a, _fused(b.value, ratio_b, offset))), y.dtype)


@exact("add")
def _add(y: TensorType, a: Operand, b: Operand) -> Any:
    match dialect(y, a, b):
        case Rounding.TFLITE | Rounding.MSLITE:
            return _aligned("add", y, a, b)
        case Rounding.ONNX:
            return _onnx_sum(y, a, b)
    return NotImplemented


@exact("sub")
def _sub(y: TensorType, a: Operand, b: Operand) -> Any:
    return _aligned("sub", y, a, b) if is_fixed_point(y, a, b) else NotImplemented


@exact("mul")
def _mul(y: TensorType, a: Operand, b: Operand) -> Any:
    match dialect(y, a, b):
        case Rounding.TFLITE | Rounding.MSLITE:
            return stored(scaled(centred(a) * centred(b), product_ratio(y, a, b)), y)
        case Rounding.ONNX:
            ratio = scale32_of(a) * scale32_of(b) / scale32_of(y)
            steps = (centred(a) * centred(b)).astype(np.float32) * ratio
            return saturate(np.rint(steps + np.float32(quant_of(y).zero_point)), y.dtype)
    return NotImplemented


@exact("div")
def _div(y: TensorType, a: Operand, b: Operand) -> Any:
    """TFLite refuses to divide by zero. That saturates here, as the real quotient would."""
    if dialect(y, a, b) is not Rounding.TFLITE:
        return NotImplemented
    divisor = centred(b)
    dividend = np.where(divisor < 0, -1, 1) * centred(a)
    inverse, inverse_bits = reciprocal(np.maximum(np.abs(divisor), 1), 31)
    headroom = 31 - bit_length(np.where(dividend < 0, ~dividend, dividend))
    multiplier, exponent = quantize_multiplier(quotient_ratio(y, a, b))
    quotient = high_product(multiply(dividend, inverse, headroom), multiplier)
    steps = shift_right(quotient, np.maximum(inverse_bits + headroom - exponent, 0))
    return stored(np.where(divisor == 0, dividend << 31, steps), y)


@exact("squared_difference")
def _squared_difference(y: TensorType, a: Operand, b: Operand) -> Any:
    return _aligned("squared_difference", y, a, b) if dialect(y, a, b) is Rounding.TFLITE else NotImplemented


@exact("prelu")
def _prelu(y: TensorType, x: Operand, slope: Operand) -> Any:
    if dialect(y, x, slope) is not Rounding.TFLITE:
        return NotImplemented
    values, (above, below) = centred(x), prelu_ratios(y, x, slope)
    return stored(np.where(values >= 0, scaled(values, above), scaled(values * centred(slope), below)), y)


def _extreme(choose: Callable[[Array, Array], Array]) -> Callable[..., Any]:
    def arithmetic(y: TensorType, a: Operand, b: Operand) -> Any:
        """TFLite takes the three scales to be equal, and does not look at them."""
        return choose(a.value, b.value) if dialect(y, a, b) is Rounding.TFLITE else NotImplemented

    return arithmetic


def _comparison(compare: Callable[[Array, Array], Array]) -> Callable[..., Any]:
    def arithmetic(_y: TensorType, a: Operand, b: Operand) -> Any:
        """TFLite compares real values with eight fractional bits, so near ones count as equal."""
        if dialect(a, b) is not Rounding.TFLITE:
            return NotImplemented
        return compare(*(scaled(centred(x) << 8, scale_of(x)) for x in (a, b)))

    return arithmetic


for _name in ("minimum", "maximum"):
    exact(_name)(_extreme(OPS[_name].reference))
for _name in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"):
    exact(_name)(_comparison(OPS[_name].reference))
