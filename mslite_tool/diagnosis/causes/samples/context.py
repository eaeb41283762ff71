"""The samples may be chunks of one signal, and the reference may have seen what lies around each."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from mslite_tool.diagnosis.causes.experiment import Experiment
from mslite_tool.diagnosis.causes.hints import HintKind, Hypothesis
from mslite_tool.diagnosis.causes.samples.neighbours import has_neighbours
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.experiments.engine import Edit
from mslite_tool.graph import Array

_REACH = 4  # A layer's window may reach this many chunks to either side.
_SHARES = (8, 4, 2, 16, 32)  # The context is usually a chunk's length divided by one of these.


def with_context(experiment: Experiment) -> Iterator[Hypothesis]:
    """Hypotheses that an input had its neighbours as context, along the longest axis first."""
    for name in (
        x
        for x in experiment.own_inputs
        if has_neighbours(experiment) and x not in experiment.peers.hidden_state.values()
    ):
        shape = experiment.comparison.ours.shape(name)
        for axis in (axis for axis in np.argsort(shape)[::-1].tolist() if shape[axis] > 1):
            for text, edit in _Signal(experiment, name, axis).contexts():
                claim = f"when input {name!r} {text}, along axis {axis}"
                yield Hypothesis.on_each(HintKind.INPUT_CONTEXT, claim, edit, experiment.comparison)


class _Signal:
    def __init__(self, experiment: Experiment, name: str, axis: int) -> None:
        self._experiment, self._name, self._axis = experiment, name, axis

    def contexts(self) -> Iterator[tuple[str, Callable[[Comparison], Edit]]]:
        chunk = self._chunks(self._experiment.comparison, [0])
        if blank := int(chunk.reshape(len(chunk), -1).any(1).argmax()):
            text = f"has the end of the previous chunk as context in its first {blank:,} positions, instead of zeros"
            yield text, partial(self._after_a_tail, blank, blank)
        yield "has the chunks before it as context", partial(self._in_the_whole, 0)
        yield "has the chunks before and after it as context", partial(self._in_the_whole, _REACH)
        for count in (len(chunk) // share for share in _SHARES if not len(chunk) % share):
            text = f"starts with the last {count:,} values of the previous chunk as context"
            yield text, partial(self._after_a_tail, count, 0)

    def _chunks(self, own: Comparison, offsets: Iterable[int]) -> Array:
        """The chunks at these offsets that exist and fit, joined along the signal's axis, which comes first."""
        x, samples = (
            np.moveaxis(own.meant(self._name), self._axis, 0),
            (self._experiment.peers.beside(own, n) for n in offsets),
        )
        chunks = (np.moveaxis(each.real(own.graph.tensors[self._name]), self._axis, 0) for each in samples if each)
        return np.concatenate([x[:0], *(each for each in chunks if each.shape[1:] == x.shape[1:])])

    def _fed(self, *parts: Array) -> dict[str, Array]:
        return {self._name: np.moveaxis(np.concatenate(parts), 0, self._axis)}

    def _after_a_tail(self, count: int, replaced: int, own: Comparison) -> Edit:
        """The first chunk has zeros before it."""
        x, before = self._chunks(own, [0]), self._chunks(own, [-1])
        return Edit(inputs=self._fed(before[-count:] if len(before) else 0 * x[:count], x[replaced:]))

    def _in_the_whole(self, ahead: int, own: Comparison) -> Edit:
        before, rest = self._chunks(own, range(-_REACH, 0)), self._chunks(own, range(ahead + 1))

        def own_part(result: Array) -> Array:
            sizes = np.array(own.ours.shape(self._experiment.tensor))
            starts = np.rint(np.multiply(result.shape, len(before) / (len(before) + len(rest)))).astype(int)
            starts = np.minimum(starts, result.shape - sizes)
            return result[tuple(map(slice, starts, starts + sizes))]

        return Edit(inputs=self._fed(before, rest), after=own_part)
