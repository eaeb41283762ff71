"""Subgraphs to graphs: declare the tensors, then translate each operator to a layer."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from mslite_tool import limits
from mslite_tool.errors import ModelError, UnsupportedError, blaming
from mslite_tool.graph import Array, Format, Graph, Quant, Signature
from mslite_tool.importers.builder import GraphBuilder, Names
from mslite_tool.importers.tflite.file import OMITTED, File, FileSignature, Operator, Subgraph
from mslite_tool.importers.tflite.layer import translate
from mslite_tool.importers.tflite.site import Site
from mslite_tool.importers.tflite.tensors import FileTensor
from mslite_tool.importers.tflite.variables import VARIABLE_OPERATORS, Variables
from mslite_tool.importers.unknown import NO_DATA

# Operators for which a scale on a 32- or 64-bit tensor has a meaning. Elsewhere it is a leftover.
_WIDE_SCALES = ("CONV", "FULLY_CONNECTED", "LSTM", "SVDF", "QUANTIZE")
_READERS_OF_BLOCKS = ("FULLY_CONNECTED", "EMBEDDING_LOOKUP", "DEQUANTIZE")


class Importer:
    def __init__(self, file: File) -> None:
        self._subgraphs, self._weight_files = file.subgraphs, file.weight_files
        usable = (each for each in file.signatures if each.subgraph < len(file.subgraphs))
        self.signatures = tuple(_signature(each, file.subgraphs[each.subgraph]) for each in usable)
        self._recurrent_state: dict[str, str] = {}
        self._bodies: dict[int, Graph] = {}
        self._open: list[int] = []

    def model(self, signature: Signature | None) -> Graph:
        index, variables = signature.subgraph if signature else 0, Variables()
        graph = self.graph(index, GraphBuilder(Format.TFLITE), variables)
        graph = replace(graph, state=variables.state, recurrent_state=self._recurrent_state)
        return replace(graph, signature=signature, signatures=self.signatures, weight_files=self._weight_files)

    def body(self, index: int, parent: GraphBuilder) -> Graph:
        if index not in self._bodies:
            self._bodies[index] = self.graph(index, parent.body(), None)
        return self._bodies[index]

    def graph(self, index: int, builder: GraphBuilder, variables: Variables | None) -> Graph:
        if not 0 <= index < len(self._subgraphs):
            raise ModelError(f"it calls subgraph {index}, but there are {len(self._subgraphs)}")
        if index in self._open:
            raise ModelError(f"subgraph {index} calls itself")
        self._open.append(index)
        subgraph = self._subgraphs[index]
        title = subgraph.name or (f"subgraph{index}" if index else "main")
        names = _declare(subgraph, builder)
        for position, operator in enumerate(subgraph.operators):
            name = f"{title}/" * (len(self._open) > 1) + f"{operator.builtin}-{position}"
            self._layer(name, operator, subgraph, names, builder, variables)
        self._open.pop()
        return builder.finish(title, (names[i] for i in subgraph.inputs), (names[i] for i in subgraph.outputs))

    def _layer(
        self,
        name: str,
        operator: Operator,
        subgraph: Subgraph,
        names: dict[int, str],
        builder: GraphBuilder,
        variables: Variables | None,
    ) -> None:
        inputs, outputs = ([names[i] for i in indices] for indices in (operator.inputs, operator.outputs))
        if variables is not None and operator.type in VARIABLE_OPERATORS:
            variables.layer(name, operator, inputs, outputs, builder, lambda i, v: self.graph(i, builder.body(), v))
            return
        with builder.layer(name, operator.type, inputs, outputs, operator.options, unknown=operator.unknown):
            stored = (subgraph.tensors[i] for i in (*operator.inputs, *operator.outputs) if i != OMITTED)
            in_blocks = next((each for each in stored if each.blocks), None)
            if in_blocks and operator.type not in _READERS_OF_BLOCKS:
                raise UnsupportedError(f"tensor {in_blocks.name!r} is quantised by blocks")
            if operator.type in VARIABLE_OPERATORS:
                raise UnsupportedError("variables are not supported inside loops and branches")
            intermediates = [subgraph.tensors[i] for i in operator.intermediates if i != OMITTED]
            for each in intermediates:
                if each.unsupported:
                    raise UnsupportedError(f"tensor {each.name!r}: {each.unsupported}")
            quants, blocks = [each.quant for each in intermediates], in_blocks.blocks if in_blocks else None
            site = Site(builder, outputs, quants, blocks, lambda index: self.body(index, builder))
            builder.bind(outputs, translate(site, operator, inputs))
            self._recurrent_state |= site.state


def _signature(stored: FileSignature, subgraph: Subgraph) -> Signature:
    """With the names that `_declare` gives to the tensors when the subgraph is the model."""
    taken = Names()
    names = {i: taken.claim(_name(subgraph, i)) for i in dict.fromkeys((*subgraph.inputs, *subgraph.outputs))}
    inputs = {alias: names[i] for alias, i in stored.inputs.items() if i in subgraph.inputs}
    outputs = {alias: names[i] for alias, i in stored.outputs.items() if i in subgraph.outputs}
    return Signature(stored.name, stored.subgraph, inputs, outputs)


def _name(subgraph: Subgraph, index: int) -> str:
    return subgraph.tensors[index].name or f"tensor{index}"


def _declare(subgraph: Subgraph, builder: GraphBuilder) -> dict[int, str]:
    """The graph's name for each tensor in use. Inputs and outputs go first, to keep the file's."""
    written = {*subgraph.inputs, *(i for operator in subgraph.operators for i in operator.outputs)}
    used = dict.fromkeys((*subgraph.inputs, *subgraph.outputs))
    scaled: set[int] = set()
    for operator in subgraph.operators:
        used.update(dict.fromkeys((*operator.inputs, *operator.outputs)))
        if any(word in operator.builtin for word in _WIDE_SCALES):
            scaled.update(operator.inputs, operator.outputs)
    used.pop(OMITTED, None)
    fed, names = set(subgraph.inputs), {OMITTED: ""}
    for index in used:
        tensor = subgraph.tensors[index]
        if tensor.dtype is not None and tensor.dtype.itemsize > 2 and index not in scaled:
            tensor = replace(tensor, quant=None)
        with blaming(f"tensor {tensor.name!r}"):
            _check_zero_points(tensor)
            data = None if index in fed else tensor.data if index in written else _initial_value(tensor)
        shape = tensor.signature if tensor.signature or index in fed or data is not None else None
        names[index] = builder.tensor(_name(subgraph, index), tensor.dtype, shape, tensor.quant, data)
        if tensor.unsupported:
            builder.mark_unreadable(names[index], tensor.unsupported)
    return names


def _check_zero_points(tensor: FileTensor) -> None:
    if tensor.quant and tensor.dtype is not None and not tensor.blocks:  # those of blocks are subtracted as floats
        bounds = np.iinfo(tensor.dtype)
        zero_points = np.asarray(tensor.quant.zero_points)
        if ((zero_points < bounds.min) | (zero_points > bounds.max)).any():
            raise ModelError(f"a zero point does not fit {tensor.dtype}")


def _initial_value(tensor: FileTensor) -> Array | None:
    """A recurrent layer's state starts each run at zero. An empty constant has no buffer."""
    if tensor.unsupported:
        return NO_DATA
    if tensor.data is not None or tensor.dtype is None or not (tensor.is_state or 0 in tensor.shape):
        return tensor.data
    limits.TENSOR_BYTES.check(math.prod(tensor.shape) * tensor.dtype.itemsize, f"shape {list(tensor.shape)}")
    return np.broadcast_to(np.array(_zero(tensor.quant), tensor.dtype), tensor.shape)


def _zero(quant: Quant | None) -> int:
    return quant.zero_point if quant else 0
