"""Find the scale that a quantiser has moved between layers, and move it in the float model too.

The gains cancel in that model whatever they are, so its outputs stay the same and no fault can hide behind them.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from mslite_tool.diagnosis.align.constants import Constants
from mslite_tool.graph import Array, Graph, Value
from mslite_tool.graph.rewrite import rewrite_nodes
from mslite_tool.quantisation.channels import Channels, channels_in
from mslite_tool.quantisation.constants import Constant, constants_in, taking
from mslite_tool.quantisation.floating import quantised_activations
from mslite_tool.runtime.survey import survey

_CONFIRMED = 0.9  # The gains that one layer shows must cut the misfit of the next ones' weights to this share.
_FINEST = 2.0**-20  # of a constant's peak; no step counts as finer
_PASSES = 3  # over all the layers, once the gains are roughly known

_Gains: TypeAlias = dict[Channels, Array]


@dataclass(frozen=True)
class _Ours:
    """Our form of one of the float model's constants, in its layout."""

    values: Array
    steps: Array | float


def may_have_moved_scale(constants: Constants) -> bool:
    """Whether some quantised weights are more than the reference's, rounded."""
    if not any(each.quant for each in constants.graph.tensors.values()):
        return False
    matrices = (y for x, y in constants.partners.items() if y and x.stored.quant and x.channel_axis is not None)
    return any(each.is_folded or not each.is_near for each in matrices)


def with_moved_scale(constants: Constants, other: Graph, feeds: Mapping[str, Value]) -> Graph | None:
    """`other` with the gains of our model; None if there are none."""
    if quantised_activations(other):
        return None
    operands = survey(other, feeds).operands
    theirs = [x for x in constants_in(other) if operands[x.name].dtype == np.float32 and not x.stored.quant]
    ours, groups = _our_forms(constants, theirs), channels_in(other, theirs, operands)
    firsts = {each: min(each.makers, key=theirs.index) for each in groups}
    groups = sorted(
        (x for x in groups if ours.keys() >= {firsts[x], *x.readers}), key=lambda x: theirs.index(firsts[x])
    )
    while True:  # A gain that is no gain passes through a chain of layers, until the last refutes it.
        gains: _Gains = {}
        for each in groups:
            gains[each] = _fitted(each, [firsts[each]], ours, gains)
        if len(groups := [each for each in gains if _is_confirmed(each, ours, gains)]) == len(gains):
            break
    for each in groups * _PASSES:
        gains[each] *= _fitted(
            each, [x for x in each.constants if x.channel_axis is not None and x in ours], ours, gains
        )
    changed = {x: _rescaled(x, gains) for each in gains for x in each.constants}
    return rewrite_nodes(other, taking(changed)) if changed else None


def _our_forms(constants: Constants, theirs: Sequence[Constant]) -> dict[Constant, _Ours]:
    by_name, found = {each.name: each for each in theirs}, {}
    for own, partner in constants.partners.items():
        if partner and (match := by_name.get(partner.name)):
            steps = np.maximum(own.step(), _FINEST * np.abs(own.rounded).max() or 1)
            if own.stored.quant and own.rounded.ndim > 1:  # A quantiser may clip on purpose, so the ends do not count.
                codes = np.abs(own.rounded) / steps
                steps = np.where(codes > codes.max() - 0.5, np.inf, steps)
            found[match] = _Ours(*(partner.in_their_layout(x, match.rounded.shape) for x in (own.rounded, steps)))
    return found


def _rescaled(constant: Constant, gains: _Gains) -> Array:
    values = constant.rounded
    for group in (each for each in gains if constant in each.constants):
        values = values * group.factors(gains[group])[constant]
    return values


def _fitted(group: Channels, sources: Sequence[Constant], ours: Mapping[Constant, _Ours], gains: _Gains) -> Array:
    """The further gains that fit these constants best. Each counts by how many steps its values span."""
    logs, weights = np.zeros((2, group.count))
    for each in sources:
        a, b = ours[each].values / ours[each].steps, _rescaled(each, gains) / ours[each].steps
        agreement, energy = (group.by_channel(each, x) for x in (a * b, b * b))
        energy *= (is_known := agreement > 0)
        sign = 1 if each in group.makers else -1
        logs += sign * energy * np.log(np.divide(agreement, energy, out=np.ones_like(energy), where=is_known))
        weights += energy
    return np.exp(logs / np.where(weights, weights, 1)).astype(np.float32)


def _is_confirmed(group: Channels, ours: Mapping[Constant, _Ours], gains: _Gains) -> bool:
    """Whether the weights that read the channels have been divided by their gains."""

    def misfit(gains: _Gains) -> float:
        return sum(np.square((ours[x].values - _rescaled(x, gains)) / ours[x].steps).sum() for x in group.readers)

    return misfit(gains) < _CONFIRMED * misfit({x: y for x, y in gains.items() if x is not group})
