"""The functions that TFLite tabulates in float32: whole for 8 bits, and by 513 knots for 16."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from mslite_tool.graph import Array, TensorType
from mslite_tool.graph.quant import round_half_away
from mslite_tool.ops.quantized.fixed_point import wide
from mslite_tool.ops.quantized.operands import centred, quant_of, scale32_of, stored
from mslite_tool.ops.registry import Operand

Curve = Callable[[Array], Array]


def _rounded_once(function: Curve, x: Array) -> Array:
    """As a C library gives it. NumPy's own float32 functions may be a bit further off."""
    return function(x.astype(np.float64)).astype(x.dtype)


def looked_up(function: Curve, y: TensorType, x: Operand) -> Array:
    if x.dtype == np.int16:
        return interpolate(knots(function, scale32_of(x), quant_of(x).zero_point, scale32_of(y)), wide(x.value))
    real = _rounded_once(function, scale32_of(x) * centred(x).astype(np.float32))
    return stored(np.nan_to_num(round_half_away(real * (1 / scale32_of(y)))), y)


def knots(function: Curve, x_scale: np.floating, x_zero_point: int, y_scale: np.floating) -> Array:
    """In the scales' precision. Each knot is moved by half the error that interpolation leaves after it."""
    first, last = x_scale * (-32768 - x_zero_point), x_scale * (32767 - x_zero_point)
    step, gain = (last - first) / 512, 65536 / (y_scale * 32767 - y_scale * -32768)
    places = first + np.arange(513, dtype=x_scale.dtype) * step
    values, middles = (_rounded_once(function, at) * gain for at in (places, places[:-1] + step / 2))
    table = round_half_away(values[:-1])
    table -= round_half_away((round_half_away((values[1:] + table) / 2) - round_half_away(middles)) / 2)
    end = round_half_away(_rounded_once(function, np.array([last])) * gain)
    return wide(np.clip(np.nan_to_num(np.append(table, end)), -32768, 32767))


def interpolate(table: Array, x: Array) -> Array:
    index = 256 + (x >> 7)
    return table[index] + (((table[index + 1] - table[index]) * (x & 127) + 64) >> 7)


def sigmoid_curve() -> Array:
    """The table that the int16 sigmoid and tanh both read, with 24 knots to the unit."""
    curve = 65536 / (1 + np.exp(-np.arange(513) / 48))
    sag = curve[1::2] - (curve[:-1:2] + curve[2::2]) / 2
    return np.append(wide(np.rint(curve[:-1:2] + sag / 2))[:255], 65535)


def curve_step(x: TensorType) -> tuple[int, int]:
    """The multiplier and the shift that turn `x` into a place on that curve."""
    factor = float(scale32_of(x)) * 3 * 4096
    shift = min(max(math.floor(math.log2(32767 / factor)), 0), 31)
    return min(int(factor * 2**shift), 2**31), shift


def squashed(x: Operand, is_tanh: bool) -> Array:
    """Sigmoid or tanh in int16."""
    table, (multiplier, shift) = sigmoid_curve(), curve_step(x)
    at = (wide(x.value) * multiplier + (1 << shift >> 1)) >> shift
    bits = 8 if is_tanh else 9
    index, rest = np.divmod(np.abs(at), 1 << bits)
    inside = np.minimum(index, 254)
    upper = (table[inside] << bits) + rest * (table[inside + 1] - table[inside])
    upper = np.where(index == inside, upper, 0xFFFF << 8 if is_tanh else 0x7FFF << 10)
    sigmoid = np.where(at >= 0, upper, (1 << 16 + bits) - upper - 1)
    return (sigmoid - (1 << 23) + (1 << 7)) >> 8 if is_tanh else (sigmoid + (1 << 9)) >> 10
