"""How each layer of a model is quantised: what a quantising tool must do to it again."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

from mslite_tool.diagnosis.experiments.simulation import Simulation
from mslite_tool.graph import Format, Graph, Layer, Tensor, is_float
from mslite_tool.ops import Role, Trait, has, multiplies
from mslite_tool.quantisation.levels import only_converts, quantised_form
from mslite_tool.quantisation.neighbours import layers_around


class Mode(Enum):
    FLOAT = auto()
    WEIGHT_ONLY = auto()  # the weights are dequantised, and the layer computes in float
    DYNAMIC = auto()  # the input is quantised in each run, by its own range
    STATIC = auto()
    QDQ = auto()  # a float layer between quantisers, which a runtime may fuse into a static one


class Scheme(NamedTuple):
    mode: Mode
    activations: Tensor | None = None  # a quantised input or result
    weights: Tensor | None = None  # as they are stored


def schemes_of(simulation: Simulation) -> dict[Layer, Scheme]:
    """The scheme of each layer that computes from the inputs, in running order. Conversions have none."""
    graph = simulation.graph
    stored = {
        layer: constant.stored
        for each in simulation.weights
        for constant in reversed(each.constants)
        if constant.role is not Role.BIAS
        for layer in each.layers
    }
    layers = (x for x in graph.layers if not only_converts(x) and graph.varies(x))
    found = {layer: _scheme(graph, layer, stored.get(layer)) for layer in layers}
    for each in simulation.ranges:
        # A range between float layers exists for its readers, so they count as QDQ although their results are float.
        around = layers_around(graph, each)
        if each.levels and graph.format is Format.ONNX and all(found[x].mode is Mode.FLOAT for x in around):
            found |= {x: Scheme(Mode.QDQ, graph.tensors[each.tensors[0]]) for x in around if x is not each.layer}
    return found


def _scheme(graph: Graph, layer: Layer, weights: Tensor | None) -> Scheme:
    inputs = [name for name in layer.inputs if name and not graph.is_constant(name)]
    own = _first_quantised(graph, filter(graph.is_constant, filter(None, layer.inputs)))
    weights = weights or own
    if activations := _first_quantised(graph, (*inputs, *layer.outputs)):
        return Scheme(Mode.STATIC, activations, weights)
    makers = [graph.producers[x] for x in inputs if x in graph.producers and not _is_float(graph.tensors[x])]
    is_hybrid = own is not None and graph.format is Format.TFLITE
    if is_hybrid or any(has(node, Trait.RUN_TIME_SCALES) for each in (layer, *makers) for node in each.nodes):
        return Scheme(Mode.DYNAMIC, None, weights)
    if graph.format is Format.ONNX and (activations := _around(graph, layer, weights)):
        return Scheme(Mode.QDQ, activations, weights)
    return Scheme(Mode.WEIGHT_ONLY if weights else Mode.FLOAT, None, weights)


def _around(graph: Graph, layer: Layer, weights: Tensor | None) -> Tensor | None:
    """A quantised activation next to the layer, if it was quantised for this layer and not only for a neighbour."""
    reals = [name for name in layer.inputs if name and _is_float(graph.tensors[name])]
    inputs = [quantised_form(graph, name) for name in reals if not graph.is_constant(name)]
    results = [quantised_form(graph, name) for name in layer.outputs]
    makers = (graph.producers.get(name) for name in reals if graph.is_constant(name))
    if weights or any(each and each.type == "DequantizeLinear" for each in makers):
        return _first_quantised(graph, inputs or results)
    has_float_operand = any(map(graph.is_constant, reals[:2])) and any(
        has(node, Trait.MULTIPLIES) or has(node, Trait.ARITHMETIC) for node in layer.nodes
    )
    needed = inputs if multiplies(layer) else [*inputs, *results]
    if has_float_operand or not all(graph.tensors[name].quant for name in needed):
        return None
    return _first_quantised(graph, inputs)


def _first_quantised(graph: Graph, names: Iterable[str]) -> Tensor | None:
    """The first tensor that is quantised to 16 bits or fewer. Wider integers are biases and sums."""
    tensors = (graph.tensors[name] for name in names if name)
    return next((x for x in tensors if x.quant and x.dtype is not None and x.dtype.itemsize <= 2), None)


def _is_float(tensor: Tensor) -> bool:
    return tensor.dtype is None or is_float(tensor.dtype)
