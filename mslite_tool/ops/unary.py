"""Element-wise functions of one tensor: maths, activations and changes of type."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mslite_tool.graph import Array, TensorType, Value
from mslite_tool.ops.registry import Operand, op
from mslite_tool.ops.rules import require, same_shape
from mslite_tool.ops.traits import Trait


def _register(traits: Trait = Trait.NONE, **functions: Callable[[Array], Array]) -> None:
    def reference(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
        return lambda x: function(x)

    for name, function in functions.items():
        op(name, shape=same_shape, traits=traits)(reference(function))


_register(abs=np.abs, neg=np.negative, square=np.square, sqrt=np.sqrt, exp=np.exp, expm1=np.expm1, log1p=np.log1p)
_register(tan=np.tan, asin=np.arcsin, acos=np.arccos, atan=np.arctan)
_register(sinh=np.sinh, cosh=np.cosh, asinh=np.arcsinh, acosh=np.arccosh, atanh=np.arctanh)
_register(bitwise_not=np.invert, logical_not=np.logical_not)
_register(Trait.APPROXIMATED, log=np.log)
_register(Trait.APPROXIMATED | Trait.ACTIVATION, tanh=np.tanh)
_register(Trait.APPROXIMATED | Trait.ESTIMATED, sin=np.sin, cos=np.cos)
_register(Trait.DECIDES, sign=np.sign, floor=np.floor, ceil=np.ceil, round=np.rint)


@op(shape=same_shape)
def reciprocal(x: Array) -> Array:
    return 1 / x


@op(shape=same_shape, traits=Trait.ESTIMATED)
def rsqrt(x: Array) -> Array:
    return 1 / np.sqrt(x)


@op(shape=same_shape, traits=Trait.APPROXIMATED)
def erf(x: Array) -> Array:
    return np.fromiter(map(math.erf, x.ravel().tolist()), np.float64, x.size).reshape(x.shape)


@op(shape=same_shape, traits=Trait.ACTIVATION)
def clip(x: Array, *, low: float = -math.inf, high: float = math.inf) -> Array:
    """ReLU and its bounded kin are clips."""
    x = x if low == -math.inf else np.where(x < low, np.asarray(low).astype(x.dtype), x)
    return x if high == math.inf else np.where(x > high, np.asarray(high).astype(x.dtype), x)


@op(shape=same_shape, traits=Trait.ACTIVATION)
def leaky_relu(x: Array, *, alpha: float) -> Array:
    return np.where(x < 0, alpha * x, x)


@op(shape=same_shape)
def thresholded_relu(x: Array, *, alpha: float) -> Array:
    return np.where(x <= alpha, 0, x)


@op(shape=same_shape, traits=Trait.ACTIVATION | Trait.APPROXIMATED)
def elu(x: Array, *, alpha: float = 1.0, gamma: float = 1.0) -> Array:
    """With `gamma`, SELU."""
    return gamma * np.where(x < 0, alpha * np.expm1(x), x)


@op(shape=same_shape, traits=Trait.ACTIVATION | Trait.APPROXIMATED)
def sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


@op(shape=same_shape, traits=Trait.ACTIVATION | Trait.APPROXIMATED)
def silu(x: Array) -> Array:
    return x * sigmoid(x)


@op(shape=same_shape, traits=Trait.APPROXIMATED)
def softplus(x: Array) -> Array:
    return np.logaddexp(x, 0)


@op(shape=same_shape, traits=Trait.ACTIVATION)
def hard_sigmoid(x: Array, *, alpha: float = 1 / 6, beta: float = 0.5) -> Array:
    return np.clip(alpha * x + beta, 0, 1)


@op(shape=same_shape, traits=Trait.ACTIVATION)
def hard_swish(x: Array, *, alpha: float = 1 / 6, beta: float = 0.5) -> Array:
    return x * hard_sigmoid(x, alpha=alpha, beta=beta)


@op(shape=same_shape, traits=Trait.ACTIVATION | Trait.APPROXIMATED)
def gelu(x: Array, *, approximate: bool = False) -> Array:
    if approximate:
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x / 2 * (1 + erf(x / math.sqrt(2)))


@op(shape=same_shape, raw=True)
def round_to_half(x: Value) -> Value:
    """The nearest float16, in the input's own type. Any other value passes unchanged."""
    return x.astype(np.float16).astype(x.dtype) if isinstance(x, np.ndarray) and x.dtype.kind == "f" else x


@op(shape=same_shape, raw=True)
def half_range(x: Array) -> Array:
    """`round_to_half` of the values that are too large or too small for a normal float16."""
    half = x.astype(np.float16)
    return np.where(np.isfinite(half) & (np.abs(x) >= np.finfo(np.float16).smallest_normal), x, half.astype(x.dtype))


@op(shape=same_shape, traits=Trait.CONVERTS)
def convert(x: Array) -> Array:
    """The same real values as the output stores them: quantise, dequantise or requantise."""
    return x


def _cast_type(x: Operand, *, to: np.dtype[Any]) -> TensorType:
    return TensorType(np.dtype(to), x.shape)


@op(shape=_cast_type, raw=True)
def cast(x: Array, *, to: np.dtype[Any]) -> Array:
    return x.astype(to, copy=False)


def _bitcast_type(x: TensorType, *, to: np.dtype[Any]) -> TensorType:
    old, new = x.dtype.itemsize, to.itemsize
    if old >= new:
        return TensorType(to, (*x.shape, old // new) if old > new else x.shape)
    require(x.shape[-1:] == (new // old,), f"the last axis of {list(x.shape)} does not fill one {to}")
    return TensorType(to, x.shape[:-1])


@op(shape=_bitcast_type, raw=True)
def bitcast(x: Array, *, to: np.dtype[Any]) -> Array:
    """A narrower type adds a last axis, and a wider one takes it away."""
    return x.ravel().view(to).reshape(_bitcast_type(Operand.holding(x), to=to).shape)
