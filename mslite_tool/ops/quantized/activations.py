"""Element-wise functions of one quantised tensor."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mslite_tool.graph import Array, Rounding, TensorType
from mslite_tool.graph.quant import round_half_away
from mslite_tool.ops.quantized.fixed_functions import inverse_sqrt
from mslite_tool.ops.quantized.fixed_point import (
    INT32_MAX,
    factor_of,
    high_product,
    multiply,
    narrowed,
    quantize_multiplier,
    saturating_shift_left,
    scaled,
    shift_right,
)
from mslite_tool.ops.quantized.operands import centred, dialect, is_fixed_point, quant_of, scale32_of, scale_of, stored
from mslite_tool.ops.quantized.tables import looked_up, squashed
from mslite_tool.ops.registry import OPS, Operand, exact, op
from mslite_tool.ops.rules import same_shape


def clip_bounds(y: TensorType, low: float = -math.inf, high: float = math.inf) -> tuple[int, int]:
    """The raw values between which an activation keeps `y`."""
    least, most = quant_of(y).encode(np.array([low, high]), y.dtype).tolist()
    return least, most


@exact("clip")
def _clip(y: TensorType, x: Operand, *, low: float, high: float) -> Any:
    rounding = dialect(y, x)
    if rounding and (x.quant, x.dtype) == (y.quant, y.dtype):
        return np.clip(x.value, *clip_bounds(y, low, high))
    if rounding is Rounding.TFLITE:
        return np.clip(stored(scaled(centred(x), scale_of(x) / scale_of(y)), y), *clip_bounds(y, low, high))
    if rounding is Rounding.MSLITE:  # it shifts left after the product, not before
        multiplier, exponent = factor_of(scale32_of(x) / scale32_of(y))
        steps = shift_right(high_product(centred(x), multiplier) << max(exponent, 0), max(-exponent, 0))
        return np.clip(stored(steps, y), *clip_bounds(y, low, high))
    return NotImplemented


@exact("convert")
def _convert(y: TensorType, x: Operand) -> Any:
    if dialect(y, x) is not Rounding.TFLITE:
        return NotImplemented
    return stored(scaled(centred(x), scale_of(x) / scale_of(y)), y)


@exact("leaky_relu")
def _leaky_relu(y: TensorType, x: Operand, *, alpha: float) -> Any:
    if dialect(y, x) is Rounding.ONNX:  # rounded to float32 at each step, which settles the ties
        real = centred(x).astype(np.float32) * scale32_of(x)
        return quant_of(y).encode(np.where(real < 0, real * np.float32(alpha), real), y.dtype)
    if dialect(y, x) is not Rounding.TFLITE:
        return NotImplemented
    values = centred(x)
    return stored(scaled(values, scale_of(x) * np.where(values < 0, alpha, 1) / scale_of(y)), y)


@exact("abs")
def _abs(y: TensorType, x: Operand) -> Any:
    if dialect(y, x) is not Rounding.TFLITE:
        return NotImplemented
    return stored(scaled(np.abs(centred(x)), scale_of(x) / scale_of(y)), y)


@exact("sqrt")
def _sqrt(y: TensorType, x: Operand) -> Any:
    """TFLite truncates here, where it rounds elsewhere."""
    if dialect(y, x) is not Rounding.TFLITE:
        return NotImplemented
    return stored(np.trunc(np.sqrt(scale32_of(x) * centred(x).clip(0).astype(np.float32)) / scale32_of(y)), y)


@exact("rsqrt")
def _rsqrt(y: TensorType, x: Operand) -> Any:
    """Zero gives the largest value. So does a negative one here, which TFLite refuses."""
    if dialect(y, x) is not Rounding.TFLITE:
        return NotImplemented
    if x.dtype == np.int16:
        return looked_up(
            lambda real: np.where(real > 0, 1 / np.sqrt(real, dtype=np.float32), 32767 * scale_of(y)), y, x
        )
    values = centred(x)
    multiplier, exponent = inverse_sqrt(values)
    fine = multiply(1, multiplier, exponent + 20)
    multiplier, exponent = quantize_multiplier(1 / np.float64(np.sqrt(scale32_of(x)) * scale32_of(y)))
    return stored(np.where(values > 0, multiply(fine, multiplier, exponent - 20), INT32_MAX), y)


@exact("log")
def _log(y: TensorType, x: Operand) -> Any:
    if dialect(y, x) is not Rounding.TFLITE:
        return NotImplemented
    least = (np.iinfo(y.dtype).min - quant_of(y).zero_point) * scale_of(y)
    return looked_up(lambda real: np.where(real > 0, np.log(real), least), y, x)


@exact("hard_swish")
def _hard_swish(y: TensorType, x: Operand, **_: object) -> Any:
    """In 16 bits throughout: x on the output's scale, times a gate that is 0 at -3 and 1 at 3."""
    if not is_fixed_point(y, x) or x.dtype.itemsize > 1:
        return NotImplemented
    fine, fine_scale = centred(x) << 7, scale32_of(x) / np.float32(128)
    multiplier, exponent = factor_of(fine_scale / np.float32(3 / 32768))
    gate = high_product(saturating_shift_left(fine, max(exponent - 1, 0), 16), narrowed(multiplier), 16)
    gate = saturating_shift_left(gate, 1, 16) if exponent > 0 else shift_right(gate, -exponent)
    multiplier, exponent = factor_of(fine_scale / scale32_of(y))
    if exponent > 0:
        return NotImplemented
    gate, value = (gate + 2**15) >> 1, high_product(fine, narrowed(multiplier), 16)
    truncated = np.sign(value) * (np.abs(gate * value) >> 15)
    product = truncated if dialect(y) is Rounding.TFLITE else high_product(gate, value, 16)
    return stored(shift_right(product, -exponent), y)


@op(shape=same_shape)
def rescale_part(x: Array) -> Array:
    """`convert`, as TFLite's CONCATENATION does it to each of its inputs."""
    return x


@exact("rescale_part")
def _rescale_part(y: TensorType, x: Operand) -> Array:
    ratio = scale32_of(x) * (1 / scale32_of(y))
    return stored(round_half_away(x.value.astype(np.float32) * ratio - quant_of(x).zero_point * ratio), y)


def _gelu(x: Array, *, approximate: bool) -> Array:
    """Rounded to float32 where TFLite's is, which can move a knot of the 16-bit table."""
    x = x.astype(np.float32)
    if not approximate:
        return x / 2 * np.vectorize(math.erfc, [np.float32])(x * np.float32(-math.sqrt(0.5)))
    inner = np.float32(math.sqrt(2 / math.pi)) * (x + np.float32(0.044715) * x * x * x)
    return x / 2 * (1 + np.tanh(inner, dtype=np.float64).astype(np.float32))


def _tabulated(name: str) -> Callable[..., Any]:
    def arithmetic(y: TensorType, x: Operand, **attrs: Any) -> Any:
        if dialect(y, x) is not Rounding.TFLITE:
            return NotImplemented
        if x.dtype == np.int16 and name in ("sigmoid", "tanh"):
            return squashed(x, is_tanh=name == "tanh")
        return looked_up(partial(_gelu if name == "gelu" else OPS[name].reference, **attrs), y, x)

    return arithmetic


for _name in ("sigmoid", "tanh", "elu", "gelu", "exp"):
    exact(_name)(_tabulated(_name))
