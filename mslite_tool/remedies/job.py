"""From samples to a repair that is checked on others."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from mslite_tool.diagnosis.experiments.study import Case, Study, of_usual_shapes
from mslite_tool.diagnosis.outputs.error import GOOD, RUINED, SLIGHT
from mslite_tool.diagnosis.outputs.scoring import Score
from mslite_tool.graph import Graph, Layer
from mslite_tool.quantisation.quantisers import place
from mslite_tool.quantisation.ties import echoes_of
from mslite_tool.remedies.alternatives import with_8_bits, with_int16
from mslite_tool.remedies.constraints import Constraints
from mslite_tool.remedies.costs import Costs
from mslite_tool.remedies.float16 import Float16
from mslite_tool.remedies.judge import Judge
from mslite_tool.remedies.on_runtime import OnRuntime, on_runtime
from mslite_tool.remedies.progress import SHAPES, UNLIKE, Progress
from mslite_tool.remedies.ranges import calibration_outreach
from mslite_tool.remedies.search import Search
from mslite_tool.remedies.steps import HELPS, Kind, Price, Step

_HELD_OUT = 4  # one sample in so many is kept out of the search


class Outcome(StrEnum):
    GOOD = "good"  # there was nothing to repair
    REPAIRED = "repaired"
    IMPROVED = "improved"  # but still ruined
    UNHELPED = "unhelped"


@dataclass(frozen=True)
class Repair:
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
    progress: Progress | None = None  # where the search among quantisers has ended
    steady_left: float = 1.0  # the share of the error that it leaves, with probabilities counted by their odds
    with_int16: float | None = None  # the errors of the `alternatives`, where those are worth telling
    with_8_bits: float | None = None
    is_float16: bool = False
    sizes: tuple[int, int] | None = None  # of the files, before and after
    on_runtime: OnRuntime | None = None
    goes_by_runtime: bool = False  # the model does far worse there than here, so those errors decide
    is_requantised: bool = False  # which may be since it quantises weights that the file has in float

    @property
    def is_of_writing(self) -> bool:
        """Its errors are then the roots of KL divergences."""
        return self.cases[0].sample.written is not None

    @property
    def is_good(self) -> bool:
        """Whether there is nothing to repair. A metric alone can tell so only by the user's own limit."""
        error = max(self.before, self.errors[0])
        if len(self.held_out) > self.searched and not self.goes_by_runtime:  # the search has got the worst ones
            error = self.overall_errors[0]
        if self.judge is None or self.goes_by_runtime:
            return error <= GOOD
        return self.judge.accepts(self.judge.before) and (self.judge.is_users_limit or error <= GOOD)

    @property
    def remainder(self) -> str:
        """The quantiser that makes most of the error that is left, if one does."""
        effects = self.progress.effects if self.progress else {}
        heavy = (each for each, effect in effects.items() if effect > max(sum(effects.values()), self.after**2) / 2)
        return next(map(place, heavy), "")

    @property
    def searched(self) -> int:
        return len(self.cases)

    @property
    def fails_on_runtime(self) -> bool:
        """Whether the format's runtime shows nothing of a gain that our executor does."""
        before, after = self.on_runtime.errors if self.on_runtime and self.steps else (0, 0)
        return not after <= max(HELPS * before, GOOD, self.errors[1] / HELPS**2)

    @property
    def held_errors(self) -> tuple[float, float] | None:
        """Before and after; None if no samples were held out, or if they lack the fault before and after."""
        slight = max(GOOD, self.before / UNLIKE)
        if self.held_before is None or self.held_after is None:
            return None
        # A confident classifier's error rests on a sample near a tie, which any change sends either way.
        is_luck = self.cases[0].logits and HELPS * self.before <= self.after <= SLIGHT
        shows_gain = is_luck and self.held_after < self.held_before / 2 and self.steady_left < 1 / 2
        errors = self.held_before, self.held_after
        return errors if shows_gain or max(errors) > slight else None

    @property
    def float_layers(self) -> list[Layer]:
        return [layer for step in self.steps for layer in step.layers]

    @property
    def overall_errors(self) -> tuple[float, float]:
        """Before and after, over the samples of the search and the held-out ones together."""
        squares = np.square([[self.before, self.after], [self.held_before or 0, self.held_after or 0]])
        parts = squares if self.held_out else squares[:1]
        before, after = np.sqrt(np.average(parts, 0, [self.searched, len(self.held_out)][: len(parts)])).tolist()
        return before, after

    @property
    def errors(self) -> tuple[float, float]:
        if self.on_runtime and self.goes_by_runtime:
            return self.on_runtime.errors
        return self.held_errors or (self.before, self.after)

    @property
    def outcome(self) -> Outcome:
        before, after = self.errors
        if self.is_good:
            return Outcome.GOOD
        if self.fails_on_runtime:
            return Outcome.UNHELPED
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
        return self.outcome is not Outcome.UNHELPED


def repair_quantisers(
    study: Study,
    spare: Sequence[Case],
    costs: Costs,
    constraints: Constraints,
    judge: Judge | None,
    spoilt: OnRuntime | None,
) -> Repair:
    """The `spare` cases are held out too, but the search does not ask them."""
    found, start = unrepaired(study, spare, costs.as_is, judge)
    can_float = any(constraints.allow(each, Kind.FLOAT) for each in study.simulation.quantisers)
    found = replace(found, has_budget_left=constraints.max_float < 1 and can_float)
    found = replace(found, on_runtime=spoilt, goes_by_runtime=bool(spoilt))
    if found.is_good or not (spoilt or found.floor < HELPS * found.before):
        return found
    search = Search(start, costs, constraints, judge, bool(found.held_out))
    free, progress = search.run(frees_weights=bool(spoilt))
    found = replace(found, steady_left=progress.steady / start.steady if start.steady else 1.0)
    is_requantised = bool(spoilt and costs.requantised(progress.widened.undone))
    has_budget_left = found.has_budget_left and (is_requantised or search.would_use_more_float(progress))
    found = replace(found, has_budget_left=has_budget_left, is_requantised=is_requantised)
    found = replace(
        found, with_int16=with_int16(free, progress, costs, constraints), with_8_bits=with_8_bits(start, progress)
    )
    return ending_at(found, progress)


def unrepaired(study: Study, spare: Sequence[Case], price: Price, judge: Judge | None) -> tuple[Repair, Progress]:
    """The figures of the model as it is, and the point from which changes start."""
    cases = list(study.cases)
    found, start = _divided(study, cases, price)
    if (found.held_before or 0) > (GOOD if found.before <= GOOD else UNLIKE * found.before):
        found, start = _divided(study, [*cases[1:], cases[0]], price)  # the search must see the bad samples
    if spare:
        held_error = study.of(held_out := (*found.held_out, *spare)).error_of(study.simulation.graph)
        found = replace(found, held_out=held_out, held_before=held_error, held_after=held_error)
    return replace(found, judge=judge), start


def ending_at(found: Repair, progress: Progress) -> Repair:
    """With the changes made so far, and their figures in the simulation."""
    found = replace(found, progress=progress, steps=progress.steps, after=progress.error)
    if progress.steps and found.judge:
        found = replace(found, score_after=found.judge.of_choices(progress.simulation, progress.choices))
    if not (found.held_out and found.steps):
        return found
    held = progress.held.of([replace(each, logits={}) for each in found.held_out])
    return replace(found, held_after=held.errors([progress.choices])[0])


def _divided(study: Study, cases: Sequence[Case], price: Price) -> tuple[Repair, Progress]:
    """Into samples to search on and held-out ones."""
    simulation, held = study.simulation, tuple(cases[_HELD_OUT - 1 :: _HELD_OUT])
    searched = tuple(each for n, each in enumerate(cases, 1) if n % _HELD_OUT)
    fitting, probing = study.of(searched), study.of(of_usual_shapes(searched, SHAPES))
    (before, steady), (floor, _) = fitting.both_errors([simulation.as_is, {}])
    held_error = study.of(held).error_of(simulation.graph) if held else None
    fitting_ranges = (x for x, spread in fitting.spreads.items() if x.levels and not spread.misfits(x.levels))
    start = Progress(
        fitting,
        probing,
        study.of(held or searched),
        echoes_of(simulation.graph, fitting_ranges),
        calibration_outreach(fitting, steady),
        simulation.as_is,
        {},
        before,
        steady,
    )
    return Repair((), before, before, floor, searched, held, held_error, held_error, price), start


def repair_float16(study: Study, model: Float16, max_float: float, judge: Judge | None) -> Repair:
    """No value is fitted, so the layers are chosen on all the samples, and none is held out."""
    price, cases = model.price(frozenset()), tuple(study.cases)
    before = study.error_of(model.keeping(frozenset()))
    before = math.inf if model.sums and before <= GOOD else before  # our kernels sum in float32, and hide that harm
    found = Repair((), before, before, before, cases, (), None, None, price, judge=judge, is_float16=True)
    if found.is_good or not (step := model.step()) or not step.error < HELPS * before:
        return found
    found = replace(found, floor=step.error, has_budget_left=max_float < 1)
    if step.price.macs > max(max_float, price.macs):
        return found
    score = judge.of_model(model.keeping(frozenset(step.layers))) if judge else None
    return replace(found, steps=(step,), after=step.error, score_after=score)


def proved(found: Repair, study: Study, written: Graph, target: str | None) -> Repair:
    """With the last figures from the written model, on our executor and on the format's runtime."""
    assert written.path and study.simulation.graph.path
    judge, files = found.judge, (study.simulation.graph.path, *study.simulation.graph.weight_files)
    found = replace(
        found,
        after=study.of(found.cases).error_of(written),
        held_after=study.of(found.held_out).error_of(written) if found.held_out else None,
        is_proved_on_file=True,
        score_after=judge.of_model(written) if judge and found.steps else None,
        sizes=(sum(each.stat().st_size for each in files), written.path.stat().st_size),
    )
    headline = study.of(found.held_out if found.held_errors and not found.goes_by_runtime else found.cases)
    if not found.steps:
        return found
    ran = on_runtime(headline, written, target)
    is_spoilt = bool(target and ran and ran.spoils(found.errors[1]))
    return replace(found, on_runtime=ran, goes_by_runtime=found.goes_by_runtime or is_spoilt)
