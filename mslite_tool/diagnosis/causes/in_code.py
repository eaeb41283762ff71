"""The module that holds a fault, as `named_modules()` spells it. The file alone may shorten or lack its path."""

from __future__ import annotations

from dataclasses import replace

from mslite_tool.backends import Call
from mslite_tool.diagnosis.align.modules import Scopes
from mslite_tool.diagnosis.causes.explanation import Explanation
from mslite_tool.diagnosis.causes.hints import OUTSIDE_KINDS, Hint, HintKind
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.layers import Culprit, Thresholds, Verdict
from mslite_tool.diagnosis.layers.checks import check_tensor
from mslite_tool.diagnosis.rounding import Numerics
from mslite_tool.text import some


def in_code(explanation: Explanation, comparison: Comparison, numerics: Numerics) -> Explanation:
    if not comparison.dump.calls or not explanation.culprits:
        return explanation
    scopes, culprits, hints = Scopes(comparison.graph, comparison.dump.calls), [], list(explanation.hints)
    for culprit in explanation.culprits:
        is_outside = any(each.kind in OUTSIDE_KINDS and each.tensor == culprit.tensor for each in hints)
        if not is_outside and (step := _missing_step(culprit, comparison, numerics)):
            culprit, hint = step
            hints = [*(each for each in hints if each.tensor != culprit.tensor), hint]
        else:
            culprit = replace(culprit, module=_module(culprit, comparison, scopes))
        culprits.append(culprit)
    return replace(explanation, culprits=tuple(culprits), hints=tuple(hints))


def _module(culprit: Culprit, comparison: Comparison, scopes: Scopes) -> str:
    """By the layers' paths, unless those layers have other modules folded into them."""
    if not culprit.span:
        return ""
    check, pairs = culprit.check, comparison.pairs
    suspects = (culprit.layer,) if culprit.is_located and culprit.layer else culprit.span
    feeds = {pairs[name].theirs if name in pairs else "" for name in comparison.graph.cut(check.span).inputs}
    around = _enclosing_call(comparison, feeds, check.pair.theirs)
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


def _enclosing_call(comparison: Comparison, feeds: set[str], result: str) -> Call | None:
    """The innermost that has both made the reference's `result` and had all its `feeds`."""
    within: dict[tuple[str, ...], set[str]] = {}
    for call in comparison.dump.calls:  # each comes after those that it makes
        touched = within.pop(call.stack, set()) | {*call.inputs, *call.outputs}
        if {result, *feeds} <= touched and result not in call.inputs:
            return call
        within.setdefault(call.stack[:-1], set()).update(touched)
    return None


def _missing_step(culprit: Culprit, comparison: Comparison, numerics: Numerics) -> tuple[Culprit, Hint] | None:
    """The layers are right on what their module was really given, so the file lacks what comes before it."""
    check, dump, pairs = culprit.check, comparison.dump, comparison.pairs
    feeds = [name for name in comparison.graph.cut(check.span).inputs if comparison.is_paired(name)]
    used = {pair.theirs for pair in pairs.values()}
    for call in (each for each in dump.calls if check.pair.theirs in each.outputs):
        for name, given in ((name, given) for name in feeds for given in call.inputs if given and given not in used):
            had = pairs[name].theirs
            if had in call.inputs or dump.values.shape(had) != dump.values.shape(given):
                continue
            mended = replace(comparison, pairs={**pairs, name: replace(pairs[name], theirs=given)})
            again = check_tensor(mended, numerics, check.name, Thresholds())
            if again.verdict is Verdict.PASS:
                around, after = _enclosing_call(comparison, {had}, given), call.stack[-1]
                text = (
                    f"The file lacks what the module does between {had!r} and {after!r}. "
                    f"On what {after!r} is really given, {some(each.name for each in check.span)} would be right."
                )
                moved = replace(culprit, is_located=False, module=around.stack[-1] if around else "")
                return moved, Hint(HintKind.MISSING_STEP, text, culprit.tensor)
    return None
