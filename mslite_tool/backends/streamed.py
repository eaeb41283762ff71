"""A reference that carries its own state from frame to frame."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from mslite_tool.backends.base import Backend, Dump, Kind, Scope, Shown
from mslite_tool.graph import Array, Graph, Value
from mslite_tool.runtime.trace import Tensors, arrays
from mslite_tool.runtime.work import Work
from mslite_tool.tensorio.feeds import Sample
from mslite_tool.tensorio.frames import Frames
from mslite_tool.tensorio.python_values import public_outputs


class Streamed(Backend):
    """Its results come from its own state, so that they show how errors add up.

    If `inner` takes the state as inputs, its layers are examined on ours, and so each frame is judged alone.
    """

    def __init__(self, graph: Graph, inner: Backend, frames: Frames) -> None:
        super().__init__(graph, inner.options)
        self.title, self.files, self.notes = inner.title, inner.files, inner.notes
        self.exposes, self.computes = inner.exposes, inner.computes
        self._inner, self._frames, self._results = inner, frames, list[Dump]()
        self.shares_state = inner.computes and set(frames.stream.first) <= set(inner.graph.inputs)
        self._replays = inner.keeps_state and not self.shares_state

    @property
    def warnings(self) -> tuple[str, ...]:  # type: ignore[override]
        return self._inner.warnings

    @property
    def runs_our_file(self) -> bool:
        return self._inner.runs_our_file

    @cached_property
    def shipped(self) -> Backend:
        inner = self._inner.shipped
        return self if inner is self._inner else Streamed(self.graph, inner, self._frames)

    def at(self, index: int) -> Backend:
        """The reference of one frame alone, which can be run again and again."""
        return _Replaying(self._inner, self._frames, index) if self._replays else self._inner

    def run(self, inputs: Mapping[str, Value], names: Sequence[str] | None = None) -> Mapping[str, Value]:
        return self._inner.run(inputs, names)

    def weights(self) -> Graph | Mapping[str, Array] | None:
        return self._inner.weights()

    def dump(self, sample: Sample, shown: Shown, ours: Tensors, work: Work) -> Dump:
        if shown is Scope.ALL and self._replays:
            return self.at(sample.index).dump(sample, list(self._inner.visible()), ours, work)
        if not self.computes or (shown is Scope.ALL and self.shares_state):
            return self._inner.dump(sample, shown, ours, work)
        if self._replays and not self._results:
            runs = _replayed(self._inner, self._frames, len(self._frames), None, work)
            self._results = [Dump(Kind.SAME_MODEL, Tensors(arrays(each)), self._inner.graph) for each in runs]
        while len(self._results) <= sample.index:
            frame = self._frames[len(self._results)]
            own = replace(frame, values=frame.values | self._own_state(frame))
            self._results.append(self._inner.dump(own, Scope.OUTPUTS, ours, work))
        return self._results[sample.index]

    def _own_state(self, frame: Sample) -> dict[str, Value]:
        """What it left in the frame before. Nothing, and so ours, if its outputs cannot be told."""
        if not self._results or not self.shares_state:
            return {}
        last, state = self._results[-1], dict[str, Value]()
        partners = self._partners(last)
        for output, name in self._frames.stream.carried.items():
            if output not in partners:
                return {}
            like, value = np.asarray(frame.values[name]), last.real(partners[output])
            if value.size != like.size or (value.ndim > 1 and value.shape != like.shape):
                return {}
            state[name] = self.graph.tensors[name].stored(value.reshape(like.shape), like.dtype)
        return state

    def _partners(self, results: Dump) -> Mapping[str, str]:
        """Its tensors for our outputs. Code gives them under their public names, or else in their order."""
        if results.other_model:
            return results.carried
        ours, theirs = public_outputs(self.graph), results.outputs or tuple(results.values)
        named = {name: each for key, name in ours.items() for each in (key, name) if each in theirs}
        return named or (dict(zip(ours.values(), theirs, strict=True)) if len(ours) == len(theirs) else {})


class _Replaying(Backend):
    """A runtime that hides its state gets to a frame only by running all those before it."""

    def __init__(self, inner: Backend, frames: Frames, index: int) -> None:
        super().__init__(inner.graph, inner.options)
        self.title, self._inner, self._frames, self._index = inner.title, inner, frames, index

    @cached_property
    def shipped(self) -> Backend:
        inner = self._inner.shipped
        return self if inner is self._inner else _Replaying(inner, self._frames, self._index)

    def run(self, inputs: Mapping[str, Value], names: Sequence[str] | None = None) -> Mapping[str, Value]:
        return self.show(inputs, names, Work())

    def show(self, inputs: Mapping[str, Value], names: Sequence[str] | None, work: Work) -> Mapping[str, Value]:
        for _ in _replayed(self._inner, self._frames, self._index, names, work):
            pass
        with self.refusals():
            return self._inner.run(inputs, names)


def _replayed(
    runtime: Backend, frames: Frames, count: int, names: Sequence[str] | None, work: Work
) -> Iterator[Mapping[str, Value]]:
    """The first `count` frames, from the model's first state."""
    runtime.restart()
    for index in range(count):
        work.check()
        with runtime.refusals():
            values = runtime.run(frames[index].values, names)
        yield values
