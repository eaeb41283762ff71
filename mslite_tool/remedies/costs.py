"""What widening costs: the multiply-adds and the quantisers that are then in float, or have more bits."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, replace
from functools import cache, cached_property

from mslite_tool.diagnosis.experiments.study import Study
from mslite_tool.graph import Format, Layer
from mslite_tool.quantisation.neighbours import layers_around, readers_of
from mslite_tool.quantisation.quantisers import Quantiser, Range, Weights
from mslite_tool.remedies.fusion import PRODUCTS, Fusion
from mslite_tool.remedies.schemes import Mode, Scheme, schemes_of
from mslite_tool.remedies.steps import Kind, Price
from mslite_tool.runtime.survey import survey

_INT8_ACCURACY = 4  # the `accuracy_level` at which MatMulNBits quantises its input
# ONNX Runtime's quantiser takes these only if it has quantised their input.
_FOLLOWERS = (
    "Relu", "Clip", "MaxPool", "AveragePool", "Reshape", "Flatten", "Transpose", "Squeeze", "Unsqueeze", "Slice",
    "Resize",
)  # fmt: skip
# It leaves every other type in float, unless it is told otherwise.
_USUALLY_QUANTISED = (
    *_FOLLOWERS, "Add", "ArgMax", "BatchNormalization", "Concat", "Conv", "ConvTranspose", "CumSum",
    "EmbedLayerNormalization", "Gather", "GatherElements", "Gemm", "GlobalAveragePool", "InstanceNormalization",
    "LayerNormalization", "LeakyRelu", "MatMul", "Mul", "Pad", "Sigmoid", "Softmax", "Split", "TopK", "Where",
)  # fmt: skip


@dataclass(frozen=True)
class Widened:
    """Everything that a repair widens or undoes. Layers are listed only if they must change as a whole."""

    undone: frozenset[Quantiser] = frozenset()
    float_layers: frozenset[Layer] = frozenset()
    wider: frozenset[Quantiser] = frozenset()
    wide_layers: frozenset[Layer] = frozenset()

    @cached_property
    def quantisers(self) -> frozenset[Quantiser]:
        return self.undone | self.wider

    def with_more(self, kind: Kind, quantisers: Iterable[Quantiser], layers: frozenset[Layer]) -> Widened:
        if kind is Kind.FLOAT:
            return replace(self, undone=self.undone.union(quantisers), float_layers=self.float_layers | layers)
        return replace(self, wider=self.wider.union(quantisers), wide_layers=self.wide_layers | layers)


class Costs:
    def __init__(self, study: Study) -> None:
        simulation = study.simulation
        graph, surveyed = simulation.graph, survey(simulation.graph, study.cases[0].sample.values)
        self._graph, self.schemes = graph, schemes_of(simulation)
        self.around = {each: layers_around(graph, each) for each in simulation.quantisers}
        self._count = sum(len(each.tensors) for each in self.around if isinstance(each, Range))
        self._macs = {layer: macs for layer in self.schemes if (macs := surveyed.cost(layer).macs)}
        self._weighted = {x for x in self._macs if any(map(graph.is_constant, filter(None, x.inputs[:2])))}
        self._sizes: dict[Quantiser, int] = {x: sum(y.rounded.size for y in x.constants) for x in simulation.weights}
        self._fusion = Fusion(simulation, surveyed.operands)
        self._fusable = {x for x in self._macs if graph.format is Format.ONNX and x.type in PRODUCTS}
        floats = {x for x in self._fusable & self._weighted if self.schemes[x].mode is Mode.FLOAT}
        self._floats = sorted(floats, key=graph.positions.__getitem__)
        self._own = {layer: {each for each, near in self.around.items() if layer in near} for layer in self._macs}
        self._deciding = {
            layer: frozenset(self._fusion.deciding(layer) if layer in self._fusable else own)
            for layer, own in self._own.items()
        }
        # The search prices thousands of choices that hardly differ around any one layer, so the answers are cached.
        self._is_integer, self._beside = cache(self._runs_on_integers), cache(self._fusion.quantisers_beside)
        self._has_integer_kernels = any(self._is_integer(layer, frozenset()) for layer in self._macs)
        self.as_is = self.price(Widened())

    def price(self, widened: Widened) -> Price:
        """The price of the changes.

        A layer that a tool skips counts as float, even if its weights are no quantiser of ours.
        """
        undone = widened.undone
        if self._has_integer_kernels:
            layers = [x for x, deciding in self._deciding.items() if not self._is_integer(x, deciding & undone)]
        else:
            layers = [x for x, own in self._own.items() if not own.isdisjoint(undone)]
        layers += (x for x in widened.float_layers if x in self._weighted)
        readers = (
            x for each in widened.wider for x in self.around[each] if isinstance(each, Weights) or x is not each.layer
        )
        wide = {*readers, *widened.wide_layers} - widened.float_layers
        shares = self._share_of_macs(wide), self._share_of_ranges(widened.wider)
        return Price(
            self._share_of_macs(set(layers)), self._share_of_ranges(undone), self._has_integer_kernels, *shares
        )

    def is_within(self, price: Price, kind: Kind, budget: float) -> bool:
        """Whether the price fits the budget. A model that is already over it may change, if no more goes to float."""
        if kind is Kind.WIDER:
            return max(price.wide_macs, price.wide_quantisers) <= budget
        return price.macs <= max(budget, self.as_is.macs) and price.quantisers <= budget

    def share_of_weights(self, quantiser: Quantiser) -> float:
        return self._sizes.get(quantiser, 0) / max(sum(self._sizes.values()), 1)

    def _share_of_macs(self, layers: Set[Layer]) -> float:
        return sum(self._macs.get(each, 0) for each in layers) / max(sum(self._macs.values()), 1)

    def _share_of_ranges(self, quantisers: Set[Quantiser]) -> float:
        return sum(len(each.tensors) for each in quantisers if isinstance(each, Range)) / max(self._count, 1)

    def moves(self, quantiser: Quantiser) -> Iterator[tuple[Quantiser, ...]]:
        """The ways to undo a quantiser.

        Each includes the ranges on one side that must go for its weights to stay float.
        """
        for side in (0, 1):
            move = [quantiser]
            while (beside := self._requantising(quantiser, frozenset(move))) and (end := beside[side]):
                move.append(end)
            if not beside and (len(move) > 1 or not side):
                yield tuple(move)

    def holds(self, undone: Set[Quantiser]) -> bool:
        """Whether the runtime would quantise none of the `undone` weights again, nor any other float weights anew."""
        is_no_worse = set(self.requantised(undone)).issubset(self.requantised(frozenset()))
        return is_no_worse and not any(self._requantising(each, undone) for each in undone)

    def requantised(self, undone: Set[Quantiser]) -> list[Layer]:
        """The layers that the file has in float, and whose weights the runtime quantises all the same."""
        return [x for x in self._floats if self.beside(x, undone)]

    def beside(self, product: Layer, undone: Set[Quantiser]) -> tuple[Range | None, ...]:
        """The quantisers around the product, if they make the runtime quantise its float weights."""
        return self._beside(product, self._deciding[product] & undone)

    @cached_property
    def in_float(self) -> frozenset[Layer]:
        """The layers that were not quantised. Some lie between quantisers all the same, which are their neighbours'."""

        def is_float(layer: Layer, scheme: Scheme) -> bool:
            is_passed_over = scheme.mode is Mode.QDQ and not scheme.weights and layer.type not in _USUALLY_QUANTISED
            return scheme.mode is Mode.FLOAT or is_passed_over

        return frozenset(layer for layer, scheme in self.schemes.items() if is_float(layer, scheme))

    def with_followers(self, layers: Iterable[Layer]) -> frozenset[Layer]:
        """The layers, and those after them that a tool would then skip too."""
        found = list(layers)
        for layer in found if self._graph.format is Format.ONNX else ():  # it grows while it is read
            found += [x for x in readers_of(self._graph, layer.outputs) if x.type in _FOLLOWERS and x not in found]
        return frozenset(found)

    def undone_with(self, layers: frozenset[Layer]) -> list[Quantiser]:
        """The quantisers that go if the layers are left out."""
        return [each for each, around in self.around.items() if around and around <= layers]

    def _requantising(self, quantiser: Quantiser, undone: Set[Quantiser]) -> tuple[Range | None, ...]:
        layers = quantiser.layers if isinstance(quantiser, Weights) else ()
        products = (x for x in layers if x in self._fusable)
        return next(filter(None, (self.beside(x, undone) for x in products)), ())

    def _runs_on_integers(self, layer: Layer, undone: frozenset[Quantiser]) -> bool:
        """Whether the layer keeps its integer kernel. Outside the QDQ form, that needs all of its quantisers."""
        if layer in self._fusable:
            return self._fusion.is_fused(layer, undone)
        mode = self.schemes[layer].mode
        is_integer = mode in (Mode.STATIC, Mode.DYNAMIC) or layer.attributes.get("accuracy_level") == _INT8_ACCURACY
        return is_integer and not undone
