"""The rules that decide the verdict, the gravest first, and its one sentence."""

from __future__ import annotations

from dataclasses import dataclass

from mslite_tool.diagnosis.explain import (
    INPUT_KINDS,
    OUTPUT_KINDS,
    Hint,
    HintKind,
)
from mslite_tool.diagnosis.layers import TensorCheck, Verdict
from mslite_tool.diagnosis.numerics import FP32, OWN, Standing
from mslite_tool.diagnosis.results import ENOUGH_SAMPLES, Results
from mslite_tool.diagnosis.settings import Settings
from mslite_tool.diagnosis.verdict.advice import advise, after_failure, more_evidence, same_draws
from mslite_tool.diagnosis.verdict.examination import Examination
from mslite_tool.errors import InputError
from mslite_tool.ops import Trait, downstream_of
from mslite_tool.text import plural, some

_FEW_STEPS = 2  # of the last digit: a fault would have to be as large as the values to show


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    summary: str
    advice: tuple[Hint | None, ...] = ()


def failure(found: Examination, ruin: str, settings: Settings) -> Outcome | None:
    explanation, comparison = found.explanation, found.comparison
    if not explanation.culprits:
        return None
    first, count = explanation.culprits[0], len(explanation.culprits) - explanation.repeats
    kinds = {hint.kind for hint in explanation.hints if hint.tensor == first.tensor}
    advice = after_failure(found, first, kinds, settings)
    where = first.label
    if explanation.blames_quantisation:
        return Outcome(Verdict.FAIL, ruin if settings.limits else f"quantisation ruins the results: {ruin}")
    if HintKind.OUTPUT_ORDER in kinds:
        return Outcome(Verdict.FAIL, "the reference has the outputs in another order")
    if not comparison.pairs:
        return Outcome(
            Verdict.FAIL, f"the device cannot run {where if first.is_located else some(x.name for x in first.span)}"
        )
    if HintKind.FUSION in kinds:
        return Outcome(Verdict.FAIL, f"the runtime's optimisations go wrong at {first.span[0].label}")
    if kinds & INPUT_KINDS:
        text = "the reference had its input prepared in another way"
    elif kinds & OUTPUT_KINDS:
        text = f"the reference's output {first.tensor!r} was changed after the model"
    elif first.layer is None:
        text = f"input {first.tensor!r} is not the one that the reference had"
    elif HintKind.COLLAPSED_RANGE in kinds:
        text = f"output {first.tensor!r} loses channels to quantisation"
    elif len(explanation.culprits) > 1:
        faults = plural(count, "fault") + (f" in {len(explanation.culprits):,} layers" if explanation.repeats else "")
        return Outcome(Verdict.FAIL, f"{faults}, first in {where}", advice)
    elif first.origin.module:
        text = f"the first difference is in {where}"
    elif first.is_located:
        text = f"{where} differs from the reference"
    else:
        text = f"{where} is the first to differ from the reference"
    return Outcome(Verdict.FAIL, text + (f", the first of {count:,} faults" if count > 1 else ""), advice)


def ruined(found: Examination, results: Results, ruin: str, settings: Settings) -> Outcome | None:
    """No layer is at fault, and yet the results are bad."""
    comparison, numerics = found.comparison, found.numerics
    if not ruin or (found.is_exact and not settings.limits):
        return None
    if settings.limits:
        return Outcome(Verdict.FAIL, ruin)
    if comparison.sample.random:
        advice = advise("Give real inputs with --input: a model is not calibrated or trained for random ones.")
        return Outcome(Verdict.INCONCLUSIVE, f"{ruin}, but on random input", (advice,))
    if not numerics.is_twin:
        is_coarse = numerics.precision.bits < FP32.bits and len(results.errors) >= ENOUGH_SAMPLES
        if not is_coarse and not any(each.stands(Standing.LOOSE, Standing.DOUBTFUL) for each in found.layers.checks):
            return None  # every layer is seen to be right, and the model itself is that sensitive
        verdict = Verdict.FAIL if is_coarse else Verdict.INCONCLUSIVE
        return Outcome(
            verdict, f"{ruin}, though {numerics.precision.name} rounding could do that", more_evidence(found, settings)
        )
    if not results.is_telling:
        advice = advise(f"Give a folder of {ENOUGH_SAMPLES} samples or more with --input.")
        return Outcome(Verdict.INCONCLUSIVE, f"{ruin}, but on too few samples to call the model ruined", (advice,))
    swap = advise("For the cause, give the quantised model as MODEL and the float one as REFERENCE.")
    return Outcome(
        Verdict.FAIL,
        f"quantisation ruins the results: {ruin}",
        (swap,) if comparison.dump.graph and not any(x.quant for x in comparison.graph.tensors.values()) else (),
    )


def doubt(found: Examination, settings: Settings) -> Outcome | None:
    comparison, numerics, checks = found.comparison, found.numerics, found.layers.checks
    if doubtful := found.doubtful:
        text = f"tensor {doubtful[0].name!r} is further off than usual rounding, but a healthy device could be too"
        if not (coarser := numerics.coarser):
            return Outcome(Verdict.INCONCLUSIVE, text, more_evidence(found, settings))
        flag = "tf32 or fp16" if not coarser.narrow_sums else "bf16"
        advice = advise(
            f"If the reference works at a lower precision than its values show, say so: --reference-precision {flag}."
        )
        return Outcome(Verdict.INCONCLUSIVE, text, (advice, *more_evidence(found, settings)[:1]))
    if blurred := [each.name for each in checks if each.name in comparison.graph.outputs and _is_blurred(found, each)]:
        text = f"the reference has too few digits to show the values of output {blurred[0]!r}"
        return Outcome(Verdict.INCONCLUSIVE, text, (advise("Print them with %g, or save them as raw bytes."),))
    by_chance = downstream_of(comparison.graph, Trait.RANDOM)
    if lost := [
        each.name
        for each in checks
        if each.name in comparison.graph.outputs and each.name in by_chance and not each.ruling
    ]:
        return Outcome(
            Verdict.INCONCLUSIVE, f"output {lost[0]!r} depends on random numbers", (same_draws(found, settings),)
        )
    if not any(each.layer and each.ruling for each in checks):
        raise InputError("the reference has only tensors inside loops or branches, and they cannot be judged alone")
    return None


def _is_blurred(found: Examination, check: TensorCheck) -> bool:
    """Whether the text's last digit is as large as the values themselves."""
    entry = found.comparison.dump.entries.get(check.pair.theirs)
    is_rounded = bool(entry and entry.precision and entry.precision.decimals) and not found.numerics.has_same_steps(
        check.name
    )
    step = found.numerics.storage[check.name].theirs.step if is_rounded and check.name in found.numerics.storage else 0
    return bool(check.accumulated and check.accumulated.max_abs and check.accumulated.peak < _FEW_STEPS * step)


def success(found: Examination, unchecked: tuple[str, ...], settings: Settings) -> str:
    graph, numerics = found.comparison.graph, found.numerics
    passed = [check.name for check in found.layers.checks if check.layer and check.verdict is Verdict.PASS]
    standard = f"consistent with {numerics.precision.name} noise"
    if settings.thresholds:
        standard = "within the thresholds"
    elif found.is_exact:
        standard = f"bit-exact with {numerics.arithmetic.name}"
    elif numerics.arithmetic is not OWN:
        standard = f"consistent with {numerics.arithmetic.name}"
    skipped = len(set(unchecked) & set(graph.outputs))
    if unchecked and set(passed) <= set(graph.outputs):
        others = f"{plural(skipped, 'output')} and the layers" if skipped else "layers"
        return f"{plural(len(passed), 'output')} {standard}; {others} unchecked"
    text = f"{plural(len(passed), 'tensor')} {standard}" + (f"; {len(unchecked):,} unchecked" if unchecked else "")
    return text + (f", {plural(skipped, 'output')} among them" if skipped else "")
