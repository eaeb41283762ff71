"""Activations that converters swap, drop or add."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from mslite_tool.diagnosis.explain.changes import Change
from mslite_tool.diagnosis.explain.hints import HintKind
from mslite_tool.graph import Node
from mslite_tool.graph.rewrite import Draft
from mslite_tool.ops import OPS, Trait, make_node

_Form = tuple[str, dict[str, Any]]
_NONE = "no activation"
# The usual names and settings. Any other op that is an activation takes part with its defaults.
_USUAL: dict[str, _Form] = {
    _NONE: ("convert", {}),
    "ReLU": ("clip", {"low": 0.0}),
    "ReLU6": ("clip", {"low": 0.0, "high": 6.0}),
    "ReLU1": ("clip", {"low": -1.0, "high": 1.0}),
    **{f"leaky ReLU ({alpha})": ("leaky_relu", {"alpha": alpha}) for alpha in (0.01, 0.1, 0.2)},
    "SiLU": ("silu", {}),
    "GELU": ("gelu", {}),
    "GELU (tanh form)": ("gelu", {"approximate": True}),
    "ELU": ("elu", {}),
}


def _forms() -> dict[str, _Form]:
    listed = {op for op, _ in _USUAL.values()}
    others = (op for op in OPS.values() if Trait.ACTIVATION in op.traits and op.name not in listed)
    return _USUAL | {op.name.replace("_", " "): (op.name, {}) for op in others if set(op.numbers) <= set(op.defaults)}


def other_activations(node: Node) -> Iterator[Change]:
    def swap(name: str, op: str, attrs: dict[str, Any]) -> Change:
        text = f"{name} instead of {own}"
        return Change(HintKind.ATTRIBUTE, text, lambda x, _: [make_node(op, x.inputs[:1], x.outputs[0], **attrs)])

    same = [name for name, (op, attrs) in _forms().items() if (op, OPS[op].defaults | attrs) == (node.op, node.attrs)]
    numbers = ", ".join(f"{node.attrs[key]:.4g}" for key in OPS[node.op].numbers)
    kind = node.op.replace("_", " ").replace("relu", "ReLU")
    own = same[0] if same else f"{kind} ({numbers})" if numbers else kind
    return (swap(name, *form) for name, form in _forms().items() if name != own)


def added_activations() -> Iterator[Change]:
    def append(name: str, op: str, attrs: dict[str, Any]) -> Change:
        def rule(node: Node, draft: Draft) -> list[Node]:
            before = draft.like(node.outputs[0])
            return [
                replace(node, outputs=(before, *node.outputs[1:])),
                make_node(op, [before], node.outputs[0], **attrs),
            ]

        return Change(HintKind.ATTRIBUTE, f"{name} added after it", rule)

    return (append(name, *form) for name, form in _forms().items() if name != _NONE)
