"""A model's constants as its layers read them: decoded, and with the step to which each was rounded."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from mslite_tool.graph import Array, Graph, Layer, Node, Shape, Tensor, is_float
from mslite_tool.graph.rewrite import Draft, NodeRule, renamed
from mslite_tool.ops import OPS, Operand, Role, Trait, has
from mslite_tool.planner.infer import infer_graph
from mslite_tool.quantisation.levels import Levels

_DECODING = ("convert", "identity", "cast", "mul", "add", "sub", "dequantize", "unpack_bits")


@dataclass(frozen=True, eq=False)
class Constant:
    name: str
    stored: Tensor  # its quantised form in the file, if it has one
    rounded: Array  # its real values, in the layout in which the nodes read it
    layers: tuple[str, ...]  # that read it
    nodes: tuple[Node, ...] = ()
    role: Role = Role.DATA
    channel_axis: int | None = None  # for a product's weights
    step: Callable[[], Array | float] = float  # Gives the quantisation step of each element.
    is_raw: bool = False  # its integers are looked up or moved, so real values cannot take their place
    is_computed: bool = False  # Layers compute it from other constants, whose rounding errors add up.
    transposed: Shape | None = None  # The permutation from the stored axes to those that the nodes read, if any.
    exact: Array | None = None  # the float model's values, if ours are those rounded

    @property
    def can_split(self) -> bool:
        """Whether it has one scale where it could have one for each channel."""
        quant, axis = self.stored.quant, self.channel_axis
        has_channels = axis is not None and self.rounded.shape[axis] > 1
        return self.exact is not None and has_channels and bool(quant and quant.axis is None)


def constants_in(real: Graph) -> list[Constant]:
    """The real-valued constants, in running order. `real` must have real activations."""
    known = infer_graph(real, {})
    makers = {name: node for layer in real.layers for node in layer.nodes for name in node.outputs}
    uses: dict[str, list[tuple[Layer, Node, int]]] = {}
    for layer, node in computing_nodes(real, known):
        for index, name in enumerate(node.inputs):
            if name in known and (known[name].quant or is_float(known[name].dtype)) and known[name].size:
                uses.setdefault(name, []).append((layer, node, index))
    found = (_constant(real, known, _derivation(makers, name), makers, each) for name, each in uses.items())
    return [each for each in found if each.role is not Role.GEOMETRY]


def computing_nodes(graph: Graph, constants: Mapping[str, object]) -> Iterator[tuple[Layer, Node]]:
    """The nodes that compute from activations, and on which an output depends."""
    wanted, live = set(graph.outputs), set[Node]()
    for node in reversed([node for layer in graph.layers for node in layer.nodes]):
        if not wanted.isdisjoint(node.outputs):
            wanted.update(node.inputs)
            live.add(node)
    for layer in graph.walk():
        is_inner = layer not in graph.positions
        nodes = (node for node in layer.nodes if node.outputs and (is_inner or node in live))
        yield from ((layer, node) for node in nodes if node.outputs[0] not in constants)


def _derivation(makers: Mapping[str, Node], name: str) -> list[str]:
    """The tensors that a constant is made from, back to the file."""
    names = [name]
    while names[-1] in makers and makers[names[-1]].inputs:
        names.append(makers[names[-1]].inputs[0])
    return names


def _is_computed(makers: Mapping[str, Node], name: str) -> bool:
    wanted = [name]
    for node in filter(None, map(makers.get, wanted)):  # it grows while it is read
        if node.op not in _DECODING and not OPS[node.op].raw:
            return True
        wanted += (each for each in node.inputs[: 1 if OPS[node.op].raw else 2] if each not in wanted)
    return False


def _constant(
    graph: Graph,
    known: Mapping[str, Operand],
    derivation: list[str],
    makers: Mapping[str, Node],
    uses: list[tuple[Layer, Node, int]],
) -> Constant:
    name, (_, node, index) = derivation[0], uses[0]
    stored = next((graph.tensors[each] for each in reversed(derivation) if graph.tensors[each].quant), None)
    operand = known[name]

    def step() -> Array | float:
        """Each element's step; or the largest one, if the values were moved after they were decoded."""
        is_moved = False
        for each in derivation:
            maker, found = makers.get(each), None
            if quant := known[each].quant:
                found = quant.spread(known[each].shape)[0]
            elif maker and maker.op == "dequantize":
                ones = np.ones(known[each].shape, np.int8)
                found = OPS[maker.op].reference(ones, known[maker.inputs[1]].value, **maker.attrs)
            elif maker and maker.op == "cast" and each == name and stored:  # the scales are applied after the product
                return 1.0
            if found is not None:
                return float(np.abs(found).max()) if is_moved else np.abs(found, dtype=np.float32)
            is_moved |= bool(maker and maker.op not in _DECODING)
        return Levels.of(stored).step if stored else 0.0

    return Constant(
        name,
        stored or graph.tensors[name],
        np.asarray(operand.quant.decode(operand.value) if operand.quant else operand.value, np.float32),
        tuple(dict.fromkeys(layer.name for layer, _, _ in uses)),
        tuple(each for _, each, _ in uses),
        OPS[node.op].role(index),
        channel_axis_of(node, index, operand),
        step,
        is_raw=bool(operand.quant) and OPS[node.op].raw,
        is_computed=_is_computed(makers, name),
        transposed=_transposition(known, [makers[each] for each in derivation if each in makers]),
    )


def _transposition(known: Mapping[str, Operand], nodes: list[Node]) -> Shape | None:
    order = None
    for node in (each for each in reversed(nodes) if each.op == "transpose"):
        axes = np.arange(known[node.inputs[0]].ndim) if order is None else order
        order = axes[known[node.inputs[1]].value] if any(node.inputs[1:]) else axes[::-1]
    return None if order is None else tuple(order.tolist())


def channel_axis_of(node: Node, index: int, weights: Operand) -> int | None:
    if not has(node, Trait.MULTIPLIES) or index != 1 or weights.ndim < 2:
        return None
    if node.op == "matmul":
        return 1 - node.attrs["transpose_b"] if weights.ndim == 2 else None
    return (1 if node.attrs["groups"] == 1 else None) if node.op == "conv_transpose" else 0


def taking(values: Mapping[Constant, Array]) -> NodeRule:
    """The rule by which nodes read these real values in place of their constants."""
    by_name = {each.name: (each, new) for each, new in values.items()}

    def declared(name: str, draft: Draft) -> str:
        (constant, real), tensor = by_name[name], draft.tensors[name]
        if constant.is_raw and tensor.dtype is not None:
            return draft.constant(tensor.stored(real, tensor.dtype), tensor.quant)
        return draft.constant(real, name=name)

    def rule(node: Node, draft: Draft) -> list[Node]:
        names = {name: declared(name, draft) for name in node.inputs if name in by_name}
        return renamed([node], names) if names else [node]

    return rule


def overflowed(tensor: Tensor) -> Array:
    """A mask of the bias values that are saturated at an end of int32."""
    if tensor.data is None or tensor.data.dtype != np.int32:
        return np.zeros(1, bool)
    return np.abs(tensor.data.astype(np.int64)) >= np.iinfo(np.int32).max
