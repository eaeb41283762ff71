"""The stages that look at the layers, on one sample."""

from __future__ import annotations

from dataclasses import replace

from mslite_tool.backends import Backend, Crash, Dump
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.device import crashing_layer, probe
from mslite_tool.diagnosis.explain import Explanation, explain
from mslite_tool.diagnosis.explain.hints import OUTSIDE_KINDS
from mslite_tool.diagnosis.explain.in_code import in_code
from mslite_tool.diagnosis.findings import Diagnosis
from mslite_tool.diagnosis.layers import LayerChecks, check_layers
from mslite_tool.diagnosis.numerics import Numerics, describe
from mslite_tool.diagnosis.results import measure_results
from mslite_tool.diagnosis.settings import Settings
from mslite_tool.diagnosis.shipped import fused_fault
from mslite_tool.diagnosis.verdict import Examination, conclude
from mslite_tool.graph import Graph
from mslite_tool.runtime.trace import Tensors, trace
from mslite_tool.runtime.work import Work
from mslite_tool.tensorio.feeds import Sample


def examine(comparison: Comparison, reference: Backend, settings: Settings, only: list[str] | None) -> Examination:
    numerics = describe(comparison, settings.precision)
    layers = check_layers(comparison, numerics, settings.thresholds, only)
    is_whole = only is None
    if reference.probes and is_whole:
        return _examine_device(numerics, layers, reference, settings)
    explanation = in_code(explain(layers, numerics), layers.comparison, numerics)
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


def examine_crash(
    graph: Graph, sample: Sample, device: Backend, crash: Crash, settings: Settings, work: Work
) -> Diagnosis:
    nothing = Comparison(graph, sample, trace(graph, sample.values, work), Dump(Tensors({})), {}, work)
    found = crashing_layer(nothing, device, crash)
    assert found.culprit
    layers = LayerChecks(nothing, (found.culprit.check,), (found.culprit,))
    examination = Examination(describe(nothing, settings.precision), layers, Explanation(layers.culprits, ()), found)
    return conclude(examination, measure_results(iter([nothing]), None), "", (sample.name,), settings)
