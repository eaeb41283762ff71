"""The errors that a `Judge` weighs. They are computed in chunks, since each step makes a copy in float64."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from mslite_tool.diagnosis.metrics import absolute_error
from mslite_tool.graph import Array, Shape
from mslite_tool.ops.attention import MASK

_PART = 1 << 16  # The copies of a chunk of this many values stay in the cache.


class Gaps:
    """Weighted norms and peaks of the error. Non-finite values, and masks that agree, are left out."""

    def __init__(self, result: Array, expected: Array, step: float, unit: float, weights: Array | int) -> None:
        self._weights, self._counted = np.broadcast_to(weights, expected.shape), np.zeros(expected.shape, bool)
        sums, peaks = np.zeros(3), np.zeros(2)
        for part in _parts(expected.shape):
            error = self._weights[part] * absolute_error(result[part], expected[part])
            size = self._weights[part] * np.abs(expected[part].astype(np.float64))
            counted = np.isfinite(error) & np.isfinite(size) & ~((size > MASK) & (error <= unit * size))
            self._counted[part], error, size = counted, error[counted], size[counted]
            beyond = np.maximum(error - step, 0)
            sums += [each @ each for each in (size, beyond, error - beyond)]
            peaks = np.maximum(peaks, [size.max(initial=0), beyond.max(initial=0)])
        self.count = np.count_nonzero(self._counted)
        # The norms of the expected values, of the errors beyond a step and of the rest; the peaks of the first two.
        (self.signal, self.beyond, self.within), (self.peak, self.largest) = np.sqrt(sums).tolist(), peaks.tolist()

    def between(self, a: Array, b: Array) -> tuple[float, float]:
        """The norm and the peak of their difference, where that is finite."""
        total = peak = 0.0
        for part in _parts(a.shape):
            moved = (self._weights[part] * absolute_error(a[part], b[part]))[self._counted[part]]
            moved = moved[np.isfinite(moved)]
            total, peak = total + float(moved @ moved), max(peak, float(moved.max(initial=0)))
        return math.sqrt(total), peak


def _parts(shape: Shape) -> Iterator[tuple[slice | None, ...]]:
    if not shape:
        return iter([(None,)])
    axis = shape.index(max(shape))
    rows = max(_PART * shape[axis] // max(math.prod(shape), 1), 1)
    return ((*[slice(None)] * axis, slice(start, start + rows)) for start in range(0, shape[axis], rows))
