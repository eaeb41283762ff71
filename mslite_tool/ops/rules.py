"""Pieces that many shape rules share."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, get_args

import numpy as np

from mslite_tool.graph import Array, Shape
from mslite_tool.ops.registry import Operand


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def require_choice(value: object, choices: Any, what: str) -> None:
    """`choices` is a Literal type."""
    require(value in get_args(choices), f"unknown {what} {value!r}")


def ints(values: Array) -> list[int]:
    return list(map(int, np.ravel(values).tolist()))


def axis_of(axis: int, ndim: int) -> int:
    require(-ndim <= axis < ndim, f"axis {axis} is out of range for rank {ndim}")
    return axis % ndim


def axes_of(axes: Iterable[int], ndim: int) -> tuple[int, ...]:
    return tuple(axis_of(int(axis), ndim) for axis in axes)


@lru_cache(maxsize=256)
def broadcast(*shapes: Shape) -> Shape:
    if len(set(shapes)) == 1:
        return shapes[0]
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise ValueError(f"shapes {' and '.join(str(list(s)) for s in shapes)} do not broadcast") from None


def require_fits(part: Operand | None, shape: Shape, what: str) -> None:
    """`part`, if given, must broadcast to `shape` without enlarging it."""
    if part is not None:
        require(broadcast(part.shape, shape) == shape, f"{what} {list(part.shape)} does not fit {list(shape)}")


def same_shape(x: Operand, *_: Operand | None, **__: object) -> Shape:
    return x.shape


def broadcast_shape(*operands: Operand, **_: object) -> Shape:
    return broadcast(*(x.shape for x in operands))
