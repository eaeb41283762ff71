"""The values that mean nothing: those of padded tokens, and those that a mask has filled in."""

from __future__ import annotations

import numpy as np

from mslite_tool.graph import Array
from mslite_tool.tensorio.feeds import Sample

MASKED = -0.9e4  # the mildest fill in common use is BERT's -10,000
_GAP = 16  # times larger than any other value of its tensor is a fill
_FLOAT16_LEAST, _LARGEST_REAL = -65504.0, 1e8


def filled(values: Array) -> Array | None:
    """Where a mask has put its huge negative number, if one has. Heights and sound samples may be as low, unmasked."""
    if not values.min(initial=0) < MASKED or (is_low := values < MASKED).all():
        return None
    fill = float(values[is_low].max())
    usual = (-(10.0 ** round(np.log10(min(-fill, _LARGEST_REAL)))), _FLOAT16_LEAST)
    is_usual = fill < -_LARGEST_REAL or any(abs(fill / each - 1) < 0.05 for each in usual)
    return is_low if is_usual and -fill > _GAP * np.abs(values[~is_low]).max() else None


def unpadded(sample: Sample, values: Array) -> Array:
    """A row for each token that is no padding, if the sample has a mask for these values."""
    for name, mask in sample.values.items() if values.ndim == 3 else ():
        fits = isinstance(mask, np.ndarray) and mask.shape == values.shape[:2] and mask.dtype.kind in "biuf"
        if fits and (is_real := _real_tokens(name.lower(), np.asarray(mask))) is not None:
            return values[is_real]
    return values


def _real_tokens(name: str, mask: Array) -> Array | None:
    """A mask has two values, and hides one end of each row."""
    if not mask.size or len(np.unique(mask)) > 2 or ((mask[:, 1:] != mask[:, :-1]).sum(1) > 1).any():
        return None
    if "pad" in name:  # PyTorch marks the padding, and Keras the tokens; both pad at the end
        return mask == mask[0, 0]
    is_mask = "mask" in name or (mask.dtype.kind != "f" and mask[:, 0].all() and mask.max() == 1)
    return mask == mask.max() if is_mask else None
