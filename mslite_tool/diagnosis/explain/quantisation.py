"""Why quantisation ruins the results, where every layer does what it should."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.explain.explanation import Effect, Explanation
from mslite_tool.diagnosis.explain.hints import Hint, HintKind
from mslite_tool.diagnosis.explain.quantiser_causes import CONFIRMED, confirmed, noisiest, suspected
from mslite_tool.diagnosis.explain.replay import SECOND
from mslite_tool.diagnosis.layers import Culprit, LayerChecks, TensorCheck
from mslite_tool.diagnosis.layers.ranking import heaviest
from mslite_tool.diagnosis.numerics import Ruling, Standing, hidden_bounds
from mslite_tool.diagnosis.results import measured_tensors
from mslite_tool.errors import ModelError
from mslite_tool.quantisation.neighbours import layers_around
from mslite_tool.quantisation.quantisers import Quantiser, Range
from mslite_tool.quantisation.simulation import Simulation
from mslite_tool.quantisation.study import Case, Study, of_usual_shapes, unbatched

_BUDGET = 4 * SECOND
_SHAPES = 3  # among the samples: each must be planned for
_ROWS = 16  # of batches
_CLEARED = 0.1  # of the error: if no more is left without the quantisers, layers that seemed at fault are not


def simulation_of(comparison: Comparison, measured: Mapping[str, str]) -> Simulation:
    """`measured` is from `measured_tensors`."""
    graph, source = comparison.graph, None if comparison.dump.has_our_names else comparison.dump.graph
    graph = replace(graph, outputs=tuple(dict.fromkeys((*graph.outputs, *measured))))
    return Simulation(graph, source, hidden_bounds(comparison), comparison.work)


def case_of(comparison: Comparison, measured: Mapping[str, str]) -> Case | None:
    """None if the reference's tensors do not fit ours on this sample."""
    if not all(map(comparison.is_paired, measured.values())):
        return None
    return Case(comparison.sample, {name: comparison.target(paired).copy() for name, paired in measured.items()})


def explain_ruin(
    layers: LayerChecks, found: Explanation, samples: Iterator[Comparison], is_certain: bool
) -> Explanation:
    """Unless the ruin `is_certain`, only a blunder makes a culprit.

    `samples` need their inner tensors only if an output is a class or a list of boxes.
    """
    comparison = layers.comparison
    measured = measured_tensors(comparison)
    cases = _cases(samples, measured) or _cases([comparison], measured)
    try:
        simulation = simulation_of(comparison, measured)
        if not (measured and cases and simulation.quantisers):
            return found
        rows = unbatched(simulation, cases, _ROWS)
        study = Study(simulation, of_usual_shapes(rows, _SHAPES), comparison.work)
        before, undone = study.errors([simulation.as_is, {}])
        if not undone < (_CLEARED if found.culprits else CONFIRMED) * before:
            return found
        trials = list(simulation.as_is.items())
        effects = dict(
            zip(simulation.as_is, study.effects(trials, study.affordable(len(trials), _BUDGET)), strict=True)
        )
        heavy = _heaviest(effects)
        in_float = confirmed(study, before, [noisiest(heavy)] if heavy else [])
        causes = confirmed(study, before, list(suspected(study, effects))) or in_float * is_certain
    except ModelError:  # such as a layer that has no float form
        return found
    is_blamed = any(is_certain or cause.is_blunder for cause, _ in causes)
    if found.culprits and (not is_blamed or layers.collapsed):
        return found
    culprits = (_culprit(layers, next(iter(causes[0][0].choices))),) if is_blamed else ()
    tensor = culprits[0].tensor if culprits else None
    hints = [
        Hint(
            cause.kind,
            f"{cause.text} {cause.remedy}, the error falls from {before:.2g} to {after:.2g}.",
            tensor,
            residual=after,
        )
        for cause, after in causes
    ]
    if is_blamed and comparison.dump.graph and not comparison.dump.has_our_names:
        advice = "mslite-tool repair, with the same models and --input, finds the cheapest changes that mend it."
        hints.append(Hint(HintKind.NEXT_STEP, advice, tensor))
    return Explanation(
        culprits,
        (*hints, *(each for each in found.hints if not each.tensor)),
        0,
        _by_layer(layers, effects, heavy if in_float else []),
        blames_quantisation=is_blamed,
    )


def _by_layer(layers: LayerChecks, effects: Mapping[Quantiser, float], undone: list[Quantiser]) -> dict[str, Effect]:
    """A range goes only if the layers on both sides of it are kept in float."""
    kept = {layer.name for each in undone for layer in layers_around(layers.comparison.graph, each)}
    shares = dict.fromkeys(kept, 0.0)
    for each, effect in effects.items():
        name = heaviest(_first_check(layers, each).span).name
        shares[name] = shares.get(name, 0.0) + effect / (sum(effects.values()) or 1)
    return {name: Effect(share, name in kept) for name, share in shares.items()}


def _cases(samples: Iterable[Comparison], measured: Mapping[str, str]) -> list[Case]:
    return [case for each in samples if (case := case_of(each, measured))]


def _heaviest(effects: Mapping[Quantiser, float]) -> list[Quantiser]:
    """The fewest that make three quarters of the squared error, and so half of the error."""
    whole, covered, heavy = sum(effects.values()), 0.0, []
    for each in sorted(effects, key=lambda each: -effects[each]):
        if covered >= 0.75 * whole:
            break
        heavy.append(each)
        covered += effects[each]
    return heavy


def _culprit(layers: LayerChecks, quantiser: Quantiser) -> Culprit:
    layer, check = quantiser.layer, _first_check(layers, quantiser)
    check = replace(check, ruling=Ruling(Standing.WRONG, "its quantisation harms the outputs", None, 2.0))
    tensor = quantiser.tensors[0] if isinstance(quantiser, Range) else quantiser.layer.outputs[0]
    return Culprit(layer, tensor, (layer,) if layer else (), check, is_located=True)


def _first_check(layers: LayerChecks, quantiser: Quantiser) -> TensorCheck:
    """The one that the quantiser's error shows in first."""
    layer, judged = quantiser.layer, [each for each in layers.checks if each.span]
    if layer is None and isinstance(quantiser, Range):
        layer = next(iter(layers.comparison.graph.consumers.get(quantiser.tensors[0], ())), None)
    return next((each for each in judged if layer in each.span), judged[0])
