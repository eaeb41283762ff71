"""A diagnosis from end to end. The stages run once and in order, and none reaches back."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from mslite_tool.backends import Backend, Crash, Dump, RunOptions
from mslite_tool.backends.frames import Frames
from mslite_tool.backends.ours import Ours
from mslite_tool.backends.streamed import Streamed
from mslite_tool.diagnosis.align import align
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.device import crashing_layer, probe
from mslite_tool.diagnosis.explain import Explanation, explain
from mslite_tool.diagnosis.explain.hidden_state import with_state_makers
from mslite_tool.diagnosis.explain.hints import OUTSIDE_KINDS
from mslite_tool.diagnosis.explain.in_code import in_code
from mslite_tool.diagnosis.explain.quantisation import explain_ruin
from mslite_tool.diagnosis.findings import Diagnosis
from mslite_tool.diagnosis.layers import LayerChecks, check_layers
from mslite_tool.diagnosis.numerics import Numerics, describe
from mslite_tool.diagnosis.pipeline.parts import of_stream
from mslite_tool.diagnosis.results import Results, measure_results
from mslite_tool.diagnosis.settings import Settings
from mslite_tool.diagnosis.shipped import fused_fault
from mslite_tool.diagnosis.verdict import Examination, conclude
from mslite_tool.errors import InputError
from mslite_tool.graph import Graph
from mslite_tool.quantisation.levels import quantised_form
from mslite_tool.runtime.selection import select_tensors
from mslite_tool.runtime.trace import Tensors, trace
from mslite_tool.runtime.work import Work
from mslite_tool.tensorio.feeds import Sample
from mslite_tool.tensorio.labels import Labels
from mslite_tool.tensorio.samples import Samples

_STUDIED = 8  # samples, from the worst to the best, on which the causes of a ruin are tried
_EXAMINED = 3  # of the worst samples: a fault that none of them shows does little harm


class Comparisons:
    """The model beside its reference on each sample. They are aligned once, on the first."""

    def __init__(self, graph: Graph, samples: Samples, reference: Backend, settings: Settings, work: Work) -> None:
        self._graph, self._samples, self._reference, self._work = graph, samples, reference, work
        self._fused = Ours(graph, RunOptions(work.threads))
        work.report("running", 0, 0)
        ours = trace(graph, samples.first.values, work)
        dump = reference.dump(samples.first, ours, work)
        self.first = Comparison(graph, samples.first, ours, dump, align(graph, ours, dump, settings.pairs, work), work)
        self.count = len(samples) if reference.covers_all(ours) else 1

    def whole(self, index: int) -> Comparison:
        """With every tensor."""
        if index == 0:
            return self.first
        ours = trace(self._graph, (sample := self._samples[index]).values, self._work)
        return replace(self.first, sample=sample, ours=ours, dump=self._reference.dump(sample, ours, self._work))

    def outputs(self, index: int) -> Comparison:
        """With the outputs alone, from the plans and sessions that are shipped."""
        shipped = self._reference.shipped
        if index == 0 and shipped is self._reference:
            return self.first
        sample: Sample = self._samples[index]
        ours = self.first.ours if index == 0 else self._fused.results(sample, self.first.ours, self._work).values
        return replace(self.first, sample=sample, ours=ours, dump=shipped.results(sample, ours, self._work))

    def all_outputs(self) -> Iterator[Comparison]:
        for index in range(self.count):
            self._work.report("running the samples", index, self.count)
            yield self.outputs(index)


def diagnose(
    graph: Graph, samples: Samples, reference: Backend, settings: Settings, work: Work, labels: Labels | None = None
) -> Diagnosis:
    with np.errstate(all="ignore"):
        try:
            comparisons = Comparisons(graph, samples, reference, settings, work)
        except Crash as crash:
            return _crashed(graph, samples.first, reference, crash, settings, work)
        only = _selected(comparisons.first, settings.layers)
        results = measure_results(comparisons.all_outputs(), labels if comparisons.count == len(samples) else None)
        is_automatic = not settings.thresholds and only is None
        ruin = results.ruin(settings.limits) if is_automatic or settings.limits else ""

        kept: Examination | None = None
        worst_first = results.worst_first[: None if settings.thresholds else _EXAMINED]
        for index in _frames_to_examine(results, worst_first) if isinstance(samples, Frames) else worst_first:
            found = _examine(comparisons.whole(index), reference, settings, only)
            if kept is None or _gravity(found) > _gravity(kept):
                kept = found
            if found.explanation.culprits or (ruin and found.numerics.is_twin):
                break
        assert kept
        if (
            ruin
            and not any(hint.edit for hint in kept.explanation.hints)
            and kept.numerics.is_twin
            and not samples.first.random
        ):
            stride = max(comparisons.count // _STUDIED, 1)
            worst = map(comparisons.outputs, results.worst_first[: stride * _STUDIED : stride])
            kept = replace(
                kept,
                explanation=explain_ruin(
                    kept.layers, kept.explanation, results, worst, results.is_telling or bool(settings.limits)
                ),
            )
        hidden = samples.stream.carried if isinstance(samples, Frames) and _hides_state(reference, kept) else {}
        if hidden:
            kept = replace(kept, explanation=with_state_makers(kept.explanation, graph, hidden))
        diagnosis = conclude(kept, results, ruin, tuple(samples.names[: comparisons.count]), settings)
        if isinstance(samples, Frames):
            diagnosis = of_stream(diagnosis, hidden, bool(ruin))
    work.finish()
    warnings = (*reference.warnings, *_limits_of(graph, comparisons.count, len(samples)), *diagnosis.warnings)
    return replace(diagnosis, warnings=warnings)


def _limits_of(graph: Graph, compared: int, samples: int) -> Iterator[str]:
    if compared < samples:
        yield f"The reference has the results of one sample, so only the first of {samples:,} was compared."
    if graph.is_stateful:
        yield (
            "The model keeps state between runs, and each sample started from its first state. "
            "To check how it is carried on, give a folder of frames with --stream."
        )


def _frames_to_examine(results: Results, worst: Sequence[int]) -> list[int]:
    """In order: the first two, the worst, and those around each jump of the error, which state may delay by one."""
    highest = list(itertools.accumulate(results.errors, max))
    jumps = [index for index in range(1, len(highest)) if highest[index] > 2 * highest[index - 1]]
    return sorted({*range(min(len(highest), 2)), *worst, *jumps, *(index - 1 for index in jumps)})


def _hides_state(reference: Backend, found: Examination) -> bool:
    return isinstance(reference, Streamed) and not reference.shares_state and found.comparison.sample.index > 0


def _examine(comparison: Comparison, reference: Backend, settings: Settings, only: list[str] | None) -> Examination:
    numerics = describe(comparison, settings.precision)
    layers = check_layers(comparison, numerics, settings.thresholds, only)
    is_whole = only is None
    if reference.probes and is_whole:
        return _examine_device(numerics, layers, reference, settings)
    explanation = in_code(explain(layers, numerics), layers.comparison)
    if not explanation.culprits and reference.shipped is not reference and is_whole and not settings.thresholds:
        layers, explanation = fused_fault(layers, reference.shipped, settings) or (layers, explanation)
    return Examination(numerics, layers, explanation)


def _examine_device(numerics: Numerics, outputs: LayerChecks, device: Backend, settings: Settings) -> Examination:
    around = explain(outputs, numerics, looks_inside=False)
    if around.culprits and any(hint.kind in OUTSIDE_KINDS for hint in around.hints):
        return Examination(numerics, outputs, around)
    found = probe(outputs.comparison, outputs.checks, device, settings)
    numerics = describe(found.comparison, settings.precision)
    layers = check_layers(found.comparison, numerics, settings.thresholds)
    if culprit := found.culprit:
        others = (each for each in layers.culprits if found.is_steady and set(each.span).isdisjoint(culprit.span))
        layers = replace(layers, culprits=(culprit, *others))
    explanation = explain(layers, numerics)
    if found.hint:
        hint = replace(found.hint, tensor=explanation.culprits[0].tensor)
        explanation = replace(explanation, hints=(hint, *explanation.hints))
    return Examination(numerics, layers, explanation, found)


def _crashed(graph: Graph, sample: Sample, device: Backend, crash: Crash, settings: Settings, work: Work) -> Diagnosis:
    nothing = Comparison(graph, sample, trace(graph, sample.values, work), Dump(Tensors({})), {}, work)
    found = crashing_layer(nothing, device, crash)
    assert found.culprit
    layers = LayerChecks(nothing, (found.culprit.check,), (found.culprit,))
    examination = Examination(describe(nothing, settings.precision), layers, Explanation(layers.culprits, ()), found)
    return conclude(examination, measure_results(iter([nothing]), None), "", (sample.name,), settings)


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
