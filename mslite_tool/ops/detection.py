"""The last stage of a detector: decode the boxes, then suppress those that overlap."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from mslite_tool.graph import Array, Shape, TensorType
from mslite_tool.ops.registry import Operand, op
from mslite_tool.ops.rules import require
from mslite_tool.ops.traits import Trait

_Detection: TypeAlias = tuple[int, int]  # anchor, class


def _detection_shapes(
    boxes: Operand,
    scores: Operand,
    anchors: Operand,
    *,
    num_classes: int,
    max_detections: int,
    classes_per_detection: int,
    detections_per_class: int,
    iou_threshold: float,
    **_: object,
) -> list[Shape]:
    require(anchors.ndim == 2 and anchors.shape[1] == 4, f"anchors {list(anchors.shape)} are not [count, 4]")
    rows = (1, anchors.shape[0])
    require(boxes.shape[:-1] == rows and boxes.shape[-1] >= 4, f"boxes {list(boxes.shape)} are not {[*rows, 4]}")
    fits = num_classes > 0 and scores.shape[:-1] == rows and scores.shape[-1] - num_classes in (0, 1)
    require(fits, f"scores {list(scores.shape)} are not for {rows[1]} anchors and {num_classes} classes")
    require(max_detections >= 0 and min(classes_per_detection, detections_per_class) > 0, "a count is out of range")
    require(0 < iou_threshold <= 1, f"the IoU threshold {iou_threshold} is not in (0, 1]")
    slots = max_detections * classes_per_detection
    return [(1, slots, 4), (1, slots), (1, slots), (1,)]


@op(shape=_detection_shapes, traits=Trait.SELECTS)
def detection_postprocess(
    boxes: Array,
    scores: Array,
    anchors: Array,
    *,
    scales: tuple[float, float, float, float],
    num_classes: int,
    max_detections: int,
    score_threshold: float,
    iou_threshold: float,
    classes_per_detection: int = 1,
    detections_per_class: int = 100,
    regular: bool = False,
) -> tuple[Array, Array, Array, Array]:
    """Corners (top, left, bottom, right), classes, scores and their count. Unused slots are 0.

    Boxes, anchors and `scales` are ordered y, x, height, width. `regular` suppresses within each
    class; otherwise each anchor competes once, with its best score. Scores and overlaps are
    compared in float32, as the runtimes do.
    """
    corners = _corners(boxes[0, :, :4].astype(np.float32), anchors.astype(np.float32), scales)
    scores = scores[0, :, -num_classes:].astype(np.float32)  # without the background
    thresholds = score_threshold, iou_threshold
    found: list[_Detection]
    if regular:
        kept = (_suppress(corners, column, detections_per_class, *thresholds) for column in scores.T)
        found = [(anchor, label) for label, chosen in enumerate(kept) for anchor in chosen]
        found = sorted(found, key=lambda each: -scores[each])[:max_detections]
        slots, count = np.arange(len(found)), len(found)
    else:
        chosen = _suppress(corners, scores.max(1), max_detections, *thresholds)
        labels = np.argsort(-scores[chosen], axis=1, kind="stable")[:, :classes_per_detection]
        found = [(anchor, label) for anchor, best in zip(chosen, labels, strict=True) for label in best]
        count = len(chosen)
        slots = (np.arange(count)[:, None] * classes_per_detection + np.arange(labels.shape[1])).ravel()
    table = np.zeros((1, max_detections * classes_per_detection, 6))
    for slot, (anchor, label) in zip(slots, found, strict=True):
        table[0, slot] = *corners[anchor], label, scores[anchor, label]
    return table[..., :4], table[..., 4], table[..., 5], np.array([count], np.float64)


def _selection_types(
    boxes: Operand, scores: Operand, most: Operand, *limits: Operand | None
) -> list[Shape | TensorType]:
    require(boxes.shape == (scores.size, 4), f"boxes {list(boxes.shape)} do not fit scores {list(scores.shape)}")
    require(all(x is None or x.size == 1 for x in (most, *limits)), "its thresholds are not scalars")
    slots, int32 = (int(most.value.item()),), np.dtype(np.int32)
    return [TensorType(int32, slots), slots, TensorType(int32, ())]


@op(shape=_selection_types, traits=Trait.SELECTS)
def select_boxes(
    boxes: Array, scores: Array, most: Array, iou_threshold: Array, score_threshold: Array, sigma: Array | None = None
) -> tuple[Array, Array, Array]:
    """TensorFlow's suppression: indices and scores, padded with 0, and their count.

    A positive `sigma` also lowers the scores of boxes that overlap by less than the threshold.
    """
    boxes, scores = boxes.astype(np.float32), scores.ravel().astype(np.float32)
    corners = np.hstack([np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])])
    indices, kept, count = np.zeros(most.item(), np.int32), np.zeros(most.item()), 0
    while count < len(indices) and scores.max(initial=-np.inf) > score_threshold.item():
        best = scores.argmax()
        indices[count], kept[count], count = best, scores[best], count + 1
        overlaps = _overlaps(corners[best], corners)
        if sigma is not None and sigma.item() > 0:
            scores *= np.exp(-0.5 / sigma.item() * overlaps**2)
        scores[best] = scores[overlaps >= iou_threshold.item()] = -np.inf
    return indices, kept, np.array(count)


@op(raw=True, traits=Trait.SELECTS)
def non_max_suppression(
    boxes: Array,
    scores: Array,
    most: Array | None = None,
    iou_threshold: Array | None = None,
    score_threshold: Array | None = None,
    *,
    centred: bool = False,
) -> Array:
    """ONNX's suppression: a row (batch item, class, box) for each of the `most` best boxes of each class.

    A box is two opposite corners, or if `centred` its centre and its size.
    """
    fits = boxes.ndim == scores.ndim == 3 and boxes.shape == (len(scores), scores.shape[2], 4)
    require(fits, f"boxes {list(boxes.shape)} do not fit scores {list(scores.shape)}")
    a, b = boxes[..., :2], boxes[..., 2:]
    corners = np.concatenate((a - b / 2, a + b / 2) if centred else (np.minimum(a, b), np.maximum(a, b)), axis=-1)
    count, overlap = (0 if each is None else each.item() for each in (most, iou_threshold))
    # A score must be above the threshold, not just reach it.
    least = -np.inf if score_threshold is None else np.nextafter(score_threshold.astype(np.float32), np.inf).item()
    rows = [
        (item, label, box)
        for item, label in np.ndindex(scores.shape[:2])
        for box in _suppress(corners[item], scores[item, label], count, least, overlap)
    ]
    return np.array(rows, np.int64).reshape(-1, 3)


def _corners(boxes: Array, anchors: Array, scales: tuple[float, ...]) -> Array:
    offsets = boxes / np.array(scales, np.float32).astype(np.float64)
    centres = (offsets[:, :2] * anchors[:, 2:] + anchors[:, :2]).astype(np.float32)
    halves = (np.exp(offsets[:, 2:]) / 2 * anchors[:, 2:]).astype(np.float32)
    return np.hstack([centres - halves, centres + halves])


def _suppress(corners: Array, scores: Array, most: int, score_threshold: float, iou_threshold: float) -> list[int]:
    """Greedy non-maximum suppression. Equal scores go in the order of their anchors."""
    waiting = np.flatnonzero(scores >= np.float32(score_threshold))
    waiting = waiting[np.argsort(-scores[waiting], kind="stable")]
    chosen: list[int] = []
    while len(waiting) and len(chosen) < most:
        best, waiting = int(waiting[0]), waiting[1:]
        chosen.append(best)
        waiting = waiting[~(_overlaps(corners[best], corners[waiting]) > np.float32(iou_threshold))]
    return chosen


def _overlaps(box: Array, others: Array) -> Array:
    """Intersection over union, or 0 where a box has no area."""
    area, areas = (box[2:] - box[:2]).prod(), (others[:, 2:] - others[:, :2]).prod(1)
    shared = np.maximum(np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2]), 0).prod(1)
    return np.where((area > 0) & (areas > 0), shared / (area + areas - shared), 0)
