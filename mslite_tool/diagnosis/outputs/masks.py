"""The values that mean nothing: those of padded tokens, and those that a mask has filled in."""

from __future__ import annotations

import re
from collections.abc import Collection

import numpy as np

from mslite_tool.graph import Array
from mslite_tool.ops.attention import MASK
from mslite_tool.tensorio.feeds import Sample

_GAP = 16  # A mask's fill value is at least this many times larger than any other value of its tensor.
_FLOAT16_LEAST, _LARGEST_REAL = -65504.0, 1e8
_DECODER = re.compile("decoder|tgt|target")
# These name the sequence that a decoder attends to, not the one that it outputs.
_OTHER_SEQUENCE = re.compile("encoder|memory|cross|context")
# As transformers and PyTorch name their masks, with what a TFLite converter puts around a name.
_ATTENTION_MASK = re.compile(r"(?:serving_default_)?(?:decoder_)?attention_mask(?::0)?")
_PYTORCH_MASK = re.compile(r"(?:serving_default_)?(?:src|tgt)_key_padding_mask(?::0)?")
_PADDING_IDS = (0, 1)  # BERT and T5 pad with 0, and RoBERTa with 1.


def filled(values: Array) -> Array | None:
    """Where a mask has put its huge negative fill; None if nowhere. Real data, such as audio, can be as low."""
    if not values.min(initial=0) < -MASK or (is_low := values < -MASK).all():
        return None
    fill = float(values[is_low].max())
    usual = (-(10.0 ** round(np.log10(min(-fill, _LARGEST_REAL)))), _FLOAT16_LEAST)
    is_usual = fill < -_LARGEST_REAL or any(abs(fill / each - 1) < 0.05 for each in usual)
    return is_low if is_usual and -fill > _GAP * np.abs(values[~is_low]).max() else None


def unpadded(sample: Sample, values: Array) -> Array:
    """The values without their padded tokens, a row for each token, if the sample has a mask that fits them.

    Only what is certainly padding is left out, since leaving out a real token would hide its error.
    """
    inputs = {
        name.lower(): each
        for name, each in {**sample.values, **sample.unquantised}.items()
        if isinstance(each, np.ndarray) and each.shape[:2] == values.shape[:2] and each.dtype.kind in "biuf"
    }
    rows = {name: each for name, each in inputs.items() if each.ndim == 2 and values.ndim == 3}
    named = {name: each for name, each in rows.items() if "mask" in name or "pad" in name}
    masks = named or {name: each for name, each in rows.items() if _is_binary(each)}
    if not masks:
        return values
    found = [_padding(name, each, inputs.values()) for name, each in masks.items()]
    # The values may belong to any of the named masks, so all must agree. Most unnamed inputs are not masks.
    is_padding = np.all(found, 0) if named else np.any(found, 0)
    may_be_transposed = values.shape[1] == values.shape[2]
    lacks_decoders_mask = any(map(_DECODER.search, inputs)) and not any(map(_DECODER.search, named))
    if may_be_transposed or lacks_decoders_mask or is_padding.all():
        is_padding[:] = False
    return values[~is_padding]


def _is_binary(mask: Array) -> bool:
    return bool(((mask == 0) | (mask == 1)).all())


def _padding(name: str, mask: Array, inputs: Collection[Array]) -> Array:
    """The end of each row that `mask` certainly marks as padding; else nothing.

    Libraries differ in whether 1 marks the tokens or the padding, even under one name, so the token ids decide first.
    """
    nothing, marked = np.zeros(mask.shape, bool), mask != 0
    if _OTHER_SEQUENCE.search(name) or ((marked[:, 1:] != marked[:, :-1]).sum(1) > 1).any():
        return nothing
    if "mask" in name and (mask[marked] < -MASK).all():  # it is added to the scores
        return marked
    if not _is_binary(mask):
        return nothing
    is_known = bool(_ATTENTION_MASK.fullmatch(name))
    if "pad" in name or is_known:
        sides = [side for side in (marked, ~marked) if any(_is_filler(each, side) for each in inputs)]
        if sides:
            return sides[0] if len(sides) == 1 else nothing
        if mask.dtype == bool:  # PyTorch's attention hides what is true, but that of transformers what is false
            return marked if _PYTORCH_MASK.fullmatch(name) else nothing
        return ~marked if is_known else nothing
    # Any other mask may mark what is to be predicted, so only the usual ids of the padding token count.
    ids = (each for each in inputs if each.ndim == 2 and each.dtype.kind in "iu")
    return ~marked if any(_is_filler(each, ~marked) and each[~marked][0] in _PADDING_IDS for each in ids) else nothing


def _is_filler(tokens: Array, side: Array) -> bool:
    """Whether one token is repeated all over `side`, while the others vary more than a mask or a segment's id does."""
    there = tokens[side]
    return len(there) > 1 and bool((there == there[0]).all()) and len(np.unique(tokens[~side], axis=0)) > 2
