"""The changes to a node that converters and runtimes are known to make by mistake."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from mslite_tool.diagnosis.causes.activations import other_activations
from mslite_tool.diagnosis.causes.changes import (
    Change,
    Operands,
    Step,
    chain,
    changed_operand,
    constant_at,
    show,
    with_attrs,
    with_input,
    with_operand,
)
from mslite_tool.diagnosis.causes.hints import HintKind
from mslite_tool.graph import Array, Node
from mslite_tool.graph.rewrite import Draft
from mslite_tool.ops import OPS, Role, Trait, has, make_node
from mslite_tool.ops.resize import Coordinates, Mode, Nearest
from mslite_tool.ops.window import sliding, split_image

# Ours, as ONNX's, are stacked as input, output, forget, cell. PyTorch and Keras have ifco, and TensorFlow icfo.
_GATES, _OTHER_GATES = "iofc", ("ifco", "icfo", "ifoc")

Mistakes = Callable[[Node, Operands], Iterator[Change]]
_BY_OP: dict[str, list[Mistakes]] = {}


def mistakes_in(*ops: str) -> Callable[[Mistakes], Mistakes]:
    """Register what goes wrong with these ops in particular. The function is called only if their inputs are known."""

    def register(function: Mistakes) -> Mistakes:
        for op in ops:
            _BY_OP.setdefault(op, []).append(function)
        return function

    return register


def mistakes(node: Node, operands: Operands) -> Iterator[Change]:
    """The likeliest first."""
    switches = (key for key in ("count_pads", "ceil_mode", "transpose_b", "blocks_first") if key in node.attrs)
    yield from (with_attrs(node, **{key: not node.attrs[key]}) for key in switches)
    if has(node, Trait.ACTIVATION):
        yield from other_activations(node)
    yield from _in_weights(node, operands)
    if all(name in operands for name in (*node.inputs, *node.outputs[:1]) if name):
        for function in _BY_OP.get(node.op, ()):
            yield from function(node, operands)


def _in_weights(node: Node, operands: Operands) -> Iterator[Change]:
    def change(text: str, role: Role, function: Callable[[Array], Array]) -> Change:
        return with_operand(HintKind.WEIGHTS, text, roles.index(role), function, operands)

    roles = OPS[node.op].roles
    if Role.BIAS in roles and (bias := constant_at(node, roles.index(Role.BIAS), operands)) is not None and bias.any():
        yield change("its bias left out", Role.BIAS, np.zeros_like)
    weights = constant_at(node, 1, operands) if has(node, Trait.MULTIPLIES) else None
    if weights is not None and weights.ndim > 1 and min(weights.shape[-2:]) > 1:
        yield change(f"its {'weights' if weights.ndim == 2 else 'kernel'} transposed", Role.WEIGHTS, lambda w: w.mT)
    if weights is not None and weights.ndim > 2 and math.prod(weights.shape[2:]) > 1:
        yield change("its kernel flipped", Role.WEIGHTS, lambda w: np.flip(w, tuple(range(2, w.ndim))))


@mistakes_in("conv", "pool")
def _paddings(node: Node, operands: Operands) -> Iterator[Change]:
    image = split_image(operands[node.inputs[0]].shape, node.attrs["channels_last"])[1]
    kernel = operands[node.inputs[1]].shape[2:] if node.op == "conv" else node.attrs["kernel"] or image
    geometry = {key: value for key, value in node.attrs.items() if key != "kernel"}
    window = sliding(image, kernel, **geometry)
    totals = [before + after for before, after in window.pads]
    options: list[Any] = ["same", "same_lower", tuple((0, n) for n in totals), tuple((n, 0) for n in totals)]
    options.append(tuple(((k - 1) * d // 2,) * 2 for k, d in zip(kernel, window.dilations, strict=True)))
    seen = {tuple(before for before, _ in window.pads)}
    for option in options:
        other = sliding(image, kernel, **geometry | {"pads": option})
        if other.result == window.result and (befores := tuple(before for before, _ in other.pads)) not in seen:
            seen.add(befores)
            text = f"padding {show(other.pads)} instead of {show(window.pads)} (before and after, by axis)"
            yield replace(with_attrs(node, pads=option), text=text)  # "same" holds for other sizes too


@mistakes_in("pool")
def _pool_kinds(node: Node, _: Operands) -> Iterator[Change]:
    return (with_attrs(node, kind=kind) for kind in ("max", "average") if kind != node.attrs["kind"])


@mistakes_in("pad")
def _pad_modes(node: Node, _: Operands) -> Iterator[Change]:
    return (with_attrs(node, mode=m) for m in ("constant", "reflect", "symmetric", "edge") if m != node.attrs["mode"])


@mistakes_in("resize")
def _resize_modes(node: Node, _: Operands) -> Iterator[Change]:
    options: list[dict[str, object]] = []
    for mode, coordinates in itertools.product(get_args(Mode), get_args(Coordinates)):
        for nearest in get_args(Nearest) if mode == "nearest" else [node.attrs["nearest"]]:
            options.append({"mode": mode, "coordinates": coordinates, "nearest": nearest})
    options.sort(key=lambda option: sum(node.attrs[key] != value for key, value in option.items()))
    options[0] = {"antialias": not node.attrs["antialias"]}  # in the place of the node's own
    return (with_attrs(node, **option) for option in options)


@mistakes_in("softmax", "log_softmax")
def _softmax_axes(node: Node, operands: Operands) -> Iterator[Change]:
    def merged(axis: int) -> Change:
        def rule(node: Node, draft: Draft) -> list[Node]:
            steps: tuple[Step, ...] = (
                ("flatten", None, {"axis": axis}),
                (node.op, None, {**node.attrs, "axis": -1}),
                ("reshape", np.array(x.shape), {}),
            )
            return chain(node.inputs[0], node.outputs[0], draft, *steps)

        return Change(
            HintKind.ATTRIBUTE, f"all axes from {axis} on, as before ONNX opset 13, instead of axis {own}", rule
        )

    x, own = operands[node.inputs[0]], node.attrs["axis"]
    yield from (with_attrs(node, axis=axis) for axis in range(x.ndim) if axis != own % x.ndim)
    yield from map(merged, range(1, x.ndim - 1))
    yield Change(HintKind.ATTRIBUTE, f"no {node.op.replace('_', ' ')}: it gives the logits", _passing(0))


@mistakes_in("flatten")
def _flatten_axes(node: Node, operands: Operands) -> Iterator[Change]:
    """How ONNX's softmax took its axis before opset 13."""
    ndim = operands[node.inputs[0]].ndim
    return (with_attrs(node, axis=axis) for axis in range(1, ndim) if axis != node.attrs["axis"] % ndim)


@mistakes_in("flatten", "reshape", "dense")
def _flatten_order(node: Node, operands: Operands) -> Iterator[Change]:
    """A converter that changes the layout must reorder an image before it is flattened."""

    def reordered(order: tuple[int, ...], name: str) -> Change:
        def rule(node: Node, draft: Draft) -> list[Node]:
            steps: tuple[Step, ...] = ("transpose", np.array(order), {}), ("reshape", np.array(x.shape), {})
            return [
                *chain(node.inputs[0], moved := draft.like(node.inputs[0]), draft, *steps),
                with_input(node, 0, moved),
            ]

        return Change(HintKind.ELEMENT_ORDER, f"its input flattened in another order: transposed to {name} first", rule)

    x = operands[node.inputs[0]]
    if x.ndim > 2 and operands[node.outputs[0]].ndim < x.ndim and sum(extent > 1 for extent in x.shape[1:]) > 1:
        yield reordered((0, *range(2, x.ndim), 1), "channels last (NHWC)")
        if x.ndim > 3:
            yield reordered((0, x.ndim - 1, *range(1, x.ndim - 1)), "channels first (NCHW)")


@mistakes_in("erf")
def _tanh_gelu(node: Node, operands: Operands) -> Iterator[Change]:
    """For the erf(u) of a GELU that is spelled out, where u is x over the root of 2."""

    def rule(node: Node, draft: Draft) -> list[Node]:
        (u,), dtype = node.inputs, operands[node.inputs[0]].dtype
        power, weight, gain = (np.array(each, dtype) for each in (3, 2 * 0.044715, 2 / math.sqrt(math.pi)))
        term = chain(u, cubic := draft.like(u), draft, ("pow", power, {}), ("mul", weight, {}))
        rest = chain(total := draft.like(u), node.outputs[0], draft, ("mul", gain, {}), ("tanh", None, {}))
        return [*term, make_node("add", [u, cubic], total), *rest]

    yield Change(HintKind.ATTRIBUTE, "the tanh form of GELU instead of erf", rule)


@mistakes_in("add")
def _without_addend(node: Node, operands: Operands) -> Iterator[Change]:
    """What is broadcast into a sum is a mask or a bias. Of two equals, one is a skip connection."""
    a, b = (operands[name] for name in node.inputs)
    kind = HintKind.ATTRIBUTE if a.data is None and b.data is None else HintKind.WEIGHTS
    for kept, (whole, other) in enumerate(((a, b), (b, a))):
        if whole.shape == operands[node.outputs[0]].shape and whole.data is None and other.size > 1:
            yield Change(kind, f"{node.inputs[1 - kept]!r} left out", _passing(kept))


@mistakes_in("concat")
def _reversed_parts(node: Node, _: Operands) -> Iterator[Change]:
    if len(node.inputs) > 1:
        yield Change(
            HintKind.ATTRIBUTE, "its inputs in reverse order", lambda x, _: [replace(x, inputs=x.inputs[::-1])]
        )


@mistakes_in("lstm")
def _gate_orders(node: Node, operands: Operands) -> Iterator[Change]:
    def reordered(text: str, old: str, new: str) -> Change:
        def change(data: Array) -> Array:
            return data.reshape(len(old), -1)[[old.index(gate) for gate in new]]

        def rule(node: Node, draft: Draft) -> list[Node]:
            for index in stacked:
                node = changed_operand(node, index, change, operands, draft)
            return [node]

        return Change(HintKind.WEIGHTS, f"{text} (input, output, forget, cell)", rule)

    stacked = [index for index in (1, 2, 3) if constant_at(node, index, operands) is not None]
    for other in _OTHER_GATES if stacked else ():
        yield reordered(f"its gates read in the order {other} instead of {_GATES}", other, _GATES)
        yield reordered(f"its gates stored in the order {other} instead of {_GATES}", _GATES, other)


def _passing(index: int) -> Callable[[Node, Draft], list[Node]]:
    return lambda node, _: [Node("convert", (node.inputs[index],), node.outputs)]
