"""What is shipped is what is judged: a runtime's default session may go wrong where its plain one is right."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from mslite_tool.backends import Backend, Scope
from mslite_tool.diagnosis.causes import Explanation, Hint, HintKind
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.layers import LayerChecks
from mslite_tool.diagnosis.locate.search import Location, checks_of, close_in, most_suspect
from mslite_tool.diagnosis.rounding import Grade
from mslite_tool.diagnosis.settings import Settings
from mslite_tool.errors import ModelError


def fused_fault(plain: LayerChecks, shipped: Backend, settings: Settings) -> tuple[LayerChecks, Explanation] | None:
    """`plain` has passed, and is of the plain session. The checks that come back have the default one's outputs."""
    outputs = _outputs_on(shipped, plain.comparison)
    checks = {each.name: each for each in checks_of(outputs, settings)}
    suspect = most_suspect(checks.values())
    if suspect is None or suspect.has_grade(Grade.LOOSE):
        return None
    locations = close_in(outputs, suspect, shipped, settings), Location(outputs, suspect, suspect.span)
    found = next((each for each in locations if each and each.is_wrong), None)
    if found is None:
        return None
    error = suspect.accumulated.relative_l2 if suspect.accumulated else float("inf")
    text = (
        f"The default session of {shipped.title} is off by {error:.2g} (relative L2) in output {suspect.name!r}, "
        f"and its plain one is right. {found.place} {_cure(outputs, shipped, settings)}"
    )
    explanation = Explanation((found.culprit,), (Hint(HintKind.FUSION, text.strip(), found.culprit.tensor),))
    return replace(plain, checks=tuple(checks.get(each.name, each) for each in plain.checks)), explanation


def _outputs_on(runtime: Backend, plain: Comparison) -> Comparison:
    dump = runtime.dump(plain.sample, Scope.OUTPUTS, plain.ours, plain.work)
    return replace(plain, dump=dump, pairs={name: each for name, each in plain.pairs.items() if name in dump.values})


def _cure(outputs: Comparison, shipped: Backend, settings: Settings) -> str:
    """The advice of an option under which the runtime is right, if there is one."""
    for text, other in shipped.remedies():
        with suppress(ModelError):  # it refuses some models under an option
            left = most_suspect(checks_of(_outputs_on(other, outputs), settings))
            if not left or left.has_grade(Grade.LOOSE):
                return text
    return ""
