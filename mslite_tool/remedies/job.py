"""From samples to a repair that is checked on others."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from mslite_tool.diagnosis.experiments.simulation import Choices, Simulation
from mslite_tool.diagnosis.experiments.study import Case, Study, of_usual_shapes
from mslite_tool.diagnosis.outputs.error import GOOD, RUINED
from mslite_tool.diagnosis.outputs.scoring import Score
from mslite_tool.graph import Graph
from mslite_tool.remedies.costs import Costs, Price
from mslite_tool.remedies.judge import Judge
from mslite_tool.remedies.means import Means
from mslite_tool.remedies.search import HELPS, Step, find_steps
from mslite_tool.runtime.work import Work

_HELD_OUT = 4  # one sample in so many is kept out of the search
_UNLIKE = 3  # times the error of the others: some samples then have a fault of their own
_SHAPES = 5  # among the samples of the search: each must be planned for


class Outcome(StrEnum):
    GOOD = "good"  # there was nothing to repair
    REPAIRED = "repaired"
    IMPROVED = "improved"  # but still ruined
    UNHELPED = "unhelped"


@dataclass(frozen=True)
class Repair:
    simulation: Simulation
    steps: tuple[Step, ...]  # none if the model is good as it is, or if nothing helps
    before: float  # the outputs' error on the samples of the search
    after: float
    floor: float  # and with every quantiser undone
    cases: tuple[Case, ...]  # of the search
    held_out: tuple[Case, ...]
    held_before: float | None  # the error on those; None if there are none
    held_after: float | None
    price_before: Price
    is_proved_on_file: bool = False  # the last figures are of the written model, and not of the simulation
    has_budget_left: bool = True  # more could be put in float, if the user allowed it
    judge: Judge | None = None
    score_after: Score | None = None  # if there is a judge, and a change

    @property
    def is_of_writing(self) -> bool:
        """Its errors are then the roots of KL divergences."""
        return self.cases[0].sample.written is not None

    @property
    def is_good(self) -> bool:
        """Whether there is nothing to repair. A metric alone can tell so only by the user's own limit."""
        error = max(self.before, self.errors[0])
        if self.judge is None:
            return error <= GOOD
        return self.judge.accepts(self.judge.before) and (self.judge.is_users_limit or error <= GOOD)

    @property
    def searched(self) -> int:
        return len(self.cases)

    @property
    def choices(self) -> Choices:
        return self.simulation.as_is | {key: value for step in self.steps for key, value in step.choices.items()}

    @property
    def held_errors(self) -> tuple[float, float] | None:
        """Before and after; None if no samples were held out, or if they lack the fault before and after."""
        slight = max(GOOD, self.before / _UNLIKE)
        if self.held_before is None or self.held_after is None or max(self.held_before, self.held_after) <= slight:
            return None
        return self.held_before, self.held_after

    @property
    def errors(self) -> tuple[float, float]:
        return self.held_errors or (self.before, self.after)

    @property
    def outcome(self) -> Outcome:
        before, after = self.errors
        if self.is_good:
            return Outcome.GOOD
        if (judge := self.judge) and not judge.accepts(score := self.score_after or judge.before):
            return Outcome.IMPROVED if score.drop < HELPS * judge.before.drop else Outcome.UNHELPED
        if judge and not judge.accepts(judge.before):
            return Outcome.REPAIRED
        if not self.steps or not after < max(HELPS * before, GOOD):
            return Outcome.UNHELPED
        return Outcome.IMPROVED if max(self.after, after) > RUINED else Outcome.REPAIRED

    @property
    def succeeded(self) -> bool:
        return self.outcome in (Outcome.GOOD, Outcome.REPAIRED)

    @property
    def is_written(self) -> bool:
        """A good model is written as it is, so that a script finds its file."""
        return bool(self.steps) or self.succeeded


def repair(
    simulation: Simulation, cases: Sequence[Case], costs: Costs, means: Means, work: Work, judge: Judge | None = None
) -> Repair:
    with np.errstate(all="ignore"):
        found, steady = _unrepaired(simulation, cases, costs.as_is, work)
        usual = GOOD if found.before <= GOOD else _UNLIKE * found.before
        if (found.held_before or 0) > usual:  # the search must see the bad samples
            found, steady = _unrepaired(simulation, [*cases[1:], cases[0]], costs.as_is, work)
        found = replace(found, judge=judge, has_budget_left=means.max_float < 1)
        if found.is_good or not found.floor < HELPS * found.before:
            return found
        steps = tuple(find_steps(Study(simulation, found.cases, work), costs, steady, means, judge))
    after = steps[-1].error if steps else None
    return replace(found, steps=steps, after=found.before if after is None else after)


def _unrepaired(simulation: Simulation, cases: Sequence[Case], price: Price, work: Work) -> tuple[Repair, float]:
    """The model as it is, and its error with probabilities counted by their odds."""
    held = tuple(cases[_HELD_OUT - 1 :: _HELD_OUT])
    searched = tuple(of_usual_shapes([each for n, each in enumerate(cases, 1) if n % _HELD_OUT], _SHAPES))
    (before, steady), (floor, _) = Study(simulation, searched, work).both_errors([simulation.as_is, {}])
    held_error = Study(simulation, held, work).error_of(simulation.graph) if held else None
    return Repair(simulation, (), before, before, floor, searched, held, held_error, held_error, price), steady


def checked(found: Repair, written: Graph | None, work: Work) -> Repair:
    """With the error on the held-out samples: of the written model, or else of the simulation."""
    if (judge := found.judge) and found.steps:
        with np.errstate(all="ignore"):
            score = judge.of_model(written) if written else judge.of_choices(found.simulation, found.choices)
        found = replace(found, score_after=score)
    if not (written or (found.steps and found.held_out)):
        return found
    cases = found.held_out or found.cases
    with np.errstate(all="ignore"):
        if written:
            after = Study(found.simulation, cases, work).error_of(written)
        else:
            (after,) = Study(found.simulation, cases, work).errors([found.choices])
    found = replace(found, held_after=after) if found.held_out else replace(found, after=after)
    return replace(found, is_proved_on_file=bool(written))
