"""What undoing quantisers gives up: a share of the multiply-adds that ran on integers, and of the quantisers."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from mslite_tool.graph import Format, Layer
from mslite_tool.ops import Trait, has
from mslite_tool.quantisation.neighbours import layers_around, readers_of
from mslite_tool.quantisation.quantisers import Quantiser, Range
from mslite_tool.quantisation.study import Study
from mslite_tool.runtime.survey import survey

# Between two quantisers, ONNX Runtime's default session quantises the float weights of these again, with one scale.
_REQUANTISED = ("Conv", "ConvTranspose", "Gemm")


class Price(NamedTuple):
    macs: float
    quantisers: float


class Costs:
    def __init__(self, study: Study) -> None:
        simulation = study.simulation
        self._graph = graph = simulation.graph
        self._ranges = [each for each in simulation.quantisers if isinstance(each, Range)]
        self._feeding = simulation.feeding
        weighted = {layer for each in simulation.weights for layer in each.layers}
        self._readers = {each: tuple(dict.fromkeys(readers_of(graph, each.tensors))) for each in self._ranges}
        cost = survey(graph, study.cases[0].sample.values).cost
        inputs = [layer for readers in self._readers.values() for layer in readers if _multiplies(layer)]
        # A product is one of integers if both its operands are quantised, or its weights alone in a model of such.
        products = [x for x in graph.layers if _multiplies(x) and inputs.count(x) + (x in weighted) > bool(inputs)]
        self._macs = {layer: cost(layer).macs for layer in products}
        self._count = sum(len(each.tensors) for each in self._ranges)
        self.around = {each: layers_around(graph, each) for each in simulation.quantisers}

    def price(self, undone: Collection[Quantiser]) -> Price:
        """A layer without multiply-adds that loses its quantised constants counts as one quantiser."""
        layers = {
            layer for each in undone for layer in (self._readers[each] if isinstance(each, Range) else each.layers)
        }
        count = sum(len(x.tensors) if isinstance(x, Range) else x.layer not in self._macs for x in undone)
        macs = sum(self._macs.get(layer, 0) for layer in layers)
        return Price(macs / max(sum(self._macs.values()), 1), count / self._count if self._count else 0.0)

    def moves(self, quantiser: Quantiser) -> list[tuple[Quantiser, ...]]:
        """The ways to undo it: itself, and what must go with it."""
        if isinstance(quantiser, Range) or self._graph.format is not Format.ONNX:
            return [(quantiser,)]
        layer, before = quantiser.layer, self._feeding.get(quantiser)
        readers = self._graph.consumers.get(layer.outputs[0], [])
        last = readers[0] if len(readers) == 1 and readers[0].type in ("Relu", "Clip") else layer
        after = next((each for each in self._ranges if each.layer is last), None)
        if layer.type in _REQUANTISED and before and after:
            return [(quantiser, before), (quantiser, after)]
        return [(quantiser,)]

    def undone_with(self, layers: frozenset[Layer]) -> list[Quantiser]:
        """The quantisers that go if the layers are left out."""
        return [each for each, around in self.around.items() if around and around <= layers]


def _multiplies(layer: Layer) -> bool:
    return any(has(node, Trait.MULTIPLIES) for node in layer.nodes)
