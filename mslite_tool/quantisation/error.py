"""How far an output is from the right one, over many samples."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from mslite_tool.graph import Array
from mslite_tool.tensorio.feeds import Sample

RUINED = 10 ** (-10 / 20)  # the error of an SQNR of 10 dB: a tenth of the output's variance is noise
MASKED = -0.9e4  # values below it are masks, whose size means nothing
_LEAST_SPREAD = 2.0**-7  # of the values' size: an 8-bit grid shows no less
_UNCERTAIN = 0.05  # a probability that moves by this much near 0 changes no decision


@dataclass
class ErrorSum:
    """The error is relative to the spread of the right values, since logits may share a large offset."""

    is_probability: bool = False
    noise: float = 0.0
    total: float = 0.0
    energy: float = 0.0
    count: int = 0
    samples: int = 0

    def add(self, ours: Array, right: Array) -> float:
        """Returns the sample's squared error. NaN or infinity on one side makes it infinite."""
        a, b = np.ravel(ours), np.ravel(right)
        counted = np.isfinite(b) & ~((a < MASKED) & (b < MASKED))
        if not counted.all():
            if (np.isfinite(a) & ~np.isfinite(b) & ~(a < MASKED)).any():
                self.noise = math.inf
                return math.inf
            a, b = a[counted], b[counted]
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
        return math.sqrt(self.noise / self.signal) if self.signal else math.inf if self.noise else 0.0


def unpadded(sample: Sample, values: Array) -> Array:
    """Without the tokens that an attention mask hides."""
    for name, mask in sample.values.items():
        is_mask = isinstance(mask, np.ndarray) and "mask" in name.lower() and mask.ndim == 2
        if is_mask and values.ndim == 3 and values.shape[:2] == np.asarray(mask).shape and np.any(mask):
            return values[np.asarray(mask) != 0]
    return values
