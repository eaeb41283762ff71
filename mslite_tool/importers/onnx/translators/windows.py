"""Convolution and pooling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from mslite_tool.graph import Shape
from mslite_tool.importers.onnx.site import Site, either
from mslite_tool.importers.onnx.table import translates
from mslite_tool.ops.rules import require
from mslite_tool.ops.window import Pads

AutoPad = Literal["", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]
_AUTO_PADS: dict[str, Pads] = {"VALID": (), "SAME_UPPER": "same", "SAME_LOWER": "same_lower"}


def window(
    *, auto_pad: AutoPad = "NOTSET", pads: Sequence[int] = (), strides: Shape = (), dilations: Shape = ()
) -> dict[str, Any]:
    """The attributes that all sliding windows share, in our terms."""
    require(len(pads) % 2 == 0, f"pads {list(pads)} are not in pairs")
    pairs = tuple(zip(pads, pads[len(pads) // 2 :], strict=False))
    return {"pads": _AUTO_PADS.get(auto_pad, pairs), "strides": strides, "dilations": dilations}


def convolution(site: Site, w: str, *, group: int = 1, kernel_shape: Shape = (), **geometry: Any) -> dict[str, Any]:
    require(group > 0, f"it has {group} groups")
    if kernel_shape and (weights := site.value(w)) is not None:
        fits = weights.shape[2:] == kernel_shape
        require(fits, f"kernel_shape {list(kernel_shape)} is not that of weights {list(weights.shape)}")
    return {"groups": group, **window(**geometry)}


def pooling(
    *, kernel_shape: Shape, ceil_mode: bool = False, count_include_pad: bool = False, **geometry: Any
) -> dict[str, Any]:
    rounding = {"ceil_mode": ceil_mode, "count_pads": count_include_pad}
    return {"kernel": kernel_shape, **rounding, **window(**geometry)}


CONVOLUTION, POOLING = (convolution, window), (pooling, window)


@translates("Conv", passes_to=CONVOLUTION)
def conv(site: Site, x: str, w: str, bias: str | None = None, **attributes: Any) -> str:
    return site.emit("conv", x, w, bias, **convolution(site, w, **attributes))


@translates("ConvTranspose", passes_to=CONVOLUTION)
def conv_transpose(
    site: Site,
    x: str,
    w: str,
    bias: str | None = None,
    *,
    output_padding: Shape = (),
    output_shape: Shape = (),
    **attributes: Any,
) -> str:
    attrs = convolution(site, w, **attributes)
    if output_shape and attrs["pads"] != "same":
        attrs["pads"] = "same_lower"
    return site.emit("conv_transpose", x, w, bias, either(output_shape or None), output_padding=output_padding, **attrs)


@translates("MaxPool", keeps_scale=True, passes_to=POOLING)
def max_pool(site: Site, x: str, *, storage_order: bool = False, **attributes: Any) -> list[str]:
    attrs = pooling(**attributes)
    y = site.emit("pool", x, kind="max", like=site.tensors[x], **attrs)
    if not site.wants(1):
        return [y]
    del attrs["count_pads"]
    return [y, site.emit("max_pool_indices", x, column_major=storage_order, **attrs)]


@translates("AveragePool", passes_to=POOLING)
def average_pool(site: Site, x: str, **attributes: Any) -> str:
    attrs = pooling(**attributes)
    # PyTorch and ONNX Runtime never count the overhang of ceil_mode, and exported models depend on that.
    # The standard's tests do count it in dilated windows, which PyTorch lacks.
    if attrs["ceil_mode"] and attrs["count_pads"] and max(attrs["dilations"], default=1) > 1:
        attrs |= {"ceil_mode": False, "pads": _with_overhang(**attrs)}
    return site.emit("pool", x, kind="average", **attrs)


def _with_overhang(*, kernel: Shape, strides: Shape, dilations: Shape, pads: Pads, **_: bool) -> Pads:
    """The pads with which rounding down gives the windows that rounding up gives with `pads`."""
    if isinstance(pads, str):
        return pads
    axes = zip(pads or ((0, 0),) * len(kernel), strides or (1,) * len(kernel), kernel, dilations, strict=True)
    return tuple((before, max(after, min(after + s - 1, (k - 1) * d))) for (before, after), s, k, d in axes)


@translates("LpPool", passes_to=POOLING)
def lp_pool(site: Site, x: str, *, p: int = 2, **attributes: Any) -> str:
    attrs = pooling(**attributes)
    require(p > 0, f"p is {p}")
    return site.emit("lp_pool", x, p=p, **{key: value for key, value in attrs.items() if key != "count_pads"})


@translates("GlobalLpPool")
def global_lp_pool(site: Site, x: str, *, p: int = 2) -> str:
    return lp_pool(site, x, p=p, kernel_shape=())


@translates("GlobalAveragePool", "GlobalMaxPool")
def global_pool(site: Site, x: str) -> str:
    return site.emit("pool", x, kind="max" if site.type == "GlobalMaxPool" else "average")
