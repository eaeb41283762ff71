"""What a tensor's values amount to."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mslite_tool.graph import Array, Quant
from mslite_tool.reports.viewing.numbers import Numbers, blocks


@dataclass(frozen=True)
class Statistics:
    """The range, moments and histogram are of the finite values, and NaN or empty if there are none.

    `clipped` counts values on a limit other than zero. A quantised tensor's limits are the ends of its
    type; any other's are its own minimum and maximum, where several elements share them.
    """

    count: int
    minimum: float
    maximum: float
    mean: float
    deviation: float
    zeros: int
    nans: int
    infinities: int
    clipped: int
    histogram: tuple[int, ...]  # equal bins from `minimum` to `maximum`


def describe(
    stored: Array,
    quant: Quant | None = None,
    *,
    real: bool = True,
    bins: int = 32,
    cancel: threading.Event | None = None,
) -> Statistics:
    """Statistics of the real values, or else of the stored ones."""
    numbers = Numbers(stored, quant if real else None)

    def finite_parts() -> Iterator[tuple[Array, int]]:
        for key in blocks(stored.shape, cancel):
            part = numbers[key].astype(np.float64, copy=False).ravel()
            finite = np.isfinite(part)
            yield (part, 0) if finite.all() else (part[finite], int(np.isnan(part).sum()))

    count = zeros = nans = at_low = at_high = 0
    low, high, total, squares = math.inf, -math.inf, 0.0, 0.0
    with np.errstate(all="ignore"):
        for part, part_nans in finite_parts():
            count, nans, zeros = count + part.size, nans + part_nans, zeros + int((part == 0).sum())
            low, high = float(part.min(initial=low)), float(part.max(initial=high))
            total += float(part.sum())
        infinities = stored.size - count - nans
        if not count:
            return Statistics(stored.size, math.nan, math.nan, math.nan, math.nan, 0, nans, infinities, 0, ())
        if quant or stored.dtype.kind in "iub":
            bins = _without_gaps(bins, high - low, quant if real else None)
        histogram = np.zeros(bins, np.int64)
        for part, _ in finite_parts():
            squares += float(np.square(part - total / count).sum())
            at_low, at_high = at_low + int((part == low).sum()), at_high + int((part == high).sum())
            shares = (part / 2 - low / 2) / (high / 2 - low / 2 or 1)  # halved, so that the span cannot overflow
            histogram += np.bincount(np.minimum(shares * bins, bins - 1).astype(np.intp), minlength=bins)
    if quant:
        clipped = _saturated(stored, quant, cancel)
    else:
        clipped = sum(ties for limit, ties in ((low, at_low), (high, at_high)) if limit and ties > 1 and low < high)
    mean, deviation = total / count, math.sqrt(squares / count)
    return Statistics(
        stored.size, low, high, mean, deviation, zeros, nans, infinities, clipped, tuple(histogram.tolist())
    )


def _without_gaps(bins: int, span: float, quant: Quant | None) -> int:
    """No more bins than the values have levels."""
    levels = span / (min(map(abs, quant.scales)) or 1) if quant else span
    return bins if levels >= bins else round(levels) + 1


def _saturated(stored: Array, quant: Quant, cancel: threading.Event | None) -> int:
    if stored.dtype.kind not in "iu":
        return 0
    (least, greatest), real = quant.bounds(stored.dtype), Numbers(stored, quant)
    return sum(
        int((((stored[key] == least) | (stored[key] == greatest)) & (real[key] != 0)).sum())
        for key in blocks(stored.shape, cancel)
    )
