"""Where a model rounds: its activations' ranges, and its weights beside the float ones that they were made from."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mslite_tool.graph import Array, Graph, Layer, Node, Tensor, is_float
from mslite_tool.ops import OPS, Operand, Role, Trait, has
from mslite_tool.planner.infer import infer_graph
from mslite_tool.quantisation.floating import quantised_activations
from mslite_tool.quantisation.levels import Levels, only_converts

_COMPARED = 256  # elements that rule out most float weights before all are looked at
_REDUCED = 64  # the largest weight of 7 bits, which keep the sums of processors without VNNI from saturating
_DEAD = 2.0**-12  # of the largest channel: a smaller scale would leave no room for the bias in 32 bits


@dataclass(frozen=True, eq=False)
class Range:
    """The quantiser of an activation, and those that only repeat it after the values have been moved."""

    layer: Layer | None  # that computes the values; None for an input
    tensors: tuple[str, ...]
    levels: Levels | None  # None if it fits itself to the values of each run


@dataclass(frozen=True, eq=False)
class Constant:
    """A quantised constant, in the layout in which a node reads it."""

    name: str
    stored: Tensor  # in the file
    role: Role
    rounded: Array  # its real values
    exact: Array | None  # the float model's, if it has the like
    channel_axis: int | None  # for a product's weights

    @property
    def can_split(self) -> bool:
        """Whether it has one scale where it could have one for each channel."""
        quant, axis = self.stored.quant, self.channel_axis
        return (
            self.exact is not None
            and axis is not None
            and bool(quant and quant.axis is None)
            and self.rounded.shape[axis] > 1
        )

    def by_channel(self) -> tuple[Array, Array]:
        """The whole numbers and the scales, which broadcast together. They are symmetric, in as many bits as now."""
        assert self.exact is not None and self.channel_axis is not None
        levels = Levels.of(self.stored)
        top = levels.count // 2 - 1
        if top > _REDUCED and np.abs(self.rounded).max() < (_REDUCED + 0.5) * levels.step and top < 2 * _REDUCED:
            top = _REDUCED
        others = tuple(axis for axis in range(self.exact.ndim) if axis != self.channel_axis)
        peaks = np.abs(self.exact).max(others, keepdims=True)
        scales = (np.maximum(peaks, peaks.max() * _DEAD or 1) / top).astype(np.float32)
        return np.rint(self.exact / scales), scales


@dataclass(frozen=True, eq=False)
class Weights:
    """The quantised constants of one layer."""

    layer: Layer
    constants: tuple[Constant, ...]
    sharers: tuple[Layer, ...] = ()  # later layers that read one of them too

    @property
    def layers(self) -> tuple[Layer, ...]:
        return self.layer, *self.sharers

    @property
    def can_split(self) -> bool:
        return not self.sharers and any(each.can_split for each in self.constants)

    @property
    def has_bias(self) -> bool:
        return any(each.role is Role.BIAS for each in self.constants)


Quantiser = Range | Weights


def place(quantiser: Quantiser) -> str:
    """In the user's terms."""
    if isinstance(quantiser, Weights):
        return f"the weights of {quantiser.layer.label}"
    layer = quantiser.layer
    if layer is None or only_converts(layer):
        return f"input {(layer.reads if layer else quantiser.tensors)[0]!r}"
    return f"the {'output' if quantiser.levels else 'input'} of {layer.label}"


def ranges_of(graph: Graph) -> list[Range]:
    groups: dict[str, list[str]] = {}
    leaders: dict[str, str] = {}
    for name in quantised_activations(graph):
        layer = graph.producers.get(name)
        if name in graph.inputs or (layer and any(not OPS[node.op].raw for node in layer.nodes)):
            repeated = _repeated(graph, name, leaders) if layer else None
            leaders[name] = repeated or name
            groups.setdefault(leaders[name], []).append(name)
    return [
        Range(computed_by(graph, name), tuple(names), Levels.of(graph.tensors[name])) for name, names in groups.items()
    ]


def _repeated(graph: Graph, name: str, leaders: Mapping[str, str]) -> str | None:
    """The earlier quantiser with the same levels, if nothing has been computed since."""
    quant = graph.tensors[name].quant
    while (layer := graph.producers.get(name)) and _only_moves(layer):
        sources = [each for each in layer.reads if not graph.is_constant(each) and _is_real(graph.tensors[each])]
        if len(sources) != 1:
            return None
        if (name := sources[0]) in leaders:
            return leaders[name] if graph.tensors[name].quant == quant else None
    return None


def _is_real(tensor: Tensor) -> bool:
    return bool(tensor.quant) or tensor.dtype is None or is_float(tensor.dtype)


def _only_moves(layer: Layer) -> bool:
    return only_converts(layer) or all(OPS[node.op].raw or node.attrs.get("kind") == "max" for node in layer.nodes)


def computed_by(graph: Graph, name: str) -> Layer | None:
    """The layer whose result a quantised tensor holds. That of a float input is its quantiser."""
    layer = graph.producers.get(name)
    while layer and only_converts(layer) and (earlier := graph.producers.get(layer.reads[0])):
        layer = earlier
    return layer


class _FloatConstant(NamedTuple):
    name: str
    layer: Layer
    data: Array


def weights_of(real: Graph, source: Graph | None) -> list[Weights]:
    """`real` is the quantised model with real activations, and `source` the float one."""
    known = infer_graph(real, {})
    makers = {name: node for layer in real.layers for node in layer.nodes for name in node.outputs}
    floats: dict[int, list[_FloatConstant]] = {}
    for each in _float_constants(source) if source else ():
        floats.setdefault(each.data.size, []).append(each)
    found, readers = list[Weights](), dict[str, list[Layer]]()
    for layer in real.layers:
        constants, partner = [], None
        for node, index, operand in _constant_inputs(layer, known):
            name, quant = node.inputs[index], operand.quant
            readers.setdefault(name, []).append(layer)
            if len(readers[name]) > 1 or not (quant or is_float(operand.dtype)):
                continue
            if stored := _stored_form(real, makers, name):
                rounded = np.asarray(quant.decode(operand.value) if quant else operand.value, np.float32)
                original = _original(rounded, stored, floats.get(rounded.size, []), partner)
                partner, exact = (original.layer, original.data) if original else (partner, None)
                role, axis = OPS[node.op].role(index), _channel_axis(node, index, operand)
                constants.append(Constant(name, stored, role, rounded, exact, axis))
        found += [Weights(layer, tuple(constants))] if constants else []
    sharers = ({x: None for c in each.constants for x in readers[c.name] if x is not each.layer} for each in found)
    return [replace(each, sharers=tuple(layers)) for each, layers in zip(found, sharers, strict=True)]


def _constant_inputs(layer: Layer, known: Mapping[str, Operand]) -> Iterator[tuple[Node, int, Operand]]:
    """Of the nodes that compute from activations."""
    for node in layer.nodes:
        if node.outputs and node.outputs[0] not in known:
            yield from ((node, index, known[name]) for index, name in enumerate(node.inputs) if name in known)


def _float_constants(graph: Graph) -> Iterator[_FloatConstant]:
    known = infer_graph(graph, {})
    for layer in graph.layers:
        for node, index, each in _constant_inputs(layer, known):
            if is_float(each.dtype):
                yield _FloatConstant(node.inputs[index], layer, np.asarray(each.value, np.float32))


def _stored_form(graph: Graph, makers: Mapping[str, Node], name: str) -> Tensor | None:
    """The quantised tensor that a constant is made from, and that is nearest to the file."""
    found = None
    while True:
        found = graph.tensors[name] if graph.tensors[name].quant else found
        if name not in makers or not makers[name].inputs:
            return found
        name = makers[name].inputs[0]


def _original(
    rounded: Array, stored: Tensor, candidates: Sequence[_FloatConstant], partner: Layer | None
) -> _FloatConstant | None:
    """The float constant that quantising made into `rounded`, in its layout.

    Under a coarse step many could have been it. Then one of the `partner` layer goes first, or a namesake.
    """
    levels, fitting = Levels.of(stored), []
    reach = levels.step + 1e-6 * np.abs(rounded).max(initial=0)
    lost = overflowed(stored)  # these may have wrapped around, and tell nothing
    is_lost = lost.reshape(rounded.shape) if lost.size == rounded.size else np.broadcast_to(False, rounded.shape)

    def fits(data: Array, count: int | None) -> bool:
        distances = np.abs(levels.clamp(data.flat[:count]) - rounded.flat[:count])
        return bool(distances.max(initial=0, where=~is_lost.flat[:count]) <= reach)

    for each in candidates:
        for data in _layouts(each.data.squeeze(), rounded.squeeze().shape):
            if fits(data, _COMPARED) and fits(data, None):
                fitting.append(each._replace(data=data.reshape(rounded.shape)))
    return min(
        fitting,
        key=lambda x: (x.layer is not partner, not stored.name.startswith(x.name), np.abs(x.data - rounded).sum()),
        default=None,
    )


def _layouts(data: Array, shape: tuple[int, ...]) -> Iterator[Array]:
    """A converter may have put the axes in another order."""
    orders = itertools.permutations(range(data.ndim)) if data.ndim <= 5 else [tuple(range(data.ndim))]
    return (moved for order in orders if (moved := data.transpose(order)).shape == shape)


def overflowed(tensor: Tensor) -> Array:
    """Where a bias is at an end of int32."""
    if tensor.data is None or tensor.data.dtype != np.int32:
        return np.zeros(1, bool)
    return np.abs(tensor.data.astype(np.int64)) >= np.iinfo(np.int32).max


def _channel_axis(node: Node, index: int, weights: Operand) -> int | None:
    if not has(node, Trait.MULTIPLIES) or index != 1 or weights.ndim < 2:
        return None
    if node.op == "matmul":
        return 1 - node.attrs["transpose_b"] if weights.ndim == 2 else None
    return (1 if node.attrs["groups"] == 1 else None) if node.op == "conv_transpose" else 0
