"""Find the biases that a quantiser has changed on purpose, to make up for the errors of the layers before.

On the reference's inputs such a layer looks wrong. On our own inputs it does better than with the reference's bias.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from mslite_tool.diagnosis.align.constants import Partner
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.metrics import measure
from mslite_tool.diagnosis.rounding import in_float
from mslite_tool.errors import ModelError
from mslite_tool.graph import Array, Tensor
from mslite_tool.ops import Role
from mslite_tool.quantisation.constants import Constant
from mslite_tool.quantisation.grids import Grid

_FEWEST = 3  # With fewer biases, chance could make a small fault look like a correction.
_NO_GAIN = 0.99  # On one sample, restoring true corrections may still cut their layers' errors to this share.
CLEARLY_BETTER = 0.8  # A bias is a fault if restoring it cuts the error to this share.


def uncorrected_biases(comparison: Comparison) -> dict[str, Tensor]:
    """Those tensors of our model, with the reference's values. Most changed biases must be among them."""
    if not (comparison.dump.other_model and comparison.graph.has_quantised_tensors):
        return {}
    changed = {x: y for x, y in comparison.constants.partners.items() if y and _is_changed_bias(x, y)}
    if len(changed) < _FEWEST:
        return {}
    first_seen = {layer.name: name for name in reversed(comparison.present) for layer in comparison.span(name)}
    tried = ((_holding(x, y.values), first_seen.get(x.layers[0], "")) for x, y in changed.items())
    ratios = [(_error_ratio(comparison, name, each), each) for each, name in tried if comparison.is_paired(name)]
    kept = sorted((each for each in ratios if each[0] > CLEARLY_BETTER), key=lambda each: -each[0])
    while kept and np.mean([ratio for ratio, _ in kept]) < _NO_GAIN:
        kept.pop()
    return {each.name: each for _, each in kept} if 2 * len(kept) > len(changed) else {}


def _is_changed_bias(own: Constant, partner: Partner) -> bool:
    is_added = own.role is Role.BIAS or [node.op for node in own.nodes] == ["add"]
    is_stored = own.stored.data is not None and own.stored.data.size == own.rounded.size and not own.is_computed
    return is_added and is_stored and own.rounded.squeeze().ndim == 1 and not partner.is_rounded


def _holding(own: Constant, values: Array) -> Tensor:
    """A narrow bias gets a scale of its own again, since the corrected one's may not reach the values."""
    stored, data = own.stored, own.stored.data
    assert data is not None
    if grid := Grid.of(own):
        stored = replace(stored, quant=grid.nearest(values).tensor(stored.name).quant)
    return replace(stored, data=stored.stored(values.reshape(data.shape), data.dtype))


def _error_ratio(comparison: Comparison, name: str, bias: Tensor) -> float:
    """The error of the tensor in the plain run with this bias, over that with our own.

    NaN unless it is the better one on the reference's inputs, which it is not if ours has a batch norm folded in.
    """

    def error(values: Array) -> float:
        return measure(values, comparison.target(name)).relative_l2

    restored = replace(comparison, restored={bias.name: bias})
    try:
        ours, theirs = (
            error(comparison.run(in_float(x, x.trial(name), x.constants.hidden))) for x in (comparison, restored)
        )
        trial = restored.trial(name)
        plain = comparison.run(replace(trial, feeds={each: comparison.ours[each] for each in trial.feeds}))
    except (ModelError, KeyError):
        return math.nan
    return error(plain) / (error(comparison.plain(name)) or math.nan) if _NO_GAIN * theirs < ours else math.nan
