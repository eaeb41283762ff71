"""Channels that can each be multiplied by a gain, which the next layers' weights then divide out."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from mslite_tool.graph import Array, Graph, Node
from mslite_tool.ops import Operand
from mslite_tool.ops.reduction import reduced_axes
from mslite_tool.quantisation.constants import Constant, computing_nodes

_RESHAPES = ("reshape", "flatten", "squeeze", "unsqueeze")
_PRODUCTS = ("conv", "dense", "matmul")


@dataclass(eq=False)
class Channels:
    """Tensors that share their channels, joined only by ops through which a positive factor passes unchanged."""

    count: int
    axes: dict[str, int] = field(default_factory=dict)
    # The constants that are multiplied by the gains, each with its axis.
    makers: dict[Constant, int] = field(default_factory=dict)
    readers: list[Constant] = field(default_factory=list)  # The weights that are divided by the gains.
    is_closed: bool = True  # nothing else reads them

    @property
    def constants(self) -> list[Constant]:
        return [*self.makers, *self.readers]

    def by_input(self, reader: Constant, values: Array) -> Array:
        """The reader's weights as [groups, outputs, inputs, taps]."""
        rows = np.moveaxis(values, reader.channel_axis or 0, 0)
        return rows.reshape(self.count // rows.shape[1], -1, rows.shape[1], math.prod(rows.shape[2:]))

    def by_channel(self, constant: Constant, values: Array) -> Array:
        """The sum of the values that go with each channel, for an array of the constant's shape."""
        if constant in self.makers:
            return np.moveaxis(values, self.makers[constant], 0).reshape(self.count, -1).sum(1, np.float64)
        return self.by_input(constant, values).sum((1, 3), np.float64).ravel()

    def factors(self, gains: Array) -> dict[Constant, Array]:
        """What each constant is multiplied by."""
        found = {x: gains.reshape(-1, *(1,) * (x.rounded.ndim - axis - 1)) for x, axis in self.makers.items()}
        for each in self.readers:
            groups, outputs, inputs, _ = self.by_input(each, each.rounded).shape
            rows = (1 / gains).reshape(groups, inputs).repeat(outputs, 0)
            spread = rows.T if each.channel_axis else rows.reshape(*rows.shape, *(1,) * (each.rounded.ndim - 2))
            found[each] = found.get(each, 1) * spread
        return found


def channels_in(real: Graph, constants: Iterable[Constant], operands: Mapping[str, Operand]) -> list[Channels]:
    """`real` has real activations, whose types are among the `operands`."""
    walk = _Walk({x.name: x for x in constants if len(x.nodes) == 1 and not x.is_computed and not x.is_raw}, operands)
    for _, node in computing_nodes(real, {name: x for name, x in operands.items() if x.data is not None}):
        walk.visit(node)
    groups = dict.fromkeys(walk.groups.values())
    return [x for x in groups if x.is_closed and x.readers and x.axes.keys().isdisjoint(real.outputs)]


class _Walk:
    def __init__(self, constants: Mapping[str, Constant], operands: Mapping[str, Operand]) -> None:
        self._constants, self._operands = constants, operands
        self.groups: dict[str, Channels] = {}

    def visit(self, node: Node) -> None:
        is_known = all(name in self._operands for name in (*node.inputs, *node.outputs) if name)
        if node.op == "shape" or (is_known and self._passes(node)):
            return
        read = self._read_by_product(node) if is_known else ""
        for name in (each for at, each in enumerate(node.inputs) if each in self.groups and (at or each != read)):
            self.groups[name].is_closed = False
        if is_known:
            self._start(node)

    def _read_by_product(self, node: Node) -> str:
        """Record the node as a reader if its weights can divide the gains out of its input.

        Returns that input, or "".
        """
        if node.op not in _PRODUCTS or node.attrs.get("transpose_a"):
            return ""
        x, weights = node.inputs[0], self._constants.get(node.inputs[1])
        if not (group := self.groups.get(x)) or not weights or weights.channel_axis is None:
            return ""
        fits = node.op == "conv" or weights.rounded.shape[1 - weights.channel_axis] == group.count
        if not fits or group.axes[x] != self._channel_axis(node, x):
            return ""
        group.readers.append(weights)
        return x

    def _start(self, node: Node) -> None:
        """Start a group at a product, a normalisation or a multiplication, whose constants can apply the gains."""
        y, names = node.outputs[0], list(filter(None, node.inputs[1:]))
        if node.op in _PRODUCTS and (weights := self._constants.get(names[0])) and weights.channel_axis is not None:
            axis, makers = self._channel_axis(node, y), {weights: weights.channel_axis}
            found = self._along(names[1:], y, self._operands[y].ndim - 1, self._operands[y].shape[axis])
            self._open(y, axis, None if found is None else makers | found)
        elif (node.op == "layer_norm" and node.inputs[1:2] != ("",) and names) or node.op == "mul":
            names = names if node.op == "layer_norm" else [x for x in node.inputs if x in self._constants][:1]
            for axis, count in enumerate(self._operands[y].shape if names else ()):
                self._open(y, axis, self._along(names, y, axis, count))

    def _open(self, name: str, axis: int, makers: dict[Constant, int] | None) -> None:
        if makers and (count := self._operands[name].shape[axis]) > 1:
            self.groups[name] = Channels(count, {name: axis}, makers)

    def _along(self, names: list[str], result: str, axis: int, count: int) -> dict[Constant, int] | None:
        """Each constant with its channel axis. None unless all have one value per channel along the result's `axis`."""
        found = {}
        for name in names:
            own = axis - self._operands[result].ndim + self._operands[name].ndim
            if name not in self._constants or own < 0 or self._operands[name].shape[own] != count:
                return None
            found[self._constants[name]] = own
        return found

    def _passes(self, node: Node) -> bool:
        """If the inputs' gains pass through to its result, add the result to their group and return True."""
        sources = [name for name in node.inputs if name and self._operands[name].data is None]
        others = [name for name in node.inputs if name and name not in sources]
        carrying = sources if node.op in ("add", "sub") else node.inputs[:1]
        if node.op == "mul":  # The other factor may be a gate, as in squeeze-and-excitation or SwiGLU.
            carrying = [name for name in sources if name in self.groups and self.groups[name].is_closed][:1]
        if not carrying or not all(name in self.groups for name in carrying) or len(node.outputs) != 1:
            return False
        x, y = carrying[0], node.outputs[0]
        group, axis = self.groups[x], self._axis_after(node, x, self.groups[x].axes[x])
        if axis is None or self._operands[y].shape[axis] != group.count:
            return False
        added = self._along(others, y, axis, group.count) if node.op in ("add", "sub") else {}
        if added is None or any(
            self._axis_after(node, each, self.groups[each].axes[each]) != axis for each in carrying
        ):
            return False
        for other in {self.groups[name] for name in carrying} - {group}:
            group.axes |= other.axes
            group.makers |= other.makers
            group.readers += other.readers
            group.is_closed &= other.is_closed and other.count == group.count
            self.groups |= dict.fromkeys(other.axes, group)
        for gate in (each for at, each in enumerate(sources) if node.op == "mul" and at != sources.index(x)):
            self.groups.get(gate, Channels(0)).is_closed = False
        group.makers |= added
        group.axes[y], self.groups[y] = axis, group
        return True

    def _axis_after(self, node: Node, name: str, axis: int) -> int | None:
        """Where the channels of that input lie in the result; None if a gain does not go through the op."""
        x, y = self._operands[name], self._operands[node.outputs[0]]
        more = [self._operands[each].data if each else None for each in node.inputs[1:]] + [None] * 2
        is_settled = all(self._operands[each].data is not None for each in node.inputs[1:] if each)
        match node.op:
            case "identity" | "leaky_relu" | "resize":
                return axis
            case "add" | "sub":
                return axis + y.ndim - x.ndim
            case "mul" if all(self._operands[each].data is None for each in node.inputs):
                return axis + y.ndim - x.ndim
            case "mul" | "div" if is_settled and more[0] is not None and more[0].size == 1:
                return axis + y.ndim - x.ndim
            case "clip" if {abs(node.attrs["low"]), node.attrs["high"]} <= {0, math.inf}:
                return axis
            case "pool" if axis == self._channel_axis(node, name):
                return axis
            case "pad" if is_settled and (more[1] is None or not more[1].any()):
                return axis
            case "transpose" if more[0] is not None:
                return (more[0] % x.ndim).tolist().index(axis)
            case "reduce" if is_settled and node.attrs["kind"] in ("sum", "mean", "max", "min"):
                gone = reduced_axes(more[0], x.ndim, node.attrs["empty_means_all"])
                return None if axis in gone else axis - sum(x < axis for x in gone if not node.attrs["keep_dims"])
            case op if op in _RESHAPES:
                places = (at for at in range(y.ndim) if math.prod(y.shape[:at]) == math.prod(x.shape[:axis]))
                return next((at for at in places if y.shape[at] == x.shape[axis]), None)
        return None

    def _channel_axis(self, node: Node, name: str) -> int:
        return self._operands[name].ndim - 1 if node.attrs.get("channels_last", True) else 1
