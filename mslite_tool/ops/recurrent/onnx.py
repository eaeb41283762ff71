"""ONNX's recurrent cells with all their options. The usual LSTM has an op of its own."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from mslite_tool.graph import Array, Shape
from mslite_tool.ops import unary
from mslite_tool.ops.dynamic_quantization import onnx_dynamic_quantize
from mslite_tool.ops.recurrent.cells import AXES, TERMS, cell_macs, cell_shapes, time_steps
from mslite_tool.ops.registry import Operand, op
from mslite_tool.ops.runtime_scales import dequantize

Cell = Literal["rnn", "gru", "lstm"]
Activation: TypeAlias = tuple[str, tuple[float, ...]]  # a name, and its alpha and beta if it has them

_GATES = {"rnn": 1, "gru": 3, "lstm": 4}
_ACTIVATIONS: dict[str, Callable[..., Array]] = {
    "affine": lambda x, alpha, beta: alpha * x + beta,
    "elu": lambda x, alpha: unary.elu(x, alpha=alpha),
    "hardsigmoid": lambda x, alpha, beta: unary.hard_sigmoid(x, alpha=alpha, beta=beta),
    "leakyrelu": lambda x, alpha: unary.leaky_relu(x, alpha=alpha),
    "relu": lambda x: unary.clip(x, low=0),
    "scaledtanh": lambda x, alpha, beta: alpha * np.tanh(beta * x),
    "sigmoid": unary.sigmoid,
    "softplus": unary.softplus,
    "softsign": lambda x: x / (1 + np.abs(x)),
    "tanh": np.tanh,
    "thresholdedrelu": lambda x, alpha: unary.thresholded_relu(x, alpha=alpha),
}


def _shapes(x: Operand, w: Operand, r: Operand, *optional: Operand | None, cell: Cell, **_: object) -> list[Shape]:
    return cell_shapes(_GATES[cell], (2,), x, w, r, *optional)


@op(shape=_shapes, macs=cell_macs, axes=AXES, terms=TERMS)
def onnx_recurrent(
    x: Array,
    w: Array,
    r: Array,
    biases: Array | None = None,
    h: Array | None = None,
    c: Array | None = None,
    lengths: Array | None = None,
    peepholes: Array | None = None,
    *,
    cell: Cell,
    activations: tuple[Activation, ...],
    backward: bool = False,
    clip: float = math.inf,
    coupled: bool = False,
    reset_last: bool = False,
    quantized: bool = False,
) -> tuple[Array, Array, Array]:
    """Like `lstm`, with a row of `biases` for `w` and one for `r`. A GRU's gates are update, reset, hidden.

    clip: bounds what goes into each gate.
    coupled: an LSTM forgets as much as it takes in.
    reset_last: a GRU applies its reset gate after the product with `r`.
    quantized: both products see their input rounded to 8 bits.
    """
    steps, batch, hidden = *x.shape[:2], r.shape[1]
    h, c = (np.zeros((batch, hidden)) if state is None else state for state in (h, c))
    w_bias, r_bias = np.zeros((2, len(w))) if biases is None else biases
    peep_in, peep_out, peep_forget = (None,) * 3 if peepholes is None else peepholes.reshape(3, -1)

    def product(a: Array, weights: Array) -> Array:
        return (dequantize(*onnx_dynamic_quantize(a.astype(np.float32))) if quantized else a) @ weights.T

    def activate(index: int, value: Array, bound: float = clip) -> Array:
        name, parameters = activations[index]
        return _ACTIVATIONS[name](np.clip(value, -bound, bound), *parameters)

    def gate(value: Array, peephole: Array | None, state: Array) -> Array:
        return activate(0, value if peephole is None else value + peephole * state)

    def rnn(driven: Array, h: Array, c: Array) -> tuple[Array, Array]:
        return activate(0, driven + product(h, r) + r_bias), c

    def gru(driven: Array, h: Array, c: Array) -> tuple[Array, Array]:
        gates, new = slice(2 * hidden), slice(2 * hidden, None)
        update, reset = np.split(activate(0, driven[:, gates] + product(h, r[gates]) + r_bias[gates]), 2, axis=1)
        recalled = product(h if reset_last else reset * h, r[new]) + r_bias[new]
        candidate = activate(1, driven[:, new] + (reset * recalled if reset_last else recalled))
        return (1 - update) * candidate + update * h, c

    def lstm(driven: Array, h: Array, c: Array) -> tuple[Array, Array]:
        i, o, f, g = np.split(driven + product(h, r) + r_bias, 4, axis=1)
        taken = gate(i, peep_in, c)
        c = (1 - taken if coupled else gate(f, peep_forget, c)) * c + taken * activate(1, g)
        return gate(o, peep_out, c) * activate(2, c, math.inf), c

    step = {"rnn": rnn, "gru": gru, "lstm": lstm}[cell]
    y, driven = np.zeros((steps, batch, hidden)), product(x, w) + w_bias
    for t in time_steps(steps, backward):
        new_h, new_c = step(driven[t], h, c)
        live = True if lengths is None else (t < lengths)[:, None]
        h, c, y[t] = np.where(live, new_h, h), np.where(live, new_c, c), np.where(live, new_h, 0)
    return y, h, c
