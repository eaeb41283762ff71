"""How far an output is from the right one, over many samples."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from mslite_tool.graph import Array
from mslite_tool.quantisation.masks import MASKED, filled

RUINED = 10 ** (-10 / 20)  # the error of an SQNR of 10 dB: a tenth of the output's variance is noise
ENOUGH_SAMPLES = 8  # one sample near a decision's edge can move far in a sound model
_LEAST_SPREAD = 2.0**-7  # of the values' size: an 8-bit grid shows no less
_UNCERTAIN = 0.05  # a probability that moves by this much near 0 changes no decision
_FEW_COLUMNS = 16  # each of so few may be a quantity of its own; wider rows are scores or embeddings
_SMALLER = 16  # times: such a column keeps 4 of the 8 bits of a scale that it shares


@dataclass
class ErrorSum:
    """The error is relative to the spread of the right values, since logits may share a large offset."""

    is_probability: bool = False
    noise: float = 0.0
    total: float = 0.0
    energy: float = 0.0
    count: int = 0
    samples: int = 0
    _rows: dict[int, list[Array]] = field(default_factory=dict)  # ours and the right ones, by width, if narrow

    def add(self, ours: Array, right: Array) -> float:
        """Returns the sample's squared error. NaN or infinity on one side makes it infinite."""
        a, b = np.ravel(ours), np.ravel(right)
        counted = np.isfinite(b)
        if (fill := filled(b)) is not None:
            counted &= ~(fill & (a < MASKED))
        if not counted.all():
            if (np.isfinite(a) & ~np.isfinite(b) & ~(a < MASKED)).any():
                self.noise = math.inf
                return math.inf
            a, b = a[counted], b[counted]
        elif right.ndim in (1, 2) and 1 < right.shape[-1] <= _FEW_COLUMNS and not self.is_probability:
            self._rows.setdefault(right.shape[-1], []).append(np.stack([a, b]).reshape(2, -1, right.shape[-1]))
        b = b.astype(np.float64)
        noise = float(np.nan_to_num(np.square(a - b).sum(), nan=math.inf, posinf=math.inf))
        self.noise += noise
        self.total, self.energy = self.total + b.sum(), self.energy + float(np.vdot(b, b))
        self.count, self.samples = self.count + b.size, self.samples + 1
        return noise

    @property
    def signal(self) -> float:
        """Undecided probabilities, a blank map and a lone number have next to no spread, so there are floors."""
        spread = self.energy - self.total**2 / max(self.count, 1)
        if self.is_probability:
            return max(spread, self.energy / 2, _UNCERTAIN**2 * self.count / 4 + self.samples / 16)
        return max(spread, self.energy * (1 if self.count < 4 else _LEAST_SPREAD**2))

    @property
    def error(self) -> float:
        return self.worst_part[1]

    @property
    def worst_part(self) -> tuple[int | None, float]:
        """A column and its error, if that is larger than the error of the whole; else None and the latter."""
        whole = math.sqrt(self.noise / self.signal) if self.signal else math.inf if self.noise else 0.0
        parts: list[tuple[int | None, float]] = [(None, whole), *self._small_columns()]
        return max(parts, key=lambda part: part[1])

    def _small_columns(self) -> list[tuple[int, float]]:
        """A rate beside a price would vanish in the spread of both, so it is held to its own."""
        if len(self._rows) != 1:
            return []
        ours, right = np.concatenate(next(iter(self._rows.values())), 1, dtype=np.float64)
        if len(right) < ENOUGH_SAMPLES:
            return []
        spreads, sizes = right.std(0), np.abs(right).max(0)
        is_alive = (right == np.median(right, 0)).mean(0) < 0.5  # not a unit that a ReLU keeps at zero
        noises = np.sqrt(np.square(ours - right).mean(0))
        small = np.flatnonzero(is_alive & (sizes < spreads.max() / _SMALLER))
        return [(int(each), float(noises[each] / max(spreads[each], _LEAST_SPREAD * sizes[each]))) for each in small]
