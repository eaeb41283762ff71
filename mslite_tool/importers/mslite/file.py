"""A parsed .ms file whose indices are all in range."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from mslite_tool.errors import ModelError, UnsupportedError
from mslite_tool.graph import Array
from mslite_tool.importers.external import ExternalFiles
from mslite_tool.importers.mslite.flatbuffer import Record, defaults_of, read_root
from mslite_tool.importers.mslite.schema import primitive_name
from mslite_tool.importers.options import Options, Unnamed
from mslite_tool.importers.unknown import unknown_value


@dataclass(frozen=True, eq=False)
class Operator:
    """A node of the file. Its inputs and outputs are indices of tensors."""

    name: str
    type: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    attributes: Mapping[str, Any]
    quant_type: str
    unknown: str | None  # what it has that is not known, or else the model has

    def options(self) -> Options:
        return Options(self.attributes, _default_attributes(self.type))


@dataclass(frozen=True, eq=False)
class Subgraph:
    name: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    operators: tuple[Operator, ...]


class ModelFile:
    def __init__(self, path: Path) -> None:
        root = read_root(path.read_bytes(), "MetaGraph")
        if root.obfuscate:
            raise UnsupportedError(
                "this .ms model is obfuscated, and only the runtime built with its key can read it; "
                "use the file from before obfuscation"
            )
        self.external = ExternalFiles(path)
        self.name: str = root.name or path.stem
        self.tensors: Sequence[Record] = root.allTensors
        self.operators = [self._operator(node, root.unknown) for node in root.nodes]
        self.subgraphs = [self._subgraph(each) for each in root.subGraph]
        entry = self.subgraphs[0] if self.subgraphs else Subgraph(self.name, (), (), tuple(self.operators))
        self.subgraphs[:1] = [entry]
        self.inputs = tuple(dict.fromkeys(self._tensor_indices(root.inputIndex or entry.inputs, "the inputs")))
        self.outputs = tuple(dict.fromkeys(self._tensor_indices(root.outputIndex or entry.outputs, "the outputs")))
        if not self.outputs:
            raise ModelError("the model has no outputs")
        self.parameters = {*self.inputs, *(index for each in self.subgraphs[1:] for index in each.inputs)}
        self.writers = {index: each for each in self.operators for index in each.outputs}
        self.readers = {index: each for each in reversed(self.operators) for index in each.inputs}  # the first
        self.is_training = any(each.type.endswith("Grad") for each in self.operators)

    def data_of(self, tensor: Record) -> Array:
        """The tensor's stored bytes."""
        if len(tensor.data) or not tensor.externalData:
            return tensor.data
        part, *others = tensor.externalData
        if others:
            raise UnsupportedError("its external data is in several parts")
        return self.external.read(part.location, part.offset, part.length)

    def _tensor_indices(self, indices: tuple[int, ...], place: str) -> tuple[int, ...]:
        return _in_range(indices, len(self.tensors), place, "tensor")

    def _operator(self, node: Record, unknown: str | None) -> Operator:
        kind = primitive_name(node.primitive.type)
        place = f"layer {node.name!r} ({kind})"
        if kind == "NONE":
            raise ModelError(f"layer {node.name!r}: it has no primitive")
        inputs, outputs = (self._tensor_indices(each, place) for each in (node.inputIndex, node.outputIndex))
        if isinstance(node.quantType, Unnamed):
            unknown = str(unknown_value("quant_type", int(node.quantType)))
        attributes = _attributes(node.primitive.value)
        return Operator(node.name, kind, inputs, outputs, attributes, node.quantType, node.unknown or unknown)

    def _subgraph(self, record: Record) -> Subgraph:
        place = f"subgraph {record.name!r}"
        inputs, outputs = (self._tensor_indices(each, place) for each in (record.inputIndices, record.outputIndices))
        nodes = _in_range(record.nodeIndices, len(self.operators), place, "node")
        return Subgraph(record.name, inputs, outputs, tuple(self.operators[index] for index in nodes))


def _in_range(indices: tuple[int, ...], count: int, place: str, what: str) -> tuple[int, ...]:
    if max(indices, default=-1) >= count:
        raise ModelError(f"{place}: there is no {what} {max(indices)}; the file has {count}")
    return indices


def _attributes(primitive: Record) -> dict[str, Any]:
    return {key: _plain(value) for key, value in vars(primitive).items() if key != "unknown"}


@cache
def _default_attributes(primitive: str) -> dict[str, Any]:
    return _attributes(defaults_of(primitive))


def _plain(value: Any) -> Any:
    """A `Vec2D` as a tuple of rows, and a custom primitive's attributes as a mapping to bytes."""
    if isinstance(value, Record):
        return tuple(row.data for row in value.data)
    if isinstance(value, tuple) and value and isinstance(value[0], Record):
        return {each.name: each.data.tobytes() for each in value}
    return value
