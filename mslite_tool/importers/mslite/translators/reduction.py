"""Primitives that collapse axes."""

from __future__ import annotations

from mslite_tool.importers.builder import Input
from mslite_tool.importers.mslite.site import Site, translates
from mslite_tool.importers.site import INT32, integers

# Each mode is a function of the elements, a reduction, and a function of the result.
_REDUCTIONS = {
    "ReduceMean": (None, "mean", None),
    "ReduceMax": (None, "max", None),
    "ReduceMin": (None, "min", None),
    "ReduceProd": (None, "prod", None),
    "ReduceSum": (None, "sum", None),
    "ReduceAll": (None, "all", None),
    "ReduceSumSquare": ("square", "sum", None),
    "ReduceASum": ("abs", "sum", None),
    "ReduceL2": ("square", "sum", "sqrt"),
}


def axes_from(site: Site, x: str, first: Input) -> str:
    """The axes of `x` from `first`, which may be negative, to its last."""
    rank = site.shape_of(site.shape_of(x))
    return site.emit("range", site.emit("floor_mod", first, rank), rank, integers(1))


@translates("ReduceFusion", "All")
def reduce(
    site: Site,
    x: str,
    axes: str | None = None,
    *,
    keep_dims: bool,
    mode: str = "ReduceAll",
    reduce_to_end: bool = False,
    coeff: float = 0.0,
) -> str:
    """A `coeff` of 0 does not scale."""
    before, kind, after = _REDUCTIONS[mode]
    axes = axes_from(site, x, axes) if reduce_to_end and axes else axes
    x = site.emit(before, x) if before else x
    emit = site.emit if after or coeff not in (0, 1) else site.result
    y = emit("reduce", x, axes, kind=kind, keep_dims=bool(keep_dims), empty_means_all=True)
    return site.as_output(site.affine(site.emit(after, y) if after else y, coeff or 1))


@translates("ArgMaxFusion", "ArgMinFusion")
def arg_reduce(site: Site, x: str, *, axis: int, top_k: int, keep_dims: bool, out_max_value: bool) -> list[str]:
    """The indices, or with `out_max_value` the values. With two outputs, both."""
    kind = "max" if site.type == "ArgMaxFusion" else "min"
    if top_k > 1:
        values, indices = site.emit_many("top_k", 2, x, integers(top_k), axis=axis, largest=kind == "max", dtype=INT32)
    elif out_max_value or len(site.outputs) > 1:
        values = site.emit("reduce", x, integers(axis), kind=kind, keep_dims=keep_dims)
        indices = site.emit("arg_reduce", x, integers(axis), kind=kind, dtype=INT32, keep_dims=keep_dims)
    else:
        return [site.emit("arg_reduce", x, integers(axis), kind=kind, dtype=INT32, keep_dims=keep_dims)]
    return [values] if out_max_value and len(site.outputs) == 1 else [indices, values]
