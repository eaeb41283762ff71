"""Pooling of an image's regions to one size."""

from __future__ import annotations

import math
from typing import Literal

import numpy as np

from mslite_tool import limits
from mslite_tool.graph import Array, Shape
from mslite_tool.ops.registry import Operand, op
from mslite_tool.ops.rules import require, require_choice

Mode = Literal["avg", "max"]


def _shape(x: Operand, boxes: Operand, images: Operand, *, size: Shape, mode: Mode, **_: object) -> Shape:
    require_choice(mode, Mode, "mode")
    require(x.ndim == 4 and min(x.shape[2:]) > 0, f"shape {list(x.shape)} is not that of images")
    fits = images.ndim == 1 and boxes.shape == (images.size, 4)
    require(fits, f"boxes {list(boxes.shape)} do not go with image numbers {list(images.shape)}")
    require(min(size) > 0, f"cannot pool to {list(size)}")
    return (images.size, x.shape[1], *size)


def _taps(start: float, length: float, bins: int, samples: int, extent: int) -> tuple[Array, Array]:
    """The pixels on both sides of each bin's samples along one axis, and their weights, as [bins, 2 * samples]."""
    at = start + (np.arange(bins)[:, None] + (np.arange(samples) + 0.5) / samples) * length / bins
    inside, at = (at >= -1) & (at <= extent), np.clip(at, 0, extent - 1)
    pixels = np.hstack([np.floor(at), np.ceil(at)]).astype(np.intp)
    return pixels, np.hstack([(1 - at % 1) * inside, at % 1 * inside])


@op(shape=_shape)
def roi_align(
    x: Array, boxes: Array, images: Array, *, size: Shape, mode: Mode, samples: int, scale: float, half_pixel: bool
) -> Array:
    """`boxes` has rows of left, top, right and bottom. Without `samples`, a bin has one per pixel."""
    require(((images >= 0) & (images < len(x))).all(), "a box belongs to no image")
    corners = boxes.astype(np.float32).reshape(-1, 2, 2)[..., ::-1] * np.float32(scale) - np.float32(0.5 * half_pixel)
    lengths = np.maximum(corners[:, 1] - corners[:, 0], -np.inf if half_pixel else 1)
    require(np.isfinite(lengths).all(), "a box is not finite")
    y = np.zeros((len(boxes), x.shape[1], *size))
    for result, image, start, length in zip(y, images, corners[:, 0], lengths, strict=True):
        counts = [samples if samples > 0 else math.ceil(n / bins) for n, bins in zip(length, size, strict=True)]
        if min(counts) > 0 and result.size:
            limits.TENSOR_BYTES.check(4 * result.nbytes * math.prod(counts), "sampling a box")
            (rows, down), (columns, across) = map(_taps, start, length, size, counts, x.shape[2:])
            terms = x[image][:, rows[..., None, None], columns] * (down[..., None, None] * across)
            result[...] = terms.max((2, 4)) if mode == "max" else terms.sum((2, 4)) / math.prod(counts)
    return y
