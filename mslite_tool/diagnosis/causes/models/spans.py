"""The difference between our span and another model's: its ops, attributes and constants."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher

import numpy as np

from mslite_tool.diagnosis.causes.experiment import Experiment
from mslite_tool.diagnosis.causes.hints import Finding, Hint, HintKind, Hypothesis
from mslite_tool.diagnosis.causes.layer.changes import (
    Change,
    Edited,
    Site,
    both,
    computing_sites,
    hypothesis,
    passing,
    with_attrs,
    with_integers,
    with_reals,
)
from mslite_tool.diagnosis.causes.layer.differences import difference
from mslite_tool.diagnosis.comparison import computing
from mslite_tool.diagnosis.metrics import measure
from mslite_tool.diagnosis.rounding import Grade, Numerics
from mslite_tool.graph import Array, Node, is_float
from mslite_tool.graph.rewrite import Draft, renamed
from mslite_tool.ops import Trait, has
from mslite_tool.planner.infer import infer_graph
from mslite_tool.text import some

_OF_LAYOUT = ("channels_last", "axis", "axes")  # Formats express the same computation with different values of these.
_MOVING_AXES = ("transpose", "reshape", "flatten", "squeeze", "unsqueeze")
_MOST_SHOWN = 6


def as_the_other_model(experiment: Experiment) -> Iterator[Hypothesis]:
    """Each difference alone, and then all together."""
    found = list(_differences(experiment))
    yield from (hypothesis([each]) for each in found)
    by_node: dict[Node, Edited] = {}
    for site, change in found:
        by_node[site.node] = site, both(by_node[site.node][1], change) if site.node in by_node else change
    if 1 < len(found) <= _MOST_SHOWN or len({change.text for _, change in found}) == 1 < len(found):
        joint = hypothesis(list(by_node.values()))
        if len({change.text for _, change in by_node.values()}) > 1:
            claim = ", and ".join(f"{site.layer.label} with {change.text}" for site, change in by_node.values())
            joint = replace(joint, claims=((joint.claims[0][0], claim),), change="")
        yield joint


def with_their_attributes(experiment: Experiment) -> Iterator[Hypothesis]:
    """Where both models have the same layers, a difference that can be read in the files goes before any guess."""
    theirs = experiment.comparison.their_span(experiment.tensor)
    spans = experiment.culprit.span, [x for x in theirs.layers if theirs.varies(x)]
    ours, others = ([layer.type for layer in span] for span in spans)
    if (
        experiment.own_inputs
        and ours == others
        and experiment.culprit.check.has_grade(Grade.WRONG)
        and not experiment.numerics.is_twin
    ):
        differences = (each for each in _differences(experiment) if each[1].kind is HintKind.ATTRIBUTE)
        yield from (hypothesis([each]) for each in differences)


def with_their_weights(experiment: Experiment) -> Iterator[Hypothesis]:
    """For a module's weights, and for those that were found through a change of layout or through folding."""
    partners = experiment.comparison.constants.partners.items()
    differing = {own.name: (own, x) for own, x in partners if x and (x.is_folded or not x.is_rounded)}
    for site in computing_sites(experiment):
        for index, name in ((index, name) for index, name in enumerate(site.node.inputs) if name in differing):
            own, partner = differing[name]
            yield hypothesis([(site, _taking(site, index, own.rounded, partner.original))])


def other_layers(experiment: Experiment) -> Finding | None:
    """List the layer types in which the spans differ, for when no single difference explains the error."""
    theirs = experiment.comparison.their_span(experiment.tensor)
    spans = experiment.culprit.span, [x for x in theirs.layers if theirs.varies(x)]
    a, b = ([layer.type for layer in computing(span)] for span in spans)
    if not b or a == b or experiment.numerics.is_twin or theirs.format is not experiment.comparison.graph.format:
        return None
    blocks = [each[1:] for each in SequenceMatcher(None, a, b, autojunk=False).get_opcodes() if each[0] != "equal"]
    ours = [name for start, end, _, _ in blocks for name in a[start:end]]
    others = [name for _, _, start, end in blocks for name in b[start:end]]
    has, own = some(others, _MOST_SHOWN), some(ours, _MOST_SHOWN)
    text = f"Here the reference has {has}, where the model has {own}."
    text = text if ours and others else f"Here only the {'model' if ours else 'reference'} has {own if ours else has}."
    return Finding((Hint(HintKind.PATTERN, text),))


def _differences(experiment: Experiment) -> Iterator[Edited]:
    """The changes that turn our span into theirs, from a diff of the two sequences of ops."""
    span = experiment.comparison.their_span(experiment.tensor)
    known, is_alike = infer_graph(span, {}), span.format is experiment.comparison.graph.format
    nodes = ((x, node) for x in span.layers for node in x.nodes if node.outputs and node.outputs[0] not in known)
    others = [Site(layer, node, known, span) for layer, node in nodes]
    ours, theirs = ([x for x in sites if _counts(x.node, is_alike)] for sites in (computing_sites(experiment), others))
    matcher = SequenceMatcher(None, [x.node.op for x in ours], [x.node.op for x in theirs], autojunk=False)
    for tag, start, end, their_start, their_end in matcher.get_opcodes() if ours and theirs else ():
        own, other = ours[start:end], theirs[their_start:their_end]
        if tag == "equal":
            for site, partner in zip(own, other, strict=True):
                yield from ((site, change) for change in _settings(site, partner, is_alike, experiment.numerics))
        elif not other:
            yield from ((site, _skipped(site)) for site in own if site.node.inputs)
        elif not own:
            yield (ours[start - 1], _after(other)) if start else (ours[0], _before(other))
        elif len(own) == 1:
            yield own[0], _instead(other)


def _counts(node: Node, is_alike: bool) -> bool:
    """Whether the node takes part in the diff. Quantisers differ between twins, and transposes between formats."""
    is_plumbing = has(node, Trait.CONVERTS) or node.op == "identity" or (not is_alike and node.op in _MOVING_AXES)
    return not (is_plumbing or node.bodies)


def _settings(site: Site, partner: Site, is_alike: bool, numerics: Numerics) -> Iterator[Change]:
    for key, value in partner.node.attrs.items():
        is_plain = isinstance(value, float | int | str | tuple) and (is_alike or key not in _OF_LAYOUT)
        if is_plain and value != site.node.attrs[key]:
            yield with_attrs(site.node, **{key: value})
    for index in range(len(site.node.inputs)):
        a, b = site.constant(index), partner.constant(index)
        if a is None or b is None or np.array_equal(a, b):
            continue
        if not site.is_real(index):
            yield from [with_integers(site, index, b)] * (is_alike and b.size <= 2 * _MOST_SHOWN)
        elif a.shape == b.shape and is_float(a.dtype) and is_float(b.dtype) and not numerics.is_twin:
            yield from [_taking(site, index, a, b)] if measure(a, b).relative_l2 > numerics.precision.unit else ()


def _taking(site: Site, index: int, ours: Array, theirs: Array) -> Change:
    name, account = site.node.inputs[index], difference(ours, theirs).text
    if ours.size == 1:
        return with_reals(HintKind.ATTRIBUTE, f"the constant {account}", name, theirs)
    what = site.term(index) if site.op.roles else "weights"
    text = f"the reference's {what} in place of its own: they are ours {account}"
    return with_reals(HintKind.WEIGHTS, text, name, theirs)


def _skipped(site: Site) -> Change:
    source = next((at for at in range(len(site.node.inputs)) if site.constant(at) is None), 0)
    return Change(HintKind.ATTRIBUTE, "its step left out, as the reference has none", passing(source))


def _instead(theirs: Sequence[Site]) -> Change:
    def rule(node: Node, draft: Draft) -> list[Node]:
        return _copied(theirs, _activations(node, draft), node.outputs[0], draft)

    return Change(HintKind.ATTRIBUTE, f"the reference's {_listed(theirs)} in its place", rule)


def _after(theirs: Sequence[Site]) -> Change:
    def rule(node: Node, draft: Draft) -> list[Node]:
        result, own = node.outputs[0], draft.like(node.outputs[0])
        return [*renamed([node], {result: own}), *_copied(theirs, [own], result, draft)]

    return Change(HintKind.MISSING_STEP, f"the reference's {_listed(theirs)} after it, which the model lacks", rule)


def _before(theirs: Sequence[Site]) -> Change:
    def rule(node: Node, draft: Draft) -> list[Node]:
        sources = _activations(node, draft)
        own = draft.like(sources[0])
        return [*_copied(theirs, sources, own, draft), *renamed([node], {sources[0]: own})]

    return Change(HintKind.MISSING_STEP, f"the reference's {_listed(theirs)} before it, which the model lacks", rule)


def _activations(node: Node, draft: Draft) -> list[str]:
    return [name for name in node.inputs if name and draft.tensors[name].data is None] or list(node.inputs)


def _copied(theirs: Sequence[Site], sources: Sequence[str], result: str, draft: Draft) -> list[Node]:
    """Their nodes with their own constants, reading our `sources` in the order in which they read theirs."""
    names, unread = dict[str, str](), iter(sources)
    for site in theirs:
        for name in (name for name in site.node.inputs if name and name not in names):
            constant = site.operands.get(name)
            names[name] = draft.constant(constant.value, constant.quant) if constant else next(unread, sources[0])
        names |= {name: draft.like(result, shape=None) for name in site.node.outputs}
    return renamed([site.node for site in theirs], names | {theirs[-1].node.outputs[0]: result})


def _listed(sites: Sequence[Site]) -> str:
    layers = list(dict.fromkeys(site.layer for site in sites))
    return " and ".join(f"{layer.type} {layer.name!r}" for layer in layers[:3]) + " and more" * bool(layers[3:])
