"""The sums within an op that its result does not show, and that overflow where they are kept in float16."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from mslite_tool.graph import Array, Layer, Node
from mslite_tool.ops import OPS
from mslite_tool.ops.matmul import einsum_terms

MOST = float(np.finfo(np.float16).max)
_STOPS = (16, 256)  # A product's running sum is read at so many points; at more if it comes near the limit.
_PRODUCTS = ("conv", "conv_transpose", "dense", "matmul", "einsum")


def operands_of_sums(node: Node) -> tuple[str, ...]:
    """The tensors that `peak_of_sums` needs; none if the op has no such sums."""
    has_sums = node.op in _SUMS and (node.op != "einsum" or len(node.inputs) == 2)
    return (node.outputs[0], *node.inputs[: 1 + (node.op in _PRODUCTS)]) if has_sums else ()


def peak_of_sums(node: Node, layer: Layer, y: Array, *inputs: Array) -> float:
    """It may be 0 for sums that surely fit float16. A result that its own layer then scales counts as a sum."""
    is_scaled = any(each.op in ("mul", "div") and node.outputs[0] in each.inputs for each in layer.nodes)
    return float(max(np.abs(x).max(initial=0) for x in (_SUMS[node.op](node, y, *inputs), y * is_scaled)))


def _of_mean(node: Node, y: Array, x: Array) -> Array:
    kind, kernel = node.attrs["kind"], node.attrs.get("kernel")
    return y.astype(float) * (math.prod(kernel) if kernel else x.size / max(y.size, 1)) * (kind in ("mean", "average"))


def _of_squares(node: Node, _: Array, x: Array, is_centred: bool = False) -> Array:
    axes = node.attrs["axis"] if node.op == "l2_normalize" else tuple(range(node.attrs["axis"] % x.ndim, x.ndim))
    return np.square(x - is_centred * x.mean(axes, float, keepdims=True)).sum(axes)


def _of_product(node: Node, y: Array, x: Array, w: Array) -> Array:
    """The running sums over the input's channels, where later terms cancel them and the result fits."""
    if (axis := _summed_axis(node, x, w)) is None:
        return np.zeros(0)
    summed = {"conv": tuple(range(1, w.ndim)), "conv_transpose": (0, *range(2, w.ndim)), "einsum": None}
    if not np.linalg.norm(x) * np.sqrt(np.square(w).sum(summed.get(node.op, axis)).max(initial=0)) > MOST:
        return np.zeros(0)
    places = np.arange(w.shape[axis]).reshape(-1, *(1,) * (w.ndim - axis - 1))
    size = (None, np.array(y.shape[1:-1] if node.attrs["channels_last"] else y.shape[2:])) if node.inputs[3:] else ()
    for count in _STOPS:
        stops = np.unique(np.linspace(1, len(places), count).astype(int))
        sums = (OPS[node.op].reference(x, w * (places < each), *size, **node.attrs) for each in stops)
        peaks = np.array([np.abs(each).max(initial=0, where=np.abs(y) <= MOST) for each in sums])
        if not MOST / 2 < peaks.max() <= MOST:
            break
    return peaks


def _summed_axis(node: Node, x: Array, w: Array) -> int | None:
    """The axis of the second operand along which the sum runs."""
    match node.op:
        case "matmul":
            return max(w.ndim - 2 + bool(node.attrs.get("transpose_b")), 0)
        case "einsum":
            (_, term), result, _ = einsum_terms(node.attrs["equation"], [x.shape, w.shape])
            return next((axis for axis, letter in enumerate(term) if letter not in result), None)
    return int(node.op != "conv_transpose")


_SUMS: Mapping[str, Callable[..., Array]] = {
    "reduce": _of_mean,
    "pool": _of_mean,
    "layer_norm": partial(_of_squares, is_centred=True),
    "rms_norm": _of_squares,
    "l2_normalize": _of_squares,
    **dict.fromkeys(_PRODUCTS, _of_product),
}
