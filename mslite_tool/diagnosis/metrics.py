"""How far one tensor is from another. All functions take real values of equal shape."""

from __future__ import annotations

import functools
import math
import random
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from kernels_cy.errors import error_sums
from mslite_tool.graph import Array, Shape

SMALLER = 16  # A column this many times smaller than its neighbours keeps only 4 of the 8 bits of a shared scale.
_ANCHORS = 4  # a detector's table of boxes and scores has at least so many rows for each column
_SKETCH = 512  # A sketch of this many elements gives a norm to within a few percent.


@dataclass(frozen=True)
class Metrics:
    """The errors cover the elements that are finite on both sides."""

    max_abs: float
    mean_abs: float
    sum_abs: float
    relative_l2: float
    sqnr_db: float
    cosine: float
    mean_bias: float  # percent, by MindSpore Lite's rule
    steps: float | None  # `max_abs` in quantisation steps
    peak: float  # our largest magnitude
    reference_peak: float
    nan: int
    inf: int
    reference_nan: int
    reference_inf: int
    non_finite_mismatches: int  # NaN or infinity on one side only


@dataclass(frozen=True)
class Element:
    index: Shape
    ours: float
    reference: float


def measure(ours: Array, reference: Array, step: float = 0.0) -> Metrics:
    # A row for each channel lets a channels-last view be read in place.
    rows = math.prod(ours.shape[:2]) if ours.ndim > 2 and ours.size and ours.strides != reference.strides else 1
    dtype = np.float32 if ours.dtype == reference.dtype == np.float32 else np.float64
    s = SimpleNamespace(**error_sums(*(np.asarray(each, dtype).reshape(rows, -1) for each in (ours, reference))))
    relative = math.sqrt(s.noise / s.signal) if s.signal else math.inf if s.noise else 0.0
    lengths = math.sqrt(s.energy) * math.sqrt(s.signal)
    return Metrics(
        max_abs=s.largest,
        mean_abs=s.total / max(ours.size - s.skipped, 1),
        sum_abs=s.total,
        relative_l2=relative,
        sqnr_db=decibels(relative),
        cosine=max(-1.0, min(s.product / lengths, 1.0)) if lengths else float(not s.noise),
        mean_bias=100 * s.bias / max(s.biased, 1),
        steps=round(float(s.largest / step), 3) if step else None,
        peak=s.peak,
        reference_peak=s.reference_peak,
        nan=s.nan,
        inf=s.inf,
        reference_nan=s.reference_nan,
        reference_inf=s.reference_inf,
        non_finite_mismatches=s.mismatches,
    )


def decibels(relative_error: float) -> float:
    return -20 * math.log10(relative_error) if relative_error else math.inf


def absolute_error(ours: Array, reference: Array) -> Array:
    """Zero where both sides are NaN, and infinite where only one is."""
    a, b = np.asarray(ours, np.float64), np.asarray(reference, np.float64)
    with np.errstate(all="ignore"):
        return np.where(
            (a == b) | (np.isnan(a) & np.isnan(b)), 0, np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf)
        )


def norm(values: Array) -> float:
    """The L2 norm of the finite values."""
    wide = np.asarray(values, np.float64)
    return float(np.linalg.norm(wide[np.isfinite(wide)]))


def worst_elements(ours: Array, reference: Array, count: int = 5) -> tuple[Element, ...]:
    """The largest errors first; equal ones in the order of their indices."""
    error = absolute_error(ours, reference).ravel()
    least = np.partition(error, -count)[-count] if count < error.size else 0
    top = np.concatenate([np.flatnonzero(error > least), np.flatnonzero(error == least)[:count]])
    top = top[np.argsort(-error[top], kind="stable")][:count]
    indices = (tuple(map(int, np.unravel_index(flat, ours.shape))) for flat in top if error[flat])
    return tuple(Element(index, float(ours[index]), float(reference[index])) for index in indices)


def error_by_channel(ours: Array, reference: Array, axis: int) -> Array:
    """The RMS error of each channel."""
    error = np.moveaxis(np.atleast_1d(absolute_error(ours, reference)), axis, 0)
    return np.sqrt(np.square(error).sum(tuple(range(1, error.ndim))) / max(math.prod(error.shape[1:]), 1))


@functools.lru_cache(maxsize=256)
def _positions(shape: Shape) -> tuple[Array, ...]:
    size = math.prod(shape)
    flat = range(size) if size <= _SKETCH else sorted(random.Random(0).choices(range(size), k=_SKETCH))
    return np.unravel_index(flat, shape)


def sketch(values: Array) -> Array:
    """A few hundred elements as float64, from the same places in all tensors of one shape."""
    values = np.atleast_1d(values)
    return values[_positions(values.shape)].astype(np.float64) if values.size else np.zeros(0)


def table_axis(shape: Shape) -> int | None:
    """The axis of the columns, if the shape is that of a detector's table: a batch of many rows with few columns."""
    is_table = len(shape) == 3 and 1 < min(shape[1:]) <= max(shape[1:]) / _ANCHORS and shape[0] > 0
    return 1 + int(shape[2] < shape[1]) if is_table else None
