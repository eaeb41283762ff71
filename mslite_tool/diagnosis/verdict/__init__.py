"""From what the stages have found to one verdict, and the words for it."""

from __future__ import annotations

from collections.abc import Sequence

from mslite_tool.diagnosis.findings import Diagnosis
from mslite_tool.diagnosis.layers import TensorCheck, Verdict, ranking
from mslite_tool.diagnosis.results import Results
from mslite_tool.diagnosis.settings import Settings
from mslite_tool.diagnosis.verdict.advice import to_be_sure
from mslite_tool.diagnosis.verdict.caveats import warnings_of
from mslite_tool.diagnosis.verdict.examination import Examination
from mslite_tool.diagnosis.verdict.outcomes import Outcome, doubt, failure, ruined, success
from mslite_tool.quantisation.levels import quantised_form

__all__ = ["Examination", "conclude"]

_UNUSUAL = 10  # times the median allowance


def conclude(found: Examination, results: Results, ruin: str, names: tuple[str, ...], settings: Settings) -> Diagnosis:
    """`ruin` tells how the results are too far from the reference's, if they are."""
    comparison, explanation = found.comparison, found.explanation
    graph, proven = comparison.graph, {each.check.name: each.check for each in explanation.culprits}
    checks = tuple(proven.get(each.name, each) for each in found.layers.checks)
    judged = {each.name for each in checks if each.verdict is not Verdict.UNCHECKED}
    names_left = (name for name in graph.layer_outputs if name not in judged and not graph.is_constant(name))
    unchecked = tuple(
        name for name in names_left if quantised_form(graph, name) not in judged or not found.numerics.is_twin
    )
    used = {pair.theirs for pair in comparison.pairs.values()}
    outcome = failure(found, ruin, settings) or ruined(found, results, ruin, settings) or doubt(found, settings)
    outcome = outcome or Outcome(Verdict.PASS, success(found, unchecked, settings), to_be_sure(found, settings))
    sensitive = f"Rounding alone moves this model far: {ruin}." if ruin and outcome.verdict is Verdict.PASS else ""
    is_ranked = found.numerics.is_twin and len(checks) > len(graph.outputs)
    is_bounded = outcome.verdict is Verdict.PASS and not settings.thresholds
    return Diagnosis(
        outcome.verdict,
        outcome.summary,
        results,
        names,
        comparison,
        found.numerics,
        checks,
        explanation.culprits,
        (*explanation.hints, *filter(None, outcome.advice)),
        tuple(filter(None, (results.task.note, sensitive, *warnings_of(found)))),
        unchecked,
        tuple(name for name in comparison.dump.entries or comparison.dump.values if name not in used),
        (0.0 if found.is_exact else _usual_allowance(checks)) if is_bounded else None,
        explanation.ranked(ranking(checks)) if is_ranked else (),
        settings.strict,
        found.probe.smallest if found.probe else None,
    )


def _usual_allowance(checks: Sequence[TensorCheck]) -> float | None:
    """The largest, but for the few tensors that are allowed far more, as one of values near zero is."""
    allowed = sorted(each.allowed for each in checks if each.verdict is Verdict.PASS and each.allowed)
    return max((each for each in allowed if each <= _UNUSUAL * allowed[len(allowed) // 2]), default=None)
