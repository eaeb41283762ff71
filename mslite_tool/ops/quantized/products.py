"""Convolutions and matrix products: an integer accumulator, scaled to the output."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np

from mslite_tool.graph import Array, Kernels, Quant, Rounding, TensorType
from mslite_tool.graph.quant import round_half_away
from mslite_tool.ops.convolution import conv, conv_transpose
from mslite_tool.ops.matmul import dense, matmul
from mslite_tool.ops.quantized.fixed_point import scaled, scaled_up, scaled_wide
from mslite_tool.ops.quantized.operands import centred, quant_of, stored
from mslite_tool.ops.quantized.saturation import SATURATING, lost_sums
from mslite_tool.ops.registry import Operand, exact

Requantisation: TypeAlias = Literal["fixed_point", "fixed_point_up", "wide", "float64", "float32"]

_SCALINGS: dict[Requantisation, Callable[[Array, Array], Array]] = {
    "fixed_point": scaled,
    "fixed_point_up": scaled_up,
    "wide": scaled_wide,
    "float64": lambda sums, real: round_half_away(sums * real),
    "float32": lambda sums, real: np.rint(sums.astype(np.float32) * real.astype(np.float32)),
}
_OF_KERNELS: dict[Kernels, Requantisation] = {
    Kernels.XNNPACK: "float32",
    Kernels.RUY: "fixed_point_up",
    Kernels.MICRO: "fixed_point",
    Kernels.SINGLE_ROUNDING: "float64",  # but for exact ties below zero, which it rounds upward
}


def output_multipliers(x_quant: Quant, w_quant: Quant, y_quant: Quant) -> Array:
    """x_scale * w_scale / y_scale for each weight scale, in the precision that the dialect uses."""
    product = x_quant.scale * np.array(w_quant.scales)
    in_float32 = y_quant.rounding is Rounding.ONNX or y_quant.kernels is Kernels.XNNPACK
    if y_quant.rounding is Rounding.TFLITE and not in_float32:
        return product / y_quant.scale
    quotient = product.astype(np.float32).astype(np.float64) / y_quant.scale
    return quotient.astype(np.float32).astype(np.float64) if in_float32 else quotient


def is_integer_product(y: TensorType, x: TensorType, w: TensorType, bias: TensorType | None) -> bool:
    """Whether a layer runs on integers throughout. Its bias is then in units of the accumulator."""
    per_tensor = all(t.quant and t.quant.axis is None for t in (x, y))
    return per_tensor and w.quant is not None and (bias is None or bias.dtype.kind == "i")


def requantisation(op: str, y: TensorType, w: TensorType, bias: TensorType | None = None) -> Requantisation:
    """How the product `op` scales its sums. The reference, the kernels and the generated C all follow this."""
    quant = quant_of(y)
    if quant.rounding is Rounding.ONNX:
        return "float32"
    if y.dtype.itemsize == 1 and quant.kernels is not Kernels.OWN:
        is_depthwise = op == "conv" and w.shape[1] == 1  # LiteRT does not hand those to ruy
        return "fixed_point" if is_depthwise and quant.kernels is Kernels.RUY else _OF_KERNELS[quant.kernels]
    if quant.rounding is Rounding.TFLITE and op == "dense":
        return "float64"
    return "wide" if y.dtype == np.int16 and (bias is None or bias.dtype == np.int64) else "fixed_point"


def _requantize(op: str, sums: Array, multipliers: Array, y: TensorType, w: Operand, bias: Operand | None) -> Array:
    if quant_of(y).rounding is Rounding.ONNX and y.dtype.itemsize == 4 and (multipliers == 1).all():
        return sums.astype(np.int64).astype(y.dtype)  # ConvInteger and MatMulInteger
    return stored(_SCALINGS[requantisation(op, y, w, bias)](sums, multipliers), y)


def _sums(reference: Callable[..., Array], x: Operand, w: Operand, *rest: Operand | None, **attrs: Any) -> Array:
    """In float64, which holds these integers exactly and lets BLAS do the work."""
    factors = (centred(each).astype(np.float64) for each in (x, w))
    sums = reference(*factors, *(each.value if each else None for each in rest), **attrs)
    return sums + lost_sums(reference.__name__, x, w, **attrs) if quant_of(w).kernels in SATURATING else sums


def _multipliers(y: TensorType, x: Operand, w: Operand) -> Array:
    return output_multipliers(quant_of(x), quant_of(w), quant_of(y))


def _convolution(reference: Callable[..., Array], channel_axis: int) -> Callable[..., Any]:
    def arithmetic(
        y: TensorType, x: Operand, w: Operand, bias: Operand | None = None, *rest: Operand | None, **attrs: Any
    ) -> Any:
        if not is_integer_product(y, x, w, bias):
            return NotImplemented
        multipliers = _multipliers(y, x, w)
        channels = y.shape[-1 if attrs["channels_last"] else 1]
        if (axis := quant_of(w).axis) is not None and (axis % w.ndim, len(multipliers)) != (channel_axis, channels):
            return NotImplemented
        if not attrs["channels_last"]:
            multipliers = multipliers.reshape(-1, *[1] * (y.ndim - 2))
        return _requantize(reference.__name__, _sums(reference, x, w, bias, *rest, **attrs), multipliers, y, w, bias)

    return arithmetic


exact("conv")(_convolution(conv, channel_axis=0))
exact("conv_transpose")(_convolution(conv_transpose, channel_axis=1))


@exact("dense")
def _dense(y: TensorType, x: Operand, w: Operand, bias: Operand | None = None, **attrs: Any) -> Any:
    if not is_integer_product(y, x, w, bias) or quant_of(w).axis not in (None, 0):
        return NotImplemented
    return _requantize("dense", _sums(dense, x, w, bias, **attrs), _multipliers(y, x, w), y, w, bias)


@exact("matmul")
def _matmul(y: TensorType, a: Operand, b: Operand, bias: Operand | None = None, **attrs: Any) -> Any:
    if not is_integer_product(y, a, b, bias):
        return NotImplemented
    if (axis := quant_of(b).axis) is not None and (b.ndim < 2 or axis % b.ndim != b.ndim - 1 - attrs["transpose_b"]):
        return NotImplemented
    return _requantize("matmul", _sums(matmul, a, b, bias, **attrs), _multipliers(y, a, b), y, b, bias).reshape(y.shape)
