"""Operators of ai.onnx.ml that `onnx.reference` lacks, or gets wrong."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np

from mslite_tool.importers.onnx.site import Site
from mslite_tool.importers.onnx.table import Unusual, translates


@translates("ZipMap", domain="ai.onnx.ml")
def zip_map(
    site: Site, x: str, *, classlabels_int64s: Sequence[int] = (), classlabels_strings: Sequence[str] = ()
) -> str:
    return site.emit("label_columns", x, labels=classlabels_strings or classlabels_int64s)


@translates("Scaler", domain="ai.onnx.ml")
def scaler(site: Site, x: str, *, offset: Sequence[float] = (0.0,), scale: Sequence[float] = (1.0,)) -> str:
    """Its result is float32, even for integers."""
    wide = site.cast(x, np.float64)
    offsets, scales = (np.array(each, np.float64).squeeze() for each in (offset, scale))
    return site.cast(site.emit("mul", site.emit("sub", wide, offsets), scales), np.float32)


@translates("Normalizer", domain="ai.onnx.ml")
def normalizer(site: Site, x: str, *, norm: Literal["MAX", "L1", "L2"] = "MAX") -> str:
    """It divides by the largest value, and not by the largest size."""
    if norm != "MAX":
        raise Unusual
    largest = site.emit("reduce", x := site.cast(x, np.float32), np.array([-1]), kind="max", keep_dims=True)
    return site.emit("where", site.emit("equal", largest, np.zeros((), np.float32)), x, site.emit("div", x, largest))
