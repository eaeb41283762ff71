"""Pooling over a sliding window, or over the whole image."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from mslite_tool.graph import Array, Shape, TensorType
from mslite_tool.ops.registry import Operand, op
from mslite_tool.ops.rules import require
from mslite_tool.ops.traits import Trait
from mslite_tool.ops.window import Pads, Window, from_channels_last, join_image, sliding, split_image, to_channels_last

Kind = Literal["max", "average", "l2"]  # l2 is the root of the mean square


def _pool_shape(x: Operand, *, kernel: Shape, channels_last: bool = False, **attrs: Any) -> Shape:
    batch, image, channels = split_image(x.shape, channels_last)
    window = sliding(image, kernel or image, **attrs)
    for pair, k, d in zip(window.pads, window.kernel, window.dilations, strict=True):
        require(max(pair) <= (k - 1) * d, f"pads {list(pair)} would hold a whole window")
    return join_image(batch, window.result, channels, channels_last)


def _windows(x: Array, window: Window, fill: Any) -> Array:
    """A view of channels-last `x` as [batch, *result, channels, *kernel]."""
    padded = window.padded(x, fill)
    spans = [(k - 1) * d + 1 for k, d in zip(window.kernel, window.dilations, strict=True)]
    views = np.lib.stride_tricks.sliding_window_view(padded, spans, axis=tuple(range(1, x.ndim - 1)))
    starts = [slice(0, n * s, s) for n, s in zip(window.result, window.strides, strict=True)]
    taps = [slice(None, None, d) for d in window.dilations]
    return views[:, *starts, :, *taps]


def fold_windows(x: Array, window: Window, combine: np.ufunc, fill: Any) -> Array:
    """Combine the elements of each window of channels-last `x`."""
    return combine.reduce(_windows(x, window, fill), axis=tuple(range(-len(window.kernel), 0)))


def window_sizes(window: Window, count_pads: bool) -> Array:
    """What each window's sum is divided by. The overhang of `ceil_mode` never counts."""
    if count_pads:
        image = tuple(n + sum(pair) for n, pair in zip(window.image, window.pads, strict=True))
        window = replace(window, image=image, pads=((0, 0),) * len(image))
    return fold_windows(np.broadcast_to(np.int64(1), (1, *window.image, 1)), window, np.add, 0)


@op(shape=_pool_shape, traits=Trait.SUMS | Trait.STANDALONE)
def pool(
    x: Array,
    *,
    kind: Kind,
    kernel: Shape = (),
    strides: Shape = (),
    dilations: Shape = (),
    pads: Pads = (),
    ceil_mode: bool = False,
    count_pads: bool = False,
    channels_last: bool = False,
) -> Array:
    """Without `kernel`, the window is the whole image."""
    x = to_channels_last(x, channels_last)
    image = x.shape[1:-1]
    window = sliding(image, kernel or image, strides=strides, dilations=dilations, pads=pads, ceil_mode=ceil_mode)
    if kind == "max":
        y = fold_windows(x, window, np.maximum, -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min)
    else:
        y = fold_windows(x * x if kind == "l2" else x, window, np.add, 0) / window_sizes(window, count_pads)
    return from_channels_last(np.sqrt(y) if kind == "l2" else y, channels_last)


@op(shape=_pool_shape)
def lp_pool(x: Array, *, p: int, kernel: Shape, strides: Shape, dilations: Shape, pads: Pads, ceil_mode: bool) -> Array:
    """The p-norm of each window of a channels-first image."""
    image = x.shape[2:]
    window = sliding(image, kernel or image, strides=strides, dilations=dilations, pads=pads, ceil_mode=ceil_mode)
    return np.moveaxis(fold_windows(np.moveaxis(np.abs(x) ** p, 1, -1), window, np.add, 0), -1, 1) ** (1 / p)


def _indices_type(x: Operand, **attrs: Any) -> TensorType:
    return TensorType(np.dtype(np.int64), _pool_shape(x, **attrs))


@op(shape=_indices_type)
def max_pool_indices(
    x: Array, *, kernel: Shape, strides: Shape, dilations: Shape, pads: Pads, ceil_mode: bool, column_major: bool
) -> Array:
    """Where in flat, channels-first `x` each window's first maximum lies. `column_major` flips the spatial axes."""
    window = sliding(x.shape[2:], kernel, strides=strides, dilations=dilations, pads=pads, ceil_mode=ceil_mode)
    places = np.arange(x.size).reshape(x.shape)
    if column_major:
        places = places.reshape(*x.shape[:2], *x.shape[:1:-1]).transpose(0, 1, *range(x.ndim - 1, 1, -1))

    def rows(source: Array, fill: float) -> Array:
        views = _windows(np.moveaxis(source, 1, -1), window, fill)
        return views.reshape(*views.shape[: x.ndim], math.prod(kernel))

    best = rows(x.astype(np.float64), -np.inf).argmax(-1, keepdims=True)
    return np.moveaxis(np.take_along_axis(rows(places, -1), best, -1)[..., 0], -1, 1)
