"""Custom operators that are common enough to be built in."""

from __future__ import annotations

import numpy as np

from mslite_tool.importers.tflite.site import Site, translates
from mslite_tool.importers.tflite.translators.products import transpose_conv
from mslite_tool.importers.unknown import unknown_value


@translates("TFLite_Detection_PostProcess")
def detection_postprocess(
    site: Site,
    boxes: str,
    scores: str,
    anchors: str,
    *,
    y_scale: float,
    x_scale: float,
    h_scale: float,
    w_scale: float,
    num_classes: int,
    max_detections: int,
    max_classes_per_detection: int,
    nms_score_threshold: float,
    nms_iou_threshold: float,
    detections_per_class: int = 100,
    use_regular_nms: bool = False,
) -> list[str]:
    return site.results(
        "detection_postprocess",
        boxes,
        scores,
        anchors,
        scales=(float(y_scale), float(x_scale), float(h_scale), float(w_scale)),
        num_classes=int(num_classes),
        max_detections=int(max_detections),
        score_threshold=float(nms_score_threshold),
        iou_threshold=float(nms_iou_threshold),
        classes_per_detection=int(max_classes_per_detection),
        detections_per_class=int(detections_per_class),
        regular=bool(use_regular_nms),
    )


@translates("Convolution2DTransposeBias")
def transpose_conv_with_bias(site: Site, x: str, w: str, bias: str, *, custom_options: bytes) -> str:
    """MediaPipe's. Its options are a C struct, in which padding 1 means SAME and 2 VALID."""
    padding, stride_w, stride_h = np.frombuffer(custom_options, "<i4", 3).tolist()
    if padding not in (1, 2):
        raise unknown_value("padding", padding)
    mode = "SAME" if padding == 1 else "VALID"
    return transpose_conv(site, "", w, x, bias, padding=mode, stride_h=stride_h, stride_w=stride_w)
