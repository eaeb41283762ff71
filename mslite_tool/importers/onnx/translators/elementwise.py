"""Arithmetic, logic, activations and casts."""

from __future__ import annotations

import functools
import math
from typing import Any, Literal

import numpy as np

from mslite_tool.importers.onnx.site import Site
from mslite_tool.importers.onnx.table import MICROSOFT, Unusual, translates
from mslite_tool.importers.onnx.values import dtype_of
from mslite_tool.importers.site import real

_RENAMED = {
    "Abs": "abs",
    "Acos": "acos",
    "Acosh": "acosh",
    "Add": "add",
    "And": "logical_and",
    "Asin": "asin",
    "Asinh": "asinh",
    "Atan": "atan",
    "Atanh": "atanh",
    "BitwiseAnd": "bitwise_and",
    "BitwiseNot": "bitwise_not",
    "BitwiseOr": "bitwise_or",
    "BitwiseXor": "bitwise_xor",
    "Ceil": "ceil",
    "Cos": "cos",
    "Cosh": "cosh",
    "Div": "div",
    "Equal": "equal",
    "Erf": "erf",
    "Exp": "exp",
    "Expm1": "expm1",
    "Floor": "floor",
    "Greater": "greater",
    "GreaterOrEqual": "greater_equal",
    "HardSwish": "hard_swish",
    "Less": "less",
    "LessOrEqual": "less_equal",
    "Log": "log",
    "Log1p": "log1p",
    "Mul": "mul",
    "Neg": "neg",
    "Not": "logical_not",
    "Or": "logical_or",
    "PRelu": "prelu",
    "Pow": "pow",
    "Reciprocal": "reciprocal",
    "Round": "round",
    "Sigmoid": "sigmoid",
    "Sign": "sign",
    "Sin": "sin",
    "Sinh": "sinh",
    "Softplus": "softplus",
    "Sqrt": "sqrt",
    "Sub": "sub",
    "Tan": "tan",
    "Tanh": "tanh",
    "Where": "where",
    "Xor": "logical_xor",
}
_VARIADIC = {"Sum": "add", "Mean": "add", "Max": "maximum", "Min": "minimum"}


@translates(*_RENAMED)
def renamed(site: Site, *inputs: str) -> str:
    return site.emit(_RENAMED[site.type], *inputs)


@translates(*_VARIADIC)
def variadic(site: Site, *inputs: str) -> str:
    total = functools.reduce(functools.partial(site.emit, _VARIADIC[site.type]), inputs)
    return site.emit("div", total, real(len(inputs))) if site.type == "Mean" else total


@translates("Mod")
def mod(site: Site, a: str, b: str, *, fmod: bool = False) -> str:
    return site.emit("trunc_mod" if fmod else "floor_mod", a, b)


@translates("IsNaN")
def is_nan(site: Site, x: str) -> str:
    return site.emit("not_equal", x, x)


@translates("IsInf")
def is_inf(site: Site, x: str, *, detect_negative: bool = True, detect_positive: bool = True) -> str:
    if detect_negative and detect_positive:
        return site.emit("equal", site.emit("abs", x), real(math.inf))
    return site.emit("equal", x, real(-math.inf if detect_negative else math.inf if detect_positive else math.nan))


@translates("Relu")
def relu(site: Site, x: str) -> str:
    return site.emit("clip", x, low=0.0)


@translates("Clip")
def clip(
    site: Site,
    x: str,
    low: str | None = None,
    high: str | None = None,
    *,
    min: float = -math.inf,
    max: float = math.inf,
) -> str:
    bounds = [site.value(name) if name else np.array(default) for name, default in ((low, min), (high, max))]
    if bounds[0] is not None and bounds[1] is not None:
        return site.emit("clip", x, low=bounds[0].item(), high=bounds[1].item())
    x = site.emit("maximum", x, low) if low else x
    return site.emit("minimum", x, high) if high else x


@translates("LeakyRelu")
def leaky_relu(site: Site, x: str, *, alpha: float = 0.01) -> str:
    return site.emit("leaky_relu", x, alpha=alpha)


@translates("Elu")
def elu(site: Site, x: str, *, alpha: float = 1.0) -> str:
    return site.emit("elu", x, alpha=alpha)


@translates("Selu")
def selu(site: Site, x: str, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323) -> str:
    return site.emit("elu", x, alpha=alpha, gamma=gamma)


@translates("Celu")
def celu(site: Site, x: str, *, alpha: float = 1.0) -> str:
    if alpha <= 0:
        raise Unusual
    return site.emit("elu", x if alpha == 1 else site.emit("div", x, real(alpha)), gamma=alpha)


@translates("HardSigmoid")
def hard_sigmoid(site: Site, x: str, *, alpha: float = 0.2, beta: float = 0.5) -> str:
    return site.emit("hard_sigmoid", x, alpha=alpha, beta=beta)


@translates("Gelu")
def gelu(site: Site, x: str, *, approximate: Literal["none", "tanh"] = "none") -> str:
    return site.emit("gelu", x, approximate=approximate == "tanh")


@translates("Gelu", "BiasGelu", "FastGelu", domain=MICROSOFT)
def biased_gelu(site: Site, x: str, bias: str | None = None) -> str:
    return site.emit("gelu", site.emit("add", x, bias) if bias else x, approximate=site.type == "FastGelu")


@translates("QuickGelu", domain=MICROSOFT)
def quick_gelu(site: Site, x: str, *, alpha: float = 1.702) -> str:
    return swish(site, x, alpha=alpha)


@translates("Swish")
def swish(site: Site, x: str, *, alpha: float = 1.0) -> str:
    return site.emit("silu", x) if alpha == 1 else site.emit("mul", x, site.emit("sigmoid", site.affine(x, alpha)))


@translates("Mish")
def mish(site: Site, x: str) -> str:
    return site.emit("mul", x, site.emit("tanh", site.emit("softplus", x)))


@translates("Softsign")
def softsign(site: Site, x: str) -> str:
    return site.emit("div", x, site.emit("add", site.emit("abs", x), real(1)))


@translates("ThresholdedRelu")
def thresholded_relu(site: Site, x: str, *, alpha: float = 1.0) -> str:
    return site.emit("thresholded_relu", x, alpha=alpha)


@translates("Dropout", as_stored=True)
def dropout(
    site: Site,
    x: str,
    _ratio: str | None = None,
    training: str | None = None,
    *,
    ratio: float = 0.5,
    seed: int = 0,
    is_test: bool = False,
) -> list[str]:
    if training and ((mode := site.value(training)) is None or mode.any()):
        raise Unusual
    if not site.wants(1):
        return [x]
    return [x, site.emit("fill", site.shape_of(x), np.ones((), bool if site.opset >= 10 else site.dtype(x)))]


def _cast(site: Site, x: str, target: np.dtype[Any] | None) -> str:
    """Strings, and floats under 16 bits, have conversion rules of their own."""
    source = site.dtype(x)
    if target is None or np.dtype(object) in (target, source) or (target.itemsize == 1 and target.kind not in "biu"):
        raise Unusual
    return site.cast(x, target)


@translates("Cast", as_stored=True)
def cast(
    site: Site, x: str, *, to: int, saturate: bool = True, round_mode: Literal["up", "down", "nearest"] = "up"
) -> str:
    return _cast(site, x, dtype_of(to))


@translates("CastLike", as_stored=True)
def cast_like(
    site: Site, x: str, like: str, *, saturate: bool = True, round_mode: Literal["up", "down", "nearest"] = "up"
) -> str:
    return _cast(site, x, site.dtype(like))
