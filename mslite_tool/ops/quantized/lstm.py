"""TFLite's integer LSTM: int8 weights and activations, with 16-bit gates and cell state."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from mslite_tool.graph import Array, Quant, Rounding, TensorType
from mslite_tool.ops.quantized.fixed_functions import inverse_sqrt, sigmoid16, tanh16
from mslite_tool.ops.quantized.fixed_point import multiply, quantize_multiplier, scaled, shift_right, wide
from mslite_tool.ops.quantized.operands import centred, dialect, quant_of, scale32_of
from mslite_tool.ops.recurrent.cells import time_steps
from mslite_tool.ops.recurrent.tflite import CELL, FORGET, INPUT, OUTPUT, LstmWeights
from mslite_tool.ops.registry import Operand, exact
from mslite_tool.ops.rules import require

_GATE_BITS = 3  # integer bits of what enters a gate's activation


def _int16(x: Array) -> Array:
    return np.clip(x, -32768, 32767)


def _product(x: Array, x_scale: np.float32, w: Operand, bias: Operand | None, y_scale: np.float32) -> Array:
    sums = wide(x.astype(np.float64) @ w.value.T) + (bias.value if bias else 0)
    return scaled(sums, scale32_of(w) * x_scale / y_scale)


def _normalized(x: Array, weights: Operand, bias: Operand) -> Array:
    """Layer normalisation, with ten extra bits. Its divisions truncate."""
    count, sums = x.shape[1], x.sum(1, keepdims=True)
    mean = np.sign(sums) * (np.abs(sums) * 1024 // count)
    variance = (np.square(x).sum(1, keepdims=True) * (2**20 // count) - mean * mean) >> 20
    variance = np.where(variance < 1, max(1, int(10000 * scale32_of(weights))), variance)
    standard = multiply(1024 * x - mean, *inverse_sqrt(variance))
    multiplier, exponent = quantize_multiplier(scale32_of(weights))
    return _int16(multiply(shift_right(standard * weights.value + bias.value, 10), multiplier, exponent + 12))


def _clipped(x: Array, bound: float, scale: np.float32) -> Array:
    most = int(np.minimum(np.float32(bound) / scale, 32768))
    return np.clip(x, -most, most) if most > 0 else x


@exact("tflite_lstm")
def _lstm(
    y: TensorType,
    x: Operand,
    *inputs: Any,
    cell_clip: float,
    projection_clip: float,
    backward: bool,
    gate_quants: tuple[Quant | None, ...],
    hidden_quant: Quant | None,
    **_: object,
) -> Any:
    if dialect(y, x) is not Rounding.TFLITE or hidden_quant is None:
        return NotImplemented
    weights = LstmWeights.of(inputs)
    h_scale, h_zero = scale32_of(weights.h), quant_of(weights.h).zero_point
    cell_power = round(math.log2(quant_of(weights.c).scale))
    require(-15 <= cell_power <= -9, f"the cell state's scale is 2**{cell_power}, outside 2**-15 to 2**-9")
    h, c = (wide(state.value).reshape(x.shape[1], -1) for state in (weights.h, weights.c))

    def gate(index: int, item: Array) -> Array:
        norm, bias, quant = weights.norms[index], weights.biases[index], gate_quants[index]
        scale = np.float32(quant.scale if norm and quant else 2.0 ** (_GATE_BITS - 15))
        total = _int16(_product(item, scale32_of(x), weights.input[index], None if norm else bias, scale))
        total = _int16(total + _product(h - h_zero, h_scale, weights.recurrent[index], None, scale))
        if peephole := weights.peepholes[index]:
            total = _int16(total + scaled(c * peephole.value, scale32_of(peephole) * 2.0**cell_power / scale))
        total = _normalized(total, norm, bias) if norm else total
        return (tanh16 if index == CELL else sigmoid16)(total, _GATE_BITS)

    result, items = np.zeros(y.shape, y.dtype), centred(x)
    for t in time_steps(len(items), backward):
        forget = gate(FORGET, items[t])
        admit = gate(INPUT, items[t]) if weights.input[INPUT] else 32767 - forget
        c = _int16(shift_right(forget * c, 15) + shift_right(admit * gate(CELL, items[t]), 30 + cell_power))
        c = _clipped(c, cell_clip, scale32_of(weights.c))
        hidden = scaled(gate(OUTPUT, items[t]) * tanh16(c, 15 + cell_power), np.float32(2.0**-30 / hidden_quant.scale))
        zero = -hidden_quant.zero_point if weights.projection else hidden_quant.zero_point  # as LiteRT has it
        h = np.clip(hidden + zero, -128, 127)
        if weights.projection:
            hidden, scale = h - zero, np.float32(hidden_quant.scale)
            h = np.clip(
                _product(hidden, scale, weights.projection, weights.projection_bias, h_scale) + h_zero, -128, 127
            )
            h = _clipped(h, projection_clip, scale32_of(y))
        result[t] = h
    return result, h.reshape(weights.h.shape), c.reshape(weights.c.shape)
