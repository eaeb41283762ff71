"""The attention layers of ONNX Runtime's optimiser and model builder. Heads are [batch, head, position, feature]."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from mslite_tool.importers.onnx.site import Site
from mslite_tool.importers.onnx.table import MICROSOFT, Unusual, translates
from mslite_tool.importers.onnx.translators.integer_products import matmul_to_float
from mslite_tool.importers.onnx.translators.rotary import rotated
from mslite_tool.importers.site import integers, real
from mslite_tool.ops.rules import require


def _heads(site: Site, x: str, count: int) -> str:
    require(count > 0, f"it has {count} heads")
    return site.emit("split_heads", x, heads=count)


def _scores(site: Site, q: str, k: str, scale: float) -> str:
    """A `scale` of 0 stands for the usual one."""
    factor = real(scale) if scale else site.emit("rsqrt", site.cast(site.extent(q, -1), np.float32))
    return site.emit("mul", site.emit("matmul", q, k, transpose_b=True), factor)


def _joined(site: Site, heads: str) -> str:
    rows = site.emit("transpose", heads, integers([0, 2, 1, 3]))
    return site.emit("reshape", rows, integers([0, 0, -1]), zero_copies=True)


def _attend(
    site: Site,
    qkv: Sequence[str],
    past: Sequence[str],
    mask: str | None,
    bias: str | None,
    *,
    unidirectional: bool = False,
    scale: float = 0.0,
    mask_filter_value: float = -10000.0,
) -> list[str]:
    """The output, and the keys and values with those of the `past` in front."""
    q, k, v = qkv
    if past:
        k, v = (site.emit("concat", old, new, axis=2) for old, new in zip(past, (k, v), strict=True))
    scores = _scores(site, q, k, scale)
    if mask or unidirectional:
        before = site.extent(past[0], 2) if past else 0
        extents = site.extents(site.extent(q, 0), site.extent(q, 2), site.extent(k, 2), before)
        masking = site.emit("mask_bias", extents, mask, causal=unidirectional, masked=mask_filter_value)
        bias = site.emit("add", bias, masking) if bias else masking
    weights = site.emit("softmax", site.emit("add", scores, bias) if bias else scores)
    return [_joined(site, site.emit("matmul", weights, v)), k, v]


def _self_attention(
    site: Site,
    projected: str,
    mask: str | None,
    past: str | None,
    bias: str | None,
    *,
    num_heads: int = 0,
    qkv_hidden_sizes: Sequence[int] = (),
    do_rotary: bool = False,
    rotary_embedding_dim: int = 0,
    past_present_share_buffer: bool = False,
    **attributes: Any,
) -> list[str]:
    if do_rotary or past_present_share_buffer:
        raise Unusual("do_rotary and past_present_share_buffer are not implemented")
    sizes = integers(qkv_hidden_sizes) if qkv_hidden_sizes else None
    qkv = [_heads(site, x, num_heads) for x in site.emit_many("split", 3, projected, integers(2), sizes, count=3)]
    y, *present = _attend(
        site, qkv, site.emit_many("unstack", 2, past, axis=0) if past else (), mask, bias, **attributes
    )
    if not site.wants(1):
        return [y]
    return [y, site.emit("concat", *(site.emit("unsqueeze", x, integers([0])) for x in present), axis=0)]


@translates("Attention", domain=MICROSOFT, passes_to=(_self_attention, _attend))
def attention(
    site: Site,
    x: str,
    weights: str,
    bias: str | None = None,
    mask: str | None = None,
    past: str | None = None,
    attention_bias: str | None = None,
    _past_length: str | None = None,
    **attributes: Any,
) -> list[str]:
    return _self_attention(site, site.emit("matmul", x, weights, bias), mask, past, attention_bias, **attributes)


@translates("QAttention", domain=MICROSOFT, typed_like=(2, 2), passes_to=(_self_attention, _attend))
def quantized_attention(
    site: Site,
    x: str,
    weights: str,
    bias: str,
    x_scale: str,
    w_scale: str,
    mask: str | None = None,
    x_zero: str | None = None,
    w_zero: str | None = None,
    past: str | None = None,
    **attributes: Any,
) -> list[str]:
    projected = matmul_to_float(site, x, weights, x_scale, w_scale, x_zero, w_zero, bias)
    return _self_attention(site, projected, mask, past, None, **attributes)


@translates("MultiHeadAttention", domain=MICROSOFT, passes_to=(_attend,))
def multi_head_attention(
    site: Site,
    q: str,
    k: str | None = None,
    v: str | None = None,
    bias: str | None = None,
    mask: str | None = None,
    attention_bias: str | None = None,
    past_k: str | None = None,
    past_v: str | None = None,
    *shared_buffer: str | None,
    num_heads: int,
    **attributes: Any,
) -> list[str]:
    if not (k and v) or any(shared_buffer) or site.wants(3):
        raise Unusual("packed inputs, a shared buffer and the output qk are not implemented")
    qkv = [_heads(site, x, num_heads) for x in (q, k, v)]
    if bias:
        width = site.extent(q, -1)
        biases = site.emit_many("split", 3, bias, integers(0), site.extents(width, width, -1), count=3)
        # Keys and values that come as heads are those of an earlier step, and have their bias.
        is_new = site.cast(site.emit("equal", site.rank(k), integers(3)), np.float32)
        biases[1:] = (site.emit("mul", each, is_new) for each in biases[1:])
        qkv = [site.emit("add", x, site.reshaped(b, num_heads, 1, -1)) for x, b in zip(qkv, biases, strict=True)]
    return _attend(site, qkv, (past_k, past_v) if past_k and past_v else (), mask, attention_bias, **attributes)


@translates("GroupQueryAttention", domain=MICROSOFT)
def group_query_attention(
    site: Site,
    q: str,
    k: str | None,
    v: str | None,
    past_k: str | None,
    past_v: str | None,
    last_places: str,
    length: str,
    cos: str | None = None,
    sin: str | None = None,
    positions: str | None = None,
    bias: str | None = None,
    sink: str | None = None,
    *further: str | None,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    do_rotary: bool = False,
    rotary_interleaved: bool = False,
    local_window_size: int = -1,
    smooth_softmax: Literal[-1, 0, 1] = -1,
    causal: bool = True,
    qk_norm_epsilon: float = 1e-6,
    q_norm_epsilon: float = 1e-6,
    k_norm_epsilon: float = 1e-6,
    sliding_window_cache: bool = False,
    qk_output: int = 0,
    k_quant_type: str = "NONE",
    v_quant_type: str = "NONE",
    kv_cache_bit_width: int = 0,
) -> list[str]:
    """`last_places` has each sequence's length less one, and `length` is that of the longest."""
    is_quantised = kv_cache_bit_width or {k_quant_type, v_quant_type} != {"NONE"}
    if any(further) or is_quantised or sliding_window_cache or qk_output or site.wants(3):
        raise Unusual("quantised and windowed caches, norms of heads, query_seqlens and output_qk are not implemented")
    require(kv_num_heads > 0 and num_heads % kv_num_heads == 0, f"{num_heads} heads do not share {kv_num_heads}")
    require(causal or local_window_size < 0, "local_window_size needs causal attention")
    if k and v:
        q, k, v = _heads(site, q, num_heads), _heads(site, k, kv_num_heads), _heads(site, v, kv_num_heads)
    else:
        counts = [num_heads, kv_num_heads, kv_num_heads]
        q, k, v = site.emit_many("split", 3, _heads(site, q, sum(counts)), integers(1), integers(counts), count=3)

    count, ends = (
        site.extent(q, 2),
        site.emit("add", site.cast(site.reshaped(last_places, -1, 1), np.int64), integers(1)),
    )
    is_prompt = site.emit("equal", site.cast(site.reshaped(length, 1), np.int64), count)  # padded on the right, if so
    starts = site.emit("where", is_prompt, integers(0), site.emit("sub", ends, count))
    places = site.emit("add", starts, site.count_to(count))
    if do_rotary:
        require(cos and sin, "do_rotary needs cos_cache and sin_cache")
        if positions:  # of a prompt's, only the very first counts
            first = site.emit("gather", site.reshaped(positions, -1), integers(0), integers(0))
            positions = site.emit("where", is_prompt, site.emit("add", first, places), positions)
        tables = [site.emit("gather", each, positions or places, integers(0)) for each in (cos, sin)]
        tables = [site.emit("unsqueeze", each, integers([1])) for each in tables]
        q, k = (rotated(site, x, *tables, interleaved=rotary_interleaved) for x in (q, k))
    k, v = (
        site.emit("extend_cache", x, site.reshaped(starts, -1), length, old) for x, old in ((k, past_k), (v, past_v))
    )

    def regrouped(x: str, heads: int) -> str:
        """The queries that share a head of keys are rows of one matrix."""
        return site.emit("reshape", x, site.extents(0, heads, -1, site.extent(x, -1)), zero_copies=True)

    used_k, used_v = (site.emit("slice", x, integers([0]), site.reshaped(length, 1), integers([2])) for x in (k, v))
    scores = regrouped(_scores(site, regrouped(q, kv_num_heads), used_k, scale), num_heads)
    if softcap > 0:
        scores = site.affine(site.emit("tanh", site.emit("div", scores, real(softcap))), softcap)
    if bias:
        scores = site.emit(
            "add", scores, site.emit("slice", bias, integers([0]), site.extent(scores, 3), integers([3]))
        )
    has_sink = bool(sink) or smooth_softmax == 1
    # ONNX Runtime's tiled kernel slides a window on over the padding. The one that has these features does not.
    slides_on = not (softcap or has_sink)
    keys = site.count_to(site.extent(scores, 3))
    visible = _visible(site, keys, places, ends, causal, local_window_size, slides_on)
    scores = site.emit("where", visible, scores, real(-math.inf))
    if has_sink:
        weights = _softmax_with_sink(site, scores, sink or site.builder.constant(real(0)))
    else:
        weights = site.emit("softmax", scores)
    y = regrouped(site.emit("matmul", regrouped(weights, kv_num_heads), used_v), num_heads)
    if local_window_size >= 0:  # a window with no key in it gives zeros
        y = site.emit("where", site.emit("reduce", visible, integers([3]), kind="any", keep_dims=True), y, real(0))
    return [_joined(site, y), k, v]


def _visible(site: Site, keys: str, places: str, ends: str, causal: bool, window: int, slides_on: bool) -> str:
    """Which of the positions `keys` each query sees. `places` is [batch, query], and `ends` is [batch, 1]."""
    places, ends = (site.emit("unsqueeze", each, integers([1, 3])) for each in (places, ends))
    if not causal:
        return site.emit("less", keys, ends)
    after = site.emit("add", places, integers(1))
    ends = site.emit("minimum", ends, after)
    visible = site.emit("less", keys, ends)
    if window < 0:
        return visible
    first = site.emit("sub", after if slides_on else ends, integers(window))
    return site.emit("logical_and", visible, site.emit("greater_equal", keys, first))


def _softmax_with_sink(site: Site, scores: str, sink: str) -> str:
    """Each head has a further score, whose weight goes to no value."""
    column = site.emit("expand", site.reshaped(sink, -1, 1, 1), site.extents(site.shape_of(scores, 0, 3), 1))
    weights = site.emit("softmax", site.emit("concat", scores, column, axis=3))
    return site.emit("slice", weights, integers([0]), integers([-1]), integers([3]))
