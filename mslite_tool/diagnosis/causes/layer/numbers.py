"""Numbers in a node whose right value can be solved for."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, auto

import numpy as np

from mslite_tool.diagnosis.causes.experiment import Experiment
from mslite_tool.diagnosis.causes.hints import HintKind, Hypothesis
from mslite_tool.diagnosis.causes.layer.changes import Change, Site, hypothesis, with_attrs, with_constant, with_input
from mslite_tool.diagnosis.causes.solving import is_only_a_bound, solve
from mslite_tool.diagnosis.experiments.engine import Edit
from mslite_tool.graph import Node, is_float
from mslite_tool.graph.rewrite import Draft
from mslite_tool.ops import Role
from mslite_tool.text import show


class _Kind(IntEnum):
    """Where two numbers have the same effect, the first kind is the likelier mistake."""

    ATTRIBUTE = auto()
    WEIGHTS = auto()
    CONSTANT = auto()


@dataclass(frozen=True)
class _Number:
    site: Site
    kind: _Kind
    name: str  # the same in layers that would share a mistake in it
    value: float
    set_to: Callable[[float], Change]


def solved_numbers(experiment: Experiment, sites: Sequence[Site]) -> Iterator[Hypothesis]:
    """Solve for each number, first in all the layers that share it and then in each layer alone."""
    numbers, alike = (
        [each for site in sites if experiment.can_fit for each in _numbers(site)],
        dict[object, list[_Number]](),
    )
    for each in (each for each in numbers if each.kind is not _Kind.WEIGHTS):
        alike.setdefault((each.site.node.op, each.name, each.value), []).append(each)
    groups = [*(group for group in alike.values() if group[1:]), *([each] for each in numbers)]
    for group in sorted(groups, key=lambda group: group[0].kind):
        if experiment.budget.is_spent:
            return
        yield from _solved(experiment, group)


def _solved(experiment: Experiment, group: Sequence[_Number]) -> Iterator[Hypothesis]:
    def edit(value: float) -> Edit:
        return hypothesis([(each.site, each.set_to(float(value))) for each in group]).edit

    start = group[0].value
    if (found := solve(experiment, [start], edit)) is None or (value := found[0]) == start:
        return
    changes = [each.set_to(value) for each in group]
    if is_only_a_bound(experiment, start, value, edit):
        way = "further from" if abs(value) > abs(start) else "nearer to"
        changes = [replace(each, text=f"{each.text}, or any value {way} zero") for each in changes]
    yield hypothesis([(each.site, change) for each, change in zip(group, changes, strict=True)], fitted=1)


def _numbers(site: Site) -> Iterator[_Number]:
    node = site.node

    def attribute(key: str) -> _Number:
        return _Number(site, _Kind.ATTRIBUTE, key, float(node.attrs[key]), lambda x: with_attrs(node, **{key: x}))

    def constant(index: int, old: float) -> _Number:
        def set_to(value: float) -> Change:
            text, name = f"the constant {show(value)} instead of {show(old)}", node.inputs[index]
            return with_constant(HintKind.ATTRIBUTE, text, name, lambda data: np.full_like(data, value), site)

        return _Number(site, _Kind.CONSTANT, str(index), old, set_to)

    def scale_to(value: float) -> Change:
        def rescaled(node: Node, draft: Draft) -> list[Node]:
            assert weights and weights.quant
            quant = replace(weights.quant, scales=tuple(np.multiply(weights.quant.scales, abs(value)).tolist()))
            return [with_input(node, 1, draft.constant(weights.value, quant))]

        if weights and weights.quant:
            return Change(HintKind.WEIGHTS, f"the scale of its weights times {show(abs(value))}", rescaled)
        text = f"its weights times {show(value)}"
        return with_constant(HintKind.WEIGHTS, text, node.inputs[1], lambda w: w * value, site)

    yield from (attribute(key) for key in site.op.numbers if math.isfinite(node.attrs[key]))
    for index in range(len(node.inputs)):
        data = site.constant(index)
        if data is not None and data.size == 1 and is_float(data.dtype) and np.isfinite(data).all():
            yield constant(index, float(data.item()))
    weights = site.input(1) if site.op.role(1) is Role.WEIGHTS else None
    if weights and weights.data is not None and weights.size > 1 and site.is_real(1):
        yield _Number(site, _Kind.WEIGHTS, "weights", 1.0, scale_to)
