"""Change the tensors of a MindSpore Lite model, and keep all else."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mslite_tool.graph import Array, Format, Graph, Layer, Quant, Tensor
from mslite_tool.importers.builder import GraphBuilder
from mslite_tool.importers.mslite.file import ModelFile
from mslite_tool.importers.mslite.schema import IDENTIFIER, SCALARS, fields_of
from mslite_tool.importers.mslite.tensors import declare_tensors
from mslite_tool.writers.flatbuffer import Table, Vector, file_of, packed, read_table, scalar
from mslite_tool.writers.mslite import layout_of, slots_of, table_of, type_id, whole_tensor

_PARAMETERS = slots_of("Tensor")["quantParams"]
_CODINGS = [slots_of("Tensor")[each] for each in ("compression", "enableHuffmanCode", "quantClusters")]
_BIT_PACKING = 4


class MsliteEditor:
    def __init__(self, graph: Graph) -> None:
        assert graph.path
        self._graph = graph
        self._file = file = ModelFile(graph.path)
        self._root = read_table(memoryview(graph.path.read_bytes()), layout_of("MetaGraph"))
        self._tensors = [whole_tensor(file, self._root, index) for index in range(len(file.tensors))]
        self.keys = {each.name: index for index, each in declare_tensors(file, GraphBuilder(Format.MSLITE)).items()}

    def is_mixed(self, name: str) -> bool:
        return name in self.keys and self._file.tensors[self.keys[name]].compression == "FSE"

    def set(self, name: str, tensor: Tensor) -> None:
        index, quant, data = self.keys[name], tensor.quant, tensor.data
        assert tensor.dtype is not None
        table = self._tensors[index]
        old = table.pop(_PARAMETERS, None) or [{}]
        if quant:
            table[_PARAMETERS] = [old[0] | each for each in _parameters(quant, tensor.dtype)]
        if data is None:
            self._copy_to_floats(index)
            return
        for slot in _CODINGS:
            table.pop(slot, None)
        if quant and quant.bits:
            data = packed(data.ravel().astype(np.int32) + 2 ** (quant.bits - 1), quant.bits)
            table |= table_of("Tensor", compression=scalar(_BIT_PACKING))
        table |= table_of("Tensor", dataType=type_id(tensor.dtype), data=Vector(data.tobytes(), 1))

    def attributes(self, layer: Layer) -> dict[str, type | Sequence[object]]:
        fields = (each for each in fields_of(layer.type) if each.type in SCALARS)
        return {x.name: x.names or (tuple if x.is_vector else float if x.type == "float" else int) for x in fields}

    def set_attribute(self, layer: Layer, name: str, value: Any) -> None:
        place = next(at for at, x in enumerate(self._file.operators) if self.keys[layer.outputs[0]] in x.outputs)
        primitive = self._root[slots_of("MetaGraph")["nodes"]][place][slots_of("CNode")["primitive"]]
        field = fields_of(layer.type)[slot := slots_of(layer.type)[name]]
        data = np.array(field.names.index(value) if field.names else value, SCALARS[field.type])
        stored = Vector(data.tobytes(), data.itemsize) if field.is_vector else data.tobytes()
        primitive[slots_of("Primitive")["value"]][slot] = stored

    def set_constant(self, layer: Layer, name: str, data: Array) -> None:
        self.set(name, replace(self._graph.tensors[name], data=data))

    def _copy_to_floats(self, index: int) -> None:
        """The float side of a cast may have a copy of the parameters, which the runtime then prefers."""
        casts = (each for each in self._file.operators if each.type == "QuantDTypeCast")
        for ends in ({each.inputs[0], each.outputs[0]} for each in casts):
            for other in (self._tensors[each] for each in ends - {index} if index in ends):
                if other.get(_PARAMETERS) and other[slots_of("Tensor")["dataType"]][:4] == type_id(
                    np.dtype(np.float32)
                ):
                    other[_PARAMETERS] = self._tensors[index][_PARAMETERS]

    def finished(self) -> bytes:
        return file_of(self._root | table_of("MetaGraph", allTensors=self._tensors), IDENTIFIER)


def _parameters(quant: Quant, dtype: np.dtype[np.generic]) -> list[Table]:
    """The corrections of the old weights go."""
    bits = {"numBits": scalar(quant.bits or 8 * dtype.itemsize)} if dtype.itemsize < 4 else {}
    corrections = {"varCorr": struct.pack("<f", 1), "meanCorr": struct.pack("<f", 0)}

    def entry(scale: float, zero: int) -> Table:
        low, high = (struct.pack("<d", (each - zero) * scale) for each in quant.bounds(dtype))
        own = {"scale": struct.pack("<d", scale), "zeroPoint": scalar(zero), "min": low, "max": high}
        return table_of("QuantParam", **own, **bits, **corrections)

    return list(map(entry, quant.scales, quant.zero_points))
