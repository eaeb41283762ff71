"""Resampling."""

from __future__ import annotations

from typing import Any

import numpy as np

from mslite_tool.codegen.program import Pointer, Symbol, Variable
from mslite_tool.codegen.site import Site, emits, require_real
from mslite_tool.ops.quantized.bilinear import Bilinear, Neighbours, bilinear
from mslite_tool.ops.resize import taps, targets


@emits("resize")
def resize(
    site: Site, y: Variable, x: Variable, sizes: Variable | None = None, scales: Variable | None = None, **attrs: Any
) -> None:
    target = [each.value if each else None for each in (sizes, scales)]
    if rule := bilinear(y, x, *target, **attrs):
        _bilinear(site, y, x, rule)
        return
    changes = targets(x.shape, *target, **attrs)
    only_moves = (x.dtype, x.quant) == (y.dtype, y.quant) and (attrs["mode"] == "nearest" or not changes)
    if not changes and only_moves:
        site.share(x, y)
    elif not changes:
        site.call_real("convert", x, y)
    for left, (axis, (new, scale)) in zip(reversed(range(len(changes))), changes.items(), strict=True):
        # Between axes, interpolated values are kept unrounded, as they are in the reference.
        dtype, quant = (x.dtype, x.quant) if attrs["mode"] == "nearest" else (np.dtype(np.float64), None)
        result = site.scratch("partial", dtype, (*x.shape[:axis], new, *x.shape[axis + 1 :]), quant) if left else y
        table = taps(x.shape[axis], new, scale, **attrs)
        indices = site.constant("indices", table.indices, np.int32)
        if only_moves:
            site.call("gather", x, result, axis, indices)
        else:
            site.call_real("resize", x, result, axis, indices, site.constant("weights", table.weights, np.float64))
        x = result


def _bilinear(site: Site, y: Variable, x: Variable, rule: Bilinear) -> None:
    def table(found: Neighbours) -> Pointer:
        types = {"lower": np.int32, "upper": np.int32, "weight": np.float32}
        return Pointer(
            "Neighbours", {key: site.constant(key, getattr(found, key), kind) for key, kind in types.items()}
        )

    require_real(x, y)
    rounding = {"half": rule.half != "none", "away": rule.half == "away"}
    mixing = Pointer("Mixing", {"weighing": Symbol(f"NN_WEIGH_{rule.weighing.upper()}"), **rounding})
    source, result = x, y
    if rule.order != (0, 1, 2, 3):
        source = site.viewed(x, lambda whole: whole.transpose(rule.order))
        result = site.scratch("turned", y.dtype, tuple(y.shape[axis] for axis in rule.order), y.quant)
    site.call("bilinear", source, result, table(rule.rows), table(rule.columns), mixing)
    if result is not y:
        site.move(result, lambda whole: whole.transpose(np.argsort(rule.order)), y)
