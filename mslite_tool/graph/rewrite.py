"""The one way to change a graph: give its layers other nodes. Names and order stay, so results can be compared."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from mslite_tool.graph.graph import Graph, Layer, Node
from mslite_tool.graph.quant import Quant
from mslite_tool.graph.tensor import Array, Tensor


class Draft:
    """The tensors of a graph that is being rewritten."""

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        self.tensors = dict(tensors)

    def like(self, name: str, **changes: Any) -> str:
        """Declare a tensor that is stored as `name` is, but for `changes`."""
        return self._declare(replace(self.tensors[name], data=None, **changes))

    def constant(self, data: Array, quant: Quant | None = None, name: str = "constant") -> str:
        return self._declare(Tensor(name, data.dtype, data.shape, quant, data))

    def _declare(self, tensor: Tensor) -> str:
        name = f"{tensor.name}#{len(self.tensors)}"
        while name in self.tensors:
            name += "#"
        self.tensors[name] = replace(tensor, name=name)
        return name


LayerRule: TypeAlias = Callable[[Layer, Draft], Sequence[Node]]
NodeRule: TypeAlias = Callable[[Node, Draft], Sequence[Node]]


def rewrite(graph: Graph, rule: LayerRule, *, bodies: bool = False) -> Graph:
    """A copy in which each layer has the nodes that `rule` returns. With `bodies`, those inside loops do too."""
    return _Rewriting(Draft(graph.tensors), rule, bodies).converted(graph)


class _Rewriting:
    """Not closures, whose cycle would keep each experiment's changed weights until a collection."""

    def __init__(self, draft: Draft, rule: LayerRule, enters_bodies: bool) -> None:
        self._draft, self._rule, self._enters_bodies, self._done = draft, rule, enters_bodies, dict[Graph, Graph]()

    def converted(self, item: Any) -> Any:
        if isinstance(item, tuple) and any(isinstance(each, Graph) for each in item):
            return tuple(map(self.converted, item))
        if isinstance(item, Graph) and item not in self._done:
            self._done[item] = replace(item, layers=tuple(map(self._layer, item.layers)), tensors=self._draft.tensors)
        return self._done[item] if isinstance(item, Graph) else item

    def _layer(self, layer: Layer) -> Layer:
        nodes = tuple(self._rule(layer, self._draft))
        nodes = tuple(map(self._with_bodies, nodes)) if self._enters_bodies else nodes
        return layer if nodes == layer.nodes else replace(layer, nodes=nodes, unsupported=None)

    def _with_bodies(self, node: Node) -> Node:
        return replace(node, attrs={k: self.converted(v) for k, v in node.attrs.items()}) if node.bodies else node


def rewrite_nodes(graph: Graph, rule: NodeRule) -> Graph:
    return rewrite(graph, lambda layer, draft: [new for node in layer.nodes for new in rule(node, draft)])


def renamed(nodes: Sequence[Node], names: Mapping[str, str]) -> list[Node]:
    """The nodes with other tensors in place of `names`, wherever they are read or written."""

    def swapped(tensors: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(names.get(name, name) for name in tensors)

    return [replace(node, inputs=swapped(node.inputs), outputs=swapped(node.outputs)) for node in nodes]
