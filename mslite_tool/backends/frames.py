"""The frames of a stream as samples: each has the state that our run of the frames before it has left."""

from __future__ import annotations

import difflib
from dataclasses import replace

import numpy as np

from mslite_tool.errors import InputError
from mslite_tool.graph import Graph, Value
from mslite_tool.runtime.executor import Executor, Options
from mslite_tool.runtime.state import Stream, explicit_state
from mslite_tool.tensorio.feeds import FeedSpec, Sample
from mslite_tool.tensorio.fitting import suits
from mslite_tool.tensorio.samples import Samples
from mslite_tool.tensorio.tensor_set import TensorSet
from mslite_tool.text import plural, some


class Frames(Samples):
    def __init__(self, graph: Graph, spec: FeedSpec, stored: tuple[TensorSet, ...], threads: int) -> None:
        super().__init__(graph, spec, stored)
        if len(self) < 2:
            raise InputError("--stream needs two frames or more: give a folder of them with --input")
        self.stream = explicit_state(graph) if graph.is_stateful else _fed_back(graph, super()._read(0))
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


def _fed_back(graph: Graph, frame: Sample) -> Stream:
    """The inputs that the frames do not give are the state. Each gets the output that fits, and is named most alike."""
    if not frame.random:
        raise InputError("--stream: the model keeps no state, and the frames give all its inputs")
    outputs, free = Executor(graph).run(frame.values), list(graph.outputs)
    carried, first = dict[str, str](), dict[str, Value]()
    for name in frame.random:
        like = np.asarray(frame.values[name])
        first[name] = zeros = graph.tensors[name].stored(np.zeros(like.shape), like.dtype)
        fitting = [
            each
            for each in free
            if isinstance(value := outputs[each], np.ndarray)
            and value.dtype == zeros.dtype
            and suits(value.shape, graph.tensors[name].shape or value.shape)
        ]
        likeness = {each: difflib.SequenceMatcher(None, name, each).ratio() for each in fitting}
        best = [each for each in fitting if likeness[each] == max(likeness.values())]
        if len(best) != 1:
            raise InputError(
                f"--stream: no frame gives input {name!r}, so it is taken for state, but "
                f"{plural(len(best), 'output')} could be fed back to it" + f": {some(best)}" * bool(best)
            )
        carried[best[0]] = name
        free.remove(best[0])
    return Stream(graph, first, carried)
