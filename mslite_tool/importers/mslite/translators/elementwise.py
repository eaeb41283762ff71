"""Element-wise maths, and changes of type."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np

from mslite_tool.errors import UnsupportedError
from mslite_tool.importers.mslite.schema import dtype_of
from mslite_tool.importers.mslite.site import Site, translates
from mslite_tool.importers.mslite.translators.activations import fused
from mslite_tool.importers.site import INT32, real

_UNARY = {
    "Abs": "abs", "Ceil": "ceil", "Cos": "cos", "Erf": "erf", "Floor": "floor", "Log": "log",
    "LogicalNot": "logical_not", "Neg": "neg", "Reciprocal": "reciprocal", "Round": "round", "Rsqrt": "rsqrt",
    "Sin": "sin", "Sqrt": "sqrt", "Square": "square",
}  # fmt: skip
_BINARY = {
    "AddFusion": "add", "BiasAdd": "add", "SubFusion": "sub", "MulFusion": "mul", "DivFusion": "div", "RealDiv": "div",
    "FloorDiv": "floor_div", "FloorMod": "floor_mod", "Mod": "trunc_mod", "Maximum": "maximum", "Minimum": "minimum",
    "SquaredDifference": "squared_difference", "Equal": "equal", "NotEqual": "not_equal", "Less": "less",
    "LessEqual": "less_equal", "Greater": "greater", "GreaterEqual": "greater_equal", "LogicalAnd": "logical_and",
    "LogicalOr": "logical_or",
}  # fmt: skip
_ELTWISE = {"SUM": "add", "PROD": "mul", "MAXIMUM": "maximum"}


@translates(*_UNARY)
def unary(site: Site, x: str) -> str:
    return site.result(_UNARY[site.type], x)


@translates(*_BINARY)
def binary(site: Site, a: str, b: str) -> str:
    return fused(site, _BINARY[site.type], a, b)


@translates("AddN", "Eltwise")
def combine(site: Site, first: str, *others: str, mode: str = "SUM") -> str:
    if not others:
        return site.as_output(first)
    partial = reduce(lambda a, b: site.emit(_ELTWISE[mode], a, b), others[:-1], first)
    return site.result(_ELTWISE[mode], partial, others[-1])


@translates("PowFusion")
def power(site: Site, x: str, exponent: str, *, scale: float, shift: float) -> str:
    return site.result("pow", site.affine(x, scale, shift), exponent)


@translates("ExpFusion")
def exp(site: Site, x: str, *, base: float, scale: float, shift: float) -> str:
    """A base of -1 stands for e."""
    log_base = 1.0 if base == -1 else math.log(base)
    return site.result("exp", site.affine(x, scale * log_base, shift * log_base))


@translates("Log1p")
def log1p(site: Site, x: str) -> str:
    return site.result("log", site.affine(x, 1, 1))


@translates("IsFinite")
def is_finite(site: Site, x: str) -> str:
    return site.emit("less", site.emit("abs", x), real(np.inf))


@translates("ScaleFusion")
def scale(site: Site, x: str, factor: str, offset: str | None = None, *, axis: int) -> str:
    """The axes of `factor` and `offset` line up with those of `x` from `axis` on."""
    end = axis + (len(site.dims(1)) or 1)
    if not axis < 0 <= end and end != len(site.dims(0)):
        spare = site.emit("clip", site.shape_of(x, end), low=1, high=1)
        shape = site.emit("concat", site.shape_of(factor), spare, axis=0)
        factor, offset = site.emit("reshape", factor, shape), offset and site.emit("reshape", offset, shape)
    return fused(site, "add", site.emit("mul", x, factor), offset) if offset else fused(site, "mul", x, factor)


@translates("Where", "Select")
def where(site: Site, condition: str, a: str | None = None, b: str | None = None) -> str:
    """With the condition alone, the coordinates of its true elements."""
    if a is None or b is None:
        return site.emit("nonzero", condition, dtype=INT32)
    return site.result("where", condition, site.as_output(a), site.as_output(b))


@translates("Cast")
def cast(site: Site, x: str, type_id: str | None = None) -> str:
    """The output's own type wins: the converter narrows 64-bit tensors, and may leave `type_id` as it was."""
    dtype = site.outputs[0].dtype
    if dtype is None and type_id:
        dtype = dtype_of(int(site.value(type_id, "type").item()))
    if dtype is None:
        raise UnsupportedError("it casts to no known type")
    return site.emit("cast", x, to=dtype)


@translates("QuantDTypeCast")
def requantize(site: Site, x: str) -> str:
    return site.result("convert", x)


@translates("DynamicQuant")
def dynamic_quant(
    site: Site,
    x: str,
    *,
    symmetric: bool,
    activation_channel: bool,
    prefer_axis: int,
    prefer_axes: tuple[int, ...],
    transpose: bool,
) -> list[str]:
    if transpose:
        raise UnsupportedError("dynamic quantisation that also transposes")
    kept = (prefer_axes or (prefer_axis,)) if activation_channel else ()
    return site.emit_many("mslite_dynamic_quantize", 3, x, symmetric=symmetric, kept_axes=kept)
