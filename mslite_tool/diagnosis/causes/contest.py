"""Explanations compete. Each predicts the reference and leaves a residual, and rounding is one of them.

A cause is stated only if rounding explains what it leaves, it fits far better than rounding and every rival, and
there are enough values to exclude luck among all that were tried.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from mslite_tool.diagnosis.causes.hints import Finding, Hint, HintKind, Hypothesis
from mslite_tool.diagnosis.causes.lab import Lab
from mslite_tool.graph import Array

FAR_BETTER = 2.5  # times less error: two roundings of one model rarely differ by so much in their distance from it
LUCK = 2e-3  # the most chance that is left of a wrong cause fitting as well; see docs/verdict.md
_NEIGHBOURS = range(3, 9)  # rivals that show the density: fewer are a matter of chance, and more are too far off
_UNTRIED = 1000  # rivals that a search is assumed to have passed over when it stops early
_USUAL = 10  # of the hypotheses, at most
_LEAD = 0.05  # the only exact match is worth a look with up to this chance of luck; several show that it is luck
_FINALISTS = 3  # of the nearest, which are held against simulated rounding


@dataclass(frozen=True)
class _Entry:
    hypothesis: Hypothesis
    error: float
    prediction: Array | None  # kept only where it may be needed


def luck(lab: Lab, error: float, rivals: Sequence[float], fitted: int = 0) -> float:
    """The chance that some wrong explanation comes as near as `error`.

    The rivals show how densely wrong ones lie around the reference: with j of them within a distance d, about
    j * (error / d) ** k would lie within `error`, where k is the number of independent values.
    """
    # Errors in a large tensor are far from independent, so its values count by their logarithm.
    free = min(lab.freedom, 6 + math.log2(max(lab.freedom, 1))) - fitted
    if free <= 0:
        return 1.0
    near = max(error, lab.grain * math.sqrt(free) / 2)
    chances = [j * min(near / far, 1) ** free if far else math.inf for j, far in enumerate(sorted(rivals), 1)]
    return max(chances[min(_NEIGHBOURS.start, len(chances)) - 1 : _NEIGHBOURS[-1]])


class Contest:
    def __init__(self, lab: Lab) -> None:
        self._lab, self._entries = lab, list[_Entry]()
        self._accepted: dict[int, bool] = {}
        self.is_decided = False

    def enter(self, hypotheses: Iterable[Hypothesis]) -> None:
        """It stops when the budget is spent, or at a winner that no further rival could unseat."""
        lab = self._lab
        for hypothesis in () if self.is_decided else hypotheses:
            if entry := self._tested(hypothesis):
                self._entries.append(entry)
                # A gain passes through linear layers, so one that was solved for may fit as well elsewhere.
                is_clear = not hypothesis.fitted and entry.error < lab.error / FAR_BETTER**2
                if is_clear and self._luck(entry, [entry]) * _UNTRIED < LUCK and self._fits(entry):
                    self.is_decided = True
                    return
            if lab.budget.is_spent:
                return

    def outcome(self) -> Finding | None:
        """The winner, with the rivals that fit as well; or else a lead that too few values bear out."""
        ranked = sorted(self._entries, key=lambda each: each.error)
        best = next(filter(self._fits, ranked[:_FINALISTS]), None)
        if best is None:
            return None
        lab = self._lab
        equals = [each for each in self._entries if each.error <= FAR_BETTER * max(best.error, lab.floor)]
        if (chance := self._luck(best, equals)) < LUCK and all(map(self._fits, equals[: 2 * _FINALISTS])):
            return self._won(_distinct(equals))
        exact = _distinct([each for each in equals if each.error == 0])
        return Finding((_lead(exact[0].hypothesis),)) if chance < _LEAD and len(exact) == 1 else None

    def _tested(self, hypothesis: Hypothesis) -> _Entry | None:
        lab, edit = self._lab, hypothesis.edit
        prediction = lab.predict(edit)
        if prediction is None or np.array_equal(prediction, lab.result, equal_nan=True):
            return None
        error = lab.error_of(prediction)
        for arithmetic in range(1, lab.arithmetics):  # under the reference's own, a true cause is exact
            if 0 < error < 0.8 * lab.error and (other := lab.predict(edit, arithmetic)) is not None:
                error, prediction = min((error, prediction), (lab.error_of(other), other), key=lambda each: each[0])
        return _Entry(hypothesis, error, prediction if error < lab.error / FAR_BETTER else None)

    def _fits(self, entry: _Entry) -> bool:
        if id(entry) not in self._accepted:
            prediction = entry.prediction
            self._accepted[id(entry)] = prediction is not None and self._lab.accepts(prediction, entry.hypothesis.edit)
        return self._accepted[id(entry)]

    def _luck(self, entry: _Entry, equals: Sequence[_Entry]) -> float:
        spared = set(map(id, equals))
        rivals = [each.error for each in self._entries if id(each) not in spared]
        chance = len(equals) * luck(self._lab, entry.error, [self._lab.error, *rivals], entry.hypothesis.fitted)
        # That is the chance of any of them fitting. Only a handful are usual mistakes.
        return chance * min(_USUAL / (len(rivals) + 1), 1) if entry.hypothesis.is_usual else chance

    def _won(self, equals: list[_Entry]) -> Finding:
        (first, *others), lab = (each.hypothesis for each in equals), self._lab
        assert equals[0].prediction is not None
        texts = [f"The reference matches {claim}." for _, claim in first.claims]
        if others:
            more = f", and {len(others) - 2:,} more" if len(others) > 2 else ""
            texts[-1] += f" It matches as well {'; or '.join(map(_whole, others[:2]))}{more}."
        residual = lab.residual(equals[0].prediction)
        is_of_the_model = set(first.edit.inputs) <= set(lab.comparison.graph.inputs) and not lab.source.is_unrounded
        edit = first.edit if is_of_the_model else None
        hints = (Hint(kind, text, None, edit, residual) for (kind, _), text in zip(first.claims, texts, strict=True))
        places = [each.layers[:1] for each in (first, *others)]
        layers = tuple(dict.fromkeys(layer for (layer,) in places)) if all(places) else ()
        cause = None if others else first
        return Finding(tuple(hints), layers, None if others else first.tensor, cause, is_proof=True)


def _lead(hypothesis: Hypothesis) -> Hint:
    text = f"With so few values it may be luck, but the reference matches {_whole(hypothesis)}. Try other inputs."
    return Hint(HintKind.NEXT_STEP, text)


def _whole(hypothesis: Hypothesis) -> str:
    return " and ".join(claim for _, claim in hypothesis.claims)


def _distinct(entries: list[_Entry]) -> list[_Entry]:
    """Of those that change the same thing, the likeliest, which came first."""
    kept: dict[object, _Entry] = {}
    for entry in entries:
        hypothesis = entry.hypothesis
        kept.setdefault(hypothesis.layers or (tuple(hypothesis.edit.inputs), bool(hypothesis.edit.after)), entry)
    return list(kept.values())
