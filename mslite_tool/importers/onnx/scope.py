"""Imports graphs: resolves names through nested scopes, and inlines the model's own functions."""

from __future__ import annotations

import graphlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from mslite_tool import limits
from mslite_tool.errors import ModelError, UnsupportedError, blaming
from mslite_tool.graph import Array, Format, Graph, Tensor
from mslite_tool.importers.builder import GraphBuilder
from mslite_tool.importers.onnx.file import Attribute, FileFunction, FileGraph, FileModel, FileNode, FunctionKey
from mslite_tool.importers.onnx.layer import translate
from mslite_tool.importers.onnx.schema import constant_value
from mslite_tool.importers.onnx.site import Site


def import_model(model: FileModel) -> Graph:
    if model.functions:
        limits.INLINED_LAYERS.check(_inlined_size(model.graph, model.functions, {}), "inlining its functions")
    return Scope(GraphBuilder(Format.ONNX), model.functions, model.opsets).graph(model.graph)


@dataclass(frozen=True)
class Scope:
    """The names that the nodes of one graph, or of one call of a function, can see."""

    builder: GraphBuilder
    functions: Mapping[FunctionKey, FileFunction]
    opsets: Mapping[str, int]
    names: dict[str, str] = field(default_factory=dict)  # the file's names of tensors, to the graph's
    prefix: str = ""  # for the names in a function
    arguments: Mapping[str, Attribute] = field(default_factory=dict)  # a function's attributes
    unread: set[str] = field(default_factory=set)  # see `Site`

    def graph(self, source: FileGraph, captures: Sequence[str] = ()) -> Graph:
        inputs = [self._declare(name, source) for name in source.inputs]
        if len(set(source.inputs)) < len(inputs):
            raise ModelError("two of its inputs have the same name")
        self.unread.update(inputs)
        for name, data in source.constants.items():
            self._set(self._declare(name, source), data)
        self._add_nodes(source, {})
        with blaming("the outputs"):
            outputs = [self.resolve(name) for name in source.outputs]
        return self.builder.finish(source.name, (*inputs, *captures), outputs)

    def resolve(self, name: str) -> str:
        if name not in self.names:
            raise ModelError(f"nothing produces {name!r}")
        return self.names[name]

    def _declare(self, name: str, source: FileGraph) -> str:
        hint = source.declared.get(name) or Tensor(name)
        self.names[name] = self.builder.tensor(self.prefix + name, hint.dtype, hint.shape)
        if name in source.unreadable:
            self.builder.mark_unreadable(self.names[name], source.unreadable[name])
        return self.names[name]

    def _set(self, tensor: str, data: Array) -> None:
        self.builder.tensors[tensor] = Tensor(tensor, data.dtype, data.shape, data=data)
        self.unread.add(tensor)

    def _add_nodes(self, source: FileGraph, results: Mapping[str, str]) -> None:
        """`results` are the tensors that a function's caller has declared for its outputs."""
        taken = {*source.inputs, *source.constants}
        for node in source.nodes:  # all first, so that no subgraph takes one of these names
            for name in filter(None, node.outputs):
                if name in taken:
                    raise ModelError(f"{node.label}: it writes {name!r}, which already has a value")
                taken.add(name)
                self.names[name] = results.get(name) or self._declare(name, source)
        for node in _in_running_order(source.nodes):
            self._add(replace(node, name=self.prefix + node.name) if self.prefix else node)

    def _add(self, node: FileNode) -> None:
        with blaming(node.label):
            inputs, outputs = ([name and self.resolve(name) for name in names] for names in (node.inputs, node.outputs))
            attributes = self._attributes(node)
            if (node.domain, node.type) == ("", "Constant") and not node.unknown:
                data = constant_value(outputs, attributes)
                self._set(outputs[0], data)
                return
            if node.key not in self.functions and not node.domain and "" not in self.opsets:
                raise ModelError("the model does not say which opset it uses")
        if node.key in self.functions and not node.unknown:
            self._inline(node, inputs, outputs, attributes)
            return
        shown = {key: a.value.source.name if isinstance(a.value, _Body) else a.value for key, a in attributes.items()}
        site = Site(self.builder, node.type, self.opsets.get(node.domain, 1), outputs, self.unread)
        with self.builder.layer(node.name, node.type, inputs, outputs, shown, node.origin):
            if node.unknown:
                raise UnsupportedError(node.unknown)
            translate(site, node.domain, inputs, attributes)
        self.unread.difference_update(inputs)

    def _attributes(self, node: FileNode) -> dict[str, Attribute]:
        return {
            name: replace(each, value=_Body(each.value, self)) if isinstance(each.value, FileGraph) else each
            for name, each in node.attributes_given(self.arguments).items()
        }

    def _inline(
        self, call: FileNode, inputs: Sequence[str], outputs: Sequence[str], attributes: Mapping[str, Attribute]
    ) -> None:
        function = self.functions[call.key]
        source = function.graph
        if len(inputs) > len(source.inputs) or len(outputs) > len(source.outputs):
            raise ModelError(f"{call.label}: it has more inputs or outputs than its function")
        inner = replace(
            self,
            opsets={**self.opsets, **function.opsets},
            names=dict.fromkeys(source.inputs, "") | dict(zip(source.inputs, inputs, strict=False)),
            prefix=f"{call.name}/",
            arguments={**function.defaults, **attributes},
        )
        inner._add_nodes(source, dict(zip(source.outputs, outputs, strict=False)))


@dataclass(frozen=True)
class _Body:
    """A `Subgraph`: a graph attribute, with the scope in which it is written."""

    source: FileGraph
    outer: Scope

    @property
    def captures(self) -> list[str]:
        tensors = self.outer.builder.tensors
        return [name for name in map(self.outer.resolve, self.source.captures) if name and tensors[name].data is None]

    def build(self, captures: Sequence[str]) -> Graph:
        builder = self.outer.builder.body()
        outside = (builder.tensors[name] for name in captures)
        inside = {each.name: builder.tensor(each.name, each.dtype, each.shape) for each in outside}
        names = {name: inside.get(found := self.outer.resolve(name), found) for name in self.source.captures}
        return replace(self.outer, builder=builder, names=names).graph(self.source, list(inside.values()))


def _in_running_order(nodes: Sequence[FileNode]) -> Sequence[FileNode]:
    """The standard asks for sorted nodes, but graph editors forget, and runtimes forgive."""
    makers = {name: index for index, node in enumerate(nodes) for name in node.outputs}
    needs = {index: [makers[name] for name in node.reads if name in makers] for index, node in enumerate(nodes)}
    if all(maker < index for index, needed in needs.items() for maker in needed):
        return nodes
    try:
        return [nodes[index] for index in graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError as error:
        raise ModelError(f"{nodes[error.args[1][0]].label}: it is part of a cycle of layers") from None


def _inlined_size(
    graph: FileGraph, functions: Mapping[FunctionKey, FileFunction], sizes: dict[FunctionKey, int | None]
) -> int:
    """The layers that calls add to `graph`. A few functions that call each other can stand for billions."""
    total = 0
    for node in graph.walk():
        if node.key not in functions:
            continue
        if node.key not in sizes:
            sizes[node.key], body = None, functions[node.key].graph
            sizes[node.key] = sum(1 for _ in body.walk()) + _inlined_size(body, functions, sizes)
        if (size := sizes[node.key]) is None:
            raise ModelError(f"{node.label}: the function calls itself")
        total += size
    return total
