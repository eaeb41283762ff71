"""Why quantisation ruins the results, where every layer does what it should. Each cause is confirmed by undoing it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.explain.explanation import Effect, Explanation
from mslite_tool.diagnosis.explain.hints import Hint, HintKind
from mslite_tool.diagnosis.explain.replay import SECOND
from mslite_tool.diagnosis.layers import Culprit, LayerChecks, TensorCheck
from mslite_tool.diagnosis.layers.ranking import heaviest
from mslite_tool.diagnosis.numerics import Ruling, Standing, hidden_bounds
from mslite_tool.diagnosis.results import measured_tensors
from mslite_tool.errors import ModelError
from mslite_tool.quantisation.neighbours import layers_around
from mslite_tool.quantisation.quantisers import Quantiser, Range, Weights, place
from mslite_tool.quantisation.signs import mask_holders, masked_scores, misfit, starved_share
from mslite_tool.quantisation.simulation import Choices, Form, Simulation
from mslite_tool.quantisation.study import STRETCHED, Case, Study, fitted, of_usual_shapes, unbatched
from mslite_tool.text import plural, some

_BUDGET = 4 * SECOND
_SHAPES = 3  # among the samples: each must be planned for
_ROWS = 16  # of batches
_FEW_LEVELS = 16  # 4 bits
_BULK = 0.95  # of the values that are not zero: outliers are a channel in dozens, or a token in a sentence
_CLIPPED = 1.5  # times too narrow
_CONFIRMED = 0.7  # of the error at most is left by undoing a cause: it then made half of the squared error
_CLEARED = 0.1  # of it: if no more is left without the quantisers, layers that seemed at fault are not
_MATERIAL = 0.01  # of the squared error


@dataclass(frozen=True)
class _Cause:
    kind: HintKind
    text: str
    remedy: str  # begins the sentence "..., the error falls"
    choices: Choices  # that undo it; the first is the one that `text` is about
    is_blunder: bool = True  # else it is what 8 bits cost, and a fault only where they ruin the results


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
        if not undone < (_CLEARED if found.culprits else _CONFIRMED) * before:
            return found
        trials = list(simulation.as_is.items())
        effects = dict(
            zip(simulation.as_is, study.effects(trials, study.affordable(len(trials), _BUDGET)), strict=True)
        )
        heavy = _heaviest(effects)
        in_float = _confirmed(study, before, [_noisiest(heavy)] if heavy else [])
        causes = _confirmed(study, before, list(_suspected(study, effects))) or in_float * is_certain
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


def _confirmed(study: Study, before: float, causes: Sequence[_Cause]) -> list[tuple[_Cause, float]]:
    """Those that keep the error up when all the others are undone, the gravest first, and the error that is left."""

    def undoing(some: Sequence[_Cause]) -> Choices:
        return study.simulation.as_is | {key: value for each in some for key, value in each.choices.items()}

    if not causes:
        return []
    others = [undoing([each for each in causes if each is not cause]) for cause in causes]
    after, *kept = study.errors([undoing(causes), *others])
    confirmed = [
        each
        for error, each in sorted(zip(kept, causes, strict=True), key=lambda pair: -pair[0])
        if after < _CONFIRMED * error
    ]
    if not confirmed:
        return []
    (left,) = study.errors([undoing(confirmed)])
    if not left < _CONFIRMED * before:
        return []
    together = f", and with the other {'causes' if confirmed[2:] else 'cause'} undone too" if len(confirmed) > 1 else ""
    return [(replace(each, remedy=each.remedy + together), left) for each in confirmed]


def _suspected(study: Study, effects: Mapping[Quantiser, float]) -> Iterator[_Cause]:
    graph, least = study.simulation.graph, _MATERIAL * min(sum(effects.values()), 1)
    ranges = [each for each in effects if isinstance(each, Range) and each.levels]
    weights = [each for each in effects if isinstance(each, Weights)]
    stored = {each: [graph.tensors[each.tensors[0]]] for each in ranges} | {
        w: [c.stored for c in w.constants] for w in weights
    }
    misfits = {
        each: (tensor, text)
        for each in effects
        if effects[each] > least
        for tensor in stored.get(each, ())
        if (text := misfit(tensor))
    }
    if misfits:
        tensor, text = next(iter(misfits.values()))
        yield _Cause(
            HintKind.QUANTISER,
            f"Tensor {tensor.name!r} cannot work: {text}.",
            _in_float(len(misfits)),
            dict.fromkeys(misfits, Form.FLOAT),
        )
    if masks := masked_scores(graph, ranges):
        masks.sort(key=lambda each: effects[each] <= least)
        step = masks[0].levels.step if masks[0].levels else 0
        text = f"An attention mask is quantised in {place(masks[0])}: its step of {step:.3g} drowns the scores."
        yield _Cause(
            HintKind.QUANTISED_MASK,
            text,
            _in_float(len(masks)),
            dict.fromkeys(masks, Form.FLOAT),
        )
    spoken_for = {*mask_holders(graph, ranges), *misfits}
    others = [each for each in ranges if each not in spoken_for]
    yield from _calibration(study, others, effects, least)
    yield from _outliers(study, [each for each in others if effects[each] > least], effects)
    shared = [each for each in weights if effects[each] > least / 10 and each.can_split]
    if shared:
        shared.sort(key=lambda each: -effects[each])
        share = max(map(starved_share, shared[0].constants))
        starved = f", which leaves {share:.0%} of them under 4 bits" if share else ""
        text = f"The weights of {shared[0].layer.label} have one scale for all their channels{starved}."
        text += f" So it is with {plural(len(shared) - 1, 'more layer')}." * (len(shared) > 1)
        yield _Cause(
            HintKind.WEIGHT_SCALE, text, "Quantised per channel", dict.fromkeys(shared, Form.PER_CHANNEL), False
        )


def _calibration(
    study: Study, ranges: list[Range], effects: Mapping[Quantiser, float], least: float
) -> Iterator[_Cause]:
    """Ranges that do not fit the data. The first that does harm tells the most, as the later ones follow from it."""
    misfits = {}
    for each, spread in ((each, study.spreads[each]) for each in ranges):
        assert each.levels
        levels = each.levels
        if spread.is_stretched(levels, STRETCHED):
            used = round(spread.high / levels.step) - round(spread.low / levels.step) + 1
            use = f"it uses {used:,} of its {levels.count:,} levels"
            misfits[each] = f", so {use}. It was calibrated on another range, or an outlier stretched it"
        elif spread.is_clipped(levels, _CLIPPED):
            share = np.mean((spread.some > levels.high + levels.step) | (spread.some < levels.low - levels.step))
            misfits[each] = f", so {share:.1%} of the values are clipped. It was calibrated on a narrower range"
    if (first := next((each for each in misfits if effects[each] > least), None)) is None:
        return
    assert first.levels
    levels, spread = first.levels, study.spreads[first]
    text = (
        f"The scale of {place(first)} covers {levels.low:.3g} to {levels.high:.3g}, and your data is "
        f"{spread.low:.3g} to {spread.high:.3g} there{misfits[first]}."
    )
    # Only those that misfit: any range does a little better on the very samples that it is fitted to.
    spreads = ((each, each.levels, study.spreads[each]) for each in (first, *ranges) if each.levels)
    choices: Choices = {each: fitted(old, values) for each, old, values in spreads if values.misfits(old)}
    text += f" So it is with {plural(len(misfits) - 1, 'more range')}." * (len(misfits) > 1)
    yield _Cause(HintKind.CALIBRATION_RANGE, text, "With ranges from your samples", choices)


def _outliers(study: Study, ranges: list[Range], effects: Mapping[Quantiser, float]) -> Iterator[_Cause]:
    """Ranges that fit the data, and yet leave most of it few levels."""
    starved = {}
    for each, spread in ((each, study.spreads[each]) for each in ranges):
        assert each.levels
        if spread.is_stretched(each.levels, STRETCHED) or not (values := spread.some[spread.some != 0]).size:
            continue
        low, high = np.quantile(values, [(1 - _BULK) / 2, (1 + _BULK) / 2], method="nearest") / each.levels.step
        if (used := round(high) - round(low) + 1) < _FEW_LEVELS:
            starved[each] = used
    if starved:
        first = max(starved, key=effects.__getitem__)
        assert first.levels
        spread = study.spreads[first]
        text = (
            f"Outliers in your data stretch {place(first)} to cover {spread.low:.3g} to {spread.high:.3g}, so "
            f"{_BULK:.0%} of its values use {starved[first]:,} of its {first.levels.count:,} levels."
        )
        remedy = _in_float(len(starved))
        yield _Cause(HintKind.QUANTISER, text, remedy, dict.fromkeys((first, *starved), Form.FLOAT), False)


def _in_float(count: int) -> str:
    return f"With {count:,} such tensors in float" if count > 1 else "With it in float"


def _noisiest(heavy: list[Quantiser]) -> _Cause:
    names = dict.fromkeys(each.layer.name if each.layer else "the input" for each in heavy)
    text = f"Most of the error comes from quantising {some(names, 3)}."
    return _Cause(
        HintKind.QUANTISER, text, f"With {plural(len(heavy), 'quantiser')} undone", dict.fromkeys(heavy, Form.FLOAT)
    )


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
