"""Gather the evidence. The stages run once and in order, and the later ones only while no fault has been found."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np

from mslite_tool.backends import Backend, Crash, Kind
from mslite_tool.backends.streamed import Streamed
from mslite_tool.diagnosis.causes import Explanation, Peers
from mslite_tool.diagnosis.causes.quantisers import explain_ruin, range_cost
from mslite_tool.diagnosis.causes.samples.state import in_stream
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.comparisons import Comparisons
from mslite_tool.diagnosis.constants import check_constants
from mslite_tool.diagnosis.evidence import Evidence, Examination
from mslite_tool.diagnosis.examining import examine, examine_crash
from mslite_tool.diagnosis.experiments.modules import by_module, effects_of_weights
from mslite_tool.diagnosis.generation import generate
from mslite_tool.diagnosis.harm import harm_to, is_certain, wasted_ranges
from mslite_tool.diagnosis.layers import LayerChecks
from mslite_tool.diagnosis.metrics import measure
from mslite_tool.diagnosis.outputs import Results, measure_results
from mslite_tool.diagnosis.outputs.error import GOOD
from mslite_tool.diagnosis.outputs.partners import Unpartnered, without_partners
from mslite_tool.diagnosis.outputs.task import Task
from mslite_tool.diagnosis.probes import probe
from mslite_tool.diagnosis.rounding import Numerics, describe
from mslite_tool.diagnosis.settings import Settings
from mslite_tool.diagnosis.twins import study_of_twins
from mslite_tool.errors import InputError
from mslite_tool.graph import Graph
from mslite_tool.quantisation.dynamic import dynamic_products
from mslite_tool.quantisation.floating import quantised_activations
from mslite_tool.quantisation.levels import quantised_form
from mslite_tool.runtime.executor import Executor, Options
from mslite_tool.runtime.selection import select_tensors
from mslite_tool.runtime.trace import arrays
from mslite_tool.runtime.work import Work
from mslite_tool.targets.loading import Loading, loading
from mslite_tool.tensorio.frames import Frames
from mslite_tool.tensorio.labels import Labels
from mslite_tool.tensorio.samples import Samples

_WORST = 3  # samples that are always examined, for faults that the outputs hardly show
_NOISY_SUSPECTS = 5  # at a low precision, the errors of sound samples too lie far apart


def gather(
    graph: Graph,
    samples: Samples,
    reference: Backend,
    settings: Settings,
    work: Work,
    labels: Labels | None = None,
    target: Backend | None = None,
    only_layers: bool = False,
) -> Evidence:
    """The results are those of the `target`, if there is one. The layers are always examined on our executor."""
    model = samples.model if isinstance(samples, Frames) else graph
    needs_loading = settings.probes and model.path and not (settings.layers or settings.target)
    with (
        np.errstate(all="ignore"),
        loading(model) if needs_loading and not reference.runs_our_file else nullcontext() as loaded,
    ):
        if settings.generate:
            found = _of_writing(graph, samples, reference, settings, work, loaded)
            return replace(found, warnings=_warnings(reference, work))
        try:
            comparisons = Comparisons(graph, samples, reference, settings, work)
        except Crash as crash:
            alone = Comparison.alone(graph, samples.first, work)
            examination = examine_crash(alone, reference, crash, settings)
            found = Evidence(settings, (samples.first.name,), measure_results(iter([alone])), (examination,))
        else:
            found, reference = _of_the_samples(comparisons, settings, labels, target), comparisons.reference
            if not (settings.layers or only_layers):
                found = _beyond_the_samples(comparisons, _of_quantisers(comparisons, found), loaded)
    return replace(found, warnings=_warnings(reference, work))


def _warnings(reference: Backend, work: Work) -> tuple[str, ...]:
    return *reference.warnings, *[f"The search for the cause {work.stopped}. The verdict stands."] * bool(work.stopped)


def unrun(graph: Graph, samples: Samples, settings: Settings, work: Work) -> Evidence:
    """For a reference that is known to refuse the model."""
    alone = Comparison.alone(graph, samples.first, work)
    examination = Examination(describe(alone, None), LayerChecks(alone, (), ()), Explanation((), ()))
    return Evidence(settings, (samples.first.name,), measure_results(iter([alone])), (examination,), can_rerun=True)


def _of_writing(
    graph: Graph,
    prompts: Samples,
    reference: Backend,
    settings: Settings,
    work: Work,
    loaded: Callable[[], Loading] | None,
) -> Evidence:
    """The figures are those of decoding, and the layers are examined where it went worst."""
    generation = generate(graph, prompts, reference, settings.generate, work)
    writing = generation.writing
    for sample in generation.examined:
        comparisons = Comparisons(graph, prompts.only(sample), reference, settings, work)
        if (found := _of_the_samples(comparisons, settings, None)).examination.explanation.culprits:
            break
    task = Task(agreement=writing.agreement, writing=writing)
    results = Results(writing.logits, math.sqrt(writing.kl), found.results.errors, task, (), writing.places, True)
    found = replace(found, results=replace(results, precision=found.results.precision))
    if not settings.layers:
        found = _beyond_the_samples(comparisons, _of_modules(comparisons, found), loaded)
    errors = tuple(math.sqrt(each.kl) for each in writing.texts)
    return replace(found, sample_names=tuple(prompts.names), results=replace(found.results, errors=errors))


def _of_modules(comparisons: Comparisons, found: Evidence) -> Evidence:
    kept, output = found.examination, found.results.output
    if quantised_activations(graph := kept.comparison.graph) or dynamic_products(graph):
        found = _of_quantisers(comparisons, found)
        shares = found.quantisers.effects if found.quantisers else {}
        effects = {x: shares[x.name].share * found.results.error**2 for x in graph.layers if x.name in shares}
        modules = by_module(kept.comparison, effects)
    elif output and kept.numerics.is_twin and found.results.error > GOOD and not kept.explanation.culprits:
        modules = effects_of_weights(kept.comparison, output)
    else:
        return found
    return replace(found, modules=tuple(sorted(modules, key=lambda each: -each.effect)))


def _of_the_samples(
    comparisons: Comparisons, settings: Settings, labels: Labels | None, target: Backend | None = None
) -> Evidence:
    first, reference, samples = comparisons.first, comparisons.reference, comparisons.samples
    only = _selected(first, settings.layers)
    results = measure_results(comparisons.all_outputs(target), labels, settings.metric)
    state = samples.stream.carried if isinstance(samples, Frames) else None
    hides_state = isinstance(reference, Streamed) and not reference.shares_state
    peers = Peers(comparisons, results.errors, state if state and hides_state else {})
    kept = max(_examinations(peers, results, settings, only), key=lambda each: each.gravity)
    if state is not None and kept.explanation.culprits:
        is_hidden = hides_state and kept.comparison.sample.index > 0
        kept = replace(kept, explanation=in_stream(kept.explanation, first.graph, state, is_hidden))
    caches = samples.tokenizer.inputs.caches.values() if samples.tokenizer else ()
    left = without_partners(first, {*(state or ()), *caches}, settings.pairs) if only is None else Unpartnered()
    facts = reference.computes, reference.runs_our_file, state, hides_state, left
    found = Evidence(settings, tuple(samples.names), results, (kept,), (), *facts)
    return replace(found, results_from=target.title) if target else found


def _examinations(peers: Peers, results: Results, settings: Settings, only: list[str] | None) -> Iterator[Examination]:
    """Of the worst samples and of those that stand out, until one fails."""
    comparisons, reference = peers.comparisons, peers.reference
    worst = results.furthest_first[: None if settings.thresholds else _WORST]
    order = list(dict.fromkeys((*worst, *results.worst_first[:1], *results.suspects)))
    if isinstance(reference, Streamed):
        order = _frames_to_examine(results, order[: len(worst) + _NOISY_SUSPECTS])
    for done, index in enumerate(order):
        comparison = comparisons.whole(index)
        own = reference.at(comparison.sample.index) if isinstance(reference, Streamed) else reference
        yield (found := examine(comparison, own, settings, peers, only))
        if found.explanation.culprits:
            return
        if isinstance(reference, Streamed):
            continue
        if found.numerics.has_stored_weights:
            others = (each for each in _furthest_under(found.numerics, peers) if each != index)
            for each in map(comparisons.whole, itertools.islice(others, _WORST)):
                yield examine(each, reference, settings, peers, only, found.numerics)
            return
        is_enough = done + 1 >= len(worst) + _NOISY_SUSPECTS or (found.numerics.is_twin and results.error > 1)
        if is_enough and (found.is_coarse or results.precision):
            return


def _furthest_under(numerics: Numerics, peers: Peers) -> list[int]:
    """The samples by the error that is left with the reference's own weights, whose rounding hides any other."""
    first, count = peers.comparisons.first, len(peers.samples)
    executor = Executor(numerics.arithmetic.apply(first.graph), options=Options(first.work.threads))

    def left(index: int) -> float:
        found = peers.comparisons.outputs(index)
        ours = arrays(executor.run(found.sample.values, first.work.cancel))
        names = (name for name in ours if name in found.pairs and name in found.present and found.is_paired(name))
        errors = (measure(ours[name], found.target(name)).relative_l2 for name in names)
        return max(np.nan_to_num(list(errors), nan=np.inf), default=0.0)

    return sorted(range(count), key=left, reverse=True) if count > 1 else []


def _frames_to_examine(results: Results, worst: list[int]) -> list[int]:
    """In order: the first two, the worst, and those around each jump of the error, which state may delay by one."""
    highest = list(itertools.accumulate(results.errors, max))
    jumps = [index for index in range(1, len(highest)) if highest[index] > 2 * highest[index - 1]]
    return sorted({*range(min(len(highest), 2)), *worst, *jumps, *(index - 1 for index in jumps)})


def _of_quantisers(comparisons: Comparisons, found: Evidence) -> Evidence:
    """What a twin's ranges cost, and why its results are bad if they are."""
    kept, results = found.examination, found.results
    is_explained = any(hint.edit for hint in kept.explanation.hints)
    if not kept.numerics.is_twin or is_explained or comparisons.samples.first.random:
        return found
    harm = harm_to(found)
    if not (harm or results.error > GOOD or results.dead) or (kept.explanation.culprits and not harm):
        return found
    seek = partial(_with_quantisers, comparisons, found, harm)
    return (kept.comparison.work.search(harm, seek) or found) if harm and is_certain(found) else seek()


def _with_quantisers(comparisons: Comparisons, found: Evidence, harm: str) -> Evidence:
    kept, results = found.examination, found.results
    if (study := study_of_twins(comparisons, kept.comparison, results.furthest_first)) is None:
        return found
    found = replace(found, range_cost=range_cost(study, results.error))
    is_wasteful = bool(wasted_ranges(found))
    if not (harm or is_wasteful or results.dead):
        return found
    causes = explain_ruin(study, kept.layers, kept.explanation, is_wasteful or is_certain(found), is_wasteful)
    return replace(found, quantisers=causes)


def _beyond_the_samples(comparisons: Comparisons, found: Evidence, loaded: Callable[[], Loading] | None) -> Evidence:
    kept, reference, settings = found.examination, comparisons.reference, found.settings
    if kept.explanation.culprits or (found.quantisers and found.quantisers.culprits) or kept.comparison.work.stopped:
        return found
    if kept.comparison.dump.kind in (Kind.OTHER_MODEL, Kind.MODULE):
        found = replace(found, constants=(constants := check_constants(kept)))
        if constants.faults:
            return found
    if settings.probes and reference.computes and found.state is None and not settings.generate:
        found = replace(found, probing=(probing := probe(comparisons, found.results, kept.numerics, settings)))
        if probing.failed:
            return found
    return replace(found, loading=loaded()) if loaded else found


def _selected(comparison: Comparison, patterns: tuple[str, ...]) -> list[str] | None:
    """The paired tensors that the patterns pick. A layer counts by its own tensor, or by its quantiser's."""
    graph, found = comparison.graph, list[str]()
    for pattern in patterns:
        picked = [pattern] if pattern in graph.inputs else select_tensors(graph, [pattern])
        paired = [name for each in picked for name in (each, quantised_form(graph, each)) if name in comparison.pairs]
        if not paired:
            raise InputError(f"--layer {pattern!r} matches no layer that the reference has a tensor of")
        found += paired
    return found or None
