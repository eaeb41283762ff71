"""Reading an image at given coordinates."""

from __future__ import annotations

import itertools
from typing import Literal

import numpy as np

from mslite_tool.graph import Array, Shape
from mslite_tool.ops.registry import Operand, op
from mslite_tool.ops.rules import require, require_choice

Mode = Literal["nearest", "linear", "cubic"]
Padding = Literal["zeros", "border", "reflection"]


def _grid_shape(x: Operand, grid: Operand, *, mode: Mode, padding: Padding, **_: object) -> Shape:
    require_choice(mode, Mode, "mode")
    require_choice(padding, Padding, "padding")
    fits = x.ndim == grid.ndim > 2 and grid.shape[0] == x.shape[0] and grid.shape[-1] == x.ndim - 2 and x.size
    require(fits, f"grid {list(grid.shape)} does not fit an image of {list(x.shape)}")
    return (*x.shape[:2], *grid.shape[1:-1])


def _padded(at: Array, extent: int, padding: Padding, align_corners: bool) -> Array:
    """Where a pixel position reads from."""
    low, span = (0, extent - 1) if align_corners else (-0.5, extent)
    if padding == "reflection" and span:
        at = low + span - np.abs((at - low) % (2 * span) - span)
    return at if padding == "zeros" else np.clip(at, 0, extent - 1)


def _taps(
    coordinates: Array, extent: int, mode: Mode, padding: Padding, align_corners: bool
) -> list[tuple[Array, Array]]:
    """The pixels and their weights, for coordinates from -1 to 1 across the image."""
    across = (coordinates + 1) / 2
    at = across * (extent - 1) if align_corners else across * extent - 0.5
    if mode == "cubic":  # it pads each tap, where the others pad the position
        places = [np.floor(at) + offset for offset in range(-1, 3)]
        return [(_padded(each, extent, padding, align_corners), _cubic(np.abs(at - each))) for each in places]
    at = _padded(at, extent, padding, align_corners)
    return (
        [(np.rint(at), np.ones_like(at))]
        if mode == "nearest"
        else [(np.floor(at), 1 - at % 1), (np.floor(at) + 1, at % 1)]
    )


def _cubic(distance: Array, a: float = -0.75) -> Array:
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    return np.where(distance <= 1, near, a * (distance - 1) * (distance - 2) ** 2)


@op(shape=_grid_shape)
def grid_sample(x: Array, grid: Array, *, mode: Mode, padding: Padding, align_corners: bool) -> Array:
    """`x` is channels-first. The last axis of `grid` holds coordinates, innermost axis first."""
    per_axis = []
    for axis, extent in enumerate(x.shape[2:]):
        taps = _taps(grid[..., -1 - axis], extent, mode, padding, align_corners)
        inside = [np.clip(np.nan_to_num(index), 0, extent - 1) for index, _ in taps]
        per_axis.append([(i.astype(np.intp), w * (i == index)) for i, (index, w) in zip(inside, taps, strict=True)])
    pixels, batch = np.moveaxis(x, 1, -1), np.arange(len(x)).reshape(-1, *[1] * (x.ndim - 2))
    y = np.zeros((*grid.shape[:-1], x.shape[1]))
    for corner in itertools.product(*per_axis):
        indices, weights = zip(*corner, strict=True)
        y += pixels[batch, *indices] * np.prod(weights, axis=0)[..., None]
    return np.moveaxis(y, -1, 1)
