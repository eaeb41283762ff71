"""The frames of a stream as samples: each has the state that our run of the frames before it has left."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from mslite_tool.errors import InputError
from mslite_tool.graph import Graph
from mslite_tool.runtime.executor import Executor, Options
from mslite_tool.runtime.state import explicit_state
from mslite_tool.tensorio.feedback import fed_back
from mslite_tool.tensorio.feeds import MOST_ALIKE, FeedSpec, Sample
from mslite_tool.tensorio.input_files import Source, by_input
from mslite_tool.tensorio.samples import Samples
from mslite_tool.tensorio.tensor_set import Entry, TensorSet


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
        self.model = graph  # as its file has it
        if graph.is_stateful:
            self.stream = explicit_state(graph)
        else:
            self.stream = fed_back(graph, super()._read(0), state, by_input(graph, spec.shapes))
            self._feed_back()
        self._executor = Executor(self.stream.graph, None, Options(threads))
        self._states = [dict(self.stream.first)]

    @cached_property
    def _text_inputs(self) -> None:
        """What the frames leave out is state."""

    def _feed_back(self) -> None:
        """Every frame holds the inputs of state, so that they get no random values."""
        path, held = self._graph.path, dict[str, Source]()
        assert path
        for output, name in self.stream.carried.items():
            first = np.asarray(self.stream.first[name])
            held[name] = Source(path, Entry(name, path, first.view))
            start = "zeros" if first.size else "empty"
            source = f"output {output!r}" if len(self.stream.carried) <= MOST_ALIKE else "their outputs"
            self._notes.append(f"input {name!r}: {start}, then {source} of the frame before")
        self._origins = [replace(each, held={**each.held, **held}) for each in self._origins]

    def _read(self, index: int) -> Sample:
        while len(self._states) <= index:
            self._states.append(self.stream.after(self._executor.run(self[len(self._states) - 1].values)))
        sample = super()._read(index)
        return replace(sample, values=sample.values | self._states[index])
