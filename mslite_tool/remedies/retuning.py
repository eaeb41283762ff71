"""The changes that keep a layer in integers: ranges from the samples, and a weight scale for each channel."""

from __future__ import annotations

import math
from collections.abc import Iterable

from mslite_tool.diagnosis.experiments.simulation import Choices, Form, Setting
from mslite_tool.diagnosis.experiments.study import STRETCHED, Study, fitted
from mslite_tool.quantisation.levels import Levels
from mslite_tool.quantisation.quantisers import Quantiser, Range, Weights
from mslite_tool.quantisation.signs import mask_holders
from mslite_tool.remedies.means import Means

NEGLIGIBLE = 0.02  # of the squared error, shared among all the quantisers that are left alone
_BUDGET = 4e11  # multiply-adds for each round of measurements: some ten seconds of a core
_FEWEST_SAMPLES = 12  # to try a range on, if there are so many: clipping harms a few samples, and much
_GAIN = 0.8  # of its effect at most must a quantiser keep, or its new setting may only suit these samples
# The shares of the values' range, below and above zero, that a new range covers. Later rounds start from the best.
_FIRST_TRIES = ((1.0, 1.0), (0.8, 0.8), (0.4, 1.0))
_NEXT_TRIES = ((0.6, 1.0), (1.0, 0.7))


class Retuning:
    """`changes` has the greatest gain first, and `effects` what is left of each quantiser's effect after them."""

    def __init__(self, study: Study, means: Means) -> None:
        self._study = study
        quantisers = study.simulation.quantisers
        masks = mask_holders(study.simulation.graph, study.spreads)
        fits = {each: fitted(each.levels, spread) for each, spread in study.spreads.items() if each.levels}
        self._ranges = {each: fit for each, fit in fits.items() if each not in masks and means.allow(each, fit)}
        splits: dict[Quantiser, Setting] = {
            each: Form.PER_CHANNEL
            for each in quantisers
            if isinstance(each, Weights) and each.can_split and means.allow(each, Form.PER_CHANNEL)
        }
        refits: Choices = {
            each: levels
            for each, levels in self._ranges.items()
            if means.is_recipe or (each.levels and study.spreads[each].misfits(each.levels))
        }
        self._samples = study.affordable(len(quantisers) + len(splits) + len(refits), _BUDGET)
        self._settings = study.simulation.as_is
        self.effects = self._measured(self._settings)
        self.changes = self._for_all(refits, splits) if means.is_recipe else self._one_by_one(refits, splits)

    def _for_all(self, refits: Choices, splits: Choices) -> list[Choices]:
        """A quantising tool has one switch for each kind."""
        changes = []
        for change in (refits, splits):
            effects = self.effects | self._measured({**change, **self._new_biases(change)})
            if sum(effects.values()) < _GAIN * sum(self.effects.values()):
                self.effects, self._settings = effects, {**self._settings, **change}
                changes.append(change)
        return changes

    def _one_by_one(self, refits: Choices, splits: Choices) -> list[Choices]:
        before = dict(self.effects)
        for change in (refits, splits):
            heavy = {each: setting for each, setting in change.items() if self.effects[each] > self._least / 10}
            better = {each: x for each, x in self._measured(heavy).items() if x < _GAIN * self.effects[each]}
            self._settings |= {each: change[each] for each in better}
            self.effects |= better | self._measured(self._new_biases({each: change[each] for each in better}))
        for is_first in (True, False, False):
            self._narrow(is_first)
        changed = [each for each, setting in self._settings.items() if setting is not Form.AS_IS]
        return [{each: self._settings[each]} for each in sorted(changed, key=lambda x: self.effects[x] - before[x])]

    def _narrow(self, is_first: bool) -> None:
        """Try other ranges for the heaviest, on more samples. So the settings to beat are measured again."""
        study, least = self._study, self._least
        heavy = sorted((each for each in self._ranges if self.effects[each] > least), key=lambda x: -self.effects[x])
        enough = min(_FEWEST_SAMPLES, len(study.cases))
        while heavy and study.affordable(len(heavy) * (len(_FIRST_TRIES) + 1), _BUDGET) < enough:
            heavy.pop()
        tries = {each: others for each in heavy if (others := self._tries(each, is_first))}
        trials = [(each, setting) for each in tries for setting in (self._settings[each], *tries[each])]
        found = dict(zip(trials, self._effects(trials, study.affordable(len(trials), _BUDGET)), strict=True))
        for each in tries:
            old, best = found[each, self._settings[each]], min(tries[each], key=lambda levels: found[each, levels])
            if found[each, best] < _GAIN * old:
                self._settings[each] = best
                self.effects[each] *= found[each, best] / old

    def _tries(self, quantiser: Range, is_first: bool) -> list[Levels]:
        """Ranges from the data at first, and then narrower ones than the best so far."""
        now = setting if isinstance(setting := self._settings[quantiser], Levels) else quantiser.levels
        assert now
        if is_first:
            tries = (fitted(now, self._study.spreads[quantiser], *shares) for shares in _FIRST_TRIES)
            return [each for each in dict.fromkeys(tries) if each != now]
        tries = (now.refitted(now.low * below, now.high * above) for below, above in _NEXT_TRIES)
        return [each for each in tries if each.step < 0.99 * now.step]

    def _new_biases(self, change: Choices) -> Choices:
        """A bias that was as coarse as its layer's input is mended with it."""
        simulation = self._study.simulation
        stale = (each for each, feeding in simulation.feeding.items() if feeding in change and each in self.effects)
        return {each: Form.NEW_BIAS for each in stale if each.has_bias and self._settings[each] is Form.AS_IS}

    def _measured(self, settings: Choices) -> dict[Quantiser, float]:
        return dict(zip(settings, self._effects(settings.items(), self._samples), strict=True))

    def _effects(self, trials: Iterable[tuple[Quantiser, Setting]], samples: int) -> list[float]:
        return self._study.effects([(each, self._stressed(each, setting)) for each, setting in trials], samples)

    def _stressed(self, quantiser: Quantiser, setting: Setting) -> Setting:
        """A new range, clipping as if the samples reached as far as those of the calibration did.

        Such values do occur, so narrowing a sound range is safe only if clipping them is seen to do little harm.
        """
        if not (isinstance(setting, Levels) and isinstance(quantiser, Range) and (old := quantiser.levels)):
            return setting
        spread = self._study.spreads[quantiser]
        if spread.is_stretched(old, STRETCHED):
            return setting
        below, above = (
            min(seen / end, 1) if end else 1 for seen, end in ((spread.low, old.low), (spread.high, old.high))
        )
        return Levels(setting.step, setting.low * below, setting.high * above)

    @property
    def _least(self) -> float:
        return NEGLIGIBLE * min(sum(self.effects.values()), 1) / math.sqrt(len(self.effects))
