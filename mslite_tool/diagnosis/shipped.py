"""What is shipped is what is judged: a runtime's default session may go wrong where its plain one is right."""

from __future__ import annotations

from dataclasses import replace

from mslite_tool.backends import Backend
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.explain import Explanation, Hint, HintKind
from mslite_tool.diagnosis.numerics import Standing
from mslite_tool.diagnosis.search import Sighting, checks_of, close_in, most_suspect
from mslite_tool.diagnosis.settings import Settings


def fused_fault(plain: Comparison, shipped: Backend, settings: Settings) -> Explanation | None:
    """`plain` is the comparison with the plain session, which has passed."""
    dump = shipped.results(plain.sample, plain.ours, plain.work)
    outputs = replace(plain, dump=dump, pairs={name: each for name, each in plain.pairs.items() if name in dump.values})
    suspect = most_suspect(checks_of(outputs, settings))
    if suspect is None or suspect.stands(Standing.LOOSE):
        return None
    whole = Sighting(outputs, suspect, suspect.span)
    found = next(
        (each for each in (close_in(outputs, suspect, shipped, settings), whole) if each and each.is_wrong), None
    )
    if found is None:
        return None
    error = suspect.accumulated.relative_l2 if suspect.accumulated else float("inf")
    text = (
        f"The default session of {shipped.title} is off by {error:.2g} (relative L2) in output {suspect.name!r}, "
        f"and its plain one is right. {found.place}"
    )
    return Explanation((found.culprit,), (Hint(HintKind.FUSION, text, found.culprit.tensor),))
