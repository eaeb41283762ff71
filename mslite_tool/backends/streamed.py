"""A reference that carries its own state from frame to frame."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mslite_tool.backends.base import Backend, Dump
from mslite_tool.backends.frames import Frames
from mslite_tool.graph import Graph, Value
from mslite_tool.runtime.trace import Tensors, arrays
from mslite_tool.runtime.work import Work
from mslite_tool.tensorio.feeds import Sample


class Streamed(Backend):
    """Its results come from its own state, so that they show how errors add up.

    If `inner` takes the state as inputs, its layers are examined on ours, and so each frame is judged alone.
    """

    def __init__(self, graph: Graph, inner: Backend, frames: Frames) -> None:
        super().__init__(graph, inner.options)
        self.title, self.files, self.notes, self.warnings = inner.title, inner.files, inner.notes, inner.warnings
        self.exposes, self.computes = inner.exposes, inner.computes
        self._inner, self._frames, self._results = inner, frames, list[Dump]()
        self.shares_state = inner.computes and set(frames.stream.first) <= set(inner.graph.inputs)
        self.probes = inner.probes and self.shares_state

    def run(self, inputs: Mapping[str, Value], names: Sequence[str] | None = None) -> Mapping[str, Value]:
        return self._inner.run(inputs, names)

    def glimpse(self, inputs: Mapping[str, Value], names: Sequence[str], ours: Tensors, work: Work) -> Dump:
        return self._inner.glimpse(inputs, names, ours, work)

    def covers_all(self, ours: Tensors) -> bool:
        return self._inner.covers_all(ours)

    def dump(self, sample: Sample, ours: Tensors, work: Work) -> Dump:
        if self.shares_state:
            return self._inner.dump(sample, ours, work)
        if self._inner.keeps_state:
            return self._replayed(sample.index, list(self._inner.visible()), work)[-1]
        return self.results(sample, ours, work)

    def results(self, sample: Sample, ours: Tensors, work: Work) -> Dump:
        if not self.computes:
            return self._inner.results(sample, ours, work)
        if self._inner.keeps_state and not self._results:
            self._results = self._replayed(len(self._frames) - 1, None, work)
        while len(self._results) <= sample.index:
            frame = self._frames[len(self._results)]
            own = replace(frame, values=frame.values | self._own_state(frame))
            self._results.append(self._inner.results(own, ours, work))
        return self._results[sample.index]

    def _replayed(self, last: int, names: Sequence[str] | None, work: Work) -> list[Dump]:
        """Of every frame, or with `names` of the last alone."""
        inner, dumps = self._inner, list[Dump]()
        inner.restart()
        for index in range(last + 1):
            work.check()
            with inner.refusals():
                values = Tensors(arrays(inner.run(self._frames[index].values, names)))
            if names is None or index == last:
                dumps.append(Dump(values, inner.graph, has_our_names=True))
        return dumps

    def _own_state(self, frame: Sample) -> dict[str, Value]:
        """What it left in the frame before. Nothing, and so ours, if its outputs cannot be told."""
        carried = self._frames.stream.carried
        if not self._results or not self.shares_state:
            return {}
        last = self._results[-1]
        names = [last.carried.get(name, output) for output, name in carried.items()]
        if not all(name in last.values for name in names):
            return {}
        state: dict[str, Value] = {}
        for theirs, name in zip(names, carried.values(), strict=True):
            like, value = np.asarray(frame.values[name]), last.real(theirs)
            if value.size != like.size or (value.ndim > 1 and value.shape != like.shape):
                return {}
            state[name] = self.graph.tensors[name].stored(value.reshape(like.shape), like.dtype)
        return state
