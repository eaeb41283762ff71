"""What a quantised model's file shows by itself to be suspect."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mslite_tool.graph import Graph, Tensor
from mslite_tool.quantisation.dynamic import as_float_products, dynamic_products
from mslite_tool.quantisation.error import MASKED
from mslite_tool.quantisation.floating import floated
from mslite_tool.quantisation.levels import Levels
from mslite_tool.quantisation.quantisers import Constant, ranges_of, weights_of
from mslite_tool.text import plural, some

_STARVED = 16  # times smaller than the largest: such a channel keeps 4 of its 8 bits


def is_mask(levels: Levels) -> bool:
    """Whether the range was stretched to hold an attention mask, and so has next to nothing above zero."""
    return levels.low < MASKED and levels.high < -levels.low / 100


def misfit(tensor: Tensor) -> str:
    """How a tensor's parameters do not fit its type; empty if they do."""
    quant, dtype = tensor.quant, tensor.dtype
    if quant is None or dtype is None or dtype.kind not in "iu":
        return ""
    low, high = quant.bounds(dtype)
    if dtype.itemsize <= 2 and (
        outside := [zero for zero in (min(quant.zero_points), max(quant.zero_points)) if not low <= zero <= high]
    ):
        return f"its zero point, {outside[0]}, lies outside {dtype}"
    if dtype.itemsize == 4 and tensor.data is not None and np.abs(tensor.data.astype(np.int64)).max(initial=0) >= high:
        return "its values have overflowed int32, as its scale is too small"
    return ""


def starved_share(weights: Constant) -> float:
    """The share of the channels that one scale for the whole tensor leaves with few levels."""
    quant, axis = weights.stored.quant, weights.channel_axis
    if quant is None or quant.axis is not None or axis is None or not weights.rounded.size:
        return 0.0
    peaks = np.abs(np.moveaxis(weights.rounded, axis, 0)).reshape(weights.rounded.shape[axis], -1).max(1)
    return float(np.mean(peaks < peaks.max() / _STARVED))


def quantisation_warnings(graph: Graph) -> Iterator[str]:
    if not any(each.quant for each in graph.tensors.values()):
        return
    if misfits := {each.name: text for each in graph.tensors.values() if (text := misfit(each))}:
        name, text = next(iter(misfits.items()))
        yield f"Tensor {name!r}: {text}." + (f" So do {len(misfits) - 1:,} more." if len(misfits) > 1 else "")
    if masks := [each.tensors[0] for each in ranges_of(graph) if each.levels and is_mask(each.levels)]:
        yield f"An attention mask is quantised, which leaves no levels for the scores beside it: {some(masks, 3)}."
    real = floated(as_float_products(graph, dynamic_products(graph)), {})
    starved = [each.layer.name for each in weights_of(real, None) if max(map(starved_share, each.constants)) >= 0.5]
    if starved:
        yield (
            f"In {plural(len(starved), 'layer')}, one scale for all the weights leaves most channels under 4 bits: "
            f"{some(starved, 3)}. Quantise per channel."
        )
