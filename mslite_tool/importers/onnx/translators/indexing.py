"""Operators that pick, place or order values by index."""

from __future__ import annotations

from typing import Literal

import numpy as np

from mslite_tool.importers.onnx.site import Site
from mslite_tool.importers.onnx.table import Unusual, translates
from mslite_tool.importers.site import integers
from mslite_tool.ops.indexing import Reduction


@translates("TopK")
def top_k(
    site: Site,
    x: str,
    count: str | None = None,
    *,
    k: int = 0,
    axis: int = -1,
    largest: bool = True,
    sorted: bool = True,
) -> list[str]:
    return site.emit_many("top_k", 2, x, count or integers(k), axis=axis, largest=largest)


@translates("OneHot")
def one_hot(site: Site, indices: str, depth: str, values: str, *, axis: int = -1) -> str:
    off, on = site.emit_many("unstack", 2, site.reshaped(values, 2), axis=0)
    return site.emit("one_hot", indices, depth, on, off, axis=axis, wrap=True)


@translates("GatherND", as_stored=True)
def gather_nd(site: Site, x: str, indices: str, *, batch_dims: int = 0) -> str:
    return site.emit("gather_nd", x, indices, batch_dims=batch_dims)


@translates("GatherElements", as_stored=True)
def gather_elements(site: Site, x: str, indices: str, *, axis: int = 0) -> str:
    return site.emit("gather_elements", x, indices, axis=axis)


@translates("ScatterND")
def scatter_nd(
    site: Site, x: str, indices: str, updates: str, *, reduction: Literal[Reduction, "mean"] = "none"
) -> str:
    if reduction == "mean":
        raise Unusual
    return site.emit("scatter_nd", x, indices, updates, reduction=reduction)


@translates("ScatterElements", "Scatter")
def scatter_elements(
    site: Site, x: str, indices: str, updates: str, *, axis: int = 0, reduction: Literal[Reduction, "mean"] = "none"
) -> str:
    if reduction == "mean":
        raise Unusual
    return site.emit("scatter_elements", x, indices, updates, axis=axis, reduction=reduction)


@translates("CumSum")
def cumsum(site: Site, x: str, axis: str, *, exclusive: bool = False, reverse: bool = False) -> str:
    return site.emit("cumsum", x, axis, exclusive=exclusive, reverse=reverse)


@translates("ReverseSequence", as_stored=True)
def reverse_sequence(site: Site, x: str, lengths: str, *, batch_axis: int = 1, time_axis: int = 0) -> str:
    return site.emit("reverse_sequence", x, lengths, batch_axis=batch_axis, time_axis=time_axis)


@translates("Trilu")
def trilu(site: Site, x: str, diagonal: str | None = None, *, upper: bool = True) -> str:
    return site.emit("triangle", x, diagonal, upper=upper)


@translates("NonZero")
def nonzero(site: Site, x: str) -> str:
    return site.emit("transpose", site.emit("nonzero", x))


@translates("Compress", as_stored=True)
def compress(site: Site, x: str, condition: str, *, axis: int | None = None) -> str:
    kept = site.reshaped(site.emit("nonzero", site.reshaped(condition, -1)), -1)
    return site.emit("gather", site.reshaped(x, -1) if axis is None else x, kept, integers(axis or 0))


@translates("Unique")
def unique(site: Site, x: str, *, axis: int | None = None, sorted: bool = True) -> list[str]:
    values, inverse, first, counts = site.emit_many(
        "unique", 4, x, axis=axis, ascending=sorted, dtype=np.dtype(np.int64)
    )
    return [values, first, inverse, counts]
