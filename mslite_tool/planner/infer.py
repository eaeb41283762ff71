"""Settle types and fold constants, node by node."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from mslite_tool.errors import blaming
from mslite_tool.graph import Array, Graph, Node, Tensor, TensorType, Value
from mslite_tool.ops import OPS, Operand, ValueUnknown, evaluate, infer

_WORTH_REMEMBERING = 256  # elements; fewer are likely to be shape arithmetic, which changes with each input


class _Folded(NamedTuple):
    sources: Sequence[object]  # the node's inputs, and the declarations of all its tensors
    results: list[Value]


_FOLDED: WeakKeyDictionary[Node, _Folded] = WeakKeyDictionary()


def fold(node: Node, values: list[Value], tensors: Mapping[str, Tensor]) -> list[Value]:
    """The results for constant inputs. Derived weights are remembered for all the graphs that share the node."""
    if node.op == "shape" or not any(isinstance(x, np.ndarray) and x.size > _WORTH_REMEMBERING for x in values):
        return evaluate(node, values, tensors)
    sources = [*values, *(tensors[name] for name in (*node.inputs, *node.outputs) if name)]
    if (known := _FOLDED.get(node)) is None or not all(map(operator.is_, known.sources, sources)):
        known = _FOLDED[node] = _Folded(sources, list(map(frozen, evaluate(node, values, tensors))))
    return known.results


def frozen(value: Value) -> Value:
    if isinstance(value, np.ndarray) and value.flags.writeable:
        value = value.view()
        value.flags.writeable = False
    return value


def settle(node: Node, operands: list[Operand | None], tensors: Mapping[str, Tensor]) -> list[Operand] | None:
    """The node's results, with data if it folds. None if only running it can tell their types.

    Raises `ValueUnknown` if their shapes hang on the value of an input that has no data.
    """
    if node.op == "shape":
        operands = [x and Operand.holding(x.hollow) for x in operands]
    if OPS[node.op].foldable and all(x is None or x.data is not None for x in operands):
        values = fold(node, [x.data if x else None for x in operands], tensors)
        arrays = [value for value in values if isinstance(value, np.ndarray)]
        if len(arrays) < len(values):
            return None
        return [Operand.holding(array, tensors[name].quant) for name, array in zip(node.outputs, arrays, strict=True)]
    types = infer(node, operands, tensors)
    return None if types is None else [Operand(t.dtype, t.shape, t.quant) for t in types]


class _Dequantized(Operand):
    """Weights that are widened only if their values are read. Sizes need none, and 4 bits would become 32."""

    def __init__(self, stored: TensorType, node: Node, values: list[Value], tensors: Mapping[str, Tensor]) -> None:
        TensorType.__init__(self, stored.dtype, stored.shape, stored.quant)
        self._source = node, values, tensors

    @cached_property
    def data(self) -> Array:
        return np.asarray(fold(*self._source)[0])


def _deferred(node: Node, operands: list[Operand | None], tensors: Mapping[str, Tensor]) -> list[Operand] | None:
    if node.op not in ("convert", "dequantize") or any(x and x.data is None for x in operands):
        return None
    values: list[Value] = [x.data if x else None for x in operands]
    return [_Dequantized(y, node, values, tensors) for y in infer(node, operands, tensors) or ()]


def infer_graph(graph: Graph, feeds: Mapping[str, Value]) -> dict[str, Operand]:
    """Every tensor whose type follows from the types of `feeds`; their values are not used."""
    tensors = graph.tensors
    used = [tensors[name] for layer in graph.walk() for name in layer.reads] + [tensors[n] for n in graph.outputs]
    known = {t.name: Operand.holding(t.data, t.quant) for t in used if t.data is not None}
    for name, value in feeds.items():
        if isinstance(value, np.ndarray):
            known[name] = Operand(value.dtype, value.shape, tensors[name].quant)
    for layer in graph.layers:
        with blaming(layer.label):
            for node in layer.nodes:
                if all(name in known for name in node.inputs if name):
                    operands = [known.get(name) for name in node.inputs]
                    try:
                        results = _deferred(node, operands, tensors) or settle(node, operands, tensors)
                    except ValueUnknown:
                        continue
                    known.update(zip(node.outputs, results or (), strict=False))
    return known
