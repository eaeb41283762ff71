"""Find the cause of a fault: the solvers propose hypotheses, `search` orders them, and `contest` picks the winner."""

from __future__ import annotations

from dataclasses import replace

from mslite_tool.backends import Kind
from mslite_tool.diagnosis.causes.buffers.boxes import box_format
from mslite_tool.diagnosis.causes.buffers.outputs import misplaced, remarks
from mslite_tool.diagnosis.causes.explanation import Explanation
from mslite_tool.diagnosis.causes.hints import INPUT_KINDS, OUTPUT_KINDS, Finding, Hint, HintKind
from mslite_tool.diagnosis.causes.models.in_code import in_code
from mslite_tool.diagnosis.causes.next_step import dump_these
from mslite_tool.diagnosis.causes.peers import Peers
from mslite_tool.diagnosis.causes.samples.partings import parting
from mslite_tool.diagnosis.causes.samples.state import reset_advice
from mslite_tool.diagnosis.causes.search import Search
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.experiments.engine import Edit
from mslite_tool.diagnosis.layers import Culprit, LayerChecks
from mslite_tool.diagnosis.rounding import Grade, Numerics

__all__ = [
    "INPUT_KINDS",
    "OUTPUT_KINDS",
    "Edit",
    "Explanation",
    "Hint",
    "HintKind",
    "Peers",
    "dump_these",
    "explain",
    "reset_advice",
]


def explain(layers: LayerChecks, numerics: Numerics, peers: Peers, looks_inside: bool = True) -> Explanation:
    """Explain each faulty tensor. Without `looks_inside`, only the code around the model is suspected."""
    if order := misplaced(layers):
        return Explanation(layers.culprits, (order, *remarks(layers, {})))
    if layers.culprits and (boxes := box_format(layers)):
        return Explanation((_placed(layers.culprits[0], Finding((boxes,))),), (boxes,))
    search = Search(layers, numerics, peers, looks_inside)
    found = list(search.explain_all()) or list(search.hidden_faults())
    culprits: dict[str, Culprit] = {}
    hints: list[Hint] = []
    for (culprit, finding), *same in _by_mistake(found):
        tensor = _placed(culprit, finding).tensor
        if tensor not in culprits:  # Otherwise another reader of that tensor has already shown the fault.
            own = _for_all([finding, *(each for _, each in same)]) if same else finding.hints
            hints += (replace(hint, tensor=tensor) for hint in own)
        for each, cause in (pair for pair in [(culprit, finding), *same] if pair[0].check.has_grade(Grade.WRONG)):
            placed = _placed(replace(each, is_reordered=_is_reordered(layers.comparison, each, cause)), cause)
            culprits.setdefault(placed.tensor, placed)
    if first := next(iter(culprits.values()), None):
        needs_more = not any(each.kind.is_cause and each.kind is not HintKind.FROZEN for each in hints)
        if common := parting(layers.comparison, first.check, peers, needs_more):
            hints.insert(0, replace(common, tensor=first.tensor))
    moved = {each.check.name: each.tensor for each in culprits.values()}
    births = {finding.tensor: None for _, finding in found if finding.tensor}
    hints += (replace(each, tensor=moved.get(each.tensor or "", each.tensor)) for each in remarks(layers, births))
    repeats = len(found) - len(_by_mistake(found))
    distinct = tuple({(each.kind, each.text): each for each in hints}.values())
    return in_code(Explanation(tuple(culprits.values()), distinct, repeats), layers.comparison)


def _is_reordered(comparison: Comparison, culprit: Culprit, finding: Finding) -> bool:
    is_stored_output = comparison.dump.kind is Kind.STORED and culprit.tensor in comparison.graph.outputs
    return is_stored_output and not finding.layers and any(x.kind is HintKind.ELEMENT_ORDER for x in finding.hints)


def _placed(culprit: Culprit, finding: Finding) -> Culprit:
    culprit = replace(culprit, source=finding.source, module=finding.module)
    if culprit.is_reordered or any(hint.kind in OUTPUT_KINDS for hint in finding.hints):
        return replace(culprit, span=culprit.span[-1:], is_located=True)
    if len(finding.layers) > 1 or finding.is_between:
        span = (
            finding.layers
            if finding.is_between
            else tuple(x for x in culprit.span if x in finding.layers) or culprit.span
        )
        return replace(culprit, layer=span[-1], span=span, is_located=False)
    if finding.layers:
        [layer], tensor = finding.layers, finding.tensor or culprit.tensor
        span = culprit.span if layer in culprit.span else (layer, *culprit.span)
        return replace(culprit, layer=layer, tensor=tensor, span=span, is_located=True)
    return culprit


def _by_mistake(found: list[tuple[Culprit, Finding]]) -> list[list[tuple[Culprit, Finding]]]:
    """One bug in many layers of a type is reported once."""
    groups: dict[object, list[tuple[Culprit, Finding]]] = {}
    for index, (culprit, finding) in enumerate(found):
        cause = finding.cause
        key = (cause.layers[0].type, cause.change) if cause and cause.change and cause.layers else index
        groups.setdefault(key, []).append((culprit, finding))
    return list(groups.values())


def _for_all(findings: list[Finding]) -> tuple[Hint, ...]:
    first, *_ = causes = [each.cause for each in findings if each.cause]
    rules = {node: each.edit.rule for each in causes for node in each.edit.nodes if each.edit.rule}
    layer, edit = first.layers[0], Edit(frozenset(rules), lambda node, draft: rules[node](node, draft))
    count, texts = len({x for each in causes for x in each.layers}), {each.particulars for each in causes}
    text = f"The reference matches {count:,} {layer.type} layers, from {layer.name!r} on, with "
    text += f"{texts.pop() if len(texts) == 1 else first.change}."
    return (replace(findings[0].hints[0], text=text, edit=findings[0].hints[0].edit and edit),)
