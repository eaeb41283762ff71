"""What it costs to clip a tensor's values, on one side of zero."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mslite_tool.diagnosis.outputs.masks import filled
from mslite_tool.graph import Array

_EDGES = np.geomspace(2.0**-14, 1, 500)  # of the bins, as shares of the greatest size
_SIZES = np.sqrt(_EDGES[:-1] * _EDGES[1:])
# The samples' peaks follow Gumbel's law, so a new record is beyond the last by an exponential amount.
_RECORDS, _ODDS = np.polynomial.laguerre.laggauss(3)
_RECORD_PER_DEVIATION = np.sqrt(6) / np.pi
_SAME = 0.05  # Ends that differ by less than this share need only one measurement.


def tally(tensors: Sequence[Array], low: float, high: float) -> Array:
    """The counts of the values in each bin, for the sides below and above zero. Masks are left out."""
    below, above = (_EDGES * (abs(each) or 1) for each in (low, high))
    kept = (x if (fill := filled(x)) is None else x[~fill] for x in tensors)
    counts = np.sum([np.histogram(x, np.r_[-below[::-1], above])[0] for x in kept], 0)
    return np.stack([counts[: len(_SIZES)][::-1], counts[len(_EDGES) :]])


class Tail:
    """The loss at an end is the sum of the squares that it cuts off a sample, and the harm is the effect of that.

    Some tensors can lose much with no harm, such as those before a ReLU, so the harm is measured at a few losses. The
    loss includes that of unseen samples, which reach further than these.
    """

    def __init__(self, counts: Array, top: float, outreach: float) -> None:
        """`counts` has a row for each sample. A sample of the model's own calibration went `outreach` times further."""
        sizes, self.top = _SIZES * top, top
        self._peaks = peaks = np.where(counts > 0, sizes, 0).max(1)
        records = np.r_[top + _RECORD_PER_DEVIATION * peaks.std() * _RECORDS, top * outreach]
        self.reach = float(records.max()) if top else 0.0
        self._ends = np.r_[0, _EDGES] * self.reach

        def losses(stretch: float, rows: Array) -> Array:
            return rows @ np.square(np.maximum(stretch * sizes[:, None] - self._ends, 0))

        self._seen, odds = losses(1, counts), np.r_[_ODDS, outreach > 1]
        unseen = odds @ [losses(each / (top or 1), counts[peaks.argmax()]) for each in records]
        self._losses, self._harms = self._seen.mean(0) + unseen / len(counts), {self.reach: 0.0}

    def harm(self, ends: Array) -> Array:
        """Between measurements it is interpolated, and beyond them it grows as it did last."""
        known = sorted(self._harms, reverse=True)
        losses, harms = self._loss(np.array(known)), np.maximum.accumulate([self._harms[each] for each in known])
        earlier, wanted = losses < losses[-1], self._loss(ends)
        slope = np.max((harms[-1] - harms[earlier]) / (losses[-1] - losses[earlier]), initial=0)
        return np.interp(wanted, losses, harms) + slope * np.maximum(wanted - losses[-1], 0)

    @property
    def deepest(self) -> float:
        """The end nearest to zero whose harm is known."""
        return min(self._harms)

    def needs_measuring(self, end: float) -> bool:
        return end < self.deepest or (all(abs(each - end) > _SAME * end for each in self._harms) and end < self.reach)

    def like(self, end: float, samples: int) -> float:
        """The end at which the first `samples` lose as much as any sample is expected to at `end`.

        A few far values can outweigh all others, so it cuts no deeper than if these samples had the whole reach.
        """
        equal = float(np.interp(-self._loss(end), -self._seen[:samples].mean(0), self._ends))
        return max(equal, end * self._peaks[:samples].max() / self.reach)

    def record(self, end: float, harm: float) -> None:
        self._harms[end] = harm

    def _loss(self, ends: Array | float) -> Array:
        return np.asarray(np.interp(ends, self._ends, self._losses))
