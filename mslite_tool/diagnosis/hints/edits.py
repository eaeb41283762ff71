"""The changes to a node that converters and runtimes are known to make by mistake."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from typing import Any, get_args

import numpy as np

from mslite_tool.diagnosis.hints.rewrites import (
    Edit,
    Operands,
    chained,
    changed_operand,
    constant_at,
    show,
    with_attrs,
    with_operand,
)
from mslite_tool.graph import Array, Node, Tensor, is_float
from mslite_tool.ops import OPS, Operand
from mslite_tool.ops.resize import Coordinates, Mode, Nearest
from mslite_tool.ops.window import sliding, split_image

_ACTIVATIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "no activation": ("convert", {}),
    "ReLU": ("clip", {"low": 0.0}),
    "ReLU6": ("clip", {"low": 0.0, "high": 6.0}),
    "ReLU1": ("clip", {"low": -1.0, "high": 1.0}),
    "leaky ReLU (0.01)": ("leaky_relu", {"alpha": 0.01}),
    "leaky ReLU (0.1)": ("leaky_relu", {"alpha": 0.1}),
    "leaky ReLU (0.2)": ("leaky_relu", {"alpha": 0.2}),
    "sigmoid": ("sigmoid", {}),
    "hard sigmoid": ("hard_sigmoid", {}),
    "tanh": ("tanh", {}),
    "SiLU": ("silu", {}),
    "hard swish": ("hard_swish", {}),
    "GELU": ("gelu", {}),
    "GELU (tanh form)": ("gelu", {"approximate": True}),
    "ELU": ("elu", {}),
}
_ACTIVATION_OPS = {op for op, _ in _ACTIVATIONS.values()} - {"convert"}
_CHOICES: dict[str, tuple[object, ...]] = {
    "count_pads": (False, True),
    "ceil_mode": (False, True),
    "transpose_b": (False, True),
}
_NUMBERS = ("epsilon", "alpha", "beta", "gamma", "cubic_a")
# Ours, as ONNX's, are stacked as input, output, forget, cell. PyTorch and Keras have ifco, and TensorFlow icfo.
_GATES, _OTHER_GATES = "iofc", ("ifco", "icfo", "ifoc")
_BIAS_AT = {"conv": 2, "conv_transpose": 2, "dense": 2, "matmul": 2, "batch_norm": 2, "layer_norm": 2}


class DialKind(IntEnum):
    """Where two dials have the same effect, the first kind is the likelier mistake."""

    ATTRIBUTE = auto()
    WEIGHTS = auto()
    CONSTANT = auto()


@dataclass(frozen=True)
class Dial:
    """A number whose right value can be solved for."""

    kind: DialKind
    value: float
    set_to: Callable[[float], Edit]


def scalars(node: Node, operands: Operands) -> dict[int, float]:
    """The single numbers that an arithmetic node takes, by position."""
    indices = range(len(node.inputs)) if node.op in ("add", "sub", "mul", "div") else ()
    found = {index: data for index in indices if (data := constant_at(node, index, operands)) is not None}
    return {index: float(data.item()) for index, data in found.items() if data.size == 1 and is_float(data.dtype)}


def edits(node: Node, operands: Operands) -> Iterator[Edit]:
    for key, values in _CHOICES.items():
        yield from (with_attrs(node, **{key: value}) for value in values if node.attrs.get(key, value) != value)
    if node.op in ("conv", "pool"):
        yield from _paddings(node, operands)
    if node.op == "pool":
        yield from (with_attrs(node, kind=kind) for kind in ("max", "average") if kind != node.attrs["kind"])
    if node.op == "pad":
        yield from (
            with_attrs(node, mode=m) for m in ("constant", "reflect", "symmetric", "edge") if m != node.attrs["mode"]
        )
    if node.op == "resize":
        yield from _resize_modes(node)
    if node.op in ("softmax", "log_softmax") and (x := operands.get(node.inputs[0])):
        yield from _other_axes(node, x)
    if node.op == "flatten" and (x := operands.get(node.inputs[0])):  # how ONNX's softmax took its axis before opset 13
        yield from (with_attrs(node, axis=axis) for axis in range(1, x.ndim) if axis != node.attrs["axis"] % x.ndim)
    if node.op == "erf" and (x := operands.get(node.inputs[0])):
        yield _tanh_gelu(x)
    if node.op == "add":
        yield from _without_mask(node, operands)
    if node.op == "lstm":
        yield from _gate_orders(node, operands)
    if node.op in _ACTIVATION_OPS:
        yield from _other_activations(node)
    yield from _weight_edits(node, operands)


def _other_axes(node: Node, x: Operand) -> Iterator[Edit]:
    def merged(axis: int) -> Edit:
        def apply(node: Node, tensors: dict[str, Tensor]) -> list[Node]:
            return chained(
                node,
                tensors,
                ("flatten", None, {"axis": axis}),
                (node.op, None, {**node.attrs, "axis": -1}),
                ("reshape", np.array(x.shape), {}),
            )

        return Edit("attribute", f"all axes from {axis} on, as before ONNX opset 13, instead of axis {own}", apply)

    own = node.attrs["axis"]
    yield from (with_attrs(node, axis=axis) for axis in range(x.ndim) if axis != own % x.ndim)
    yield from map(merged, range(1, x.ndim - 1))


def _tanh_gelu(x: Operand) -> Edit:
    """For the erf(u) of a GELU that is spelled out, where u is x over the root of 2."""

    def apply(node: Node, tensors: dict[str, Tensor]) -> list[Node]:
        cubic = f"{node.outputs[0]}#cubic"
        tensors[cubic] = replace(tensors[node.inputs[0]], name=cubic)
        power, weight, gain = (np.array(each, x.dtype) for each in (3, 2 * 0.044715, 2 / math.sqrt(math.pi)))
        term = chained(replace(node, outputs=(cubic,)), tensors, ("pow", power, {}), ("mul", weight, {}))
        first, *rest = chained(node, tensors, ("add", None, {}), ("mul", gain, {}), ("tanh", None, {}))
        return [*term, replace(first, inputs=(node.inputs[0], cubic)), *rest]

    return Edit("attribute", "the tanh form of GELU instead of erf", apply)


def _without_mask(node: Node, operands: Operands) -> Iterator[Edit]:
    """What is broadcast into a sum is a mask or a bias."""

    def keeping(index: int) -> Edit:
        def apply(node: Node, _: dict[str, Tensor]) -> list[Node]:
            return [_activation("no activation", node.inputs[index], node.outputs)]

        return Edit("attribute" if is_computed else "weights", f"{node.inputs[1 - index]!r} left out", apply)

    a, b = (operands.get(name) for name in node.inputs)
    if a and b and a.size != b.size and min(a.size, b.size) > 1:
        is_computed = a.data is None and b.data is None
        yield keeping(int(b.size > a.size))


def _gate_orders(node: Node, operands: Operands) -> Iterator[Edit]:
    def reordered(text: str, old: str, new: str) -> Edit:
        def change(data: Array) -> Array:
            return data.reshape(len(old), -1)[[old.index(gate) for gate in new]]

        def apply(node: Node, tensors: dict[str, Tensor]) -> list[Node]:
            for index in stacked:
                node = changed_operand(node, index, change, operands, tensors)
            return [node]

        return Edit("weights", f"{text} (input, output, forget, cell)", apply)

    stacked = [index for index in (1, 2, 3) if constant_at(node, index, operands) is not None]
    for other in _OTHER_GATES if stacked else ():
        yield reordered(f"its gates read in the order {other} instead of {_GATES}", other, _GATES)
        yield reordered(f"its gates stored in the order {other} instead of {_GATES}", _GATES, other)


def _paddings(node: Node, operands: Operands) -> Iterator[Edit]:
    x, w = operands.get(node.inputs[0]), operands.get(node.inputs[-1 if node.op == "pool" else 1])
    if x is None or w is None:
        return
    image = split_image(x.shape, node.attrs["channels_last"])[1]
    kernel = w.shape[2:] if node.op == "conv" else node.attrs["kernel"] or image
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
            yield replace(with_attrs(node, pads=other.pads), text=text)


def _resize_modes(node: Node) -> Iterator[Edit]:
    options: list[dict[str, object]] = []
    for mode, coordinates in itertools.product(get_args(Mode), get_args(Coordinates)):
        for nearest in get_args(Nearest) if mode == "nearest" else [node.attrs["nearest"]]:
            options.append({"mode": mode, "coordinates": coordinates, "nearest": nearest})
    options.sort(key=lambda option: sum(node.attrs[key] != value for key, value in option.items()))
    options[0] = {"antialias": not node.attrs["antialias"]}  # in the place of the node's own
    return (with_attrs(node, **option) for option in options)


def _activation(name: str, source: str, results: tuple[str, ...]) -> Node:
    op, attrs = _ACTIVATIONS[name]
    return Node(op, (source,), results, OPS[op].defaults | attrs)


def _other_activations(node: Node) -> Iterator[Edit]:
    def swap(name: str) -> Edit:
        text = f"{name} instead of {own}"
        return Edit("attribute", text, lambda each, _: [_activation(name, each.inputs[0], each.outputs)])

    same = [
        name for name, (op, attrs) in _ACTIVATIONS.items() if (op, OPS[op].defaults | attrs) == (node.op, node.attrs)
    ]
    numbers = ", ".join(f"{value:.4g}" for value in node.attrs.values() if isinstance(value, float))
    kind = node.op.replace("_", " ").replace("relu", "ReLU")
    own = same[0] if same else f"{kind} ({numbers})" if numbers else kind
    return (swap(name) for name in _ACTIVATIONS if name != own)


def added_activations() -> Iterator[Edit]:
    def append(name: str) -> Edit:
        def apply(node: Node, tensors: dict[str, Tensor]) -> list[Node]:
            before = f"{node.outputs[0]}#edited"
            tensors[before] = replace(tensors[node.outputs[0]], name=before)
            return [replace(node, outputs=(before, *node.outputs[1:])), _activation(name, before, node.outputs[:1])]

        return Edit("attribute", f"{name} added after it", apply)

    return map(append, list(_ACTIVATIONS)[1:])


def _weight_edits(node: Node, operands: Operands) -> Iterator[Edit]:
    if node.op in _BIAS_AT and (bias := constant_at(node, _BIAS_AT[node.op], operands)) is not None and bias.any():
        yield with_operand("weights", "its bias left out", _BIAS_AT[node.op], np.zeros_like, operands)
    weights = constant_at(node, 1, operands) if node.op in ("conv", "conv_transpose", "dense", "matmul") else None
    if weights is not None and weights.ndim > 1 and min(weights.shape[-2:]) > 1:
        what = "weights" if weights.ndim == 2 else "kernel"
        yield with_operand("weights", f"its {what} transposed", 1, lambda w: w.swapaxes(-1, -2), operands)
        if weights.ndim == 4:
            yield with_operand("weights", "its kernel flipped", 1, lambda w: w[..., ::-1, ::-1], operands)


def dials(node: Node, operands: Operands) -> Iterator[Dial]:
    def attribute(key: str) -> Dial:
        return Dial(DialKind.ATTRIBUTE, float(node.attrs[key]), lambda value: with_attrs(node, **{key: value}))

    def constant(index: int, old: float) -> Dial:
        def set_to(value: float) -> Edit:
            text = f"the constant {show(value)} instead of {show(old)}"
            return with_operand("attribute", text, index, lambda data: np.full_like(data, value), operands)

        return Dial(DialKind.CONSTANT, old, set_to)

    def scale_to(value: float) -> Edit:
        return with_operand("weights", f"its weights times {show(value)}", 1, lambda w: w * value, operands)

    limits = [key for key in ("low", "high") if node.op == "clip" and math.isfinite(node.attrs[key])]
    yield from (attribute(key) for key in (*_NUMBERS, *limits) if isinstance(node.attrs.get(key), float))
    yield from itertools.starmap(constant, scalars(node, operands).items())
    if node.op in _BIAS_AT and (weights := constant_at(node, 1, operands)) is not None and is_float(weights.dtype):
        yield Dial(DialKind.WEIGHTS, 1.0, scale_to)


def borrowed(node: Node, other: Node) -> Iterator[Edit]:
    """The attributes that `other`, the same op in another model, has; its axes may be in another order."""
    layout = ("channels_last", "axis", "axes")
    differing = {
        key: value
        for key, value in other.attrs.items()
        if key not in layout and isinstance(value, float | int | str | tuple) and value != node.attrs[key]
    }
    yield from (with_attrs(node, **{key: value}) for key, value in differing.items())
    if len(differing) > 1:
        yield with_attrs(node, **differing)
