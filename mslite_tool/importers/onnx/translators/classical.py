"""Operators of ai.onnx.ml that `onnx.reference` lacks."""

from __future__ import annotations

from collections.abc import Sequence

from mslite_tool.importers.onnx.site import Site
from mslite_tool.importers.onnx.table import translates


@translates("ZipMap", domain="ai.onnx.ml")
def zip_map(
    site: Site, x: str, *, classlabels_int64s: Sequence[int] = (), classlabels_strings: Sequence[str] = ()
) -> str:
    return site.emit("label_columns", x, labels=classlabels_strings or classlabels_int64s)
