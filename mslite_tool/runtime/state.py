"""Turn the state that a runtime keeps between runs into inputs and outputs, so that a stream can be run by frames."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from mslite_tool.errors import UnsupportedError
from mslite_tool.graph import Graph, Layer, Value
from mslite_tool.graph.rewrite import renamed
from mslite_tool.importers.builder import Names
from mslite_tool.runtime.executor import Executor, Options, naming_file


@dataclass(frozen=True)
class Stream:
    graph: Graph  # has no state; its inputs and outputs are the model's own, and then those of the state
    first: Mapping[str, Value]  # the state's inputs for the first frame
    carried: Mapping[str, str]  # from an output to the input that it is in the next frame
    initial: Mapping[str, str] = field(default_factory=dict)  # from the tensor with a variable's first value, likewise

    def after(self, outputs: Mapping[str, Value]) -> dict[str, Value]:
        """The state's inputs for the frame after the one that gave `outputs`."""
        return {name: outputs[output] for output, name in self.carried.items()}


def explicit_state(graph: Graph) -> Stream:
    """Layers keep their names. A recurrent one gains an output for each part of its state."""
    lasts = {**graph.state, **graph.recurrent_state}
    owners = {name: _owner(graph, name) for name in graph.recurrent_state}
    initialisers = graph.cut(dict.fromkeys(graph.producers[name] for name in graph.state))
    values = Executor(initialisers, graph.state, Options(once=True)).run({}) if graph.state else {}
    values |= {name: graph.tensors[name].data for name in graph.recurrent_state}

    names, tensors, moved = Names(graph.tensors), dict(graph.tensors), dict[str, str]()
    for first, last in lasts.items():
        value = np.asarray(values[first])
        # A variable's first value is a layer's output, so its input is a new tensor.
        fed = moved[first] = names.claim(f"{first} (before)") if first in graph.state else first
        tensors[fed] = replace(tensors[first], name=fed, dtype=value.dtype, shape=value.shape, data=None)
        if first in owners:
            moved[last] = names.claim(f"{first} (after)")
            tensors[moved[last]] = replace(tensors[fed], name=moved[last])

    def rewired(layer: Layer) -> Layer:
        if layer in initialisers.layers or moved.keys().isdisjoint(layer.reads):
            return layer
        gained = (moved[lasts[first]] for first, owner in owners.items() if owner is layer)
        return replace(layer, outputs=(*layer.outputs, *gained), nodes=tuple(renamed(layer.nodes, moved)))

    carried = {moved.get(last, last): moved[first] for first, last in lasts.items()}
    inputs, outputs = (*graph.inputs, *carried.values()), (*graph.outputs, *carried)
    plain = replace(graph, inputs=inputs, outputs=outputs, layers=tuple(map(rewired, graph.layers)), tensors=tensors)
    first_inputs = {moved[first]: np.array(values[first]) for first in lasts}
    return Stream(
        replace(plain, state={}, recurrent_state={}), first_inputs, carried, {x: moved[x] for x in graph.state}
    )


def _owner(graph: Graph, state: str) -> Layer:
    """The recurrent layer that overwrites it."""
    owner, *others = graph.consumers[state]
    if others or owner not in graph.positions:
        with naming_file(graph):
            where = "shared by several layers" if others else "inside a loop or a branch"
            raise UnsupportedError(f"{owner.label}: its state {state!r} is {where}, and cannot be carried over frames")
    return owner
