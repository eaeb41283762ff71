"""The stages that look at the layers, on one sample."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from mslite_tool.backends import Backend, Crash
from mslite_tool.diagnosis.causes import Explanation, Peers, explain
from mslite_tool.diagnosis.causes.hints import OUTSIDE_KINDS
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.evidence import Examination
from mslite_tool.diagnosis.layers import LayerChecks, check_layers
from mslite_tool.diagnosis.layers.corrected_biases import uncorrected_biases
from mslite_tool.diagnosis.locate.device import Located, crashing_layer, search_device
from mslite_tool.diagnosis.locate.shipped import fused_fault
from mslite_tool.diagnosis.rounding import Grade, Numerics, describe
from mslite_tool.diagnosis.settings import Settings


def examine(
    comparison: Comparison,
    reference: Backend,
    settings: Settings,
    peers: Peers,
    only: list[str] | None = None,
    known: Numerics | None = None,
) -> Examination:
    """`only` names the tensors to check, if not all. `known` is what another sample has shown of the reference."""
    comparison = replace(comparison, restored=uncorrected_biases(comparison))
    numerics = known or describe(comparison, settings.precision, map(peers.whole, peers.failing(comparison.sample, 7)))
    layers = check_layers(comparison, numerics, settings.thresholds, only)
    if reference.is_device and only is None:
        return _examine_device(numerics, layers, reference, settings, peers)
    explanation = _explained(layers, numerics, peers)
    if not explanation.culprits and reference.shipped is not reference and only is None:
        layers, explanation = fused_fault(layers, reference.shipped, settings) or (layers, explanation)
    return Examination(numerics, layers, explanation)


def _explained(layers: LayerChecks, numerics: Numerics, peers: Peers) -> Explanation:
    """Explain the faults, announcing a certain failure first.

    With hidden state none is certain yet, since rounding may have built up over the stream.
    """
    wrong = tuple(each for each in layers.culprits if each.check.has_grade(Grade.WRONG))
    if not wrong or peers.hidden_state:
        return explain(layers, numerics, peers)
    failure = f"tensor {wrong[0].tensor!r} differs from the reference"
    found = layers.comparison.work.search(failure, partial(explain, layers, numerics, peers))
    return found or Explanation(wrong, ())


def _examine_device(
    numerics: Numerics, outputs: LayerChecks, device: Backend, settings: Settings, peers: Peers
) -> Examination:
    around = explain(outputs, numerics, peers, looks_inside=False)
    if around.culprits and any(hint.kind in OUTSIDE_KINDS for hint in around.hints):
        return Examination(numerics, outputs, around)
    found = search_device(outputs.comparison, outputs.checks, device, settings)
    examination = _on_device(found, found.comparison, settings, peers)
    # A device may compute an inner tensor only for the dump, while the real result comes from fused layers.
    if found.smallest and found.culprit and not examination.explanation.has_cause:
        inner = set(found.smallest.graph.layer_outputs) - {found.culprit.check.name}
        if not inner.isdisjoint(found.comparison.pairs):
            wider = _on_device(
                replace(found, culprit=None, hint=None), found.comparison.without(inner), settings, peers
            )
            return wider if wider.explanation.has_cause else examination
    return examination


def _on_device(found: Located, comparison: Comparison, settings: Settings, peers: Peers) -> Examination:
    numerics = describe(comparison, settings.precision)
    layers = check_layers(comparison, numerics, settings.thresholds)
    if culprit := found.culprit:
        others = (each for each in layers.culprits if found.is_steady and set(each.span).isdisjoint(culprit.span))
        layers = replace(layers, culprits=(culprit, *others))
    explanation = _explained(layers, numerics, peers)
    if found.hint and explanation.culprits and (found.hint.kind.is_cause or not explanation.has_cause):
        hint = replace(found.hint, tensor=explanation.culprits[0].tensor)
        explanation = replace(explanation, hints=(hint, *explanation.hints))
    return Examination(numerics, layers, explanation, found.smallest, found.warning)


def examine_crash(alone: Comparison, device: Backend, crash: Crash, settings: Settings) -> Examination:
    found = crashing_layer(alone, device, crash)
    assert found.culprit
    layers = LayerChecks(alone, (found.culprit.check,), (found.culprit,))
    return Examination(describe(alone, settings.precision), layers, Explanation(layers.culprits, ()), found.smallest)
