"""Normalisations and softmax."""

from __future__ import annotations

import numpy as np

from mslite_tool.graph import Tensor
from mslite_tool.importers.onnx.site import Site
from mslite_tool.importers.onnx.table import MICROSOFT, Unusual, translates
from mslite_tool.importers.onnx.values import dtype_of
from mslite_tool.importers.site import integers, real
from mslite_tool.ops.rules import require


@translates("BatchNormalization")
def batch_norm(
    site: Site,
    x: str,
    *statistics: str,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: bool = True,
    training_mode: bool = False,
) -> str:
    if training_mode or site.wants(1):
        raise Unusual
    if spatial:
        return site.emit("batch_norm", x, *statistics, epsilon=epsilon, axis=1)
    y = site.emit("batch_norm", site.emit("flatten", x), *statistics, epsilon=epsilon, axis=1)
    return site.emit("reshape", y, site.shape_of(x))


@translates("LayerNormalization")
def layer_norm(
    site: Site,
    x: str,
    scale: str,
    bias: str | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[str]:
    y = site.emit("layer_norm", x, scale, bias, axis=axis, epsilon=epsilon)
    if not site.wants(1):
        return [y]
    moments = site.emit_many("layer_moments", 2, x, axis=axis, epsilon=epsilon)
    return [y, *(site.cast(each, dtype_of(stash_type)) for each in moments)]


@translates("SkipLayerNormalization", domain=MICROSOFT, typed_like=(0, None, None, 0))
def skip_layer_norm(
    site: Site,
    x: str,
    skip: str,
    scale: str,
    shift: str | None = None,
    bias: str | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[str]:
    total = _skipped(site, x, skip, bias)
    moments = (
        site.emit_many("layer_moments", 2, total, axis=-1, epsilon=epsilon) if any(site.outputs[1:3]) else ["", ""]
    )
    return [site.emit("layer_norm", total, scale, shift, epsilon=epsilon), *moments, total]


@translates("RMSNormalization", "SimplifiedLayerNormalization")
def rms_norm(
    site: Site, x: str, scale: str, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> list[str]:
    """The result, and the factor of each row."""
    axes = (
        integers([-1])
        if axis == -1
        else site.emit("range", integers(axis), site.rank(x) if axis >= 0 else integers(0), integers(1))
    )
    power = site.emit("reduce", site.emit("square", x), axes, kind="mean", keep_dims=True)
    factor = site.emit("rsqrt", site.emit("add", power, real(epsilon)))
    return [site.emit("mul", site.emit("mul", x, factor), scale), factor]


@translates("SkipSimplifiedLayerNormalization", domain=MICROSOFT, typed_like=(0, None, None, 0))
def skip_rms_norm(
    site: Site, x: str, skip: str, scale: str, bias: str | None = None, *, epsilon: float = 1e-12
) -> list[str]:
    total = _skipped(site, x, skip, bias)
    y, factor = rms_norm(site, total, scale, epsilon=epsilon)
    return [y, site.emit("fill", site.shape_of(factor), real(0)) if any(site.outputs[1:2]) else "", factor, total]


def _skipped(site: Site, x: str, skip: str, bias: str | None) -> str:
    total = site.emit("add", x, skip)
    return site.emit("add", total, bias) if bias else total


def _per_channel(site: Site, x: str, scale: str, bias: str) -> str:
    """x * scale + bias along axis 1, whatever the rank of `x`."""
    mean, variance = (site.emit("fill", site.shape_of(scale), real(value)) for value in (0, 1))
    return site.emit("batch_norm", x, scale, bias, mean, variance, epsilon=0.0, axis=1)


@translates("InstanceNormalization")
def instance_norm(site: Site, x: str, scale: str, bias: str, *, epsilon: float = 1e-5) -> str:
    return _per_channel(site, site.emit("layer_norm", x, axis=2, epsilon=epsilon), scale, bias)


@translates("GroupNormalization")
def group_norm(
    site: Site, x: str, scale: str, bias: str, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> str:
    require(num_groups > 0, f"it has {num_groups} groups")
    groups = site.emit("reshape", x, integers([0, num_groups, -1]), zero_copies=True)
    y = site.emit("layer_norm", groups, epsilon=epsilon)
    if site.opset < 21:  # a scale per group, not per channel
        return site.emit("reshape", _per_channel(site, y, scale, bias), site.shape_of(x))
    return _per_channel(site, site.emit("reshape", y, site.shape_of(x)), scale, bias)


@translates("LpNormalization")
def lp_normalize(site: Site, x: str, *, axis: int = -1, p: int = 2) -> str:
    require(p in (1, 2), f"p is {p}")
    least = float(np.finfo(np.float32).tiny)  # so that zeros stay zeros
    if p == 2:
        return site.emit("l2_normalize", x, axis=axis, epsilon=least)
    norm = site.emit("reduce", site.emit("abs", x), integers([axis]), kind="sum", keep_dims=True)
    return site.emit("div", x, site.emit("clip", norm, low=least))


@translates("LRN")
def lrn(site: Site, x: str, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> str:
    require(size > 0, f"its size is {size}")
    return site.emit(
        "lrn", x, axis=1, before=(size - 1) // 2, after=size // 2, bias=bias, alpha=alpha / size, beta=beta
    )


@translates("Softmax", "LogSoftmax", "Hardmax")
def softmax(site: Site, x: str, *, axis: int | None = None) -> str:
    op = {"Softmax": "softmax", "LogSoftmax": "log_softmax", "Hardmax": "hardmax"}[site.type]
    return along_axis(site, op, x, axis, site.opset)


def along_axis(site: Site, op: str, x: str, axis: int | None, opset: int, like: Tensor | None = None) -> str:
    """Before opset 13, softmax and its kin take in all the later axes too."""
    if opset >= 13 or axis == -1:
        return site.emit(op, x, axis=-1 if axis is None else axis, like=like)
    rows = site.emit("flatten", x, axis=1 if axis is None else axis)
    return site.emit("reshape", site.emit(op, rows, like=like), site.shape_of(x))
