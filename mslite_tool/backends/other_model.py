"""Another model, such as the source of a conversion or a float twin, on our executor."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mslite_tool.backends.base import Backend, Dump, RunOptions
from mslite_tool.backends.function import public_inputs
from mslite_tool.backends.ours import Ours
from mslite_tool.errors import InputError, blaming
from mslite_tool.graph import Array, Graph, Value
from mslite_tool.importers import read_model
from mslite_tool.runtime.state import explicit_state
from mslite_tool.runtime.trace import Tensors
from mslite_tool.runtime.work import Work
from mslite_tool.tensorio.feeds import Sample
from mslite_tool.tensorio.fitting import fit


class OtherModel(Backend):
    """It takes the inputs of `graph`, as the user gave them, and answers in the names of its own file."""

    exposes = True

    def __init__(self, graph: Graph, options: RunOptions, path: Path, is_stream: bool = False) -> None:
        super().__init__(graph, options)
        other, carried = read_model(path), dict[str, str]()
        own = graph.signature.name if graph.signature else None
        if own in [each.name for each in other.signatures if each is not other.signature]:
            other = read_model(path, own)
        if is_stream and other.is_stateful:
            stream = explicit_state(other)
            other, carried = stream.graph, {name: output for output, name in stream.carried.items()}
        self.title, self.other, self.files = str(path), other, (path, *other.weight_files)
        if len(other.inputs) != len(graph.inputs):
            raise InputError(f"{path}: its inputs {list(other.inputs)} do not correspond to {list(graph.inputs)}")
        self._runtime = Ours(other, RunOptions(options.threads))
        named = _namesakes(graph, other)
        left = [name for name in public_inputs(graph).values() if name not in named]
        free = [name for name in public_inputs(other).values() if name not in named.values()]
        self._inputs = named | dict(zip(left, free, strict=True))
        self._carried = {ours: carried[theirs] for ours, theirs in self._inputs.items() if theirs in carried}
        if len(left) > 1:
            listed = ", ".join(f"{name!r} with {self._inputs[name]!r}" for name in left)
            self.warnings = (f"The two models' inputs have other names, and are paired by position: {listed}.",)

    @property
    def signatures(self) -> Collection[str]:
        return [each.name for each in self.other.signatures]

    def run(self, inputs: Mapping[str, Value], names: Sequence[str] | None = None) -> Mapping[str, Value]:
        return self._runtime.run(self._converted(Sample(dict(inputs))).values, names)

    def dump(self, sample: Sample, ours: Tensors, work: Work) -> Dump:
        return self._as_another(self._runtime.dump(self._converted(sample), ours, work))

    def results(self, sample: Sample, ours: Tensors, work: Work) -> Dump:
        return self._as_another(self._runtime.results(self._converted(sample), ours, work))

    def _as_another(self, dump: Dump) -> Dump:
        return replace(dump, has_our_names=False, inputs=self._inputs, carried=self._carried)

    def _converted(self, sample: Sample) -> Sample:
        with blaming(self.title):
            return Sample({theirs: self._input(sample, ours, theirs) for ours, theirs in self._inputs.items()})

    def _input(self, sample: Sample, source: str, name: str) -> Value:
        """Where both layouts fit the shape, as with dynamic extents, the first convolutions tell."""
        if not isinstance(sample.values[source], np.ndarray):
            return sample.values[source]
        real: Array = sample.real(self.graph.tensors[source])
        ours, theirs = takes_channels_last(self.graph, source), takes_channels_last(self.other, name)
        if real.ndim > 2 and None not in (ours, theirs) and ours != theirs:
            real = np.moveaxis(real, -1, 1) if ours else np.moveaxis(real, 1, -1)
        with blaming(f"input {name!r}"):
            return fit(np.ascontiguousarray(real), self.other.tensors[name])[0]


def _namesakes(graph: Graph, other: Graph) -> dict[str, str]:
    """By the signatures' names, which converters keep, and else by those of the tensors."""
    ours, theirs = public_inputs(graph), public_inputs(other)
    found = {name: theirs[key] for key, name in ours.items() if key in theirs}
    return found | {
        name: name for name in graph.inputs if name in other.inputs and name not in {*found, *found.values()}
    }


def takes_channels_last(graph: Graph, name: str) -> bool | None:
    """The layout of an input, as the first layer that cares about it reads it."""
    while readers := [r for r in graph.consumers.get(name, []) if r.outputs and r.nodes and r.nodes[0].op != "shape"]:
        for node in (each for each in readers[0].nodes if not each.inputs or not graph.is_constant(each.inputs[0])):
            if "channels_last" in node.attrs or node.op in ("transpose", "reshape"):
                return node.attrs.get("channels_last")
        name = readers[0].outputs[0]
    return None
