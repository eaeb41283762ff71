"""Element-wise functions of one tensor."""

from __future__ import annotations

from typing import Any

import numpy as np

from mslite_tool.codegen.emitters.tables import every_value, look_up
from mslite_tool.codegen.program import Symbol, Variable
from mslite_tool.codegen.site import Site, emits, factor, is_8_bit, is_narrow, refuse_unless, require_real
from mslite_tool.graph import Node, Rounding, Tensor
from mslite_tool.ops import evaluate
from mslite_tool.ops.quantized.activations import clip_bounds
from mslite_tool.ops.quantized.operands import dialect, scale_of
from mslite_tool.ops.quantized.tables import curve_step, sigmoid_curve

_LIBM = {name: name for name in ("ceil", "cos", "erf", "exp", "floor", "log", "sin", "sqrt", "tanh")}
_LIBM |= {"abs": "fabs", "round": "rint"}
# The attributes that each C function takes.
_ACTIVATIONS: dict[str, tuple[str, ...]] = {
    "clip": ("low", "high"),
    "elu": ("alpha", "gamma"),
    "gelu": ("approximate",),
    "hard_sigmoid": ("alpha", "beta"),
    "hard_swish": ("alpha", "beta"),
    "leaky_relu": ("alpha",),
    **dict.fromkeys(("neg", "reciprocal", "rsqrt", "sigmoid", "silu", "softplus", "square"), ()),
}


@emits(*_LIBM, *_ACTIVATIONS, "convert", "rescale_part")
def function(site: Site, y: Variable, x: Variable, **attrs: Any) -> None:
    op, is_wide = site.node.op, dialect(y, x) is Rounding.TFLITE and np.int16 in (x.dtype, y.dtype)
    if is_wide and op in ("abs", "clip", "convert", "leaky_relu"):
        ratio, slope = scale_of(x) / scale_of(y), -1 if op == "abs" else attrs.get("alpha", 1)
        below, bounds = scale_of(x) * slope / scale_of(y), clip_bounds(y, **attrs if op == "clip" else {})
        site.call("rescale", x, y, factor(ratio), factor(below), *bounds, in_place=(x, y))
    elif is_wide and op in ("sigmoid", "tanh") and x.dtype == np.int16:
        curve = site.constant("sigmoid", sigmoid_curve(), np.int32)
        site.call("lookup.squash", x, y, curve, *curve_step(x), op == "tanh", in_place=(x, y))
    elif all(is_narrow(each) and (not each.quant or each.quant.axis is None) for each in (x, y)):
        tensors = {name: Tensor(name, each.dtype, quant=each.quant) for name, each in (("x", x), ("y", y))}
        results = evaluate(Node(op, ("x",), ("y",), attrs), [every_value(x)], tensors)[0]
        look_up(site, x, y, np.asarray(results))
    elif op == "convert" and x.dtype == np.float32 and is_narrow(y):
        site.call_real("quantize", x, y)
    elif op == "convert" and is_narrow(x) and y.dtype == np.float32:
        site.call_real("quantize.dequantize", x, y)
    elif op in _LIBM:
        site.call_real("activation.apply", x, y, Symbol(_LIBM[op]), in_place=(x, y))
    elif op in _ACTIVATIONS:
        site.call_real(f"activation.{op}", x, y, *(attrs[key] for key in _ACTIVATIONS[op]), in_place=(x, y))
    else:
        site.call_real("convert", x, y, in_place=(x, y))


@emits("cast")
def cast(site: Site, y: Variable, x: Variable, **_: object) -> None:
    if x.dtype == y.dtype or (is_8_bit(x) and is_8_bit(y)):
        site.share(x, y)
    else:
        refuse_unless(y.dtype == np.float32 and not y.quant, f"a cast to {y.dtype}")
        site.call("convert", site.raw(x) if x.quant else x, y)


@emits("round_to_half")
def round_to_half(site: Site, y: Variable, x: Variable) -> None:
    if x.dtype.kind != "f":
        site.share(x, y)
    else:
        require_real(x)
        site.call("convert.round_to_half", x, y, in_place=(x, y))
