"""Why quantisation ruins the results, where every layer does what it should. Each cause is confirmed by undoing it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.explain.explanation import Effect, Explanation
from mslite_tool.diagnosis.explain.hints import Hint, HintKind
from mslite_tool.diagnosis.explain.replay import SECOND
from mslite_tool.diagnosis.layers import Culprit, LayerChecks, TensorCheck
from mslite_tool.diagnosis.layers.ranking import heaviest
from mslite_tool.diagnosis.numerics import Ruling, Standing, hidden_bounds
from mslite_tool.diagnosis.results import Results
from mslite_tool.errors import ModelError
from mslite_tool.quantisation.quantisers import Quantiser, Range, Weights, place
from mslite_tool.quantisation.signs import is_mask, misfit, starved_share
from mslite_tool.quantisation.simulation import Choices, Form, Simulation
from mslite_tool.quantisation.study import Case, Study, fitted, of_usual_shapes
from mslite_tool.text import plural, some

_BUDGET = 4 * SECOND
_SHAPES = 3  # among the samples: each must be planned for
_MISFIT = 4  # times too wide: a sample often fills only half of a sound range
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


def explain_ruin(
    layers: LayerChecks, found: Explanation, results: Results, samples: Iterator[Comparison], is_certain: bool
) -> Explanation:
    """Unless the ruin `is_certain`, only a cause that has a name makes a culprit."""
    comparison = layers.comparison
    source = None if comparison.dump.has_our_names else comparison.dump.graph
    cases = [
        Case(x.sample, {name: x.target(name) for name in results.outputs})
        for x in samples
        if all(map(x.is_paired, results.outputs))
    ]
    cases = of_usual_shapes(cases, _SHAPES)
    try:
        simulation = Simulation(comparison.graph, source, hidden_bounds(comparison), comparison.work)
        if not (results.outputs and cases and simulation.quantisers):
            return found
        study = Study(simulation, cases, comparison.work)
        before, undone = study.errors([simulation.as_is, {}])
        if not undone < (_CLEARED if found.culprits else _CONFIRMED) * before:
            return found
        effects = dict(zip(simulation.quantisers, study.effects(list(simulation.as_is.items()), _BUDGET), strict=True))
        heavy = _heaviest(effects)
        causes = _confirmed(study, before, list(_suspected(study, effects)))
        if not causes and is_certain and heavy:
            causes = _confirmed(study, before, [_noisiest(heavy)])
    except ModelError:  # such as a layer that has no float form
        return found
    if found.culprits and (not causes or layers.collapsed):
        return found
    culprits = [_culprit(layers, next(iter(cause.choices))) for cause, _ in causes]
    hints = [
        Hint(
            cause.kind,
            f"{cause.text} {cause.remedy}, the error falls from {before:.2g} to {after:.2g}.",
            culprits[0].tensor,
            residual=after,
        )
        for cause, after in causes
    ]
    by_layer: dict[str, Effect] = {}
    for each, effect in effects.items():
        old = by_layer.get(name := heaviest(_first_check(layers, each).span).name, Effect(0.0, False))
        by_layer[name] = Effect(old.share + effect / (sum(effects.values()) or 1), old.keep_float or each in heavy)
    return Explanation(
        tuple(culprits[:1]),
        (*hints, *(each for each in found.hints if not each.tensor)),
        0,
        by_layer,
        blames_quantisation=bool(causes),
    )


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
    together = " and the other change" + "s" * (len(confirmed) > 2) if len(confirmed) > 1 else ""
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
            "In float",
            dict.fromkeys(misfits, Form.FLOAT),
        )
    if masks := [each for each in ranges if each.levels and is_mask(each.levels)]:
        masks.sort(key=lambda each: effects[each] <= least)
        step = masks[0].levels.step if masks[0].levels else 0
        text = f"An attention mask is quantised in {place(masks[0])}: its step of {step:.3g} drowns the scores."
        yield _Cause(
            HintKind.QUANTISED_MASK,
            text,
            f"With {plural(len(masks), 'such tensor')} in float",
            dict.fromkeys(masks, Form.FLOAT),
        )
    yield from _calibration(
        study, [each for each in ranges if each not in masks and each not in misfits], effects, least
    )
    shared = [each for each in weights if effects[each] > least / 10 and any(c.can_split for c in each.constants)]
    if shared:
        shared.sort(key=lambda each: -effects[each])
        share = max(map(starved_share, shared[0].constants))
        starved = f", which leaves {share:.0%} of them under 4 bits" if share else ""
        text = f"The weights of {shared[0].layer.label} have one scale for all their channels{starved}."
        remedy = "Quantised per channel" + (
            f", as are those of {plural(len(shared) - 1, 'more layer')}" if shared[1:] else ""
        )
        yield _Cause(HintKind.WEIGHT_SCALE, text, remedy, dict.fromkeys(shared, Form.PER_CHANNEL))


def _calibration(
    study: Study, ranges: list[Range], effects: Mapping[Quantiser, float], least: float
) -> Iterator[_Cause]:
    """Ranges that do not fit the data. The first that does harm tells the most, as the later ones follow from it."""
    misfits = {}
    for each, spread in ((each, study.spreads[each]) for each in ranges):
        assert each.levels
        levels, width = each.levels, spread.high - spread.low
        if levels.high - levels.low > _MISFIT * width > 0:
            used = round(spread.high / levels.step) - round(spread.low / levels.step) + 1
            use = f"it uses {used:,} of its {levels.count:,} levels"
            misfits[each] = f", so {use}. It was calibrated on another range, or an outlier stretched it"
        elif width > _CLIPPED * (min(levels.high, spread.high) - max(levels.low, spread.low)):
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
    choices: Choices = {each: fitted(each.levels, study.spreads[each]) for each in (first, *ranges) if each.levels}
    text += f" So it is with {plural(len(misfits) - 1, 'more range')}." * (len(misfits) > 1)
    yield _Cause(HintKind.CALIBRATION_RANGE, text, "With ranges from your samples", choices)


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
