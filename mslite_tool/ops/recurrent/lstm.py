"""Long short-term memory over a whole sequence, in one direction."""

from __future__ import annotations

import math

import numpy as np

from mslite_tool.graph import Array, Shape
from mslite_tool.ops.recurrent.cells import AXES, TERMS, cell_macs, cell_shapes, time_steps
from mslite_tool.ops.registry import Operand, op
from mslite_tool.ops.unary import sigmoid


def _lstm_shapes(x: Operand, w: Operand, r: Operand, *optional: Operand | None, **_: object) -> list[Shape]:
    return cell_shapes(4, (), x, w, r, *optional)


@op(shape=_lstm_shapes, macs=cell_macs, axes=AXES, terms=TERMS)
def lstm(
    x: Array,
    w: Array,
    r: Array,
    bias: Array | None = None,
    h: Array | None = None,
    c: Array | None = None,
    lengths: Array | None = None,
    peepholes: Array | None = None,
    *,
    backward: bool = False,
    cell_clip: float = math.inf,
) -> tuple[Array, Array, Array]:
    """Every step's hidden state, then the last hidden and cell states.

    `x` is [time, batch, features]. Gates are stacked as input, output, forget, cell.
    """
    steps, batch, hidden = *x.shape[:2], r.shape[1]
    h = np.zeros((batch, hidden)) if h is None else h
    c = np.zeros((batch, hidden)) if c is None else c
    y = np.zeros((steps, batch, hidden))
    driven = x @ w.T + (0 if bias is None else bias)

    def gate(value: Array, index: int, cell: Array) -> Array:
        return sigmoid(value if peepholes is None else value + peepholes.reshape(3, -1)[index] * cell)

    for t in time_steps(steps, backward):
        i, o, f, g = np.split(driven[t] + h @ r.T, 4, axis=1)
        new_c = np.clip(gate(f, 2, c) * c + gate(i, 0, c) * np.tanh(g), -cell_clip, cell_clip)
        new_h = gate(o, 1, new_c) * np.tanh(new_c)
        live = True if lengths is None else (t < lengths)[:, None]
        h, c, y[t] = np.where(live, new_h, h), np.where(live, new_c, c), np.where(live, new_h, 0)
    return y, h, c
