"""Choose the changes: first those that keep a layer in integers, then float, by effect for the price."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from mslite_tool.diagnosis.experiments.simulation import Choices, Form
from mslite_tool.diagnosis.experiments.study import Study
from mslite_tool.diagnosis.outputs.error import GOOD
from mslite_tool.graph import Layer
from mslite_tool.quantisation.quantisers import Quantiser, Range
from mslite_tool.remedies.costs import Costs, Price
from mslite_tool.remedies.judge import Judge
from mslite_tool.remedies.means import Means
from mslite_tool.remedies.retuning import NEGLIGIBLE, Retuning
from mslite_tool.remedies.schemes import Mode

HELPS = 0.9  # of the error at most is left; less of a gain is within what other samples would change
_WORTH = 0.95  # of the error at most must further changes leave, or they are not made
_POINTS = 8  # of the curve that are measured


@dataclass(frozen=True)
class Step:
    choices: Choices
    layers: tuple[Layer, ...]  # that it leaves in float as a whole, if it does
    price: Price  # of this step and all before it
    error: float | None = None  # after it, where that was measured


def find_steps(study: Study, costs: Costs, before: float, means: Means, judge: Judge | None) -> list[Step]:
    """`before` is the steady error."""
    retuning = Retuning(study, means)
    retunes = [Step(each, (), costs.as_is) for each in retuning.changes]
    thrifty, bold = (list(_in_float(study, costs, retuning.effects, means, flag)) for flag in (True, False))

    def left(steps: list[Step]) -> float:
        gone = {each for step in steps for each in step.choices}
        return math.sqrt(sum(effect for each, effect in retuning.effects.items() if each not in gone))

    # Cheap moves can use up the budget that the one which matters needs.
    floats = bold if left(bold) < HELPS * left(thrifty) else thrifty
    return _as_far_as_needed(study, before, retunes, floats, judge)


def _in_float(
    study: Study, costs: Costs, effects: Mapping[Quantiser, float], means: Means, is_thrifty: bool
) -> Iterator[Step]:
    """Of the moves within the budget, always the one that removes the most error; if `is_thrifty`, for its price."""
    by_layers, undone, spent = means.is_recipe or bool(study.simulation.dynamic), set[Quantiser](), costs.as_is
    layers = in_float = frozenset(layer for layer, scheme in costs.schemes.items() if scheme.mode is Mode.FLOAT)
    least = NEGLIGIBLE * min(sum(effects.values()), 1) / len(effects)
    allowed = {each for each in effects if _can_undo(each) and means.allow(each, Form.FLOAT)}
    heavy = (each for each in effects if effects[each] > least)
    moves = [move for each in heavy for move in costs.moves(each) if allowed.issuperset(move)]
    needed = {x: costs.with_followers(y for each in x for y in costs.around[each] if by_layers) for x in moves}
    while True:
        options = []
        for move in (each for each in moves if each[0] not in undone):
            around = needed[move] - layers
            along = costs.undone_with(layers | around) if by_layers else move
            gone = [each for each in along if each in allowed and each not in undone]
            price = costs.price(after := {*undone, *gone}, (layers | around) - in_float)
            if move[0] in gone and costs.is_within(price, means.max_float) and costs.holds(after):
                added = price.macs - spent.macs + price.quantisers - spent.quantisers
                cost = added if added > 0 else 1 / len(effects)  # float weights take room, though they cost no MACs
                options.append((sum(effects[each] for each in gone) / (cost if is_thrifty else 1), gone, around, price))
        if not options:
            return
        _, gone, around, spent = max(options, key=lambda option: option[0])
        undone, layers = undone | set(gone), layers | around
        in_order = sorted(around, key=study.simulation.graph.positions.__getitem__)
        yield Step(dict.fromkeys(gone, Form.FLOAT), tuple(in_order), spent)


def _can_undo(quantiser: Quantiser) -> bool:
    return isinstance(quantiser, Range) or any(each.exact is not None for each in quantiser.constants)


def _as_far_as_needed(
    study: Study, before: float, retunes: list[Step], floats: list[Step], judge: Judge | None
) -> list[Step]:
    """Measure the curve, and stop at the first point that is good, or that no later one beats."""
    steps, as_is = [*retunes, *floats], study.simulation.as_is
    spaced = (len(retunes) + round(n) for n in np.linspace(0, len(floats), _POINTS - 1))
    counts = sorted({min(1, len(steps)), len(retunes) // 2, *spaced} - {0})
    options = [
        as_is | {key: value for step in steps[:count] for key, value in step.choices.items()} for count in counts
    ]
    errors = dict(zip(counts, study.both_errors(options), strict=True))

    def is_enough(count: int) -> bool:
        """A confident classifier's plain error rests on a sample or two, so it only settles whether to use float."""
        (plain, steady), later = errors[count], [errors[each] for each in counts if each > count]
        better = [other for other, other_steady in later if other_steady < _WORTH * steady]
        needs_no_float = count == len(retunes) and (plain <= GOOD or min(better, default=plain) >= _WORTH * plain)
        return steady <= HELPS * before and (steady <= GOOD or not better or needs_no_float)

    if judge and not judge.accepts(judge.before):
        last = _best_by_the_metric(study, dict(zip(counts, options, strict=True)), judge)
    else:
        last = next(filter(is_enough, counts), 0)
    return [replace(step, error=errors.get(count, [None])[0]) for count, step in enumerate(steps[:last], 1)]


def _best_by_the_metric(study: Study, options: Mapping[int, Choices], judge: Judge) -> int:
    """The fewest steps that bring it within the limit, or else those that bring it nearest."""
    drops = {0: HELPS * judge.before.drop}
    for count, choices in options.items():
        if judge.accepts(score := judge.of_choices(study.simulation, choices)):
            return count
        drops[count] = score.drop
    return min(drops, key=drops.__getitem__)
