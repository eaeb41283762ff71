"""The type of every tensor and the cost of every layer, for given inputs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from mslite_tool.graph import Graph, Layer, Tensor, Value
from mslite_tool.ops import Operand, macs
from mslite_tool.planner.infer import infer_graph
from mslite_tool.runtime.executor import Executor, Options, naming_file

_PARTIAL_READERS = ("gather", "slice", "strided_slice", "shape")  # the start of the ops' names


@dataclass(frozen=True)
class Cost:
    parameters: int  # elements of the weights that the layer reads
    macs: int
    bytes: int  # read and written, weights included


@dataclass(frozen=True)
class Survey:
    """`operands` has the type of each tensor that could be settled, and the data of constant ones."""

    graph: Graph
    operands: Mapping[str, Operand]
    list_lengths: Mapping[str, int] = field(default_factory=dict)  # of the values that are tensor lists

    def cost(self, layer: Layer) -> Cost:
        """For one execution, counting only what is known."""
        per_byte = next((8 // node.attrs["bits"] for node in layer.nodes if node.op == "unpack_bits"), 1)
        parameters = sum(_parameters(self.graph.tensors[name], per_byte) for name in dict.fromkeys(layer.inputs))
        return Cost(parameters, self._macs(layer), sum(self.traffic(layer).values()))

    def traffic(self, layer: Layer) -> dict[str, int]:
        """The bytes that it reads or writes of each tensor. A lookup reads no more of its table than it returns."""
        read, written = (
            {name: self.operands[name].nbytes for name in names if name in self.operands}
            for names in (layer.inputs, layer.outputs)
        )
        if any(node.op.startswith(_PARTIAL_READERS) for node in layer.nodes) and not self._macs(layer):
            read = {name: min(size, sum(written.values())) for name, size in read.items()}
        return read | written

    def _macs(self, layer: Layer) -> int:
        known = self.operands
        return sum(
            macs(node, [known.get(name) for name in node.inputs], known[node.outputs[0]])
            for node in layer.nodes
            if node.outputs and all(name in known for name in (*node.inputs, node.outputs[0]) if name)
        )


def _parameters(tensor: Tensor, per_byte: int) -> int:
    """Integers with no scale are sizes or indices, but for matrices of bytes, whose scales are a layer's inputs."""
    if (data := tensor.data) is None:
        return 0
    if tensor.quant or data.dtype.kind not in "iub":
        return data.size
    return data.size * per_byte if data.ndim > 1 and data.dtype in (np.int8, np.uint8) else 0


def survey(graph: Graph, feeds: Mapping[str, Value]) -> Survey:
    """Works from shapes alone where it can, and runs the graph only if that leaves gaps.

    With layers that cannot run, what depends on them stays unknown.
    """
    with naming_file(graph):
        operands = infer_graph(graph, feeds)
    names = [name for layer in graph.walk() for node in layer.nodes for name in node.outputs]
    missing = [name for name in names if name not in operands]
    lengths = {name: len(value) for name, value in feeds.items() if isinstance(value, list)}
    if missing and not any(layer.unsupported for layer in graph.walk()):
        missing += [name for layer in graph.walk() for body in layer.bodies for name in body.inputs]
        for name, value in Executor(graph, missing, Options(fuse=False, once=True)).run(feeds).items():
            if isinstance(value, np.ndarray):
                operands[name] = Operand(value.dtype, value.shape, graph.tensors[name].quant)
            elif value is not None:
                lengths[name] = len(value)
    return Survey(graph, operands, lengths)
