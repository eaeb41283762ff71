"""A result or an input that belongs to another sample."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from mslite_tool.backends import Kind
from mslite_tool.diagnosis.causes.experiment import Experiment
from mslite_tool.diagnosis.causes.hints import HintKind, Hypothesis
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.experiments.engine import Edit
from mslite_tool.diagnosis.metrics import measure

_OFFSETS = {
    -1: "the previous sample: the result is a frame late",
    1: "the next sample: the result was overwritten before it was read, or is a frame early",
    -2: "the sample two places earlier: the result is two frames late",
    2: "the sample two places later: the result was overwritten before it was read",
}
_REACH = 32  # A misplaced result is looked for among this many samples on either side.


def results_of_others(experiment: Experiment) -> Iterator[Hypothesis]:
    """The reference's result is right, but for another sample."""
    if (
        not has_neighbours(experiment)
        or experiment.tensor not in experiment.comparison.graph.outputs
        or experiment.peers.hidden_state
    ):
        return
    yield from (_result_of(experiment, text, partial(_shifted, offset)) for offset, text in _OFFSETS.items())
    if experiment.comparison.sample.index:
        yield _result_of(experiment, "the first sample: the input or the result is never updated", lambda _: 0)
    if (index := _nearest(experiment, experiment.comparison)) >= 0:
        other = experiment.peers.samples.names[index]
        text = f"another sample, {other!r}: the results are in another order than the inputs"
        yield replace(_result_of(experiment, text, partial(_nearest, experiment)), fitted=1)


def _result_of(experiment: Experiment, text: str, whose: Callable[[Comparison], int]) -> Hypothesis:
    def edit(own: Comparison) -> Edit | None:
        if not 0 <= (index := whose(own)) < len(experiment.peers.errors):
            return None
        other = experiment.peers.outputs(index)
        if set(experiment.own_inputs) == set(experiment.source.feeds):
            return Edit(inputs={name: other.meant(name) for name in experiment.own_inputs})
        return Edit(after=lambda _: other.plain(experiment.tensor))  # the tensors that feed the span are this sample's

    found = Hypothesis(((HintKind.SAMPLE_ORDER, f"our result for {text}"),), Edit(), is_occasional=True, elsewhere=edit)
    if own := edit(experiment.comparison):
        return replace(found, edit=own)
    # The first or last sample has no such neighbour, so only the other samples can confirm this.
    return replace(found, edit=Edit(after=lambda _: experiment.expected), fitted=experiment.result.size)


def _shifted(offset: int, own: Comparison) -> int:
    return own.sample.index + offset


def _nearest(experiment: Experiment, own: Comparison) -> int:
    """The other sample whose result is most like the reference's for this one; -1 if none has its shape."""
    theirs, at = experiment.seen(own.target(experiment.tensor)), own.sample.index
    around = range(max(at - _REACH, 0), min(at + _REACH + 1, len(experiment.peers.errors)))
    results = {
        index: experiment.seen(experiment.peers.outputs(index).plain(experiment.tensor))
        for index in around
        if index != at
    }
    gaps = {index: measure(each, theirs).relative_l2 for index, each in results.items() if each.shape == theirs.shape}
    return min(gaps, key=gaps.__getitem__, default=-1)


def stale_inputs(experiment: Experiment) -> Iterator[Hypothesis]:
    """One of several inputs, such as a position, still has an earlier sample's value."""

    def earlier(name: str, is_first: bool, own: Comparison) -> Edit | None:
        other = experiment.peers.beside(own, -own.sample.index if is_first else -1)
        return Edit(inputs={name: other.real(own.graph.tensors[name])}) if other else None

    for name in experiment.own_inputs if has_neighbours(experiment) and experiment.own_inputs[1:] else ():
        for is_first, text in ((True, "first sample: it is never advanced"), (False, "previous sample")):
            claim = f"when input {name!r} is still that of the {text}"
            yield Hypothesis.on_each(
                HintKind.INPUT_MIX_UP, claim, partial(earlier, name, is_first), experiment.comparison
            )


def has_neighbours(experiment: Experiment) -> bool:
    """Whether samples may have been mixed up, which takes several of them and results that were stored elsewhere."""
    is_stored = experiment.comparison.dump.kind is Kind.STORED and not experiment.comparison.sample.is_probe
    return is_stored and len(experiment.peers.errors) > 1 and not experiment.is_misshapen
