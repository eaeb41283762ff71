"""Does a layer of the reference read another tensor than ours does? It may be one that our model lacks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from mslite_tool.backends import Kind
from mslite_tool.diagnosis.align.sketches import SAME
from mslite_tool.diagnosis.causes.activations import activation_between
from mslite_tool.diagnosis.causes.hints import HintKind, Hypothesis
from mslite_tool.diagnosis.causes.lab import Lab
from mslite_tool.diagnosis.experiments.engine import Edit
from mslite_tool.diagnosis.metrics import measure
from mslite_tool.diagnosis.rounding import Standing
from mslite_tool.graph import Array

_NEAREST = 6  # of the reference's tensors of that shape, by their order: enough to reach past a residual block


def rewirings(lab: Lab) -> Iterator[Hypothesis]:
    comparison = lab.comparison
    if not lab.culprit.check.stands(Standing.WRONG) or comparison.dump.kind is Kind.SAME_MODEL:
        return
    owners = {pair.theirs: name for name, pair in comparison.pairs.items()}
    for name in (name for name in lab.source.feeds if name != lab.tensor and comparison.is_paired(name)):
        readers = [layer for layer in lab.culprit.span if name in layer.reads]
        for theirs, values in _stand_ins(lab, name) if readers else ():
            edit, maker = Edit(inputs={name: values}), comparison.graph.producers.get(name)
            claim = f"{readers[0].label} when it reads {owners.get(theirs, theirs)!r} in place of {name!r}"
            if theirs in owners or maker is None:
                yield Hypothesis(((HintKind.WIRING, claim),), edit, (readers[0],))
            else:
                step = activation_between(comparison.target(name), values) or "a step"
                claim += f". The model has no such tensor: it lacks {step} after {maker.label}"
                yield Hypothesis(((HintKind.MISSING_STEP, claim),), edit, (maker,), tensor=name)


def _stand_ins(lab: Lab, name: str) -> Iterator[tuple[str, Array]]:
    """The reference's other tensors that could take the place of `name`, and that copy neither it nor the result."""
    comparison = lab.comparison
    dump, pair, shape = comparison.dump, comparison.pairs[name], comparison.ours.shape(name)
    order, result = list(dump.values), comparison.pairs[lab.tensor].theirs
    alike = [each for each in order if dump.values.shape(each) == dump.values.shape(pair.theirs)]
    others = [each for each in alike if each not in (pair.theirs, result)]
    step = lab.numerics.storage[name].levels.step
    for theirs in sorted(others, key=lambda each: abs(order.index(each) - order.index(result)))[:_NEAREST]:
        values = replace(pair, theirs=theirs).expected(dump, shape)
        known = comparison.target(name), comparison.plain(name), lab.expected
        gaps = (measure(values, each) for each in known if each.shape == shape)
        if all(gap.relative_l2 > SAME and gap.max_abs > 2 * step for gap in gaps):
            yield theirs, values
