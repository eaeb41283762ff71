"""Convolution, pooling and resizing of channels-last images, and the last stage of detectors."""

from __future__ import annotations

from typing import Any

from mslite_tool.errors import ModelError
from mslite_tool.graph import Shape
from mslite_tool.importers.mslite.site import Site, translates
from mslite_tool.importers.mslite.translators.activations import fused
from mslite_tool.importers.site import FLOAT32, INT32, integers
from mslite_tool.importers.unknown import unknown_value
from mslite_tool.ops.window import Pads

_METHODS = {"LINEAR": "linear", "NEAREST": "nearest", "CUBIC": "cubic"}
_COORDINATES = {"ASYMMETRIC": "asymmetric", "ALIGN_CORNERS": "align_corners", "HALF_PIXEL": "half_pixel"}


def _pads(mode: str, listed: Shape) -> Pads:
    """`listed` is top, bottom, left, right. It counts in PAD mode alone."""
    if mode == "PAD" and len(listed) not in (0, 4):
        raise ModelError(f"cannot pad by {list(listed)} in mode {mode}")
    if mode == "PAD" and listed:
        return (listed[0], listed[1]), (listed[2], listed[3])
    return "same" if mode == "SAME" else ()


def conv_window(site: Site) -> dict[str, Any]:
    """The attributes that convolutions and their gradients share. Gradients list strides for all of NCHW."""
    given = site.options
    return {
        "strides": given["stride"][-2:],
        "dilations": given["dilation"][-2:],
        "pads": _pads(given["pad_mode"], given["pad_list"]),
        "groups": given["group"] or 1,
    }


def pool_window(site: Site) -> dict[str, Any]:
    """The attributes that pooling and its gradients share."""
    given = site.options
    kind = "max" if site.type.startswith("Max") else "average"
    kernel, strides, mode, listed = given["kernel_size"], given["strides"], given["pad_mode"], given.get("pad", ())
    if given.get("global"):
        return {"kind": kind}
    if not kernel:
        raise ModelError("it has no kernel size")
    return {"kind": kind, "kernel": kernel[-2:], "strides": strides[-2:], "pads": _pads(mode, listed)}


def conv_weights(site: Site, w: str) -> str:
    """The file has the kernel's axes between the two channel axes."""
    return site.emit("transpose", w, integers([0, 3, 1, 2]))


@translates("Conv2DFusion")
def conv(site: Site, x: str, w: str, bias: str | None = None) -> str:
    return fused(site, "conv", x, conv_weights(site, w), bias, channels_last=True, **conv_window(site))


@translates("Conv2dTransposeFusion")
def conv_transpose(site: Site, x: str, w: str, bias: str | None = None, *, output_paddings: Shape) -> str:
    window = conv_window(site) | {"output_padding": output_paddings, "channels_last": True}
    return fused(site, "conv_transpose", x, conv_weights(site, w), bias, **window)


@translates("MaxPoolFusion", "AvgPoolFusion")
def pool(site: Site, x: str, *, round_mode: str, pad_mode: str) -> str:
    ceil_mode = round_mode == "CEIL" and pad_mode != "SAME"
    return fused(site, "pool", x, ceil_mode=ceil_mode, channels_last=True, **pool_window(site))


@translates("Resize")
def resize(
    site: Site,
    x: str,
    target: str | None = None,
    *,
    method: str,
    new_height: int,
    new_width: int,
    coordinate_transform_mode: str,
    cubic_coeff: float,
) -> str:
    """The runtime ignores `nearest_mode`: it rounds with aligned corners, and otherwise takes the floor."""
    return site.result(
        "resize",
        x,
        _target_size(site, x, target) if target else integers([new_height, new_width]),
        axes=(1, 2),
        mode=_METHODS[method],
        coordinates=_COORDINATES[coordinate_transform_mode],
        nearest="round_prefer_ceil" if coordinate_transform_mode == "ALIGN_CORNERS" else "floor",
        cubic_a=cubic_coeff,
    )


def _target_size(site: Site, x: str, target: str) -> str:
    """`target` has sizes or, as floats, scales: for height and width, or for all four axes."""
    # The middle two of four entries, or both of two, without knowing yet which it is.
    start = site.emit("floor_div", site.shape_of(target := site.reshaped(target, -1)), integers([4]))
    target = site.emit("slice_by_size", target, start, integers([2]))
    dtype = site.tensor(target).dtype
    if dtype is not None and dtype.kind in "iu":
        return target
    image = site.emit("cast", site.shape_of(x, 1, 3), to=FLOAT32)
    return site.emit("cast", site.affine(site.emit("mul", image, target), 1, 0.5), to=INT32)  # rounded, unlike ONNX's


@translates("NonMaxSuppression")
def suppress(site: Site, boxes: str, scores: str, *thresholds: str, center_point_box: int) -> str:
    if center_point_box not in (0, 1):
        raise unknown_value("center_point_box", center_point_box)
    rows = site.emit("non_max_suppression", boxes, scores, *thresholds, centred=bool(center_point_box))
    return site.emit("cast", rows, to=INT32)


@translates("DetectionPostProcess")
def detection(site: Site, boxes: str, scores: str, anchors: str, *, scale: tuple[float, ...]) -> list[str]:
    given = site.options
    height, width, x, y = scale
    return site.emit_many(
        "detection_postprocess",
        4,
        boxes,
        scores,
        anchors,
        scales=(y, x, height, width),
        num_classes=given["num_classes"],
        max_detections=given["max_detections"],
        score_threshold=given["nms_score_threshold"],
        iou_threshold=given["nms_iou_threshold"],
        classes_per_detection=given["max_classes_per_detection"],
        detections_per_class=given["detections_per_class"] or 1,
        regular=given["use_regular_nms"],
    )
