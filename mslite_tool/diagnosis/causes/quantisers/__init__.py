"""Why quantisation harms the results, where every layer does what it should."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from mslite_tool.diagnosis.causes.explanation import Effect, Explanation
from mslite_tool.diagnosis.causes.hints import Hint, HintKind
from mslite_tool.diagnosis.causes.quantisers.suspects import CONFIRMED, confirmed, noisiest, sound_ranges, suspected
from mslite_tool.diagnosis.cost import SECOND
from mslite_tool.diagnosis.experiments.study import Study
from mslite_tool.diagnosis.layers import Culprit, LayerChecks, TensorCheck
from mslite_tool.diagnosis.layers.ranking import heaviest
from mslite_tool.diagnosis.outputs.error import SLIGHT
from mslite_tool.errors import ModelError
from mslite_tool.quantisation.neighbours import layers_around
from mslite_tool.quantisation.quantisers import Quantiser, Range

_BUDGET = 4 * SECOND
_CLEARED = 0.1  # Layers that seemed faulty are cleared if removing the quantisers leaves under this share of the error.
TRY_REPAIR = "mslite-tool repair can mend it: give it the quantised model, the float model and the same --input."


@dataclass(frozen=True)
class RangeCost:
    error: float  # of the twin as it is
    sound_error: float  # with ranges from the user's samples, where its own do not fit them
    only_clips: bool  # no range is too wide


def range_cost(study: Study, overall: float) -> RangeCost | None:
    """What the twin's ranges cost; None if it has no fixed range or cannot be simulated.

    The error is capped at `overall`, since the study's few samples overstate it.
    """
    as_is = study.simulation.as_is
    try:
        if not any(each.levels for each in study.simulation.ranges) or not study.spreads:
            return None
        error, sound_error = study.errors([as_is, {**as_is, **sound}]) if (sound := sound_ranges(study)) else (0, 0)
        is_wide = any(each.levels and x.is_stretched(each.levels, 2) for each, x in study.spreads.items())
        return RangeCost(min(error, overall), sound_error, not is_wide)
    except ModelError:
        return None


def explain_ruin(
    study: Study, layers: LayerChecks, found: Explanation, is_certain: bool, is_wasteful: bool
) -> Explanation | None:
    """Blame the quantisers for bad results; None if they do not explain them.

    Unless the harm `is_certain`, only a clear mistake (`is_blunder`) yields a culprit.
    """
    simulation, comparison = study.simulation, layers.comparison
    try:
        before, undone = study.errors([simulation.as_is, {}])
        if not undone < (_CLEARED if found.culprits else CONFIRMED) * before:
            return None
        if found.culprits and before < SLIGHT:  # the harm is done after the scores that the study measures
            return None
        trials = [{each: setting} for each, setting in simulation.as_is.items()]
        effects = dict(
            zip(simulation.as_is, study.effects(trials, study.affordable(len(trials), _BUDGET)), strict=True)
        )
        heavy = _heaviest(effects)
        in_float = confirmed(study, before, [noisiest(heavy)] if heavy else [])
        causes = confirmed(study, before, list(suspected(study, effects, is_wasteful))) or in_float * is_certain
    except ModelError:  # such as a layer that has no float form
        return None
    is_blamed = any(is_certain or cause.is_blunder for cause, _ in causes)
    if found.culprits and (not is_blamed or layers.collapsed):
        return None
    is_ours = simulation.graph.layers is comparison.graph.layers
    culprits = (_culprit(layers, next(iter(causes[0][0].choices))),) if is_blamed and is_ours else ()
    tensor, side = culprits[0].tensor if culprits else None, "" if is_ours else "In the reference: "
    texts = (
        (x.kind, f"{side}{x.text} {x.remedy}, the error falls from {before:.2g} to {after:.2g}.", after)
        for x, after in causes
    )
    hints = [Hint(kind, text, tensor, residual=after) for kind, text, after in texts]
    if is_blamed and comparison.dump.other_model:
        hints.append(Hint(HintKind.NEXT_STEP, TRY_REPAIR, tensor))
    by_layer = _by_layer(layers, effects, heavy if in_float else []) if is_ours else {}
    return Explanation(culprits, (*hints, *(each for each in found.hints if not each.tensor)), 0, by_layer)


def _by_layer(layers: LayerChecks, effects: Mapping[Quantiser, float], undone: list[Quantiser]) -> dict[str, Effect]:
    """Each layer's share of the error. To remove a range, the layers on both sides of it must be kept in float."""
    kept = {layer.name for each in undone for layer in layers_around(layers.comparison.graph, each)}
    shares = dict.fromkeys(kept, 0.0)
    for each, effect in effects.items():
        name = heaviest(_first_check(layers, each).span).name
        shares[name] = shares.get(name, 0.0) + effect / (sum(effects.values()) or 1)
    return {name: Effect(share, name in kept) for name, share in shares.items()}


def _heaviest(effects: Mapping[Quantiser, float]) -> list[Quantiser]:
    """The fewest quantisers that make up 75% of the squared error, so that undoing them halves the error."""
    whole, covered, heavy = sum(effects.values()), 0.0, []
    for each in sorted(effects, key=lambda each: -effects[each]):
        if covered >= 0.75 * whole:
            break
        heavy.append(each)
        covered += effects[each]
    return heavy


def _culprit(layers: LayerChecks, quantiser: Quantiser) -> Culprit:
    tensor = quantiser.tensors[0] if isinstance(quantiser, Range) else None
    return Culprit.of_layer(
        quantiser.layer, _first_check(layers, quantiser), "its quantisation harms the outputs", tensor
    )


def _first_check(layers: LayerChecks, quantiser: Quantiser) -> TensorCheck:
    """The first check in which the quantiser's error shows."""
    layer, judged = quantiser.layer, [each for each in layers.checks if each.span]
    if layer is None and isinstance(quantiser, Range):
        layer = next(iter(layers.comparison.graph.consumers.get(quantiser.tensors[0], ())), None)
    return next((each for each in judged if layer in each.span), judged[0])
