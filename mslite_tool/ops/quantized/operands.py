"""Reading quantised operands, and storing integer results."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from mslite_tool.graph import Array, Quant, Rounding, TensorType
from mslite_tool.ops.quantized.fixed_point import saturate, wide
from mslite_tool.ops.registry import Operand

WHOLE = Quant.of(1, 0, Rounding.ONNX)  # the label of integers that stand for themselves


def dialect(*types: TensorType) -> Rounding | None:
    """Whose arithmetic applies, if all of `types` are 8- or 16-bit tensors with one scale each."""
    if all(t.quant and t.quant.axis is None and t.dtype.kind in "iu" and t.dtype.itemsize <= 2 for t in types):
        return quant_of(types[0]).rounding
    return None


def is_fixed_point(*types: TensorType) -> bool:
    """For the ops in which MindSpore Lite follows TFLite."""
    return dialect(*types) in (Rounding.TFLITE, Rounding.MSLITE)


def quant_of(x: TensorType) -> Quant:
    if x.quant is None:
        raise ValueError(f"a {x.dtype} tensor has no quantisation parameters")
    return x.quant


def scale_of(x: TensorType) -> np.float64:
    return np.float64(quant_of(x).scale)


def scale32_of(x: TensorType) -> np.float32:
    """For the factors that a runtime works out in single precision."""
    return np.float32(quant_of(x).scale)


def centred(x: Operand) -> Array:
    """The raw values less their zero point."""
    return wide(x.value) - quant_of(x).along(x.ndim)[1]


def stored(steps: ArrayLike, y: TensorType) -> Array:
    """Whole `steps` from the zero point, as `y` stores them."""
    return saturate(np.asarray(steps) + np.int64(quant_of(y).zero_point), y.dtype)
