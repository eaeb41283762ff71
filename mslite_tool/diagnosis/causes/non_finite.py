"""Where values leave the range of their type: NaN, infinity, and the two ends of float16."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from mslite_tool.diagnosis.causes.experiment import Experiment
from mslite_tool.diagnosis.causes.hints import Finding, Hint, HintKind
from mslite_tool.diagnosis.metrics import measure
from mslite_tool.graph import Array, Graph, is_float
from mslite_tool.ops.attention import MASK
from mslite_tool.runtime.half_precision import to_half_precision

_HALF_MAX, _HALF_LEAST = float(np.finfo(np.float16).max), float(np.finfo(np.float16).smallest_subnormal)


def _is_finite(values: Array) -> bool:
    return not is_float(values.dtype) or bool(np.isfinite(values).all())


def _peak(values: Array, least: float) -> float:
    """The largest magnitude among the finite values above `least`."""
    low, high = float(values.min(initial=0)), float(values.max(initial=0))
    if low > least and high < np.inf:
        return max(-low, high)
    return float(np.abs(values[(values > least) & (values < np.inf)]).max(initial=0))


def _birthplace(graph: Graph, values: Mapping[str, Array], shown_in: str) -> str | None:
    """The tensor at the head of an unbroken trail of NaN or infinity that ends in `shown_in`."""
    if _is_finite(values[shown_in]):
        return None
    name = shown_in
    while layer := graph.producers.get(name):
        sources = [each for each in layer.reads if each in values and not _is_finite(values[each])]
        if not sources:
            break
        name = sources[0]
    return name


def birth(graph: Graph, values: Mapping[str, Array], shown_in: str) -> Finding | None:
    if (name := _birthplace(graph, values, shown_in)) is None:
        return None
    born = values[name]
    what = (
        f"{'NaN' if np.isnan(born).any() else 'Infinity'} ({np.count_nonzero(~np.isfinite(born)):,} of {born.size:,})"
    )
    if (layer := graph.producers.get(name)) is None:
        return Finding((Hint(HintKind.NON_FINITE, f"{what} comes in with {name!r}."),))
    taken = [values[each] for each in layer.reads if each in values and values[each].size]
    ranges = " and ".join(f"{each.min():.4g} to {each.max():.4g}" for each in taken[:2])
    text = f"{what} first appears in {layer.label}" + (f", from inputs of {ranges}." if ranges else ".")
    return Finding((Hint(HintKind.NON_FINITE, text),), (layer,), name)


def non_finite(experiment: Experiment) -> Finding | None:
    if not measure(experiment.result, experiment.expected).non_finite_mismatches:
        return None
    if born := birth(experiment.trial.graph, experiment.values, experiment.trial.tensor):
        is_handed_on = not born.layers and _is_finite(experiment.expected)  # the reference has it, and then loses it
        return None if is_handed_on and not np.isnan(experiment.result).any() else born
    count = np.count_nonzero(~np.isfinite(experiment.expected))
    text = f"The reference first has NaN or infinity here ({count:,} values); we have none."
    return Finding((Hint(HintKind.NON_FINITE, text),))


def half_overflow(experiment: Experiment) -> Finding | None:
    """Does the span, run in float16, overflow and then give the reference's result?"""
    graph = experiment.trial.graph
    least = (
        -(MASK**2) if _is_finite(experiment.expected) else -np.inf
    )  # a mask that overflows does its job, or gives NaN
    peaks = {name: _peak(x, least) for name, x in experiment.values.items() if is_float(x.dtype)}
    if max(peaks.values(), default=0) <= _HALF_MAX:
        return None
    half = experiment.traced(to_half_precision(graph))
    overflowing = [
        n for n, peak in peaks.items() if peak > _HALF_MAX and n in graph.producers and np.isinf(half[n]).any()
    ]
    result, expected = half[experiment.trial.tensor], experiment.expected
    metrics = measure(result, expected)
    if _is_finite(expected):
        confirmed = experiment.error_of(result) < experiment.error / 4
    else:  # NaN and infinity may swap, and values on the edge may go either way
        confirmed = np.mean(np.isfinite(result) != np.isfinite(expected)) <= np.mean(~np.isfinite(expected)) / 4
    if not (overflowing and confirmed and _is_finite(experiment.result)) or metrics.peak > _HALF_MAX:
        return None
    name = next((each for each in overflowing if experiment.values[each].max() > _HALF_MAX), overflowing[0])
    layer = experiment.comparison.graph.producers[name]
    text = (
        f"{name!r} reaches {peaks[name]:.3g}, and float16 ends at {_HALF_MAX:.0f}; a float16 run gives the "
        f"reference's result. Keep {layer.label} in float32, or scale its input down."
    )
    return Finding((Hint(HintKind.FP16_OVERFLOW, text),), (layer,), name, overrides_pass=True)


def half_underflow(experiment: Experiment) -> Finding | None:
    """Does a value underflow to zero in float16 on one side, and so make a layer's result NaN or infinite there?"""
    comparison, is_lost = experiment.comparison, ~np.isfinite(experiment.expected)
    if _is_finite(experiment.result) == _is_finite(experiment.expected):
        return None
    half: Mapping[str, Array]
    if _is_finite(experiment.result):
        wide, half = experiment.values, experiment.traced(to_half_precision(experiment.trial.graph))
        if (
            np.mean(np.isfinite(half[experiment.tensor]) == is_lost) > np.mean(is_lost) / 4
        ):  # it must give the same NaNs
            return None
    else:
        half, wide = (
            experiment.values,
            {name: comparison.target(name) for name in experiment.values if comparison.is_paired(name)},
        )
        wide = {name: x for name, x in wide.items() if comparison.ours[name].dtype == np.float16}
    layer = comparison.graph.producers.get(_birthplace(experiment.trial.graph, half, experiment.tensor) or "")
    for name in (name for name in layer.reads if name in wide and is_float(wide[name].dtype)) if layer else ():
        flushed = np.abs(wide[name][(half[name] == 0) & (wide[name] != 0)])
        if layer and flushed.size and flushed.max() < math.sqrt(_HALF_LEAST):  # it may be the root of what underflowed
            text = (
                f"{name!r} falls to {flushed.min():.3g}, which underflows to zero in float16, and so {layer.label} is "
                "not finite. Raise the guard (an epsilon) to 1e-7 or more, or keep these layers in float32."
            )
            return Finding((Hint(HintKind.FP16_UNDERFLOW, text),), (layer,), layer.outputs[0], overrides_pass=True)
    return None
