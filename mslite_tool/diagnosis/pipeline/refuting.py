"""A cause is found on one sample, and a number in it may fit that sample alone."""

from __future__ import annotations

import math
from dataclasses import replace

from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.explain import Edit, Explanation, Hint, HintKind
from mslite_tool.diagnosis.explain.contest import FAR_BETTER
from mslite_tool.diagnosis.metrics import measure
from mslite_tool.diagnosis.verdict import Examination

_IN_A_LAYER = (HintKind.ATTRIBUTE, HintKind.WEIGHTS)  # their edits hold nothing of the sample


def has_cause_in_a_layer(found: Examination) -> bool:
    return any(hint.edit and hint.kind in _IN_A_LAYER for hint in found.explanation.hints)


def tried_on(other: Comparison, found: Examination) -> Examination:
    """Without its causes, if one of them leaves the other sample's error unexplained."""
    if found.layers.culprits and any(_is_refuted(hint, other, found) for hint in found.explanation.hints):
        return replace(found, explanation=Explanation(found.layers.culprits, ()))
    return found


def _is_refuted(hint: Hint, other: Comparison, found: Examination) -> bool:
    check = next((each.check for each in found.explanation.culprits if each.tensor == hint.tensor), None)
    if not (hint.edit and hint.kind in _IN_A_LAYER and check and check.allowed is not None):
        return False
    if not other.is_paired(check.name) or other.span(check.name) != check.span:
        return False
    left = _error_with(hint.edit, other, check.name)
    # The allowance was simulated for the first sample, so it is only a guide here.
    return left > FAR_BETTER * check.allowed and left > _error_with(Edit(), other, check.name) / FAR_BETTER


def _error_with(edit: Edit, comparison: Comparison, name: str) -> float:
    trial = comparison.trial(name)
    result, target = comparison.run(replace(trial, graph=edit.applied(trial.graph))), comparison.target(name)
    return measure(result, target).relative_l2 if result.shape == target.shape else math.inf
