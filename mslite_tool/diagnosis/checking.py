"""Check each paired tensor: its accumulated error, its local error, and the verdict."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from mslite_tool.diagnosis.comparison import Comparison, Trial
from mslite_tool.diagnosis.metrics import Metrics, measure, worst_elements
from mslite_tool.diagnosis.results import TensorCheck, Verdict
from mslite_tool.diagnosis.verdict import NOT_FINITE, Judge, Ruling, Thresholds
from mslite_tool.errors import ModelError
from mslite_tool.graph import Array
from mslite_tool.text import format_shape


@dataclass(frozen=True)
class Finding:
    check: TensorCheck
    excess: float = 0.0  # the local error as a multiple of what is allowed; above 1, the layer is at fault
    clipped: float = 0.0  # the share of the float side's values outside the quantised range
    noise: float = 0.0  # the relative local error of a quantised twin, clipping included


def check_tensor(comparison: Comparison, name: str, stored: Array, thresholds: Thresholds) -> Finding:
    """`stored` is the tensor from a plain run."""
    graph, pair = comparison.graph, comparison.pairs[name]
    layer = graph.producers.get(name)
    span = comparison.span(name) if layer in graph.positions else ()
    check = TensorCheck(name, layer, stored.shape, pair.theirs, pair.how, Verdict.FAIL, "", None, None, None, span)
    if pair.arrangement is None:
        theirs = format_shape(comparison.dump.values[pair.theirs].shape)
        return Finding(replace(check, reason=f"its shape is {format_shape(stored.shape)}, not {theirs}"), np.inf)

    expected, plain = comparison.target(name), graph.tensors[name].real(stored)
    step = pair.levels.step or float(stored.dtype.kind in "iu")
    accumulated = measure(plain, expected, step)
    trial = comparison.trial(name) if span else Trial(graph.cut([], [name]), {}, name)
    result = _rerun(comparison, trial, plain) if span else plain
    local = accumulated if result is plain else None if result is None else measure(result, expected, step)
    check = replace(check, accumulated=accumulated, local=local if span else None)
    if result is None or local is None:
        result, local = plain, accumulated

    if thresholds:
        ruling = thresholds.rule(plain, expected, accumulated)
        is_own = ruling.reason and (result is plain or thresholds.rule(result, expected, local).reason)
        ruling = replace(ruling, excess=math.inf if is_own else 0.0)
    else:
        ruling = Judge(comparison, trial, result).rule(result, local)
        if name in graph.outputs:
            if not ruling.reason and _only_one_side_is_finite(accumulated):
                ruling = Ruling(NOT_FINITE, ruling.allowed, excess=0.0)
        elif ruling.reason and layer and check.local is None:
            reason = "it differs, but its layer cannot be rerun on the reference's inputs"
            return Finding(replace(check, verdict=Verdict.UNCHECKED, reason=reason))
    verdict, worst = (Verdict.FAIL, worst_elements(result, expected)) if ruling.reason else (Verdict.PASS, ())
    check = replace(check, verdict=verdict, reason=ruling.reason, allowed=ruling.allowed, worst=worst)
    return Finding(check, ruling.excess, *_quantisation_cost(comparison, name, result, expected))


def _only_one_side_is_finite(metrics: Metrics) -> bool:
    return bool(metrics.nan + metrics.inf) != bool(metrics.reference_nan + metrics.reference_inf)


def _rerun(comparison: Comparison, trial: Trial, plain: Array) -> Array | None:
    """None if the reference's values do not suit the layers, as when they hold a bad index or size."""
    if not any(map(comparison.is_paired, trial.feeds)):
        return plain
    try:
        result = comparison.run(trial)
    except ModelError:
        return None
    return result if result.shape == plain.shape else None


def _quantisation_cost(comparison: Comparison, name: str, ours: Array, expected: Array) -> tuple[float, float]:
    """The clipped share and the relative error. A range that starts at zero does a ReLU's work, which is no loss."""
    levels = comparison.pairs[name].levels
    if not (comparison.precision.integer_bits and ours.size):
        return 0.0, 0.0
    if abs(levels.low) < levels.step / 2:
        ours, expected = np.maximum(ours, 0), np.maximum(expected, 0)
    outside = ((side < levels.low - levels.step) | (side > levels.high + levels.step) for side in (ours, expected))
    return max(float(np.mean(each)) for each in outside), measure(ours, expected).relative_l2
