"""The one rule that accepts a cause. Each explanation predicts the reference, and rounding is one of them.

A cause is stated only if rounding explains what it leaves, it fits far better than rounding and every rival, it holds
on samples that it was not found on, and there are enough values to exclude luck among all that were tried.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mslite_tool.diagnosis.causes.experiment import FEWEST, Experiment
from mslite_tool.diagnosis.causes.hints import Finding, Hint, HintKind, Hypothesis
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.experiments.engine import Edit
from mslite_tool.diagnosis.rounding import Grade
from mslite_tool.errors import BAD_DATA, Error
from mslite_tool.graph import Array, Value
from mslite_tool.runtime.trace import arrays, run_unfused
from mslite_tool.tensorio.feeds import Sample

# A fit is far better if it has this many times less error. Two roundings of one model rarely differ by so much.
FAR_BETTER = 2.5
LUCK = 2e-3  # A cause is accepted only if a wrong one is less likely than this to fit as well; see docs/verdict.md.
# The 3rd to 8th nearest rivals give the density: nearer ones vary by chance, and further ones are too far off.
_NEIGHBOURS = range(3, 9)
_UNTRIED = 1000  # A search that stops early is assumed to have skipped this many rivals.
_USUAL = 10  # At most this many of the hypotheses are usual mistakes.
_LEAD = 0.05  # A single exact match is mentioned as a lead if its chance of being luck is below this.
_FINALISTS = 24  # This many of the best-fitting hypotheses are tested on other samples.
_SIMULATED = 6  # This many of those that hold on other samples are tested against simulated rounding.


@dataclass(frozen=True, eq=False)
class _Entry:
    hypothesis: Hypothesis
    error: float
    prediction: Array | None  # kept only where it may be needed
    arithmetic: int


def independent(values: int, fitted: int = 0) -> float:
    """How many values count as evidence. Errors in a large tensor are far from independent."""
    left = max(values - fitted, 0)
    return min(left, 6 + math.log2(max(left, 1)) - bool(fitted))


def luck(experiment: Experiment, error: float, rivals: Sequence[float], fitted: int = 0) -> float:
    """The chance that some wrong explanation comes as near as `error`.

    The rivals show how densely wrong ones lie around the reference: with j of them within a distance d, about
    j * (error / d) ** k would lie within `error`, where k is the number of independent values.
    """
    free = independent(experiment.freedom, fitted)
    near = max(error, experiment.grain * math.sqrt(free) / 2)
    chances = [j * min(near / far, 1) ** free if far else j for j, far in enumerate(sorted(rivals), 1)]
    return max(chances[min(_NEIGHBOURS.start, len(chances)) - 1 : _NEIGHBOURS[-1]])


class Contest:
    def __init__(self, experiment: Experiment) -> None:
        self._experiment, self._entries = experiment, list[_Entry]()
        self._accepted: dict[_Entry, bool] = {}
        self._chances: dict[tuple[_Entry, int], float | None] = {}
        self._failing = experiment.peers.failing(experiment.comparison.sample)
        self._is_decided = False

    def enter(self, hypotheses: Iterable[Hypothesis], is_final: bool) -> None:
        """Test hypotheses until the budget is spent or one clearly wins.

        With `is_final`, a clear win ends the contest.
        """
        experiment, solved = self._experiment, list[_Entry]()
        for hypothesis in () if self._is_decided else hypotheses:
            if entry := self._tested(hypothesis):
                self._entries.append(entry)
                # A gain passes through linear layers, so one that was solved for may fit as well elsewhere.
                if hypothesis.fitted:
                    solved.append(entry)
                elif self._is_clear(entry):
                    self._is_decided = is_final
                    return
            if experiment.budget.is_spent:
                break
        self._is_decided = self._is_decided or any(map(self._is_clear, solved))

    def reopened(self, rivals: Iterable[Hypothesis]) -> Finding | None:
        self._is_decided = False
        self.enter(rivals, is_final=True)
        return self.outcome()

    def outcome(self) -> Finding | None:
        """The winner, with the rivals that fit as well. Failing that, a lead: an exact match on too few values."""
        experiment = self._experiment
        near = sorted((each for each in self._entries if each.prediction is not None), key=lambda each: each.error)
        held = list(filter(self._holds, near[:_FINALISTS]))
        if (best := next(filter(self._fits, held[: _SIMULATED // 2]), None)) is None:
            return None
        reach = FAR_BETTER * max(best.error, experiment.floor)
        equals = [x for x in self._entries if x.error <= reach and (x in held or x not in near[:_FINALISTS])]
        if (chance := self._luck(best, equals, LUCK)) < LUCK and all(map(self._fits, equals[:_SIMULATED])):
            return self._won(_distinct([each for each in equals if each is best or self._holds(each)]))
        exact = _distinct([each for each in equals if each.error == 0 and each.hypothesis.fitted < experiment.freedom])
        return Finding((_lead(exact[0].hypothesis),)) if chance < _LEAD and len(exact) == 1 else None

    def _tested(self, hypothesis: Hypothesis) -> _Entry | None:
        experiment, edit = self._experiment, hypothesis.edit
        prediction = experiment.predict(edit)
        if prediction is None or np.array_equal(prediction, experiment.result, equal_nan=True):
            return None
        error, best = experiment.error_of(prediction), 0
        for arithmetic in range(1, experiment.arithmetics):  # under the reference's own, a true cause is exact
            other = experiment.predict(edit, arithmetic) if 0 < error < 0.8 * experiment.error else None
            if other is not None and experiment.error_of(other) < error:
                error, prediction, best = experiment.error_of(other), other, arithmetic
        return _Entry(hypothesis, error, prediction if error < experiment.error / FAR_BETTER else None, best)

    def _is_clear(self, entry: _Entry) -> bool:
        if not entry.error < self._experiment.error / FAR_BETTER**2 or not self._holds(entry):
            return False
        return self._luck(entry, [entry], LUCK / _UNTRIED) < LUCK / _UNTRIED and self._fits(entry)

    def _fits(self, entry: _Entry) -> bool:
        if entry not in self._accepted:
            prediction = entry.prediction
            # Integers give recovered weights only roughly. That is enough to say where the error is, if not why.
            is_near = (
                _is_a_pattern(entry)
                and bool(self._experiment.judge.step)
                and entry.error < self._experiment.error / FAR_BETTER**3
            )
            self._accepted[entry] = prediction is not None and (
                is_near or self._experiment.accepts(prediction, entry.hypothesis.edit)
            )
        return self._accepted[entry]

    def _holds(self, entry: _Entry) -> bool:
        """Whether it holds on another failing sample, on a passing one, and on all others already tried."""
        agreeing = (
            []
            if entry.hypothesis.is_occasional
            else self._experiment.peers.agreeing(self._experiment.comparison.sample)
        )
        for index in self._failing:  # Stop at the first sample that can test it.
            if (chance := self._chance(entry, index)) is None or not (
                math.isnan(chance) or entry.hypothesis.is_occasional
            ):
                break
        tried = [index for each, index in self._chances if each is entry]
        return all(self._chance(entry, index) is not None for index in (*tried, *agreeing))

    def _luck(self, entry: _Entry, equals: Sequence[_Entry], enough: float) -> float:
        """The chance that the entry fits by luck. Further samples are tried until it is under `enough`."""
        experiment, hypothesis = self._experiment, entry.hypothesis
        rivals = [each.error for each in self._entries if each not in equals]
        # A number that acts on a few values can fit them all, however many values are then computed from those.
        is_narrow = hypothesis.reach is not None and hypothesis.reach < FEWEST
        fitted = experiment.freedom if is_narrow else hypothesis.fitted
        chance = len(equals) * luck(experiment, entry.error, [experiment.error, *rivals], fitted)
        # That is the chance that any hypothesis fits. A usual mistake competes only with the few other usual ones.
        chance *= min(_USUAL / (len(rivals) + 1), 1) if hypothesis.is_usual else 1
        for index in self._failing:
            if chance >= enough:
                chance = math.inf if (factor := self._chance(entry, index)) is None else chance * np.fmin(factor, 1)
        return chance

    def _chance(self, entry: _Entry, index: int) -> float | None:
        if (entry, index) not in self._chances:
            self._chances[entry, index] = self._on_another(entry, index)
        return self._chances[entry, index]

    def _on_another(self, entry: _Entry, index: int) -> float | None:
        """The chance that a wrong cause would fit sample `index` as well.

        None if this cause fails there, and NaN if that sample cannot test it.
        """
        first, check = self._experiment, self._experiment.culprit.check
        if (experiment := first.on(index)) is None or (edit := _edit_on(first, experiment, entry.hypothesis)) is None:
            return math.nan
        if (prediction := experiment.predict(edit, entry.arithmetic)) is None:
            return math.nan if edit.after and experiment.result.shape != first.result.shape else None
        error = experiment.error_of(prediction)
        wins = error < experiment.error / FAR_BETTER
        if not check.has_grade(Grade.WRONG) and index in self._failing and not wins:
            return None  # rounding fits too, so the cause must win here as well
        if not wins and error > FAR_BETTER * max(experiment.error, experiment.floor, experiment.grain):
            return None
        # The first sample's allowance is only a guide here, but it saves simulating this one's.
        is_near = not experiment.judge.is_chaotic and experiment.residual(prediction) <= FAR_BETTER * (
            check.allowed or 0
        )
        if not ((is_near and math.isfinite(error)) or experiment.accepts(prediction, edit)):
            return 1.0 if experiment.judge.is_chaotic and (wins or experiment.accepts(prediction)) else None
        is_new = experiment.expected.shape != first.expected.shape or not np.allclose(
            experiment.expected, first.expected
        )
        return min(luck(experiment, error, [experiment.error]), 1) if wins and is_new else 1.0

    def _won(self, equals: list[_Entry]) -> Finding:
        (first, *others), experiment = (each.hypothesis for each in equals), self._experiment
        assert equals[0].prediction is not None
        is_rough = _is_a_pattern(equals[0]) and bool(experiment.judge.step)
        texts = [f"The reference {'is near to' if is_rough else 'matches'} {claim}." for _, claim in first.claims]
        if others:
            more = f", and {len(others) - 2:,} more" if len(others) > 2 else ""
            texts[-1] += f" It also matches {'; or '.join(map(_whole, others[:2]))}{more}."
        residual = experiment.residual(equals[0].prediction)
        is_of_the_model = (
            set(first.edit.inputs) <= set(experiment.comparison.graph.inputs) and not experiment.source.is_unrounded
        )
        edit = first.edit if is_of_the_model and not (first.elsewhere and first.edit.nodes) else None
        hints = (Hint(kind, text, None, edit, residual) for (kind, _), text in zip(first.claims, texts, strict=True))
        layers = tuple(dict.fromkeys(x for each in (first, *others) for x in each.layers[:1])) if first.layers else ()
        cause = None if others else first
        return Finding(tuple(hints), layers, None if others else first.tensor, cause, overrides_pass=True)


def _edit_on(first: Experiment, other: Experiment, hypothesis: Hypothesis) -> Edit | None:
    """The hypothesis's edit for another sample.

    If a stream's state is hidden, it includes the state that the cause would have left for that frame.
    """
    peers, comparison, state = first.peers, first.comparison, dict[str, Value]()
    graph, last = comparison.graph, other.comparison.sample

    def in_state(own: Comparison, frame: Sample) -> Comparison:
        return replace(own, sample=replace(frame, values=frame.values | state))

    try:
        for index in range(comparison.sample.index, last.index) if peers.hidden_state else ():
            own = in_state(comparison, peers.samples[index])
            edit, values = hypothesis.edit_for(own) or Edit(), own.sample.values
            reals = ((name, x) for name, x in edit.inputs.items() if name in values)
            feeds = values | {name: graph.tensors[name].stored(x, np.asarray(values[name]).dtype) for name, x in reals}
            left = run_unfused(edit.applied(graph), feeds, peers.hidden_state, comparison.work)
            state = {name: left[output] for output, name in peers.hidden_state.items()}
        found = hypothesis.edit_for(in_state(other.comparison, last))
    except (Error, *BAD_DATA):  # it was made for other shapes
        return None
    carried = {name: graph.tensors[name].real(x) for name, x in arrays(state).items()}
    return found and replace(found, inputs={**carried, **found.inputs})


def _is_a_pattern(entry: _Entry) -> bool:
    return not any(kind.is_cause for kind, _ in entry.hypothesis.claims)


def _lead(hypothesis: Hypothesis) -> Hint:
    text = f"With so few values it may be luck, but the reference matches {_whole(hypothesis)}. Try other inputs."
    return Hint(HintKind.NEXT_STEP, text)


def _whole(hypothesis: Hypothesis) -> str:
    return " and ".join(claim for _, claim in hypothesis.claims)


def _distinct(entries: list[_Entry]) -> list[_Entry]:
    """One entry for each thing that is changed: the first, which is the likeliest."""
    kept: dict[object, _Entry] = {}
    for entry in entries:
        hypothesis = entry.hypothesis
        kept.setdefault(hypothesis.layers or (tuple(hypothesis.edit.inputs), bool(hypothesis.edit.after)), entry)
    return list(kept.values())
