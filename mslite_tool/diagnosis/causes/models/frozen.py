"""Whether steps of a module depend on its input in a way that a trace does not record."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mslite_tool.backends import Operation
from mslite_tool.diagnosis.causes.experiment import Experiment
from mslite_tool.diagnosis.experiments.variations import other_shapes, other_values
from mslite_tool.errors import Error
from mslite_tool.text import show

_OTHER_RUNS = 6  # The module is run on up to this many other inputs, to see what it does differently there.


class _Run(NamedTuple):
    where: str  # the words for its input
    operations: Sequence[Operation]
    agrees: bool  # the model's outputs are right there


def why_frozen(
    experiment: Experiment, path: str, operations: Sequence[Operation], steps: Sequence[Operation], is_lost: bool
) -> str:
    """A sentence on why tracing froze `steps`; empty if it did not.

    `steps` are the `operations` that the file lacks (if `is_lost`) or computes differently.
    """
    if outside := next((each for each in steps if each.leaves_pytorch), None):
        return f"A value leaves PyTorch{outside.place}, and a traced export keeps that of its example as a constant."
    here = Counter(each.source for each in operations)
    heads = [each for each in steps if not any(source in steps for source in each.inputs)]
    for where, others, agrees in _other_runs(experiment, path):
        there = Counter(each.source for each in others)
        if (is_lost or agrees) and any(here[each.source] > there[each.source] for each in steps if each.source):
            return f"The module skips this step {where}, and a traced export keeps only the path of its example."
        if agrees and (branch := next((each for each in others if not here[each.source]), None)):
            return f"The file is right {where}, where the module takes another branch{branch.place}: tracing froze one."
        for head in heads if agrees or len(steps) <= 2 else ():
            if (twin := _counterpart(head, operations, others)) and twin.numbers != head.numbers:
                numbers = f"{show(head.numbers)} here and {show(twin.numbers)} {where}"
                return f"Its {head.name} takes {numbers}, but the file has a constant, frozen when it was traced."
    return ""


def _counterpart(operation: Operation, own: Sequence[Operation], others: Sequence[Operation]) -> Operation | None:
    """The same call in another run, if its line was run as often."""
    a, b = ([x for x in run if (x.name, x.source) == (operation.name, operation.source)] for run in (own, others))
    return b[a.index(operation)] if len(a) == len(b) else None


def _other_runs(experiment: Experiment, path: str) -> Iterator[_Run]:
    graph, sample, peers = experiment.comparison.graph, experiment.comparison.sample, experiment.peers
    own = (peers.samples[index] for index in peers.agreeing(sample))
    made = itertools.chain(other_shapes(graph, sample), other_values(graph, sample, True, np.random.default_rng(0)))
    for each in itertools.islice(itertools.chain(own, made), _OTHER_RUNS):
        with suppress(Error):  # either side may refuse the input
            other = peers.comparisons.on(each)
            assert other.dump.operations
            where = f"with {each.name}" if each.is_probe else f"on {each.name!r}" if each.name else "on your sample"
            yield _Run(where, other.dump.operations(path), peers.agrees(other, experiment.comparison))
