"""Operators that read, change or fill shapes, and that move values about."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np

from mslite_tool.graph import Array, Tensor
from mslite_tool.importers.onnx.site import Site, either
from mslite_tool.importers.onnx.table import translates
from mslite_tool.importers.site import integers, real
from mslite_tool.ops.movement import PadMode
from mslite_tool.ops.rules import require

_RENAMED = {"Identity": "identity", "Expand": "expand", "Tile": "tile"}


@translates(*_RENAMED, as_stored=True)
def renamed(site: Site, *inputs: str) -> str:
    return site.emit(_RENAMED[site.type], *inputs)


@translates("Shape", as_stored=True)
def shape(site: Site, x: str, *, start: int = 0, end: int | None = None) -> str:
    return site.shape_of(x, start, end)


@translates("Size", as_stored=True)
def size(site: Site, x: str) -> str:
    return site.emit("reduce", site.shape_of(x), kind="prod")


@translates("ConstantOfShape", as_stored=True)
def constant_of_shape(site: Site, shape: str, *, value: Array | None = None) -> str:
    value = real(0) if value is None else value
    return site.emit("fill", shape, value, like=Tensor("", value.dtype))


@translates("Range")
def range_(site: Site, start: str, limit: str, delta: str, *, stash_type: int = 1) -> str:
    return site.emit("range", start, limit, delta)


@translates("Reshape", as_stored=True)
def reshape(site: Site, x: str, shape: str, *, allowzero: bool = False) -> str:
    return site.emit("reshape", x, shape, zero_copies=not allowzero)


@translates("Flatten", as_stored=True)
def flatten(site: Site, x: str, *, axis: int = 1) -> str:
    return site.emit("flatten", x, axis=axis)


@translates("Squeeze", "Unsqueeze", as_stored=True)
def squeeze(site: Site, x: str, given: str | None = None, *, axes: Sequence[int] | None = None) -> str:
    return site.emit(site.type.lower(), x, either(given, axes))


@translates("Transpose", as_stored=True)
def transpose(site: Site, x: str, *, perm: Sequence[int] | None = None) -> str:
    return site.emit("transpose", x, either(perm))


@translates("Concat", as_stored=True)
def concat(site: Site, *parts: str, axis: int) -> str:
    return site.emit("concat", *map(site.raw, parts), axis=axis)


@translates("Split", as_stored=True)
def split(
    site: Site,
    x: str,
    sizes: str | None = None,
    *,
    axis: int = 0,
    split: Sequence[int] | None = None,
    num_outputs: int | None = None,
) -> list[str]:
    count = len(site.outputs)
    require(num_outputs in (None, count), f"num_outputs is {num_outputs}, but it has {count} outputs")
    return site.emit_many("split", count, x, integers(axis), either(sizes, split), count=count)


@translates("Slice", as_stored=True)
def slice_(
    site: Site,
    x: str,
    *bounds: str | None,
    starts: Sequence[int] = (),
    ends: Sequence[int] = (),
    axes: Sequence[int] = (),
) -> str:
    return site.emit("slice", x, *(bounds or (integers(starts), integers(ends), either(axes or None))))


@translates("Gather", as_stored=True)
def gather(site: Site, x: str, indices: str, *, axis: int = 0) -> str:
    return site.emit("gather", x, indices, integers(axis))


@translates("Pad", as_stored=True)
def pad(
    site: Site,
    x: str,
    widths: str | None = None,
    fill: str | None = None,
    axes: str | None = None,
    *,
    mode: PadMode = "constant",
    pads: Sequence[int] | None = None,
    value: float = 0.0,
) -> str:
    # ONNX lists every start, then every end.
    if (known := site.value(widths) if pads is None else integers(pads)) is not None:
        return site.emit("pad", x, np.reshape(known, (2, -1)).T.copy(), real(value) if value else fill, axes, mode=mode)
    rows = site.emit("transpose", site.emit("reshape", widths, integers([2, -1])))
    return site.emit("pad", x, rows, fill, axes, mode=mode)


@translates("DepthToSpace", "SpaceToDepth", as_stored=True)
def blocks(site: Site, x: str, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> str:
    op = "depth_to_space" if site.type == "DepthToSpace" else "space_to_depth"
    return site.emit(op, x, block=blocksize, blocks_first=mode == "DCR")
