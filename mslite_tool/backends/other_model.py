"""Another model, such as the source of a conversion or a float twin, on our executor."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from mslite_tool.backends.base import Backend, Dump, Kind, RunOptions, Scope, Shown
from mslite_tool.backends.ours import Ours
from mslite_tool.errors import InputError, blaming
from mslite_tool.graph import Array, Graph, Value
from mslite_tool.importers import read_model
from mslite_tool.runtime.feedback import may_feed
from mslite_tool.runtime.state import Stream, explicit_state
from mslite_tool.runtime.trace import Tensors
from mslite_tool.runtime.work import Work
from mslite_tool.tensorio.feedback import successors
from mslite_tool.tensorio.feeds import Sample
from mslite_tool.tensorio.fitting import fit
from mslite_tool.tensorio.python_values import public_inputs, public_outputs
from mslite_tool.text import some


class OtherModel(Backend):
    """It takes the inputs of `graph`, as the user gave them, and answers in the names of its own file."""

    exposes = True

    def __init__(self, graph: Graph, options: RunOptions, other: Graph, stream: Stream | None) -> None:
        """`stream` is that of `graph`, if the samples are frames."""
        super().__init__(graph, options)
        path = other.path
        assert path
        self._stream = explicit_state(other) if stream and other.is_stateful else Stream(other, {}, {})
        self.title, self.other, self.files = str(path), (other := self._stream.graph), (path, *other.weight_files)
        self._runtime = Ours(other, RunOptions(options.threads))
        self._pair_inputs(stream)

    def _pair_inputs(self, stream: Stream | None) -> None:
        graph, other, path = self.graph, self.other, self.title
        named = _namesakes(graph, other)
        left = [name for name in public_inputs(graph).values() if name not in named]
        free = [name for name in public_inputs(other).values() if name not in named.values()]
        if len(left) != len(free):
            if stream and named and {*stream.first, *self._stream.first}.issuperset(left + free):
                whose, extra = ("the model", left) if len(left) > len(free) else ("the reference", free)
                raise InputError(
                    f"--stream: {whose} carries more state than the other, which has no namesake of {some(extra)}. "
                    "If that is meant, compare with the reference's stored results"
                )
            raise InputError(f"{path}: its inputs {list(other.inputs)} do not correspond to {list(graph.inputs)}")
        self._inputs = named | dict(zip(left, free, strict=True))
        self._carried = self._state_partners(stream) if stream else {}
        unpaired = [output for output in (stream.carried if stream else ()) if output not in self._carried]
        self.warnings = tuple(self._caveats(left, unpaired))

    def _state_partners(self, stream: Stream) -> dict[str, str]:
        """The first and the next value of each state, by the input that they are for."""
        firsts, lasts = ({name: x for x, name in each.items()} for each in (self._stream.initial, self._stream.carried))
        found = {tensor: firsts.get(self._inputs[name]) for tensor, name in stream.initial.items()}
        for output, name in stream.carried.items():
            found[output] = lasts.get(self._inputs[name]) or self._fed_to(self._inputs[name], output)
        return {ours: theirs for ours, theirs in found.items() if theirs}

    def _fed_to(self, name: str, ours: str) -> str | None:
        """Its output for its input of state. `ours` is the model's."""
        other, alike = self.other, public_outputs(self.other)
        if same := [alike[key] for key, own in public_outputs(self.graph).items() if own == ours and key in alike]:
            return same[0]
        found = successors(other, name, [x for x in other.outputs if may_feed(other.tensors[x], other.tensors[name])])
        return found[0] if len(found) == 1 else None

    def _caveats(self, placed: Sequence[str], unpaired: Sequence[str]) -> Iterator[str]:
        if len(placed) > 1:
            listed = ", ".join(f"{name!r} with {self._inputs[name]!r}" for name in placed)
            yield f"The two models' inputs have other names, and are paired by position: {listed}."
        if unpaired:
            yield (
                f"The reference's names do not tell which of its outputs is the state {some(unpaired)}. It ran on "
                "the model's state, and a fault in how that is carried on shows only with --map OURS=THEIRS for each."
            )
        own = [each.name for each in self.graph.signatures]
        if extra := [x.name for x in self.other.signatures if x is not self.other.signature and x.name not in own]:
            yield f"Not compared: the reference's signature {some(extra)}, which the model lacks."

    @property
    def signatures(self) -> Collection[str]:
        return [each.name for each in self.other.signatures]

    def run(self, inputs: Mapping[str, Value], names: Sequence[str] | None = None) -> Mapping[str, Value]:
        return self._runtime.run(self.converted(Sample(dict(inputs))).values, names)

    def dump(self, sample: Sample, shown: Shown, ours: Tensors, work: Work) -> Dump:
        first = self._stream.first if sample.index == 0 and shown is Scope.OUTPUTS else {}
        dump = self._runtime.dump(Sample({**self.converted(sample).values, **first}), shown, ours, work)
        outputs = tuple(name for name in self.other.outputs if name not in self._stream.carried)
        return replace(dump, kind=Kind.OTHER_MODEL, inputs=self._inputs, carried=self._carried, outputs=outputs)

    def rescaled(self, other: Graph) -> OtherModel:
        """With a form of its model that has other gains within, and the same outputs."""
        found = copy.copy(self)
        found.other, found._runtime = other, Ours(other, self._runtime.options)
        found.warnings += (
            "The model has scale moved between its layers, as equalising or smoothing does. The reference's inner "
            "tensors and weights were given the same gains.",
        )
        return found

    def weights(self) -> Graph:
        return self.other

    def converted(self, sample: Sample) -> Sample:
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


def in_signature_of(graph: Graph, other: Graph) -> Graph:
    path = other.path
    assert path
    ours, theirs = ([each.name for each in side.signatures] for side in (graph, other))
    if not graph.signature or (other.signature and other.signature.name == graph.signature.name):
        return other
    if graph.signature.name in theirs:
        return read_model(path, graph.signature.name)
    if not set(ours).isdisjoint(theirs):  # the names mean the same on both sides
        raise InputError(f"{path}: it has no signature {graph.signature.name!r}; it has {some(theirs)}")
    return other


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
