"""Another model, such as the source of a conversion or a float twin, on our executor."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mslite_tool.backends.base import Backend, Dump, RunOptions
from mslite_tool.backends.ours import Ours
from mslite_tool.errors import InputError, blaming
from mslite_tool.graph import Array, Graph, Value
from mslite_tool.importers import read_model
from mslite_tool.runtime.trace import Tensors
from mslite_tool.runtime.work import Work
from mslite_tool.tensorio.feeds import Sample
from mslite_tool.tensorio.fitting import fit


class OtherModel(Backend):
    """It takes the inputs of `graph`, as the user gave them, and answers in the names of its own file."""

    exposes = True

    def __init__(self, graph: Graph, options: RunOptions, path: Path) -> None:
        super().__init__(graph, options)
        self.title, self.other = str(path), read_model(path)
        self.files = (path, *self.other.weight_files)
        self._runtime = Ours(self.other, RunOptions(options.threads))
        if len(self.other.inputs) != len(graph.inputs):
            raise InputError(f"{path}: its inputs {list(self.other.inputs)} do not correspond to {list(graph.inputs)}")
        by_name = set(self.other.inputs) == set(graph.inputs)
        self._inputs = dict(zip(graph.inputs, graph.inputs if by_name else self.other.inputs, strict=True))
        if not by_name and len(graph.inputs) > 1:
            listed = ", ".join(f"{ours!r} with {theirs!r}" for ours, theirs in self._inputs.items())
            self.notes = (f"the two models' inputs are paired by position: {listed}",)

    def run(self, inputs: Mapping[str, Value], names: Sequence[str] | None = None) -> Mapping[str, Value]:
        return self._runtime.run(self._converted(Sample(dict(inputs))).values, names)

    def dump(self, sample: Sample, ours: Tensors, work: Work) -> Dump:
        return self._as_another(self._runtime.dump(self._converted(sample), ours, work))

    def results(self, sample: Sample, ours: Tensors, work: Work) -> Dump:
        return self._as_another(self._runtime.results(self._converted(sample), ours, work))

    def _as_another(self, dump: Dump) -> Dump:
        return replace(dump, has_our_names=False, inputs=self._inputs)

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


def takes_channels_last(graph: Graph, name: str) -> bool | None:
    """The layout of an input, as the first layer that cares about it reads it."""
    while readers := [r for r in graph.consumers.get(name, []) if r.outputs and r.nodes and r.nodes[0].op != "shape"]:
        for node in readers[0].nodes:
            if "channels_last" in node.attrs or node.op in ("transpose", "reshape"):
                return node.attrs.get("channels_last")
        name = readers[0].outputs[0]
    return None
