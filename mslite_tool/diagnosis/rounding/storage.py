"""How each pair of tensors was stored, by the models' types or else by the spacing of the reference's values."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from mslite_tool.backends import Kind
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.rounding import grids
from mslite_tool.diagnosis.rounding.precision import BF16, FP16, FP32, INT8, INT16, Precision, text_precision
from mslite_tool.graph import Array, is_float
from mslite_tool.quantisation.levels import Levels, declared_levels

# Text files are written with these numbers of decimals, or of significant digits.
_PLACES, _DIGITS = np.arange(1, 9), np.arange(3, 7)
# Values must span this many of 256 levels to count as 8-bit. A coarser grid is damage rather than a precision.
_FEWEST_LEVELS = 32
# It takes this many distinct values to prove a grid of few bits or digits. Fewer may just be round numbers.
_BEYOND_CHANCE = 6


@dataclass(frozen=True)
class Storage:
    ours: Levels = Levels()  # noqa: RUF009  (it is frozen)
    theirs: Levels = Levels()  # noqa: RUF009
    same_steps: bool = False  # both sides are quantised, and alike
    grid: Precision | None = None  # what the partner's values say of their precision

    @property
    def levels(self) -> Levels:
        return self.ours | self.theirs


def storage_of(comparison: Comparison, name: str) -> Storage:
    dump, pair, own = comparison.dump, comparison.pairs[name], declared_levels(comparison.graph, name)
    if dump.graph:
        other = declared_levels(dump.graph, pair.theirs)
        return Storage(own, other, own.step > 0 and math.isclose(own.step, other.step, rel_tol=1e-4))
    expected, ours = comparison.target(name), comparison.ours[name]
    if own.step:
        if pair.decoding or grids.has_step(grids.magnitudes(expected), own.step):
            return Storage(own, own, same_steps=True)
        grid, other = _grid_of(expected, ours)
        return Storage(own, other, grid=grid if grid and (grid.bits < FP32.bits or grid.integer_bits) else None)
    grid, other = _grid_of(expected, ours)
    # A module rounds to other grids only if its code says so.
    if dump.kind is Kind.MODULE and grid not in (None, FP16, BF16):
        return Storage(own, grid=FP32)
    if (text := dump.entries[pair.theirs].precision) and is_float(ours.dtype):
        written = text_precision(max(text.digits, 6))  # fewer may only be trailing zeros that were left out
        grid = written if grid in (None, FP32) and text.decimals is None and text.digits < 7 else grid
        grid = _few_digits(expected) or grid if text.decimals is None else grid
        other |= Levels(10.0**-text.decimals if text.decimals else 0.0)
    return Storage(own, other, grid=grid)


def _few_digits(values: Array) -> Precision | None:
    """The precision of text written as by %.3g: no value has more digits, and most have no fewer. None if not."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)], dtype=np.float64)
    if sizes.size < 4:
        return None
    leading = sizes / 10 ** np.floor(np.log10(sizes))
    shares = [np.mean(np.isclose(leading, leading.round(digits - 1), 2e-7, 0)) for digits in range(2, 6)]
    fitting = (digits for digits in range(3, 6) if shares[digits - 2] == 1 and shares[digits - 3] <= 1 / 2)
    return next(map(text_precision, fitting), None)


def _grid_of(reference: Array, ours: Array) -> tuple[Precision | None, Levels]:
    """What rounded `reference`, or None if it cannot tell. A grid that `ours` lies on too proves nothing."""
    found, own = grids.magnitudes(reference), functools.cache(lambda: grids.magnitudes(ours))
    if not is_float(reference.dtype) or not found.size:
        return None, Levels()
    levels = grids.byte_levels(reference, found)
    is_decimal = levels.step and abs(math.log10(levels.step) - round(math.log10(levels.step))) < 1e-5  # by round(x, n)
    if levels.step and not (is_decimal or grids.has_step(own(), levels.step)) and _is_a_byte(levels.step, reference):
        return INT8, levels
    if grids.has_bits(found, BF16.bits):
        return (BF16 if found.size >= _BEYOND_CHANCE and not grids.has_bits(own(), BF16.bits) else None), Levels()
    if grids.has_bits(found, FP16.bits):
        return (None if grids.has_bits(own(), FP16.bits) and own().size < _BEYOND_CHANCE else FP16), Levels()
    decimals = _PLACES[(found.size > 2) & (found[0] < 10.0 ** (5 - _PLACES)) & grids.has_decimals(found, _PLACES)]
    digits = _DIGITS[(found.size >= _BEYOND_CHANCE) & grids.has_digits(found, _DIGITS)]
    if decimals.size or digits.size:
        places = min(decimals[~grids.has_decimals(own(), decimals)].tolist(), default=math.inf)
        significant = min(digits[~grids.has_digits(own(), digits)].tolist(), default=math.inf)
        if significant < places:
            return text_precision(int(significant)), Levels()
        if places < math.inf:
            return replace(FP32, name=f"{places}-decimal text"), Levels(10.0**-places)
    if (step := grids.fine_step(found)) and not grids.has_step(own(), step):
        return INT16, Levels(step)
    return FP32, Levels()


def _is_a_byte(step: float, values: Array) -> bool:
    return bool(max(values.max(), 0) - min(values.min(), 0) >= _FEWEST_LEVELS * step)
