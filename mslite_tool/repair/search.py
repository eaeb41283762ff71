"""Choose the changes: first those that keep a layer in integers, then float, by effect for the price."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from mslite_tool.graph import Layer
from mslite_tool.quantisation.levels import Levels
from mslite_tool.quantisation.quantisers import Quantiser, Range, Weights
from mslite_tool.quantisation.signs import is_mask
from mslite_tool.quantisation.simulation import Choices, Form, Setting
from mslite_tool.quantisation.study import Study, fitted
from mslite_tool.repair.costs import Costs, Price

GOOD = 0.02  # an error of 34 dB, which is about what a sound 8-bit model has
HELPS = 0.9  # of the error at most is left; less of a gain is within what other samples would change
_FEWEST_SAMPLES = 12  # to try a range on, if there are so many: clipping harms a few samples, and much
_BUDGET = 5e11  # multiply-adds for each round of measurements: some ten seconds
_NEGLIGIBLE = 0.02  # of the squared error that is wanted in the end, shared among all that are left alone
_GAIN = 0.8  # of its effect at most must a quantiser keep, or its new setting may only suit these samples
_POINTS = 8  # of the curve that are measured
# The shares of the values' range, below and above zero, that a new range covers. Later rounds start from the best.
_FIRST_TRIES = ((1.0, 1.0), (0.8, 0.8), (0.4, 1.0))
_NEXT_TRIES = ((0.6, 1.0), (1.0, 0.7))


@dataclass(frozen=True)
class Step:
    choices: Choices
    layers: tuple[Layer, ...]  # that it leaves in float as a whole, if it does
    price: Price  # of this step and all before it
    error: float | None = None  # after it, where that was measured


def find_steps(study: Study, before: float, max_float: float, whole_layers: bool) -> list[Step]:
    quantisers = study.simulation.quantisers
    effects = dict(zip(quantisers, study.effects([(each, Form.AS_IS) for each in quantisers], _BUDGET), strict=True))
    least = _NEGLIGIBLE * min(sum(effects.values()), 1) / math.sqrt(len(effects))
    retuned = _retuned(study, {each: effect for each, effect in effects.items() if effect > least / 10}, least)
    steps = [Step({each: setting}, (), Price(0, 0)) for each, (setting, _) in retuned.items()]
    effects |= {each: effect for each, (_, effect) in retuned.items()}
    floats = list(_in_float(Costs(study), effects, max_float, whole_layers))
    return _as_far_as_needed(study, before, steps, floats)


def _retuned(study: Study, effects: Mapping[Quantiser, float], least: float) -> dict[Quantiser, tuple[Setting, float]]:
    """The better settings and their effects, the greatest gain first."""
    best: dict[Quantiser, tuple[Setting, float]] = {each: (Form.AS_IS, effect) for each, effect in effects.items()}
    tried: set[Quantiser] = set()

    def measure(trials: list[tuple[Quantiser, Setting]]) -> None:
        # A round may afford other samples than the last, so it measures the settings to beat again.
        rivals = [(each, best[each][0]) for each in dict.fromkeys(each for each, _ in trials)]
        found = study.effects([*rivals, *trials], _BUDGET) if trials else []
        tried.update(each for each, _ in trials)
        old = {each: effect for (each, _), effect in zip(rivals, found, strict=False)}
        shares = {each: (best[each][0], 1.0) for each in old}
        for (each, setting), effect in zip(trials, found[len(rivals) :], strict=True):
            if effect < _GAIN * old[each] and effect / old[each] < shares[each][1]:
                shares[each] = setting, effect / old[each]
        best.update({each: (setting, best[each][1] * share) for each, (setting, share) in shares.items()})

    ranges = [each for each in effects if isinstance(each, Range) and each.levels and not is_mask(each.levels)]
    splits = [each for each in effects if isinstance(each, Weights) and any(c.can_split for c in each.constants)]
    measure([(each, Form.PER_CHANNEL) for each in splits])
    for is_first in (True, False, False):
        heavy = sorted((each for each in ranges if best[each][1] > least), key=lambda each: -best[each][1])
        while heavy and study.affordable(len(heavy) * (len(_FIRST_TRIES) + 1), _BUDGET) < min(
            _FEWEST_SAMPLES, len(study.cases)
        ):
            heavy.pop()
        measure(
            [(each, levels) for each in heavy for levels in _tries(study, each, None if is_first else best[each][0])]
        )
    # Those that the budget has not reached, and that do not even roughly fit the data.
    for each in (each for each in ranges if best[each][0] is Form.AS_IS and each.levels and effects[each] > least):
        assert each.levels
        if (
            not 1 / 2 < (ratio := (levels := fitted(each.levels, study.spreads[each])).step / each.levels.step) < 2
            and each not in tried
        ):
            best[each] = levels, effects[each] * min(ratio, 1 / ratio) ** 2
    changed = (each for each in best if best[each][0] is not Form.AS_IS)
    return {each: best[each] for each in sorted(changed, key=lambda each: best[each][1] - effects[each])}


def _tries(study: Study, quantiser: Range, best: Setting | None) -> list[Levels]:
    """Ranges from the data or, once there is a `best` setting, narrower ones than that."""
    levels = best if isinstance(best, Levels) else quantiser.levels
    assert levels
    if best is None:
        return list(dict.fromkeys(fitted(levels, study.spreads[quantiser], *shares) for shares in _FIRST_TRIES))
    tries = (Levels.covering(levels.low * below, levels.high * above, levels.count) for below, above in _NEXT_TRIES)
    return [each for each in tries if each.step < 0.99 * levels.step]


def _in_float(costs: Costs, effects: Mapping[Quantiser, float], max_float: float, whole_layers: bool) -> Iterator[Step]:
    """Greedily: always the move that removes the most error for its price, among those that the budget still allows."""
    undone, layers, spent = set[Quantiser](), frozenset[Layer](), Price(0, 0)
    least = _NEGLIGIBLE * min(sum(effects.values()), 1) / len(effects)
    moves = [each for each in effects if effects[each] > least and _can_undo(each)]
    while True:
        options = []
        for move in (each for each in moves if each not in undone):
            around = costs.layers_around(move) - layers if whole_layers else frozenset()
            gone = [x for x in (costs.undone_with(layers | around) if whole_layers else [move]) if x not in undone]
            if gone and max(price := costs.price({*undone, *gone})) <= max_float:
                gain = sum(effects.get(each, 0) for each in gone)
                options.append((gain / (sum(price) - sum(spent) + 1e-9), gone, around, price))
        if not options:
            return
        _, gone, around, spent = max(options, key=lambda option: option[0])
        undone, layers = undone | set(gone), layers | around
        yield Step(dict.fromkeys(gone, Form.FLOAT), tuple(sorted(around, key=lambda layer: layer.name)), spent)


def _can_undo(quantiser: Quantiser) -> bool:
    return isinstance(quantiser, Range) or any(each.exact is not None for each in quantiser.constants)


def _as_far_as_needed(study: Study, before: float, retunes: list[Step], floats: list[Step]) -> list[Step]:
    """Measure the curve, and stop at the first point that is good, or about as good as any. `before` is steady."""
    steps, as_is = [*retunes, *floats], study.simulation.as_is
    spaced = (len(retunes) + round(n) for n in np.linspace(0, len(floats), _POINTS - 1))
    counts = sorted({min(1, len(steps)), len(retunes) // 2, *spaced} - {0})
    options = [
        as_is | {key: value for step in steps[:count] for key, value in step.choices.items()} for count in counts
    ]
    errors = dict(zip(counts, study.both_errors(options), strict=True))
    enough = max(GOOD, 1.05 * min((steady for _, steady in errors.values()), default=before))
    last = next((count for count, pair in errors.items() if pair[1] <= min(enough, HELPS * before)), 0)
    return [replace(step, error=errors.get(count, [None])[0]) for count, step in enumerate(steps[:last], 1)]
