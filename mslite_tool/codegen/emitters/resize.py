"""Resampling."""

from __future__ import annotations

from typing import Any

import numpy as np

from mslite_tool.codegen.program import Pointer, Variable
from mslite_tool.codegen.site import Site, emits, require_real
from mslite_tool.ops.quantized.bilinear import is_tflite_bilinear, neighbours
from mslite_tool.ops.resize import taps, targets


@emits("resize")
def resize(
    site: Site, y: Variable, x: Variable, sizes: Variable | None = None, scales: Variable | None = None, **attrs: Any
) -> None:
    if is_tflite_bilinear(y, x, attrs["mode"]):
        require_real(x, y)
        site.call("bilinear", x, y, *(_neighbours(site, x, y, axis, attrs["coordinates"]) for axis in (1, 2)))
        return
    changes = targets(x.shape, sizes.value if sizes else None, scales.value if scales else None, **attrs)
    if not changes:
        site.call_real("convert", x, y)
    for left, (axis, (new, scale)) in zip(reversed(range(len(changes))), changes.items(), strict=True):
        # Between axes, interpolated values are kept unrounded, as they are in the reference.
        dtype, quant = (x.dtype, x.quant) if attrs["mode"] == "nearest" else (np.dtype(np.float64), None)
        result = site.scratch("partial", dtype, (*x.shape[:axis], new, *x.shape[axis + 1 :]), quant) if left else y
        table = taps(x.shape[axis], new, scale, **attrs)
        indices = site.constant("indices", table.indices, np.int32)
        site.call_real("resize", x, result, axis, indices, site.constant("weights", table.weights, np.float64))
        x = result


def _neighbours(site: Site, x: Variable, y: Variable, axis: int, coordinates: str) -> Pointer:
    found = neighbours(x.shape[axis], y.shape[axis], coordinates, x.dtype)
    types = {"lower": np.int32, "upper": np.int32, "weight": np.float32}
    return Pointer("Neighbours", {key: site.constant(key, getattr(found, key), dtype) for key, dtype in types.items()})
