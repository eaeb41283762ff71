"""Does a layer of the reference read another tensor than ours does? It may be one that our model lacks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from mslite_tool.backends import Kind
from mslite_tool.diagnosis.align.sketches import SAME
from mslite_tool.diagnosis.causes.experiment import Experiment
from mslite_tool.diagnosis.causes.hints import HintKind, Hypothesis
from mslite_tool.diagnosis.causes.layer.activations import activation_between
from mslite_tool.diagnosis.causes.layer.changes import Change, Site, computing_sites, hypothesis, with_input
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.experiments.engine import Edit
from mslite_tool.diagnosis.metrics import measure
from mslite_tool.diagnosis.rounding import Grade
from mslite_tool.graph import Array

_NEAREST = 6  # This many nearby tensors of the same shape are tried: enough to reach past a residual block.


def rewirings(experiment: Experiment) -> Iterator[Hypothesis]:
    comparison = experiment.comparison
    if (
        not experiment.culprit.check.has_grade(Grade.WRONG)
        or comparison.dump.kind is Kind.SAME_MODEL
        or experiment.is_misshapen
    ):
        return
    owners = {pair.theirs: name for name, pair in comparison.pairs.items()}
    for name in (name for name in experiment.source.feeds if name != experiment.tensor and comparison.is_paired(name)):
        readers = [layer for layer in experiment.culprit.span if name in layer.reads]
        for theirs, values in _stand_ins(experiment, name) if readers else ():
            edit, maker = Edit(inputs={name: values}), comparison.graph.producers.get(name)
            again = partial(_standing_in, name, theirs)
            claim = f"{readers[0].label} when it reads {owners.get(theirs, theirs)!r} in place of {name!r}"
            if theirs in owners or maker is None:
                yield Hypothesis(((HintKind.WIRING, claim),), edit, (readers[0],), elsewhere=again)
            else:
                step = activation_between(comparison.target(name), values) or "a step"
                claim += f". The model has no such tensor: it lacks {step} after {maker.label}"
                yield Hypothesis(((HintKind.MISSING_STEP, claim),), edit, (maker,), tensor=name, elsewhere=again)


def crossed_wires(experiment: Experiment) -> Iterator[Hypothesis]:
    """Where branches meet, a node may read another of our own tensors, such as an earlier one for its shortcut."""
    comparison, graph = experiment.comparison, experiment.comparison.graph
    place = {name: at for at, name in enumerate(comparison.ours) if not graph.is_constant(name)}
    known = [name for name in place if name in experiment.values or name in graph.inputs or comparison.is_paired(name)]
    for site in () if experiment.is_misshapen else computing_sites(experiment):
        inputs = [at for at, name in enumerate(site.node.inputs) if name in place and site.is_real(at)]
        for index in inputs if inputs[1:] and site.layer.outputs[0] in place else ():
            name, end = site.node.inputs[index], place[site.layer.outputs[0]]
            alike = (x for x in known if place[x] < end and comparison.ours.shape(x) == comparison.ours.shape(name))
            nearest = sorted((abs(place[each] - place[name]), each) for each in alike if each != name)
            yield from (_reading(experiment, site, index, other) for _, other in nearest[:_NEAREST])


def _reading(experiment: Experiment, site: Site, index: int, other: str) -> Hypothesis:
    """The engine keeps few tensors, so the other one is handed over as a constant."""

    def reading(real: Array) -> Hypothesis:
        own, quant = site.operands[site.node.inputs[index]], experiment.comparison.graph.tensors[other].quant
        data = experiment.comparison.graph.tensors[other].stored(real, own.dtype)
        text = f"{other!r} as its input in place of {site.node.inputs[index]!r}"
        change = Change(HintKind.WIRING, text, lambda x, draft: [with_input(x, index, draft.constant(data, quant))])
        return hypothesis([(site, change)])

    def elsewhere(comparison: Comparison) -> Edit:
        is_given = other in comparison.graph.inputs or comparison.is_paired(other)
        return reading(comparison.given(other) if is_given else comparison.run(comparison.trial(other))).edit

    return replace(
        reading(experiment.values[other] if other in experiment.values else experiment.comparison.given(other)),
        elsewhere=elsewhere,
    )


def _standing_in(name: str, theirs: str, comparison: Comparison) -> Edit | None:
    pair, shape = replace(comparison.pairs[name], theirs=theirs), comparison.ours.shape(name)
    return Edit(inputs={name: pair.expected(comparison.dump, shape)}) if pair.fits(comparison.dump, shape) else None


def _stand_ins(experiment: Experiment, name: str) -> Iterator[tuple[str, Array]]:
    """The reference's other tensors that could take the place of `name`, and that copy neither it nor the result."""
    comparison = experiment.comparison
    dump, pair, shape = comparison.dump, comparison.pairs[name], comparison.ours.shape(name)
    order, result = {each: at for at, each in enumerate(dump.values)}, comparison.pairs[experiment.tensor].theirs
    alike = [each for each in order if dump.values.shape(each) == dump.values.shape(pair.theirs)]
    later = {experiment.tensor}  # nothing can read what is made from it
    for layer in comparison.graph.layers:
        later.update(() if later.isdisjoint(layer.reads) else layer.outputs)
    unfit = {pair.theirs, *(comparison.pairs[each].theirs for each in later if each in comparison.pairs)}
    others = [each for each in alike if each not in unfit]
    step = experiment.numerics.storage[name].levels.step
    for theirs in sorted(others, key=lambda each: abs(order[each] - order[result]))[:_NEAREST]:
        values = replace(pair, theirs=theirs).expected(dump, shape)
        known = comparison.target(name), comparison.plain(name), experiment.expected
        gaps = (measure(values, each) for each in known if each.shape == shape)
        if all(gap.relative_l2 > SAME and gap.max_abs > 2 * step for gap in gaps):
            yield theirs, values
