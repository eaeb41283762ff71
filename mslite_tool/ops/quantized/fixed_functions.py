"""Elementary functions in fixed point, step for step as gemmlowp and TFLite approximate them.

Qm names a signed number of `width` bits with m integer bits; the rest are its sign and fraction.
"""

from __future__ import annotations

import math

import numpy as np

from mslite_tool.graph import Array
from mslite_tool.ops.quantized.fixed_point import (
    INT32_MAX,
    bit_length,
    high_product,
    saturating_shift_left,
    shift_right,
    wide,
)


def _constant(real: float, integer_bits: int = 0, width: int = 32) -> int:
    return min(round(real * 2 ** (width - 1 - integer_bits)), 2 ** (width - 1) - 1)


def exp_of_negative(x: Array, integer_bits: int, width: int = 32) -> Array:
    """e**x in Q0, for x <= 0: a polynomial on the last quarter, times a factor per higher bit."""

    def times(a: Array, b: Array | float) -> Array:
        return high_product(a, _constant(b, 0, width) if isinstance(b, float) else b, width)

    fractional_bits, one = width - 1 - integer_bits, _constant(1, 0, width)
    quarter = 1 << (fractional_bits - 2)
    rest = (x & (quarter - 1)) - quarter
    t = (rest << integer_bits) + _constant(1 / 8, 0, width)
    t2 = times(t, t)
    higher_terms = shift_right(times(shift_right(times(t2, t2), 2) + times(t2, t), 1 / 3) + t2, 1)
    result = np.minimum(_constant(math.exp(-1 / 8), 0, width) + times(t + higher_terms, math.exp(-1 / 8)), one)
    for power in range(-2, min(integer_bits, 5)):
        has_bit = (rest - x) >> (fractional_bits + power) & 1
        result = np.where(has_bit, times(result, math.exp(-(2.0**power))), result)
    return np.where(x == 0, one, np.where(x < -32 << fractional_bits, 0, result))


def _two_over_one_plus(x: Array, width: int = 32) -> Array:
    """2 / (1 + x) in Q2, for x in Q0 and [0, 1), by Newton-Raphson."""
    half = (x + 2 ** (width - 1)) >> 1
    estimate = _constant(48 / 17, 2, width) + high_product(half, _constant(-32 / 17, 2, width), width)
    for _ in range(3):
        shortfall = _constant(1, 2, width) - high_product(half, estimate, width)
        estimate = estimate + saturating_shift_left(high_product(estimate, shortfall, width), 2, width)
    return estimate


def reciprocal(x: Array, integer_bits: int) -> tuple[Array, Array]:
    """1 / x for a positive x, as a Q0 number and the bits to shift it right by."""
    headroom = 32 - bit_length(x)
    return saturating_shift_left(_two_over_one_plus((x << headroom) - 2**31), 1), integer_bits - headroom


def logarithm(x: Array, integer_bits: int, result_bits: int) -> Array:
    """ln(x) for x >= 1: a rational function of a mantissa near 2**-0.75, plus ln(2) times what is left."""
    fourth_root, root_half, sum_bits = 2**0.25, _constant(math.sqrt(0.5)), result_bits + 1
    room, lower_room = 31 - bit_length(x), 31 - bit_length(high_product(x, root_half))
    halves = saturating_shift_left(high_product(x << room, root_half), 1), saturating_shift_left(x, lower_room)
    quarters = np.maximum(4 * (integer_bits - room) - 3, 4 * (integer_bits - lower_room) - 1)
    mantissa, centre = np.minimum(*halves), _constant(1 / fourth_root)
    middle, gap = shift_right(mantissa + centre, 1), 2 * (mantissa - centre)
    square = high_product(gap, gap)
    cubic = high_product(high_product(gap, square), _constant(11 / 240 * fourth_root))
    factor = _constant(2 / fourth_root - fourth_root) + gap + high_product(square, _constant(fourth_root / 20))
    excess = high_product(middle, factor) + high_product(gap, _constant(fourth_root / 4))
    inverse = saturating_shift_left(_two_over_one_plus(excess), 1)
    rest = high_product(shift_right(high_product(gap, mantissa) + cubic, sum_bits), inverse)
    return saturating_shift_left(high_product(quarters << 29 - sum_bits, _constant(math.log(2))) + rest, 1)


def sigmoid16(x: Array, integer_bits: int) -> Array:
    """In Q0 of 16 bits."""
    upper = saturating_shift_left(_two_over_one_plus(exp_of_negative(-np.abs(x), integer_bits, 16), 16), 1, 16)
    return np.where(x == 0, 2**14, np.where(x > 0, upper, 32767 - upper))


def tanh16(x: Array, integer_bits: int) -> Array:
    """In Q0 of 16 bits."""
    ratio = _two_over_one_plus(exp_of_negative(-np.abs(x), integer_bits + 1, 16), 16)
    return np.sign(x) * saturating_shift_left(ratio - _constant(1, 2, 16), 2, 16)


def inverse_sqrt(x: Array) -> tuple[Array, Array]:
    """The multiplier and exponent of 1 / sqrt(x). Anything less than 1 counts as 1."""
    pairs = (29 - bit_length(np.maximum(x, 1))) >> 1  # of bits, to bring x into [2**27, 2**29)
    normal = np.where(pairs < 0, x >> 2 * np.maximum(-pairs, 0), x << 2 * np.maximum(pairs, 0))
    half = shift_right(normal >> 1, 1)
    estimate = wide(_constant(1, 3))
    for _ in range(5):  # Newton-Raphson, in Q3
        cube = saturating_shift_left(high_product(high_product(estimate, estimate), estimate), 6)
        estimate = saturating_shift_left(high_product(_constant(1.5, 3), estimate) - high_product(half, cube), 3)
    exponent = pairs - 11
    multiplier = high_product(estimate, _constant(math.sqrt(0.5))) << np.maximum(exponent, 0)
    return np.where(x <= 1, INT32_MAX, multiplier), np.where(x <= 1, 0, np.minimum(exponent, 0))
