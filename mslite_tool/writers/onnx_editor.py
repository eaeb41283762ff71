"""Change the nodes and constants of an ONNX model, and keep all else."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from graphlib import TopologicalSorter
from typing import Any, Literal, get_args, get_origin

import numpy as np
import onnx
from onnx import helper, numpy_helper

from mslite_tool.errors import UnsupportedError
from mslite_tool.graph import Array, Graph, Layer
from mslite_tool.importers.onnx.file import WEIGHTS_ARE_NO_INPUTS
from mslite_tool.importers.onnx.translators import TRANSLATORS
from mslite_tool.importers.onnx.weights import Weights, external_place
from mslite_tool.writers.onnx import (
    LARGEST_FILE,
    external_tensors,
    read_in_bodies,
    reads,
    serialised,
)

_TYPE = onnx.defs.OpSchema.AttrType
_KINDS: dict[Any, type] = {_TYPE.INT: int, _TYPE.FLOAT: float, _TYPE.INTS: tuple, _TYPE.FLOATS: tuple}
_PADDINGS = ("pads", "auto_pad")  # a node may have only one of them


class OnnxEditor:
    """`nodes` may be changed and added to. `makers` and `readers` stay as the file had them."""

    def __init__(self, graph: Graph) -> None:
        assert graph.path
        # Our own reader finds the external data, since onnx refuses the links that model caches are made of.
        self._model, self._weights = onnx.load(graph.path, load_external_data=False), Weights(graph.path)
        self._graph, self._shown = self._model.graph, graph.outputs
        self.nodes = _in_running_order(list(self._graph.node))
        self.makers = {name: node for node in self.nodes for name in node.output}
        self.readers: dict[str, list[Any]] = {}
        for node in self.nodes:
            for name in dict.fromkeys(node.input):
                self.readers.setdefault(name, []).append(node)
        self._stored = {each.name: each for each in self._graph.initializer}
        self._taken = {*self._stored, *self.makers, *(each.name for each in self._graph.input)}
        self.opset = max((x.version for x in self._model.opset_import if x.domain in ("", "ai.onnx")), default=0)

    def check_size(self) -> None:
        """The result is one file, which takes in all the external data."""
        if sum(external_place(each)[2] for each in external_tensors(self._model)) >= LARGEST_FILE:
            raise UnsupportedError("the repaired model would be over 2 GiB, too large for one ONNX file; use --recipe")

    def value(self, name: str) -> Array:
        """Exporters pass equal constants through Identity and Cast nodes."""
        if name in self._stored:
            return self._weights.dense(self._stored[name])
        node = self.makers[name]
        if node.op_type == "Cast":
            return self.value(node.input[0]).astype(helper.tensor_dtype_to_np_dtype(node.attribute[0].i))
        return self.value(node.input[0]) if node.input else self._weights.dense(node.attribute[0].t)

    def new_name(self, wanted: str) -> str:
        while wanted in self._taken:
            wanted += "_"
        self._taken.add(wanted)
        return wanted

    def constant(self, value: Any, dtype: Any = None) -> str:
        name = self.new_name(f"constant_{len(self._stored)}")
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value, dtype, order="C"), name))
        self._stored[name] = stored = self._graph.initializer[-1]
        if self._model.ir_version < WEIGHTS_ARE_NO_INPUTS:
            self._graph.input.append(helper.make_tensor_value_info(name, stored.data_type, stored.dims))
        return name

    def attributes(self, layer: Layer) -> dict[str, type | Sequence[object]]:
        node, found = self.makers[layer.outputs[0]], dict[str, type | Sequence[object]]()
        translator = TRANSLATORS.get((node.domain, node.op_type))
        if translator and onnx.defs.has(node.op_type, node.domain):
            for name, each in onnx.defs.get_schema(node.op_type, self.opset, node.domain).attributes.items():
                known = translator.attributes.get(name)
                choices = get_args(known.annotation) if known and get_origin(known.annotation) is Literal else ()
                found[name] = choices or _KINDS.get(each.type, ())
        return found

    def set_attribute(self, layer: Layer, name: str, value: Any) -> None:
        node = self.makers[layer.outputs[0]]
        kept = [each for each in node.attribute if each.name not in (_PADDINGS if name in _PADDINGS else [name])]
        del node.attribute[:]
        node.attribute.extend([*kept, helper.make_attribute(name, value)])

    def set_constant(self, layer: Layer, name: str, data: Array) -> None:
        node, new = self.makers[layer.outputs[0]], self.constant(data)
        node.input[:] = [new if each == name else each for each in node.input]

    def move_to(self, node: Any, domain: str) -> None:
        node.domain = domain
        if all(each.domain != domain for each in self._model.opset_import):
            self._model.opset_import.append(helper.make_opsetid(domain, 1))

    def fix_weights(self, names: Collection[str]) -> None:
        """So that they are no inputs."""
        inputs = [each for each in self._graph.input if each.name not in names]
        del self._graph.input[:]
        self._graph.input.extend(inputs)

    def forget_output_shapes(self) -> None:
        for each in self._graph.output:
            for extent in each.type.tensor_type.shape.dim:
                extent.Clear()

    def finished(self) -> bytes:
        """Without the nodes that only pass a value on, and all that nothing reads."""
        graph, captured = self._graph, {name for node in self.nodes for name in read_in_bodies(node)}
        needed = {*(each.name for each in graph.output), *captured}
        aliases: dict[str, str] = {}
        for node in self.nodes:
            node.input[:] = [aliases.get(name, name) for name in node.input]
            if node.op_type == "Identity" and node.output[0] not in needed and node.output[0] not in self._shown:
                aliases[node.output[0]] = node.input[0]
        kept = []
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.output):
                kept.append(node)
                needed.update(node.input)
        weights = [each for each in graph.initializer if each.name in needed]
        inputs = [each for each in graph.input if each.name in needed or each.name not in self._stored]
        rebuilt = helper.make_graph(
            kept[::-1],
            graph.name,
            inputs,
            list(graph.output),
            weights,
            graph.doc_string,
            sparse_initializer=list(graph.sparse_initializer),
        )
        graph.CopyFrom(rebuilt)
        for tensor in list(external_tensors(self._model)):
            tensor.CopyFrom(numpy_helper.from_array(self._weights.dense(tensor), tensor.name))
        return serialised(self._model)


def _in_running_order(nodes: list[Any]) -> list[Any]:
    """Some converters append the nodes that they add."""
    places = {name: at for at, node in enumerate(nodes) for name in filter(None, node.output)}
    needs = {at: [places[name] for name in reads(node) if name in places] for at, node in enumerate(nodes)}
    is_sorted = all(each < at for at, own in needs.items() for each in own)
    return nodes if is_sorted else [nodes[at] for at in TopologicalSorter(needs).static_order()]


def become(node: Any, op: str, inputs: list[str], /, **attributes: Any) -> None:
    node.op_type, node.domain, node.input[:] = op, "", inputs
    del node.attribute[:]
    node.attribute.extend(helper.make_attribute(*each) for each in attributes.items())
