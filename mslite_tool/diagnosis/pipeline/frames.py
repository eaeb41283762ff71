"""What a stream adds to the examination of one of its frames: the frames before, and the state."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.explain import INPUT_KINDS, Edit, Explanation, Hint, HintKind
from mslite_tool.diagnosis.explain.contest import FAR_BETTER
from mslite_tool.diagnosis.explain.hidden_state import with_state_makers
from mslite_tool.diagnosis.metrics import measure
from mslite_tool.diagnosis.verdict import Examination


def in_stream(
    found: Examination, before: Examination | None, carried: Mapping[str, str], is_hidden: bool
) -> Explanation:
    """`before` is of an earlier frame, which has passed. If the state `is_hidden`, the reference had its own."""
    explanation = found.explanation
    if (
        before
        and found.layers.culprits
        and any(_refutes(before, hint.edit, found) for hint in explanation.hints if hint.edit)
    ):
        explanation = Explanation(found.layers.culprits, ())
    of_state = [hint for hint in explanation.hints if _changes_state(hint, carried.values())]
    explanation = replace(explanation, hints=tuple(hint for hint in explanation.hints if hint not in of_state))
    if is_hidden:
        explanation = with_state_makers(explanation, found.comparison.graph, carried)
    # State can be swapped or lost, but nobody prepares it as a picture.
    mix_ups = (replace(hint, kind=HintKind.STATE) for hint in of_state if hint.kind is HintKind.INPUT_MIX_UP)
    return replace(explanation, hints=(*mix_ups, *explanation.hints))


def _changes_state(hint: Hint, state: Collection[str]) -> bool:
    changed = hint.edit.inputs if hint.edit and hint.kind in INPUT_KINDS else {}
    return bool(changed) and all(name in state for name in changed)


def _refutes(before: Examination, edit: Edit, found: Examination) -> bool:
    """A change to the layers that mends this frame is no cause if it spoils an earlier one."""
    if not edit.rule or edit.inputs or edit.after:
        return False
    comparison = before.comparison
    failing = {culprit.check.name for culprit in found.layers.culprits}
    checks = (x for x in before.layers.checks if x.name in failing)
    return any(
        _error_with(edit, comparison, check.name) > max(check.allowed or 0, FAR_BETTER * check.local.relative_l2)
        for check in checks
        if check.local
    )


def _error_with(edit: Edit, comparison: Comparison, name: str) -> float:
    trial = comparison.trial(name)
    result, target = comparison.run(replace(trial, graph=edit.applied(trial.graph))), comparison.target(name)
    return measure(result, target).relative_l2 if result.shape == target.shape else float("inf")
