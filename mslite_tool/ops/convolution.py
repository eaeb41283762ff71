"""Convolution and its transpose, over any number of spatial axes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from mslite_tool import limits
from mslite_tool.graph import Array, Shape, TensorType
from mslite_tool.ops.registry import Operand, op
from mslite_tool.ops.rules import require
from mslite_tool.ops.traits import PRODUCT, WEIGHTED
from mslite_tool.ops.window import (
    Pads,
    from_channels_last,
    join_image,
    scattering,
    sliding,
    split_image,
    to_channels_last,
)


def _check_channels(channels: int, taken: int, made: int, w: Operand, bias: Operand | None, groups: int) -> None:
    require(groups > 0 and w.shape[0] % groups == 0, f"weights {list(w.shape)} do not split into {groups} groups")
    require(channels == taken, f"the input has {channels} channels, but the weights take {taken}")
    require(bias is None or bias.size == made, f"the bias does not have {made} values")


def _conv_shape(x: Operand, w: Operand, bias: Operand | None = None, **attrs: Any) -> Shape:
    batch, image, channels = split_image(x.shape, attrs["channels_last"])
    window = sliding(image, w.shape[2:], **attrs)
    groups = attrs["groups"] or channels // max(w.shape[1], 1)
    _check_channels(channels, w.shape[1] * groups, w.shape[0], w, bias, groups)
    return join_image(batch, window.result, w.shape[0], attrs["channels_last"])


def _conv_macs(y: TensorType, _x: Operand, w: Operand, *_: object, **__: object) -> int:
    return y.size * math.prod(w.shape[1:])


def _grouped_product(x: Array, w: Array) -> Array:
    """[..., groups * in] times [groups, in, out] gives [..., groups * out]."""
    groups, taken, made = w.shape
    rows = x.reshape(math.prod(x.shape[:-1]), groups, taken)
    product = rows * w[:, 0] if taken == 1 else (rows.swapaxes(0, 1) @ np.ascontiguousarray(w)).swapaxes(0, 1)
    return product.reshape(*x.shape[:-1], groups * made)


@op(shape=_conv_shape, macs=_conv_macs, traits=PRODUCT, roles=WEIGHTED)
def conv(
    x: Array,
    w: Array,
    bias: Array | None = None,
    *,
    strides: Shape = (),
    dilations: Shape = (),
    pads: Pads = (),
    groups: int | None = None,
    channels_last: bool = False,
) -> Array:
    """`w` is [out, in / groups, *kernel]. Without `groups`, the channel counts imply it."""
    x = to_channels_last(x, channels_last)
    groups = groups or x.shape[-1] // w.shape[1]
    window = sliding(x.shape[1:-1], w.shape[2:], strides=strides, dilations=dilations, pads=pads)
    padded = window.padded(x, 0)
    grouped: Any = w.reshape(groups, len(w) // groups, *w.shape[1:]).swapaxes(1, 2)
    y = np.zeros((len(x), *window.result, len(w)), np.result_type(x, w))
    for tap, region in window.taps(window.result):
        y += _grouped_product(padded[:, *region], grouped[..., *tap])
    return from_channels_last(y if bias is None else y + bias.ravel(), channels_last)


def _transposed_shape(
    x: Operand, w: Operand, bias: Operand | None = None, size: Operand | None = None, **attrs: Any
) -> Shape:
    batch, image, channels = split_image(x.shape, attrs["channels_last"])
    window = scattering(image, w.shape[2:], output_size=tuple(size.value) if size else (), **attrs)
    made = w.shape[1] * attrs["groups"]
    _check_channels(channels, w.shape[0], made, w, bias, attrs["groups"])
    return join_image(batch, window.result, made, attrs["channels_last"])


def _transposed_macs(_y: TensorType, x: Operand, w: Operand, *_: object, **__: object) -> int:
    return x.size * math.prod(w.shape[1:])


@op(shape=_transposed_shape, macs=_transposed_macs, traits=PRODUCT, roles=WEIGHTED)
def conv_transpose(
    x: Array,
    w: Array,
    bias: Array | None = None,
    size: Array | None = None,
    *,
    strides: Shape = (),
    dilations: Shape = (),
    pads: Pads = (),
    output_padding: Shape = (),
    groups: int = 1,
    channels_last: bool = False,
) -> Array:
    """`w` is [in, out / groups, *kernel]. `size` gives the result's spatial extents outright."""
    x = to_channels_last(x, channels_last)
    window = scattering(
        x.shape[1:-1],
        w.shape[2:],
        strides=strides,
        dilations=dilations,
        pads=pads,
        output_padding=output_padding,
        output_size=() if size is None else tuple(size),
    )
    extents = [n + before + max(after, 0) for n, (before, after) in zip(window.result, window.pads, strict=True)]
    shape = (len(x), *extents, w.shape[1] * groups)
    limits.TENSOR_BYTES.check(math.prod(shape) * 4, "the uncropped result")
    y = np.zeros(shape, np.result_type(x, w))
    grouped: Any = w.reshape(groups, len(w) // groups, *w.shape[1:])
    for tap, region in window.taps(window.image):
        y[:, *region] += _grouped_product(x, grouped[..., *tap])
    y = y[:, *(slice(before, before + n) for n, (before, _) in zip(window.result, window.pads, strict=True))]
    return from_channels_last(y if bias is None else y + bias.ravel(), channels_last)
