"""Activations, on their own or fused into another primitive."""

from __future__ import annotations

from typing import Any

import numpy as np

from mslite_tool.errors import UnsupportedError
from mslite_tool.importers.builder import Input
from mslite_tool.importers.mslite.site import Site, translates
from mslite_tool.importers.site import FLOAT32, integers, real
from mslite_tool.importers.unknown import unknown_value

_PLAIN: dict[str, tuple[str, dict[str, float]]] = {
    "RELU": ("clip", {"low": 0.0}),
    "RELU1": ("clip", {"low": -1.0, "high": 1.0}),
    "RELU6": ("clip", {"low": 0.0, "high": 6.0}),
    "SIGMOID": ("sigmoid", {}),
    "TANH": ("tanh", {}),
    "SWISH": ("silu", {}),
    "HSWISH": ("hard_swish", {}),
    "HSIGMOID": ("hard_sigmoid", {}),  # the runtime ignores `alpha`
    "SOFTPLUS": ("softplus", {}),
    "SELU": ("elu", {"alpha": 1.6732632423543772, "gamma": 1.0507009873554805}),
    "ABS": ("abs", {}),
    "SIGN": ("sign", {}),
}


@translates("Activation")
def activation(
    site: Site,
    x: str,
    *,
    activation_type: str,
    alpha: float = 0.0,
    min_val: float = 0.0,
    max_val: float = 0.0,
    approximate: bool = False,
    beta: float = 0.0,
) -> str:
    # Only new converters write `beta`. With the usual hard sigmoid's numbers, it is the same whether or not it counts.
    if beta and not (
        activation_type in ("HSIGMOID", "HSWISH") and beta == 0.5 and np.float32(alpha) == np.float32(1 / 6)
    ):
        raise unknown_value("beta", beta)
    match activation_type:
        case plain if plain in _PLAIN:
            op, attrs = _PLAIN[plain]
            return site.result(op, x, **attrs)
        case "NO_ACTIVATION" | "LINEAR":
            return site.as_output(x)
        case "LEAKY_RELU":
            return site.result("leaky_relu", x, alpha=alpha)
        case "ELU":
            return site.result("elu", x, alpha=alpha)
        case "HARD_TANH":
            return site.result("clip", x, low=min_val, high=max_val)
        case "GELU":
            return site.result("gelu", x, approximate=approximate)
        case "FAST_GELU":
            return site.result("mul", x, site.emit("sigmoid", site.affine(x, 1.702)))
        case "SOFTSIGN":
            return site.result("div", x, site.affine(site.emit("abs", x), 1, 1))
        case "THRESHOLDRELU":
            return site.result("mul", x, site.emit("cast", site.emit("greater", x, real(alpha)), to=FLOAT32))
    raise UnsupportedError(f"unknown activation {activation_type}")


def fused(site: Site, op: str, /, *inputs: Input, **attrs: Any) -> str:
    """An op, followed by the primitive's own `activation_type` if it has one."""
    kind = site.options.get("activation_type", "NO_ACTIVATION")
    result = site.result(op, *inputs, **attrs)
    return result if kind == "NO_ACTIVATION" else activation(site, result, activation_type=kind)


@translates("LeakyRelu")
def leaky_relu(site: Site, x: str, *, negative_slope: float) -> str:
    return site.result("leaky_relu", x, alpha=negative_slope)


@translates("Elu")
def elu(site: Site, x: str, *, alpha: float) -> str:
    return site.result("elu", x, alpha=alpha)


@translates("PReLUFusion")
def prelu(site: Site, x: str, slope: str) -> str:
    """One slope, or one per channel. It keeps the source model's shape, such as [C, 1, 1]."""
    per_element = sum(extent != 1 for extent in site.dims(1)) > 1
    return site.result("prelu", x, slope if per_element else site.reshaped(slope, -1))


@translates("Clip")
def clip(site: Site, x: str, low: str | None = None, high: str | None = None, *, min: float, max: float) -> str:
    if low is None:
        return site.result("clip", x, low=min, high=max)
    return site.result("minimum", site.emit("maximum", x, low), high) if high else site.result("maximum", x, low)


@translates("GLU")
def glu(site: Site, x: str, *, axis: int) -> str:
    values, gates = site.emit_many("split", 2, x, integers(axis), count=2)
    return site.result("mul", values, site.emit("sigmoid", gates))


@translates("Softmax")
def softmax(site: Site, x: str, *, axis: tuple[int, ...]) -> str:
    if len(axis) > 1:
        raise UnsupportedError("a softmax over several axes")
    return site.result("softmax", x, axis=axis[0] if axis else -1)


@translates("LogSoftmax")
def log_softmax(site: Site, x: str, *, axis: int) -> str:
    return site.result("log_softmax", x, axis=axis)
