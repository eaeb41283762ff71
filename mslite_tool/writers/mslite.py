"""Cut a MindSpore Lite model."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from mslite_tool.errors import UnsupportedError
from mslite_tool.graph import Format, Graph
from mslite_tool.importers.builder import GraphBuilder
from mslite_tool.importers.mslite.file import ModelFile
from mslite_tool.importers.mslite.schema import DTYPES, IDENTIFIER, SCALARS, fields_of, primitive_name
from mslite_tool.importers.mslite.tensors import declare_tensors
from mslite_tool.importers.slots import STRING, Layout
from mslite_tool.writers.base import Cut, Cutter, Typed
from mslite_tool.writers.flatbuffer import Table, Vector, file_of, read_table, scalar, unknown_fields

_VARIABLE = 2  # the `nodeType` of a tensor that holds no constant


class MsliteCutter(Cutter[int]):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self._file = file = ModelFile(self.path)
        if len(file.subgraphs) > 1 or graph.effects:
            raise UnsupportedError("a .ms model that has loops, branches or training steps cannot be cut")
        self._root = read_table(memoryview(self.path.read_bytes()), layout_of("MetaGraph"))
        self.nodes = [(each.inputs, each.outputs) for each in file.operators]
        declared = declare_tensors(file, GraphBuilder(Format.MSLITE)).items()
        self.keys = {each.name: index for index, each in declared if not graph.is_constant(each.name)}

    def cut(self, given: Collection[str], outputs: Sequence[str], types: Mapping[str, Typed]) -> Cut:
        places, inputs = self.needed(given, outputs)
        ends = [[self.keys[name] for name in names] for names in (inputs, outputs)]
        numbers = {index: at for at, index in enumerate(dict.fromkeys((*ends[0], *self.used_by(places), *ends[1])))}

        def counted(indices: Iterable[int]) -> Vector:
            return Vector.of(map(numbers.__getitem__, indices))

        tensors = {index: whole_tensor(self._file, self._root, index) for index in numbers}
        for name in (*inputs, *outputs):
            tensors[self.keys[name]] |= table_of("Tensor", name=Vector.text(name))
            if name in inputs and name not in self.graph.inputs:
                dtype = type_id(types[name].dtype)
                known = {"dims": Vector.of(types[name].shape), "dataType": dtype, "nodeType": scalar(_VARIABLE)}
                tensors[self.keys[name]] |= table_of("Tensor", **known)
        stored = self._root[slots_of("MetaGraph")["nodes"]]
        nodes = [
            stored[at]
            | table_of("CNode", inputIndex=counted(self.nodes[at][0]), outputIndex=counted(self.nodes[at][1]))
            for at in places
        ]
        first, last = map(counted, ends)
        subgraph = table_of(
            "SubGraph",
            name=Vector.text("subgraph_0"),
            inputIndices=first,
            outputIndices=last,
            nodeIndices=Vector.of(range(len(nodes))),
            tensorIndices=Vector.of(numbers.values()),
        )
        for whole in self._root.get(slots_of("MetaGraph")["subGraph"], []):
            subgraph |= unknown_fields(whole)
        lists = {"nodes": nodes, "allTensors": list(tensors.values()), "subGraph": [subgraph]}
        root = self._root | table_of(
            "MetaGraph", name=Vector.text("model"), inputIndex=first, outputIndex=last, **lists
        )
        return Cut(file_of(root, IDENTIFIER), *({name: name for name in names} for names in (inputs, outputs)))


def whole_tensor(file: ModelFile, root: Table, index: int) -> Table:
    """With its data inside it."""
    table = dict(root[slots_of("MetaGraph")["allTensors"]][index])
    if table.pop(slots_of("Tensor")["externalData"], None):
        table |= table_of("Tensor", data=Vector(file.data_of(file.tensors[index]).data, 1))
    return table


def type_id(dtype: np.dtype[Any]) -> bytes:
    return scalar(next(key for key, each in DTYPES.items() if np.dtype(each) == dtype))


def slots_of(table: str) -> dict[str, int]:
    return {field.name: slot for slot, field in enumerate(fields_of(table))}


def table_of(table: str, /, **values: Any) -> Table:
    return {slots_of(table)[name]: value for name, value in values.items()}


@functools.cache
def layout_of(table: str) -> Layout:
    found: dict[int, Any] = {}
    for slot, field in enumerate(fields_of(table)):
        if field.type == "union":
            found[slot] = lambda kind: layout_of(primitive_name(kind))
        elif field.type == "string":
            found[slot] = STRING
        elif field.type not in SCALARS:
            found[slot] = [layout_of(field.type)] if field.is_vector else layout_of(field.type)
        elif field.is_vector:
            found[slot] = np.dtype(SCALARS[field.type]).itemsize
    return tuple(map(found.get, range(len(fields_of(table)))))
