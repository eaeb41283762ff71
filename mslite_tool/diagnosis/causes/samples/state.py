"""Faults of state: the reference started from what earlier runs had left, or a stream carries it on wrongly."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mslite_tool.diagnosis.causes.experiment import Experiment
from mslite_tool.diagnosis.causes.explanation import Explanation
from mslite_tool.diagnosis.causes.hints import INPUT_KINDS, Hint, HintKind, Hypothesis
from mslite_tool.diagnosis.experiments.engine import Edit
from mslite_tool.diagnosis.layers import Culprit
from mslite_tool.errors import Error
from mslite_tool.graph import Array, Graph, Layer, Node
from mslite_tool.graph.rewrite import Draft, renamed
from mslite_tool.graph.spans import layers_behind
from mslite_tool.runtime.state import explicit_state
from mslite_tool.runtime.trace import run_unfused
from mslite_tool.tensorio.feeds import Sample

_MOST_SAMPLES = 1000  # At most this many earlier samples are rerun to find the state that they leave.
_MOST_RUNS = 12  # At most this many runs are assumed before the dumped one, as in a benchmark's warm-up.


def stale_state(experiment: Experiment) -> Iterator[Hypothesis]:
    comparison = experiment.comparison
    if not (keepers := _keepers(comparison.graph, experiment.culprit.span)):
        return
    try:
        stream = explicit_state(comparison.graph)
    except Error:
        return
    firsts = [*comparison.graph.state, *comparison.graph.recurrent_state]
    nodes = frozenset(node for layer in keepers for node in layer.nodes)

    def after(samples: Iterable[Sample]) -> Edit:
        state = dict(stream.first)
        for each in samples:
            state = stream.after(run_unfused(stream.graph, {**each.values, **state}, stream.carried, comparison.work))
        return Edit(nodes, partial(_starting_from, dict(zip(firsts, map(np.array, state.values()), strict=True))))

    def left_by(claim: str, earlier: Callable[[Sample], Iterable[Sample]]) -> Hypothesis:
        claims = ((HintKind.STATE, f"{claim} left in {keepers[0].label}: it was not reset"),)
        edit = after(earlier(comparison.sample))
        return Hypothesis(claims, edit, (keepers[0],), elsewhere=lambda other: after(earlier(other.sample)))

    if comparison.sample.index <= _MOST_SAMPLES and experiment.peers.beside(comparison, -1):
        samples = experiment.peers.samples
        yield left_by(
            "when it starts from the state that the samples before", lambda x: itertools.islice(samples, x.index)
        )
    for runs in range(1, _MOST_RUNS + 1):
        claim = f"run {runs + 1} on the same input, which starts from the state that the run before"
        yield left_by(claim, partial(itertools.repeat, times=runs))


def reset_advice(graph: Graph, span: Sequence[Layer], tensor: str) -> Hint | None:
    """Advice to reset the state. It cannot be tested, since the inputs that the reference ran before are unknown."""
    if not (keepers := _keepers(graph, span)):
        return None
    text = (
        f"State that an earlier input left in {keepers[0].label} would look like this. If the reference had run "
        "before, reset it (reset_all_variables in LiteRT) and compare again."
    )
    return Hint(HintKind.NEXT_STEP, text, tensor)


def _keepers(graph: Graph, span: Sequence[Layer]) -> list[Layer]:
    return [layer for layer in span if any(x in graph.state or x in graph.recurrent_state for x in layer.reads)]


def _starting_from(state: Mapping[str, Array], node: Node, draft: Draft) -> list[Node]:
    held = (name for name in node.inputs if name in state)
    return renamed([node], {name: draft.constant(state[name], draft.tensors[name].quant) for name in held})


def in_stream(found: Explanation, graph: Graph, carried: Mapping[str, str], is_hidden: bool) -> Explanation:
    """Adapt an explanation to a stream.

    If the state `is_hidden`, the reference kept its own, so an error may come from what earlier frames stored.
    """

    def changes_state(hint: Hint) -> bool:
        changed = hint.edit.inputs if hint.edit and hint.kind in INPUT_KINDS - {HintKind.INPUT_CONTEXT} else {}
        return bool(changed) and all(name in carried.values() for name in changed)

    def widened(culprit: Culprit) -> Culprit:
        """The layers that make the state are suspects too, unless an experiment has proved a cause."""
        is_proved = any(hint.kind.is_cause and hint.tensor == culprit.tensor for hint in hints)
        if not is_hidden or is_proved or not reads_state(culprit, carried) or makers <= set(culprit.span):
            return culprit
        return replace(
            culprit, span=tuple(x for x in graph.layers if x in makers or x in culprit.span), is_located=False
        )

    hints, makers = (
        [x for x in found.hints if not changes_state(x)],
        set(layers_behind(graph, carried, lambda _: False)),
    )
    # State can be swapped or lost, but it is never preprocessed as a picture is.
    mix_ups = (
        replace(x, kind=HintKind.STATE) for x in found.hints if changes_state(x) and x.kind is HintKind.INPUT_MIX_UP
    )
    return replace(found, culprits=tuple(map(widened, found.culprits)), hints=(*mix_ups, *hints))


def reads_state(culprit: Culprit, carried: Mapping[str, str]) -> bool:
    return any(name in carried.values() for layer in culprit.check.span for name in layer.reads)
