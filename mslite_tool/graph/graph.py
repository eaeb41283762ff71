"""Graphs of layers (the file's nodes), each made of nodes (canonical ops)."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import Any

from mslite_tool.graph.metadata import Metadata
from mslite_tool.graph.tensor import Tensor


class Format(Enum):
    ONNX = "ONNX"
    TFLITE = "TFLite"
    MSLITE = "MindSpore Lite"

    @property
    def suffix(self) -> str:
        return ".ms" if self is Format.MSLITE else f".{self.name.lower()}"


@dataclass(frozen=True, eq=False)
class Node:
    """One use of an op. An input named "" is omitted; `attrs` has every keyword of the op."""

    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attrs: Mapping[str, Any] = field(default_factory=dict)

    @property
    def bodies(self) -> list[Graph]:
        """The graphs among the attributes, alone or in tuples. They see only their own inputs."""
        groups = (v if isinstance(v, tuple) else (v,) for v in self.attrs.values())
        return [item for group in groups for item in group if isinstance(item, Graph)]


@dataclass(frozen=True)
class Origin:
    """A layer's place in the PyTorch code that it was exported from. What the file does not tell is empty."""

    module: str = ""  # such as "encoder.layer.3.ffn"
    source: str = ""  # such as "model.py:12"

    @property
    def holders(self) -> tuple[str, ...]:
        """The module and all that hold it, the outermost first."""
        return tuple(filter(None, itertools.accumulate(self.module.split("."), "{}.{}".format)))


@dataclass(frozen=True)
class Signature:
    """A named way into a TFLite file. `inputs` and `outputs` go from its own names, the aliases, to the tensors'."""

    name: str
    subgraph: int
    inputs: Mapping[str, str]
    outputs: Mapping[str, str]


@dataclass(frozen=True, eq=False)
class Layer:
    """A node as the model file has it: its type, tensors and attributes."""

    name: str
    type: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    nodes: tuple[Node, ...]
    attributes: Mapping[str, object] = field(default_factory=dict)
    unsupported: str | None = None  # why it cannot run; it then has no nodes
    origin: Origin = Origin()

    @property
    def label(self) -> str:
        return f"layer {self.name!r} ({self.type})"

    @property
    def bodies(self) -> list[Graph]:
        return [body for node in self.nodes for body in node.bodies]

    @cached_property
    def reads(self) -> tuple[str, ...]:
        """All that it takes from outside: its inputs, and what its bodies capture."""
        made = {"", *(name for node in self.nodes for name in node.outputs)}
        names = [*self.inputs, *(name for node in self.nodes for name in node.inputs)]
        return tuple(name for name in dict.fromkeys(names) if name not in made)


@dataclass(frozen=True, eq=False)
class Graph:
    """Layers in running order. Names are unique across a model, whose graphs share `tensors`."""

    name: str
    format: Format
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    layers: tuple[Layer, ...]
    tensors: Mapping[str, Tensor]
    path: Path | None = None
    weight_files: tuple[Path, ...] = ()  # its external data
    optional_inputs: frozenset[str] = frozenset()  # constants that its file lists as inputs too
    effects: tuple[str, ...] = ()  # computed in every run, though not returned: a training step's new weights
    state: Mapping[str, str] = field(default_factory=dict)  # from each variable's first value to its last
    recurrent_state: Mapping[str, str] = field(default_factory=dict)  # the same for what recurrent layers overwrite
    signature: Signature | None = None
    signatures: tuple[Signature, ...] = ()  # all those of its file
    metadata: Metadata = field(default_factory=Metadata)

    @property
    def subgraph(self) -> int:
        """Its index among the graphs of its file."""
        return self.signature.subgraph if self.signature else 0

    @property
    def is_stateful(self) -> bool:
        """Whether the file's own runtime carries values from one run to the next."""
        return bool(self.state or self.recurrent_state)

    @cached_property
    def input_aliases(self) -> Mapping[str, str]:
        return _aliases(self.signature.inputs if self.signature else {}, self.inputs)

    @cached_property
    def output_aliases(self) -> Mapping[str, str]:
        return _aliases(self.signature.outputs if self.signature else {}, self.outputs)

    @cached_property
    def column_labels(self) -> Mapping[str, tuple[int | str, ...]]:
        """Of the outputs that the file's own runtime gives as a dictionary for each row."""
        nodes = (node for layer in self.layers for node in layer.nodes if node.op == "label_columns")
        return {node.outputs[0]: node.attrs["labels"] for node in nodes if node.outputs[0] in self.outputs}

    def walk(self, seen: set[Graph] | None = None) -> Iterator[Layer]:
        """Every layer once, each followed by the layers of its bodies."""
        seen = set() if seen is None else seen
        for layer in self.layers:
            yield layer
            for body in layer.bodies:
                if body not in seen:
                    seen.add(body)
                    yield from body.walk(seen)

    @cached_property
    def layer_outputs(self) -> tuple[str, ...]:
        """The tensors that a user can look at, bodies included, in running order."""
        return tuple(name for layer in self.walk() for name in layer.outputs)

    @cached_property
    def producers(self) -> Mapping[str, Layer]:
        return {name: layer for layer in self.walk() for name in layer.outputs}

    @cached_property
    def consumers(self) -> Mapping[str, list[Layer]]:
        found: dict[str, list[Layer]] = {}
        for layer in self.walk():
            for name in layer.reads:
                found.setdefault(name, []).append(layer)
        return found

    @cached_property
    def positions(self) -> Mapping[Layer, int]:
        return {layer: index for index, layer in enumerate(self.layers)}

    @cached_property
    def _derived_constants(self) -> frozenset[str]:
        """Layer outputs that depend on weights alone, such as dequantised weights."""
        found: set[str] = set()
        for layer in self.layers:
            if layer.reads and all(n in found or self.tensors[n].data is not None for n in layer.reads):
                found.update(layer.outputs)
        return frozenset(found)

    def is_constant(self, name: str) -> bool:
        return self.tensors[name].data is not None or name in self._derived_constants

    @property
    def has_quantised_tensors(self) -> bool:
        """Weights count too."""
        return any(each.quant for each in self.tensors.values())

    def varies(self, layer: Layer) -> bool:
        """Whether one of its results depends on the model's inputs."""
        return not all(map(self.is_constant, layer.outputs))

    def cut(self, layers: Iterable[Layer], outputs: Iterable[str] | None = None) -> Graph:
        """The graph of just `layers`, which are in running order and may be edited copies.

        Its inputs are the activations that they take from the rest. Layers that only derive
        weights come along. Its outputs are all of theirs unless `outputs` says otherwise.
        """
        layers = tuple(layers)
        made = {name for layer in layers for name in layer.outputs}
        inputs: list[str] = []
        helpers: list[Layer] = []
        wanted = [name for layer in layers for name in layer.reads]
        for name in wanted:  # grows while it is read
            if name in made or self.tensors[name].data is not None:
                continue
            if name in self._derived_constants:
                helpers.append(helper := self.producers[name])
                made.update(helper.outputs)
                wanted.extend(helper.reads)
            else:
                made.add(name)
                inputs.append(name)
        helpers.sort(key=self.positions.__getitem__)
        if outputs is None:
            outputs = (name for layer in layers for name in layer.outputs)
        return replace(self, inputs=tuple(inputs), outputs=tuple(outputs), layers=_in_order(helpers, layers, self))

    def trimmed(self) -> Graph:
        """Without the tensors that it does not use, so that work on a cut costs what the cut does."""
        if any(layer.bodies for layer in self.layers):
            return self
        used = [name for layer in self.layers for node in layer.nodes for name in (*node.inputs, *node.outputs)]
        used += (name for layer in self.layers for name in layer.reads)
        return replace(self, tensors={name: self.tensors[name] for name in (*used, *self.outputs) if name})


def _aliases(listed: Mapping[str, str], names: tuple[str, ...]) -> dict[str, str]:
    """From each further name of a tensor to its own. Where the two kinds clash, a tensor's own name wins."""
    return {alias: name for alias, name in listed.items() if name in names and alias not in names}


def _in_order(helpers: list[Layer], layers: tuple[Layer, ...], graph: Graph) -> tuple[Layer, ...]:
    """Helpers go first, unless one needs a weight that one of `layers` derives."""
    made = {name for layer in layers for name in layer.outputs}
    if not any(name in made for helper in helpers for name in helper.reads):
        return (*helpers, *layers)
    return tuple(sorted((*helpers, *layers), key=lambda each: graph.positions[graph.producers[each.outputs[0]]]))
