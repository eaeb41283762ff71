"""Why. A module for each family of cause proposes hypotheses, and `contest` decides among them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeAlias

from mslite_tool.diagnosis.causes.boxes import box_format
from mslite_tool.diagnosis.causes.contest import FAR_BETTER, Contest
from mslite_tool.diagnosis.causes.explanation import Explanation
from mslite_tool.diagnosis.causes.hints import INPUT_KINDS, OUTPUT_KINDS, Finding, Hint, HintKind
from mslite_tool.diagnosis.causes.in_layers import in_layers, with_their_weights
from mslite_tool.diagnosis.causes.inputs import in_inputs
from mslite_tool.diagnosis.causes.lab import Lab
from mslite_tool.diagnosis.causes.next_step import dump_these
from mslite_tool.diagnosis.causes.order import any_order, reorderings
from mslite_tool.diagnosis.causes.outputs import in_outputs, misplaced, remarks
from mslite_tool.diagnosis.causes.patterns import error_pattern, zeros
from mslite_tool.diagnosis.causes.ranges import half_overflow, non_finite
from mslite_tool.diagnosis.causes.saturation import saturated_sums
from mslite_tool.diagnosis.causes.state import reset_advice, stale_state
from mslite_tool.diagnosis.causes.wiring import rewirings
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.experiments.cost import SECOND, Budget
from mslite_tool.diagnosis.experiments.engine import Edit
from mslite_tool.diagnosis.layers import Culprit, LayerChecks, TensorCheck
from mslite_tool.diagnosis.layers.dropouts import dropouts, drops_nothing
from mslite_tool.diagnosis.rounding import Numerics, Ruling, Standing
from mslite_tool.errors import ModelError
from mslite_tool.graph import Layer

__all__ = [
    "INPUT_KINDS",
    "OUTPUT_KINDS",
    "Edit",
    "Explanation",
    "Hint",
    "HintKind",
    "dump_these",
    "explain",
    "reset_advice",
]

_UNEXPLAINED = 32  # faults without a cause, after which the rest get no experiments
_SUSPECTS = 8  # tensors that pass, and are searched for a fault that hides in the noise
_ROUNDINGS = 3  # of an input, a weight and the result: where one product dominates, they look like a wrong gain
# The families of cause, in the order that they are tried. Each has its own seconds of work, for all faults together.
_FAMILIES = (
    (in_outputs, 0.2),
    (reorderings, 0.3),
    (stale_state, 0.5),
    (rewirings, 0.3),
    (saturated_sums, 2.0),
    (in_inputs, 3.0),
    (in_layers, 5.0),
)
_IN_A_LAYER = (HintKind.ATTRIBUTE, HintKind.WEIGHTS)  # their edits hold nothing of the sample

HeldOut: TypeAlias = Callable[[], Comparison | None]


def explain(
    layers: LayerChecks, numerics: Numerics, looks_inside: bool = True, held_out: HeldOut = lambda: None
) -> Explanation:
    """Unless it `looks_inside`, only the code around the model is suspected. A cause must hold on `held_out` too."""
    if order := misplaced(layers):
        return Explanation(layers.culprits, (order, *remarks(layers, {})))
    if layers.culprits and (boxes := box_format(layers)):
        return Explanation((_placed(layers.culprits[0], Finding((boxes,))),), (boxes,))
    search = _Search(layers, numerics, looks_inside, held_out)
    found = list(search.explain_all()) or list(search.hidden_faults())
    culprits: dict[str, Culprit] = {}
    hints: list[Hint] = []
    for (culprit, finding), *same in _by_mistake(found):
        tensor = _placed(culprit, finding).tensor
        if tensor not in culprits:  # or another reader of that tensor has shown the same fault
            own = _for_all([finding, *(each for _, each in same)]) if same else finding.hints
            hints += (replace(hint, tensor=tensor) for hint in own)
        for each in (_placed(*pair) for pair in [(culprit, finding), *same] if pair[0].check.stands(Standing.WRONG)):
            culprits.setdefault(each.tensor, each)
    moved = {each.check.name: each.tensor for each in culprits.values()}
    births = {finding.tensor: None for _, finding in found if finding.tensor}
    hints += (replace(each, tensor=moved.get(each.tensor or "", each.tensor)) for each in remarks(layers, births))
    repeats = len(found) - len(_by_mistake(found))
    return Explanation(tuple(culprits.values()), tuple({(x.kind, x.text): x for x in hints}.values()), repeats)


class _Search:
    def __init__(self, layers: LayerChecks, numerics: Numerics, looks_inside: bool, held_out: HeldOut) -> None:
        self._layers, self._numerics, self._held_out = layers, numerics, held_out
        self._budgets = {family: Budget(seconds * SECOND) for family, seconds in _FAMILIES}
        if not looks_inside:
            self._budgets |= {in_layers: Budget(0), rewirings: Budget(0), saturated_sums: Budget(0)}

    def explain_all(self) -> Iterator[tuple[Culprit, Finding]]:
        unexplained = 0
        for culprit in self._layers.culprits:
            finding = self.explain(culprit) if unexplained < _UNEXPLAINED else Finding()
            finding = Finding() if self._is_refuted(finding, culprit) else finding
            unexplained += not finding.cause
            yield culprit, finding

    def explain(self, culprit: Culprit) -> Finding:
        check = culprit.check
        if check.accumulated is None or (check.layer and check.local is None):
            return Finding()
        if active := dropouts(check.span):  # no experiment would give the same result twice
            return self._training_mode(check, active[0])
        try:
            lab = Lab(self._layers.comparison, self._numerics, culprit, Budget(0))
        except ModelError:
            return Finding()
        is_beyond_noise = check.allowed is not None and check.excess > FAR_BETTER  # so simulating again is a waste
        if check.stands(Standing.WRONG) and not is_beyond_noise and lab.judge.accepts(lab.result):  # as by a threshold
            return Finding()
        if check.layer and (found := half_overflow(lab) or zeros(lab)):
            return found
        contest = Contest(lab)
        born = non_finite(lab) if check.layer else None
        for family, lab.budget in self._budgets.items():
            if not lab.budget.is_spent and not (born and family is not in_inputs):
                contest.enter(family(lab))
        outcome = contest.outcome()
        if born:  # where a NaN is born is worth knowing even if another input avoids it
            return replace(born, hints=(*born.hints, *(outcome.hints if outcome else ())))
        if outcome and outcome.is_proof:
            return outcome
        lab.budget, last_resort = self._budgets[in_layers], Contest(lab)
        if not check.stands(Standing.LOOSE):
            last_resort.enter(with_their_weights(lab))
        return any_order(lab) or last_resort.outcome() or outcome or error_pattern(lab) or Finding()

    def _is_refuted(self, finding: Finding, culprit: Culprit) -> bool:
        """A cause is found on one sample, and a number in it may fit that sample alone."""
        check, edit = culprit.check, next((x.edit for x in finding.hints if x.kind in _IN_A_LAYER), None)
        if edit is None or check.allowed is None or (other := self._held_out()) is None:
            return False
        other = other.without([name for name in other.pairs if not self._layers.comparison.is_paired(name)])
        if not other.is_paired(check.name) or other.span(check.name) != check.span:
            return False
        try:
            lab = Lab(other, self._numerics, culprit, Budget(math.inf))
        except ModelError:  # the reference's values do not suit the layers
            return False
        if (prediction := lab.predict(edit)) is None:
            return True
        if not check.stands(Standing.WRONG):  # rounding fits too, so the cause must win here as well
            return lab.error_of(prediction) > lab.error / FAR_BETTER
        # The first sample's allowance is only a guide here, but it saves simulating this one's.
        is_near = lab.residual(prediction) <= FAR_BETTER * check.allowed
        return not (is_near or lab.error_of(prediction) <= lab.error / FAR_BETTER or lab.accepts(prediction, edit))

    def _training_mode(self, check: TensorCheck, layer: Layer) -> Finding:
        comparison = self._layers.comparison
        if not drops_nothing(comparison, self._numerics, comparison.trial(check.name)):
            return Finding()
        text = f"The reference matches without {layer.label}, which is in training mode: export after eval()."
        return Finding((Hint(HintKind.ATTRIBUTE, text),), (layer,), is_proof=True)

    def hidden_faults(self) -> Iterator[tuple[Culprit, Finding]]:
        """A cause that fits far better than rounding wins, even where rounding could explain the error."""
        least = _ROUNDINGS * self._numerics.precision.unit
        loose = (each for each in self._layers.checks if each.stands(Standing.LOOSE, Standing.DOUBTFUL) and each.span)
        boxes = self._layers.comparison.detections  # any change that picks the same ones fits them alike
        suspects = [each for each in loose if each.local and each.local.relative_l2 > least and each.name not in boxes]
        by_span = {each.span: each for each in sorted(suspects, key=lambda each: each.excess)}  # the worst of each
        for check in sorted(by_span.values(), key=lambda each: -each.excess)[:_SUSPECTS]:
            culprit = Culprit.within(check.span, check, self._numerics.is_twin)
            finding = self.explain(culprit)
            # A twin's rounded weights err alike all over a map, as a small gain or offset does.
            is_fitted = self._numerics.is_twin and (finding.cause is None or finding.cause.fitted > 0)
            if finding.is_proof and not (is_fitted or self._is_refuted(finding, culprit)):
                ruling = Ruling(
                    Standing.WRONG, "a fault explains its error far better than rounding does", check.allowed, 2
                )
                yield replace(culprit, check=replace(check, ruling=ruling)), finding
            elif check.stands(Standing.DOUBTFUL):
                yield culprit, finding


def _placed(culprit: Culprit, finding: Finding) -> Culprit:
    if any(hint.kind in OUTPUT_KINDS for hint in finding.hints):
        return replace(culprit, span=culprit.span[-1:], is_located=True)
    if len(finding.layers) > 1:
        span = tuple(layer for layer in culprit.span if layer in finding.layers)
        return replace(culprit, layer=span[-1], span=span, is_located=False)
    if finding.layers:
        [layer], tensor = finding.layers, finding.tensor or culprit.tensor
        span = culprit.span if layer in culprit.span else (layer, *culprit.span)
        return replace(culprit, layer=layer, tensor=tensor, span=span, is_located=True)
    return culprit


def _by_mistake(found: list[tuple[Culprit, Finding]]) -> list[list[tuple[Culprit, Finding]]]:
    """One bug in many layers of a type is reported once."""
    groups: dict[object, list[tuple[Culprit, Finding]]] = {}
    for index, (culprit, finding) in enumerate(found):
        cause = finding.cause
        key = (cause.layers[0].type, cause.change) if cause and cause.change and len(cause.layers) == 1 else index
        groups.setdefault(key, []).append((culprit, finding))
    return list(groups.values())


def _for_all(findings: list[Finding]) -> tuple[Hint, ...]:
    first, *_ = causes = [each.cause for each in findings if each.cause]
    rules = {node: each.edit.rule for each in causes for node in each.edit.nodes if each.edit.rule}
    layer, edit = first.layers[0], Edit(frozenset(rules), lambda node, draft: rules[node](node, draft))
    text = f"The reference matches {len(causes):,} {layer.type} layers, from {layer.name!r} on, with {first.change}."
    return (replace(findings[0].hints[0], text=text, edit=findings[0].hints[0].edit and edit),)
