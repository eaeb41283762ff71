"""Array-likes that compute only the part that is asked for."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from mslite_tool.errors import Cancelled
from mslite_tool.graph import Array, Quant, Shape, is_float

Key: TypeAlias = tuple[int | slice, ...]

BLOCK = 1 << 18  # elements: as float64 they stay in the cache, and a cancel is noticed within milliseconds


def is_numeric(array: Array) -> bool:
    return is_float(array.dtype) or array.dtype.kind in "iub"


@dataclass(frozen=True, eq=False)
class Numbers:
    """An array's real values if it has `quant`, else its stored ones."""

    stored: Array
    quant: Quant | None = None

    @property
    def shape(self) -> Shape:
        return self.stored.shape

    def __getitem__(self, key: Key) -> Array:
        part = np.asarray(self.stored[key])
        if self.quant is None:
            return part.astype(np.float64) if is_float(part.dtype) else part
        scale, zero = (each[key] for each in self._parameters)
        return np.asarray((part.astype(np.float64) - zero) * scale)

    @cached_property
    def _parameters(self) -> list[Array]:
        assert self.quant
        return [np.broadcast_to(each, self.shape) for each in self.quant.spread(self.shape)]


@dataclass(frozen=True, eq=False)
class Difference:
    """Ours minus theirs. Equal infinities differ by nothing."""

    ours: Numbers
    theirs: Numbers

    @property
    def shape(self) -> Shape:
        return self.ours.shape

    def __getitem__(self, key: Key) -> Array:
        ours, theirs = (side[key].astype(np.float64, copy=False) for side in (self.ours, self.theirs))
        with np.errstate(all="ignore"):
            return np.where(ours == theirs, 0.0, ours - theirs)


Source: TypeAlias = Numbers | Difference


def blocks(shape: Shape, cancel: threading.Event | None = None) -> Iterator[tuple[slice, ...]]:
    """Keys that cover `shape` once, each with at most `BLOCK` elements."""
    if math.prod(shape) <= BLOCK:
        if cancel and cancel.is_set():
            raise Cancelled
        yield tuple(slice(0, extent) for extent in shape)
        return
    step = max(1, BLOCK // math.prod(shape[1:]))
    for start in range(0, shape[0], step):
        for rest in blocks(shape[1:], cancel):
            yield (slice(start, min(start + step, shape[0])), *rest)
