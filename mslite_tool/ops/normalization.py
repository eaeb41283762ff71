"""Ops that rescale values by statistics of their neighbours or channel."""

from __future__ import annotations

import math

import numpy as np

from mslite_tool.graph import Array, Shape
from mslite_tool.ops.registry import Operand, op
from mslite_tool.ops.rules import axis_of, require, require_fits
from mslite_tool.ops.traits import WEIGHTED, Trait


def _along_axis(x: Operand, *, axis: int, **_: object) -> Shape:
    axis_of(axis, x.ndim)
    return x.shape


def _batch_norm_shape(x: Operand, *statistics: Operand | None, axis: int, **_: object) -> Shape:
    channels = x.shape[axis_of(axis, x.ndim)]
    require(all(s is None or s.size == channels for s in statistics), f"its parameters are not for {channels} channels")
    return x.shape


@op(shape=_batch_norm_shape, traits=Trait.HOSTS, roles=WEIGHTED)
def batch_norm(
    x: Array, scale: Array | None, bias: Array | None, mean: Array, variance: Array, *, epsilon: float, axis: int
) -> Array:
    y = (np.moveaxis(x, axis, -1) - mean.ravel()) / np.sqrt(variance.ravel() + epsilon)
    y = y if scale is None else y * scale.ravel()
    return np.moveaxis(y if bias is None else y + bias.ravel(), -1, axis)


def _layer_norm_shape(
    x: Operand, scale: Operand | None = None, bias: Operand | None = None, *, axis: int, **_: object
) -> Shape:
    require_fits(scale, x.shape, "scale")
    require_fits(bias, x.shape, "bias")
    return _along_axis(x, axis=axis)


@op(shape=_layer_norm_shape, traits=Trait.STANDALONE, roles=WEIGHTED)
def layer_norm(
    x: Array, scale: Array | None = None, bias: Array | None = None, *, epsilon: float, axis: int = -1
) -> Array:
    """Normalises over `axis` and all that follow it."""
    mean, factor = layer_moments(x, epsilon=epsilon, axis=axis)
    y = (x - mean) * factor
    y = y if scale is None else y * scale
    return y if bias is None else y + bias


@op(shape=_along_axis, traits=Trait.STANDALONE)
def rms_norm(x: Array, *, epsilon: float, axis: int = -1) -> Array:
    """Over `axis` and all that follow it."""
    squares = np.square(x).sum(tuple(range(axis % x.ndim, x.ndim)), keepdims=True)
    return x / np.sqrt(squares / math.prod(x.shape[axis:]) + epsilon)


def _moments_shapes(x: Operand, *, axis: int, **_: object) -> list[Shape]:
    first = axis_of(axis, x.ndim)
    return [x.shape[:first] + (1,) * (x.ndim - first)] * 2


@op(shape=_moments_shapes)
def layer_moments(x: Array, *, epsilon: float, axis: int) -> tuple[Array, Array]:
    """The mean that `layer_norm` subtracts, and the factor that it then applies."""
    axes = tuple(range(axis % x.ndim, x.ndim))
    count = math.prod(x.shape[axis:])
    mean = x.sum(axes, keepdims=True) / count
    return mean, 1 / np.sqrt(np.square(x - mean).sum(axes, keepdims=True) / count + epsilon)


@op(shape=_along_axis)
def log_softmax(x: Array, *, axis: int = -1) -> Array:
    shifted = x - x.max(axis, keepdims=True, initial=-np.inf)
    # Leaving the largest term, 1, out of the sum keeps the digits of a probability that is nearly 1.
    others = (np.exp(shifted) - hardmax(shifted, axis=axis)).sum(axis, keepdims=True)
    return shifted - np.log1p(others)


@op(shape=_along_axis, traits=Trait.STANDALONE)
def softmax(x: Array, *, axis: int = -1, beta: float = 1.0) -> Array:
    scaled = x * beta
    terms = np.exp(scaled - scaled.max(axis, keepdims=True, initial=-np.inf))
    return terms / terms.sum(axis, keepdims=True)


@op(shape=_along_axis)
def hardmax(x: Array, *, axis: int = -1) -> Array:
    """1 at the first largest value, and 0 elsewhere."""
    y = np.zeros_like(x)
    if x.size:
        np.put_along_axis(y, x.argmax(axis, keepdims=True), 1, axis)
    return y


@op(shape=_along_axis)
def l2_normalize(x: Array, *, axis: int = -1, epsilon: float = 0.0) -> Array:
    """`epsilon` is the least norm that is divided by."""
    return x / np.maximum(np.sqrt(np.square(x).sum(axis, keepdims=True)), epsilon)


def _lrn_shape(x: Operand, *, axis: int, before: int, after: int, **_: object) -> Shape:
    require(before >= 0 and after >= -1, "the window is empty")
    return _along_axis(x, axis=axis)


@op(shape=_lrn_shape)
def lrn(x: Array, *, axis: int, before: int, after: int, bias: float, alpha: float, beta: float) -> Array:
    """x / (bias + alpha * sum of squares of channels c - before .. c + after) ** beta."""
    squares = np.moveaxis(np.square(x), axis, 0)
    sums = np.zeros_like(squares)
    for channel in range(len(squares)):
        sums[channel] = squares[max(channel - before, 0) : channel + after + 1].sum(0)
    return x / (bias + alpha * np.moveaxis(sums, 0, axis)) ** beta
