"""The real values that a quantised tensor can hold."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from mslite_tool.graph import Array, Graph, Layer, Tensor

_ONNX_CONVERTERS = ("QuantizeLinear", "DequantizeLinear")


@dataclass(frozen=True)
class Levels:
    """Evenly spaced values, `step` apart from `low` to `high`. The default is no limit at all."""

    step: float = 0.0
    low: float = -math.inf
    high: float = math.inf

    @classmethod
    def of(cls, tensor: Tensor) -> Levels:
        if not tensor.quant:
            return cls()
        scales, zeros = np.array(tensor.quant.scales, float), np.array(tensor.quant.zero_points, float)
        if tensor.dtype is None or tensor.dtype.kind not in "iu":
            return cls(float(scales.max()))
        low, high = ((bound - zeros) * scales for bound in tensor.quant.bounds(tensor.dtype))
        return cls(float(scales.max()), float(low.min()), float(high.max()))

    @classmethod
    def covering(cls, low: float, high: float, count: int = 256, is_symmetric: bool = False) -> Levels:
        """`count` levels from about `low` to `high`, with zero among them."""
        if is_symmetric:
            half = count // 2
            step = float(np.float32(max(-low, high) / (half - 1))) or 1.0
            return cls(step, -half * step, (half - 1) * step)
        low, high = min(low, 0), max(high, 0)
        step = float(np.float32((high - low) / (count - 1))) or 1.0
        below = round(-low / step)
        return cls(step, -below * step, (count - 1 - below) * step)

    def refitted(self, low: float, high: float) -> Levels:
        """The same number of levels over another range. Symmetric ones stay symmetric, as some runtimes require."""
        return Levels.covering(low, high, self.count, self.is_symmetric)

    @property
    def is_symmetric(self) -> bool:
        return round(-self.low / self.step) == self.count // 2

    @property
    def count(self) -> int:
        return round((self.high - self.low) / self.step) + 1

    def __or__(self, other: Levels) -> Levels:
        """The levels of values that pass through both: the coarser step and the common range."""
        return Levels(max(self.step, other.step), max(self.low, other.low), min(self.high, other.high))

    @property
    def starts_at_zero(self) -> bool:
        """Such a range does a ReLU's work, and quantisers then drop the ReLU."""
        return abs(self.low) < self.step / 2

    def clamp(self, values: Array) -> Array:
        return values if math.isinf(self.low) and math.isinf(self.high) else np.clip(values, self.low, self.high)


def only_converts(layer: Layer) -> bool:
    """Whether the layer only quantises or dequantises. In a float16 model, that includes a cast."""
    ops = [node.op for node in layer.nodes if node.op != "identity"]
    return ops == ["convert"] or (sorted(ops) == ["cast", "convert"] and layer.type in _ONNX_CONVERTERS)


def reads_values(layer: Layer, name: str) -> bool:
    """Whether it uses more of the tensor than its shape."""
    return any(name in node.inputs and node.op != "shape" for node in layer.nodes)


def quantised_form(graph: Graph, name: str) -> str:
    """The quantised tensor that a float one is only converted from or to; else `name` itself."""
    if graph.tensors[name].quant:
        return name
    maker, readers = graph.producers.get(name), graph.consumers.get(name, [])
    if maker and only_converts(maker):
        source = next(node for node in maker.nodes if node.op == "convert").inputs[0]
        if graph.tensors[source].quant:
            return source
    if name in graph.outputs or not all(map(only_converts, readers)):
        return name
    # Each reader may have a quantiser of its own, as TensorRT wants it.
    quants = {graph.tensors[each.outputs[0]].quant for each in readers}
    return readers[0].outputs[0] if len(quants) == 1 and None not in quants else name


def declared_levels(graph: Graph, name: str) -> Levels:
    return Levels.of(graph.tensors[quantised_form(graph, name)])
