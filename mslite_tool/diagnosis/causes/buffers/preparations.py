"""Preprocessing steps in which an application may differ from the code that trained the model."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mslite_tool.diagnosis.causes.buffers.misreadings import read_as, written_as
from mslite_tool.diagnosis.causes.hints import HintKind
from mslite_tool.graph import Array, Tensor, is_float
from mslite_tool.tensorio.picture_files import LUMA

_IMAGENET_MEAN, _IMAGENET_STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
_IMAGENET = "ImageNet mean and std"
# Each way of scaling pixels, as (x - mean) / std of values from 0 to 1.
_SCALINGS: dict[str, tuple[Any, Any]] = {
    "0-255": (0.0, 1 / 255),
    "0-1": (0.0, 1.0),
    "-1..1": (0.5, 0.5),
    _IMAGENET: (_IMAGENET_MEAN, _IMAGENET_STD),
}
_RARER_SCALINGS: dict[str, tuple[Any, Any]] = {
    "0-255 less ImageNet's mean": (np.array([123.68, 116.779, 103.939]) / 255, 1 / 255),
    "-128..127": (128 / 255, 1 / 255),
    "CLIP's mean and std": (
        np.array([0.48145466, 0.4578275, 0.40821073]),
        np.array([0.26862954, 0.26130258, 0.27577711]),
    ),
}
_PCM = 2**15


class Step(NamedTuple):
    kind: HintKind
    text: str
    apply: Callable[[Array], Array]
    is_usual: bool = True


def colour_axis(x: Array) -> int | None:
    return next((axis for axis in (1, x.ndim - 1, 0) if x.ndim > 2 and x.shape[axis] == 3), None)


def preparations(tensor: Tensor, x: Array, dtype: np.dtype[Any]) -> list[list[Step]]:
    if not is_float(x.dtype) and x.dtype not in (np.uint8, np.int8):
        return []
    colours = colour_axis(x)
    likely, unlikely = _scales(x, colours)
    families = [list(_layouts(x)), list(_channel_orders(colours)), [*_types(tensor, dtype), *likely]]
    combinations = ([c for c in each if c] for each in itertools.product(*([None, *family] for family in families)))
    rare = [*_orientations(x, colours), *_colour_formats(x, colours), *unlikely]
    return sorted([*filter(None, combinations), *([each._replace(is_usual=False)] for each in rare)], key=len)


def _layouts(x: Array) -> Iterator[Step]:
    """The common layout mistakes. Only these are tried in combination with other mistakes."""
    if x.ndim < 3 or sum(extent > 1 for extent in x.shape) < 2:
        return
    orders = {"NHWC": [0, *range(2, x.ndim), 1], "NCHW": [0, x.ndim - 1, *range(1, x.ndim - 1)]}
    for name, order in orders.items():
        yield Step(HintKind.INPUT_LAYOUT, f"is read as {name} data, and transposed", partial(read_as, order))
    other = "NHWC" if x.shape[1] <= x.shape[-1] else "NCHW"
    text = f"has its bytes in {other} order: the reference was fed the wrong layout"
    yield Step(HintKind.INPUT_LAYOUT, text, partial(written_as, orders[other]))


def _channel_orders(colours: int | None) -> Iterator[Step]:
    if colours is not None:
        yield Step(
            HintKind.INPUT_CHANNEL_ORDER, "has its channels reversed (RGB and BGR)", lambda v: np.flip(v, colours)
        )


def _types(tensor: Tensor, dtype: np.dtype[Any]) -> Iterator[Step]:
    """What goes wrong in filling an 8-bit buffer."""

    def on_raw(text: str, change: Callable[[Array], Array]) -> Step:
        return Step(HintKind.INPUT_TYPE, text, lambda v: tensor.real(change(v).astype(np.int64).astype(dtype)) * 1.0)

    if dtype.kind not in "iu" or dtype.itemsize > 1:
        return
    given, taken = ("unsigned", "signed") if dtype.kind == "i" else ("signed", "unsigned")
    yield on_raw(
        f"holds {given} bytes that are read as {taken}: the offset of 128 is missing",
        lambda v: tensor.stored(v, dtype) + np.int16(128),
    )
    if tensor.quant and tensor.quant.axis is None:
        zero, bounds = tensor.quant.zero_point, np.iinfo(dtype)
        yield on_raw(
            "is quantised without its zero point",
            lambda v: (tensor.stored(v, dtype) - np.int16(zero)).clip(bounds.min, bounds.max),
        )
        yield on_raw("is cast to integers, not quantised by its scale", np.trunc)


def _orientations(x: Array, colours: int | None) -> Iterator[Step]:
    planes = [axis for axis in range(x.ndim) if x.shape[axis] > 1 and axis != colours and (axis or x.ndim < 3)]
    if len(planes) != 2:
        return
    (rows, columns), kind = planes, HintKind.INPUT_ORIENTATION
    yield Step(kind, "is upside down, as OpenGL and BMP files store it", lambda v: np.flip(v, rows))
    yield Step(kind, "is mirrored, as a front camera gives it", lambda v: np.flip(v, columns))
    yield Step(kind, "has its rows and columns exchanged", lambda v: v.swapaxes(rows, columns).reshape(x.shape))
    for turns in (1, 2, 3) if x.shape[rows] == x.shape[columns] else (2,):
        yield Step(
            kind, f"is turned by {90 * turns} degrees anticlockwise", partial(np.rot90, k=turns, axes=(rows, columns))
        )


def _colour_formats(x: Array, colours: int | None) -> Iterator[Step]:
    def on_pixels(kind: HintKind, text: str, change: Callable[[Array], Array]) -> Step:
        return Step(kind, text, lambda v: np.moveaxis(change(np.moveaxis(v, colours or 0, -1)), -1, colours or 0))

    def with_alpha(v: Array) -> Array:
        opaque = np.full((*v.shape[:-1], 1), 255 if v.max() > 3 else 1)
        return np.concatenate([v, opaque], -1).ravel()[: v.size].reshape(v.shape)

    if colours is not None:
        yield on_pixels(HintKind.INPUT_CHANNEL_ORDER, "is made grey", lambda v: np.stack([v @ LUMA] * 3, -1))
        yield on_pixels(HintKind.INPUT_LAYOUT, "is RGBA data that is read as RGB", with_alpha)


def _scales(x: Array, colours: int | None) -> tuple[list[Step], list[Step]]:
    """The likely rescalings, from the range that `x` seems to have, and the unlikely ones, such as scaling twice."""

    def rescaled(text: str, old: str, new: str) -> Step:
        shape = [3 if axis == colours else 1 for axis in range(x.ndim)]
        a, b, c, d = (np.reshape(v, shape) if np.ndim(v) else v for v in (*known[old], *known[new]))
        return Step(HintKind.INPUT_SCALE, f"is rescaled {text} {old} to {new}", lambda v: (v * b + a - c) / d)

    known = {k: v for k, v in (_SCALINGS | _RARER_SCALINGS).items() if colours is not None or not np.ndim(v[0])}
    low, high = x.min(), x.max()
    if low >= 0:
        current = "0-1" if high <= 1.001 else "0-255"
    else:
        current = "-1..1" if max(-low, high) <= 1.01 or colours is None else _IMAGENET
    usual = [name for name in known if name in _SCALINGS]
    likely = [rescaled("from", current, new) for new in usual if new != current]
    unlikely = [rescaled("from", current, new) for new in known if new not in usual]
    unlikely += (rescaled("as if from", old, new) for old, new in itertools.permutations(usual, 2) if old != current)
    if current != "0-255":
        likely.append(Step(HintKind.INPUT_SCALE, "is divided by 255 once more", lambda v: v / 255))
    if colours is None:
        unlikely.append(Step(HintKind.INPUT_SCALE, "is 16-bit sound that was not divided by 32768", lambda v: v * _PCM))
        unlikely.append(Step(HintKind.INPUT_SCALE, "is divided by 32768, as 16-bit sound is", lambda v: v / _PCM))
    return likely, unlikely
