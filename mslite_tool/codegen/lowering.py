"""Turn a graph into a program, or say which layers stand in the way."""

from __future__ import annotations

from collections.abc import Mapping

from mslite_tool.codegen.emitters import EMITTERS
from mslite_tool.codegen.program import Call, Program, Stage, Variable
from mslite_tool.codegen.site import Scope, Site, refuse_unless, require_storable
from mslite_tool.errors import UnsupportedError, blaming
from mslite_tool.graph import Graph, Layer, Node, Value
from mslite_tool.ops import ValueUnknown
from mslite_tool.planner.infer import infer_graph
from mslite_tool.text import plural


def lower(graph: Graph, feeds: Mapping[str, Value]) -> Program:
    """For the shapes of `feeds`. Raises one `UnsupportedError` that lists every layer without a C form."""
    return _Lowering(graph, feeds).program()


class _Lowering:
    def __init__(self, graph: Graph, feeds: Mapping[str, Value]) -> None:
        self.graph = graph
        self.known = infer_graph(graph, feeds)
        self.scope = Scope()
        self.variables: dict[str, Variable] = {}
        self.shape_arithmetic: set[str] = set()  # would be constant, had an earlier layer's shape been known

    def program(self) -> Program:
        refusals = {f"input {name!r}": "it is not a tensor" for name in self.graph.inputs if name not in self.known}
        inputs = tuple(self.variable(name) for name in self.graph.inputs if name in self.known)
        stages = []
        for layer in self.graph.layers:
            with blaming(layer.label):
                try:
                    stages.append(self.stage(layer))
                except UnsupportedError as reason:
                    refusals[layer.label] = str(reason)
        if refusals:
            lines = "".join(f"\n  {label}: {reason}" for label, reason in refusals.items())
            advice = "--from and --to can pick a range of layers without them."
            raise UnsupportedError(f"cannot write {plural(len(refusals), 'layer')} as C:{lines}\n{advice}")
        outputs = tuple(map(self.variable, self.graph.outputs))
        for variable in (*inputs, *outputs):
            with blaming(f"tensor {variable.name!r}"):
                require_storable(variable)
        return Program(inputs, outputs, tuple(stages), self.scope.aliases)

    def variable(self, name: str) -> Variable:
        if name not in self.variables:
            self.variables[name] = self.scope.variable(name, self.known[name], self.known[name].data)
        return self.variables[name]

    def is_constant(self, name: str) -> bool:
        return name in self.shape_arithmetic or (name in self.known and self.known[name].data is not None)

    def stage(self, layer: Layer) -> Stage:
        if layer.unsupported:
            raise UnsupportedError(layer.unsupported)
        calls = tuple(call for node in layer.nodes for call in self.calls(layer, node))
        outputs = tuple(self.variable(n) for n in layer.outputs if n in self.known and not self.is_constant(n))
        for variable in outputs:
            require_storable(variable)
        return Stage(layer, calls, outputs)

    def calls(self, layer: Layer, node: Node) -> list[Call]:
        if all(map(self.is_constant, node.outputs)):
            return []
        inputs = [name for name in node.inputs if name]
        is_settled = all(name in self.known for name in inputs)  # if not, an earlier layer has been refused
        if not is_settled and (node.op == "shape" or all(map(self.is_constant, inputs))):
            self.shape_arithmetic.update(node.outputs)
            return []
        refuse_unless(node.op in EMITTERS, "this kind of layer")
        if not is_settled:
            return []
        refuse_unless(all(name in self.known for name in node.outputs), "a result whose shape depends on the data")
        operands = [self.variable(name) if name else None for name in node.inputs]
        site = Site(self.scope, layer.name, node, operands, [self.variable(name) for name in node.outputs])
        try:
            if any(y.size for y in site.outputs):
                EMITTERS[node.op](site, site.outputs[0], *operands, **node.attrs)
        except ValueUnknown:
            raise UnsupportedError("its parameters must be constant") from None
        return site.calls
