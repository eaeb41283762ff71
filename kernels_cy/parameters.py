"""Settings that several kernels take. The tuples of names follow the enums in simd/micro.h."""

from __future__ import annotations

import math
from typing import Any, Literal, NamedTuple, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

ACTIVATIONS = (
    *("clip", "leaky_relu", "elu", "hard_sigmoid", "hard_swish", "sigmoid", "silu", "tanh", "gelu", "gelu_tanh"),
    *("softplus", "erf", "exp", "log", "sin", "cos", "abs", "neg", "sign", "square", "sqrt", "rsqrt"),
    *("reciprocal", "floor", "ceil", "round", "power", "half_range", "round_to_half"),
)
ARITHMETIC = ("add", "sub", "mul", "div", "minimum", "maximum", "squared_difference", "prelu")
FOLDS = ("sum", "sum_squares", "max", "min", "prod")
TIES = ("away", "away_after_zero_point", "even")
REQUANTS = ("fixed_point", "fixed_point_up", "float64", "float32", "none")


class Activation(NamedTuple):
    """kind(x) * scale + shift, where `a` and `b` are the function's parameters. The default changes nothing."""

    kind: str = "clip"
    a: float = -math.inf
    b: float = math.inf
    scale: float = 1.0
    shift: float = 0.0


IDENTITY = Activation()


class Requant(NamedTuple):
    """From int32 sums to a stored type. The arrays have an entry per channel."""

    kind: Literal["fixed_point", "fixed_point_up", "float64", "float32", "none"]
    real: Array  # float64
    multiplier: Array  # int32; with `exponent`, `real` in fixed point
    exponent: Array
    zero_point: int
    low: int
    high: int


class Window(NamedTuple):
    """A 2-D window; each field is (vertical, horizontal). `pads` are those before the image."""

    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: tuple[int, ...]


class Excess(NamedTuple):
    """What was taken out of 8-bit weights so that no pair of their products saturates; see simd/micro.h."""

    starts: Array
    places: Array
    weights: Array
