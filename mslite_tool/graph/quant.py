"""Quantisation parameters: real = (raw - zero_point) * scale."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Rounding(Enum):
    """Whose integer arithmetic applies. The runtimes differ in where ties go and in precision."""

    TFLITE = "tflite"  # round(x / scale) + zero_point, ties away from zero
    MSLITE = "mslite"  # round(x / scale + zero_point), ties away from zero
    ONNX = "onnx"  # round(x / scale) + zero_point, ties to even


class Kernels(Enum):
    """Whose kernels scale a product's sums. They differ by a step in up to a few percent of the results."""

    OWN = auto()  # those that define the format: LiteRT's reference kernels, MindSpore Lite's, ONNX Runtime's
    XNNPACK = auto()
    RUY = auto()  # LiteRT's optimised kernels on x86
    MICRO = auto()  # TFLite Micro
    SINGLE_ROUNDING = auto()  # TFLite built with TFLITE_SINGLE_ROUNDING
    # These two go on weights, whose very sums are then wrong: see ops/quantized/saturation.py.
    SATURATING = auto()  # ONNX Runtime's, on x86 without VNNI
    SATURATING_BY_PIXEL = auto()  # OpenVINO's there, which never pair the channels of two pixels


def round_half_away(x: NDArray[Any]) -> NDArray[Any]:
    """C's `round`. Adding a half first would be wrong just below a tie."""
    whole = np.trunc(x)
    with np.errstate(invalid="ignore"):
        return whole + np.copysign(np.abs(x - whole) >= 0.5, x)


@dataclass(frozen=True)
class Quant:
    """One scale and zero point for the tensor (`axis` None), or one per index along `axis`.

    With `block`, that many neighbours along `axis` share one, and each place on the other axes has its own.
    Only then may a zero point lie between two whole numbers.
    """

    scales: Sequence[float] = field(hash=False)
    zero_points: Sequence[int] = field(hash=False)
    rounding: Rounding
    axis: int | None = None
    block: int = 0
    bits: int | None = None  # where the file gives fewer than the stored type has
    kernels: Kernels = field(default=Kernels.OWN, compare=False)

    @classmethod
    def of(
        cls, scale: ArrayLike, zero_point: ArrayLike, rounding: Rounding, axis: int = 0, bits: int | None = None
    ) -> Quant:
        scales, zeros = np.broadcast_arrays(np.ravel(scale).astype(np.float32), np.ravel(zero_point))
        per_axis = axis if scales.size > 1 else None
        return cls(tuple(scales.tolist()), tuple(zeros.astype(int).tolist()), rounding, per_axis, bits=bits)

    @classmethod
    def of_blocks(
        cls, scale: NDArray[Any], zero_point: NDArray[Any], rounding: Rounding, axis: int, block: int, bits: int
    ) -> Quant:
        """There may be millions, so they are not kept as Python numbers."""
        code = "f" if zero_point.dtype.kind == "f" and (zero_point != np.trunc(zero_point)).any() else "i"
        scales, zeros = np.broadcast_arrays(scale.astype(np.float32), zero_point.astype(code))
        return cls(array("f", scales.tobytes()), array(code, zeros.tobytes()), rounding, axis, block, bits)

    def __str__(self) -> str:
        def span(values: Sequence[float]) -> str:
            low, high = min(values), max(values)
            return f"{low:.7g}" if low == high else f"{low:.7g} to {high:.7g}"

        text = f"scale {span(self.scales)}, zero point {span(self.zero_points)}"
        blocks = f" in blocks of {self.block}" if self.block else ""
        return text if self.axis is None else f"{text}, along axis {self.axis}{blocks}"

    def bounds(self, dtype: np.dtype[Any]) -> tuple[int, int]:
        """The least and the greatest raw value."""
        bits = self.bits or 8 * dtype.itemsize
        return (0, 2**bits - 1) if dtype.kind == "u" else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)

    @property
    def scale(self) -> float:
        self._require_per_tensor()
        return self.scales[0]

    @property
    def zero_point(self) -> int:
        self._require_per_tensor()
        return self.zero_points[0]

    def _require_per_tensor(self) -> None:
        if self.axis is not None:
            raise ValueError("per-channel quantisation where one scale is needed")

    def along(self, ndim: int) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """Scales and zero points, shaped to broadcast against a tensor of rank `ndim`."""
        if self.block:
            raise ValueError("quantisation by blocks where one scale a channel is needed")
        shape = [1] * ndim
        if self.axis is not None:
            shape[self.axis] = -1
        return np.reshape(self.scales, shape), np.reshape(self.zero_points, shape)

    def spread(self, shape: tuple[int, ...]) -> tuple[NDArray[Any], NDArray[Any]]:
        """`along`, for blocks too."""
        if not self.block or self.axis is None:
            return self.along(len(shape))
        axis, places = self.axis, np.arange(shape[self.axis]) // self.block
        blocks = (*shape[:axis], -(-shape[axis] // self.block), *shape[axis + 1 :])
        return np.reshape(self.scales, blocks).take(places, axis), np.reshape(self.zero_points, blocks).take(
            places, axis
        )

    def decode(self, raw: NDArray[Any]) -> NDArray[np.float64]:
        scale, zero = self.spread(raw.shape)
        real = np.asarray(np.subtract(raw, zero, dtype=np.float64))
        return np.multiply(real, scale, out=real)

    def encode(self, real: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
        """Quantise as the runtimes do, dividing in float32. NaN becomes the zero point."""
        scale, zero = self.spread(real.shape)
        with np.errstate(all="ignore"):
            steps = np.nan_to_num(real.astype(np.float32) / scale.astype(np.float32))
            if self.rounding is Rounding.MSLITE:
                raw = round_half_away(steps + zero.astype(np.float32)).astype(np.float64)
            elif self.rounding is Rounding.TFLITE:
                raw = round_half_away(steps) + zero
            else:
                raw = np.rint(steps) + zero
        bounds = np.iinfo(dtype)
        return np.asarray(np.clip(raw, bounds.min, bounds.max)).astype(dtype)
