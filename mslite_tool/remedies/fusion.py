"""Which products of a QDQ model ONNX Runtime's default session runs on integers, once some quantisers are gone.

The rules are those of its CPU kernels on x86, where it fuses less than on Arm.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass

import numpy as np

from mslite_tool.diagnosis.experiments.simulation import Simulation
from mslite_tool.graph import Layer, Tensor
from mslite_tool.ops import Operand
from mslite_tool.quantisation.levels import Levels, only_converts, quantised_form
from mslite_tool.quantisation.quantisers import Quantiser, Range

PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
# ONNX Runtime copies a quantiser across these.
_MOVES = ("Reshape", "Transpose", "Squeeze", "Unsqueeze", "Slice", "MaxPool")
_CLAMPS = ("Relu", "Clip")


@dataclass(frozen=True)
class _Reader:
    """What reads a float tensor, once the undone quantisers are left out. Without a layer, it is the model's caller."""

    layer: Layer | None = None
    clamp: Levels | None = None
    quantised: Tensor | None = None
    results: tuple[str, ...] = ()


@dataclass(frozen=True)
class _End:
    """A quantiser that can be fused into a product."""

    tensor: Tensor
    is_copy: bool = False  # the session copies it across a move, for this product alone
    is_clamped: bool = False  # a clamp lies between the two


class Fusion:
    def __init__(self, simulation: Simulation, operands: Mapping[str, Operand]) -> None:
        self._graph = simulation.graph
        self._hidden, self._operands = simulation.hidden, operands
        self._feeding: dict[Quantiser | None, Range] = dict(simulation.feeding.items())
        self._ranges = {name: each for each in simulation.ranges for name in each.tensors}
        self._weights = {layer: each for each in simulation.weights for layer in each.layers}

    def is_fused(self, product: Layer, undone: Set[Quantiser]) -> bool:
        kind, last, bias = self._as_optimised(product, undone)
        x, y = self._source(product.inputs[0], undone), self._target(last.outputs, undone)
        if not x or kind == "ConvTranspose" or self._dtype(product.inputs[0]) != np.float32:
            return False
        if y and y.is_clamped and y.is_copy:  # that depends on the order of its passes, so count on the worst
            return False
        taken = self._type(x, undone)
        takes_floats = y and kind != "MatMul" and not (y.is_clamped and y.tensor.dtype == np.int8)
        weights = self._operand(product, product.inputs[1], np.int8 if takes_floats else None, undone)
        if not {taken, weights} <= {np.int8, np.uint8} or (taken is np.int8 and (kind, weights) != ("Gemm", np.int8)):
            return False
        is_plain = product.attributes.get("alpha", 1) == product.attributes.get("beta", 1) == 1
        if not y and bias and self._feeding.get(self._weights.get(product)) in undone:  # the bias went with it
            return False
        if bias and not (
            is_plain and self._operand(last, bias, np.int32 if takes_floats else None, undone) is np.int32
        ):
            return False
        return self._type(y, undone) is taken if y else kind != "Conv" and self._can_stay_float(last.outputs, undone)

    def quantisers_beside(self, product: Layer, undone: Set[Quantiser]) -> tuple[Range | None, ...]:
        """The two quantisers between which the session would quantise float weights again; empty if it would not.

        None stands for one that cannot be undone.
        """
        kind, last, _ = self._as_optimised(product, undone)
        x, results = self._source(product.inputs[0], undone), last.outputs
        if len(readers := list(self._readers(results, undone))) == 1 and readers[0].clamp:
            results = readers[0].results  # The session looks past a clamp here, even one that is still needed.
        y = self._target(results, undone)
        return tuple(self._ranges.get(end.tensor.name) for end in (x, y)) if x and y and kind != "MatMul" else ()

    def deciding(self, product: Layer) -> set[Quantiser]:
        """All the quantisers that the answers for a product may depend on."""
        graph, layers, names = self._graph, [product], list(product.outputs)
        for name in product.inputs:
            while (maker := graph.producers.get(name)) and _passes_on(maker):
                name = maker.inputs[0]
            names += [] if not name or graph.is_constant(name) else [name]
        for name in names:  # grows while it is read
            for layer in graph.consumers.get(name, ()):
                is_bias = (product.type, layer.type) == ("MatMul", "Add")
                if layer not in layers and (_passes_on(layer) or is_bias):
                    layers.append(layer)
                    names += layer.outputs
        return {*filter(None, map(self._weights.get, layers)), *filter(None, map(self._ranges.get, names))}

    def _as_optimised(self, product: Layer, undone: Set[Quantiser]) -> tuple[str, Layer, str]:
        """The product's type, last layer and bias after optimisation.

        A MatMul directly followed by an Add becomes a Gemm.
        """
        readers = list(self._readers(product.outputs, undone))
        if product.type == "MatMul" and len(readers) == 1 and (add := readers[0].layer) and add.type == "Add":
            addend = min(add.inputs, key=lambda name: not self._graph.is_constant(name))
            is_bias = self._graph.is_constant(addend) and self._rank(addend) == 1
            if self._rank(product.inputs[1]) == 2 and (is_bias or self._rank(product.inputs[0]) == 2):
                return "Gemm", add, addend
        return product.type, product, "".join(product.inputs[2:])

    def _operand(self, layer: Layer, name: str, otherwise: type | None, undone: Set[Quantiser]) -> type | None:
        """The operand's integer type. `otherwise` is the type that the session gives a float constant here."""
        is_constant, end = self._graph.is_constant(name), self._source(name, undone)
        if is_constant and (not end or self._weights.get(layer) in undone):
            return otherwise
        return self._type(end, undone) if end else None

    def _source(self, name: str, undone: Set[Quantiser]) -> _End | None:
        """The quantised tensor that a float one is made from."""
        graph, is_copy, is_alone = self._graph, False, len(self._graph.consumers.get(name, ())) == 1
        while maker := graph.producers.get(name):
            name = next(iter(maker.inputs), "")
            if maker.type == "DequantizeLinear":
                labelled = graph.tensors[quantised_form(graph, maker.outputs[0])]
                tensor = labelled if labelled.quant else graph.tensors[name]  # or its scales count as a run's
                if self._ranges.get(tensor.name) not in undone:
                    return _End(tensor, is_copy)
                if tensor.name in self._hidden:
                    return None
            elif maker.type not in (*_MOVES, "Identity", "QuantizeLinear"):
                return None
            is_copy |= is_alone and maker.type in _MOVES
        return None

    def _target(self, names: tuple[str, ...], undone: Set[Quantiser]) -> _End | None:
        """The quantiser that gets all of a result, through moves and through clamps that its range makes needless."""
        readers = list(self._readers(names, undone))
        quantised = [each.quantised for each in readers if each.quantised]
        if quantised:
            is_one = len(quantised) == len(readers) and len({each.quant for each in quantised}) == 1
            return _End(quantised[0]) if is_one else None
        if len(readers) != 1 or not (layer := readers[0].layer):
            return None
        clamp, is_move = readers[0].clamp, layer.type in _MOVES
        end = self._target(readers[0].results, undone) if clamp or is_move else None
        if not end or (clamp and not _covers(clamp, Levels.of(end.tensor))):
            return None
        return _End(end.tensor, end.is_copy or is_move, end.is_clamped or not is_move)

    def _can_stay_float(self, names: tuple[str, ...], undone: Set[Quantiser]) -> bool:
        """Whether a matrix product is fused with a float result. A clamp with one reader of its own prevents that."""
        readers = list(self._readers(names, undone))
        if len(readers) == 1 and readers[0].clamp:
            later = list(self._readers(readers[0].results, undone))
            return len(later) != 1 or not later[0].layer
        return not any(each.quantised for each in readers)

    def _readers(self, names: tuple[str, ...], undone: Set[Quantiser]) -> Iterator[_Reader]:
        graph = self._graph
        for name in names:
            if name not in graph.consumers:
                yield _Reader()
            for layer in graph.consumers.get(name, ()):
                result = layer.outputs[0]
                if layer.type in ("Identity", "DequantizeLinear"):
                    yield from self._readers(layer.outputs, undone)
                elif layer.type != "QuantizeLinear":
                    yield from [_Reader(layer, _clamp_of(layer), None, (result,))] * max(layer.inputs.count(name), 1)
                elif self._ranges.get(result) not in undone:
                    yield _Reader(layer, quantised=graph.tensors[result])
                elif result in self._hidden:
                    yield _Reader(layer, self._hidden[result], None, (result,))
                else:
                    yield from self._readers(layer.outputs, undone)

    def _type(self, end: _End, undone: Set[Quantiser]) -> type | None:
        """The integer type at run time. The session makes int8 activations uint8, but only those with one reader."""
        graph, tensor = self._graph, end.tensor
        dtype, quant = self._dtype(tensor.name), tensor.quant
        if dtype is None or (quant and (quant.block or (quant.bits or 8) < 8)):
            return None
        if dtype != np.int8 or graph.is_constant(tensor.name):
            return dtype.type
        maker = graph.producers.get(tensor.name)
        stores = self._readers(maker.inputs[:1], undone) if maker and tensor.name in graph.consumers else ()
        alike = tuple(x.quantised.name for x in stores if x.quantised and x.quantised.quant == quant)
        return np.uint8 if end.is_copy or len(list(self._readers(alike, undone))) == 1 else np.int8

    def _dtype(self, name: str) -> np.dtype[np.generic] | None:
        return self._operands[name].dtype if name in self._operands else None

    def _rank(self, name: str) -> int | None:
        return self._operands[name].ndim if name in self._operands else None


def _passes_on(layer: Layer) -> bool:
    return only_converts(layer) or layer.type in (*_MOVES, *_CLAMPS, "Identity")


def _clamp_of(layer: Layer) -> Levels | None:
    """The bounds of a Relu or a Clip. Dynamic bounds count as (0, 0), which covers no range."""
    if layer.type not in _CLAMPS:
        return None
    attrs = next((node.attrs for node in layer.nodes if node.op == "clip"), {"low": 0, "high": 0})
    return Levels(0, attrs["low"], attrs["high"])


def _covers(clamp: Levels, levels: Levels) -> bool:
    return clamp.low < levels.low + levels.step / 2 and clamp.high > levels.high - levels.step / 2
