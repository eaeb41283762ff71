"""Matrix products."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from mslite_tool.graph import Array, Shape, TensorType
from mslite_tool.ops.registry import Operand, op
from mslite_tool.ops.rules import broadcast, require, require_fits
from mslite_tool.ops.traits import PRODUCT, WEIGHTED, Trait


def _flipped(shape: Shape, flip: bool) -> Shape:
    return (*shape[:-2], shape[-1], shape[-2]) if flip and len(shape) > 1 else shape


def _matmul_shape(
    a: Operand, b: Operand, bias: Operand | None = None, *, transpose_a: bool, transpose_b: bool
) -> Shape:
    left, right = _flipped(a.shape, transpose_a), _flipped(b.shape, transpose_b)
    require(left and right and left[-1] == right[-2:][0], f"cannot multiply {list(left)} by {list(right)}")
    shape = (*broadcast(left[:-2], right[:-2]), *left[-2:-1], *right[1:][-1:])
    require_fits(bias, shape, "bias")
    return shape


def _matmul_macs(y: TensorType, a: Operand, *_: object, transpose_a: bool, **__: object) -> int:
    return y.size * _flipped(a.shape, transpose_a)[-1]


@op(shape=_matmul_shape, macs=_matmul_macs, traits=PRODUCT, roles=WEIGHTED)
def matmul(
    a: Array, b: Array, bias: Array | None = None, *, transpose_a: bool = False, transpose_b: bool = False
) -> Array:
    y = (a.mT if transpose_a and a.ndim > 1 else a) @ (b.mT if transpose_b and b.ndim > 1 else b)
    return y if bias is None else y + bias


def _dense_shape(x: Operand, w: Operand, bias: Operand | None = None, *, keep_dims: bool) -> Shape:
    require(w.ndim == 2 and w.shape[1] > 0, f"weights {list(w.shape)} are not a matrix")
    made, taken = w.shape
    fits = x.shape[-1:] == (taken,) if keep_dims else x.size % taken == 0
    require(fits, f"input {list(x.shape)} does not split into rows of {taken}")
    require(bias is None or bias.size == made, f"the bias does not have {made} values")
    return (*x.shape[:-1], made) if keep_dims else (x.size // taken, made)


def _dense_macs(y: TensorType, _x: Operand, w: Operand, *_: object, **__: object) -> int:
    return y.size * w.shape[1]


@op(shape=_dense_shape, macs=_dense_macs, traits=PRODUCT, roles=WEIGHTED)
def dense(x: Array, w: Array, bias: Array | None = None, *, keep_dims: bool = False) -> Array:
    """A fully connected layer: `w` is [out, in], and `x` is cut into rows of `in`."""
    y = (x if keep_dims else x.reshape(-1, w.shape[1])) @ w.T
    return y if bias is None else y + bias.ravel()


def einsum_terms(equation: str, shapes: Sequence[Shape]) -> tuple[list[str], str, dict[str, int]]:
    """The operands' terms and the result's, with a character for each axis of an ellipsis too; and their extents."""
    written, arrow, result = equation.replace("...", ".").partition("->")
    require(written.count(",") + 1 == len(shapes), f"{equation!r} is not for {len(shapes)} operands")
    terms, widest = [], ""
    for term, shape in zip(written.split(","), shapes, strict=True):
        spare = len(shape) - len(term.replace(".", ""))
        require(spare == 0 or (spare > 0 and term.count(".") == 1), f"{term!r} does not fit shape {list(shape)}")
        ellipsis = "".join(map(chr, range(spare)))[::-1]  # they broadcast, so they are counted from the last
        terms.append(term.replace(".", ellipsis))
        widest = max(widest, ellipsis, key=len)
    extents: dict[str, int] = {}
    for term, shape in zip(terms, shapes, strict=True):
        for axis, n in zip(term, shape, strict=True):
            (extents[axis],) = broadcast((extents.get(axis, n),), (n,))
    if not arrow:
        result = "." + "".join(sorted(axis for axis in extents if written.count(axis) == 1))
    result = result.replace(".", widest)
    require(set(result) <= set(extents), f"{equation!r} has a letter in its result alone")
    return terms, result, extents


def _einsum_shape(*operands: Operand, equation: str) -> Shape:
    _, result, extents = einsum_terms(equation, [x.shape for x in operands])
    return tuple(extents[axis] for axis in result)


def _einsum_macs(_y: TensorType, *operands: Operand, equation: str) -> int:
    """Of two operands. With more, it depends on the order in which they are taken."""
    return math.prod(einsum_terms(equation, [x.shape for x in operands])[2].values()) if len(operands) == 2 else 0


@op(shape=_einsum_shape, macs=_einsum_macs, traits=Trait.SUMS | Trait.STANDALONE)
def einsum(*operands: Array, equation: str) -> Array:
    return np.einsum(equation, *operands, optimize=True)
