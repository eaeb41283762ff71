"""Lookups in tables of embeddings, as ONNX Runtime's optimiser and quantisers write them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from mslite_tool.graph import Tensor, is_float
from mslite_tool.importers.onnx.site import Site
from mslite_tool.importers.onnx.table import MICROSOFT, Unusual, translates
from mslite_tool.importers.site import integers
from mslite_tool.ops.rules import axis_of, require

_FLOATS = Tensor("", np.dtype(np.float32))


def _summed(site: Site, ids: Sequence[str | None], look_up: Callable[[int, str], str]) -> str:
    """`ids` are of the words, the positions and the segments, and `look_up` takes one's place in that order."""
    words, positions, segments = ids
    positions = positions or site.count_to(site.extent(site.tensor(words or "").name, 1))
    rows = [look_up(place, each) for place, each in enumerate((words, positions, segments)) if each]
    return reduce(lambda total, more: site.emit("add", total, more), rows)


def _lengths(site: Site, words: str, mask: str | None) -> str:
    if not mask:
        return site.emit("fill", site.extent(words, 0), np.zeros((), np.int32))
    counted = site.cast(site.emit("equal", mask, np.ones((), np.int32)), np.int32)
    return site.emit("reduce", counted, integers([1]), kind="sum")


@translates("EmbedLayerNormalization", domain=MICROSOFT, typed_like=(2, 0, 2))
def embed(
    site: Site,
    words: str,
    segments: str | None,
    word_table: str,
    position_table: str,
    segment_table: str | None,
    gain: str,
    shift: str,
    mask: str | None = None,
    positions: str | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> list[str]:
    tables = word_table, position_table, segment_table
    total = _summed(site, (words, positions, segments), lambda i, ids: site.emit("gather", tables[i], ids, integers(0)))
    return [site.emit("layer_norm", total, gain, shift, epsilon=epsilon), _lengths(site, words, mask), total]


@translates("QEmbedLayerNormalization", domain=MICROSOFT, typed_like=(8, 0))
def quantized_embed(
    site: Site, words: str, segments: str | None, *rest: str | None, epsilon: float = 1e-12
) -> list[str]:
    """The three tables, the gain and the shift; the mask; then the scales and the zero points of those five."""
    require(len(rest) == 16, f"it has {len(rest) + 2} inputs, not 18")
    stored, mask, scales, zeros = rest[:5], rest[5], rest[6:11], rest[11:]

    def decoded(place: int, ids: str = "") -> str:
        raw = site.emit("gather", stored[place], ids, integers(0)) if ids else stored[place]
        return site.emit("dequantize", raw, scales[place], zeros[place], like=_FLOATS)

    total = _summed(site, (words, None, segments), decoded)
    return [site.emit("layer_norm", total, decoded(3), decoded(4), epsilon=epsilon), _lengths(site, words, mask)]


@translates("GatherBlockQuantized", domain=MICROSOFT, typed_like=(2,))
def gather_blocks(
    site: Site,
    table: str,
    indices: str,
    scales: str,
    zeros: str | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> str:
    """Only what is read is dequantised: the table is often a large part of the model."""
    # A table that is tied to the last product's weights is those, reshaped.
    dtype, shape = site.dtype(table), site.tensors[table].shape
    if dtype is None or is_float(dtype) or not shape or not isinstance(width := shape[-1], int):
        raise Unusual("its table is not of integers, or the file does not give its shape")
    require(block_size > 0 and bits in (2, 4, 8), f"it has blocks of {block_size} values of {bits} bits")
    along, across = axis_of(gather_axis, len(shape)), axis_of(quantize_axis, len(shape))

    def picked(x: str) -> str:
        return x if along == across else site.emit("gather", x, indices, integers(along))

    zero: str | None
    if dtype != np.uint8:  # 4-bit types, which are a byte each once read
        raw, zero = picked(site.cast(table, np.int8)), zeros and picked(site.cast(zeros, np.int8))
    elif bits == 8 or (across == len(shape) - 1 and along != across):
        count = width * 8 // bits
        raw = site.emit("unpack_bits", picked(table), bits=bits, count=count)
        zero = picked(zeros) if zeros else site.builder.constant(1 << (bits - 1), np.uint8)
        zero = site.emit("unpack_bits", zero, bits=bits, count=-(-count // block_size)) if zeros and bits < 8 else zero
    else:
        raise Unusual("packed values are implemented only in blocks along the last axis")
    axis = across if across < along else across - len(shape)
    y = site.emit("dequantize", raw, picked(scales), zero, axis=axis, block=block_size, like=_FLOATS)
    return site.emit("gather", y, indices, integers(along)) if along == across else y
