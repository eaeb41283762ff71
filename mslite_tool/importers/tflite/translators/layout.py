"""Operators that reshape, cut, join and pad."""

from __future__ import annotations

import numpy as np

from mslite_tool.errors import ModelError
from mslite_tool.importers.table import Translator
from mslite_tool.importers.tflite.site import TRANSLATORS, Site, int32, translates


def _same_inputs(op: str) -> Translator:
    return lambda site, x, parameter: site.result(op, x, parameter)


TRANSLATORS.update(
    TRANSPOSE=_same_inputs("transpose"),
    EXPAND_DIMS=_same_inputs("unsqueeze"),
    REVERSE_V2=_same_inputs("reverse"),
    BROADCAST_TO=_same_inputs("expand"),
    TILE=_same_inputs("tile"),
    FILL=_same_inputs("fill"),
)


@translates("RESHAPE")
def reshape(site: Site, x: str, shape: str = "", *, new_shape: list[int] | None = None) -> str:
    """The second input wins if it is a vector. In the options, old files write a scalar's shape as [0]."""
    if shape and (new_shape is None or len(site.tensor(shape).shape or (0,)) == 1):
        return site.result("reshape", x, shape)
    return site.result("reshape", x, int32([] if new_shape in (None, [0]) else new_shape))


@translates("SQUEEZE")
def squeeze(site: Site, x: str, *, squeeze_dims: list[int] | None = None) -> str:
    return site.result("squeeze", x, int32(squeeze_dims) if squeeze_dims else None)


@translates("SLICE")
def slice_(site: Site, x: str, begin: str, size: str) -> str:
    return site.result("slice_by_size", x, begin, size)


@translates("STRIDED_SLICE")
def strided_slice(
    site: Site,
    x: str,
    begin: str,
    end: str,
    strides: str,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    offset: bool = False,
) -> str:
    return site.result(
        "strided_slice",
        x,
        begin,
        site.emit("add", begin, end) if offset else end,
        strides,
        begin_mask=begin_mask,
        end_mask=end_mask,
        ellipsis_mask=ellipsis_mask,
        new_axis_mask=new_axis_mask,
        shrink_mask=shrink_axis_mask,
    )


@translates("CONCATENATION")
def concatenation(site: Site, first: str, *rest: str, axis: int = 0) -> str:
    """Only uint8 parts may differ from the output in scale; the runtime copies any others as they are."""

    def rescaled(x: str) -> str:
        quant, wanted = site.tensor(x).quant, site.output.quant
        differs = quant and wanted and quant != wanted and site.tensor(x).dtype == np.uint8
        return site.result("rescale_part", x) if differs else x

    return site.result("concat", *map(rescaled, (first, *rest)), axis=axis)


@translates("PACK")
def pack(site: Site, first: str, *rest: str, axis: int = 0) -> str:
    return site.result("concat", *(site.emit("unsqueeze", x, int32([axis])) for x in (first, *rest)), axis=axis)


@translates("UNPACK")
def unpack(site: Site, x: str, *, axis: int = 0) -> list[str]:
    return site.results("unstack", x, axis=axis)


@translates("SPLIT")
def split(site: Site, axis: str, x: str) -> list[str]:
    return split_v(site, x, "", axis)


@translates("SPLIT_V")
def split_v(site: Site, x: str, sizes: str, axis: str) -> list[str]:
    if not site.outputs:
        raise ModelError("it has no outputs")
    return site.results("split", x, axis, sizes, count=len(site.outputs))


@translates("PAD", "PADV2")
def pad(site: Site, x: str, pads: str, value: str = "") -> str:
    return site.result("pad", x, pads, value or site.zero(site.output.name))


@translates("MIRROR_PAD")
def mirror_pad(site: Site, x: str, pads: str, *, mode: str = "REFLECT") -> str:
    return site.result("pad", x, pads, mode=mode.lower())


def _blocks(op: str) -> Translator:
    return lambda site, x, *, block_size: site.result(op, x, block=block_size, channels_last=True)


TRANSLATORS.update(DEPTH_TO_SPACE=_blocks("depth_to_space"), SPACE_TO_DEPTH=_blocks("space_to_depth"))


@translates("SPACE_TO_BATCH_ND")
def space_to_batch(site: Site, x: str, block: str, pads: str) -> str:
    padded = site.emit("pad", x, pads, site.zero(site.output.name), site.block_axes(block))
    return site.result("space_to_batch", padded, block)


@translates("BATCH_TO_SPACE_ND")
def batch_to_space(site: Site, x: str, block: str, crops: str) -> str:
    whole = site.emit("batch_to_space", x, block)
    return site.result("pad", whole, site.emit("neg", crops), None, site.block_axes(block))
