"""The sums within an op that its result does not show, and that overflow where they are kept in float16."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from mslite_tool.graph import Array, Node
from mslite_tool.ops import OPS

MOST = float(np.finfo(np.float16).max)
_STOPS = 16  # A product's running sum is read at this many points.
_PRODUCTS = ("conv", "dense", "matmul")


def operands_of_sums(node: Node) -> tuple[str, ...]:
    """The tensors that `peak_of_sums` needs; none if the op has no such sums."""
    return (node.outputs[0], *node.inputs[: 1 + (node.op in _PRODUCTS)]) if node.op in _SUMS else ()


def peak_of_sums(node: Node, *operands: Array) -> float:
    """It may be 0 for sums that surely fit float16."""
    return float(np.abs(_SUMS[node.op](node, *operands)).max(initial=0))


def _of_mean(node: Node, y: Array, x: Array) -> Array:
    kind, kernel = node.attrs["kind"], node.attrs.get("kernel")
    return y.astype(float) * (math.prod(kernel) if kernel else x.size / max(y.size, 1)) * (kind in ("mean", "average"))


def _of_squares(node: Node, _: Array, x: Array, is_centred: bool = False) -> Array:
    axes = node.attrs["axis"] if node.op == "l2_normalize" else tuple(range(node.attrs["axis"] % x.ndim, x.ndim))
    return np.square(x - is_centred * x.mean(axes, float, keepdims=True)).sum(axes)


def _of_product(node: Node, y: Array, x: Array, w: Array) -> Array:
    """The running sums over the input's channels, where later terms cancel them and the result fits."""
    axis = 1 if node.op != "matmul" else max(w.ndim - 2 + bool(node.attrs.get("transpose_b")), 0)
    summed = tuple(range(1, w.ndim)) if node.op == "conv" else axis
    if not np.linalg.norm(x) * np.sqrt(np.square(w).sum(summed).max(initial=0)) > MOST:
        return np.zeros(0)
    places = np.arange(w.shape[axis]).reshape(-1, *(1,) * (w.ndim - axis - 1))
    stops = np.unique(np.linspace(1, len(places), _STOPS).astype(int))
    sums = (OPS[node.op].reference(x, w * (places < each), **node.attrs) for each in stops)
    return np.array([np.abs(each).max(initial=0, where=np.abs(y) <= MOST) for each in sums])


_SUMS: Mapping[str, Callable[..., Array]] = {
    "reduce": _of_mean,
    "pool": _of_mean,
    "layer_norm": partial(_of_squares, is_centred=True),
    "rms_norm": _of_squares,
    "l2_normalize": _of_squares,
    **dict.fromkeys(_PRODUCTS, _of_product),
}
