"""Find the reference's tensors that its own later tensors contradict.

A real fault shows further on too. If a later tensor matches ours once a failing one is left out, then the failing one
was never what the reference computed with: its memory was used again, or it is paired wrongly.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from mslite_tool.diagnosis.align.sketches import CLOSE, SAME
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.layers.checks import TensorCheck, Verdict
from mslite_tool.diagnosis.layers.overlaps import overwritten
from mslite_tool.diagnosis.metrics import measure
from mslite_tool.diagnosis.rounding import FP32
from mslite_tool.graph import is_float
from mslite_tool.quantisation.probabilities import log_odds, probability_source

# Leaving a tensor out must cut the error this many times. A longer span is allowed more, so a pass proves little.
_FAR_BETTER = 4
_TINY = 1e-30  # The floor for log-odds is tiny, so that nearly certain probabilities still differ.
_MOST_BRIDGES = 16  # Stop after this many failed attempts to bridge a tensor, since each reruns a long span.

Checks = dict[str, TensorCheck]
Recheck = Callable[[Comparison, str], TensorCheck]


def without_contradicted(
    comparison: Comparison, checks: Checks, recheck: Recheck
) -> tuple[Comparison, Checks, list[str]]:
    """The comparison and the checks without such tensors, and their names."""
    graph, checks = comparison.graph, dict(checks)
    if doubted := _overwritten(comparison, checks) + _mispaired(comparison, checks):
        comparison = comparison.without(doubted)
        readers = (name for name, each in checks.items() if set(_sources(each, checks)).intersection(doubted))
        checks |= {name: recheck(comparison, name) for name in readers if name not in doubted}
        checks |= {name: replace(checks[name], assessment=None) for name in doubted}
    failing = {name for name, each in checks.items() if _fails(each) and each.layer and name not in graph.outputs}
    astray, bridges = set(failing), 0  # `astray` also gains the tensors that only pass a difference on.
    for name, check in [each for each in checks.items() if each[0] not in doubted]:
        sources = [checks[each] for each in dict.fromkeys(_sources(check, checks)) if each in astray]
        if not sources or bridges > _MOST_BRIDGES or not is_float(comparison.plain(name).dtype):  # a class hides much
            continue
        has_faded = _drift(check) < min(map(_drift, sources)) / _FAR_BETTER
        if has_faded and _cancel(comparison, check, sources, astray, recheck):
            left_out, worst = astray, min(map(_drift, sources))
        elif (sources := [each for each in sources if each.name in failing]) and _may_contradict(
            comparison, check, sources
        ):
            left_out, worst = failing, _error(check) if _fails(check) else min(map(_error, sources))
        else:
            astray |= {name} - {*graph.outputs} if not has_faded or _drift(check) > SAME else set()
            continue
        bridged = recheck(comparison.without(left_out - {name}), name)
        if bridged.verdict is Verdict.PASS and _error(bridged) <= worst / _FAR_BETTER:
            failing.discard(name)
            astray.discard(name)
            doubted += (each for layer in bridged.span for each in layer.outputs if each in left_out)
            checks[name] = bridged
        else:
            bridges += 1
    comparison = comparison.without(doubted)
    shaken = [name for name, each in checks.items() if set(_sources(each, checks)).intersection(doubted)]
    checks |= {name: recheck(comparison, name) for name in shaken if name not in doubted}
    excuse = "the reference's own later tensors contradict it"
    checks |= {name: replace(checks[name], assessment=None, excuse=excuse) for name in doubted}
    return comparison, checks, list(dict.fromkeys(doubted))


def _overwritten(comparison: Comparison, checks: Checks) -> list[str]:
    """The overwritten tensors. In-place ops spoil just one each, but a reused arena puts all that differ in doubt."""
    graph, failing = comparison.graph, [name for name, each in checks.items() if _fails(each) and each.layer]
    found = overwritten(comparison, failing)
    if all(is_in_place for is_in_place in found.values()):
        return list(found)
    inner = ((name, each.accumulated) for name, each in checks.items() if each.layer and name not in graph.outputs)
    return [name for name, error in inner if error and (name in found or not error.relative_l2 < SAME)]


def _mispaired(comparison: Comparison, checks: Checks) -> list[str]:
    """Guessed pairs that are far apart, though the outputs are the same: the reference has other inner tensors."""
    graph = comparison.graph
    guesses = (name for name, x in checks.items() if x.layer and x.pair.match.is_guess and name not in graph.outputs)
    if not (far := [name for name in guesses if _drift(checks[name]) > CLOSE]):
        return []

    def is_same(name: str) -> bool:
        sides = comparison.plain(name), comparison.target(name)
        ours, theirs = (log_odds(x, _TINY) if probability_source(graph, name) else x for x in sides)
        return bool(theirs.size and np.ptp(theirs)) and measure(ours, theirs).relative_l2 < FP32.unit

    reals = [name for name in graph.outputs if name in comparison.ours and is_float(comparison.plain(name).dtype)]
    return far if reals and all(comparison.is_paired(name) and is_same(name) for name in reals) else []


def _may_contradict(comparison: Comparison, check: TensorCheck, sources: list[TensorCheck]) -> bool:
    """Whether the tensor may contradict its sources.

    If it fails, its accumulated error must be under its local one. If it passes, it can cast doubt only on guessed
    pairs.
    """
    if check.accumulated is None:
        return False
    if _fails(check):
        return check.accumulated.relative_l2 < _error(check)
    has_spares = comparison.dump.kind.is_model or len(comparison.pairs) < len(comparison.dump.values)
    return has_spares and all(each.pair.match.is_guess for each in sources)


def _cancel(
    comparison: Comparison, check: TensorCheck, sources: list[TensorCheck], astray: set[str], recheck: Recheck
) -> bool:
    """Whether differences that fade here are undone, as when the channels of queries and keys are permuted alike.

    The result then goes wrong if just one source is the reference's. It would not if they were only masked.
    """
    if _fails(check) or len(sources) < 2:
        return _fails(check)
    return _fails(recheck(comparison.without(astray - {sources[0].name, check.name}), check.name))


def _sources(check: TensorCheck, checks: Mapping[str, TensorCheck]) -> list[str]:
    return [name for layer in check.span for name in layer.reads if name in checks]


def _fails(check: TensorCheck) -> bool:
    return check.assessment is not None and not check.assessment.passes


def _error(check: TensorCheck) -> float:
    metrics = check.local or check.accumulated
    return metrics.relative_l2 if metrics and not metrics.non_finite_mismatches else float("inf")


def _drift(check: TensorCheck) -> float:
    return _error(replace(check, local=None))
