"""A model's inputs, outputs and layers, with their sizes. The fields are those of `inspect --json`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from mslite_tool.errors import Error
from mslite_tool.graph import Dim, Graph, Layer, Metadata, Signature, Value
from mslite_tool.runtime.liveness import Peak, liveness
from mslite_tool.runtime.survey import Survey, survey
from mslite_tool.runtime.waste import Waste, waste_in_file


@dataclass(frozen=True)
class Quantisation:
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int | None


@dataclass(frozen=True)
class TensorOverview:
    name: str
    dtype: str | None
    shape: tuple[Dim, ...] | None  # for the inputs in use, where that can be settled
    declared_shape: tuple[Dim, ...] | None
    quantisation: Quantisation | None


@dataclass(frozen=True)
class LayerOverview:
    name: str
    op: str
    parent: str | None  # the loop or branch whose body holds it
    inputs: tuple[str, ...]
    outputs: tuple[TensorOverview, ...]
    parameters: int
    macs: int
    unsupported: str | None
    live_bytes: int | None
    module: str | None
    source: str | None


@dataclass(frozen=True)
class Overview:
    format: str
    inputs: tuple[TensorOverview, ...]
    outputs: tuple[TensorOverview, ...]
    parameters: int
    macs: int
    layers: tuple[LayerOverview, ...]
    unsettled: str | None  # why the shapes are only those that the file declares
    signature: str | None  # the one that all the rest describes
    signatures: tuple[Signature, ...]
    state: tuple[TensorOverview, ...]  # what the file's own runtime carries from one run to the next
    peak_activations: Peak | None
    waste: tuple[Waste, ...]
    metadata: Metadata


def overview(
    graph: Graph,
    feeds: Mapping[str, Value],
    guessed: bool,
    more_waste: Callable[[Survey], Iterable[Waste]] = lambda _: (),
) -> Overview:
    """A model is not at fault for refusing the extents that we `guessed` for its dynamic inputs."""
    try:
        sizes, unsettled = survey(graph, feeds), None
    except Error as error:
        if not guessed:
            raise
        sizes, unsettled = Survey(graph, {}), str(error)
    live = liveness(sizes)
    parents = {inner: layer.name for layer in graph.walk() for body in layer.bodies for inner in body.layers}

    def describe(name: str) -> TensorOverview:
        tensor = graph.tensors[name]
        if name in sizes.list_lengths:
            return TensorOverview(name, "list", (sizes.list_lengths[name],), None, None)
        known = sizes.operands.get(name, tensor)
        quant = Quantisation(tuple(q.scales), tuple(q.zero_points), q.axis) if (q := tensor.quant) else None
        return TensorOverview(name, None if known.dtype is None else str(known.dtype), known.shape, tensor.shape, quant)

    def row(layer: Layer) -> LayerOverview:
        cost, outputs = sizes.cost(layer), tuple(map(describe, layer.outputs))
        parent = parents.get(layer)
        return LayerOverview(
            layer.name,
            layer.type,
            parent,
            layer.inputs,
            outputs,
            cost.parameters,
            cost.macs,
            layer.unsupported,
            live_bytes=live.by_layer[layer] if live.is_complete else None,
            module=layer.origin.module or None,
            source=layer.origin.source or None,
        )

    layers = tuple(map(row, graph.walk()))
    inputs, outputs = tuple(map(describe, graph.inputs)), tuple(map(describe, graph.outputs))
    parameters, macs = sum(layer.parameters for layer in layers), sum(layer.macs for layer in layers)
    return Overview(
        graph.format.value,
        inputs,
        outputs,
        parameters,
        macs,
        layers,
        unsettled,
        metadata=graph.metadata,
        waste=(*more_waste(sizes), *waste_in_file(sizes)),
        peak_activations=live.peak if live.is_complete else None,
        signature=graph.signature.name if graph.signature else None,
        signatures=graph.signatures,
        state=tuple(map(describe, (*graph.state, *graph.recurrent_state))),
    )
