"""Cut an ONNX model."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from google.protobuf.message import EncodeError

from mslite_tool.errors import UnsupportedError
from mslite_tool.graph import Graph
from mslite_tool.importers.external import ExternalFiles
from mslite_tool.importers.onnx.file import WEIGHTS_ARE_NO_INPUTS
from mslite_tool.importers.onnx.library import proto
from mslite_tool.importers.onnx.values import element_type_of
from mslite_tool.importers.onnx.weights import external_place
from mslite_tool.writers.base import Cut, Cutter, Typed

LARGEST_FILE = 2**31
_TOO_LARGE = "the model to write is over 2 GiB, which one ONNX file cannot hold"


class OnnxCutter(Cutter[str]):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        _require_fits(self.path.stat().st_size)
        self._model = proto.ModelProto.FromString(self.path.read_bytes())
        source = self._model.graph
        self.nodes = [(list(reads(node)), list(filter(None, node.output))) for node in source.node]
        known = {*(name for _, writes in self.nodes for name in writes), *(each.name for each in source.input)}
        # A name that a subgraph used first has a suffix in our graph.
        ours = (*graph.inputs, *(name for layer in graph.layers for name in layer.outputs))
        keys = {name: key for name in ours if (key := name if name in known else name.rpartition("#")[0]) in known}
        self.keys = keys | dict(zip(graph.outputs, (each.name for each in source.output), strict=False))

    def cut(self, given: Collection[str], outputs: Sequence[str], types: Mapping[str, Typed]) -> Cut:
        model, inputs = self.cut_model(given, outputs, types)
        files, tensors = ExternalFiles(self.path), list(external_tensors(model) if self.graph.weight_files else ())
        places = list(map(external_place, tensors))
        _require_fits(sum(length for _, _, length in places))  # before gigabytes are read in vain
        for tensor, place in zip(tensors, places, strict=True):
            tensor.raw_data = files.read(*place).tobytes()
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
        _drop_remarks(model)
        return Cut(serialised(model), *({name: self.keys[name] for name in each} for each in (inputs, outputs)))

    def cut_model(
        self, given: Collection[str], outputs: Sequence[str], types: Mapping[str, Typed]
    ) -> tuple[Any, list[str]]:
        """And its inputs. External data stays where it is."""
        source, (places, inputs) = self._model.graph, self.needed(given, outputs)
        own = {each.name: each for each in (*source.input, *source.output)}
        read = {*self.read_by(places), *(self.keys[name] for name in outputs)} - {self.keys[name] for name in inputs}

        def declared(name: str) -> Any:
            if (key := self.keys[name]) in own and (name in self.graph.inputs or name in outputs):
                return own[key]
            if name not in types:
                return proto.ValueInfoProto(name=key)
            shape: Any = {"dim": [{"dim_value": extent} for extent in types[name].shape]}
            kind = proto.TypeProto.Tensor(elem_type=element_type_of(types[name].dtype), shape=shape)
            return proto.ValueInfoProto(name=key, type=proto.TypeProto(tensor_type=kind))

        graph = proto.GraphProto(
            node=[source.node[place] for place in places],
            name="model",
            input=list(map(declared, inputs)),
            output=list(map(declared, {self.keys[name]: name for name in outputs}.values())),
            initializer=[each for each in source.initializer if each.name in read],
            sparse_initializer=[each for each in source.sparse_initializer if each.values.name in read],
        )
        model, version = self._model, max(self._model.ir_version, WEIGHTS_ARE_NO_INPUTS)
        functions = _called(graph.node, model.functions)
        cut = proto.ModelProto(graph=graph, functions=functions, opset_import=model.opset_import, ir_version=version)
        return cut, inputs


def reads(node: Any) -> Iterator[str]:
    return filter(None, (*node.input, *read_in_bodies(node)))


def read_in_bodies(node: Any) -> Iterator[str]:
    for body in (graph for each in node.attribute for graph in (each.g, *each.graphs)):
        yield from (each.name for each in body.output)
        yield from (name for inner in body.node for name in reads(inner))


def _called(nodes: Iterable[Any], functions: Sequence[Any]) -> list[Any]:
    left, wanted = {(each.domain, each.name, each.overload): each for each in functions}, list(nodes)
    for node in wanted if left else ():  # grows while it is read
        wanted += (inner for each in node.attribute for body in (each.g, *each.graphs) for inner in body.node)
        if (function := left.pop((node.domain, node.op_type, node.overload), None)) is not None:
            wanted += function.node
    return [each for each in functions if (each.domain, each.name, each.overload) not in left]


def _drop_remarks(message: Any) -> None:
    """Exporters put stack traces there, with the paths of the user's files."""
    for name in filter(message.DESCRIPTOR.fields_by_name.__contains__, ("doc_string", "metadata_props")):
        message.ClearField(name)
    for child in () if isinstance(message, proto.TensorProto) else _children(message):
        _drop_remarks(child)


def _children(message: Any) -> Iterator[Any]:
    for field, value in message.ListFields():
        yield from () if not field.message_type else value if isinstance(value, Sequence) else [value]


def external_tensors(message: Any) -> Iterator[Any]:
    """Those within a protobuf message whose data is in another file."""
    if isinstance(message, proto.TensorProto):
        yield from [message] * (message.data_location == message.EXTERNAL)
        return
    for child in _children(message):
        yield from external_tensors(child)


def serialised(model: Any) -> bytes:
    """Some releases of protobuf refuse a model that is too large, and others write a file that nothing can read."""
    try:
        content = bytes(model.SerializeToString())
    except EncodeError as error:
        raise UnsupportedError(_TOO_LARGE) from error
    _require_fits(len(content))
    return content


def _require_fits(size: int) -> None:
    if size >= LARGEST_FILE:
        raise UnsupportedError(_TOO_LARGE)
