"""Other ranges for activations: from the samples' extremes, and then narrower where that costs less."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import partial

import numpy as np

from mslite_tool.diagnosis.experiments.simulation import Choices, Form
from mslite_tool.diagnosis.experiments.study import STRETCHED, Spread, Study
from mslite_tool.diagnosis.outputs.error import RUINED
from mslite_tool.quantisation.levels import Levels
from mslite_tool.quantisation.probabilities import last_computation
from mslite_tool.quantisation.signs import mask_holders
from mslite_tool.quantisation.ties import Tie, by_range, joined_outputs, ties_of
from mslite_tool.remedies.constraints import Constraints
from mslite_tool.remedies.progress import ROUND, Progress
from mslite_tool.remedies.steps import HELPS, Kind

_HEADROOM = 2  # A 16-bit range covers this many times the samples' extremes: a bit is cheap there, and clipping is not.
_CLIPPED = 1.5  # A range this many times too narrow was calibrated wrongly.
# A range is tried on at least this many samples if possible, since clipping harms only a few, but badly.
_FEWEST_SAMPLES = 12
_GAIN = 0.9  # A new range must cut its effect by at least 10%, or its ends may suit only these samples.
# The shares of the values' range, below and above zero, that a new range covers. Later rounds start from the best.
_FIRST_TRIES = ((1.0, 1.0), (0.75, 0.75), (0.4, 1.0), (0.5, 0.5))
_NEXT_TRIES = ((0.6, 1.0), (1.0, 0.65), (0.6, 0.6))
_CLIPPING = 3  # Clipping counts this many times as much as rounding, since its errors share a sign and add up faster.
_ROUNDS = 5


def changeable_ties(study: Study, constraints: Constraints) -> list[Tie]:
    simulation = study.simulation
    graph, masks = simulation.graph, mask_holders(simulation.graph, simulation.ranges)
    ties = constraints.file.ties if constraints.file else ties_of(graph, simulation.ranges)
    return [
        tie
        for tie in ties
        if not tie.is_fixed
        and all(
            each in study.spreads and each not in masks and constraints.allow(each, Kind.RANGE) for each in tie.ranges
        )
    ]


def spread_of(study: Study, tie: Tie) -> Spread:
    spreads = [study.spreads[each] for each in tie.ranges]
    low, high = min(each.low for each in spreads), max(each.high for each in spreads)
    below, above = (max(each.margins[side] for each in spreads) for side in (0, 1))
    return Spread(low, high, np.concatenate([each.some for each in spreads]), (below, above))


def calibrated(study: Study, tie: Tie, like: Levels | None = None, has_room: bool = True) -> Levels:
    """Levels that cover the samples' values, in the form of `like` or else of the tie's own.

    With `has_room`, they get a margin for unseen samples, which is larger if there are few samples.
    """
    like, spread = like or tie.levels, spread_of(study, tie)
    room = _HEADROOM if like.count > 256 and has_room else 1
    below, above = (each * has_room for each in spread.margins)
    clamps = (study.simulation.hidden.get(name, Levels()) for name in tie.tensors)
    top = max(min((each.high for each in clamps), default=np.inf), spread.high)
    return like.refitted(room * (spread.low - below), min(room * (spread.high + above), top))


def settings(levels: Mapping[Tie, Levels]) -> Choices:
    return {each: own for tie, own in levels.items() for each in tie.ranges}


def recalibration(progress: Progress, ties: list[Tie], constraints: Constraints) -> Choices:
    """Recalibrate the misfitting ranges, or all if that is better.

    The model's inputs and outputs change only if they are clearly wrong.
    """
    study = progress.fitting
    ends, inner = _ends(progress, ties), _inner(progress, ties)
    spreads = {tie: spread_of(study, tie) for tie in ties}
    misfits = [tie for tie in inner if spreads[tie].misfits(tie.levels)]
    faulty = [
        x for x in ends if spreads[x].is_stretched(x.levels, STRETCHED) or spreads[x].is_clipped(x.levels, _CLIPPED)
    ]
    groups = [[], ties] if constraints.is_recipe else [[], misfits, inner, misfits + faulty, inner + faulty]
    calibrate = partial(calibrated, study, has_room=not constraints.is_recipe)  # a tool goes by the extremes alone
    options = [settings({tie: calibrate(tie) for tie in each}) for each in dict.fromkeys(map(tuple, groups))]
    as_is = progress.now([each for tie in ties for each in tie.ranges])
    errors = [steady for _, steady in progress.witnesses(as_is).both_errors([{**as_is, **each} for each in options])]
    if min(errors) > RUINED and not constraints.is_recipe:  # another fault hides which is best
        return settings({tie: calibrated(study, tie) for tie in misfits + faulty})
    return next(each for each, error in zip(options, errors, strict=True) if not HELPS * error > min(errors))


def own_scales(progress: Progress, constraints: Constraints) -> Choices:
    """Remove the quantisers of joined outputs, so that boxes and scores each keep their own scale."""
    joined = joined_outputs(progress.simulation.graph)
    ranges = (each for each in progress.simulation.ranges if each.layer in joined and each in progress.choices)
    return {} if constraints.is_recipe else {each: Form.FLOAT for each in ranges if constraints.allow(each, Kind.FLOAT)}


def narrowing(progress: Progress, ties: list[Tie], constraints: Constraints) -> Choices:
    """Narrow the most harmful ranges, each to the ends at which it alone harms the outputs least."""
    study, gone = progress.probing, progress.widened.quantisers | progress.has_had(Kind.FLOAT)
    ties = [] if constraints.is_recipe else [each for each in _inner(progress, ties) if gone.isdisjoint(each.ranges)]
    best = {x: own if isinstance(own := progress.choices[x.ranges[0]], Levels) else x.levels for x in ties}
    effects = {tie: sum(progress.effects[each] for each in tie.ranges) for tie in ties}
    clipping, changed, is_done = dict[Tie, float](), dict[Tie, Levels](), set[Tie]()
    enough = min(_FEWEST_SAMPLES, len(study.cases))
    for _ in range(_ROUNDS):
        heavy = sorted((x for x in ties if effects[x] > progress.least and x not in is_done), key=lambda x: -effects[x])
        while heavy and study.affordable(len(heavy) * (len(_FIRST_TRIES) + 1), ROUND) < enough:
            heavy.pop()
        tries = {x: [best[x], *_tries(progress.fitting, x, best[x], x not in clipping)] for x in heavy}
        trials = [(tie, levels) for tie in tries for levels in tries[tie]]
        clamps = [settings({tie: _clamp(progress, tie, levels)}) for tie, levels in trials]
        samples = study.affordable(len(trials), ROUND)
        found = dict(zip(trials, study.effects(clamps, samples), strict=True))
        for tie, (now, *others) in tries.items():
            # The error of rounding grows with the square of the step, so only that of clipping needs a run.
            law = max(effects[tie] - clipping.setdefault(tie, found[tie, now]), 0) / now.step**2
            rounding = {each: law * each.step**2 for each in (now, *others)}
            totals = {each: _CLIPPING * found[tie, each] + rounding[each] for each in rounding}
            if totals[new := min(totals, key=totals.__getitem__)] < _GAIN * totals[now]:
                best[tie] = changed[tie] = new
                effects[tie], clipping[tie] = found[tie, new] + rounding[new], found[tie, new]
            else:
                is_done.add(tie)
    return settings(changed | dict(_echoed(progress, ties, changed)))


def _echoed(progress: Progress, ties: list[Tie], changed: Mapping[Tie, Levels]) -> Iterator[tuple[Tie, Levels]]:
    tie_of = by_range(ties)
    for tie, new in changed.items():
        for echo in filter(None, (tie_of.get(x) for each in tie.ranges for x in progress.echoes.get(each, ()))):
            factor = echo.levels.step / tie.levels.step
            yield echo, Levels(factor * new.step, factor * new.low, factor * new.high)


def _tries(study: Study, tie: Tie, now: Levels, is_first: bool) -> Iterator[Levels]:
    """Ranges from the data at first, and then narrower ones than the best so far."""
    start = calibrated(study, tie, has_room=False) if is_first else now
    tries = (
        now.refitted(start.low * low, start.high * high) for low, high in (_FIRST_TRIES if is_first else _NEXT_TRIES)
    )
    return (each for each in dict.fromkeys(tries) if abs(each.step / now.step - 1) > 0.01)


def _clamp(progress: Progress, tie: Tie, levels: Levels) -> Levels:
    """The clamp of `levels`, tightened to clip these samples as the levels would clip the calibration data.

    The calibration data reached further, and such values do occur. Narrowing is safe only if clipping them is harmless.
    """
    old, spread = tie.levels, spread_of(progress.fitting, tie)
    if tie.ranges[0] in progress.has_had(Kind.EQUALISED) or spread.is_stretched(old, STRETCHED):
        old = Levels(0, spread.low - spread.margins[0], spread.high + spread.margins[1])
    below, above = (min(seen / end, 1) if end else 1 for seen, end in ((spread.low, old.low), (spread.high, old.high)))
    return Levels(0, levels.low * below, levels.high * above)


def _ends(progress: Progress, ties: Iterable[Tie]) -> list[Tie]:
    graph = progress.simulation.model
    return [tie for tie in ties if not {*graph.inputs, *graph.outputs}.isdisjoint(tie.tensors)]


def _inner(progress: Progress, ties: list[Tie]) -> list[Tie]:
    """The ties that may be narrowed: no inputs or outputs, and no joined output, whose parts would clip one another."""
    graph, ends = progress.simulation.graph, _ends(progress, ties)
    joins = {node for name in graph.outputs if (node := last_computation(graph, name)) and node.op == "concat"}
    return [
        x for x in ties if x not in ends and all(last_computation(graph, y.tensors[0]) not in joins for y in x.ranges)
    ]
