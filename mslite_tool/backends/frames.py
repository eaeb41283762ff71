"""The frames of a stream as samples: each has the state that our run of the frames before it has left."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mslite_tool.errors import InputError
from mslite_tool.graph import Graph, Value
from mslite_tool.runtime.executor import Executor, Options
from mslite_tool.runtime.state import Stream, explicit_state
from mslite_tool.runtime.trace import arrays
from mslite_tool.tensorio.feeds import FeedSpec, Sample
from mslite_tool.tensorio.fitting import suits
from mslite_tool.tensorio.samples import Samples
from mslite_tool.tensorio.tensor_set import TensorSet
from mslite_tool.text import some

_DIRECTIONS = frozenset(("in", "input", "out", "output", "past", "present", "prev", "next", "old", "new"))


class Frames(Samples):
    def __init__(
        self, graph: Graph, spec: FeedSpec, stored: tuple[TensorSet, ...], threads: int, state: Mapping[str, str]
    ) -> None:
        """`state` has the outputs that the user feeds back, by their inputs."""
        super().__init__(graph, spec, stored)
        if len(self) < 2:
            raise InputError("--stream needs two frames or more: give a folder of them with --input")
        if state and graph.is_stateful:
            raise InputError("--state: this model keeps its state by itself")
        self.stream = explicit_state(graph) if graph.is_stateful else _fed_back(graph, super()._read(0), state)
        self._executor = Executor(self.stream.graph, None, Options(threads))
        self._states = [dict(self.stream.first)]

    def _read(self, index: int) -> Sample:
        while len(self._states) <= index:
            self._states.append(self.stream.after(self._executor.run(self[len(self._states) - 1].values)))
        sample, state = super()._read(index), self._states[index]
        invented = tuple(f"input {name!r}: " for name in state)
        notes = [each for each in sample.notes if not each.startswith(invented)]
        if not self._graph.is_stateful:
            notes += (
                f"input {b!r}: zeros, then output {a!r} of the frame before" for a, b in self.stream.carried.items()
            )
        random = tuple(name for name in sample.random if name not in state)
        return replace(sample, values=sample.values | state, notes=tuple(notes), random=random)


def _fed_back(graph: Graph, frame: Sample, stated: Mapping[str, str]) -> Stream:
    """The inputs that the frames do not give are the state. Each gets the only output that fits, or its namesake."""
    if not frame.random:
        raise InputError("--stream: the model keeps no state, and the frames give all its inputs")
    if odd := [name for name in stated if name not in frame.random]:
        raise InputError(f"--state: {odd[0]!r} is not among the inputs that the frames leave out, {some(frame.random)}")
    outputs = arrays(Executor(graph).run(frame.values))
    carried, first = dict[str, str](), dict[str, Value]()
    for name in sorted(frame.random, key=lambda name: name not in stated):
        like, tensor = np.asarray(frame.values[name]), graph.tensors[name]
        first[name] = tensor.stored(np.zeros(like.shape), like.dtype)
        fitting = [
            each
            for each, value in outputs.items()
            if each not in carried and value.dtype == like.dtype and suits(value.shape, tensor.shape or value.shape)
        ]
        if name in stated and stated[name] not in fitting:
            raise InputError(f"--state: input {name!r} can take {some(fitting) or 'no output'}, not {stated[name]!r}")
        best = (
            [stated[name]] if name in stated else [x for x in fitting if len(fitting) == 1 or _are_namesakes(name, x)]
        )
        if len(best) != 1:
            raise InputError(
                f"--stream: no frame gives input {name!r}, so it is taken for state, but "
                + (
                    f"it could take {some(fitting)}: say which with --state INPUT=OUTPUT"
                    if fitting
                    else "no output fits it"
                )
            )
        carried[best[0]] = name
    return Stream(graph, first, carried)


def _are_namesakes(*names: str) -> bool:
    """As `h_in` and `h_out` are, or `past_key_values.0.key` and `present.0.key`. A number alone says nothing."""
    words = ([each for each in re.findall(r"[a-z]+|\d+", name.lower()) if each not in _DIRECTIONS] for name in names)
    short, long = sorted(words, key=len)
    return any(map(str.isalpha, short)) and long[-len(short) :] == short
