"""Move the ends of ranges to where clipping and rounding together harm the outputs least."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from mslite_tool.diagnosis.experiments.simulation import Choices
from mslite_tool.diagnosis.experiments.study import Study
from mslite_tool.graph import Array
from mslite_tool.quantisation.levels import Levels
from mslite_tool.quantisation.ties import Tie, by_range
from mslite_tool.remedies.constraints import Constraints
from mslite_tool.remedies.progress import ROUND, Progress
from mslite_tool.remedies.ranges import inner_ties, outreach, settings, spread_of
from mslite_tool.remedies.steps import Kind
from mslite_tool.remedies.tails import Tail, tally

# A range is tried on at least this many samples if possible, since clipping harms only a few, but badly.
_FEWEST_SAMPLES = 12
_GAIN = 0.9  # A new range must cut its effect by at least 10%, or its ends may suit only these samples.
_CLIPPING = 3  # Clipping counts this many times as much as rounding, since its errors share a sign and add up faster.
_ROUNDS = 9
_DEEPER = 0.5  # A round may try ends down to this share of the last ones.
_STEPS = 200  # to choose from, between the one that clips nothing and the finest that the rounds can reach
_VALUES = 8192  # enough to estimate the error of rounding


def balancing(progress: Progress, ties: list[Tie], constraints: Constraints) -> Choices:
    """New ends for the most harmful ranges. Each round measures the ends that the earlier ones make most promising."""
    study, gone = progress.probing, progress.widened.quantisers | progress.has_had(Kind.FLOAT)
    ties = [] if constraints.is_recipe else [x for x in inner_ties(progress, ties) if gone.isdisjoint(x.ranges)]
    effects = {tie: sum(progress.effects[each] for each in tie.ranges) for tie in ties}
    heavy = sorted((x for x in ties if effects[x] > progress.least / 2), key=lambda x: -effects[x])
    while heavy and study.affordable(2 * len(heavy), ROUND) < min(_FEWEST_SAMPLES, len(study.cases)):
        heavy.pop()
    now = {x: own if isinstance(own := progress.choices[x.ranges[0]], Levels) else x.levels for x in heavy}
    unclipped = [settings({tie: Levels(levels.step)}) for tie, levels in now.items()]
    roundings = study.effects(unclipped, study.affordable(len(heavy), ROUND / 2))
    balances = [
        _Balance(progress, tie, now[tie], counts, rounding)
        for tie, counts, rounding in zip(heavy, _tallies(progress, heavy), roundings, strict=True)
    ]
    unsettled = balances
    for _ in range(_ROUNDS):
        _measure(study, trials := [(each, side, end) for each in unsettled for side, end in each.promising_ends()])
        unsettled = list(dict.fromkeys(each for each, _, _ in trials))
    changed = {each.tie: new for each in balances if (new := each.better_levels())}
    return settings(changed | dict(_echoed(progress, ties, changed)))


class _Balance:
    """The effect of each step and zero point that a range could have."""

    def __init__(self, progress: Progress, tie: Tie, now: Levels, counts: Array, rounding: float) -> None:
        """`rounding` is the effect of the present step, with nothing clipped."""
        self.tie, spread, known = tie, spread_of(progress.fitting, tie), outreach(progress, tie)
        self.tails = below, above = [Tail(counts[:, x], (-spread.low, spread.high)[x], known[x]) for x in (0, 1)]

        widest = now.refitted(-below.reach, above.reach).step
        finest = min(widest, now.step) * _DEEPER**_ROUNDS
        steps = np.r_[now.step, np.geomspace(widest, finest, _STEPS)].astype(np.float32)
        zero = round(-now.low / now.step)
        zeros = np.r_[zero, np.linspace(0, now.count - 1, 0 if now.is_symmetric else 256).round()]
        self._steps, self._ends = steps, (np.outer(steps, zeros), np.outer(steps, now.count - 1 - zeros))
        # Values often pile up, as in the dip of a GELU, so the error is not just the square of the step.
        whole = spread.some[:: math.ceil(spread.some.size / _VALUES)] / steps[:, None]
        squares = np.square(whole - np.rint(whole)).mean(1, np.float64) * np.square(steps, dtype=np.float64)
        self._rounding = rounding * squares / (squares[0] or 1)
        # A range may do the work of an activation, so it must not open what that closes.
        clamps = [progress.simulation.hidden.get(name, Levels()) for name in tie.tensors]
        lowest = max(min(below.reach, *(-each.low for each in clamps)), below.top)
        highest = max(min(each.high for each in clamps), above.top)
        fits_below = (self._ends[0] < lowest + steps[:, None]) | now.is_symmetric
        self._is_possible = fits_below & (self._ends[1] <= highest + steps[:, None] / 2)

    def promising_ends(self) -> Iterator[tuple[int, float]]:
        """The sides and ends to measure, if they may be better than all that are measured."""
        is_near = [
            ends + self._steps[:, None] >= _DEEPER * min(tail.deepest, tail.top, ends[0, 0])
            for tail, ends in zip(self.tails, self._ends, strict=True)
        ]
        effects = self._effects()
        if effects[place := self._best(effects, is_near)] < _GAIN * effects[0, 0]:
            for side, tail in enumerate(self.tails):
                if tail.needs_measuring(end := float(self._ends[side][place])):
                    yield side, end

    def better_levels(self) -> Levels | None:
        is_measured = [ends >= tail.deepest for tail, ends in zip(self.tails, self._ends, strict=True)]
        effects = self._effects()
        place = self._best(effects, is_measured)
        levels = Levels(float(self._steps[place[0]]), -float(self._ends[0][place]), float(self._ends[1][place]))
        return levels if effects[place] < _GAIN * effects[0, 0] else None

    def _effects(self) -> Array:
        """By step and zero point. The first of each are the present ones."""
        harms = sum(tail.harm(ends) for tail, ends in zip(self.tails, self._ends, strict=True))
        return self._rounding[:, None] + _CLIPPING * harms

    def _best(self, effects: Array, conditions: Sequence[Array]) -> tuple[np.intp, ...]:
        is_allowed = np.all([self._is_possible, *conditions], 0)
        return np.unravel_index(np.argmin(np.where(is_allowed, effects, np.inf)), effects.shape)


def _measure(study: Study, trials: Sequence[tuple[_Balance, int, float]]) -> None:
    """Clip each range on one side, with no rounding, and record the harm."""
    samples, clamps = study.affordable(len(trials), ROUND), []
    for each, side, end in trials:
        like = each.tails[side].like(end, samples)
        clamps.append(settings({each.tie: Levels(high=like) if side else Levels(low=-like)}))
    for (each, side, end), harm in zip(trials, study.effects(clamps, samples), strict=True):
        each.tails[side].record(end, harm)


def _tallies(progress: Progress, ties: Sequence[Tie]) -> list[Array]:
    """For each tie, the counts of its values by sample, side and size. The samples that are probed come first."""
    probed = {id(each) for each in progress.probing.cases}
    study = progress.fitting.of(sorted(progress.fitting.cases, key=lambda each: id(each) not in probed))
    spreads, found = [spread_of(progress.fitting, x) for x in ties], [list[Array]() for _ in ties]
    for run in study.runs((x.tensors[0] for tie in ties for x in tie.ranges), "counting the values") if ties else ():
        for tie, spread, rows in zip(ties, spreads, found, strict=True):
            rows.append(tally([np.asarray(run[x.tensors[0]]) for x in tie.ranges], spread.low, spread.high))
    return list(map(np.array, found))


def _echoed(progress: Progress, ties: list[Tie], changed: Mapping[Tie, Levels]) -> Iterator[tuple[Tie, Levels]]:
    tie_of = by_range(ties)
    for tie, new in changed.items():
        for echo in filter(None, (tie_of.get(x) for each in tie.ranges for x in progress.echoes.get(each, ()))):
            factor = echo.levels.step / tie.levels.step
            yield echo, Levels(factor * new.step, factor * new.low, factor * new.high)
