"""What an 8-bit product loses on x86 without VNNI, where each two neighbouring products are added in 16 bits."""

from __future__ import annotations

from typing import Any

import numpy as np

from mslite_tool.graph import Array, Kernels
from mslite_tool.ops.quantized.operands import quant_of
from mslite_tool.ops.registry import Operand
from mslite_tool.ops.window import from_channels_last, sliding, to_channels_last

SATURATING = (Kernels.SATURATING, Kernels.SATURATING_BY_PIXEL)
LARGEST_PAIR = 128  # of weights: 255 times this fits an int16, and 255 times 129 does not


def weight_pairs(op: str, w: Array, kernels: Kernels, **attrs: Any) -> Array:
    """[results, pairs, 2], for a convolution of one group or for a matrix."""
    rows = np.moveaxis(w, 1, -1) if op == "conv" else w if attrs["transpose_b"] else w.T
    return _in_pairs(rows.reshape(len(rows), -1, rows.shape[-1]).astype(np.int32), kernels)


def could_saturate(pairs: Array) -> Array:
    return np.asarray(np.abs(pairs[..., 0] + pairs[..., 1]) > LARGEST_PAIR)


def lost_sums(op: str, x: Operand, w: Operand, **attrs: Any) -> Array:
    """The saturated sums less the true ones. The instruction takes `x` unsigned, so an int8 gains 128."""
    shift = 128 * (x.dtype == np.int8)
    rows = x.value.astype(np.int16) + shift
    if op == "conv":
        rows = to_channels_last(rows, attrs["channels_last"])
        window = sliding(rows.shape[1:-1], w.shape[2:], **attrs)
        padded = window.padded(rows, quant_of(x).zero_point + shift)
        rows = np.stack([padded[:, *region] for _, region in window.taps(window.result)], axis=-2)
    else:
        rows = (rows.mT if attrs["transpose_a"] and rows.ndim > 1 else rows)[..., None, :]
    kernels = quant_of(w).kernels
    inputs = np.ascontiguousarray(_in_pairs(rows.reshape(-1, *rows.shape[-2:]), kernels).transpose(1, 2, 0))
    weights = weight_pairs(op, w.value, kernels, **attrs)
    lost = np.zeros((len(weights), inputs.shape[-1]), np.int64)
    for result, pairs, chosen in zip(lost, weights, could_saturate(weights), strict=True):
        sums = (inputs[chosen] * pairs[chosen, :, None]).sum(1, np.int32)
        result += (sums.clip(-(2**15), 2**15 - 1) - sums).sum(0)
    lost = lost.T.reshape(*rows.shape[:-2], len(weights))
    return from_channels_last(lost, attrs["channels_last"]) if op == "conv" else lost


def _in_pairs(rows: Array, kernels: Kernels) -> Array:
    """From [rows, pixels, channels]."""
    runs = rows if kernels is Kernels.SATURATING_BY_PIXEL else rows.reshape(len(rows), 1, -1)
    return np.pad(runs, [(0, 0), (0, 0), (0, runs.shape[-1] % 2)]).reshape(len(rows), -1, 2)
