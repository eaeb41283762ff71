"""Operators that pick, place or order values by index."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mslite_tool.graph import Array
from mslite_tool.importers.site import INT32
from mslite_tool.importers.table import Translator
from mslite_tool.importers.tflite.site import TRANSLATORS, Site, int32, translates


@translates("GATHER")
def gather(site: Site, x: str, indices: str, *, axis: int = 0, batch_dims: int = 0) -> str:
    return site.result("gather", x, indices, int32(axis), batch_dims=batch_dims)


@translates("GATHER_ND")
def gather_nd(site: Site, x: str, indices: str) -> str:
    return site.result("gather_nd", x, indices)


@translates("EMBEDDING_LOOKUP")
def embedding_lookup(site: Site, indices: str, table: str) -> str:
    """A quantised table is dequantised only where it is read: it is often most of the model."""
    tensor = site.tensor(table)
    if tensor.quant is None or site.output.dtype == tensor.dtype:
        return gather(site, table, indices)
    rows = site.emit("gather", table, indices, int32(0), like=replace(tensor, quant=None))
    if (quant := tensor.quant).block:
        shape = (*site.extents(table, len(tensor.shape or ()))[:-1], -1)
        given = (np.reshape(each, shape) for each in (quant.scales, quant.zero_points))
        per_block = [site.emit("gather", each, indices, int32(0)) for each in given]
        return site.result("dequantize", rows, *per_block, axis=-1, block=quant.block)
    rows = site.emit("cast", site.emit("cast", rows, to=np.dtype(np.int8)), to=np.dtype(np.float32))
    scales: str | Array = tensor.quant.along(len(tensor.shape or ()))[0].astype(np.float32)
    return site.result(
        "mul", rows, site.emit("gather", scales, indices, int32(0)) if tensor.quant.axis == 0 else scales
    )


@translates("TOPK_V2")
def top_k(site: Site, x: str, k: str) -> list[str]:
    return site.results("top_k", x, k, dtype=site.tensor(site.outputs[-1]).dtype)


@translates("ONE_HOT")
def one_hot(site: Site, indices: str, depth: str, on: str, off: str, *, axis: int = 0) -> str:
    return site.result("one_hot", indices, depth, on, off, axis=axis)


@translates("SCATTER_ND")
def scatter_nd(site: Site, indices: str, updates: str, shape: str) -> str:
    zeros = site.result("fill", shape, site.zero(site.output.name))
    return site.result("scatter_nd", zeros, indices, updates, reduction="add")


@translates("SPARSE_TO_DENSE")
def sparse_to_dense(site: Site, indices: str, shape: str, values: str, default: str) -> str:
    if len(site.tensor(indices).shape or ()) < 2:
        indices = site.emit("reshape", indices, int32([-1, 1]))
    values = site.emit("expand", values, site.shape_of(indices, end=1))
    return site.result("scatter_nd", site.result("fill", shape, default), indices, values)


@translates("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(site: Site, x: str, update: str, start: str) -> str:
    return site.result("update_slice", x, update, start)


@translates("SEGMENT_SUM")
def segment_sum(site: Site, x: str, segments: str) -> str:
    count = site.emit("add", site.emit("reduce", segments, kind="max"), int32(1))
    return site.result("segment_reduce", x, segments, count, kind="sum")


def _unsorted_segments(kind: str) -> Translator:
    return lambda site, x, segments, count: site.result("segment_reduce", x, segments, count, kind=kind)


TRANSLATORS.update({f"UNSORTED_SEGMENT_{k.upper()}": _unsorted_segments(k) for k in ("sum", "prod", "max", "min")})


@translates("CUMSUM")
def cumsum(site: Site, x: str, axis: str, *, exclusive: bool = False, reverse: bool = False) -> str:
    return site.result("cumsum", x, axis, exclusive=exclusive, reverse=reverse)


@translates("REVERSE_SEQUENCE")
def reverse_sequence(site: Site, x: str, lengths: str, *, seq_dim: int = 0, batch_dim: int = 0) -> str:
    return site.result("reverse_sequence", x, lengths, batch_axis=batch_dim, time_axis=seq_dim)


@translates("WHERE")
def where(site: Site, condition: str) -> str:
    return site.result("nonzero", condition)


@translates("UNIQUE")
def unique(site: Site, x: str) -> list[str]:
    return site.results("unique", x, dtype=site.tensor(site.outputs[-1]).dtype)


@translates("BUCKETIZE")
def bucketize(site: Site, x: str, *, boundaries: list[float]) -> str:
    passed = site.emit("greater_equal", site.emit("unsqueeze", x, int32([-1])), np.array(boundaries, np.float32))
    return site.result("reduce", site.emit("cast", passed, to=INT32), int32([-1]), kind="sum")


@translates("MATRIX_SET_DIAG")
def matrix_set_diag(site: Site, x: str, diagonal: str) -> str:
    return site.result("set_diagonal", x, diagonal)


@translates("MATRIX_DIAG")
def matrix_diag(site: Site, diagonal: str) -> str:
    extents = (site.shape_of(diagonal, start=start) for start in (0, -1))
    zeros = site.result("fill", site.emit("concat", *extents, axis=0), np.zeros((), site.output.dtype))
    return matrix_set_diag(site, zeros, diagonal)


@translates("NON_MAX_SUPPRESSION_V4")
def hard_suppression(site: Site, boxes: str, scores: str, most: str, iou: str, least_score: str) -> list[str]:
    indices, _, count = site.emit_many("select_boxes", 3, boxes, scores, most, iou, least_score)
    return [indices, count]


@translates("NON_MAX_SUPPRESSION_V5")
def soft_suppression(
    site: Site, boxes: str, scores: str, most: str, iou: str, least_score: str, sigma: str
) -> list[str]:
    return site.results("select_boxes", boxes, scores, most, iou, least_score, sigma)
