"""From what the stages have found to one verdict, and the words for it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from mslite_tool.diagnosis.comparison import Comparison, computing
from mslite_tool.diagnosis.device import Probe
from mslite_tool.diagnosis.explain import (
    INPUT_KINDS,
    OUTPUT_KINDS,
    Explanation,
    Hint,
    HintKind,
    dump_these,
    reset_advice,
)
from mslite_tool.diagnosis.explain.hints import OUTSIDE_KINDS
from mslite_tool.diagnosis.findings import Diagnosis
from mslite_tool.diagnosis.layers import Culprit, LayerChecks, TensorCheck, Verdict, ranking
from mslite_tool.diagnosis.numerics import FP32, OWN, Numerics, Standing
from mslite_tool.diagnosis.results import ENOUGH_SAMPLES, Results
from mslite_tool.diagnosis.settings import Settings
from mslite_tool.errors import InputError
from mslite_tool.ops import Trait, downstream_of
from mslite_tool.quantisation.levels import quantised_form
from mslite_tool.text import plural, some

_UNUSUAL = 10  # times the median allowance
_LONG_SPAN = 3  # layers, which a user can no longer simply look at


@dataclass(frozen=True)
class Examination:
    """The stages' results for one sample."""

    numerics: Numerics
    layers: LayerChecks
    explanation: Explanation
    probe: Probe | None = None  # if the reference is a device

    @property
    def comparison(self) -> Comparison:
        return self.layers.comparison

    @property
    def doubtful(self) -> list[TensorCheck]:
        return [each for each in self.layers.checks if each.stands(Standing.DOUBTFUL)]

    @property
    def is_exact(self) -> bool:
        """Whether integers are all that was compared, and all are equal."""
        judged = [each for each in self.layers.checks if each.ruling and each.layer]
        stepped = any(each.same_steps for each in self.numerics.storage.values())
        return stepped and all(each.stands(Standing.EXACT) for each in judged)


@dataclass(frozen=True)
class _Outcome:
    verdict: Verdict
    summary: str
    advice: tuple[Hint | None, ...] = ()


def conclude(found: Examination, results: Results, ruin: str, names: tuple[str, ...], settings: Settings) -> Diagnosis:
    """`ruin` tells how the results are too far from the reference's, if they are."""
    comparison, explanation = found.comparison, found.explanation
    graph, proven = comparison.graph, {each.check.name: each.check for each in explanation.culprits}
    checks = tuple(proven.get(each.name, each) for each in found.layers.checks)
    judged = {each.name for each in checks if each.verdict is not Verdict.UNCHECKED}
    names_left = (name for name in graph.layer_outputs if name not in judged and not graph.is_constant(name))
    unchecked = tuple(
        name for name in names_left if quantised_form(graph, name) not in judged or not found.numerics.is_twin
    )
    used = {pair.theirs for pair in comparison.pairs.values()}
    outcome = _failure(found, ruin, settings) or _ruin(found, results, ruin, settings) or _doubt(found, settings)
    outcome = outcome or _Outcome(Verdict.PASS, _success(found, unchecked, settings), _to_be_sure(found, settings))
    sensitive = f"Rounding alone moves this model far: {ruin}." if ruin and outcome.verdict is Verdict.PASS else ""
    is_ranked = found.numerics.is_twin and len(checks) > len(graph.outputs)
    is_bounded = outcome.verdict is Verdict.PASS and not settings.thresholds
    return Diagnosis(
        outcome.verdict,
        outcome.summary,
        results,
        names,
        comparison,
        found.numerics,
        checks,
        explanation.culprits,
        (*explanation.hints, *filter(None, outcome.advice)),
        tuple(filter(None, (results.task.note, sensitive, *_warnings(found)))),
        unchecked,
        tuple(name for name in comparison.dump.entries or comparison.dump.values if name not in used),
        (0.0 if found.is_exact else _usual_allowance(checks)) if is_bounded else None,
        explanation.ranked(ranking(checks)) if is_ranked else (),
        settings.strict,
        found.probe.smallest if found.probe else None,
    )


def _usual_allowance(checks: Sequence[TensorCheck]) -> float | None:
    """The largest, but for the few tensors that are allowed far more, as one of values near zero is."""
    allowed = sorted(each.allowed for each in checks if each.verdict is Verdict.PASS and each.allowed)
    return max((each for each in allowed if each <= _UNUSUAL * allowed[len(allowed) // 2]), default=None)


def _failure(found: Examination, ruin: str, settings: Settings) -> _Outcome | None:
    explanation, comparison = found.explanation, found.comparison
    if not explanation.culprits:
        return None
    first, count = explanation.culprits[0], len(explanation.culprits) - explanation.repeats
    kinds = {hint.kind for hint in explanation.hints if hint.tensor == first.tensor}
    advice = _next_steps(found, first, kinds, settings)
    where = first.label
    if explanation.blames_quantisation:
        return _Outcome(Verdict.FAIL, ruin if settings.limits else f"quantisation ruins the results: {ruin}")
    if HintKind.OUTPUT_ORDER in kinds:
        return _Outcome(Verdict.FAIL, "the reference has the outputs in another order")
    if not comparison.pairs:
        return _Outcome(
            Verdict.FAIL, f"the device cannot run {where if first.is_located else some(x.name for x in first.span)}"
        )
    if HintKind.FUSION in kinds:
        return _Outcome(Verdict.FAIL, f"the runtime's optimisations go wrong at {first.span[0].label}")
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
        return _Outcome(Verdict.FAIL, f"{faults}, first in {where}", advice)
    elif first.origin.module:
        text = f"the first difference is in {where}"
    elif first.is_located:
        text = f"{where} differs from the reference"
    else:
        text = f"{where} is the first to differ from the reference"
    return _Outcome(Verdict.FAIL, text + (f", the first of {count:,} faults" if count > 1 else ""), advice)


def _next_steps(
    found: Examination, first: Culprit, kinds: set[HintKind], settings: Settings
) -> tuple[Hint | None, ...]:
    comparison = found.comparison
    if comparison.dump.graph or not kinds.isdisjoint(OUTSIDE_KINDS):
        return ()
    is_long = not first.is_located and len(computing(first.span)) > _LONG_SPAN
    needs_dump = is_long and not (found.probe and found.probe.culprit)
    return (
        None if kinds else reset_advice(comparison.graph, first.span, first.tensor),
        dump_these(comparison, first.span, first.tensor, settings.command) if needs_dump else None,
    )


def _ruin(found: Examination, results: Results, ruin: str, settings: Settings) -> _Outcome | None:
    """No layer is at fault, and yet the results are bad."""
    comparison, numerics = found.comparison, found.numerics
    if not ruin or (found.is_exact and not settings.limits):
        return None
    if settings.limits:
        return _Outcome(Verdict.FAIL, ruin)
    if comparison.sample.random:
        advice = _advise("Give real inputs with --input: a model is not calibrated or trained for random ones.")
        return _Outcome(Verdict.INCONCLUSIVE, f"{ruin}, but on random input", (advice,))
    if not numerics.is_twin:
        is_coarse = numerics.precision.bits < FP32.bits and len(results.errors) >= ENOUGH_SAMPLES
        if not is_coarse and not any(each.stands(Standing.LOOSE, Standing.DOUBTFUL) for each in found.layers.checks):
            return None  # every layer is seen to be right, and the model itself is that sensitive
        verdict = Verdict.FAIL if is_coarse else Verdict.INCONCLUSIVE
        return _Outcome(
            verdict, f"{ruin}, though {numerics.precision.name} rounding could do that", _more_evidence(found, settings)
        )
    if not results.is_telling:
        advice = _advise(f"Give a folder of {ENOUGH_SAMPLES} samples or more with --input.")
        return _Outcome(Verdict.INCONCLUSIVE, f"{ruin}, but on too few samples to call the model ruined", (advice,))
    swap = _advise("For the cause, give the quantised model as MODEL and the float one as REFERENCE.")
    return _Outcome(
        Verdict.FAIL,
        f"quantisation ruins the results: {ruin}",
        (swap,) if comparison.dump.graph and not any(x.quant for x in comparison.graph.tensors.values()) else (),
    )


def _doubt(found: Examination, settings: Settings) -> _Outcome | None:
    comparison, numerics, checks = found.comparison, found.numerics, found.layers.checks
    if doubtful := found.doubtful:
        text = f"tensor {doubtful[0].name!r} is further off than usual rounding, but a healthy device could be too"
        if not (coarser := numerics.coarser):
            return _Outcome(Verdict.INCONCLUSIVE, text, _more_evidence(found, settings))
        flag = "tf32 or fp16" if not coarser.narrow_sums else "bf16"
        advice = _advise(
            f"If the reference works at a lower precision than its values show, say so: --reference-precision {flag}."
        )
        return _Outcome(Verdict.INCONCLUSIVE, text, (advice, *_more_evidence(found, settings)[:1]))
    by_chance = downstream_of(comparison.graph, Trait.RANDOM)
    if lost := [
        each.name
        for each in checks
        if each.name in comparison.graph.outputs and each.name in by_chance and not each.ruling
    ]:
        drawn = [
            x.outputs[0]
            for x in comparison.graph.layers
            if x.outputs and x.outputs[0] in by_chance and by_chance.isdisjoint(x.reads)
        ]
        advice = _advise(
            f"Dump {some(drawn)} from the reference too, so that we can use its draws. Then: {settings.command}"
        )
        return _Outcome(Verdict.INCONCLUSIVE, f"output {lost[0]!r} depends on random numbers", (advice,))
    if not any(each.layer and each.ruling for each in checks):
        raise InputError("the reference has only tensors inside loops or branches, and they cannot be judged alone")
    return None


def _more_evidence(found: Examination, settings: Settings) -> tuple[Hint | None, ...]:
    check = max(found.doubtful or found.layers.checks, key=lambda each: each.allowed or 0)
    dump = dump_these(found.comparison, check.span, None, settings.command)
    return dump, _advise("Results for other inputs would tell more too: give a folder of each.")


def _to_be_sure(found: Examination, settings: Settings) -> tuple[Hint, ...]:
    """Behind many layers of integers, a pass that is not exact leaves room for a fault."""
    numerics, comparison = found.numerics, found.comparison
    loose = [each for each in found.layers.checks if each.stands(Standing.LOOSE) and numerics.has_same_steps(each.name)]
    widest = max(loose, key=lambda each: len(each.span), default=None)
    if not widest or numerics.is_twin or comparison.dump.graph or len(computing(widest.span)) <= _LONG_SPAN:
        return ()
    dump = dump_these(comparison, widest.span, None, settings.command)
    text = "No kernel that we know rounds just so. An accelerator may, but a small fault would look the same."
    return (replace(dump, text=f"{text} {dump.text}"),) if dump and not found.probe else ()


def _advise(text: str) -> Hint:
    return Hint(HintKind.NEXT_STEP, text)


def _success(found: Examination, unchecked: tuple[str, ...], settings: Settings) -> str:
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


def _warnings(found: Examination) -> Iterator[str]:
    comparison = found.comparison
    if found.probe:
        yield found.probe.warning
    if names := found.layers.contradicted:
        cause = (
            "The two models compute them differently, to the same end, or they are paired wrongly."
            if comparison.dump.graph or comparison.dump.calls
            else "Their memory was probably reused before they were dumped (LiteRT needs "
            "experimental_preserve_all_tensors), or they are paired wrongly."
        )
        left = f"{plural(len(names), 'tensor')} left unchecked: {some(names, 3)}."
        yield f"{left} The reference's later tensors contradict them. {cause}"
    yield from _assumptions(found)
    for name, pair in comparison.pairs.items():
        if pair.arrangement and pair.arrangement.block and name in comparison.graph.outputs:
            yield f"The reference stores {name!r} with {pair.arrangement.label}. Code that reads it must unpack it."
        elif pair.arrangement and pair.arrangement.label and pair.theirs in comparison.dump.outputs:
            yield f"The module returns {name!r} with its {pair.arrangement.label}, and the model does not."
    if comparison.detection_order is not None and not found.explanation.culprits:
        yield "The reference lists the detected boxes in another order, so they are compared as a set."


def _assumptions(found: Examination) -> Iterator[str]:
    """What was read from the reference's values, and would hide a fault if it were one."""
    numerics, passed = found.numerics, [each for each in found.layers.checks if each.verdict is Verdict.PASS]
    if fitted := [each.name for each in passed if each.pair.is_fitted]:
        yield f"A scale was fitted to the reference's integers for {some(fitted, 3)}, so a wrong gain would not show."
    grids = ((each.name, numerics.storage[each.name].grid) for each in passed if each.name in numerics.storage)
    if not numerics.is_twin and (stepped := [name for name, grid in grids if grid and grid.integer_bits]):
        yield f"The reference's values for {some(stepped, 3)} lie on a grid, which was taken for quantisation."
