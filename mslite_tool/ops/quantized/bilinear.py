"""Bilinear resizing of raw values. Each runtime has one rule in float32 and one in 10-bit fixed point."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from mslite_tool.graph import Array, Rounding, TensorType
from mslite_tool.ops.quantized.operands import dialect, quant_of
from mslite_tool.ops.registry import Operand, exact
from mslite_tool.ops.resize import Coordinates, positions, resize, targets

UNIT = 1024  # of a weight in fixed point
# fixed: exactly, with weights that are whole numbers of 1 / UNIT. The others round to float32: in_turn after each of a
# corner's two weights, paired after their product and after the value, and fused only after the product and the sum.
Weighing = Literal["fixed", "in_turn", "paired", "fused"]


@dataclass(frozen=True)
class Neighbours:
    """For each position of the result: the two that it lies between, and the second's weight."""

    lower: Array
    upper: Array
    weight: Array


@dataclass(frozen=True)
class Bilinear:
    """Four corners are weighed and summed, first those that differ along `axes[0]`. The sum gains `half` and is cut."""

    axes: tuple[int, int]
    rows: Neighbours
    columns: Neighbours
    weighing: Weighing
    half: Literal["none", "up", "away"]

    @property
    def order(self) -> tuple[int, ...]:
        """The tensor's axes as batch, rows, columns and channels."""
        return (0, *self.axes, *({1, 2, 3} - set(self.axes)))

    def apply(self, x: Array) -> Array:
        x, unit = x.transpose(self.order), UNIT if self.weighing == "fixed" else 1
        top, bottom = (self.rows.lower, unit - self.rows.weight), (self.rows.upper, self.rows.weight)
        left, right = (self.columns.lower, unit - self.columns.weight), (self.columns.upper, self.columns.weight)
        total = np.zeros((), self.rows.weight.dtype)
        for (row, down), (column, across) in ((bottom, left), (top, left), (top, right), (bottom, right)):
            values, a, b = x[:, row[:, None], column], down[:, None, None], across[:, None]
            values = values.astype(np.float64) if self.weighing == "fused" else values
            total = (total + (values * a * b if self.weighing == "in_turn" else values * (a * b))).astype(total.dtype)
        total = total / unit**2
        half = np.copysign(0.5, total) if self.half == "away" else 0.5 * (self.half == "up")
        return np.trunc(total + half).transpose(np.argsort(self.order))


def bilinear(
    y: TensorType, x: TensorType, sizes: Array | None = None, scales: Array | None = None, **attrs: Any
) -> Bilinear | None:
    """The rule for a `resize` node, or None if its runtime has none for it."""
    rounding, coordinates = dialect(y, x), attrs["coordinates"]
    if not rounding or attrs["mode"] != "linear" or attrs["antialias"] or x.ndim != 4 or x.dtype != y.dtype:
        return None
    if rounding is Rounding.ONNX:
        return _onnx(x, targets(x.shape, sizes, scales, **attrs), coordinates)
    is_tflite = rounding is Rounding.TFLITE
    if attrs["axes"] != (1, 2):
        return None
    if not is_tflite and (x.quant != y.quant or x.dtype != np.int8):  # MindSpore Lite would ignore the change of scale
        return None
    is_fixed = x.dtype != np.uint8 if is_tflite else quant_of(x).zero_point == 0
    rows, columns = (_stepped(x.shape[axis], y.shape[axis], coordinates, is_fixed, is_tflite) for axis in (1, 2))
    if is_tflite:
        return Bilinear((1, 2), rows, columns, "fixed" if is_fixed else "in_turn", "away" if is_fixed else "up")
    return Bilinear((1, 2), rows, columns, "fixed" if is_fixed else "fused", "up" if is_fixed else "none")


def _stepped(old: int, new: int, coordinates: Coordinates, is_fixed: bool, is_tflite: bool) -> Neighbours:
    span, gaps = (old - 1, new - 1) if coordinates == "align_corners" and new > 1 else (old, new)
    is_centred = "half_pixel" in coordinates
    at: Array
    if is_fixed:
        unit, step = UNIT, (span * UNIT + gaps // 2) // gaps
        at = np.arange(new) * step + (step // 2 - unit // 2) * is_centred
    else:
        unit, shift = 1, np.float32(0.5 * is_centred)
        at = (np.arange(new, dtype=np.float32) + shift) * (np.float32(span) / np.float32(gaps)) - shift
    lower = np.clip(at // unit, 0, old - 1)
    upper = np.clip(-(-at // unit) if is_tflite else at // unit + 1, 0, old - 1)
    return Neighbours(lower.astype(np.intp), upper.astype(np.intp), at - lower * unit)


def _onnx(x: TensorType, changed: dict[int, tuple[int, float]], coordinates: Coordinates) -> Bilinear | None:
    """ONNX Runtime works in fixed point on channels-last images."""
    is_fixed = 1 in changed
    axes = (1, 2) if is_fixed else (3, 2)
    if not set(changed) <= set(axes):
        return None

    def along(axis: int) -> Neighbours:
        old, (new, scale) = x.shape[axis], changed.get(axis, (x.shape[axis], 1))
        at = np.clip(
            positions(old, new, scale, coordinates if axis in changed else "asymmetric", np.float32), 0, old - 1
        )
        lower = at.astype(np.intp)
        upper = np.minimum(lower + 1, old - 1)
        weight = np.where(lower == upper, np.float32(0.5), at % 1)
        return Neighbours(lower, upper, (weight * UNIT).astype(np.intp) if is_fixed else weight)

    return Bilinear(axes, along(axes[0]), along(axes[1]), "fixed" if is_fixed else "paired", "none")


def is_truncated(y: TensorType, x: TensorType, *, mode: str, antialias: bool, **_: object) -> bool:
    """Where `bilinear` has no rule, as for volumes, ONNX Runtime still interpolates raw values and cuts the result."""
    return dialect(y, x) is Rounding.ONNX and mode == "linear" and not antialias


@exact("resize")
def _resize(y: TensorType, x: Operand, *target: Operand | None, **attrs: Any) -> Any:
    given = [each.value if each else None for each in target]
    if rule := bilinear(y, x, *given, **attrs):
        return rule.apply(x.value)
    if is_truncated(y, x, **attrs):
        return np.trunc(resize(x.value.astype(np.float64), *given, **attrs))
    return NotImplemented
