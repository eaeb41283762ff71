"""A change to one node, and the pieces that changes are built from."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mslite_tool.diagnosis.causes.hints import HintKind
from mslite_tool.graph import Array, Node
from mslite_tool.graph.rewrite import Draft, NodeRule
from mslite_tool.ops import Operand, make_node

Operands = Mapping[str, Operand]
Step = tuple[str, Array | None, dict[str, Any]]  # an op, a constant for its second input, and its attributes


@dataclass(frozen=True)
class Change:
    kind: HintKind
    text: str  # ends the sentence "The reference matches the layer with ..."
    rule: NodeRule


def show(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    return f"[{', '.join(map(show, value))}]" if isinstance(value, tuple) else str(value)


def with_attrs(node: Node, **changes: object) -> Change:
    changes = {key: value for key, value in changes.items() if value != node.attrs[key]}
    text = " and ".join(f"{key} {show(value)} instead of {show(node.attrs[key])}" for key, value in changes.items())
    return Change(HintKind.ATTRIBUTE, text, lambda each, _: [replace(each, attrs={**each.attrs, **changes})])


def with_operand(kind: HintKind, text: str, index: int, change: Callable[[Array], Array], operands: Operands) -> Change:
    return Change(kind, text, lambda node, draft: [changed_operand(node, index, change, operands, draft)])


def changed_operand(node: Node, index: int, change: Callable[[Array], Array], operands: Operands, draft: Draft) -> Node:
    old = operands[node.inputs[index]]
    data = np.ascontiguousarray(change(old.value), old.dtype).reshape(old.shape)
    return with_input(node, index, draft.constant(data, old.quant))


def with_input(node: Node, index: int, name: str) -> Node:
    return replace(node, inputs=(*node.inputs[:index], name, *node.inputs[index + 1 :]))


def chain(source: str, result: str, draft: Draft, *steps: Step) -> list[Node]:
    """From `source` to `result`, ops that each take the result before, and perhaps a constant."""
    nodes = []
    for index, (op, data, attrs) in enumerate(steps, 1):
        name = result if index == len(steps) else draft.like(source, shape=None)
        nodes.append(make_node(op, [source] if data is None else [source, draft.constant(data)], name, **attrs))
        source = name
    return nodes


def constant_at(node: Node, index: int, operands: Operands) -> Array | None:
    operand = operands.get(node.inputs[index]) if index < len(node.inputs) else None
    return operand.data if operand else None
