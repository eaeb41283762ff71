"""The user's own limits on the accumulated error, which replace the automatic verdict."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mslite_tool.diagnosis.metrics import Metrics, absolute_error
from mslite_tool.diagnosis.rounding import NOT_FINITE
from mslite_tool.graph import Array


@dataclass(frozen=True)
class Thresholds:
    atol: float | None = None
    rtol: float | None = None
    min_cosine: float | None = None
    max_bias: float | None = None  # percent

    def __bool__(self) -> bool:
        return self != Thresholds()

    def breach(self, result: Array, expected: Array, metrics: Metrics) -> str:
        """Why the result fails; empty if it does not."""
        if metrics.non_finite_mismatches:
            return NOT_FINITE
        if self.atol is not None or self.rtol is not None:
            limit = (self.atol or 0) + (self.rtol or 0) * np.nan_to_num(np.abs(expected.astype(np.float64)))
            if count := np.count_nonzero(absolute_error(result, expected) > limit):
                return f"{count:,} of {result.size:,} elements are beyond atol + rtol * |reference|"
        if self.min_cosine is not None and metrics.cosine < self.min_cosine:
            return f"cosine {metrics.cosine:.7g} is under {self.min_cosine:.7g}"
        if self.max_bias is not None and metrics.mean_bias > self.max_bias:
            return f"mean bias {metrics.mean_bias:.3g}% is over {self.max_bias:g}%"
        return ""
