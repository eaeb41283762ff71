"""Check one paired tensor: its accumulated error, its local error, and whether rounding explains that."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial

import numpy as np

from mslite_tool.diagnosis.align import Pair
from mslite_tool.diagnosis.comparison import Comparison, Trial
from mslite_tool.diagnosis.layers.dropouts import drops_nothing
from mslite_tool.diagnosis.layers.thresholds import Thresholds
from mslite_tool.diagnosis.metrics import Element, Metrics, measure, worst_elements
from mslite_tool.diagnosis.outputs.ties import choice_behind, untied
from mslite_tool.diagnosis.rounding import (
    FP32,
    NOT_FINITE,
    OWN,
    Assessment,
    Grade,
    Judge,
    Numerics,
    in_float,
    unrounded,
)
from mslite_tool.diagnosis.rounding.noise import noisy
from mslite_tool.errors import ModelError
from mslite_tool.graph import Array, Layer, Shape
from mslite_tool.ops import Trait, downstream_of
from mslite_tool.ops.attention import MASK
from mslite_tool.quantisation.floating import all_ranges, quantised_activations
from mslite_tool.text import format_shape

_LONG = 100  # A span of more layers than this is not rerun if both of its ends already agree.


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"  # of a whole comparison
    UNCHECKED = "unchecked"  # of a tensor or a layer


@dataclass(frozen=True)
class TensorCheck:
    """One of our tensors against its partner in the reference."""

    name: str
    layer: Layer | None  # None for an input of the model
    shape: Shape
    pair: Pair
    span: tuple[Layer, ...]  # the layers that were rerun for `local`
    assessment: Assessment | None = None  # None if it cannot be judged
    excuse: str = ""  # Why there is no assessment.
    accumulated: Metrics | None = None  # from a plain run; None if the shapes differ
    local: Metrics | None = None  # from the reference's inputs; None if the layer cannot be rerun on them
    worst: tuple[Element, ...] = ()  # of the local error, on failure
    clipped: float = 0.0  # the share of a float twin's values outside the quantised range
    is_unrounded: bool = False  # The check fails only once all rounding is undone, since the noise hides the fault.

    @property
    def verdict(self) -> Verdict:
        if self.assessment is None or self.assessment.grade is Grade.DOUBTFUL:
            return Verdict.UNCHECKED
        return Verdict.PASS if self.assessment.passes else Verdict.FAIL

    @property
    def reason(self) -> str:
        return self.assessment.reason if self.assessment else self.excuse

    @property
    def allowed(self) -> float | None:
        return self.assessment.allowed if self.assessment else None

    @property
    def excess(self) -> float:
        """The local error as a multiple of what is allowed. Above 1, the span is at fault."""
        return self.assessment.excess if self.assessment else 0.0

    def has_grade(self, *grades: Grade) -> bool:
        return self.assessment is not None and self.assessment.grade in grades


def check_tensor(comparison: Comparison, numerics: Numerics, name: str, thresholds: Thresholds) -> TensorCheck:
    graph, pair, shape = comparison.graph, comparison.pairs[name], comparison.ours.shape(name)
    check = TensorCheck(name, graph.producers.get(name), shape, pair, comparison.span(name))
    if not comparison.is_paired(name):
        reason = f"its shape is {format_shape(shape)}, not {format_shape(comparison.dump.values.shape(pair.theirs))}"
        is_a_set = (
            (comparison.detections or numerics.is_twin)
            and not thresholds
            and name in downstream_of(graph, Trait.SELECTS | Trait.FILTERS)
        )
        return replace(check, excuse=reason) if is_a_set else replace(check, assessment=Assessment(Grade.WRONG, reason))

    expected, plain, levels = comparison.target(name), comparison.plain(name), numerics.storage[name].levels
    plain = untied(graph, name, comparison.plain, plain, expected)
    step = levels.step or float(plain.dtype.kind in "iu")
    accumulated = measure(plain, expected, step)
    trial = comparison.trial(name) if check.span else Trial(graph.cut([], [name]), {}, name)
    result = _rerun(comparison, numerics, trial, plain) if check.span else plain
    if result is not None and result is not plain:
        result = untied(graph, name, partial(_scores, comparison), result, expected)
        if (listed := comparison.reordered(name, result)) is not result:  # the reference's scores give its own order
            result = min(result, listed, key=lambda each: measure(each, expected).relative_l2)
    local = accumulated if result is plain else None if result is None else measure(result, expected, step)
    check = replace(check, accumulated=accumulated, local=local if check.span else None)
    # The reference's inputs may not fit our type, as a guard of 1e-12 does not fit float16.
    if (
        result is None
        or local is None
        or (
            local.non_finite_mismatches
            and not accumulated.non_finite_mismatches
            and accumulated.relative_l2 <= 4 * numerics.precision.unit
        )
    ):
        result, local = plain, accumulated

    if thresholds:
        reason = thresholds.breach(plain, expected, accumulated)
        is_own = reason and (result is plain or thresholds.breach(result, expected, local))
        assessment = Assessment(Grade.WRONG if reason else Grade.ROUNDING, reason, None, math.inf if is_own else 0.0)
    elif trial.has(Trait.RANDOM) and not local.relative_l2 <= numerics.precision.unit:
        if not drops_nothing(comparison, numerics, trial):  # each simulation would draw anew, and so allow anything
            return replace(check, excuse="it depends on random numbers that are not the reference's")
        assessment = Assessment(Grade.WRONG, "we drop values at random, and the reference drops none")
    elif (choice := choice_behind(graph, name)) and local.max_abs and check.span and result.dtype.kind in "iu":
        assessment = _rule_on_choice(comparison, numerics, name, choice.inputs[0], result)
    else:
        exact = _without_rounding(comparison, numerics, check, result, local)
        own = comparison.trial(name) if name in graph.inputs else trial
        assessment = exact if exact and exact.passes else _rule(comparison, numerics, own, result, local)
        if exact and assessment.passes and not exact.passes:
            assessment, check = exact, replace(check, is_unrounded=True)
        if numerics.has_narrow_activations and not assessment.passes:
            return replace(check, excuse="activations of under 8 bits cannot be judged against another model")
        if name in graph.outputs:
            if assessment.passes and _only_one_side_is_finite(accumulated) and not local.non_finite_mismatches:
                assessment = Assessment(Grade.WRONG, NOT_FINITE, assessment.allowed, excess=0.0)
        elif not assessment.passes and check.layer and check.local is None:
            return replace(check, excuse="it differs, but its layer cannot be rerun on the reference's inputs")
    worst = () if assessment.passes else worst_elements(result, expected)
    return replace(check, assessment=assessment, worst=worst, clipped=_clipped(numerics, name, result, expected))


def _rule(comparison: Comparison, numerics: Numerics, trial: Trial, result: Array, local: Metrics) -> Assessment:
    def judged(each: Trial, **changes: object) -> Assessment:
        precision = replace(numerics.precision_of(trial), **changes)  # type: ignore[arg-type]
        return Judge(comparison, numerics, each, result, precision).rule(result, local)

    is_close = local.steps is not None and local.steps <= 1
    if (
        numerics.hidden is not None
        and trial.graph.layers
        and not is_close
        and (assessment := _in_float(comparison, numerics, trial, result))
    ):
        if assessment.passes:
            return assessment
        if not comparison.dump.kind.is_model and (own := judged(trial, integer_bits=None)).passes:
            return replace(own, grade=Grade.LOOSE)  # the tensors may come from this quantised model after all
        return replace(assessment, grade=Grade.DOUBTFUL) if judged(trial).passes else assessment
    assessment = judged(numerics.computed(trial))
    if assessment.grade is Grade.WRONG and (coarser := numerics.coarser):
        lenient = Judge(comparison, numerics, trial, result, coarser).rule(result, local)
        if lenient.grade <= Grade.ROUNDING:
            return replace(assessment, grade=Grade.DOUBTFUL)
    return assessment


def _scores(comparison: Comparison, name: str) -> Array:
    """The tensor's values as a rerun of the span sees them."""
    if comparison.is_paired(name) or name in comparison.graph.inputs:
        return comparison.given(name)
    return comparison.run(comparison.trial(name))


def _rule_on_choice(comparison: Comparison, numerics: Numerics, name: str, source: str, result: Array) -> Assessment:
    """Assess differing indices by the gap between the scores that they pick, since their own distance means nothing."""
    scores, expected, trial = _scores(comparison, source), comparison.target(name), comparison.trial(source)
    precision = numerics.precision_of(trial)
    slack = 2 * precision.unit * float(np.abs(scores[np.abs(scores) < MASK]).max(initial=0))
    if comparison.is_paired(source):
        slack += numerics.storage[source].levels.step
    else:
        others = (trial.with_graph(noisy(trial, precision, numerics.exact_ops, {}, seed)) for seed in range(3))
        slack += 2 * max(measure(comparison.run(each), scores).max_abs for each in others)
    if np.array_equal(untied(comparison.graph, name, lambda _: scores, result, expected, slack), expected):
        return Assessment(Grade.ROUNDING, "", None, 0.0)
    return Assessment(Grade.WRONG, f"the reference's choice is not a near tie with ours at {precision.name} rounding")


def _without_rounding(
    comparison: Comparison, numerics: Numerics, check: TensorCheck, quantised: Array, local: Metrics
) -> Assessment | None:
    """Assess a twin's span with the float model's own weights and no quantisers, so that no noise can hide a fault."""
    if not (numerics.has_float_source and check.local) or comparison.graph.is_constant(check.name):
        return None
    try:
        trial = unrounded(comparison, check.name)
        keeps_rounding = not comparison.constants.unrecovered.isdisjoint(x.name for x in trial.graph.layers)
        if keeps_rounding or quantised_activations(trial.graph):
            return None
        result = comparison.run(trial)
    except ModelError:
        return None
    judge = Judge(comparison, numerics, trial, result)
    judge.narrow_to_our_range()
    if result.shape != quantised.shape:
        return None
    if (assessment := judge.rule(result)).passes:
        return replace(assessment, allowed=(assessment.allowed or 0) + measure(quantised, result).relative_l2)
    if local.relative_l2 < measure(result, comparison.target(check.name)).relative_l2 / 2:
        return None  # the reference rounds too, as a module does that was trained for quantisation
    return replace(assessment, reason="it differs even with the reference's own weights and no quantisers")


def _in_float(comparison: Comparison, numerics: Numerics, trial: Trial, quantised: Array) -> Assessment | None:
    """Assess a twin's span without its activation quantisers, whose harm is judged on the outputs instead.

    A range may do the work of a dropped activation, so the span gets a second try that clamps to every range.
    """
    assessments: list[Assessment] = []
    for bounds in (numerics.hidden or {}, all_ranges(trial.graph)):
        try:
            result = comparison.run(real := in_float(comparison, trial, bounds))
        except ModelError:
            return None
        if quantised_activations(real.graph):  # a layer such as a resize works on the bare integers
            return None
        judge = Judge(comparison, numerics, real, result)
        if assessments:
            judge.narrow_to_our_range()
        assessments.append(assessment := judge.rule(result))
        if assessment.passes:
            return replace(assessment, allowed=(assessment.allowed or 0) + measure(quantised, result).relative_l2)
    return min(assessments, key=lambda each: each.excess)


def _only_one_side_is_finite(metrics: Metrics) -> bool:
    return bool(metrics.nan + metrics.inf) != bool(metrics.reference_nan + metrics.reference_inf)


def _rerun(comparison: Comparison, numerics: Numerics, trial: Trial, plain: Array) -> Array | None:
    """None if the reference's values do not suit the layers, as when they hold a bad index or size."""
    if numerics.arithmetic is OWN and (comparison.starts_afresh(trial) or _is_as_it_was(comparison, trial)):
        return plain
    try:
        result = comparison.run(numerics.computed(trial))
    except ModelError:
        return None
    return result if result.shape == plain.shape else None


def _is_as_it_was(comparison: Comparison, trial: Trial) -> bool:
    """Whether a long span already agrees at both ends. That saves rerunning a whole decoder for each of its caches."""
    ends = (name for name in (trial.tensor, *trial.feeds) if comparison.is_paired(name))
    errors = (measure(comparison.plain(name), comparison.target(name)) for name in ends)
    return len(trial.graph.layers) > _LONG and all(
        each.relative_l2 <= FP32.unit / 4 and not each.non_finite_mismatches for each in errors
    )


def _clipped(numerics: Numerics, name: str, ours: Array, expected: Array) -> float:
    levels = numerics.storage[name].levels
    if not (numerics.is_twin and ours.size and levels.step):
        return 0.0
    low = -math.inf if levels.starts_at_zero else levels.low - levels.step
    return max(float(np.mean((side < low) | (side > levels.high + levels.step))) for side in (ours, expected))
