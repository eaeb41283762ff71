"""The layers on either side of a quantiser."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from mslite_tool.graph import Graph, Layer
from mslite_tool.ops import OPS
from mslite_tool.quantisation.levels import only_converts, reads_values
from mslite_tool.quantisation.quantisers import Quantiser, Weights, computed_by


def readers_of(graph: Graph, tensors: Iterable[str]) -> Iterator[Layer]:
    """The layers that read the quantised values, directly or after they are moved or dequantised."""
    for layer in (x for name in tensors for x in graph.consumers.get(name, ()) if reads_values(x, name)):
        yield layer
        stays_quantised = all(OPS[node.op].raw for node in layer.nodes) and graph.tensors[layer.outputs[0]].quant
        if only_converts(layer) or stays_quantised:
            yield from readers_of(graph, layer.outputs)


def layers_around(graph: Graph, quantiser: Quantiser) -> frozenset[Layer]:
    """The layers that a quantising tool must skip in order to remove the quantiser."""
    if isinstance(quantiser, Weights):
        return frozenset(quantiser.layers)
    writers = [computed_by(graph, name) for name in quantiser.tensors] if quantiser.levels else []
    return frozenset(x for x in (*writers, *readers_of(graph, quantiser.tensors)) if x and not only_converts(x))
