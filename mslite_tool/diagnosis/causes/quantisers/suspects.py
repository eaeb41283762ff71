"""The ways in which quantisers ruin a model, in the user's terms. Each is confirmed by undoing it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mslite_tool.diagnosis.causes.hints import HintKind
from mslite_tool.diagnosis.experiments.simulation import Choices, Form
from mslite_tool.diagnosis.experiments.study import STRETCHED, Study, fitted
from mslite_tool.quantisation.quantisers import Quantiser, Range, Weights, place
from mslite_tool.quantisation.signs import mask_holders, masked_scores, misfit, starved_share
from mslite_tool.text import plural

_FEW_LEVELS = 16  # 4 bits
# The bulk is this share of the non-zero values. Outliers are one channel in dozens, or one token in a sentence.
_BULK = 0.95
_CLIPPED = 1.5  # A range clearly clips if it is this many times too narrow.
CONFIRMED = 0.7  # A cause is confirmed if undoing it leaves under 70% of the error, which is half of the squared error.
_MATERIAL = 0.01  # A quantiser matters if it causes more than this share of the squared error.


@dataclass(frozen=True)
class Cause:
    kind: HintKind
    text: str
    remedy: str  # begins the sentence "..., the error falls"
    choices: Choices  # The settings that undo it. `text` is about the first of them.
    is_blunder: bool = True  # False for the normal cost of 8 bits, which is a fault only if it ruins the results.


def confirmed(study: Study, before: float, causes: Sequence[Cause]) -> list[tuple[Cause, float]]:
    """The causes that matter even when all the others are undone, the worst first.

    Each comes with the error that is left when all of them are undone.
    """

    def undoing(some: Sequence[Cause]) -> Choices:
        return study.simulation.as_is | {key: value for each in some for key, value in each.choices.items()}

    if not causes:
        return []
    others = [undoing([each for each in causes if each is not cause]) for cause in causes]
    after, *kept = study.errors([undoing(causes), *others])
    needed = [
        each
        for error, each in sorted(zip(kept, causes, strict=True), key=lambda pair: -pair[0])
        if after < CONFIRMED * error
    ]
    if not needed:
        return []
    (left,) = study.errors([undoing(needed)])
    if not left < CONFIRMED * before:
        return []
    together = f", and with the other {'causes' if needed[2:] else 'cause'} undone too" if len(needed) > 1 else ""
    return [(replace(each, remedy=each.remedy + together), left) for each in needed]


def sound_ranges(study: Study) -> Choices:
    """Ranges fitted to the samples, for the quantisers that misfit them.

    The rest are left, as they would only overfit.
    """
    masks = mask_holders(study.simulation.graph, study.spreads)
    ranges = (
        (each, each.levels, spread) for each, spread in study.spreads.items() if each.levels and each not in masks
    )
    return {each: fitted(levels, spread) for each, levels, spread in ranges if spread.misfits(levels)}


def suspected(study: Study, effects: Mapping[Quantiser, float], is_wasteful: bool) -> Iterator[Cause]:
    """Candidate causes. With `is_wasteful`, the ranges are known to cost accuracy, so even a slight misfit is named."""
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
        yield Cause(
            HintKind.QUANTISER,
            f"Tensor {tensor.name!r} cannot work: {text}.",
            _in_float(len(misfits)),
            dict.fromkeys(misfits, Form.FLOAT),
        )
    if masks := masked_scores(graph, ranges):
        masks.sort(key=lambda each: effects[each] <= least)
        step = masks[0].levels.step if masks[0].levels else 0
        text = f"An attention mask is quantised in {place(masks[0])}: its step of {step:.3g} drowns the scores."
        yield Cause(
            HintKind.QUANTISED_MASK,
            text,
            _in_float(len(masks)),
            dict.fromkeys(masks, Form.FLOAT),
        )
    spoken_for = {*mask_holders(graph, ranges), *misfits}
    others = [each for each in ranges if each not in spoken_for]
    yield from _calibration(study, others, effects, least, is_wasteful)
    yield from _outliers(study, [each for each in others if effects[each] > least], effects)
    shared = [each for each in weights if effects[each] > least / 10 and each.can_split]
    if shared:
        shared.sort(key=lambda each: -effects[each])
        share = max(map(starved_share, shared[0].constants))
        starved = f", which leaves {share:.0%} of them under 4 bits" if share else ""
        text = f"The weights of {shared[0].layer.label} have one scale for all their channels{starved}."
        text += f" The same goes for {plural(len(shared) - 1, 'more layer')}." * (len(shared) > 1)
        yield Cause(
            HintKind.WEIGHT_SCALE, text, "Quantised per channel", dict.fromkeys(shared, Form.PER_CHANNEL), False
        )


def _calibration(
    study: Study, ranges: list[Range], effects: Mapping[Quantiser, float], least: float, is_wasteful: bool
) -> Iterator[Cause]:
    """Ranges that do not fit the data. The first that does harm tells the most, as the later ones follow from it."""
    sound: Choices = {each: levels for each, levels in sound_ranges(study).items() if each in ranges}
    misfits = [each for each in ranges if _misfits_plainly(each, study)]
    if is_wasteful and not any(effects[each] > least for each in misfits):
        misfits = sorted((each for each in ranges if each in sound), key=lambda each: -effects[each])
    if (first := next((each for each in misfits if effects[each] > least), None)) is None:
        return
    assert first.levels
    levels, spread = first.levels, study.spreads[first]
    if spread.is_stretched(levels, STRETCHED) or not spread.is_clipped(levels, 1.25):
        used = round(spread.high / levels.step) - round(spread.low / levels.step) + 1
        effect = f"it uses {used:,} of its {levels.count:,} levels"
        effect += ". It was calibrated on another range, or an outlier stretched it"
    else:
        share = np.mean((spread.some > levels.high + levels.step) | (spread.some < levels.low - levels.step))
        effect = f"{share:.1%} of the values are clipped. It was calibrated on a narrower range"
        if levels.starts_at_zero and spread.high < 1.25 * levels.high:
            effect += ", or has a ReLU folded in that the reference lacks"
    text = (
        f"The scale of {place(first)} covers {levels.low:.3g} to {levels.high:.3g}, and your data is "
        f"{spread.low:.3g} to {spread.high:.3g} there, so {effect}."
    )
    text += f" The same goes for {plural(len(misfits) - 1, 'more range')}." * (len(misfits) > 1)
    yield Cause(HintKind.CALIBRATION_RANGE, text, "With ranges from your samples", {first: sound[first], **sound})


def _misfits_plainly(quantiser: Range, study: Study) -> bool:
    levels, spread = quantiser.levels, study.spreads[quantiser]
    return levels is not None and (spread.is_stretched(levels, STRETCHED) or spread.is_clipped(levels, _CLIPPED))


def _outliers(study: Study, ranges: list[Range], effects: Mapping[Quantiser, float]) -> Iterator[Cause]:
    """Ranges that fit the data, and yet leave most of it few levels."""
    starved, has_outliers = {}, {}
    for each, spread in ((each, study.spreads[each]) for each in ranges):
        assert each.levels
        if _misfits_plainly(each, study) or not (values := spread.some[spread.some != 0]).size:
            continue
        low, high = np.quantile(values, [(1 - _BULK) / 2, (1 + _BULK) / 2], method="nearest") / each.levels.step
        if (used := round(high) - round(low) + 1) < _FEW_LEVELS:
            starved[each] = used
            # Outliers lie far from the bulk. Without them, it is 0 that lies far, and a range must include it.
            has_outliers[each] = spread.some.max() - spread.some.min() > 2 * (high - low) * each.levels.step
    if starved:
        first = max(starved, key=effects.__getitem__)
        assert first.levels
        spread = study.spreads[first]
        why = "Outliers in your data" if has_outliers[first] else "Values that all lie far from 0"
        text = (
            f"{why} stretch {place(first)} to cover {spread.low:.3g} to {spread.high:.3g}, so "
            f"{_BULK:.0%} of its values use {starved[first]:,} of its {first.levels.count:,} levels."
        )
        remedy = _in_float(len(starved))
        yield Cause(HintKind.QUANTISER, text, remedy, dict.fromkeys((first, *starved), Form.FLOAT), False)


def _in_float(count: int) -> str:
    return f"With {count:,} such tensors in float" if count > 1 else "With it in float"


def noisiest(heavy: list[Quantiser]) -> Cause:
    more = f", and {len(heavy) - 2:,} more" if heavy[2:] else ""
    text = f"Most of the error comes from quantising {' and '.join(map(place, heavy[:2]))}{more}."
    return Cause(
        HintKind.QUANTISER, text, f"With {plural(len(heavy), 'quantiser')} undone", dict.fromkeys(heavy, Form.FLOAT)
    )
