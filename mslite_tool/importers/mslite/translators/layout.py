"""Primitives that reshape, cut, join and pad."""

from __future__ import annotations

import numpy as np

from mslite_tool.errors import UnsupportedError
from mslite_tool.graph import Array, Shape
from mslite_tool.importers.mslite.site import Site, either, translates
from mslite_tool.importers.site import integers, real
from mslite_tool.importers.unknown import unknown_value

_TO_THE_END = 2**31 - 1
_FORMAT_ORDERS = {("NCHW", "NHWC"): (0, 2, 3, 1), ("NHWC", "NCHW"): (0, 3, 1, 2)}


@translates("Reshape")
def reshape(site: Site, x: str, shape: str) -> str:
    return site.move("reshape", x, shape, zero_copies=True)


@translates("Flatten")
def flatten(site: Site, x: str, *, axis: int) -> str:
    return site.move("flatten", x, axis=axis)


@translates("Squeeze")
def squeeze(site: Site, x: str, axes: str | None = None, *, axis: Shape) -> str:
    return site.move("squeeze", x, either(axes, axis) if axes or axis else None)


@translates("Unsqueeze", "ExpandDims")
def unsqueeze(site: Site, x: str, axes: str | None = None, *, axis: Shape = ()) -> str:
    return site.move("unsqueeze", x, either(axes, axis))


@translates("Transpose")
def transpose(site: Site, x: str, order: str | None = None) -> str:
    return site.move("transpose", x, order)


@translates("FormatTranspose")
def format_transpose(site: Site, x: str, *, src_format: str, dst_format: str) -> str:
    if src_format == dst_format:
        return site.as_output(x)
    if (src_format, dst_format) not in _FORMAT_ORDERS:
        raise UnsupportedError(f"a change of layout from {src_format} to {dst_format}")
    return site.move("transpose", x, integers(_FORMAT_ORDERS[src_format, dst_format]))


@translates("ReverseV2")
def reverse(site: Site, x: str, axes: str | None = None, *, axis: Shape) -> str:
    return site.move("reverse", x, either(axes, axis))


@translates("BroadcastTo")
def broadcast_to(site: Site, x: str, target: str | None = None, *, shape: Shape) -> str:
    """An extent of -1 keeps the input's."""
    return site.move("expand", x, site.emit("abs", either(target, shape)))


@translates("TileFusion")
def tile(site: Site, x: str, repeats: str, *, dims: Shape) -> str:
    """`dims`, if given, lists the axes that `repeats` speaks of."""
    if dims:
        ones = site.emit("clip", site.shape_of(x), low=1, high=1)
        repeats = site.emit("scatter_elements", ones, integers(dims), site.reshaped(repeats, -1))
    return site.move("tile", x, repeats)


@translates("Concat")
def concat(site: Site, first: str, *others: str, axis: int) -> str:
    return site.emit("concat", *map(site.as_output, (first, *others)), axis=axis)


@translates("Stack")
def stack(site: Site, first: str, *others: str, axis: int) -> str:
    return site.emit("concat", *(site.move("unsqueeze", x, integers([axis])) for x in (first, *others)), axis=axis)


@translates("Split")
def split(site: Site, x: str, *, axis: int, size_splits: Shape) -> list[str]:
    count = len(site.outputs)
    parts = site.emit_many(
        "split", count, x, integers(axis), integers(size_splits) if any(size_splits) else None, count=count
    )
    return _stored_as_outputs(site, parts)


@translates("Unstack")
def unstack(site: Site, x: str, *, axis: int) -> list[str]:
    return _stored_as_outputs(site, site.emit_many("unstack", len(site.outputs), x, axis=axis))


def _stored_as_outputs(site: Site, parts: list[str]) -> list[str]:
    pairs = zip(parts, site.outputs, strict=True)
    return [x if site.tensor(x).quant == y.quant else site.emit("convert", x, like=y) for x, y in pairs]


@translates("SliceFusion")
def slice_by_size(site: Site, x: str, begin: str, size: str, *, axes: Shape) -> str:
    """A size of -1 runs to the end. `axes` may leave some out."""
    if not axes or axes == tuple(range(len(site.dims(0)))):
        return site.move("slice_by_size", x, begin, size)
    open_ended = site.emit("less", size, integers(0))
    ends = site.emit("where", open_ended, integers(_TO_THE_END), site.emit("add", begin, size))
    return site.move("slice", x, begin, ends, integers(axes))


@translates("StridedSlice")
def strided_slice(site: Site, x: str, begin: str, end: str, *rest: str, shrink_axis_mask: int) -> str:
    """TensorFlow's form ends with the strides. ONNX's has axes before them, and no masks."""
    if len(rest) == 2:
        return site.move("slice", x, begin, end, *rest)
    masks = {key: site.options[key] for key in ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask")}
    return site.move("strided_slice", x, begin, end, *rest, shrink_mask=shrink_axis_mask, **masks)


@translates("Crop")
def crop(site: Site, x: str, like: str, *, axis: int, offsets: Shape) -> str:
    """To the extents of `like`, from `axis` on. One offset stands for all those axes."""
    sizes = site.shape_of(like, axis)
    starts = site.emit("expand", integers(offsets or 0), site.shape_of(sizes))
    axes = site.emit("range", site.emit("neg", site.shape_of(sizes)), integers(0), integers(1))
    return site.move("slice", x, starts, site.emit("add", starts, sizes), axes)


def _padding(site: Site, value: float = 0.0) -> Array:
    """A padding value, stored as the output stores it."""
    output = site.outputs[0]
    return output.quant.encode(real(value), np.dtype(output.dtype)) if output.quant else real(value)


@translates("PadFusion")
def pad(
    site: Site,
    x: str,
    widths: str | None = None,
    value: str | None = None,
    *,
    paddings: tuple[Shape, ...],
    padding_mode: str,
    constant_value: float,
) -> str:
    fill = site.as_output(value) if value else _padding(site, constant_value)
    return site.move("pad", x, either(widths, paddings), fill, mode=padding_mode.lower())


@translates("DepthToSpace")
def depth_to_space(site: Site, x: str, *, block_size: int, mode: str) -> str:
    if mode not in ("", "DCR", "CRD"):
        raise unknown_value("mode", mode)
    return site.move("depth_to_space", x, block=block_size, channels_last=True, blocks_first=mode != "CRD")


@translates("SpaceToDepth")
def space_to_depth(site: Site, x: str, *, block_size: int) -> str:
    return site.move("space_to_depth", x, block=block_size, channels_last=True)


@translates("SpaceToBatch", "SpaceToBatchND")
def space_to_batch(
    site: Site,
    x: str,
    sides: str | None = None,
    widths: str | None = None,
    *,
    paddings: tuple[Shape, ...],
    block_size: Shape = (),
    block_shape: Shape = (),
) -> str:
    block = either(sides, block_size or block_shape)
    padded = site.move("pad", x, either(widths, paddings), _padding(site), site.block_axes(block))
    return site.emit("space_to_batch", padded, block)


@translates("BatchToSpace", "BatchToSpaceND")
def batch_to_space(
    site: Site,
    x: str,
    sides: str | None = None,
    widths: str | None = None,
    *,
    crops: tuple[Shape, ...],
    block_size: Shape = (),
    block_shape: Shape = (),
) -> str:
    block = either(sides, block_size or block_shape)
    whole = site.move("batch_to_space", x, block)
    return site.emit("pad", whole, site.emit("neg", either(widths, crops)), None, site.block_axes(block))
