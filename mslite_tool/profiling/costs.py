"""The arithmetic and the memory traffic of a layer, or of layers fused into one step."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from mslite_tool.graph import Layer
from mslite_tool.runtime.survey import Survey
from mslite_tool.runtime.waste import converts_only


@dataclass(frozen=True)
class Work:
    macs: int
    activation_bytes: int
    weight_bytes: int
    integer: bool  # the arithmetic is on integers

    @property
    def bytes(self) -> int:
        return self.activation_bytes + self.weight_bytes


def group_work(survey: Survey, group: Sequence[Layer]) -> Work:
    """For one execution. Tensors that pass only between the group's layers never reach memory."""
    graph, operands = survey.graph, survey.operands
    sizes: dict[str, int] = {}
    for layer in group:
        sizes |= survey.traffic(layer)
    for name in (name for layer in group for name in layer.outputs if name not in graph.outputs):
        if (readers := graph.consumers.get(name)) and all(reader in group for reader in readers):
            sizes.pop(name, None)
    macs = {layer: survey.cost(layer).macs for layer in group}
    heaviest = max(macs, key=macs.__getitem__)
    source = operands.get(heaviest.inputs[0]) if heaviest.inputs else None
    integer = bool(source and source.dtype.kind in "iu")
    if not integer and any(graph.tensors[name].quant for layer in group[1:] for name in layer.outputs):
        integer, sizes = True, dict(_as_stored(survey, name, size) for name, size in sizes.items())
    weights = sum(size for name, size in sizes.items() if graph.is_constant(name))
    return Work(sum(macs.values()), sum(sizes.values()) - weights, weights, integer and macs[heaviest] > 0)


def _as_stored(survey: Survey, name: str, size: int) -> tuple[str, int]:
    """A step that has absorbed the quantisation of its result reads the integers behind its float inputs."""
    maker = survey.graph.producers.get(name)
    if maker and converts_only(maker) and (stored := survey.operands.get(maker.inputs[0])) and stored.nbytes < size:
        return maker.inputs[0], stored.nbytes
    return name, size
