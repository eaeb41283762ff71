"""What the user should know, whatever the verdict."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from mslite_tool.backends import Kind
from mslite_tool.diagnosis.align.rivals import spare_results
from mslite_tool.diagnosis.evidence import Evidence, Examination
from mslite_tool.diagnosis.layers import Verdict
from mslite_tool.diagnosis.layers.dropouts import dropouts
from mslite_tool.diagnosis.outputs.error import RUINED
from mslite_tool.text import plural, some


def warnings_of(found: Evidence, signatures: Sequence[tuple[Evidence, Verdict, str]]) -> Iterator[str]:
    """`signatures` has the verdict and the summary of each that was compared, the chosen one first."""
    kept = found.examination
    comparison, graph = kept.comparison, kept.comparison.graph
    yield from filter(None, (found.results.task.note, *found.warnings, kept.warning))
    if found.is_of_target:
        yield f'Here "the reference" is {found.settings.target}, and "ours" is what the file defines.'
    yield from _of_the_target(found)
    yield from _of_the_score(found)
    if graph.is_stateful:
        yield (
            "The model keeps state between runs, and each sample started from its first state. "
            "To check how it is carried on, give a folder of frames with --stream."
        )
    if (active := dropouts(graph.layers)) and not kept.explanation.culprits:
        yield f"The model drops values at random, since {active[0].label} is in training mode."
    if precision := found.results.precision:
        yield f"The runtime works in {precision} here, and its outputs were judged as such."
    if kept.is_step_by_step and found.results.error > RUINED and not kept.explanation.culprits:
        yield f"Rounding alone moves output {found.results.output!r} by {found.results.error:.2g} of its spread here."
    if names := kept.layers.contradicted:
        cause = (
            "Their memory was probably reused before they were dumped (LiteRT needs "
            "experimental_preserve_all_tensors), or they are paired wrongly."
            if comparison.dump.kind is Kind.STORED
            else "The two models compute them differently, to the same end, or they are paired wrongly."
        )
        left = f"{plural(len(names), 'tensor')} left unchecked: {some(names, 3)}."
        yield f"{left} The reference's later tensors contradict them. {cause}"
    yield from _assumptions(kept)
    yield from _other_signatures(found, [each for each in signatures if not each[0].is_of_target])


def _of_the_target(found: Evidence) -> Iterator[str]:
    if not (loading := found.loading):
        return
    groups: dict[str, list[str]] = {}
    for each in (each for each in loading.problems if not each.is_grave):
        groups.setdefault(each.text, []).append(each.layer or "")
    for text, layers in groups.items():
        yield f"{loading.runtime}, in {some(layers, 3)}: {text}."


def _of_the_score(found: Evidence) -> Iterator[str]:
    if (score := found.results.task.score) is None:
        return
    name, limit = score.metric.name, found.settings.limits.max_drop
    if score.is_blind:
        yield f"The reference's {name} is no better than with its results shuffled, so it says little about the model."
    elif limit is not None and score.drop <= limit < score.interval[1]:
        yield f"With other samples, {name} could well be beyond --max-drop: {score.count:,} are few for that limit."
    if math.isnan(score.ours):
        yield f"On the model's outputs, {name} fails or is not a number."


def _assumptions(kept: Examination) -> Iterator[str]:
    """What was read from the reference's types, shapes and values, and would hide a fault if it were one."""
    comparison, numerics = kept.comparison, kept.numerics
    passed = [each for each in kept.layers.checks if each.verdict is Verdict.PASS]
    if fitted := [each.name for each in passed if each.pair.is_fitted]:
        yield f"A scale was fitted to the reference's integers for {some(fitted, 3)}, so a wrong gain would not show."
    grids = ((each.name, numerics.storage[each.name].grid) for each in passed if each.name in numerics.storage)
    if not numerics.is_twin and (stepped := [name for name, grid in grids if grid and grid.integer_bits]):
        yield f"The reference's values for {some(stepped, 3)} lie on a grid, which was taken for quantisation."
    for name in (name for name in comparison.graph.outputs if name in comparison.pairs):
        pair = comparison.pairs[name]
        if pair.arrangement and pair.arrangement.block:
            yield f"The reference stores {name!r} with {pair.arrangement.label}. Code that reads it must unpack it."
        elif pair.arrangement and pair.arrangement.label and comparison.dump.kind is not Kind.OTHER_MODEL:
            yield f"The reference has {name!r} with its {pair.arrangement.label}, and the model does not."
        if spare := spare_results(comparison.dump, pair.theirs, {x.theirs for x in comparison.pairs.values()}):
            yield f"Output {name!r} was compared with {pair.theirs!r}, and not with {some(spare, 3)} of the same size."
    if comparison.detection_order is not None and not kept.explanation.culprits:
        yield "The reference lists the detected boxes in another order, so they are compared as a set."


def _other_signatures(found: Evidence, signatures: Sequence[tuple[Evidence, Verdict, str]]) -> Iterator[str]:
    if found.is_of_target:
        return
    compared = []
    for each, verdict, summary in signatures:
        comparison = each.examination.comparison
        compared.append(name := comparison.graph.signature.name if comparison.graph.signature else "")
        if each is not found:
            yield f"Signature {name!r}: {verdict}, {summary}{', on random input' * bool(comparison.sample.random)}."
        elif comparison.sample.random and each is not signatures[0][0]:
            inputs = some(comparison.sample.random)
            yield f"Signature {name!r} got random values for {inputs}. Give it inputs with --signature."
    left = [each.name for each in found.examination.comparison.graph.signatures if each.name not in compared]
    if left and compared[0] and not signatures[0][0].settings.has_signature:
        yield f"Not compared: signature {some(left)}. Choose it with --signature."
