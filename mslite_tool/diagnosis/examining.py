"""The stages that look at the layers, on one sample."""

from __future__ import annotations

from dataclasses import replace

from mslite_tool.backends import Backend, Crash
from mslite_tool.diagnosis.causes import Explanation, HeldOut, explain
from mslite_tool.diagnosis.causes.hints import OUTSIDE_KINDS
from mslite_tool.diagnosis.causes.in_code import in_code
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.evidence import Examination
from mslite_tool.diagnosis.layers import LayerChecks, check_layers
from mslite_tool.diagnosis.locate.device import crashing_layer, search_device
from mslite_tool.diagnosis.locate.shipped import fused_fault
from mslite_tool.diagnosis.rounding import Numerics, describe
from mslite_tool.diagnosis.settings import Settings


def examine(
    comparison: Comparison,
    reference: Backend,
    settings: Settings,
    only: list[str] | None = None,
    held_out: HeldOut = lambda: None,
) -> Examination:
    """`only` names the tensors to check, if not all. A cause must explain the `held_out` sample too."""
    numerics = describe(comparison, settings.precision)
    layers = check_layers(comparison, numerics, settings.thresholds, only)
    if reference.is_device and only is None:
        return _examine_device(numerics, layers, reference, settings)
    explanation = in_code(explain(layers, numerics, held_out=held_out), layers.comparison, numerics)
    if not explanation.culprits and reference.shipped is not reference and only is None:
        layers, explanation = fused_fault(layers, reference.shipped, settings) or (layers, explanation)
    return Examination(numerics, layers, explanation)


def _examine_device(numerics: Numerics, outputs: LayerChecks, device: Backend, settings: Settings) -> Examination:
    around = explain(outputs, numerics, looks_inside=False)
    if around.culprits and any(hint.kind in OUTSIDE_KINDS for hint in around.hints):
        return Examination(numerics, outputs, around)
    found = search_device(outputs.comparison, outputs.checks, device, settings)
    numerics = describe(found.comparison, settings.precision)
    layers = check_layers(found.comparison, numerics, settings.thresholds)
    if culprit := found.culprit:
        others = (each for each in layers.culprits if found.is_steady and set(each.span).isdisjoint(culprit.span))
        layers = replace(layers, culprits=(culprit, *others))
    explanation = explain(layers, numerics)
    if found.hint and not (found.is_wider and any(each.edit for each in explanation.hints)):
        hint = replace(found.hint, tensor=explanation.culprits[0].tensor)
        explanation = replace(explanation, hints=(hint, *explanation.hints))
    return Examination(numerics, layers, explanation, found.smallest, found.warning)


def examine_crash(alone: Comparison, device: Backend, crash: Crash, settings: Settings) -> Examination:
    found = crashing_layer(alone, device, crash)
    assert found.culprit
    layers = LayerChecks(alone, (found.culprit.check,), (found.culprit,))
    return Examination(describe(alone, settings.precision), layers, Explanation(layers.culprits, ()), found.smallest)
