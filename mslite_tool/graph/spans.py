"""The layers between some tensors and others."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from mslite_tool.graph.graph import Graph, Layer


def layers_behind(graph: Graph, names: Iterable[str], is_known: Callable[[str], bool]) -> tuple[Layer, ...]:
    """Those that compute the named tensors from known ones and weights, in running order."""
    found = {graph.producers[name] for name in names}
    wanted = [name for layer in found for name in layer.reads]
    while wanted:
        layer = graph.producers.get(each := wanted.pop())
        if layer and layer not in found and not is_known(each) and not graph.is_constant(each):
            found.add(layer)
            wanted += layer.reads
    return tuple(sorted(found, key=graph.positions.__getitem__))
