"""What to do next."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import replace

from mslite_tool.backends import Kind
from mslite_tool.diagnosis.causes import INPUT_KINDS, Explanation, Hint, HintKind, dump_these, reset_advice
from mslite_tool.diagnosis.causes.hints import OUTSIDE_KINDS, QUANTISATION_KINDS
from mslite_tool.diagnosis.causes.quantisers import TRY_REPAIR
from mslite_tool.diagnosis.comparison import computing
from mslite_tool.diagnosis.evidence import Examination
from mslite_tool.diagnosis.outputs.error import ENOUGH_SAMPLES
from mslite_tool.diagnosis.rounding import Grade
from mslite_tool.diagnosis.settings import Settings
from mslite_tool.ops import Trait, downstream_of
from mslite_tool.text import some

_LONG_SPAN = 3  # A span of more layers than this is too long to inspect by eye.
TRY_TUI = "mslite-tool tui, with the same files, shows the values that differ. "


def advise(text: str) -> Hint:
    return Hint(HintKind.NEXT_STEP, text)


REAL_INPUTS = advise("Give real inputs with --input: a model is not calibrated or trained for random ones.")
MORE_SAMPLES = advise(f"Give a folder of {ENOUGH_SAMPLES} different samples or more with --input.")
AFTER_DRIFT = advise(
    "Check how the export handles past tokens: positions that start at 0 again, "
    "a mask that was traced for one length, or a cache that is put together wrongly."
)
AFTER_PROBE = advise(
    "Your own samples pass. --repro DIR saves this input. "
    "If the model will never get such inputs, --no-probe skips them."
)


def leave_out(names: Sequence[str]) -> Hint:
    return advise(f"If that is intended, leave it out with {' '.join(f'--map {shlex.quote(x)}=' for x in names[:3])}")


def pair_or_leave_out(names: Sequence[str]) -> Hint:
    name = shlex.quote(names[0])
    return advise(
        f"Save it in the reference too, name its partner with --map {name}=THEIRS, or leave it out with --map {name}="
    )


def after_failure(found: Examination, settings: Settings) -> tuple[Hint | None, ...]:
    comparison, first = found.comparison, found.explanation.culprits[0]
    kinds = found.explanation.kinds_for(first)
    if comparison.dump.kind.is_model or not kinds.isdisjoint((*OUTSIDE_KINDS, HintKind.FUSION)) or not comparison.pairs:
        return ()
    needs_dump = not first.is_located and len(computing(first.span)) > _LONG_SPAN and not found.smallest
    unknown = [] if found.explanation.has_cause else unseen_inputs(found)
    save = advise(f"Save {some(unknown, 3)} too, exactly as the reference received it.") if unknown else None
    return (
        None if found.explanation.has_cause else reset_advice(comparison.graph, first.span, first.tensor) or save,
        dump_these(comparison, first.span, first.tensor, settings.command) if needs_dump else None,
    )


def unseen_inputs(found: Examination) -> list[str]:
    """The model inputs that the first faulty layer reads and the stored tensors lack.

    The reference's may have differed.
    """
    comparison, first = found.comparison, found.explanation.culprits[0]
    if comparison.dump.kind is not Kind.STORED or not first.is_located or first.layer is None or found.smallest:
        return []
    return [name for name in first.layer.reads if name in comparison.graph.inputs and name not in comparison.pairs]


def last_resort(found: Examination, explanation: Explanation) -> Hint:
    """The advice for a failure that no other rule covers."""
    first, kind = next(iter(explanation.culprits), None), found.comparison.dump.kind
    kinds = explanation.kinds_for(first) if first else {each.kind for each in explanation.hints}
    if kinds & INPUT_KINDS or (first and first.layer is None):
        text = "Find out which side gets the input that the model was trained for, fix the other, and compare again."
    elif first and first.is_reordered:
        text = "Ask the runtime for that output's layout and strides, and use them to read its buffer."
    elif kinds & OUTSIDE_KINDS:
        text = "Fix the code that fetches or saves the reference's results, and compare again."
    elif found.numerics.is_twin and (not first or kinds & {*QUANTISATION_KINDS, HintKind.COLLAPSED_RANGE}):
        text = TRY_REPAIR
    elif not first:
        text = "--all lists every tensor, and mslite-tool tui shows the values of the worst sample."
    elif kind in (Kind.OTHER_MODEL, Kind.MODULE):
        text = "Fix this, and export or convert again. If the converter is at fault, --repro DIR writes a test for it."
    else:
        text = "--repro DIR writes a minimal test case, to report the fault to the runtime's or converter's makers."
    is_open = first and not explanation.has_cause
    return advise(TRY_TUI * bool(is_open) + text)


def more_evidence(found: Examination, settings: Settings) -> tuple[Hint | None, ...]:
    check = max(found.doubtful or found.layers.checks, key=lambda each: each.allowed or 0)
    dump = dump_these(found.comparison, check.span, None, settings.command)
    return dump, advise(
        "Results for other inputs would also help: give a folder of inputs and one of results. "
        "Or set your own tolerance with --rtol and --atol."
    )


def in_doubt(found: Examination, settings: Settings) -> tuple[Hint | None, ...]:
    if not (coarser := found.numerics.coarser):
        return more_evidence(found, settings)
    flag = (
        f"--reference-precision {'bf16' if coarser.narrow_sums else 'int8' if coarser.integer_bits else 'tf32 or fp16'}"
    )
    step = advise(f"If the reference works at a lower precision than its values show, say so: {flag}.")
    return step, more_evidence(found, settings)[0]


def to_be_sure(found: Examination, settings: Settings) -> tuple[Hint, ...]:
    """Advice to dump more when a long span of integer layers passes inexactly, since that could hide a fault."""
    numerics, comparison = found.numerics, found.comparison
    loose = [each for each in found.layers.checks if each.has_grade(Grade.LOOSE) and numerics.has_same_steps(each.name)]
    widest = max(loose, key=lambda each: len(each.span), default=None)
    if not widest or numerics.is_twin or comparison.dump.kind.is_model or len(computing(widest.span)) <= _LONG_SPAN:
        return ()
    dump = dump_these(comparison, widest.span, None, settings.command)
    text = "No known kernel rounds exactly this way. An accelerator may, but a small fault would look the same."
    return (replace(dump, text=f"{text} {dump.text}"),) if dump else ()


def same_draws(found: Examination, settings: Settings) -> Hint:
    graph = found.comparison.graph
    by_chance = downstream_of(graph, Trait.RANDOM)
    drawn = [x.outputs[0] for x in graph.layers if by_chance.intersection(x.outputs) and by_chance.isdisjoint(x.reads)]
    if found.comparison.dump.kind is Kind.MODULE:
        return advise(
            f"{some(drawn)} is drawn at random. Export after eval(), and make any noise an input of the model."
        )
    return advise(f"Dump {some(drawn)} from the reference too, to reuse its random values. Then: {settings.command}")
