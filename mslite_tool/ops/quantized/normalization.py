"""Integer softmax, its logarithm, and L2 normalisation."""

from __future__ import annotations

from typing import Any

import numpy as np

from mslite_tool.graph import Array, Rounding, TensorType
from mslite_tool.ops.quantized.fixed_functions import exp_of_negative, inverse_sqrt, logarithm, reciprocal
from mslite_tool.ops.quantized.fixed_point import (
    INT32_MAX,
    bit_length,
    high_product,
    multiply,
    quantize_multiplier,
    saturate,
    scaled,
    shift_right,
    wide,
)
from mslite_tool.ops.quantized.operands import centred, dialect, is_fixed_point, scale32_of, scale_of, stored
from mslite_tool.ops.quantized.tables import interpolate, knots
from mslite_tool.ops.registry import Operand, exact

_GAP_BITS = 5  # integer bits of a value's gap below the row's largest
_SUM_BITS = 12  # integer bits of a row's sum of exponentials


def _gap_factor(scale: float) -> tuple[Array, Array]:
    """The multiplier and exponent that turn a gap in steps into a real one."""
    return quantize_multiplier(min(scale * 2 ** (31 - _GAP_BITS), INT32_MAX))


def _widest_gap(exponent: Array) -> Array:
    """The last that is sure to fit once it is scaled by a factor with this exponent."""
    return (2**_GAP_BITS - 1) * 2.0 ** (31 - _GAP_BITS - exponent)


def softmax_exponentials(scale: float, beta: float) -> Array:
    """exp(-gap * scale * beta) in Q0.31, for each of the 256 gaps below a row's largest value."""
    multiplier, exponent = _gap_factor(beta * scale)
    gaps = np.arange(256)
    return np.where(gaps <= _widest_gap(exponent), exp_of_negative(multiply(-gaps, multiplier, exponent), _GAP_BITS), 0)


def is_onnx_softmax(y: TensorType, x: TensorType, beta: float) -> bool:
    return dialect(y, x) is Rounding.ONNX and x.dtype == y.dtype and x.dtype.itemsize == 1 and beta == 1 and x.size > 0


def onnx_softmax_terms(y: TensorType, x: TensorType, length: int) -> tuple[Array, np.float32]:
    """ONNX Runtime's exponential for each gap, as large as `length` of them leave room for, and its output gain."""
    headroom = float(np.float32(np.log(float(np.finfo(np.float32).max / length)))) - 5
    with np.errstate(all="ignore"):
        exponentials = np.exp((headroom / scale_of(x) - np.arange(256)) * scale_of(x))
        return exponentials.astype(np.float32), np.floor(1 / scale32_of(y))


def _gaps(x: Operand, axis: int) -> Array:
    return wide(x.value.max(axis, keepdims=True)) - x.value


def _total(exponentials: Array, axis: int) -> Array:
    return np.clip(shift_right(exponentials, _SUM_BITS).sum(axis, keepdims=True), 1, INT32_MAX)


@exact("softmax")
def _softmax(y: TensorType, x: Operand, *, axis: int, beta: float) -> Any:
    """In fixed point, the result spans its whole type, whatever scale it declares."""
    if is_onnx_softmax(y, x, beta):
        exponentials, gain = onnx_softmax_terms(y, x, x.shape[axis])
        terms = exponentials[_gaps(x, axis)]
        total = terms.cumsum(axis).take([-1], axis)  # in float32, and in order
        return stored(np.nan_to_num(np.rint(terms * np.float64(gain) / total)), y)
    if not is_fixed_point(y, x) or not x.size:
        return NotImplemented
    if x.dtype == np.int16:
        return _softmax_int16(_gaps(x, axis), scale_of(x) * beta, axis)
    exponentials = softmax_exponentials(scale_of(x), beta)[_gaps(x, axis)]
    inverse, bits = reciprocal(_total(exponentials, axis), _SUM_BITS)
    bounds = np.iinfo(y.dtype)
    return saturate(shift_right(high_product(inverse, exponentials), bits + 31 - bounds.bits) + bounds.min, y.dtype)


def int16_softmax_terms(scale: float) -> tuple[float, Array, Array]:
    """The factor from steps to places in the first of two tables: exp(x) on [-10, 0], and 1 / (1 + x) on [0, 1]."""
    unit = np.float64(2 / 65535)
    exp = knots(np.exp, np.float64(10 / 65535), 32767, unit)
    return scale / (10 / 65535), exp, knots(lambda x: 1 / (1 + x), np.float64(1 / 65535), -32768, unit)


def _softmax_int16(gaps: Array, scale: float, axis: int) -> Array:
    factor, exp, inverse = int16_softmax_terms(scale)
    exponentials = interpolate(exp, np.clip(32767 + scaled(-gaps, factor), -32768, 32767))
    total = exponentials.sum(axis, keepdims=True)
    bits = bit_length(total) - 1
    fraction = np.clip((((total << (30 - bits)) + 2**13) >> 14) - 2**15 - 2**16, -32768, 32767)
    return np.clip(shift_right(exponentials * interpolate(inverse, fraction), bits), 0, 32767)


@exact("log_softmax")
def _log_softmax(y: TensorType, x: Operand, *, axis: int) -> Any:
    """The result is in steps of 1/16 down from the top of its type."""
    if dialect(y, x) is not Rounding.TFLITE or x.dtype.itemsize > 1 or not x.size:
        return NotImplemented
    gaps, bounds = _gaps(x, axis), np.iinfo(y.dtype)
    total = _total(softmax_exponentials(scale_of(x), 1)[gaps], axis)
    log_total = logarithm(total, _SUM_BITS, _GAP_BITS)
    multiplier, exponent = _gap_factor(scale_of(x))
    too_far, logs = gaps > _widest_gap(exponent), multiply(-gaps, multiplier, exponent) - log_total
    return saturate(np.where(too_far, bounds.min, shift_right(logs, 31 - _GAP_BITS - 4) + bounds.max), y.dtype)


def rounds_once(y: TensorType) -> bool:
    """Whether L2 normalisation folds its factor of 128 into the exponent, as TFLite's int8 kernel does."""
    return y.dtype == np.int8 and dialect(y) is Rounding.TFLITE


@exact("l2_normalize")
def _l2_normalize(y: TensorType, x: Operand, *, axis: int, **_: object) -> Any:
    """The result is in steps of 1/128 from the middle of its type."""
    if not is_fixed_point(y, x) or x.dtype.itemsize > 1:
        return NotImplemented
    values = centred(x)
    total = np.minimum(np.square(values).sum(axis, keepdims=True), INT32_MAX)
    multiplier, exponent = inverse_sqrt(total)
    steps = (
        multiply(values, multiplier, exponent + 7) if rounds_once(y) else multiply(values << 7, multiplier, exponent)
    )
    return saturate(steps + np.iinfo(y.dtype).min + 128, y.dtype)
