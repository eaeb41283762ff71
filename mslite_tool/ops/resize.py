"""Resampling. Each axis is resampled alone, by a table that kernels share with the reference."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from mslite_tool.graph import Array, Shape
from mslite_tool.ops.registry import Operand, op
from mslite_tool.ops.rules import axes_of, ints, require, require_choice
from mslite_tool.ops.traits import Role

Mode = Literal["nearest", "linear", "cubic"]
Coordinates = Literal[
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_half_pixel_for_nn"
]
Nearest = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "floor_up_ceil_down"]
Aspect = Literal["stretch", "not_larger", "not_smaller"]


@dataclass(frozen=True)
class Taps:
    """result[i] is the sum over t of source[indices[i, t]] * weights[i, t]."""

    indices: Array
    weights: Array


def targets(
    shape: Shape, sizes: Array | None, scales: Array | None, *, axes: Shape, aspect: Aspect, **_: object
) -> dict[int, tuple[int, float]]:
    """The new extent and the scale of each axis that changes."""
    chosen = axes_of(axes or range(len(shape)), len(shape))
    given = sizes if sizes is not None and sizes.size else scales
    if given is None or given.size != len(chosen):
        raise ValueError(f"it needs {len(chosen)} sizes or scales")
    if given is sizes:  # an empty axis, such as a batch of no boxes, stays empty
        staying = [place for place, axis in enumerate(chosen) if shape[axis] == given.flat[place] == 0]
        chosen = tuple(axis for place, axis in enumerate(chosen) if place not in staying)
        require(all(shape[axis] for axis in chosen), "an empty axis cannot be resized")
        given = sizes = np.delete(given, staying)
    require(np.isfinite(given).all() and (given > 0).all(), f"cannot resize to {given.tolist()}")
    if given is sizes:
        found = {axis: (n, n / shape[axis]) for axis, n in zip(chosen, ints(given), strict=True)}
        if aspect != "stretch":
            common = (min if aspect == "not_larger" else max)(scale for _, scale in found.values()) if found else 1
            found = {axis: (int(shape[axis] * common + 0.5), common) for axis in chosen}
    else:  # runtimes multiply in float32, so that 10 * 0.7 gives 7
        factors = zip(chosen, given.astype(np.float32).ravel(), strict=True)
        found = {axis: (int(np.float32(shape[axis]) * scale), float(scale)) for axis, scale in factors}
    return {axis: target for axis, target in found.items() if target[1] != 1}


def positions(old: int, new: int, scale: float, coordinates: Coordinates, dtype: type) -> Array:
    i: Array = np.arange(new, dtype=dtype)
    match coordinates:
        case "asymmetric":
            return i / scale
        case "align_corners":
            return i * (old - 1) / max(new - 1, 1)
        case "tf_half_pixel_for_nn":
            return (i + 0.5) / scale
        case "half_pixel_symmetric":
            offset = old / 2 * (1 - new / (old * dtype(scale)))
            return (offset + (i + np.float64(0.5)) / dtype(scale) - 0.5).astype(dtype)  # ONNX Runtime sums in float64
        case "pytorch_half_pixel" if new == 1:
            return i
        case "half_pixel" | "pytorch_half_pixel":
            return (i + 0.5) / scale - 0.5
    raise ValueError(f"unknown coordinate mode {coordinates!r}")


def _nearest_positions(old: int, new: int, scale: float, coordinates: Coordinates) -> Array:
    """As ONNX Runtime finds them. In float32, one that should be a whole index may fall just short of it."""
    at = positions(old, new, scale, coordinates, np.float32).astype(np.float64)
    tie = np.floor(at) + 0.5
    return np.where(np.abs(at - tie) <= 1e-6, tie, at)


def _stepped_positions(old: int, new: int, coordinates: Coordinates) -> Array:
    """As TFLite finds them: it multiplies by a float32 step where the others divide by the scale."""
    i, corners = np.arange(new, dtype=np.float32), coordinates == "align_corners" and new > 1
    step = np.float32(old - corners) / np.float32(new - corners)
    return ((i + 0.5 if coordinates == "tf_half_pixel_for_nn" else i) * step).astype(np.float64)


def _filter(d: Array, mode: Mode, a: float) -> Array:
    """The weight of a pixel at distance `d`."""
    if mode == "linear":
        return np.maximum(1 - d, 0)
    return np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d * a - 4 * a) * (d < 2))


def taps(
    old: int,
    new: int,
    scale: float,
    *,
    mode: Mode,
    coordinates: Coordinates,
    nearest: Nearest,
    cubic_a: float,
    exclude_outside: bool,
    antialias: bool,
    single_precision: bool,
    **_: object,
) -> Taps:
    if single_precision and coordinates in ("asymmetric", "align_corners", "tf_half_pixel_for_nn"):
        at = _stepped_positions(old, new, coordinates)[:, None]
    elif mode == "nearest":
        at = _nearest_positions(old, new, scale, coordinates)[:, None]
    else:  # snapping keeps float error from pushing a position across a whole index
        at = np.round(positions(old, new, scale, coordinates, np.float64), 9)[:, None]
    if mode == "nearest":
        rounded = {"floor": np.floor(at), "ceil": np.ceil(at)}
        rounded["floor_up_ceil_down"] = rounded["floor" if scale >= 1 else "ceil"]  # by the way it is scaled
        rounded |= {"round_prefer_floor": np.ceil(at - 0.5), "round_prefer_ceil": np.floor(at + 0.5)}
        indices, weights = rounded[nearest], np.ones_like(at)
    else:
        widening = max(1 / scale, 1) if antialias and new else 1
        reach = math.ceil((1 if mode == "linear" else 2) * widening)
        indices = np.floor(at) + np.arange(1 - reach, 1 + reach)
        weights = _filter(np.abs(indices - at) / widening, mode, cubic_a)
        if exclude_outside:
            weights = weights * ((indices >= 0) & (indices < old))
        if exclude_outside or widening > 1:
            weights /= weights.sum(1, keepdims=True)
    return Taps(np.clip(indices, 0, old - 1).astype(np.intp), weights)


def _resize_shape(x: Operand, sizes: Operand | None = None, scales: Operand | None = None, **attrs: Any) -> Shape:
    for key, choices in (("mode", Mode), ("coordinates", Coordinates), ("nearest", Nearest), ("aspect", Aspect)):
        require_choice(attrs[key], choices, key)
    changed = targets(x.shape, sizes.value if sizes else None, scales.value if scales else None, **attrs)
    return tuple(changed[axis][0] if axis in changed else n for axis, n in enumerate(x.shape))


@op(shape=_resize_shape, roles=(Role.DATA, Role.GEOMETRY, Role.GEOMETRY))
def resize(
    x: Array,
    sizes: Array | None = None,
    scales: Array | None = None,
    *,
    axes: Shape = (),
    mode: Mode = "nearest",
    coordinates: Coordinates = "half_pixel",
    nearest: Nearest = "round_prefer_floor",
    cubic_a: float = -0.75,
    exclude_outside: bool = False,
    antialias: bool = False,
    aspect: Aspect = "stretch",
    single_precision: bool = False,
) -> Array:
    """`sizes` or `scales` has an entry for each of `axes` (all, if empty)."""
    rule: dict[str, Any] = {
        "mode": mode,
        "coordinates": coordinates,
        "nearest": nearest,
        "antialias": antialias,
        "single_precision": single_precision,
    }
    changed = targets(x.shape, sizes, scales, axes=axes, aspect=aspect)
    if not x.size:
        return x.reshape([changed[axis][0] if axis in changed else n for axis, n in enumerate(x.shape)])
    for axis, (new, scale) in changed.items():
        table = taps(x.shape[axis], new, scale, cubic_a=cubic_a, exclude_outside=exclude_outside, **rule)
        picked = np.moveaxis(x, axis, -1)[..., table.indices]
        x = np.moveaxis(picked[..., 0] if mode == "nearest" else (picked * table.weights).sum(-1), -1, axis)
    return x
