"""What all recurrent cells share."""

from __future__ import annotations

import math
from collections.abc import Iterable

from mslite_tool.graph import Shape, TensorType
from mslite_tool.ops.registry import Operand
from mslite_tool.ops.rules import require

AXES = ("time", "batch", "feature")
TERMS = {"h": "first hidden state", "c": "first cell state", "biases": "bias", "reset_last": "linear_before_reset"}


def time_steps(count: int, backward: bool) -> Iterable[int]:
    return reversed(range(count)) if backward else range(count)


def cell_shapes(
    gates: int, biases: Shape, x: Operand, w: Operand, r: Operand, *optional: Operand | None
) -> list[Shape]:
    """The results of a cell with the inputs of `lstm`. `biases` are the bias's leading extents."""
    require(x.ndim == 3 and r.ndim == 2, f"input {list(x.shape)} is not [time, batch, features]")
    (steps, batch, features), hidden = x.shape, r.shape[1]
    rows, state = gates * hidden, (batch, hidden)
    expected = [(rows, features), (rows, hidden), (*biases, rows), state, state, (batch,), (3 * hidden,)]
    for given, shape in zip((w, r, *optional), expected, strict=False):
        if given is not None:
            require(given.shape == shape, f"a parameter has shape {list(given.shape)}, not {list(shape)}")
    return [(steps, *state), state, state]


def cell_macs(y: TensorType, _x: Operand, w: Operand, r: Operand, *_: object, **__: object) -> int:
    return math.prod(y.shape[:2]) * (w.size + r.size)
