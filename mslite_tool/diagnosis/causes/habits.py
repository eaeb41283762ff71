"""Converters repeat a mistake in every layer of a type. Once a mistake is known, later layers try it first."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from dataclasses import replace

from mslite_tool.diagnosis.causes.contest import FAR_BETTER
from mslite_tool.diagnosis.causes.experiment import Experiment
from mslite_tool.diagnosis.causes.hints import Finding
from mslite_tool.errors import BAD_DATA
from mslite_tool.graph import Node

_PLAIN = 3  # A mistake is known once the same change has won the contest in this many layers.


class Habits:
    def __init__(self) -> None:
        self._counts = Counter[tuple[str, str]]()
        self._known: dict[tuple[str, str], tuple[Node, Finding]] = {}

    def learn(self, finding: Finding) -> None:
        cause = finding.cause
        if cause and cause.change and cause.layers and len(cause.edit.nodes) == 1 and not cause.elsewhere:
            self._counts[key := (cause.layers[0].type, cause.particulars)] += 1
            if self._counts[key] == _PLAIN:
                self._known[key] = next(iter(cause.edit.nodes)), finding

    def repeated_in(self, experiment: Experiment) -> Finding | None:
        for first, finding in self._known.values():
            with suppress(*BAD_DATA):  # The change may depend on data of the layer that it was found in.
                if again := _repeated(experiment, first, finding):
                    return again
        return None


def _repeated(experiment: Experiment, first: Node, finding: Finding) -> Finding | None:
    """Nothing is fitted here, so a match within the rounding is no luck."""
    cause = finding.cause
    assert cause
    nodes = (
        (x, node) for x in experiment.culprit.span if x.type == cause.layers[0].type for node in experiment.nodes_of(x)
    )
    alike = [(layer, node) for layer, node in nodes if node.op == first.op and node.attrs == first.attrs]
    if len(alike) != 1:
        return None
    ((layer, node),) = alike
    result = experiment.predict(edit := replace(cause.edit, nodes=frozenset([node])))
    if result is None or not experiment.error_of(result) < experiment.error / FAR_BETTER**2:
        return None
    again = replace(finding, layers=(layer,), tensor=None, cause=replace(cause, layers=(layer,), edit=edit))
    return again if experiment.residual(result) <= (experiment.culprit.check.allowed or 0) else None
