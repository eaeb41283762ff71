"""Resampling, and the selection of boxes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np

from mslite_tool.graph import Shape, Tensor
from mslite_tool.importers.onnx.site import Site
from mslite_tool.importers.onnx.table import Unusual, translates
from mslite_tool.importers.site import real
from mslite_tool.ops.grid_sample import Padding
from mslite_tool.ops.quantized.operands import WHOLE
from mslite_tool.ops.resize import Aspect, Coordinates, Mode, Nearest


@translates("Resize", "Upsample", keeps_scale=True)
def resize(
    site: Site,
    x: str,
    *inputs: str | None,
    mode: Literal[Mode, "bilinear"] = "nearest",
    scales: Sequence[float] = (),
    axes: Shape = (),
    coordinate_transformation_mode: Literal[Coordinates, "tf_crop_and_resize"] = "half_pixel",
    nearest_mode: Nearest = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    exclude_outside: bool = False,
    extrapolation_value: float = 0.0,
    antialias: bool = False,
    keep_aspect_ratio_policy: Aspect = "stretch",
) -> str:
    if coordinate_transformation_mode == "tf_crop_and_resize":
        raise Unusual
    if site.opset < 11:
        inputs = (None, inputs[0] if inputs else site.builder.constant(real(scales)))
        coordinate_transformation_mode, nearest_mode = "asymmetric", "floor_up_ceil_down"
    _region, factors, sizes = (*inputs, None, None, None)[:3]
    source = x if mode == "nearest" else site.raw(x)  # ONNX Runtime interpolates the stored integers
    if mode != "nearest" and site.dtype(x) in (np.int8, np.uint8):
        source = site.emit("identity", source, like=Tensor("", site.dtype(x), quant=WHOLE))
    y = site.emit(
        "resize",
        source,
        sizes,
        factors,
        like=site.tensors[source],
        axes=axes,
        mode=mode.removeprefix("bi"),
        coordinates=coordinate_transformation_mode,
        nearest=nearest_mode,
        cubic_a=cubic_coeff_a,
        exclude_outside=exclude_outside,
        antialias=antialias,
        aspect=keep_aspect_ratio_policy,
    )
    return y if source is x else site.labelled(site.raw(y), site.tensors[x].quant)


@translates("GridSample")
def grid_sample(
    site: Site,
    x: str,
    grid: str,
    *,
    mode: Literal[Mode, "bilinear", "bicubic"] = "linear",
    padding_mode: Padding = "zeros",
    align_corners: bool = False,
) -> str:
    return site.emit(
        "grid_sample", x, grid, mode=mode.removeprefix("bi"), padding=padding_mode, align_corners=align_corners
    )


@translates("RoiAlign")
def roi_align(
    site: Site,
    *inputs: str,
    mode: Literal["avg", "max"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] = "half_pixel",
) -> str:
    half_pixel = site.opset >= 16 and coordinate_transformation_mode == "half_pixel"
    size = (output_height, output_width)
    return site.emit(
        "roi_align", *inputs, size=size, mode=mode, samples=sampling_ratio, scale=spatial_scale, half_pixel=half_pixel
    )


@translates("NonMaxSuppression")
def non_max_suppression(site: Site, *inputs: str | None, center_point_box: bool = False) -> str:
    return site.emit("non_max_suppression", *inputs, centred=center_point_box)
