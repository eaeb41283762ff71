"""What experiments cost. Work is counted in multiply-adds, so a slow machine makes the same ones as a fast one."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from mslite_tool.graph import Layer
from mslite_tool.ops import OPS, Trait, has
from mslite_tool.runtime.survey import Survey

SECOND = 4e10  # One core of a recent laptop does this many multiply-adds in a second.
# From timings of our executor.
_RUN_PER_BYTE, _RUN_PER_LAYER = 5, 1e6
_RUN_PER_STEP = 5e6  # Each time step of a recurrent layer runs in NumPy.
_SELECT_PER_BYTE = 5000  # suppression goes over all the candidates for each box that it keeps
_PLAN_PER_BYTE, _PLAN_PER_LAYER = 20, 2e7


@dataclass
class Budget:
    left: float

    @property
    def is_spent(self) -> bool:
        return self.left <= 0


def cost_of_running(survey: Survey, layers: Iterable[Layer]) -> float:
    def cost(layer: Layer) -> float:
        own, selects = survey.cost(layer), any(has(node, Trait.SELECTS) for node in layer.nodes)
        sequences = (survey.operands.get(node.inputs[0]) for node in layer.nodes if "time" in OPS[node.op].axes)
        steps = sum(x.shape[0] for x in sequences if x)
        return (
            _RUN_PER_STEP * steps
            + own.macs
            + (_SELECT_PER_BYTE if selects else _RUN_PER_BYTE) * own.bytes
            + _RUN_PER_LAYER
        )

    return sum(cost(each) for each in layers if survey.graph.varies(each))


def cost_of_planning(survey: Survey, layers: Iterable[Layer]) -> float:
    return sum(_PLAN_PER_BYTE * survey.cost(each).bytes + _PLAN_PER_LAYER for each in layers)
