"""What a stream adds to the examination of one of its frames: the state."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

from mslite_tool.diagnosis.explain import INPUT_KINDS, Explanation, Hint, HintKind
from mslite_tool.diagnosis.explain.hidden_state import with_state_makers
from mslite_tool.diagnosis.verdict import Examination


def in_stream(found: Examination, carried: Mapping[str, str], is_hidden: bool) -> Explanation:
    """If the state `is_hidden`, the reference had its own."""
    explanation = found.explanation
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
