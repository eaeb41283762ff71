"""Signs of bad quantisation that a model's file shows without being run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cache

import numpy as np

from mslite_tool.graph import Graph, Layer, Tensor
from mslite_tool.ops import multiplies
from mslite_tool.planner.infer import infer_graph
from mslite_tool.quantisation.constants import Constant, constants_in, overflowed
from mslite_tool.quantisation.floating import with_real_activations
from mslite_tool.quantisation.quantisers import Range, ranges_of, weights_of
from mslite_tool.text import plural, some

_STARVED = 16  # A channel this many times smaller than the largest keeps only 4 of its 8 bits.
_MILDEST_MASK = -90.0  # A mask's fill is at most this; Swin's, the mildest known, is -100.
# A range with a mask reaches this many times further below zero than above. Real scores lie on both sides.
_LOPSIDED = 8


def mask_holders(graph: Graph, ranges: Iterable[Range]) -> list[Range]:
    """The ranges that seem stretched to hold a mask's fill, on its way to a softmax or an output.

    Samples without padding would not show what such a range is for, so it is never fitted to them.
    """

    def is_end(layer: Layer) -> bool:
        return _is_softmax(layer) or not set(graph.outputs).isdisjoint(layer.outputs)

    return [
        each
        for each in ranges
        if (levels := each.levels) and levels.low <= _MILDEST_MASK and levels.high < -levels.low / _LOPSIDED
        if (layer := graph.producers.get(each.tensors[0])) and _reaches(graph, layer, _after, is_end)
    ]


def masked_scores(graph: Graph, ranges: Iterable[Range]) -> list[Range]:
    """The ranges that hold both attention scores and their mask, between the product and the softmax."""

    def is_attention(layer: Layer) -> bool:
        return (
            _is_softmax(layer) and _reaches(graph, layer, _after, multiplies) and _reaches(graph, layer, _before, masks)
        )

    def masks(layer: Layer) -> bool:
        """Whether the layer applies a mask: an input or a large constant. Scores can be very negative without one."""
        fills = (x.quant.decode(x.value) if x.quant else x.value for x in map(constants().get, layer.reads) if x)
        is_filled = any(x.dtype.kind == "f" and np.abs(x).max(initial=0) >= -_MILDEST_MASK for x in fills)
        is_given = not set(graph.inputs).isdisjoint(layer.reads) or any(node.op == "mask_bias" for node in layer.nodes)
        return not multiplies(layer) and (is_filled or is_given)

    constants = cache(lambda: infer_graph(graph, {}))
    holders = ((each, graph.producers[each.tensors[0]]) for each in mask_holders(graph, ranges))
    return [
        each
        for each, layer in holders
        if _reaches(graph, layer, _after, is_attention) and _reaches(graph, layer, _before, multiplies)
    ]


def _after(graph: Graph, layer: Layer) -> list[Layer]:
    return [reader for name in layer.outputs for reader in graph.consumers.get(name, ())]


def _before(graph: Graph, layer: Layer) -> list[Layer]:
    return [graph.producers[name] for name in layer.reads if name in graph.producers]


def _is_softmax(layer: Layer) -> bool:
    return any(node.op == "softmax" for node in layer.nodes)


def _reaches(
    graph: Graph, start: Layer, neighbours: Callable[[Graph, Layer], list[Layer]], is_goal: Callable[[Layer], bool]
) -> bool:
    """Whether a goal can be reached from `start` without passing through a product."""
    found = neighbours(graph, start)
    for layer in found:  # grows while it is read
        if is_goal(layer):
            return True
        found += [] if multiplies(layer) else [each for each in neighbours(graph, layer) if each not in found]
    return False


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
    if overflowed(tensor).any():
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
    if not graph.has_quantised_tensors:
        return
    if misfits := {each.name: text for each in graph.tensors.values() if (text := misfit(each))}:
        name, text = next(iter(misfits.items()))
        yield f"Tensor {name!r} cannot work: {text}." + (
            f" {len(misfits) - 1:,} more cannot work either." if len(misfits) > 1 else ""
        )
    if masks := [each.tensors[0] for each in masked_scores(graph, ranges_of(graph))]:
        yield f"An attention mask is quantised, which leaves no levels for the scores beside it: {some(masks, 3)}."
    real = with_real_activations(graph, {})
    if all(each.quant.axis is not None for each in real.tensors.values() if each.quant):
        return  # No channel can be starved, and checking would dequantise all the weights.
    starved = [
        each.layer.name
        for each in weights_of(graph, constants_in(real))
        if max(map(starved_share, each.constants)) >= 0.5
    ]
    if starved:
        yield (
            f"In {plural(len(starved), 'layer')}, one scale for all the weights leaves most channels under 4 bits: "
            f"{some(starved, 3)}. Quantise per channel."
        )
