"""Whether the samples differ. On the frames of a still scene, even a good model's outputs hardly move."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from mslite_tool.graph import Array
from mslite_tool.tensorio.feeds import Sample

_ROWS, _VALUES = 64, 256  # This many rows of the first input are examined, with this many values from each.
# Samples are alike if the typical value varies by under 10% of its size. A sensor's noise is a few percent.
_ALIKE = 0.1


class Likeness:
    def __init__(self, samples: Iterable[Sample] = ()) -> None:
        self._rows: list[Array] = []
        for each in samples:
            self.add(each)

    def add(self, sample: Sample, rows: int = 1) -> None:
        """`rows` is its batch's size."""
        name, value = next(iter(sample.values.items()), ("", None))
        if isinstance(value, np.ndarray) and value.size and value.dtype.kind in "iuf":
            table = sample.unquantised.get(name, value).reshape(rows, -1)[: _ROWS - len(self._rows)]
            self._rows += list(table[:, np.linspace(0, table.shape[1] - 1, _VALUES).astype(int)].astype(float))

    @property
    def differ(self) -> bool:
        if len(self._rows) < 2:
            return False
        spreads, sizes = np.std(self._rows, 0), np.abs(self._rows).max(0)
        return bool((spreads > 0).any() and np.median(spreads[spreads > 0] / sizes[spreads > 0]) > _ALIKE)
