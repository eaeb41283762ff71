"""An ONNX file, decoded into plain values so that the protobuf can be dropped."""

from __future__ import annotations

import mmap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

from google.protobuf.message import DecodeError

from mslite_tool.errors import ModelError, UnsupportedError, blaming
from mslite_tool.graph import Array, Origin, Tensor
from mslite_tool.importers.onnx.library import proto
from mslite_tool.importers.onnx.values import declared, require_known, text
from mslite_tool.importers.onnx.weights import Weights
from mslite_tool.importers.onnx.wire import split_weights
from mslite_tool.importers.origins import origin_in_metadata
from mslite_tool.importers.unknown import NO_DATA

FunctionKey: TypeAlias = tuple[str, str, str]  # domain, name and overload

WEIGHTS_ARE_NO_INPUTS = 4  # before this IR version, every initializer must be listed as an input


@dataclass(frozen=True)
class Attribute:
    kind: int  # an `onnx.AttributeProto.AttributeType`
    value: Any
    reference: str = ""  # in a function: the caller's attribute that gives the value


@dataclass(frozen=True, eq=False)
class FileNode:
    name: str
    domain: str
    type: str
    overload: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, Attribute]
    origin: Origin | None = None
    unknown: str | None = None  # what it has that is not known

    @property
    def label(self) -> str:
        return f"layer {self.name!r} ({self.type})"

    @property
    def key(self) -> FunctionKey:
        return self.domain, self.type, self.overload

    @property
    def bodies(self) -> list[FileGraph]:
        return [each.value for each in self.attributes.values() if isinstance(each.value, FileGraph)]

    @property
    def reads(self) -> tuple[str, ...]:
        return (*filter(None, self.inputs), *(name for body in self.bodies for name in body.captures))

    def attributes_given(self, arguments: Mapping[str, Attribute]) -> dict[str, Attribute]:
        """Its attributes in a call of its function. One that refers to an omitted argument is omitted."""
        found = ((name, arguments.get(a.reference) if a.reference else a) for name, a in self.attributes.items())
        return {name: attribute for name, attribute in found if attribute}


@dataclass(frozen=True, eq=False)
class FileGraph:
    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    nodes: tuple[FileNode, ...]
    constants: Mapping[str, Array]
    declared: Mapping[str, Tensor | None]
    unreadable: Mapping[str, str]  # by tensor, with the reason

    @cached_property
    def captures(self) -> tuple[str, ...]:
        """The names that it takes from the graphs around it."""
        own = {*self.inputs, *self.constants, *(name for node in self.nodes for name in node.outputs)}
        used = (*(name for node in self.nodes for name in node.reads), *self.outputs)
        return tuple(name for name in dict.fromkeys(used) if name not in own)

    def walk(self) -> Iterator[FileNode]:
        for node in self.nodes:
            yield node
            for body in node.bodies:
                yield from body.walk()


@dataclass(frozen=True)
class FileFunction:
    graph: FileGraph
    opsets: Mapping[str, int]
    defaults: Mapping[str, Attribute]


@dataclass(frozen=True)
class FileModel:
    graph: FileGraph
    opsets: Mapping[str, int]
    functions: Mapping[FunctionKey, FileFunction]
    weight_files: tuple[Path, ...]
    optional_inputs: frozenset[str]


def read_file(path: Path) -> FileModel:
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            structure, places = split_weights(data)
        model = proto.ModelProto.FromString(structure)
    except (ValueError, DecodeError) as error:
        raise ModelError(f"it is not an ONNX model, or is truncated or damaged: {error}") from error
    if not model.graph.output:
        raise ModelError("it is not an ONNX model, or is truncated: it has no graph with outputs")
    decoder = Decoder(Weights(path))
    functions = {(_domain(f.domain), text(f.name), text(f.overload)): decoder.function(f) for f in model.functions}
    graph = decoder.graph(model.graph, places)
    listed = {text(each.name) for each in model.graph.input} & {text(each.name) for each in model.graph.initializer}
    return FileModel(
        graph,
        _opsets(model.opset_import),
        functions,
        decoder.weights.external.paths,
        frozenset(listed if model.ir_version >= WEIGHTS_ARE_NO_INPUTS else ()),
    )


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else text(name)


def _content(attribute: proto.AttributeProto) -> Any:
    """Its field is named after its type: `f` for FLOAT, `floats` for FLOATS."""
    kind = proto.AttributeProto.AttributeType.Name(attribute.type).lower()
    field = {"float": "f", "int": "i", "string": "s", "tensor": "t", "graph": "g", "type_proto": "tp"}.get(kind, kind)
    return list(getattr(attribute, field)) if kind.endswith("s") else getattr(attribute, field)


def _opsets(imports: Iterable[proto.OperatorSetIdProto]) -> dict[str, int]:
    return {_domain(each.domain): each.version for each in imports}


def _names(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(text, names))


@dataclass(frozen=True)
class Decoder:
    weights: Weights

    def graph(self, graph: proto.GraphProto, places: Sequence[slice | None] = ()) -> FileGraph:
        constants, types, unreadable = {}, {}, {}

        def decoded(name: str, instead: Any, decode: Callable[..., Any], *stored: Any) -> Any:
            with blaming(f"tensor {name!r}"):
                try:
                    return decode(*stored)
                except UnsupportedError as reason:
                    unreadable[name] = str(reason)
                    return instead

        for index, tensor in enumerate(graph.initializer):
            name = text(tensor.name)
            constants[name] = decoded(name, NO_DATA, self.weights.dense, tensor, places[index] if places else None)
        for sparse in graph.sparse_initializer:
            name = text(sparse.values.name)
            constants[name] = decoded(name, NO_DATA, self.weights.sparse, sparse)
        for info in (*graph.value_info, *graph.output, *graph.input):
            name = text(info.name)
            types[name] = decoded(name, None, declared, info)
        # Old files list their weights among the inputs.
        inputs = tuple(name for name in _names(each.name for each in graph.input) if name not in constants)
        outputs = _names(each.name for each in graph.output)
        return FileGraph(
            text(graph.name), inputs, outputs, tuple(map(self.node, graph.node)), constants, types, unreadable
        )

    def function(self, function: proto.FunctionProto) -> FileFunction:
        nodes = tuple(map(self.node, function.node))
        graph = FileGraph(text(function.name), _names(function.input), _names(function.output), nodes, {}, {}, {})
        return FileFunction(graph, _opsets(function.opset_import), self.attributes(function.attribute_proto))

    def node(self, node: proto.NodeProto) -> FileNode:
        kind, outputs = text(node.op_type), _names(node.output)
        name = text(node.name) or next(filter(None, outputs), kind)
        with blaming(f"layer {name!r} ({kind})"):
            try:
                require_known(node)
                attributes, unknown = self.attributes(node.attribute), None
            except UnsupportedError as reason:
                attributes, unknown = {}, str(reason)
        metadata = {text(each.key): text(each.value) for each in node.metadata_props}
        origin = origin_in_metadata(metadata) if metadata else None
        inputs = _names(node.input)
        return FileNode(
            name, _domain(node.domain), kind, text(node.overload), inputs, outputs, attributes, origin, unknown
        )

    def attributes(self, attributes: Iterable[proto.AttributeProto]) -> dict[str, Attribute]:
        found = {}
        for each in attributes:
            require_known(each)
            if not each.type:
                raise ModelError(f"its attribute {text(each.name)!r} has no type")
            value = None if each.ref_attr_name else self.value(_content(each))
            found[text(each.name)] = Attribute(each.type, value, text(each.ref_attr_name))
        return found

    def value(self, value: Any) -> Any:
        match value:
            case list():
                return tuple(map(self.value, value))
            case bytes():
                return text(value)
            case proto.TensorProto():
                return self.weights.dense(value)
            case proto.SparseTensorProto():
                return self.weights.sparse(value)
            case proto.GraphProto():
                return self.graph(value)
            case proto.TypeProto():
                from onnx import helper

                return helper.printable_type(value)
        return value
