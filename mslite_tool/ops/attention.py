"""The masks and caches of attention. Its arithmetic is made of products and a softmax."""

from __future__ import annotations

import numpy as np

from mslite_tool.graph import Array, Shape, TensorType
from mslite_tool.ops.registry import Operand, op
from mslite_tool.ops.rules import ints, require

MASK = 0.9e4  # attention masks take off at least 1e4, and would drown the values beside them

_FLOAT32 = np.dtype(np.float32)


def _bias_type(extents: Operand, mask: Operand | None = None, *, causal: bool, **_: object) -> TensorType:
    batch, queries, keys, _past = ints(extents.value)
    if mask is not None:
        forms = [(batch,), (2 * batch,), (3 * batch + 2,), (batch, keys), (batch, 1), (1, 1), (batch, queries, keys)]
        require(mask.shape in forms, f"a mask of shape {list(mask.shape)} does not fit {[batch, queries, keys]}")
    by_query = causal or (mask is not None and mask.ndim == 3)
    return TensorType(_FLOAT32, (1 if mask is None else batch, 1, queries if by_query else 1, keys))


@op(shape=_bias_type, raw=True)
def mask_bias(extents: Array, mask: Array | None = None, *, causal: bool, masked: float) -> Array:
    """What ONNX Runtime adds to the scores: `masked` for padding, and the lowest float for a later key if `causal`.

    `extents` counts the batch, the queries, the keys, and those of them that come before the first query.
    `mask` is positive at the keys that count. If it is a vector, it has where they end, and then where they start.
    """
    batch, queries, keys, past = ints(extents)
    places = np.arange(keys)
    if mask is None or (mask.ndim == 2 and mask.shape[1] != keys):
        kept = np.ones((1 if mask is None else batch, 1, keys), bool)
    elif mask.ndim == 1:
        starts = mask[batch:, None, None] if len(mask) == 2 * batch else 0
        kept = (places >= starts) & (places < mask[:batch, None, None])
    else:
        kept = (
            np.broadcast_to(mask[:, None] if mask.ndim == 2 else mask, (batch, (1, queries)[mask.ndim - 2], keys)) > 0
        )
    bias = np.where(kept, np.float32(0), np.float32(masked))
    if causal:
        is_later = places > past + np.arange(queries)[:, None]
        is_later[-1:] = False  # the last query sees all the keys, however many there are
        bias = np.where(is_later, np.finfo(np.float32).min, bias)
    return bias[:, None]


def _cache_shape(new: Operand, starts: Operand, length: Operand, past: Operand | None = None) -> Shape:
    require(new.ndim == 4 and starts.shape == new.shape[:1], f"it needs a length for each of {new.shape[0]} sequences")
    batch, heads, _, size = new.shape
    if past is not None:
        fits = past.ndim == 4 and (*past.shape[:2], past.shape[3]) == (batch, heads, size)
        require(fits, f"a cache of shape {list(past.shape)} does not fit {list(new.shape)}")
    return batch, heads, max(int(length.value.item()), past.shape[2] if past else 0), size


@op(shape=_cache_shape, raw=True)
def extend_cache(new: Array, starts: Array, length: Array, past: Array | None = None) -> Array:
    """Each sequence's `past` up to its start, then `new`, then zeros up to `length` or the length of `past`.

    The axes are batch, head, position and feature.
    """
    held, count = 0 if past is None else past.shape[2], new.shape[2]
    cache = np.zeros((*new.shape[:2], max(int(length.item()), held), new.shape[3]), new.dtype)
    for item, start in enumerate(ints(starts)):
        fits = 0 <= start <= min(held, cache.shape[2] - count)
        require(fits, f"{count} positions after the first {start} do not fit the cache's lengths")
        if past is not None:
            cache[item, :, :start] = past[item, :, :start]
        cache[item, :, start : start + count] = new[item]
    return cache
