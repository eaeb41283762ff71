"""Operators that collapse axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from mslite_tool.importers.onnx.site import Site, either
from mslite_tool.importers.onnx.table import translates
from mslite_tool.importers.site import integers

# The op before the reduction, its kind, and the op after it.
_REDUCTIONS = {
    "ReduceSum": (None, "sum", None),
    "ReduceMean": (None, "mean", None),
    "ReduceMax": (None, "max", None),
    "ReduceMin": (None, "min", None),
    "ReduceProd": (None, "prod", None),
    "ReduceL1": ("abs", "sum", None),
    "ReduceL2": ("square", "sum", "sqrt"),
    "ReduceSumSquare": ("square", "sum", None),
    "ReduceLogSum": (None, "sum", "log"),
}


@translates(*_REDUCTIONS, "ReduceLogSumExp")
def reduce(
    site: Site,
    x: str,
    given: str | None = None,
    *,
    axes: Sequence[int] | None = None,
    keepdims: bool = True,
    noop_with_empty_axes: bool = False,
) -> str:
    over = either(given or (), axes)
    extent: dict[str, Any] = {"keep_dims": keepdims, "empty_means_all": not noop_with_empty_axes}
    if site.type == "ReduceLogSumExp":
        return site.emit("log_sum_exp", x, over, **extent)
    before, kind, after = _REDUCTIONS[site.type]
    x = site.emit(before, x) if before else x
    y = site.emit("reduce", x, over, kind=kind, **extent)
    return site.emit(after, y) if after else y


@translates("ArgMax", "ArgMin")
def arg_reduce(site: Site, x: str, *, axis: int = 0, keepdims: bool = True, select_last_index: bool = False) -> str:
    return site.emit(
        "arg_reduce",
        x,
        integers(axis),
        kind="max" if site.type == "ArgMax" else "min",
        dtype=np.dtype(np.int64),
        keep_dims=keepdims,
        last_on_ties=select_last_index,
    )
