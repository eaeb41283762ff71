"""Reductions, pooling and normalisations."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from kernels_cy import parameters
from kernels_cy.axis import L2Normalize, LayerNorm, LocalResponseNorm, Reduce, RmsNorm, Softmax
from kernels_cy.step import Step
from kernels_cy.windows import Pool
from mslite_tool.ops.pooling import window_sizes
from mslite_tool.ops.reduction import reduced_axes
from mslite_tool.ops.window import Window, sliding
from mslite_tool.planner.lowering.calls import Calls
from mslite_tool.planner.lowering.table import Domain, lowers
from mslite_tool.planner.unit import Unit
from mslite_tool.planner.view import View, inverse


def channels_last(x: View, unit: Unit) -> View:
    return x if unit.attrs["channels_last"] else x.moved(1, -1)


def as_in_file(y: View, unit: Unit) -> View:
    return y if unit.attrs["channels_last"] else y.moved(-1, 1)


def planar(x: View) -> View:
    """A dense channels-last image with one or two spatial axes, as NHWC."""
    return x if x.ndim == 4 else x.reshaped(x.shape[0], 1, *x.shape[1:])


def planar_window(window: Window) -> parameters.Window:
    extra = 2 - len(window.kernel)
    kernel, strides, dilations = ((1,) * extra + each for each in (window.kernel, window.strides, window.dilations))
    return parameters.Window(kernel, strides, dilations, (0,) * extra + tuple(before for before, _ in window.pads))


def reduced(
    calls: Calls, kernel: Callable[..., Step], x: View, axes: Sequence[int], *args: Any, dtype: DTypeLike | None = None
) -> View:
    """`kernel(x, y, *args)` from [outer, extent, inner] to [outer, inner]. Keeps the reduced axes, with extent 1."""
    order = [axis for axis in x.order if x.shape[axis] > 1]
    places = [place for place, axis in enumerate(order) if axis in axes]
    if places and places[-1] - places[0] >= len(places):  # they are not neighbours in memory
        order.sort(key=axes.__contains__)
    first = next((place for place, axis in enumerate(order) if axis in axes), 0)
    outer, extent = math.prod(x.shape[axis] for axis in order[:first]), math.prod(x.shape[axis] for axis in axes)
    order = [axis for axis in range(x.ndim) if x.shape[axis] == 1] + order
    y = calls.empty(
        x.dtype if dtype is None else dtype, [1 if axis in axes else n for axis, n in enumerate(x.shape)], order
    )
    source = calls.dense(x.transposed(order)).reshaped(outer, extent, y.size // outer)
    calls(kernel, source, y.transposed(order).reshaped(outer, y.size // outer), *args)
    return y


def _reduced(calls: Calls, x: View, axes: Sequence[int], kind: str) -> View:
    fold = ("sum", 1 / math.prod(x.shape[axis] for axis in axes)) if kind in ("mean", "average") else (kind, 1)
    return reduced(calls, Reduce, x, axes, *fold)


@lowers(Domain.FLOAT, "reduce")
def _reduce(calls: Calls, unit: Unit, x: View, *_: View | None) -> View | None:
    if unit.attrs["kind"] in ("any", "all"):
        return None
    axes = reduced_axes(unit.constant(1), x.ndim, unit.attrs["empty_means_all"])
    return _reduced(calls, x, axes, unit.attrs["kind"]).reshaped(*unit.y.shape)


@lowers(Domain.FLOAT, "pool")
def _pool(calls: Calls, unit: Unit, x: View) -> View | None:
    x, attrs, kind = channels_last(x, unit), dict(unit.attrs), unit.attrs["kind"]
    window = sliding(x.shape[1:-1], attrs.pop("kernel") or x.shape[1:-1], **attrs)
    if window.kernel == window.image and not any(map(any, window.pads)) and kind != "l2" and max(window.dilations) == 1:
        return as_in_file(_reduced(calls, x, range(1, x.ndim - 1), kind), unit)
    if x.ndim > 5 or (x.ndim == 5 and kind == "l2"):
        return None
    y, scales = calls.empty(x.dtype, (x.shape[0], *window.result, x.shape[-1])), None
    if kind != "max":
        with np.errstate(divide="ignore"):
            scales = (1 / window_sizes(window, attrs["count_pads"])).astype(np.float32)
    fold = {"max": "max", "average": "sum", "l2": "sum_squares"}[kind]
    source, target, geometry = calls.dense(x), y, planar_window(window)
    if x.ndim == 5:  # first within each slice of the volume, and then across the slices
        (batch, depth, *_), (*_, height, width, channels) = x.shape, y.shape
        slices = calls.empty(x.dtype, (batch * depth, height, width, channels))
        within = parameters.Window(*(each[1:] for each in geometry))
        calls(Pool, source.reshaped(-1, *x.shape[2:]), slices, fold, within, None)
        source, target = (each.reshaped(batch, -1, height * width, channels) for each in (slices, y))
        geometry = parameters.Window(
            *((each[0], neutral) for each, neutral in zip(geometry, (1, 1, 1, 0), strict=True))
        )
    target = planar(target)
    calls(Pool, planar(source), target, fold, geometry, None if scales is None else scales.reshape(target.shape[1:3]))
    return as_in_file(y, unit)


def by_rows(
    calls: Calls, kernel: Callable[..., Step], x: View, axes: Sequence[int], *args: Any, dtype: DTypeLike | None = None
) -> View:
    """`kernel(x, y, *args)` on matrices whose rows run along `axes`."""
    axes = [axis % x.ndim for axis in axes]
    order = [axis for axis in x.order if axis not in axes] + axes
    source, length = calls.dense(x.transposed(order)), math.prod(x.shape[axis] for axis in axes)
    y = calls.empty(x.dtype if dtype is None else dtype, source.shape)
    calls(kernel, *(each.reshaped(x.size // length, length) for each in (source, y)), *args)
    return y.transposed(inverse(order))


@lowers(Domain.FLOAT, "softmax", "log_softmax")
def _softmax(calls: Calls, unit: Unit, x: View) -> View:
    return by_rows(calls, Softmax, x, [unit.attrs["axis"]], unit.attrs.get("beta", 1), unit.op == "log_softmax")


@lowers(Domain.FLOAT, "l2_normalize")
def _l2_normalize(calls: Calls, unit: Unit, x: View) -> View:
    return by_rows(calls, L2Normalize, x, [unit.attrs["axis"]], unit.attrs["epsilon"])


@lowers(Domain.FLOAT, "lrn")
def _lrn(calls: Calls, unit: Unit, x: View) -> View:
    settings = (unit.attrs[key] for key in ("before", "after", "bias", "alpha", "beta"))
    return by_rows(calls, LocalResponseNorm, x, [unit.attrs["axis"]], *settings)


@lowers(Domain.FLOAT, "layer_norm", "rms_norm", takes_fused=True)
def _layer_norm(calls: Calls, unit: Unit, x: View, scale: View | None = None, bias: View | None = None) -> View | None:
    first = unit.attrs["axis"] % x.ndim
    row = x.shape[first:]
    if unit.scale is not None and unit.shift is not None:
        scale, bias = (calls.constant(each, np.float32) for each in (unit.scale, unit.shift))
    if any(each and (each.dtype != x.dtype or math.prod(each.shape[: -len(row)]) > 1) for each in (scale, bias)):
        return None

    def flat(each: View | None) -> View | None:
        return each and calls.dense(each.reshaped(*each.shape[-len(row) :]).broadcast(row)).reshaped(math.prod(row))

    kernel = LayerNorm if unit.op == "layer_norm" else RmsNorm
    return by_rows(calls, kernel, x, range(first, x.ndim), flat(scale), flat(bias), unit.attrs["epsilon"])
