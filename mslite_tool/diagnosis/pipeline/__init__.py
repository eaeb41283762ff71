"""A diagnosis from end to end. The stages run once and in order, and none reaches back."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mslite_tool.backends import Backend, Crash
from mslite_tool.backends.frames import Frames
from mslite_tool.backends.streamed import Streamed
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.explain.quantisation import explain_ruin
from mslite_tool.diagnosis.findings import Diagnosis
from mslite_tool.diagnosis.pipeline.comparisons import Comparisons
from mslite_tool.diagnosis.pipeline.examining import examine, examine_crash
from mslite_tool.diagnosis.pipeline.frames import in_stream
from mslite_tool.diagnosis.pipeline.narrow import without_blame_for_narrow_activations
from mslite_tool.diagnosis.pipeline.parts import frames_to_examine, of_stream
from mslite_tool.diagnosis.pipeline.refuting import has_cause_in_a_layer, tried_on
from mslite_tool.diagnosis.results import Results, measure_results, measured_tensors
from mslite_tool.diagnosis.settings import Settings
from mslite_tool.diagnosis.verdict import Examination, conclude
from mslite_tool.errors import InputError
from mslite_tool.graph import Graph
from mslite_tool.quantisation.levels import quantised_form
from mslite_tool.runtime.selection import select_tensors
from mslite_tool.runtime.work import Work
from mslite_tool.tensorio.labels import Labels
from mslite_tool.tensorio.samples import Samples
from mslite_tool.text import some

__all__ = ["Comparisons", "diagnose"]

_STUDIED = 8  # samples, from the worst to the best, on which the causes of a ruin are tried
_EXAMINED = 3  # of the worst samples: a fault that none of them shows does little harm


def diagnose(
    graph: Graph, samples: Samples, reference: Backend, settings: Settings, work: Work, labels: Labels | None = None
) -> Diagnosis:
    with np.errstate(all="ignore"):
        try:
            comparisons = Comparisons(graph, samples, reference, settings, work)
        except Crash as crash:
            return examine_crash(graph, samples.first, reference, crash, settings, work)
        only = _selected(comparisons.first, settings.layers)
        results = measure_results(comparisons.all_outputs(), labels if comparisons.count == len(samples) else None)
        is_automatic = not settings.thresholds and only is None
        ruin = results.ruin(settings.limits) if is_automatic or settings.limits else ""

        kept: Examination | None = None
        passed: Comparison | None = None
        worst_first = results.worst_first[: None if settings.thresholds else _EXAMINED]
        stream = reference if isinstance(reference, Streamed) else None
        for index in frames_to_examine(results, worst_first) if stream else worst_first:
            comparison = comparisons.whole(index)
            found = examine(comparison, stream.at(comparison.sample.index) if stream else reference, settings, only)
            if kept is None or _gravity(found) > _gravity(kept):
                kept = found
            if found.explanation.culprits or (ruin and found.numerics.is_twin and not stream):
                break
            passed = found.comparison
        assert kept
        # In a stream, only the frames before the fault are sure to start from the right state.
        if (passed or (comparisons.count > 1 and not stream)) and has_cause_in_a_layer(kept):
            others = (index for index in results.worst_first if index != kept.comparison.sample.index)
            kept = tried_on(passed or comparisons.whole(next(others)), kept)
        is_explained = any(hint.edit for hint in kept.explanation.hints)
        if ruin and kept.numerics.is_twin and not is_explained and not samples.first.random:
            kept = _with_cause_of_ruin(kept, comparisons, results, results.is_telling or bool(settings.limits))
        hidden = samples.stream.carried if isinstance(samples, Frames) and _hides_state(reference, kept) else {}
        if isinstance(samples, Frames) and kept.explanation.culprits and not kept.explanation.blames_quantisation:
            kept = replace(kept, explanation=in_stream(kept, samples.stream.carried, bool(hidden)))
        diagnosis = conclude(kept, results, ruin, tuple(samples.names[: comparisons.count]), settings)
        if not settings.thresholds:
            diagnosis = without_blame_for_narrow_activations(diagnosis, ruin)
        if isinstance(samples, Frames):
            diagnosis = of_stream(diagnosis, hidden, bool(ruin))
    work.finish()
    warnings = (
        *reference.warnings,
        *_limits_of(comparisons.first, comparisons.count, len(samples)),
        *diagnosis.warnings,
    )
    return replace(diagnosis, warnings=warnings)


def _with_cause_of_ruin(
    found: Examination, comparisons: Comparisons, results: Results, is_certain: bool
) -> Examination:
    """A class or a box is measured on the scores behind it, which are no outputs."""
    is_inner = not set(found.comparison.graph.outputs).issuperset(measured_tensors(found.comparison))
    stride = max(comparisons.count // _STUDIED, 1)
    worst = map(
        comparisons.whole if is_inner else comparisons.outputs, results.worst_first[: stride * _STUDIED : stride]
    )
    return replace(found, explanation=explain_ruin(found.layers, found.explanation, worst, is_certain))


def _limits_of(first: Comparison, compared: int, samples: int) -> Iterator[str]:
    graph, paired = first.graph, {pair.theirs for pair in first.pairs.values()}
    if lacking := [name for name in first.dump.outputs if name not in paired]:
        yield f"The module also returns {some(lacking)}, which the file does not."
    if compared < samples:
        yield f"The reference has the results of one sample, so only the first of {samples:,} was compared."
    if graph.is_stateful:
        yield (
            "The model keeps state between runs, and each sample started from its first state. "
            "To check how it is carried on, give a folder of frames with --stream."
        )


def _hides_state(reference: Backend, found: Examination) -> bool:
    return isinstance(reference, Streamed) and not reference.shares_state and found.comparison.sample.index > 0


def _gravity(found: Examination) -> tuple[bool, bool, bool]:
    return bool(found.explanation.culprits), bool(found.doubtful), not found.is_exact


def _selected(comparison: Comparison, patterns: tuple[str, ...]) -> list[str] | None:
    """The paired tensors that the patterns pick. A layer counts by its own tensor, or by its quantiser's."""
    graph, found = comparison.graph, list[str]()
    for pattern in patterns:
        picked = [pattern] if pattern in graph.inputs else select_tensors(graph, [pattern])
        paired = [name for each in picked for name in (each, quantised_form(graph, each)) if name in comparison.pairs]
        if not paired:
            raise InputError(f"--layer {pattern!r} matches no layer that the reference has a tensor of")
        found += paired
    return found or None
