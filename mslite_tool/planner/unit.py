"""The planner's working form of a node: typed, and free to grow by fusion."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kernels_cy.parameters import IDENTITY, Activation
from mslite_tool.graph import Array, Layer, Node
from mslite_tool.ops import Operand


@dataclass(eq=False, slots=True)  # never changed, but freezing it would make each new shape slower to plan
class Unit:
    """Computes activation(node * scale + shift + addend). `scale` and `shift` have one value, or one per channel.

    A unit with such an epilogue remembers the plain `parts` that it stands for, which run if no kernel takes it whole.
    """

    node: Node
    layers: tuple[Layer, ...]
    operands: tuple[Operand | None, ...]
    results: tuple[Operand, ...]
    scale: Array | None = None
    shift: Array | None = None
    addend: str = ""
    activation: Activation = IDENTITY
    parts: tuple[Unit, ...] = field(default=(), repr=False)
    origin: Unit | None = field(default=None, init=False, repr=False)  # the unit that this is, with other extents

    @property
    def op(self) -> str:
        return self.node.op

    @property
    def attrs(self) -> Mapping[str, Any]:
        return self.node.attrs

    @property
    def y(self) -> Operand:
        return self.results[0]

    @property
    def reads(self) -> list[str]:
        return [name for name in (*self.node.inputs, self.addend) if name]

    @property
    def has_epilogue(self) -> bool:
        return self.scale is not None or bool(self.addend) or self.activation != IDENTITY

    @property
    def is_float32(self) -> bool:
        return all(x is None or (x.dtype == np.float32 and not x.quant) for x in (*self.operands, self.y))

    def typed(self, known: Mapping[str, Operand]) -> Unit:
        """The same work on tensors of these types. Its parts keep theirs."""
        node = self.node
        operands = tuple([known[name] if name else None for name in node.inputs])
        results = tuple([known[name] for name in node.outputs])
        epilogue = self.scale, self.shift, self.addend, self.activation
        unit = Unit(node, self.layers, operands, results, *epilogue, self.parts)
        unit.origin = self
        return unit

    def operand(self, index: int) -> Operand:
        """An input that the op cannot do without."""
        operand = self.operands[index]
        assert operand is not None
        return operand

    def constant(self, index: int) -> Array | None:
        operand = self.operands[index] if index < len(self.operands) else None
        return operand.data if operand else None


def merged(units: list[Unit]) -> tuple[tuple[Layer, ...], tuple[Unit, ...]]:
    """The layers and parts of a unit that replaces `units`, which are in running order."""
    layers = dict.fromkeys(layer for unit in units for layer in unit.layers)
    return tuple(layers), tuple(part for unit in units for part in unit.parts or (unit,))
