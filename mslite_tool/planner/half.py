"""Let float16 layers hand their results on in float32, as ONNX Runtime does on a CPU."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mslite_tool.graph import Layer, Node
from mslite_tool.ops import Trait, has
from mslite_tool.planner.unit import Unit


def without_round_trips(units: list[Unit], is_wanted: Callable[[str], bool]) -> list[Unit]:
    """A result keeps its digits, and still overflows and underflows. A cast that is a layer of its own still rounds.

    So does a result with several readers: they may compare it with a copy of itself, as in finding peaks.
    """
    uses = Counter(name for unit in units for name in unit.reads)
    makers = {name: unit for unit in units for name in unit.node.outputs if uses[name] == 1 and not is_wanted(name)}
    result = {unit: unit for unit in units}
    for widening in (unit for unit in units if _is_inner_cast(unit, np.float16, np.float32)):
        copies, maker = [], makers.get(widening.node.inputs[0])
        while maker and (maker.op == "identity" or _is_cast(maker, np.float16, np.float16)):
            copies.append(maker)
            maker = makers.get(maker.node.inputs[0])
        if maker and _is_inner_cast(maker, np.float32, np.float16) and not _decides(widening.layers[0]):
            for unit in (*copies, maker):
                del result[unit]
            node = Node("half_range", maker.node.inputs, widening.node.outputs)
            result[widening] = replace(widening, node=node, layers=maker.layers, operands=maker.operands)
    return list(result.values())


def _decides(layer: Layer) -> bool:
    return any(has(node, Trait.DECIDES) for node in layer.nodes)


def _is_cast(unit: Unit, source: type, target: type) -> bool:
    return unit.op == "cast" and unit.operand(0).dtype.type is source and unit.y.dtype.type is target


def _is_inner_cast(unit: Unit, source: type, target: type) -> bool:
    return _is_cast(unit, source, target) and any(node.op not in ("cast", "identity") for node in unit.layers[0].nodes)
