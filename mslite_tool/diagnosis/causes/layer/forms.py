"""Pairs of conventions for one operation, which no op's signature shows."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from mslite_tool.diagnosis.causes.buffers.misreadings import dealt
from mslite_tool.diagnosis.causes.hints import HintKind
from mslite_tool.diagnosis.causes.layer.changes import Change, Site, Step, chain, with_constant
from mslite_tool.graph import Array, Node
from mslite_tool.graph.rewrite import Draft
from mslite_tool.ops import make_node

# The gates in our order, which is ONNX's, what the letters stand for, and the orders of PyTorch, Keras and TensorFlow.
_GATES = {
    4: ("iofc", "input, output, forget, cell", ("ifco", "icfo", "ifoc")),
    3: ("zrh", "update, reset, hidden", ("rzh",)),
}


def other_forms(site: Site) -> Iterator[Change]:
    yield from _FORMS[site.node.op](site) if site.node.op in _FORMS else ()
    yield from _pairs_for_halves(site)


def _older_softmax(site: Site) -> Iterator[Change]:
    def merged(axis: int) -> Change:
        def rule(node: Node, draft: Draft) -> list[Node]:
            steps: tuple[Step, ...] = (
                ("flatten", None, {"axis": axis}),
                (node.op, None, {**node.attrs, "axis": -1}),
                ("reshape", np.array(shape), {}),
            )
            return chain(node.inputs[0], node.outputs[0], draft, *steps)

        text = f"all axes from {axis} on, as before ONNX opset 13, instead of axis {site.node.attrs['axis']}"
        return Change(HintKind.ATTRIBUTE, text, rule)

    (shape,) = site.shapes
    return map(merged, range(1, len(shape) - 1))


def _tanh_gelu(site: Site) -> Iterator[Change]:
    """Replace the erf(u) of a decomposed GELU, where u = x / sqrt(2), by its tanh approximation."""

    def rule(node: Node, draft: Draft) -> list[Node]:
        (u,), dtype = node.inputs, site.operands[node.inputs[0]].dtype
        power, weight, gain = (np.array(each, dtype) for each in (3, 2 * 0.044715, 2 / math.sqrt(math.pi)))
        term = chain(u, cubic := draft.like(u), draft, ("pow", power, {}), ("mul", weight, {}))
        rest = chain(total := draft.like(u), node.outputs[0], draft, ("mul", gain, {}), ("tanh", None, {}))
        return [*term, make_node("add", [u, cubic], total), *rest]

    yield Change(HintKind.ATTRIBUTE, "the tanh form of GELU instead of erf", rule)


def _gate_orders(site: Site) -> Iterator[Change]:
    def reordered(text: str, old: str, new: str) -> Change:
        def change(data: Array) -> Array:
            gates = data.reshape(*data.shape[: data.shape[0] != rows], len(old), -1)
            return gates[..., [old.index(gate) for gate in new], :].reshape(data.shape)

        def rule(node: Node, draft: Draft) -> list[Node]:
            for name in stacked:
                (node,) = with_constant(HintKind.WEIGHTS, "", name, change, site).rule(node, draft)
            return [node]

        return Change(HintKind.WEIGHTS, f"{text} ({legend})", rule)

    rows, hidden = site.operands[site.node.inputs[2]].shape
    stacked = [site.node.inputs[index] for index in (1, 2, 3) if site.constant(index) is not None]
    own, legend, others = _GATES.get(rows // hidden, ("", "", ()))
    for other in others if stacked else ():
        yield reordered(f"its gates read in the order {other} instead of {own}", other, own)
        yield reordered(f"its gates stored in the order {other} instead of {own}", own, other)


def _pairs_for_halves(site: Site) -> Iterator[Change]:
    """Rotary embeddings and gated units take a tensor apart, into its two halves or into its even and odd places."""

    def reordered(axis: int, count: int, text: str) -> Change:
        def rule(node: Node, draft: Draft) -> list[Node]:
            own, order = draft.like(name), dealt(0, count, np.arange(shape[axis]))
            picks = own, draft.constant(order), draft.constant(np.array(axis))
            return [replace(node, outputs=(own, *node.outputs[1:])), make_node("gather", picks, name)]

        text = f"{text} along axis {axis} of the result: a rotary embedding or a gate has these two layouts"
        return Change(HintKind.ELEMENT_ORDER, text, rule)

    name, shape, known = site.node.outputs[0], site.shapes[0], site.operands
    nodes = (node for layer in (site.layer, *site.graph.consumers.get(name, ())) for node in layer.nodes)
    cuts = (node for node in nodes if name in node.inputs[:1] and ("slice" in node.op or node.op == "split"))
    parts = [known[each].shape for node in cuts for each in node.outputs if each in known]
    for axis, extent in enumerate(shape):
        if extent > 2 and not extent % 2 and parts.count((*shape[:axis], extent // 2, *shape[axis + 1 :])) > 1:
            yield reordered(axis, 2, "the two halves interleaved as adjacent pairs")
            yield reordered(axis, extent // 2, "adjacent pairs sorted into two halves")


_FORMS: dict[str, Callable[[Site], Iterator[Change]]] = {
    **dict.fromkeys(("softmax", "log_softmax"), _older_softmax),
    **dict.fromkeys(("lstm", "onnx_recurrent"), _gate_orders),
    "erf": _tanh_gelu,
}
