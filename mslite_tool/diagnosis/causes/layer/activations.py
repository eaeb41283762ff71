"""Activations that converters swap, drop or add."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from mslite_tool.diagnosis.causes.hints import HintKind
from mslite_tool.diagnosis.causes.layer.changes import Change, after
from mslite_tool.diagnosis.metrics import measure
from mslite_tool.diagnosis.rounding import FP16
from mslite_tool.graph import Array, Graph, Layer, Node
from mslite_tool.ops import OPS, Trait, has, make_node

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


@cache
def _forms() -> dict[str, _Form]:
    listed = {op for op, _ in _USUAL.values()}
    others = (op for op in OPS.values() if Trait.ACTIVATION in op.traits and op.name not in listed)
    return _USUAL | {op.name.replace("_", " "): (op.name, {}) for op in others if set(op.numbers) <= set(op.defaults)}


def other_activations(node: Node) -> Iterator[Change]:
    def swap(name: str, op: str, attrs: dict[str, Any]) -> Change:
        text = f"{own} left out" if name == _NONE else f"{name} instead of {own}"
        return Change(HintKind.ATTRIBUTE, text, lambda x, _: [make_node(op, x.inputs[:1], x.outputs[0], **attrs)])

    own = _name(node)
    return (swap(name, *form) for name, form in _forms().items() if name != own)


def added_activations() -> Iterator[Change]:
    return (_added(name) for name in _forms() if name != _NONE)


def lost_activations(graph: Graph, span: Sequence[Layer]) -> Iterator[tuple[Layer, Change]]:
    """The model's most common activation, added after each layer that feeds a sum or product without one."""
    names = Counter(_name(node) for layer in graph.layers for node in layer.nodes if has(node, Trait.ACTIVATION))
    usual = next((name for name, _ in names.most_common() if name in _forms()), "ReLU")
    for layer in (layer for layer in span if layer.nodes and len(layer.outputs) == 1):
        last, readers = layer.nodes[-1], graph.consumers.get(layer.outputs[0], ())
        is_bare = not (has(last, Trait.ACTIVATION) or OPS[last.op].raw or last.op in ("pool", "convert", "softmax"))
        if is_bare and any(has(node, Trait.SUMS | Trait.MULTIPLIES) for each in readers for node in each.nodes):
            yield layer, _added(usual)


def activation_between(before: Array, after: Array) -> str | None:
    """The name of the activation that turns `before` into `after`, to float16 precision; None if there is none."""
    x = before.astype(np.float32)
    forms = ((name, op, attrs) for name, (op, attrs) in _forms().items() if name != _NONE)
    errors = {
        name: measure(OPS[op].reference(x, **OPS[op].defaults | attrs), after).relative_l2 for name, op, attrs in forms
    }
    best = min(errors, key=errors.__getitem__)
    return best if errors[best] < 2 * FP16.unit else None


def _name(node: Node) -> str:
    same = [name for name, (op, attrs) in _forms().items() if (op, OPS[op].defaults | attrs) == (node.op, node.attrs)]
    numbers = ", ".join(f"{node.attrs[key]:.4g}" for key in OPS[node.op].numbers)
    kind = node.op.replace("_", " ").replace("relu", "ReLU")
    return same[0] if same else f"{kind} ({numbers})" if numbers else kind


def _added(name: str) -> Change:
    op, attrs = _forms()[name]
    return Change(HintKind.ATTRIBUTE, f"{name} added after it", after((op, None, attrs)))
