"""The changes that a search has made so far, and what is left of each quantiser's effect."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from mslite_tool.diagnosis.cost import SECOND
from mslite_tool.diagnosis.experiments.simulation import Choices, Simulation
from mslite_tool.diagnosis.experiments.study import Study
from mslite_tool.quantisation.quantisers import Quantiser, Range
from mslite_tool.remedies.costs import Widened
from mslite_tool.remedies.steps import Kind, Step

ROUND = 16 * SECOND  # The work for each round of measurements.
SHAPES = 5  # Effects are measured on at most this many shapes, since each needs its own plan.
UNLIKE = 3  # Samples with this many times the others' error have a fault of their own.
NEGLIGIBLE = 0.02  # The quantisers that are left alone may together cause this share of the squared error.


@dataclass(frozen=True, eq=False)
class Progress:
    fitting: Study  # all the samples of the search
    probing: Study  # those of them that have the commonest shapes, for the many runs that measure effects
    held: Study  # those that nothing is fitted to
    echoes: Mapping[Range, list[Range]]  # For each range, the later ones that change with it.
    outreach: Mapping[Range, tuple[float, float]]  # See `calibration_outreach`. It outlasts a rescaling.
    choices: Choices  # for every quantiser
    effects: Mapping[Quantiser, float]
    error: float
    steady: float  # with probabilities counted by their odds
    steps: tuple[Step, ...] = ()
    widened: Widened = Widened()  # noqa: RUF009  (it is frozen)

    @property
    def simulation(self) -> Simulation:
        return self.fitting.simulation

    @property
    def least(self) -> float:
        """The effect under which a quantiser is not worth a try."""
        return NEGLIGIBLE * min(sum(self.effects.values()), 1) / math.sqrt(len(self.effects))

    @property
    def expected(self) -> float:
        """The error that the effects add up to. It is far less noisy than a measured one."""
        return math.sqrt(sum(self.effects.values()))

    def on(self, simulation: Simulation) -> Progress:
        fitting, probing, held = (each.on(simulation) for each in (self.fitting, self.probing, self.held))
        return replace(self, fitting=fitting, probing=probing, held=held)

    def now(self, quantisers: Collection[Quantiser]) -> Choices:
        return {each: self.choices[each] for each in quantisers}

    def measured(self, quantisers: Collection[Quantiser], budget: float = ROUND / 2) -> Progress:
        """A copy with the effects of these quantisers measured under their present settings."""
        echoes: set[Quantiser] = {each for own in self.echoes.values() for each in own}
        silent, quantisers = dict.fromkeys(echoes, 0.0), [each for each in quantisers if each not in echoes]
        samples = self.probing.affordable(len(quantisers), budget)
        found = self.probing.effects([self.now([each]) for each in quantisers], samples)
        return self.with_effects(dict(zip(quantisers, found, strict=True))).with_effects(silent)

    def witnesses(self, choices: Choices) -> Study:
        """The samples to try a remedy for these quantisers on: the held-out ones, or all if those lack the fault."""
        has_fault = UNLIKE * self.held.steady(choices) > self.probing.steady(choices)
        return self.held if has_fault else self.held.of([*self.fitting.cases, *self.held.cases])

    def with_effects(self, effects: Mapping[Quantiser, float]) -> Progress:
        return replace(self, effects={**self.effects, **effects})

    def has_had(self, kind: Kind) -> set[Quantiser]:
        return {each for step in self.steps if step.changes[0].kind is kind for each in step.choices}
