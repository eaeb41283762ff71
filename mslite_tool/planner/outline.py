"""A stage's units after fusion, which serve inputs of other shapes too.

The passes that make them may rely on ranks, on which tensors have the same shape, and on the values of constants.
Anything else about extents is for the lowerings to look at.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

from mslite_tool.graph import is_float
from mslite_tool.ops import Operand
from mslite_tool.ops.views import VIEW_OPS
from mslite_tool.planner.attention import to_attention
from mslite_tool.planner.fusion import fuse
from mslite_tool.planner.half import without_round_trips
from mslite_tool.planner.patterns import recognise
from mslite_tool.planner.qdq import to_integer_ops
from mslite_tool.planner.resizing import Operands, Resizer
from mslite_tool.planner.schedule import Schedule
from mslite_tool.planner.stage import Stage
from mslite_tool.planner.unit import Unit


class Outline:
    def __init__(self, schedule: Schedule, stage: Stage, fused: bool, unsteady: Collection[str]) -> None:
        """`unsteady` are numbers that are worked out from shapes and have been seen to change. None is fused."""

        def is_wanted(name: str) -> bool:
            return schedule.outlives(name, stage.end)

        self._schedule, self.stage = schedule, stage
        self.wanted = [name for node in stage.nodes for name in node.outputs if is_wanted(name)]
        units = [_without_values(unit, unsteady) for unit in stage.units] if unsteady else stage.units
        units = recognise(without_round_trips(units, is_wanted), is_wanted) if fused else units
        units = fuse(units, is_wanted, across_layers=fused)
        units = to_attention(units, is_wanted) if fused else units
        self.units = to_integer_ops(units, stage.operands, schedule.dequantized, is_wanted) if fused else units

    def holds_for(self, operands: Operands) -> bool:
        return not any(map(operands.has_changed, self._absorbed))

    def unsteady(self, operands: Operands) -> list[str]:
        return [name for name in self._absorbed if operands.has_changed(name) and is_float(operands[name].dtype)]

    @cached_property
    def resizer(self) -> Resizer:
        return Resizer(self.stage, self._schedule.graph.tensors)

    @cached_property
    def _absorbed(self) -> list[str]:
        """The constants that come from shapes, and whose values have gone into fused units."""
        found: list[str] = []
        for unit in self.units:
            parts = (part for part in unit.parts if part.op not in VIEW_OPS)
            inputs = (each for part in parts for each in zip(part.node.inputs, part.operands, strict=True))
            found += Counter(name for name, x in inputs if x and x.data is not None) - Counter(unit.reads)
        return [name for name in found if name not in self._schedule.constants]


def _without_values(unit: Unit, names: Collection[str]) -> Unit:
    pairs = zip(unit.node.inputs, unit.operands, strict=True)
    return replace(unit, operands=tuple(Operand(x.dtype, x.shape) if x and name in names else x for name, x in pairs))
