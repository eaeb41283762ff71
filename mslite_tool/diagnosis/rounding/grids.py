"""Tell from a tensor's values how it was stored: rounding leaves them on a grid."""

from __future__ import annotations

import numpy as np

from mslite_tool.diagnosis.metrics import sketch
from mslite_tool.graph import Array
from mslite_tool.quantisation.levels import Levels

_SLACK = 6e-6  # With this relative tolerance, a grid still shows in values that were written with six digits.


def magnitudes(values: Array) -> Array:
    """The distinct finite magnitudes in a sketch, ascending. Zero is left out, since it lies on every grid."""
    found = np.sort(np.abs(sketch(values)))
    found = found[np.isfinite(found)]
    return found[np.diff(found, prepend=0) > 0]


def has_bits(found: Array, bits: int) -> bool:
    """Whether `bits` significant bits hold each of the magnitudes `found`."""
    mantissas = np.frexp(found)[0] * 2.0**bits
    return bool(np.all(np.abs(mantissas - np.rint(mantissas)) <= _SLACK * mantissas))


def has_step(found: Array, step: float | Array) -> Array:
    counts = found / step
    return np.all(np.abs(counts - np.rint(counts)) <= _SLACK * counts + 2e-4, axis=-1)


def has_decimals(found: Array, decimals: Array) -> Array:
    """For each of `decimals`, whether that many hold all the magnitudes `found`."""
    counts = found * 10.0 ** decimals[:, None]
    return np.all(np.abs(np.rint(counts) - counts) <= 1.2e-7 * counts, axis=-1)


def has_digits(found: Array, digits: Array) -> Array:
    return has_decimals(found / 10.0 ** np.floor(np.log10(found)), digits - 1)


def byte_levels(values: Array, found: Array) -> Levels:
    """The 8-bit grid of `values`, whose magnitudes are `found`. Its ends are known only if all of it is used."""
    if not 3 <= found.size <= 255:
        return Levels()
    steps = found[-1] / np.arange(found.size, 256)
    fitting = steps[has_step(found, steps[:, None]) & (steps < 1.5 * found[0])]
    if not fitting.size:
        return Levels()
    step, low, high = float(fitting[0]), float(values.min()), float(values.max())
    return Levels(step, low, high) if high - low > 253.5 * step else Levels(step)


def fine_step(found: Array) -> float:
    """The step of a grid with too many levels for `byte_levels`, as of 16-bit integers; 0 if there is none."""
    if found.size < 64 or (step := float(np.diff(found).min())) < found[-1] * 2.0**-16:
        return 0.0
    for value in found:  # each multiple fixes the step well enough to count the next
        step = value / max(round(value / step), 1)
    return step if has_step(found, step) else 0.0
