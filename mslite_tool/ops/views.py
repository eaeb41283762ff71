"""Ops that only reinterpret their first input's shape and strides.

Each reference uses nothing but NumPy's views. So it is its own shape rule, and the planner can run
it on a stand-in array to learn where the result lies in memory.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mslite_tool.graph import Array, Shape, Value
from mslite_tool.ops.registry import Function, Operand, op
from mslite_tool.ops.rules import axes_of, axis_of, broadcast, ints, require
from mslite_tool.ops.traits import Trait

VIEW_OPS: set[str] = set()


def _view(name: str | None = None, traits: Trait = Trait.NONE) -> Callable[[Function], Function]:
    def register(reference: Function) -> Function:
        def shape(x: Operand, *rest: Operand | None, **attrs: Any) -> Shape | list[Shape]:
            result = reference(x.hollow, *(each.value if each else None for each in rest), **attrs)
            return [part.shape for part in result] if isinstance(result, tuple) else result.shape

        VIEW_OPS.add(name or reference.__name__)
        return op(name, shape=shape, raw=True, traits=traits)(reference)

    return register


@_view()
def identity(x: Value) -> Value:
    """The same stored values, whatever quantisation the output declares."""
    return x


@_view()
def label_columns(x: Array, *, labels: tuple[int | str, ...]) -> Array:
    """A classifier's probabilities stay a matrix. Only `Model.run` makes a dictionary of each row."""
    require(x.ndim in (1, 2) and x.shape[-1] == len(labels), f"{len(labels)} labels do not fit shape {list(x.shape)}")
    return np.atleast_2d(x)


@_view()
def reshape(x: Array, shape: Array, *, zero_copies: bool = False) -> Array:
    """One extent may be -1. With `zero_copies`, a 0 keeps the input's extent on that axis."""
    wanted = [x.shape[i] if n == 0 and zero_copies else n for i, n in enumerate(ints(shape))]
    require(min(wanted, default=0) >= -1, f"cannot reshape to {wanted}")
    return x.reshape(wanted)


@_view()
def flatten(x: Array, *, axis: int = 1) -> Array:
    require(-x.ndim <= axis <= x.ndim, f"axis {axis} is out of range for rank {x.ndim}")
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@_view()
def squeeze(x: Array, axes: Array | None = None) -> Array:
    return x.squeeze(None if axes is None else tuple(set(axes_of(ints(axes), x.ndim))))


@_view()
def unsqueeze(x: Array, axes: Array) -> Array:
    return np.expand_dims(x, tuple(ints(axes)))


@_view(traits=Trait.STANDALONE)
def transpose(x: Array, perm: Array | None = None) -> Array:
    return x.transpose(None if perm is None else ints(perm))


@_view()
def split_heads(x: Array, *, heads: int) -> Array:
    """From [batch, position, features] to [batch, head, position, feature], unless it is that already."""
    fits = x.shape[1] == heads if x.ndim == 4 else x.ndim == 3 and x.shape[2] % heads == 0
    require(fits, f"shape {list(x.shape)} does not split into {heads} heads")
    return x if x.ndim == 4 else x.reshape(*x.shape[:2], heads, x.shape[2] // heads).swapaxes(1, 2)


@_view()
def reverse(x: Array, axes: Array) -> Array:
    return np.flip(x, axes_of(ints(axes), x.ndim)) if x.ndim else x


@_view()
def expand(x: Array, shape: Array) -> Array:
    return np.broadcast_to(x, broadcast(x.shape, tuple(ints(shape))))


@_view("slice")
def slice_(x: Array, starts: Array, ends: Array, axes: Array | None = None, steps: Array | None = None) -> Array:
    """Python's slicing, except that a backward slice never starts before the first element."""
    index: list[Any] = [slice(None)] * x.ndim
    chosen = axes_of(range(starts.size) if axes is None else ints(axes), x.ndim)
    strides = [1] * starts.size if steps is None else ints(steps)
    require(len(chosen) == starts.size == ends.size == len(strides), "starts, ends, axes and steps differ in length")
    require(len(set(chosen)) == len(chosen), f"axes {list(chosen)} repeat")
    for axis, start, end, step in zip(chosen, ints(starts), ints(ends), strides, strict=True):
        index[axis] = slice(max(start, -x.shape[axis]), end, step)
    return x[*index, ...]


@_view()
def slice_by_size(x: Array, begin: Array, size: Array) -> Array:
    """A size of -1 runs to the end of its axis."""
    require(begin.size == size.size == x.ndim, f"it needs {x.ndim} begins and sizes")
    bounds = [(b, n if s == -1 else b + s, n) for b, s, n in zip(ints(begin), ints(size), x.shape, strict=True)]
    require(all(0 <= b <= e <= n for b, e, n in bounds), f"the slice lies outside shape {list(x.shape)}")
    return x[tuple(slice(b, e) for b, e, _ in bounds)] if bounds else x


@_view()
def strided_slice(
    x: Array,
    begin: Array,
    end: Array,
    strides: Array | None = None,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_mask: int = 0,
) -> Array:
    """TensorFlow's encoding of a Python subscript: bit i of a mask speaks of entry i."""
    index: list[Any] = []
    steps = [1] * begin.size if strides is None else ints(strides)
    require(begin.size == end.size == len(steps), "begin, end and strides differ in length")
    for i, (start, stop, step) in enumerate(zip(ints(begin), ints(end), steps, strict=True)):
        if ellipsis_mask >> i & 1:
            index.append(...)
        elif new_axis_mask >> i & 1:
            index.append(None)
        elif shrink_mask >> i & 1:
            index.append(0 if begin_mask >> i & 1 else start)
        else:
            index.append(slice(None if begin_mask >> i & 1 else start, None if end_mask >> i & 1 else stop, step))
    return x[tuple(index)] if ... in index else x[*index, ...]


@_view()
def split(x: Array, axis: Array, sizes: Array | None = None, *, count: int) -> tuple[Array, ...]:
    """Without `sizes`, equal parts and a smaller last one. One size may be -1."""
    along = axis_of(int(axis.item()), x.ndim)
    extent = x.shape[along]
    if sizes is None:
        part = -(-extent // count)
        parts = [min(part, max(extent - i * part, 0)) for i in range(count)]
    else:
        parts = [extent - int(sizes.sum()) - 1 if n == -1 else n for n in ints(sizes)]
    require(len(parts) == count and sum(parts) == extent and min(parts) >= 0, f"cannot split {extent} into {parts}")
    return tuple(np.split(x, np.cumsum(parts)[:-1], along))


@_view()
def unstack(x: Array, *, axis: int) -> tuple[Array, ...]:
    moved = np.moveaxis(x, axis, 0)
    return tuple(moved[i, ...] for i in range(len(moved)))
