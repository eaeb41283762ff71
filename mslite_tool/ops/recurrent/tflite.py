"""TFLite's recurrent layers in full. The common LSTM is `lstm`, which has fewer options."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeAlias, TypeVar

import numpy as np

from mslite_tool.graph import Array, Quant, Shape, TensorType
from mslite_tool.ops.dynamic_quantization import tflite_dynamic_quantize
from mslite_tool.ops.recurrent.cells import AXES, TERMS, cell_macs, cell_shapes, time_steps
from mslite_tool.ops.registry import Operand, op
from mslite_tool.ops.rules import require
from mslite_tool.ops.unary import sigmoid

Activation: TypeAlias = Literal["tanh"] | tuple[float, float]  # or the bounds of a clip
INPUT, FORGET, CELL, OUTPUT = range(4)
T = TypeVar("T")


@dataclass(frozen=True)
class LstmWeights(Generic[T]):
    """An LSTM's inputs after the first. Each tuple has an entry per gate.

    Without weights for the input gate, that gate is one minus the forget gate.
    """

    input: tuple[T, ...]
    recurrent: tuple[T, ...]
    peepholes: tuple[T | None, ...]
    biases: tuple[T, ...]
    projection: T
    projection_bias: T
    h: T
    c: T
    norms: tuple[T | None, ...]

    @classmethod
    def of(cls, inputs: Sequence[T]) -> LstmWeights[T]:
        v = tuple(inputs)
        return cls(
            v[:4], v[4:8], (v[8], v[9], None, v[10]), v[11:15], v[15], v[16], v[17], v[18], v[19:] or (None,) * 4
        )


def _activated(x: Array, activation: Activation) -> Array:
    return np.tanh(x) if activation == "tanh" else np.clip(x, *activation)


def _product(x: Array, w: Array, symmetric: bool | None) -> Array:
    """Unless `symmetric` is None, each row of `x` is first quantised as a hybrid layer does it."""
    return (x if symmetric is None else np.multiply(*tflite_dynamic_quantize(x, symmetric=symmetric))) @ w.T


def _require_shape(given: Operand | None, shape: Shape, optional: bool = False) -> None:
    if given is not None or not optional:
        require(given is not None and given.size == math.prod(shape), f"a parameter does not have shape {list(shape)}")
        require(given is None or given.shape[-1:] == shape[-1:], f"a parameter does not have shape {list(shape)}")


def _lstm_shape(x: Operand, *inputs: Operand | None, **_: object) -> list[Shape]:
    weights = LstmWeights.of(inputs)
    recurrent = weights.recurrent[FORGET]
    if x.ndim != 3 or recurrent is None or recurrent.ndim != 2:
        raise ValueError("it needs a sequence and matrices of weights")
    (count, batch, features), (cells, outputs) = x.shape, recurrent.shape
    for gate in range(FORGET if weights.input[INPUT] is None else INPUT, 4):
        _require_shape(weights.input[gate], (cells, features))
        _require_shape(weights.recurrent[gate], (cells, outputs))
        _require_shape(weights.biases[gate], (cells,))
        _require_shape(weights.peepholes[gate], (cells,), optional=True)
        _require_shape(weights.norms[gate], (cells,), optional=True)
    _require_shape(weights.projection, (outputs, cells), optional=outputs == cells)
    _require_shape(weights.projection_bias, (outputs,), optional=True)
    _require_shape(weights.h, (batch, outputs))
    _require_shape(weights.c, (batch, cells))
    return [(count, batch, outputs), *(state.shape for state in (weights.h, weights.c) if state)]


def _lstm_macs(y: TensorType, _x: Operand, *inputs: Operand | None, **_: object) -> int:
    weights = LstmWeights.of(inputs)
    return math.prod(y.shape[:2]) * sum(w.size for w in (*weights.input, *weights.recurrent, weights.projection) if w)


@op(shape=_lstm_shape, macs=_lstm_macs, axes=AXES)
def tflite_lstm(
    x: Array,
    *inputs: Any,
    activation: Activation = "tanh",
    cell_clip: float = math.inf,
    projection_clip: float = math.inf,
    backward: bool = False,
    symmetric: bool | None = None,
    gate_quants: tuple[Quant | None, ...] = (),
    hidden_quant: Quant | None = None,
) -> tuple[Array, Array, Array]:
    """Every step's output, then the last output and cell states.

    `x` is [time, batch, features]; see `LstmWeights`. The two quants are for the integer form.
    """
    weights = LstmWeights.of(inputs)
    h, c = weights.h.reshape(x.shape[1], -1), weights.c.reshape(x.shape[1], -1)
    y = np.zeros((len(x), *h.shape))

    def gate(index: int, item: Array) -> Array:
        total = _product(item, weights.input[index], symmetric) + _product(h, weights.recurrent[index], symmetric)
        if (peephole := weights.peepholes[index]) is not None:
            total += peephole * c
        if (norm := weights.norms[index]) is not None:
            total = norm * (total - total.mean(1, keepdims=True)) / np.sqrt(total.var(1, keepdims=True) + 1e-8)
        total += weights.biases[index]
        return _activated(total, activation) if index == CELL else sigmoid(total)

    for t in time_steps(len(x), backward):
        forget = gate(FORGET, x[t])
        admit = 1 - forget if weights.input[INPUT] is None else gate(INPUT, x[t])
        c = np.clip(forget * c + admit * gate(CELL, x[t]), -cell_clip, cell_clip)
        h = gate(OUTPUT, x[t]) * _activated(c, activation)
        if weights.projection is not None:
            bias = 0 if weights.projection_bias is None else weights.projection_bias
            h = np.clip(_product(h, weights.projection, symmetric) + bias, -projection_clip, projection_clip)
        y[t] = h
    return y, h.reshape(weights.h.shape), c.reshape(weights.c.shape)


def _rnn_shape(x: Operand, w: Operand, r: Operand, bias: Operand, h: Operand, **_: object) -> list[Shape]:
    return cell_shapes(1, (), x, w, r, bias, h)[:2]


@op(shape=_rnn_shape, macs=cell_macs, axes=AXES, terms=TERMS)
def tflite_rnn(
    x: Array,
    w: Array,
    r: Array,
    bias: Array,
    h: Array,
    *,
    activation: Activation = "tanh",
    backward: bool = False,
    symmetric: bool | None = None,
) -> tuple[Array, Array]:
    y = np.zeros((len(x), *h.shape))
    for t in time_steps(len(x), backward):
        h = y[t] = _activated(_product(x[t], w, symmetric) + _product(h, r, symmetric) + bias, activation)
    return y, h
