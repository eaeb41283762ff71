"""Other ranges for activations, from the samples' extremes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from enum import Enum, auto
from functools import partial

import numpy as np

from mslite_tool.diagnosis.experiments.simulation import Choices, Form
from mslite_tool.diagnosis.experiments.study import STRETCHED, Spread, Study
from mslite_tool.diagnosis.outputs.error import RUINED
from mslite_tool.quantisation.levels import Levels
from mslite_tool.quantisation.probabilities import last_computation
from mslite_tool.quantisation.quantisers import Range
from mslite_tool.quantisation.signs import mask_holders
from mslite_tool.quantisation.ties import Tie, joined_outputs, ties_of
from mslite_tool.remedies.constraints import Constraints
from mslite_tool.remedies.progress import Progress
from mslite_tool.remedies.steps import HELPS, Kind

_HEADROOM = 2  # A 16-bit range covers this many times the samples' extremes: a bit is cheap there, and clipping is not.
_CLIPPED = 1.5  # A range this many times too narrow was calibrated wrongly.
# More samples are likely to reach this many of a spread's `doubts` further; and may reach this many beyond STRETCHED.
_LIKELY, _CREDIBLE = 3, 12


class Room(Enum):
    """What a new range leaves room for, beyond the samples' extremes."""

    NONE = auto()  # as a quantising tool does
    MARGIN = auto()  # samples like these; the fewer there are, the more room
    CALIBRATION = auto()  # and what the model's own calibration has met, which has often seen far more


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


def calibrated(progress: Progress, tie: Tie, like: Levels | None = None, room: Room = Room.CALIBRATION) -> Levels:
    """Levels that cover the samples' values, in the form of `like` or else of the tie's own."""
    like, spread = like or tie.levels, spread_of(progress.fitting, tie)
    low, high = spread.low, spread.high
    if room is not Room.NONE:
        below, above = outreach(progress, tie) if room is Room.CALIBRATION else (1, 1)
        times = _HEADROOM if like.count > 256 else 1
        low, high = times * (low * below - spread.margins[0]), times * (high * above + spread.margins[1])
    clamps = (progress.simulation.hidden.get(name, Levels()) for name in tie.tensors)
    top = max(min((each.high for each in clamps), default=np.inf), spread.high)
    return like.refitted(low, min(high, top))


def calibration_outreach(study: Study, error: float) -> dict[Range, tuple[float, float]]:
    """How many times further than the samples the model's own calibration reached, below and above.

    One that has ruined the model with a range beyond belief was of other data, so only the samples tell how far.
    """
    spreads = [(each, spread, each.levels) for each, spread in study.spreads.items() if each.levels]
    stretched = (x.is_stretched(levels, _credible(x.doubts[x.high > -x.low])) for _, x, levels in spreads)
    is_void = error > RUINED and any(stretched)

    def times(end: float, seen: float, doubt: float) -> float:
        found = max(end / seen, 1) if seen else 1
        return min(found, math.exp(_LIKELY * doubt)) if is_void or found > _credible(doubt) else found

    return {
        each: (times(levels.low, x.low, x.doubts[0]), times(levels.high, x.high, x.doubts[1]))
        for each, x, levels in spreads
    }


def _credible(doubt: float) -> float:
    return STRETCHED * math.exp(_CREDIBLE * doubt)


def outreach(progress: Progress, tie: Tie) -> tuple[float, float]:
    """The least of its ranges', since the one that reaches furthest has set the scale of all."""
    below, above = (min(progress.outreach[each][side] for each in tie.ranges) for side in (0, 1))
    return below, above


def settings(levels: Mapping[Tie, Levels]) -> Choices:
    return {each: own for tie, own in levels.items() for each in tie.ranges}


def recalibration(progress: Progress, ties: list[Tie], constraints: Constraints) -> Choices:
    """Recalibrate the misfitting ranges, or all if that is better.

    The model's inputs and outputs change only if they are clearly wrong.
    """
    study = progress.fitting
    ends, inner = _ends(progress, ties), inner_ties(progress, ties)
    spreads = {tie: spread_of(study, tie) for tie in ties}
    misfits = [tie for tie in inner if spreads[tie].misfits(tie.levels)]
    faulty = [
        x for x in ends if spreads[x].is_stretched(x.levels, STRETCHED) or spreads[x].is_clipped(x.levels, _CLIPPED)
    ]
    groups = [[], ties] if constraints.is_recipe else [[], misfits, inner, misfits + faulty, inner + faulty]
    as_is = progress.now([each for tie in ties for each in tie.ranges])
    witnesses = progress.witnesses(as_is)
    # Few samples miss the rare large values, so only a model that stays ruined gives up what its calibration met.
    for room in (Room.NONE,) if constraints.is_recipe else (Room.CALIBRATION, Room.MARGIN):
        calibrate = partial(calibrated, progress, room=room)
        options = [settings({tie: calibrate(tie) for tie in each}) for each in dict.fromkeys(map(tuple, groups))]
        errors = [steady for _, steady in witnesses.both_errors([{**as_is, **each} for each in options])]
        if not min(errors) > RUINED or constraints.is_recipe:
            return next(each for each, error in zip(options, errors, strict=True) if not HELPS * error > min(errors))
    return settings({tie: calibrate(tie) for tie in misfits + faulty})  # another fault hides which is best


def own_scales(progress: Progress, constraints: Constraints) -> Choices:
    """Remove the quantisers of joined outputs, so that boxes and scores each keep their own scale."""
    joined = joined_outputs(progress.simulation.graph)
    ranges = (each for each in progress.simulation.ranges if each.layer in joined and each in progress.choices)
    return {} if constraints.is_recipe else {each: Form.FLOAT for each in ranges if constraints.allow(each, Kind.FLOAT)}


def _ends(progress: Progress, ties: Iterable[Tie]) -> list[Tie]:
    graph = progress.simulation.model
    return [tie for tie in ties if not {*graph.inputs, *graph.outputs}.isdisjoint(tie.tensors)]


def inner_ties(progress: Progress, ties: list[Tie]) -> list[Tie]:
    """The ties that may change freely: no input, no output, and no joined output, whose parts would clip each other."""
    graph, ends = progress.simulation.graph, _ends(progress, ties)
    joins = {node for name in graph.outputs if (node := last_computation(graph, name)) and node.op == "concat"}
    return [
        x for x in ties if x not in ends and all(last_computation(graph, y.tensors[0]) not in joins for y in x.ranges)
    ]
