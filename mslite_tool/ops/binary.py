"""Element-wise functions of several tensors, which broadcast against each other."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from mslite_tool.graph import Array, Shape, TensorType
from mslite_tool.ops.registry import Operand, op
from mslite_tool.ops.rules import broadcast_shape, require
from mslite_tool.ops.traits import Role, Trait


def _truth(a: Operand, b: Operand) -> TensorType:
    return TensorType(np.dtype(bool), broadcast_shape(a, b))


def _arithmetic(a: Operand, b: Operand) -> Shape:
    """The result is stored as `a` is."""
    require(a.dtype.kind != "b" or b.dtype.kind == "b", f"it cannot combine bool with {b.dtype}")
    return broadcast_shape(a, b)


def _register(rule: Callable[..., object], traits: Trait = Trait.NONE, **functions: np.ufunc) -> None:
    def reference(function: np.ufunc) -> Callable[[Array, Array], Array]:
        return lambda a, b: function(a, b)

    for name, function in functions.items():
        op(name, shape=rule, traits=traits)(reference(function))


_register(_arithmetic, Trait.ARITHMETIC | Trait.HOSTS, add=np.add, sub=np.subtract, mul=np.multiply)
_register(_arithmetic, Trait.HOSTS, minimum=np.minimum, maximum=np.maximum)
_register(_arithmetic, bitwise_and=np.bitwise_and, bitwise_or=np.bitwise_or, bitwise_xor=np.bitwise_xor)
_register(_arithmetic, atan2=np.arctan2, floor_mod=np.mod, trunc_mod=np.fmod)  # the divisor's sign; the dividend's
_register(_truth, Trait.DECIDES, equal=np.equal, less=np.less, greater=np.greater)
_register(_truth, Trait.DECIDES, not_equal=np.not_equal, less_equal=np.less_equal, greater_equal=np.greater_equal)
_register(_truth, logical_and=np.logical_and, logical_or=np.logical_or, logical_xor=np.logical_xor)


@op(shape=_arithmetic, traits=Trait.ARITHMETIC | Trait.HOSTS)
def div(a: Array, b: Array) -> Array:
    """Integers truncate toward zero, and give 0 when divided by 0."""
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


@op(shape=_arithmetic)
def floor_div(a: Array, b: Array) -> Array:
    return np.floor(a / b) if a.dtype.kind == "f" else a // b


@op("pow", shape=_arithmetic, roles=(Role.DATA, Role.GEOMETRY))
def power(a: Array, b: Array) -> Array:
    if a.dtype.kind == "f" or b.dtype.kind == "f":
        return np.float_power(a, b)  # `power` swaps in a square root, which differs at -Inf
    # A negative power truncates to 0, except for the bases 1 and -1.
    return np.where(b < 0, np.where(np.abs(a) == 1, a ** (b % 2), 0), a ** np.maximum(b, 0))


@op(shape=_arithmetic, traits=Trait.HOSTS)
def squared_difference(a: Array, b: Array) -> Array:
    return np.square(a - b)


@op(shape=_arithmetic, traits=Trait.HOSTS)
def prelu(x: Array, slope: Array) -> Array:
    return np.where(x < 0, slope * x, x)


def _where_type(condition: Operand, a: Operand, b: Operand) -> TensorType:
    return TensorType(a.dtype, broadcast_shape(condition, a, b))


@op(shape=_where_type, raw=True)
def where(condition: Array, a: Array, b: Array) -> Array:
    return np.where(condition, a, b.astype(a.dtype, copy=False))


@op(shape=broadcast_shape, raw=True)
def right_shift(x: Array, bits: Array) -> Array:
    """Keeps the sign. The count is clamped to the width of the type."""
    return x >> np.clip(bits, 0, 8 * x.dtype.itemsize - 1)
