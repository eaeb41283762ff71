"""Normalisations."""

from __future__ import annotations

import math

from mslite_tool.errors import UnsupportedError
from mslite_tool.graph import Shape
from mslite_tool.importers.builder import Input
from mslite_tool.importers.mslite.site import Site, translates
from mslite_tool.importers.mslite.translators.activations import fused
from mslite_tool.importers.mslite.translators.reduction import axes_from
from mslite_tool.importers.site import integers, real
from mslite_tool.importers.unknown import unknown_value


@translates("BatchNorm")
def batch_norm(site: Site, x: str, mean: str, variance: str, _factor: str | None = None, *, epsilon: float) -> str:
    """The converter has already divided the statistics by Caffe's factor."""
    return site.result("batch_norm", x, None, None, mean, variance, epsilon=epsilon, axis=-1)


@translates("FusedBatchNorm")
def fused_batch_norm(
    site: Site, x: str, scale: str, offset: str, mean: str, variance: str, *, epsilon: float, mode: int
) -> list[str]:
    """In training, it works with the batch's own statistics, and its further outputs give them."""
    if site.file.is_training and mode and len(site.outputs) == 5:
        rows = site.emit("flatten", x, axis=-1)
        mean, variance = _moments(site, rows, integers([0]), keep_dims=False)
    y = site.result("batch_norm", x, scale, offset, mean, variance, epsilon=epsilon, axis=-1)
    return [y, scale, offset, mean, variance]


def _moments(site: Site, x: str, axes: Input, *, keep_dims: bool) -> tuple[str, str]:
    mean = site.emit("reduce", x, axes, kind="mean", keep_dims=keep_dims)
    return mean, site.emit("reduce", site.emit("squared_difference", x, mean), axes, kind="mean", keep_dims=keep_dims)


@translates("LayerNormFusion")
def layer_norm(
    site: Site, x: str, scale: str | None = None, bias: str | None = None, *, begin_norm_axis: int, epsilon: float
) -> list[str]:
    y = site.result("layer_norm", x, scale, bias, epsilon=epsilon, axis=begin_norm_axis)
    if len(site.outputs) == 1:
        return [y]
    return [y, *_moments(site, x, axes_from(site, x, integers(begin_norm_axis)), keep_dims=True)]


@translates("InstanceNorm", "GroupNormFusion")
def group_norm(site: Site, x: str, scale: str, bias: str, *, epsilon: float, num_groups: int = 0) -> str:
    """Unlike the other image primitives, these take channels first. Without groups, each channel is one."""
    groups = site.emit("reshape", x, integers([0, num_groups, -1]), zero_copies=True)
    y = site.emit("reshape", site.emit("layer_norm", groups, epsilon=epsilon), site.shape_of(x))
    y = site.emit("reshape", y, integers([0, 0, -1]), zero_copies=True)
    y = site.result("add", site.emit("mul", y, site.reshaped(scale, -1, 1)), site.reshaped(bias, -1, 1))
    return site.emit("reshape", y, site.shape_of(x))


@translates("L2NormalizeFusion")
def l2_normalize(site: Site, x: str, *, axis: Shape, epsilon: float) -> str:
    """`epsilon` is the least sum of squares. With no axis, the whole tensor is normalised."""
    if len(axis) == 1:
        return fused(site, "l2_normalize", x, axis=axis[0], epsilon=math.sqrt(epsilon))
    total = site.emit(
        "reduce", site.emit("square", x), integers(axis), kind="sum", keep_dims=True, empty_means_all=True
    )
    return fused(site, "div", x, site.emit("sqrt", site.emit("maximum", total, real(epsilon))))


@translates("LpNormalization")
def lp_normalize(site: Site, x: str, *, axis: int, p: int) -> str:
    if p not in (1, 2):
        raise UnsupportedError(f"a norm of order {p}")
    if p == 2:
        return site.result("l2_normalize", x, axis=axis)
    return site.result("div", x, site.emit("reduce", site.emit("abs", x), integers(axis), kind="sum", keep_dims=True))


@translates("LRN")
def lrn(site: Site, x: str, *, depth_radius: int, bias: float, alpha: float, beta: float, norm_region: str) -> str:
    if norm_region not in ("", "ACROSS_CHANNELS"):
        raise unknown_value("norm_region", norm_region)
    return site.result("lrn", x, axis=-1, before=depth_radius, after=depth_radius, bias=bias, alpha=alpha, beta=beta)
