"""Ops that add rounding error on purpose, to measure how much of it a computation lets through."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from kernels_cy import noise
from mslite_tool.graph import Array, Value, is_float
from mslite_tool.ops.attention import MASK
from mslite_tool.ops.registry import op
from mslite_tool.ops.rules import same_shape


@op(shape=same_shape, raw=True)
def coarsen(
    x: Value, *, bits: int, stretch: float, step: float = 0.0, range_share: float = 0.0, rms_share: float = 0.0
) -> Value:
    """Round floats to `bits` significant bits, on a grid shrunk by `stretch` so that no value is on it already.

    The grid is no finer than `step`, nor than the given shares of the values' range and RMS. Equal
    values get equal errors, as in real rounding. Small whole numbers stay: they may be sizes or indices.
    """
    if not isinstance(x, np.ndarray) or not is_float(x.dtype) or x.size == 0:
        return x
    if range_share or rms_share:
        finite = _without_mask(np.where(np.isfinite(x), x, 0))
        rms = np.sqrt(np.mean(np.square(finite, dtype=np.float64))) if rms_share else 0.0
        step = max(step, range_share * (float(finite.max()) - float(finite.min())), rms_share * rms)
    order = np.argsort(np.abs(x.strides), stable=True)[::-1]  # that of memory, so that nothing is moved
    given = np.asarray(x.transpose(order), np.promote_types(x.dtype, np.float32), "C")
    noise.coarsen(given.ravel(), (rounded := np.empty_like(given)).ravel(), bits, stretch, step)
    rounded = rounded.transpose(np.argsort(order)).astype(x.dtype, copy=False)
    return rounded if x.dtype == given.dtype else np.where(np.isfinite(rounded), rounded, x)


@op(shape=same_shape, raw=True, foldable=False)
def when_run(x: Array, *, change: Callable[[Array], Array]) -> Array:
    """For changed weights that serve one run. If they were folded, its plan would hold those of all layers at once."""
    return change(x)


def _without_mask(x: Array) -> Array:
    """A mask dwarfs the scores beside it. A grid that covered it would erase them, and so excuse any fault."""
    rest = x[x > -MASK] if x.min() <= -MASK else x
    return rest if 0 < rest.size < x.size and np.abs(rest).max() < MASK / 10 else x


@op(shape=same_shape, raw=True)
def dither(x: Array, *, seed: int, share: float, spare: int | None = None, alike: bool = True) -> Array:
    """Move a `share` of the quantised values by a step: if `alike`, half of them as their equals do. `spare` stays."""
    generator, share = np.random.default_rng(seed), max(share, 1 / max(x.size, 2))

    def moves(shape: tuple[int, ...]) -> Array:
        draws = generator.random(shape, np.float32)
        return (draws < share / 4).astype(np.int8) - (draws > 1 - share / 4)

    raw: Array = x.astype(np.int32 if x.dtype.itemsize < 4 else np.int64)
    moved = raw + ((moves((256,))[raw & 255] if alike else moves(x.shape)) + moves(x.shape)).clip(-1, 1)
    info = np.iinfo(x.dtype) if x.dtype.kind in "iu" else None
    moved = np.clip(moved, info.min, info.max) if info else np.clip(moved, raw.min(), raw.max())
    return np.where(raw == spare, raw, moved).astype(x.dtype)


@op(shape=same_shape, raw=True)
def shorten(x: Array, *, bits: int) -> Array:
    """Round float32 values to `bits` significant bits, ties away from zero, as GPUs make TF32 of them."""
    if x.dtype != np.float32:
        return x
    dropped = np.uint32(24 - bits)
    rounded = ((np.array(x).view(np.uint32) + (np.uint32(1) << dropped >> 1)) >> dropped << dropped).view(np.float32)
    return np.where(np.isfinite(x), rounded, x)


@op(shape=same_shape, raw=True)
def round_blocks(x: Array, *, block: int) -> Array:
    """Round each `block` of neighbours on the last axis to an 8-bit grid that just covers it."""
    padded = np.pad(x.astype(np.float32), [(0, 0)] * (x.ndim - 1) + [(0, -x.shape[-1] % block)])
    blocks = padded.reshape(*x.shape[:-1], -1, block)
    peaks = np.abs(blocks).max(-1, keepdims=True)
    rounded = np.where(peaks > 0, np.rint(blocks * (127 / peaks)) * (peaks / 127), 0)
    return rounded.reshape(padded.shape)[..., : x.shape[-1]].astype(x.dtype)
