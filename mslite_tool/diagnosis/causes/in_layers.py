"""Does the reference compute one of the layers with another attribute, activation or weights?"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from mslite_tool.diagnosis.causes.activations import added_activations, lost_activations
from mslite_tool.diagnosis.causes.changes import Change, Operands, with_attrs, with_input
from mslite_tool.diagnosis.causes.dials import Dial, DialKind, dials, is_only_a_bound, scalars, solve
from mslite_tool.diagnosis.causes.hints import HintKind, Hypothesis
from mslite_tool.diagnosis.causes.lab import Lab
from mslite_tool.diagnosis.causes.mistakes import mistakes
from mslite_tool.diagnosis.comparison import computing
from mslite_tool.diagnosis.experiments.engine import Edit
from mslite_tool.graph import Array, Layer, Node, is_float
from mslite_tool.graph.rewrite import Draft, NodeRule
from mslite_tool.ops import OPS, Role

_LIKELY = 3  # changes of each node, tried before any number is solved for
_LAYOUT_ATTRIBUTES = ("channels_last", "axis", "axes")

_Site = tuple[Layer, Node]
_Group = Sequence[_Site]


def in_layers(lab: Lab) -> Iterator[Hypothesis]:
    """The likeliest first. A converter's mistake is in every layer of its kind, so those are changed together too."""
    operands, sites = lab.survey.operands, _sites(lab)
    kinds: dict[object, list[_Site]] = {}
    for layer, node in sites:
        kinds.setdefault((node.op, repr(node.attrs), repr(scalars(node, operands))), []).append((layer, node))
    together, singly = [group for group in kinds.values() if len(group) > 1], [[site] for site in sites]
    theirs = [node for layer in lab.comparison.their_span(lab.tensor).layers for node in layer.nodes]
    for group in (*together, *singly):
        node = group[0][1]
        others = {repr(other.attrs): other for other in theirs if other.op == node.op}
        yield from (hypothesis(group, change) for other in others.values() for change in _borrowed(node, other))
    rounds = _rounds([*together, *singly], operands)
    yield from itertools.chain(*rounds[:1])
    lost = lost_activations(lab.comparison.graph, lab.culprit.span[:-1])
    yield from (hypothesis([(layer, lab.nodes_of(layer)[-1])], change) for layer, change in lost)
    yield from itertools.chain(*rounds[1:_LIKELY])
    last = [(layer, lab.nodes_of(layer)[-1]) for layer in computing(lab.culprit.span)[-1:] if layer.nodes]
    yield from (hypothesis([site], change) for site in last for change in added_activations())
    turnable = [(group, dial) for group in (*together, *singly) for dial in dials(group[0][1], operands)]
    for group, dial in sorted(turnable, key=lambda each: each[1].kind) if lab.can_fit else ():
        if (dial.kind is not DialKind.WEIGHTS or len(group) == 1) and (solved := _solved(lab, group, dial)):
            yield solved
    yield from itertools.chain(*rounds[_LIKELY:])


def with_their_weights(lab: Lab) -> Iterator[Hypothesis]:
    """For weights that differ from the reference's in no way that has a name."""
    partners = {
        each.name: x for each, x in lab.comparison.constants.partners.items() if x and (x.is_folded or not x.is_rounded)
    }
    for layer, node in _sites(lab):
        for index, name in ((index, name) for index, name in enumerate(node.inputs) if name in partners):
            what = "bias" if OPS[node.op].role(index) is Role.BIAS else "weights"
            rule = _taking(index, partners[name].original)
            yield hypothesis(
                [(layer, node)], Change(HintKind.WEIGHTS, f"the reference's {what} in place of its own", rule)
            )


def hypothesis(group: _Group, change: Change, fitted: int = 0) -> Hypothesis:
    layer, count = group[0][0], len({each for each, _ in group})  # a fused layer has several nodes of a kind
    where = layer.label if count == 1 else f"all {count} {layer.type} layers like {layer.name!r}"
    edit = Edit(frozenset(node for _, node in group), change.rule)
    claims = ((change.kind, f"{where} with {change.text}"),)
    return Hypothesis(claims, edit, tuple(x for x, _ in group), change.text, fitted=fitted)


def _sites(lab: Lab) -> list[_Site]:
    """The nodes that compute from activations."""
    operands = lab.survey.operands
    nodes = (
        (layer, node) for layer in lab.culprit.span for node in lab.nodes_of(layer) if node.outputs and not node.bodies
    )
    return [(layer, node) for layer, node in nodes if (y := operands.get(node.outputs[0])) is None or y.data is None]


def _rounds(groups: list[list[_Site]], operands: Operands) -> list[list[Hypothesis]]:
    """The groups take turns, so that the budget reaches the likeliest changes of them all. Weights change singly."""
    queues = [
        [
            hypothesis(group, each)
            for each in mistakes(group[0][1], operands)
            if each.kind is HintKind.ATTRIBUTE or len(group) == 1
        ]
        for group in groups
    ]
    return [list(filter(None, each)) for each in itertools.zip_longest(*queues)]


def _solved(lab: Lab, group: _Group, dial: Dial) -> Hypothesis | None:
    def edit(value: float) -> Edit:
        return hypothesis(group, dial.set_to(value)).edit

    if (value := solve(lab, dial.value, edit)) is None or value == dial.value:
        return None
    change = dial.set_to(value)
    if is_only_a_bound(lab, dial.value, value, edit):
        way = "further from" if abs(value) > abs(dial.value) else "nearer to"
        change = replace(change, text=f"{change.text}, or any value {way} zero")
    return hypothesis(group, change, fitted=1)


def _borrowed(node: Node, other: Node) -> Iterator[Change]:
    """The attributes that `other`, the same op in another model, has; its axes may be in another order."""
    differing = {
        key: value
        for key, value in other.attrs.items()
        if key not in _LAYOUT_ATTRIBUTES and isinstance(value, float | int | str | tuple) and value != node.attrs[key]
    }
    yield from (with_attrs(node, **{key: value}) for key, value in differing.items())
    if len(differing) > 1:
        yield with_attrs(node, **differing)


def _taking(index: int, values: Array) -> NodeRule:
    def rule(node: Node, draft: Draft) -> list[Node]:
        old = draft.tensors[node.inputs[index]]
        if old.quant and not old.quant.block and draft.tensors[node.inputs[0]].quant:  # a bias counts in their steps
            return [with_input(node, index, draft.constant(old.quant.encode(values, np.dtype(np.int32)), old.quant))]
        is_real = old.dtype is not None and is_float(old.dtype)
        return [with_input(node, index, draft.constant(values.astype(old.dtype) if is_real else values))]

    return rule
