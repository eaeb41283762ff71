"""A change to one layer, and the pieces that changes are built from."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mslite_tool.diagnosis.causes.experiment import Experiment
from mslite_tool.diagnosis.causes.hints import HintKind, Hypothesis
from mslite_tool.diagnosis.experiments.engine import Edit
from mslite_tool.errors import BAD_DATA, Error
from mslite_tool.graph import Array, Graph, Layer, Node, Shape, is_float
from mslite_tool.graph.rewrite import Draft, NodeRule, renamed
from mslite_tool.ops import OPS, Op, Operand, Role, ValueUnknown, infer, make_node
from mslite_tool.text import show, some

Step = tuple[str, Array | None, dict[str, Any]]  # an op, a constant for its second input, and its attributes


@dataclass(frozen=True)
class Change:
    kind: HintKind
    text: str  # ends the sentence "The reference matches the layer with ..."
    rule: NodeRule
    general: str = ""  # The text without the numbers that differ from layer to layer.

    @property
    def gist(self) -> str:
        return self.general or self.text


@dataclass(frozen=True, eq=False)
class Site:
    """A node of the span, with the types of its tensors and the values of its constants."""

    layer: Layer
    node: Node
    operands: Mapping[str, Operand]
    graph: Graph

    @property
    def op(self) -> Op:
        return OPS[self.node.op]

    def input(self, index: int) -> Operand | None:
        return self.operands.get(self.node.inputs[index]) if index < len(self.node.inputs) else None

    def constant(self, index: int) -> Array | None:
        operand = self.input(index)
        return operand.data if operand else None

    def is_real(self, index: int) -> bool:
        operand = self.input(index)
        return bool(operand and (operand.quant or is_float(operand.dtype)))

    def term(self, index: int) -> str:
        """What users call that input of the op."""
        role, name = self.op.role(index), self.op.input(index).name
        return role.name.lower() if role in (Role.WEIGHTS, Role.BIAS) else self.op.terms.get(name, name)

    @property
    def is_typed(self) -> bool:
        return all(name in self.operands for name in (*self.node.inputs, *self.node.outputs) if name)

    @property
    def shapes(self) -> list[Shape]:
        return [self.operands[name].shape for name in self.node.outputs if name]

    def shapes_after(self, change: Change) -> list[Shape] | None:
        """The shapes of the node's results after the change; None if a shape rule rejects it."""
        node, known = self.node, ChainMap[str, Operand]({}, self.operands)  # type: ignore[arg-type]
        draft = Draft({name: self.graph.tensors[name] for name in (*node.inputs, *node.outputs) if name})
        try:
            for each in change.rule(node, draft):
                new = (draft.tensors[name] for name in each.inputs if name and name not in known)
                known.update({x.name: Operand.holding(x.data, x.quant) for x in new if x.data is not None})
                types = infer(each, [known[name] if name else None for name in each.inputs], draft.tensors)
                known.update(zip(each.outputs, (Operand(x.dtype, x.shape, x.quant) for x in types or ()), strict=True))
        except (Error, ValueUnknown, AttributeError, *BAD_DATA):  # a rule may not expect an input to be left out
            return None
        return [known[name].shape for name in node.outputs if name]


Edited = tuple[Site, Change]


def sites_of(experiment: Experiment) -> list[Site]:
    """Each node of the span, including those that only prepare constants."""
    nodes = (
        (x, node)
        for x in experiment.culprit.span
        for node in experiment.nodes_of(x)
        if node.outputs and not node.bodies
    )
    return [Site(layer, node, experiment.survey.operands, experiment.source.graph) for layer, node in nodes]


def computing_sites(experiment: Experiment) -> list[Site]:
    """The nodes of the span that compute from activations."""
    return [x for x in sites_of(experiment) if (y := x.operands.get(x.node.outputs[0])) is None or y.data is None]


def hypothesis(group: Sequence[Edited], fitted: int = 0) -> Hypothesis:
    """The hypothesis that one mistake was made at all of these sites."""
    (_, first), rules = group[0], {site.node: change.rule for site, change in group}
    layer, *others = layers = tuple(dict.fromkeys(site.layer for site, _ in group))
    where = f"all {len(layers):,} {layer.type} layers like {layer.name!r}" if others else layer.label
    where = f"layers {some((each.name for each in layers), 3)}" if any(x.type != layer.type for x in others) else where
    text = first.text if all(change.text == first.text for _, change in group) else first.gist
    edit = Edit(frozenset(rules), (lambda node, draft: rules[node](node, draft)) if group[1:] else first.rule)
    results = (site.operands.get(site.node.outputs[0]) for site, _ in group)
    reach = sum(each.size for each in results if each) if fitted else None
    return Hypothesis(
        ((first.kind, f"{where} with {text}"),), edit, layers, first.gist, text, fitted=fitted, reach=reach
    )


def with_attrs(node: Node, **changes: Any) -> Change:
    changes, terms = {key: value for key, value in changes.items() if value != node.attrs[key]}, OPS[node.op].terms
    # An empty tuple stands for ones.
    old = {
        key: (1,) * len(new) if node.attrs[key] == () and key != "pads" else node.attrs[key]
        for key, new in changes.items()
    }
    texts = (f"{terms.get(key, key)} {show(new)} instead of {show(old[key])}" for key, new in changes.items())
    return Change(HintKind.ATTRIBUTE, " and ".join(texts), lambda x, _: [replace(x, attrs={**x.attrs, **changes})])


def with_constant(kind: HintKind, text: str, name: str, change: Callable[[Array], Array], site: Site) -> Change:
    """`change` is made to the stored values."""

    def rule(node: Node, draft: Draft) -> list[Node]:
        old = site.operands[name]
        return renamed([node], {name: draft.constant(np.asarray(change(old.value), old.dtype, order="C"), old.quant)})

    return Change(kind, text, rule)


def with_integers(site: Site, index: int, values: Array) -> Change:
    """A change to the integer constant that gives the op's axes, sizes or bounds."""
    old = site.operands[site.node.inputs[index]].value
    text = f"{site.term(index)} {show(values.tolist())} instead of {show(old.tolist())}"
    return Change(HintKind.ATTRIBUTE, text, lambda node, draft: [with_input(node, index, draft.constant(values))])


def with_reals(kind: HintKind, text: str, name: str, values: Array) -> Change:
    """A change that replaces a constant by these real values."""

    def rule(node: Node, draft: Draft) -> list[Node]:
        old = draft.tensors[name]
        # An integer op needs its bias quantised.
        if old.quant and not old.quant.block and draft.tensors[node.inputs[0]].quant:
            return renamed([node], {name: draft.constant(old.quant.encode(values, np.dtype(np.int32)), old.quant)})
        dtype = old.dtype if old.dtype is not None and is_float(old.dtype) else np.float32
        return renamed([node], {name: draft.constant(values.astype(dtype))})

    return Change(kind, text, rule)


def both(first: Change, second: Change) -> Change:
    """Both changes, one after the other. `first` must yield a single node."""

    def rule(node: Node, draft: Draft) -> Sequence[Node]:
        return second.rule(first.rule(node, draft)[0], draft)

    return Change(first.kind, f"{first.text}, and {second.text}", rule, first.gist)


def with_input(node: Node, index: int, name: str) -> Node:
    return replace(node, inputs=(*node.inputs[:index], name, *node.inputs[index + 1 :]))


def passing(index: int) -> NodeRule:
    return lambda node, _: [Node("convert", (node.inputs[index],), node.outputs)]


def chain(source: str, result: str, draft: Draft, *steps: Step) -> list[Node]:
    """A chain of nodes from `source` to `result`. Each takes the previous result, and perhaps a constant."""
    nodes = []
    for index, (op, data, attrs) in enumerate(steps, 1):
        name = result if index == len(steps) else draft.like(source, shape=None)
        nodes.append(make_node(op, [source] if data is None else [source, draft.constant(data)], name, **attrs))
        source = name
    return nodes


def before(index: int, *steps: Step) -> NodeRule:
    """A rule that passes input `index` through the steps before the node reads it."""

    def rule(node: Node, draft: Draft) -> list[Node]:
        changed = draft.like(node.inputs[index], shape=None)
        return [*chain(node.inputs[index], changed, draft, *steps), with_input(node, index, changed)]

    return rule


def after(*steps: Step) -> NodeRule:
    """A rule that passes the node's first result through the steps."""

    def rule(node: Node, draft: Draft) -> list[Node]:
        own = draft.like(node.outputs[0], shape=None)
        return [replace(node, outputs=(own, *node.outputs[1:])), *chain(own, node.outputs[0], draft, *steps)]

    return rule
