"""The fixed-point arithmetic that TFLite and MindSpore Lite inherit from gemmlowp.

A real factor is held as `multiplier * 2**(exponent - 31)`. Values are int32 in the runtimes and
int64 arrays here.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mslite_tool.graph import Array
from mslite_tool.graph.quant import round_half_away

INT32_MAX = 2**31 - 1


def wide(x: ArrayLike) -> Array:
    return np.asarray(x, np.int64)


def quantize_multiplier(real: ArrayLike) -> tuple[Array, Array]:
    """int32 multipliers in [2**30, 2**31) and exponents in [-31, 31]. A tiny factor gives (0, 0)."""
    fraction, exponent = np.frexp(np.clip(np.nan_to_num(np.asarray(real, np.float64)), -(2.0**30), 2.0**30))
    multiplier = round_half_away(fraction * 2.0**31)
    carried = multiplier == 2.0**31
    multiplier, exponent = np.where(carried, 2.0**30, multiplier), exponent + carried
    kept = exponent >= -31
    return np.asarray(multiplier * kept, np.int32), np.asarray(exponent * kept, np.int32)


def factor_of(real: float | np.floating) -> tuple[int, int]:
    """One multiplier and its exponent."""
    multiplier, exponent = quantize_multiplier(real)
    return int(multiplier), int(exponent)


def high_product(a: ArrayLike, b: ArrayLike, width: int = 32) -> Array:
    """a * b / 2**(width - 1), with ties upward."""
    return np.minimum((wide(a) * wide(b) + 2 ** (width - 2)) >> (width - 1), 2 ** (width - 1) - 1)


def narrowed(multiplier: ArrayLike) -> Array:
    """The top 16 bits of a multiplier, rounded."""
    return np.minimum((wide(multiplier) + 2**15) >> 16, 2**15 - 1)


def shift_right(x: ArrayLike, bits: ArrayLike) -> Array:
    """x / 2**bits, with ties away from zero."""
    x, bits = wide(x), np.minimum(wide(bits), 62)
    return (x + ((1 << bits) >> 1) - ((x < 0) & (bits > 0))) >> bits


def saturating_shift_left(x: ArrayLike, bits: ArrayLike, width: int = 32) -> Array:
    return np.clip(wide(x) << wide(bits), -(2 ** (width - 1)), 2 ** (width - 1) - 1)


def multiply(x: ArrayLike, multiplier: ArrayLike, exponent: ArrayLike) -> Array:
    """Scale an int32, rounding twice. The left shift wraps, as it does in the runtimes."""
    exponent = wide(exponent)
    shifted = (wide(x) << np.maximum(exponent, 0)).astype(np.int32)
    return shift_right(high_product(shifted, multiplier), np.maximum(-exponent, 0))


def scaled(x: ArrayLike, real: ArrayLike) -> Array:
    """x * real, as `multiply` computes it."""
    return multiply(x, *quantize_multiplier(real))


def scaled_up(x: ArrayLike, real: ArrayLike) -> Array:
    """`scaled`, with the ties of the shift upward too."""
    multiplier, exponent = map(wide, quantize_multiplier(real))
    bits = np.maximum(-exponent, 0)
    return (multiply(x, multiplier, np.maximum(exponent, 0)) + ((1 << bits) >> 1)) >> bits


def scaled_wide(x: ArrayLike, real: ArrayLike) -> Array:
    """x * real for the 48-bit accumulators of int16 layers: a 16-bit multiplier, and one rounding."""
    multiplier, exponent = map(wide, quantize_multiplier(real))
    bits = np.maximum(15 - exponent, 1)
    return (wide(x) * narrowed(multiplier) + (1 << (bits - 1))) >> bits


def saturate(x: ArrayLike, dtype: np.dtype[Any]) -> Array:
    bounds = np.iinfo(dtype)
    return np.asarray(np.clip(x, bounds.min, bounds.max)).astype(dtype)


def bit_length(x: ArrayLike) -> Array:
    return wide(np.frexp(x)[1])
