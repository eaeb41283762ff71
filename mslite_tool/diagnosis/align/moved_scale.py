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
from mslite_tool.ops import Role
from mslite_tool.quantisation.channels import Channels, channels_in
from mslite_tool.quantisation.constants import Constant, constants_in, taking
from mslite_tool.quantisation.floating import quantised_activations
from mslite_tool.runtime.survey import survey

_CONFIRMED = 0.95  # The gains that one layer shows must cut the misfit of the next ones' weights to this share.
_FINEST = 2.0**-20  # of a constant's peak; no step counts as finer
_UNIFORM = 4  # A factor is on all channels if it is this many times their scatter.
_PASSES, _SETTLED = 30, 1e-4  # Gains are fitted again at most so often, while their neighbours' change by this much.

_Gains: TypeAlias = dict[Channels, Array]


@dataclass(frozen=True)
class _Ours:
    """Our form of one of the float model's constants, in its layout."""

    values: Array
    steps: Array


def may_have_moved_scale(constants: Constants) -> bool:
    """Whether some quantised weights are more than the reference's, rounded."""
    if not constants.graph.has_quantised_tensors:
        return False
    matrices = (y for x, y in constants.partners.items() if y and x.stored.quant and x.channel_axis is not None)
    return any(each.is_folded or not each.is_near for each in matrices)


def with_moved_scale(constants: Constants, other: Graph, feeds: Mapping[str, Value]) -> Graph | None:
    """`other` with the gains of our model; None if there are none."""
    if quantised_activations(other):
        return None
    operands = survey(other, feeds).operands
    singles = {name for name, each in operands.items() if each.dtype == np.float32}
    theirs = [each for each in constants_in(other) if each.name in singles and not each.stored.quant]
    ours, groups = _our_forms(constants, theirs), channels_in(other, theirs, operands)
    firsts = {each: min(each.makers, key=theirs.index) for each in groups}
    groups = sorted(
        (x for x in groups if ours.keys() >= {firsts[x], *x.readers}), key=lambda x: theirs.index(firsts[x])
    )
    while True:  # A gain that is no gain passes through a chain of layers, until the last refutes it.
        gains: _Gains = {}
        anchors = {}
        for each in groups:
            gains[each] = _fitted(each, [firsts[each]], ours, gains)[0]
            anchors[each] = _anchor(each, firsts[each], ours, gains)
            gains[each] *= _fitted(each, [anchors[each]], ours, gains)[0]
        if len(groups := [each for each in gains if _is_confirmed(each, ours, gains)]) == len(gains):
            break
    for _ in range(2):  # with finer gains, more constants may agree
        _refine({x: _agreeing(x, anchor, ours, gains) for x, anchor in anchors.items()}, ours, gains)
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


def _fitted(
    group: Channels, sources: Sequence[Constant], ours: Mapping[Constant, _Ours], gains: _Gains
) -> tuple[Array, Array]:
    """The further gains that fit these constants best, and for each the sum of the squared steps that it scales."""
    logs, weights = np.zeros((2, group.count))
    for each in sources:
        a, b = ours[each].values / ours[each].steps, _rescaled(each, gains) / ours[each].steps
        agreement, energy = (group.by_channel(each, x) for x in (a * b, b * b))
        energy *= (is_known := agreement > 0)
        sign = 1 if each in group.makers else -1
        logs += sign * energy * np.log(np.divide(agreement, energy, out=np.ones_like(energy), where=is_known))
        weights += energy
    return np.exp(logs / np.where(weights, weights, 1)).astype(np.float32), weights


def _anchor(group: Channels, first: Constant, ours: Mapping[Constant, _Ours], gains: _Gains) -> Constant:
    """The first weights that have the gains; or their bias, if they have a factor besides, which is then a fault."""
    for each in (x for x in group.makers if x in ours and x.role is Role.BIAS and x.nodes == first.nodes):
        middle = np.median(logs := np.log(_fitted(group, [each], ours, gains)[0]))
        if _UNIFORM * np.median(np.abs(logs - middle)) < abs(middle):
            return each
    return first


def _refine(sources: Mapping[Channels, Sequence[Constant]], ours: Mapping[Constant, _Ours], gains: _Gains) -> None:
    """Fit each group to all its sources in turn, since neighbours share weights."""
    unsettled = set(sources)
    for _ in range(_PASSES):
        for group in (each for each in sources if each in unsettled):
            gains[group] *= (change := _fitted(group, sources[group], ours, gains)[0])
            unsettled.discard(group)
            if np.abs(change - 1).max() > _SETTLED:
                unsettled |= {x for x in sources if not set(sources[x]).isdisjoint(sources[group])} - {group}


def _agreeing(group: Channels, anchor: Constant, ours: Mapping[Constant, _Ours], gains: _Gains) -> list[Constant]:
    """The constants that show the gains to within a step or so. A faulty or corrected one must not pull them away."""
    _, known = _fitted(group, [anchor], ours, gains)

    def agrees(constant: Constant) -> bool:
        change, weights = _fitted(group, [constant], ours, gains)
        squares = np.log(change) ** 2 * np.minimum(known, weights)
        return bool((np.mean if constant.channel_axis is None else np.median)(squares) < 1)

    return [each for each in group.constants if each is anchor or (each in ours and agrees(each))]


def _is_confirmed(group: Channels, ours: Mapping[Constant, _Ours], gains: _Gains) -> bool:
    """Whether the weights that read the channels have been divided by their gains.

    A reader may have a fault of its own, so its rows are also tried with whatever factors fit them.
    """

    def misfits(gains: _Gains) -> Array:
        found = np.zeros(2)
        for each in group.readers:
            a, b = (group.by_input(each, x / ours[each].steps) for x in (ours[each].values, _rescaled(each, gains)))
            factors = (a * b).sum((2, 3), keepdims=True) / np.maximum((b * b).sum((2, 3), keepdims=True), 1e-30)
            found += [np.log1p(np.abs(a - x * b)).sum() for x in (1, factors)]  # a few wrong weights count little
        return found

    without = misfits({x: y for x, y in gains.items() if x is not group})
    return bool((misfits(gains) + 1 < _CONFIRMED * without).any())
