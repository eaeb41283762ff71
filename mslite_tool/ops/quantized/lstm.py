"""TFLite's integer LSTM: int8 weights and activations, with 16-bit gates and cell state."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mslite_tool.graph import Array, Quant, Rounding, TensorType
from mslite_tool.ops.quantized.fixed_functions import inverse_sqrt, sigmoid16, tanh16
from mslite_tool.ops.quantized.fixed_point import multiply, scaled, shift_right, wide
from mslite_tool.ops.quantized.operands import centred, dialect, quant_of, scale32_of
from mslite_tool.ops.recurrent.cells import time_steps
from mslite_tool.ops.recurrent.tflite import CELL, FORGET, INPUT, OUTPUT, LstmWeights
from mslite_tool.ops.registry import Operand, exact
from mslite_tool.ops.rules import require

_GATE_BITS = 3  # integer bits of what enters a gate's activation


@dataclass(frozen=True)
class Term:
    """Weights, and the real factor that scales their products."""

    weights: Operand
    factor: np.float32
    bias: Operand | None = None

    def of(self, x: Array) -> Array:
        sums = wide(x.astype(np.float64) @ self.weights.value.T)
        return scaled(sums + (self.bias.value if self.bias else 0), self.factor)


@dataclass(frozen=True)
class Gate:
    input: Term
    recurrent: Term
    peephole: Term | None
    norm: Term | None
    least_variance: int


@dataclass(frozen=True)
class IntegerLstm:
    """What the runtime works out beforehand. The generated C takes the same fields."""

    gates: tuple[Gate | None, ...]
    projection: Term | None
    hidden_factor: np.float32
    hidden_zero: int
    cell_power: int
    cell_clip: int  # 0 for none
    projection_clip: int


def integer_lstm(
    y: TensorType,
    x: TensorType,
    weights: LstmWeights[Any],
    *,
    cell_clip: float,
    projection_clip: float,
    gate_quants: tuple[Quant | None, ...],
    hidden_quant: Quant | None,
    **_: object,
) -> IntegerLstm | None:
    if dialect(y, x) is not Rounding.TFLITE or hidden_quant is None:
        return None
    h_scale, cell_power = scale32_of(weights.h), round(math.log2(quant_of(weights.c).scale))
    require(-15 <= cell_power <= -9, f"the cell state's scale is 2**{cell_power}, outside 2**-15 to 2**-9")

    def term(w: Operand, x_scale: np.float32, y_scale: np.float32, bias: Operand | None = None) -> Term:
        return Term(w, scale32_of(w) * x_scale / y_scale, bias)

    def gate(index: int) -> Gate:
        norm, bias, quant = weights.norms[index], weights.biases[index], gate_quants[index]
        scale, peephole = (
            np.float32(quant.scale if norm and quant else 2.0 ** (_GATE_BITS - 15)),
            weights.peepholes[index],
        )
        return Gate(
            term(weights.input[index], scale32_of(x), scale, None if norm else bias),
            term(weights.recurrent[index], h_scale, scale),
            peephole and term(peephole, np.float32(2.0**cell_power), scale),
            norm and Term(norm, scale32_of(norm) * 4096, bias),
            max(1, int(10000 * scale32_of(norm))) if norm else 0,
        )

    def steps(bound: float, of: TensorType) -> int:
        return int(np.minimum(np.float32(bound) / scale32_of(of), 32768))

    projection = weights.projection
    return IntegerLstm(
        tuple(weights.input[index] and gate(index) for index in range(4)),
        projection and term(projection, np.float32(hidden_quant.scale), h_scale, weights.projection_bias),
        np.float32(2.0**-30 / hidden_quant.scale),
        -hidden_quant.zero_point if projection else hidden_quant.zero_point,  # as LiteRT has it
        cell_power,
        steps(cell_clip, weights.c),
        steps(projection_clip, y),
    )


def _int16(x: Array) -> Array:
    return np.clip(x, -32768, 32767)


def _normalized(x: Array, norm: Term, least_variance: int) -> Array:
    """Layer normalisation, with ten extra bits. Its divisions truncate."""
    assert norm.bias
    count, sums = x.shape[1], x.sum(1, keepdims=True)
    mean = np.sign(sums) * (np.abs(sums) * 1024 // count)
    variance = (np.square(x).sum(1, keepdims=True) * (2**20 // count) - mean * mean) >> 20
    standard = multiply(1024 * x - mean, *inverse_sqrt(np.where(variance < 1, least_variance, variance)))
    return _int16(scaled(shift_right(standard * norm.weights.value + norm.bias.value, 10), norm.factor))


def _clipped(x: Array, most: int) -> Array:
    return np.clip(x, -most, most) if most > 0 else x


@exact("tflite_lstm")
def _lstm(y: TensorType, x: Operand, *inputs: Any, backward: bool, **attrs: Any) -> Any:
    weights = LstmWeights.of(inputs)
    if (rule := integer_lstm(y, x, weights, **attrs)) is None:
        return NotImplemented
    h_zero, power = quant_of(weights.h).zero_point, rule.cell_power
    h, c = (wide(state.value).reshape(x.shape[1], -1) for state in (weights.h, weights.c))

    def gate(index: int, item: Array) -> Array:
        own = rule.gates[index]
        assert own
        total = _int16(_int16(own.input.of(item)) + own.recurrent.of(h - h_zero))
        if own.peephole:
            total = _int16(total + scaled(c * own.peephole.weights.value, own.peephole.factor))
        total = _normalized(total, own.norm, own.least_variance) if own.norm else total
        return (tanh16 if index == CELL else sigmoid16)(total, _GATE_BITS)

    result, items = np.zeros(y.shape, y.dtype), centred(x)
    for t in time_steps(len(items), backward):
        forget = gate(FORGET, items[t])
        admit = gate(INPUT, items[t]) if rule.gates[INPUT] else 32767 - forget
        c = _int16(shift_right(forget * c, 15) + shift_right(admit * gate(CELL, items[t]), 30 + power))
        c = _clipped(c, rule.cell_clip)
        hidden = scaled(gate(OUTPUT, items[t]) * tanh16(c, 15 + power), rule.hidden_factor)
        h = np.clip(hidden + rule.hidden_zero, -128, 127)
        if rule.projection:
            h = _clipped(np.clip(rule.projection.of(h - rule.hidden_zero) + h_zero, -128, 127), rule.projection_clip)
        result[t] = h
    return result, h.reshape(weights.h.shape), c.reshape(weights.c.shape)
