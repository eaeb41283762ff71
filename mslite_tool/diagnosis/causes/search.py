"""The order in which the causes of each fault are sought, and the work that each family may take."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from mslite_tool.diagnosis.causes.buffers.inputs import in_inputs, misread_inputs, solved_inputs
from mslite_tool.diagnosis.causes.buffers.maps import misread_buffer
from mslite_tool.diagnosis.causes.buffers.order import any_order, cut_output, in_order
from mslite_tool.diagnosis.causes.buffers.outputs import in_outputs
from mslite_tool.diagnosis.causes.contest import FAR_BETTER, Contest
from mslite_tool.diagnosis.causes.experiment import Experiment
from mslite_tool.diagnosis.causes.habits import Habits
from mslite_tool.diagnosis.causes.hints import Finding, Hint, HintKind, Hypothesis
from mslite_tool.diagnosis.causes.layer import rarer_mistakes, usual_mistakes
from mslite_tool.diagnosis.causes.layer.recovery import recovered
from mslite_tool.diagnosis.causes.layer.saturation import saturated_sums
from mslite_tool.diagnosis.causes.layer.weights import cut_weights
from mslite_tool.diagnosis.causes.models.operations import op_by_op
from mslite_tool.diagnosis.causes.models.spans import (
    as_the_other_model,
    other_layers,
    with_their_attributes,
    with_their_weights,
)
from mslite_tool.diagnosis.causes.models.wiring import crossed_wires, rewirings
from mslite_tool.diagnosis.causes.non_finite import half_overflow, half_underflow, non_finite
from mslite_tool.diagnosis.causes.patterns import error_pattern, zeros
from mslite_tool.diagnosis.causes.peers import Peers
from mslite_tool.diagnosis.causes.samples.context import with_context
from mslite_tool.diagnosis.causes.samples.neighbours import results_of_others, stale_inputs
from mslite_tool.diagnosis.causes.samples.positions import other_positions
from mslite_tool.diagnosis.causes.samples.state import stale_state
from mslite_tool.diagnosis.cost import SECOND, Budget
from mslite_tool.diagnosis.layers import Culprit, LayerChecks, TensorCheck
from mslite_tool.diagnosis.layers.dropouts import dropouts, drops_nothing
from mslite_tool.diagnosis.rounding import Assessment, Grade, Numerics
from mslite_tool.errors import BAD_DATA, Error, ModelError
from mslite_tool.graph import Layer

_UNEXPLAINED = 32  # After this many faults without a cause, the rest get no experiments.
_SUSPECTS = 8  # At most this many passing tensors are searched for a fault that hides in the noise.
# Rounding an input, a weight and the result can look like a wrong gain, so errors up to 3 units are not searched.
_ROUNDINGS = 3


class _Family(NamedTuple):
    hypotheses: Callable[[Experiment], Iterator[Hypothesis]]
    seconds: float  # of work, for all faults together
    is_inside: bool = False  # it suspects the model, and not the code around it
    is_final: bool = True  # a clear winner ends the search; else a change to a layer may have the same effect
    is_rare: bool = False  # it is tried only where rounding does not explain the error


def _cuts(experiment: Experiment) -> Iterator[Hypothesis]:
    """A cut output and cut weights can imitate each other, so they share a family and all that fit are named."""
    return itertools.chain(cut_output(experiment), cut_weights(experiment))


_RECORDING = 2.0  # seconds of work for following a module op by op
_OTHERS = _Family(results_of_others, 1.0, is_rare=True)
_INPUT_GAINS = _Family(solved_inputs, 1.0, is_rare=True)  # they can pass for a gain of the first weights
_FAMILIES = (
    _Family(in_outputs, 0.2),
    _Family(partial(in_order, of_outputs=True), 0.3),
    _Family(stale_state, 0.5),
    _Family(rewirings, 0.3, is_inside=True),
    _Family(saturated_sums, 2.0, is_inside=True),
    _Family(with_their_attributes, 0.5, is_inside=True),  # an epsilon can pass for a scale of the input
    _Family(in_inputs, 3.0),
    _Family(stale_inputs, 0.3, is_rare=True),
    _Family(other_positions, 0.5, is_inside=True, is_rare=True),
    _Family(usual_mistakes, 5.0, is_inside=True),
    _Family(as_the_other_model, 1.0, is_inside=True, is_rare=True),
    _Family(with_their_weights, 1.0, is_inside=True, is_rare=True),
    _Family(misread_inputs, 1.0, is_final=False, is_rare=True),
    _Family(partial(in_order, of_outputs=False), 0.3, is_rare=True),
    _Family(with_context, 0.3, is_rare=True),
    _Family(_cuts, 1.0, is_inside=True, is_rare=True),
    _Family(rarer_mistakes, 2.5, is_inside=True, is_rare=True),
    _Family(crossed_wires, 0.3, is_inside=True, is_rare=True),
    _INPUT_GAINS,
    _Family(recovered, 1.5, is_inside=True, is_rare=True),
)


class Search:
    def __init__(self, layers: LayerChecks, numerics: Numerics, peers: Peers, looks_inside: bool) -> None:
        self._layers, self._numerics, self._peers = layers, numerics, peers
        self._budgets = {
            each: Budget(each.seconds * SECOND * (looks_inside or not each.is_inside)) for each in (_OTHERS, *_FAMILIES)
        }
        self._recording, self._habits = Budget(_RECORDING * SECOND), Habits()

    def explain_all(self) -> Iterator[tuple[Culprit, Finding]]:
        unexplained = 0
        for culprit in self._layers.culprits:
            finding = self.explain(culprit) if unexplained < _UNEXPLAINED else Finding()
            unexplained += not finding.cause
            self._habits.learn(finding)
            yield culprit, finding

    def explain(self, culprit: Culprit) -> Finding:
        check, comparison = culprit.check, self._layers.comparison
        is_paired = comparison.is_paired(check.name)
        if check.name not in comparison.present or (is_paired and check.layer and check.local is None):
            return Finding()
        if active := dropouts(check.span):  # no experiment would give the same result twice
            return self._training_mode(check, active[0])
        try:
            experiment = Experiment(comparison, self._numerics, culprit, self._peers)
        except ModelError:
            return Finding()
        if is_paired and (again := self._habits.repeated_in(experiment)):
            return again
        is_beyond_noise = check.allowed is not None and check.excess > FAR_BETTER  # so simulating again is a waste
        if (
            check.has_grade(Grade.WRONG)
            and is_paired
            and not is_beyond_noise
            and experiment.judge.accepts(experiment.result)
        ):
            return Finding()  # Rounding explains the error, so only a user's threshold failed it.
        if (found := self._contest(experiment, [_OTHERS])) and found.overrides_pass:
            return found
        if (
            check.layer
            and is_paired
            and (found := half_overflow(experiment) or half_underflow(experiment) or zeros(experiment))
        ):
            return found
        if born := non_finite(experiment) if check.layer else None:  # worth knowing even if another input avoids it
            found = self._contest(
                experiment, [each for each in _FAMILIES if each.hypotheses in (in_inputs, misread_inputs)]
            )
            found = found or misread_buffer(comparison, self._numerics, check, self._peers)
            return replace(born, hints=(*born.hints, *(found.hints if found else ())))
        experiment.budget = self._recording
        parted = op_by_op(experiment) if check.has_grade(Grade.WRONG) and not experiment.budget.is_spent else None
        if parted and parted.overrides_pass:
            return parted
        outcome = self._contest(experiment, _FAMILIES)
        if outcome and outcome.names_a_cause:
            return replace(outcome, source=parted.source if parted else "")
        if check.has_grade(Grade.WRONG) and (found := misread_buffer(comparison, self._numerics, check, self._peers)):
            return found
        # The most informative comes first: where the spans diverge, then recovered constants, then the error's pattern.
        parted = parted or (other_layers(experiment) if check.has_grade(Grade.WRONG) else None)
        seen = any_order(experiment) or error_pattern(experiment, is_placed=bool(outcome and outcome.layers))
        findings = list(
            filter(None, (parted, outcome, seen) if outcome and outcome.overrides_pass else (parted, seen or outcome))
        )
        return replace(findings[0], hints=tuple(x for each in findings for x in each.hints)) if findings else Finding()

    def _contest(self, experiment: Experiment, families: Sequence[_Family]) -> Finding | None:
        """The usual mistakes have a round to themselves: among a crowd of rare ones, any fit could be luck."""
        contest, found = Contest(experiment), None
        for is_rare in (False,) if experiment.culprit.check.has_grade(Grade.LOOSE) else (False, True):
            for family in (each for each in families if each.is_rare == is_rare):
                experiment.budget = self._budgets[family]
                experiment.comparison.ours.release()  # each family looks at other tensors
                with suppress(Error, *BAD_DATA):  # an op may refuse an odd experiment, and the verdict must not be lost
                    contest.enter(() if experiment.budget.is_spent else family.hypotheses(experiment), family.is_final)
            if (found := contest.outcome() or found) and found.overrides_pass:
                if not is_rare and found.cause and found.cause.fitted and _INPUT_GAINS in families:
                    experiment.budget = self._budgets[_INPUT_GAINS]
                    with suppress(Error, *BAD_DATA):
                        return contest.reopened(_INPUT_GAINS.hypotheses(experiment)) or found
                break
        return found

    def _training_mode(self, check: TensorCheck, layer: Layer) -> Finding:
        comparison = self._layers.comparison
        if not drops_nothing(comparison, self._numerics, comparison.trial(check.name)):
            return Finding()
        text = f"The reference matches without {layer.label}, which is in training mode: export after eval()."
        return Finding((Hint(HintKind.ATTRIBUTE, text),), (layer,), overrides_pass=True)

    def hidden_faults(self) -> Iterator[tuple[Culprit, Finding]]:
        """A cause that fits far better than rounding wins, even where rounding could explain the error."""
        least = _ROUNDINGS * self._numerics.precision.unit
        loose = (each for each in self._layers.checks if each.has_grade(Grade.LOOSE, Grade.DOUBTFUL) and each.span)
        boxes = self._layers.comparison.detections  # any change that picks the same ones fits them alike
        suspects = [each for each in loose if each.local and each.local.relative_l2 > least and each.name not in boxes]
        by_span = {each.span: each for each in sorted(suspects, key=lambda each: each.excess)}  # the worst of each
        for check in sorted(by_span.values(), key=lambda each: -each.excess)[:_SUSPECTS]:
            culprit = Culprit.within(check.span, check, self._numerics.is_twin)
            finding = self.explain(culprit)
            # Rounded weights err alike all over a map and on all samples, as a small gain or offset does.
            has_whole_weights = bool(self._numerics.has_stored_weights and self._numerics.coarser)
            is_fitted = (self._numerics.is_twin or has_whole_weights) and (
                not finding.cause or finding.cause.fitted > 0
            )
            if finding.overrides_pass and not is_fitted:
                assessment = Assessment(
                    Grade.WRONG, "a fault explains its error far better than rounding does", check.allowed, 2
                )
                yield replace(culprit, check=replace(check, assessment=assessment)), finding
            elif check.has_grade(Grade.DOUBTFUL):
                yield culprit, Finding() if has_whole_weights and finding.names_a_cause else finding
