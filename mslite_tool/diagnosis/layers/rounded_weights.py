"""What a float model computes once its weights are rounded as its twin's are.

Simulated rounding moves weights at random. Real errors can all have one sign and add up, as when the weights are
nearly equal, or small and positive beside an outlier.
"""

from __future__ import annotations

from collections import ChainMap
from dataclasses import replace

import numpy as np

from mslite_tool.diagnosis.comparison import Comparison, Trial
from mslite_tool.errors import Error, ModelError
from mslite_tool.graph import Array, Node, Quant, Tensor, Value, is_float
from mslite_tool.graph.rewrite import Draft, rewrite_nodes
from mslite_tool.ops import Operand, Trait, has
from mslite_tool.planner.infer import infer_graph
from mslite_tool.runtime.trace import Tensors, arrays, run_unfused
from mslite_tool.tensorio.fitting import fit

_SLACK = 1 / 16  # of a step: what a scale that is kept in float16 moves a weight of 127 steps


def with_rounded_weights(comparison: Comparison, trial: Trial) -> Comparison | None:
    """The comparison with that result for the trial's tensor. None unless some weights are the reference's, rounded."""
    span, dump = comparison.their_span(trial.tensor), comparison.dump
    if not span.layers:
        return None
    known, rounded = infer_graph(span, {}), dict[Node, Array]()
    ours = [each for each in infer_graph(trial.graph, {}).values() if each.quant and each.ndim > 1]
    for node in (node for layer in span.layers for node in layer.nodes if has(node, Trait.MULTIPLIES)):
        if (theirs := known.get(node.inputs[1])) and theirs.data is not None and is_float(theirs.dtype):
            found = (_rounded(theirs.value, own, turned) for own in ours for turned in (False, True))
            if (weights := next((each for each in found if each is not None), None)) is not None:
                rounded[node] = weights
    if not rounded:
        return None

    def taking(node: Node, draft: Draft) -> list[Node]:
        if node not in rounded:
            return [node]
        return [replace(node, inputs=(node.inputs[0], draft.constant(rounded[node]), *node.inputs[2:]))]

    try:
        feeds = {name: _given(comparison, span.tensors[name]) for name in span.inputs}
        result = arrays(run_unfused(rewrite_nodes(span, taking), feeds, span.outputs, comparison.work))
    except Error:
        return None
    return replace(comparison, dump=replace(dump, values=_Changed(dump.values, result)))


def _given(comparison: Comparison, theirs: Tensor) -> Value:
    """A dump leaves out the model's inputs."""
    dump, sample = comparison.dump, comparison.sample
    if theirs.name in dump.values:
        return dump.values[theirs.name]
    ours = next((own for own, name in dump.inputs.items() if name == theirs.name and own in comparison.ours), None)
    if ours is None:
        raise ModelError(f"{theirs.name!r} is not at hand")
    return fit(sample.real(comparison.graph.tensors[ours]), theirs)[0]


def _rounded(real: Array, own: Operand, turned: bool) -> Array | None:
    """Our weights in place of `real`, if each is the level nearest to it, or the last level and within a step."""
    real, quant = real.T if turned else real, own.quant
    if quant is None or own.data is None or real.shape != own.shape:
        return None
    scales, zeros = quant.spread(own.shape)
    steps = own.value.astype(np.float32) - zeros.astype(np.float32)
    scales = _peak_scales(real, steps, quant) if np.all(scales == 1) else scales.astype(np.float32)
    is_last = (own.value == own.value.min()) | (own.value == own.value.max())
    weights = steps * scales
    is_near = np.abs(weights - real) <= np.abs(scales) * (np.where(is_last, 1, 0.5) + _SLACK)
    if not (is_near.all() and steps.any()):  # lost weights are near enough under a large enough scale
        return None
    return np.ascontiguousarray(weights.T if turned else weights, real.dtype)


def _peak_scales(real: Array, steps: Array, quant: Quant) -> Array:
    """A dynamic model applies its scales after the product. Its quantiser took them from the largest weights."""
    others = tuple(axis for axis in range(real.ndim) if quant.axis is None or axis != quant.axis % real.ndim)
    return np.asarray(np.abs(real).max(others, keepdims=True) / np.abs(steps).max(others, keepdims=True).clip(1))


class _Changed(Tensors):
    """The others are still looked up only when needed."""

    def __init__(self, tensors: Tensors, changes: dict[str, Array]) -> None:
        self._values = ChainMap(changes, tensors)  # type: ignore[arg-type]
        self._shapes = {name: tensors.shape(name) for name in tensors}
