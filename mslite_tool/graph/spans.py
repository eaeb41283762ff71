"""The layers between some tensors and others."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable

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


def pieces(graph: Graph, left: Collection[Layer]) -> list[list[Layer]]:
    """The fewest runs in which an accelerator can compute the other layers, if it hands over for those `left`."""
    found, ready = list[list[Layer]](), dict[str, int]()  # for each tensor, the first piece that can read it
    made_in: dict[str, int] = {}
    for layer in graph.layers:
        if layer.outputs and not graph.varies(layer):
            continue
        place = max((ready.get(name, 0) for name in layer.reads), default=0)
        if layer in left:
            place = max([place, *(made_in[name] + 1 for name in layer.reads if name in made_in)])
        else:
            if place == len(found):
                found.append([])
            found[place].append(layer)
            made_in.update(dict.fromkeys(layer.outputs, place))
        ready.update(dict.fromkeys(layer.outputs, place))
    return found
