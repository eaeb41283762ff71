"""The order of the remedies, the free ones first, and the rule that decides whether to keep one."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mslite_tool.diagnosis.experiments.simulation import Choices, Form
from mslite_tool.diagnosis.experiments.study import Study, of_usual_shapes
from mslite_tool.diagnosis.outputs.error import GOOD, RUINED, SLIGHT
from mslite_tool.quantisation.ties import Tie
from mslite_tool.remedies.balancing import balancing
from mslite_tool.remedies.biases import bias_correction
from mslite_tool.remedies.constraints import Constraints
from mslite_tool.remedies.costs import Costs, Widened
from mslite_tool.remedies.equalising import equalisation
from mslite_tool.remedies.judge import Judge
from mslite_tool.remedies.progress import ROUND, SHAPES, Progress
from mslite_tool.remedies.ranges import changeable_ties, own_scales, recalibration
from mslite_tool.remedies.rounding import by_channel, rerounding
from mslite_tool.remedies.steps import HELPS, Change, Kind, Step
from mslite_tool.remedies.widening import Widening, hidden_culprit, in_order

_MATTERS = 0.03  # A free remedy must remove at least 3% of the squared error.
_PAYS = 0.05  # Stop spending the budget when more changes cut the error by under 5%.
_WORTH = 0.97  # New biases must cut the error by 3%, where the outputs can show that.
_ROUNDS = 5  # Each budget is spent in at most this many rounds of widening.


class _Remedy(NamedTuple):
    title: str
    kind: Kind
    # It also returns the progress that its choices apply to, since equalisation rescales the model.
    propose: Callable[[Progress, list[Tie], Constraints], tuple[Progress, Choices]]
    is_repeated: bool = False

    @property
    def is_fitted(self) -> bool:
        """Whether it is fitted to the samples' values, and so may harm other samples."""
        return self.kind in (Kind.RANGE, Kind.EQUALISED, Kind.ROUNDING)


_FREE = (
    _Remedy("ranges calibrated on these samples", Kind.RANGE, lambda x, *more: (x, recalibration(x, *more))),
    _Remedy(
        "a scale for each part of the output", Kind.FLOAT, lambda x, _, constraints: (x, own_scales(x, constraints))
    ),
    _Remedy(
        "a weight scale for each channel",
        Kind.PER_CHANNEL,
        lambda x, _, constraints: (x, by_channel(x, constraints)),
        True,
    ),
    _Remedy("weights rounded again", Kind.ROUNDING, lambda x, _, constraints: (x, rerounding(x, constraints)), True),
    # It trades the weights' error against the activations', so it must know how little of the first can be left.
    _Remedy("scale moved between layers", Kind.EQUALISED, equalisation),
    _Remedy("ranges with the least error", Kind.RANGE, lambda x, *more: (x, balancing(x, *more)), True),
)
_PAID = {Kind.WIDER: "more bits", Kind.FLOAT: "float"}


class Search:
    def __init__(
        self, start: Progress, costs: Costs, constraints: Constraints, judge: Judge | None, is_checked: bool
    ) -> None:
        """`is_checked` says that there are held-out samples. Without them, only a ruined model gets fitted remedies."""
        self._start, self._costs, self._constraints, self._is_checked = start, costs, constraints, is_checked
        self._judge = judge if judge and not judge.accepts(judge.before) else None
        self._ties = changeable_ties(start.fitting, constraints)
        self._drops: dict[Progress, float] = {}

    def run(self, frees_weights: bool) -> tuple[Progress, Progress]:
        """The progress after the free remedies, and the final one."""
        self._start = self._start.measured(self._start.choices)
        self._start = self._with_free_weights(self._start) if frees_weights else self._start
        free, best = self._best_points()
        best = self._with_biases(best) if self._is_checked and not self._is_enough(best) else best
        is_gain = best.steady <= HELPS * self._start.steady or best.error <= HELPS * self._start.error
        return free, best if is_gain or self._judge else self._start

    def would_use_more_float(self, progress: Progress) -> bool:
        choices, _ = Widening(Kind.FLOAT, 1, self._costs, self._constraints, self._ties).next_round(progress, True)
        gone = {**progress.choices, **choices}
        return bool(choices) and progress.probing.steady(gone) < HELPS * progress.probing.steady(progress.choices)

    def _with_free_weights(self, progress: Progress) -> Progress:
        """ONNX Runtime quantises a float layer's weights unless one of the quantisers around it goes."""
        costs, widened = self._costs, progress.widened
        for layer in () if self._constraints.is_recipe else costs.requantised(widened.undone):
            ends = (x for x in costs.beside(layer, widened.undone) if x and self._constraints.allow(x, Kind.FLOAT))
            options = [widened.with_more(Kind.FLOAT, [x], frozenset()) for x in ends]
            fitting = (x for x in options if costs.is_within(costs.price(x), Kind.FLOAT, self._constraints.max_float))
            widened = min(fitting, key=lambda x: sum(costs.price(x).shares), default=widened)
        choices: Choices = {each: Form.FLOAT for each in progress.choices if each in widened.undone}
        return (
            self._stepped(progress, "float weights kept in float", Kind.FLOAT, choices, widened)
            if choices
            else progress
        )

    def _best_points(self) -> tuple[Progress, Progress]:
        points = [self._start]
        if points[0].steps and self._is_enough(points[0]):
            return points[0], points[0]
        for each in self._free(points[0]):
            points.append(each)
            if self._is_enough(each):
                return each, each
        free = points[-1]
        # A confident classifier's plain error rests on a sample or two, so it only settles whether to pay at all.
        for each in self._paid(free) if self._judge or free.error > GOOD else ():
            points.append(each)
            if self._is_enough(each):
                break
        return free, self._best(points, len(free.steps))

    def _free(self, progress: Progress) -> Iterator[Progress]:
        """The progress after each free remedy that is kept."""
        for remedy in _FREE:
            may_fit = self._is_checked or not remedy.is_fitted or max(progress.error, progress.steady) > RUINED
            if may_fit and (remedy.is_repeated or progress.widened.quantisers == self._start.widened.quantisers):
                basis, choices = remedy.propose(progress, self._ties, self._constraints)
                if choices and _helps(progress, basis, choices):
                    after = self._stepped(basis, remedy.title, remedy.kind, choices, progress.widened)
                    if min(progress.steady, progress.error) > RUINED or not _is_worse(after, progress):
                        yield (progress := after)

    def _paid(self, progress: Progress) -> Iterator[Progress]:
        """The progress after each round of widening.

        The free remedies are then retried, for the smaller errors left.
        """
        for kind, budget in ((Kind.WIDER, self._constraints.max_int16), (Kind.FLOAT, self._constraints.max_float)):
            widening, start = Widening(kind, budget, self._costs, self._constraints, self._ties), progress
            for number in range(1, _ROUNDS + 1) if budget or kind is Kind.FLOAT else ():
                culprit = hidden_culprit(progress)
                if not widening.next_round(progress.with_effects(culprit), is_last=True)[0]:
                    break
                heavy = [x for x, effect in progress.effects.items() if effect > progress.least / 10]
                progress = progress.measured(heavy, ROUND / number).with_effects(culprit)
                choices, widened = widening.next_round(progress, number == _ROUNDS)
                if choices:
                    yield (progress := self._stepped(progress, _PAID[kind], kind, choices, widened))
            for each in self._free(progress) if progress.steps is not start.steps else ():
                yield (progress := each)

    def _stepped(self, progress: Progress, remedy: str, kind: Kind, choices: Choices, widened: Widened) -> Progress:
        after = replace(progress, choices={**progress.choices, **choices}, widened=widened)
        if kind in (Kind.FLOAT, Kind.WIDER):
            after = after.with_effects(dict.fromkeys(choices, 0.0))
        elif kind is not Kind.BIAS:
            mended = (x for x, feeding in after.simulation.feeding.items() if feeding in choices and x.has_bias)
            after = after.measured([*choices, *(x for x in mended if x not in choices and x in after.effects)])
        ((error, steady),) = after.fitting.both_errors([after.choices])
        gains = {each: progress.effects[each] - after.effects[each] for each in choices}
        if kind is Kind.BIAS:  # A single bias has no measurable effect of its own.
            gains = dict.fromkeys(choices, (progress.steady**2 - steady**2) / len(choices))
        changes = [Change.of(kind, each, setting, gains[each]) for each, setting in choices.items()]
        layers = in_order(widened.float_layers - progress.widened.float_layers, after)
        step = Step(
            remedy, tuple(sorted(changes, key=lambda x: -x.gain)), self._costs.price(widened), error, choices, layers
        )
        return replace(after, error=error, steady=steady, steps=(*after.steps, step))

    def _is_enough(self, progress: Progress) -> bool:
        if not self._judge:
            return max(progress.steady, progress.error) <= GOOD
        return self._drop(progress) <= self._judge.limit + 1e-12

    def _drop(self, progress: Progress) -> float:
        """The drop of the task's metric; 0 if the search does not use one."""
        if self._judge and progress not in self._drops:
            self._drops[progress] = self._judge.of_choices(progress.simulation, progress.choices).drop
        return self._drops.get(progress, 0.0)

    def _best(self, points: list[Progress], free: int) -> Progress:
        """The first point that no later one beats, or the one that brings the task's figure nearest."""
        if self._judge:
            best = min(points[1:], key=self._drop, default=points[0])
            return best if self._drop(best) < HELPS * self._judge.before.drop else points[0]
        errors = {each: (each.steady, _on_all_samples(each)) for each in points[free:]} if points[free + 1 :] else {}

        def is_beaten(point: Progress) -> bool:
            goals = [each - _least_gain(each) for each in errors[point]]
            return any(np.less(other, goals).all() for other in errors.values())

        best = next(each for each in points[free:] if not (errors and is_beaten(each)))
        # Chance may hide a later point's gain, so it is taken too if the effects promise twice the least gain.
        for each in points[points.index(best) + 1 :] if _is_noisy(best.fitting) else ():
            if each.expected < best.expected - 2 * _least_gain(best.expected) and not _is_worse(each, best):
                best = each
        return best

    def _with_biases(self, progress: Progress) -> Progress:
        """Correct the biases. This comes last, since it compensates for all the other quantisers as they then are."""
        if not (choices := bias_correction(progress, self._constraints)):
            return progress
        after = self._stepped(progress, "biases corrected", Kind.BIAS, choices, progress.widened)
        # Few output values cannot show a small gain, but each bias has shown its own on the held-out samples.
        bar = 1 + progress.fitting.doubt if _is_noisy(progress.fitting) else _WORTH
        is_better = _on_all_samples(after) < bar * _on_all_samples(progress)
        return after if is_better and self._drop(after) <= self._drop(progress) else progress


def _least_gain(error: float) -> float:
    """The fall of the error that is worth more of a budget."""
    return max(_PAYS * error, GOOD / 10)


def _on_all_samples(progress: Progress) -> float:
    errors = progress.steady, progress.held.steady(progress.choices)
    return math.sqrt(np.average(np.square(errors), weights=[len(x.cases) for x in (progress.fitting, progress.held)]))


def _is_noisy(study: Study) -> bool:
    """Whether its outputs have so few values that chance moves their error as much as a remedy must."""
    return study.doubt > 1 - HELPS


def _is_worse(after: Progress, before: Progress) -> bool:
    """Whether the error has grown by more than chance, since any change alters all the later roundings."""
    chance = 1 + 2 * before.fitting.doubt
    return HELPS * after.steady > chance * before.steady or after.error > chance * max(2 * before.error, SLIGHT)


def _helps(progress: Progress, basis: Progress, choices: Choices) -> bool:
    """Whether the choices cut the error on held-out samples.

    Only their own quantisers are in force, since a larger fault elsewhere would hide the gain.
    """
    study = progress.witnesses(old := progress.now(choices))
    sides = (study, old), (study.on(basis.simulation), choices)

    def gains(before: float, after: float, at_most: float) -> bool:
        return before**2 - after**2 > _MATTERS * min(progress.steady, SLIGHT) ** 2 and after < at_most * before

    before, after = (each.steady(settings) for each, settings in sides)
    is_hidden = after > RUINED  # A fault among these quantisers hides any gain.
    if not is_hidden and gains(before, after, HELPS):
        return True
    if not is_hidden and not _is_noisy(study):
        return False
    # Each quantiser alone is an independent measurement, so their sum can show a gain that few output values hide.
    before, after = itertools.starmap(_error_of_each_alone, sides)
    return gains(before, after, 1 if is_hidden else HELPS)


def _error_of_each_alone(study: Study, choices: Choices) -> float:
    study, trials = study.of(of_usual_shapes(study.cases, SHAPES)), [{each: x} for each, x in choices.items()]
    return math.sqrt(sum(study.effects(trials, study.affordable(len(trials), ROUND / 4))))
