"""The module that holds a fault, as `named_modules()` spells it. The file alone may shorten or lack its path."""

from __future__ import annotations

from dataclasses import replace

from mslite_tool.backends import Call
from mslite_tool.diagnosis.align.modules import Scopes
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.explain.explanation import Explanation
from mslite_tool.diagnosis.layers import Culprit


def in_code(explanation: Explanation, comparison: Comparison) -> Explanation:
    if not comparison.dump.calls or not explanation.culprits:
        return explanation
    scopes = Scopes(comparison.graph, comparison.dump.calls)
    culprits = (replace(each, module=_module(each, comparison, scopes)) for each in explanation.culprits)
    return replace(explanation, culprits=tuple(culprits))


def _module(culprit: Culprit, comparison: Comparison, scopes: Scopes) -> str:
    """By the layers' paths, unless those layers have other modules folded into them."""
    if not culprit.span:
        return ""
    around, check = _enclosing_call(culprit, comparison), culprit.check
    held = [holders for layer in culprit.span if (holders := scopes.of(layer))]
    shared = [path for path in (held[0] if held else ()) if all(path in each for each in held)]
    calls = scopes.calls[shared[-1]] if shared else []
    is_narrowed = len(culprit.span) < len(check.span) and check.layer not in culprit.span
    is_whole = len(held) == len(culprit.span) and len({each.stack[-1] for each in calls}) == 1
    if is_whole and (is_narrowed or (around is None and any(check.pair.theirs in each.outputs for each in calls))):
        around = calls[0]
    return around.stack[-1] if around else ""


def _enclosing_call(culprit: Culprit, comparison: Comparison) -> Call | None:
    """The innermost that has both made the wrong tensor and had all the right ones that it is made from."""
    result, pairs = culprit.check.pair.theirs, comparison.pairs
    feeds = comparison.graph.cut(culprit.check.span).inputs
    needed = {result, *(pairs[name].theirs if name in pairs else "" for name in feeds)}
    within: dict[tuple[str, ...], set[str]] = {}
    for call in comparison.dump.calls:  # each comes after those that it makes
        touched = within.pop(call.stack, set()) | {*call.inputs, *call.outputs}
        if needed <= touched and result not in call.inputs:
            return call
        within.setdefault(call.stack[:-1], set()).update(touched)
    return None
