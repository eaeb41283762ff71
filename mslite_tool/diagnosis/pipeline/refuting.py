"""A cause is found on one sample, and a number in it may fit that sample alone."""

from __future__ import annotations

import math
from dataclasses import replace

from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.explain import Explanation, Hint, HintKind
from mslite_tool.diagnosis.explain.contest import FAR_BETTER
from mslite_tool.diagnosis.explain.lab import Lab
from mslite_tool.diagnosis.explain.replay import Budget
from mslite_tool.diagnosis.verdict import Examination
from mslite_tool.errors import ModelError

_IN_A_LAYER = (HintKind.ATTRIBUTE, HintKind.WEIGHTS)  # their edits hold nothing of the sample


def has_cause_in_a_layer(found: Examination) -> bool:
    return any(hint.edit and hint.kind in _IN_A_LAYER for hint in found.explanation.hints)


def tried_on(other: Comparison, found: Examination) -> Examination:
    """Without its causes, if one of them leaves the other sample's error unexplained."""
    if found.layers.culprits and any(_is_refuted(hint, other, found) for hint in found.explanation.hints):
        return replace(found, explanation=Explanation(found.layers.culprits, ()))
    return found


def _is_refuted(hint: Hint, other: Comparison, found: Examination) -> bool:
    culprit = next((each for each in found.explanation.culprits if each.tensor == hint.tensor), None)
    if not (hint.edit and hint.kind in _IN_A_LAYER and culprit and (check := culprit.check).allowed is not None):
        return False
    if not other.is_paired(check.name) or other.span(check.name) != check.span:
        return False
    try:
        lab = Lab(other, found.numerics, culprit, Budget(math.inf))
    except ModelError:  # the reference's values do not suit the layers
        return False
    if (prediction := lab.predict(hint.edit)) is None:
        return True
    # The first sample's allowance is only a guide here, but it saves simulating this one's.
    is_near = lab.residual(prediction) <= FAR_BETTER * (check.allowed or 0)
    return not (is_near or lab.error_of(prediction) <= lab.error / FAR_BETTER or lab.accepts(prediction, hint.edit))
