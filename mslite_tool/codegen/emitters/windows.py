"""Pooling and reductions."""

from __future__ import annotations

from typing import Any

import numpy as np

from mslite_tool.codegen.emitters.tables import every_value, look_up
from mslite_tool.codegen.program import Pointer, Symbol, Variable
from mslite_tool.codegen.site import Site, emits, factor, refuse_unless, require_real, walk
from mslite_tool.graph import Rounding, Shape
from mslite_tool.ops.quantized.operands import dialect, quant_of
from mslite_tool.ops.quantized.windows import MeanRule, after_pooling, is_global, mean_rules, product_share
from mslite_tool.ops.reduction import reduced_axes
from mslite_tool.ops.window import Window, sliding, split_image


def window_struct(window: Window, channels_last: bool) -> Pointer:
    refuse_unless(len(window.image) <= 2, f"{len(window.image)}-D images")

    def pair(values: Shape, flat: int) -> Shape:
        return values if len(values) == 2 else (flat, *values)

    before, after = zip(*window.pads, strict=True)
    fields = {key: pair(getattr(window, key), 1) for key in ("kernel", "strides", "dilations")}
    fields |= {"pads_before": pair(before, 0), "pads_after": pair(after, 0)}
    return Pointer("Window", {**fields, "channels_last": channels_last})


@emits("pool")
def pool(
    site: Site,
    y: Variable,
    x: Variable,
    *,
    kind: str,
    kernel: Shape,
    count_pads: bool,
    channels_last: bool,
    **attrs: Any,
) -> None:
    image = split_image(x.shape, channels_last)[1]
    window = sliding(image, kernel or image, **attrs)

    def call(function: str, source: Variable, target: Variable, how: str) -> None:
        geometry = window_struct(window, channels_last)
        site.call(function, source, target, Symbol(f"NN_POOL_{how.upper()}"), geometry, count_pads)

    require_real(x, y)
    if not site.has_integer_rule():
        call("pool", x, y, kind)
    elif kind == "average" and dialect(y) is Rounding.ONNX:
        call("pool_integer", x, y, "onnx_whole" if is_global(window) else "onnx_average")
    else:
        ties = "_up" * (kind == "average" and dialect(y) is Rounding.MSLITE)
        call("pool_integer", x, pooled := site.scratch("pooled", x.dtype, y.shape), f"raw_{kind}{ties}")
        look_up(site, pooled, y, after_pooling(every_value(x).astype(np.int64), y, x))


@emits("reduce")
def reduce(
    site: Site, y: Variable, x: Variable, axes: Variable | None = None, *, kind: str, empty_means_all: bool, **_: object
) -> None:
    refuse_unless(kind in ("sum", "mean", "prod", "max", "min"), f"the reduction {kind!r}")
    require_real(x, y)
    over = reduced_axes(axes.value if axes else None, x.ndim, empty_means_all)
    if kind in ("max", "min") and dialect(y, x):
        best = site.scratch(kind, x.dtype, y.shape)
        site.call("reduce_integer.extreme", x, best, kind == "max", _order(x, over))
        look_up(site, best, y, quant_of(y).encode(quant_of(x).decode(every_value(x)), y.dtype))
        return
    if not site.has_integer_rule():
        site.call("reduce", x, y, Symbol(f"NN_REDUCE_{kind.upper()}"), _order(x, over))
        return
    if kind == "prod":
        site.call("reduce_integer.product_fixed", x, y, factor(product_share(y, x)), _order(x, over))
        return
    *stages, last = mean_rules(y, x, over, kind)
    for rule in stages:
        shape = tuple(1 if axis in rule.axes else n for axis, n in enumerate(x.shape))
        _sum_fixed(site, x, mean := site.scratch("mean", x.dtype, shape), rule)
        x = mean
    _sum_fixed(site, x, y, last)


def _sum_fixed(site: Site, x: Variable, y: Variable, rule: MeanRule) -> None:
    fields = {"before": rule.before, "factor_count": len(rule.factors), "factors": rule.factors, "after": rule.after}
    site.call("reduce_integer.reduce_fixed", x, y, Pointer("SumRule", fields), _order(x, rule.axes))


def _order(x: Variable, over: Shape) -> Pointer:
    whole = np.empty(x.shape, np.uint8)
    return walk(np.moveaxis(whole, over, range(-len(over), 0)), whole)
