"""A node with other operands, with the axes of one mistaken, or as another op of its family."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from inspect import Parameter

import numpy as np

from mslite_tool.diagnosis.causes.hints import HintKind
from mslite_tool.diagnosis.causes.layer.changes import Change, Site, before, chain, passing, with_constant, with_input
from mslite_tool.graph import Node
from mslite_tool.graph.rewrite import Draft, NodeRule, renamed
from mslite_tool.ops import Op, Role, Trait, has, make_node

_MOST_OPERANDS = 5  # Pairwise exchanges are tried among this many operands.
_COMMUTING = ("add", "mul", "minimum", "maximum", "squared_difference")
_BY_ROLE = {Role.WEIGHTS: "mul", Role.BIAS: "add"}


def left_out(site: Site) -> Iterator[Change]:
    """Leave out each optional input, and then the node itself."""

    def without(index: int, text: str, rule: NodeRule, general: str = "") -> Change:
        is_weight = (x := site.constant(index)) is not None and x.size > 1 and site.is_real(index)
        return Change(HintKind.WEIGHTS if is_weight else HintKind.ATTRIBUTE, f"{text} left out", rule, general)

    node, result = site.node, site.operands[site.node.outputs[0]]
    for index, name in enumerate(node.inputs):
        if name and site.op.input(index).default is None and ((x := site.constant(index)) is None or x.any()):
            yield without(index, f"its {site.term(index)}", partial(_omitting, index))
    sources = [at for at in (0, 1) if (y := site.input(at)) and y.data is None and y.dtype == result.dtype]
    if has(node, Trait.ARITHMETIC):  # This drops a mask, a bias or a shortcut.
        yield from (
            without(1 - at, repr(node.inputs[1 - at]), passing(at), f"operand {1 - at} left out") for at in sources
        )
    elif 0 in sources and not (has(node, Trait.ACTIVATION | Trait.CONVERTS) or node.op in ("identity", "reshape")):
        yield without(0, f"the {_spelled(site.op)}", passing(0))


def _omitting(index: int, node: Node, _: Draft) -> list[Node]:
    return [with_input(node, index, "")]


def exchanged(site: Site) -> Iterator[Change]:
    def change(text: str, order: list[int]) -> Change:
        return Change(HintKind.WIRING, text, lambda x, _: [replace(x, inputs=tuple(x.inputs[at] for at in order))])

    node, places = site.node, list(range(len(site.node.inputs)))
    is_a_list = site.op.input(len(places)).kind is Parameter.VAR_POSITIONAL
    if node.op in _COMMUTING or len(places) < 2:
        return
    if is_a_list:
        yield change("its inputs in reverse order", places[::-1])
    for a, b in itertools.combinations(places[:_MOST_OPERANDS], 2):
        x, y = site.input(a), site.input(b)
        if x and y and x.dtype == y.dtype and (x.ndim == y.ndim or has(node, Trait.ARITHMETIC)):
            what = f"inputs {a} and {b}" if is_a_list else f"{site.term(a)} and {site.term(b)}"
            yield change(f"its {what if places[2:] else 'two operands'} exchanged", _swapped(len(places), a, b))


def _swapped(count: int, a: int, b: int) -> list[int]:
    return [{a: b, b: a}.get(at, at) for at in range(count)]


def siblings(site: Site, near: bool) -> Iterator[Change]:
    """Replace the op by others of its module: with `near` those that have the same traits, otherwise the rest."""

    def change(other: Op) -> Change:
        def rule(node: Node, draft: Draft) -> list[Node]:
            """Weights and a bias that the other op does not take are applied after it."""
            count = len(other.signature.parameters) - len(other.attributes)
            extra = [(_BY_ROLE[site.op.role(at)], x) for at, x in enumerate(node.inputs) if at >= count and x]
            names = [*(draft.like(node.outputs[0]) for _ in extra), node.outputs[0]]
            attrs = {key: node.attrs[key] for key in other.attributes if key in node.attrs}
            rest = (make_node(op, [names[at], x], names[at + 1]) for at, (op, x) in enumerate(extra))
            return [make_node(other.name, node.inputs[:count], names[0], **attrs), *rest]

        return Change(HintKind.ATTRIBUTE, f"{_spelled(other)} instead of {_spelled(site.op)}", rule)

    own = site.op
    for other in own.siblings if len(site.node.outputs) == 1 else ():
        is_named = Trait.ACTIVATION in own.traits & other.traits  # activations have settings too, and go by their names
        is_near = bool(own.traits) and other.traits == own.traits
        if is_near == near and not is_named and set(other.attributes) <= {*other.defaults, *site.node.attrs}:
            yield change(other)


def kernel_orders(site: Site) -> Iterator[Change]:
    weights, name = site.constant(1) if has(site.node, Trait.MULTIPLIES) else None, "".join(site.node.inputs[1:2])
    if weights is not None and weights.ndim > 1 and weights.shape[-1] == weights.shape[-2] > 1:
        text = f"its {'weights' if weights.ndim == 2 else 'kernel'} transposed"
        yield with_constant(HintKind.WEIGHTS, text, name, lambda w: w.mT, site)
    if weights is not None and max(weights.shape[2:], default=1) > 1:
        flip = partial(np.flip, axis=tuple(range(2, weights.ndim)))
        yield with_constant(HintKind.WEIGHTS, "its kernel flipped", name, flip, site)


def other_layouts(site: Site, flattening: bool) -> Iterator[Change]:
    """The input in another layout, as when a converter forgets a transpose.

    `flattening` selects the ops that flatten.
    """

    def reordered(order: tuple[int, ...], name: str) -> Change:
        rule = before(0, ("transpose", np.array(order), {}), ("reshape", np.array(x.shape), {}))
        text = f"its input {'flattened' if flattening else 'stored'} in another order: transposed to {name} first"
        return Change(HintKind.ELEMENT_ORDER, text, rule)

    x = site.operands[site.node.inputs[0]]
    is_flattened = len(site.shapes[0]) < x.ndim and (site.op.raw or site.node.op == "dense")
    is_moved = site.op.raw or has(site.node, Trait.STANDALONE)  # through any other op, the order just passes
    if x.data is None and sum(extent > 1 for extent in x.shape[1:]) > 1 and is_flattened == flattening and is_moved:
        yield reordered((0, *range(2, x.ndim), 1), "channels last (NHWC)")
        if x.ndim > 3:
            yield reordered((0, x.ndim - 1, *range(1, x.ndim - 1)), "channels first (NCHW)")


def exchanged_axes(site: Site) -> Iterator[Change]:
    """The op confuses two axes of its input. State that it keeps for each batch row is repeated to fit."""

    def change(a: int, b: int) -> Change:
        def rule(node: Node, draft: Draft) -> list[Node]:
            order = np.array(_swapped(x.ndim, a, b))
            turned, own = (draft.like(each, shape=None) for each in (node.inputs[0], node.outputs[0]))
            nodes, names = chain(node.inputs[0], turned, draft, ("transpose", order, {})), {node.inputs[0]: turned}
            for name in states:
                names[name] = draft.like(name, shape=None)
                nodes += chain(name, names[name], draft, ("expand", np.array([x.shape[a], 1]), {}))
            nodes += renamed([node], names | {node.outputs[0]: own})
            return [*nodes, *chain(own, node.outputs[0], draft, ("transpose", order, {}))]

        axes = f"{site.op.axes[a]} and {site.op.axes[b]} axes" if site.op.axes else f"axes {a} and {b}"
        return Change(HintKind.ATTRIBUTE, f"the {axes} of its input taken for each other", rule)

    x, node = site.operands[site.node.inputs[0]], site.node
    states = [
        x for at, x in enumerate(node.inputs) if x and "state" in site.term(at) and site.operands[x].shape[0] == 1
    ]
    # An op with an axis among its attributes gets the others from there, and the rest treat all axes alike.
    if (site.op.axes or "channels_last" in node.attrs or node.op == "resize") and x.ndim == len(site.shapes[0]):
        yield from itertools.starmap(change, itertools.combinations(range(x.ndim), 2))


def _spelled(op: Op) -> str:
    return op.name.replace("_", " ")
