"""The module that holds a fault, as `named_modules()` spells it. The file alone may shorten or lack its path."""

from __future__ import annotations

from dataclasses import replace

from mslite_tool.backends import Call
from mslite_tool.diagnosis.align.modules import Scopes
from mslite_tool.diagnosis.causes.explanation import Explanation
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.layers import Culprit, TensorCheck


def in_code(explanation: Explanation, comparison: Comparison) -> Explanation:
    if not comparison.dump.calls or not explanation.culprits:
        return explanation
    scopes = Scopes(comparison.graph, comparison.dump.calls)
    placed = (
        x if x.module is not None else replace(x, module=_module(x, comparison, scopes)) for x in explanation.culprits
    )
    return replace(explanation, culprits=tuple(placed))


def module_around(comparison: Comparison, check: TensorCheck) -> str:
    """The path of the innermost module that computes all of the check's span; "" for the whole."""
    around = _enclosing_call(comparison, check)
    return around.stack[-1] if around else ""


def _module(culprit: Culprit, comparison: Comparison, scopes: Scopes) -> str:
    """The culprit's module, from its layers' paths unless other modules were folded into those layers."""
    if not culprit.span:
        return ""
    check = culprit.check
    suspects = (culprit.layer,) if culprit.is_located and culprit.layer else culprit.span
    around = _enclosing_call(comparison, check)
    held = [holders for layer in suspects if (holders := scopes.of(layer))]
    shared = [path for path in (held[0] if held else ()) if all(path in each for each in held)]
    calls = scopes.calls[shared[-1]] if shared else []
    is_narrowed = check.layer not in suspects
    is_whole = len(held) == len(suspects) and len({each.stack[-1] for each in calls}) == 1
    makes_it = any(check.pair.theirs in each.outputs and not each.has_statistics for each in calls)
    if is_whole and (is_narrowed or (around is None and makes_it)):
        around = calls[0]
    if is_whole and around and around.stack[-1] not in calls[0].stack and calls[0].stack[-1] not in around.stack:
        return ""  # the two sides take this tensor from different modules
    return around.stack[-1] if around else ""


def _enclosing_call(comparison: Comparison, check: TensorCheck) -> Call | None:
    """The innermost call that both produced the reference's tensor and saw all the inputs of its span."""
    pairs, result = comparison.pairs, check.pair.theirs
    feeds = {pairs[name].theirs if name in pairs else "" for name in comparison.graph.cut(check.span).inputs}
    within: dict[tuple[str, ...], set[str]] = {}
    for call in comparison.dump.calls:  # each comes after those that it makes
        touched = within.pop(call.stack, set()) | {*call.inputs, *call.outputs}
        if {result, *feeds} <= touched and result not in call.inputs:
            return call
        within.setdefault(call.stack[:-1], set()).update(touched)
    return None
