"""The verdict's sentence, for a fault in the layers and for a pass."""

from __future__ import annotations

from pathlib import PureWindowsPath

from mslite_tool.diagnosis import advice
from mslite_tool.diagnosis.causes import INPUT_KINDS, OUTPUT_KINDS, HintKind
from mslite_tool.diagnosis.checked import unchecked_tensors
from mslite_tool.diagnosis.evidence import Evidence, Examination
from mslite_tool.diagnosis.layers import Verdict
from mslite_tool.diagnosis.rounding import OWN
from mslite_tool.errors import InputError
from mslite_tool.text import plural, some


def fault_in(kept: Examination) -> str:
    explanation = kept.explanation
    first, count = explanation.culprits[0], len(explanation.culprits) - explanation.repeats
    kinds, where = explanation.kinds_for(first), first.label
    if HintKind.OUTPUT_ORDER in kinds:
        return "the reference has the outputs in another order"
    if HintKind.SAMPLE_ORDER in kinds:
        return "the reference has the results of other samples"
    if not kept.comparison.pairs:
        return f"the device cannot run {where if first.is_located else some(x.name for x in first.span)}"
    if HintKind.FUSION in kinds:
        return f"the runtime's optimisations go wrong at {first.span[0].label}"
    if kinds & INPUT_KINDS:
        text = "the reference had its input prepared in another way"
    elif kinds & OUTPUT_KINDS:
        text = f"the reference's output {first.tensor!r} was changed after the model"
    elif first.is_reordered:
        text = f"the reference has the values of output {first.tensor!r} in another order"
    elif first.layer is None:
        text = f"input {first.tensor!r} is not the one that the reference had"
    elif HintKind.COLLAPSED_RANGE in kinds:
        text = f"output {first.tensor!r} loses channels to quantisation"
    elif len(explanation.culprits) > 1:
        layers = f" in {len(explanation.culprits):,} layers" * bool(explanation.repeats)
        return f"{plural(count, 'fault')}{layers}, first in {where}"
    elif kinds & {HintKind.MISSING_STEP, HintKind.FROZEN} and first.source and not first.is_located:
        what = "lacks" if HintKind.MISSING_STEP in kinds else "has frozen"
        text = f"the file {what} a step of {first.origin.module or 'the module'} ({PureWindowsPath(first.source).name})"
    elif not explanation.has_cause and (unknown := advice.unseen_inputs(kept)):
        text = f"the first difference is in {where}, or in the input {unknown[0]!r} that the reference had"
    elif first.origin.module:
        text = f"the first difference is in {where}"
    else:
        text = (
            f"{where} differs from the reference"
            if first.is_located
            else f"{where} is the first to differ from the reference"
        )
    return text + (f", the first of {count:,} faults" if count > 1 else "")


def success(found: Evidence) -> str:
    kept = found.examination
    graph, numerics, unchecked = kept.comparison.graph, kept.numerics, unchecked_tensors(kept)
    passed = [check.name for check in kept.layers.checks if check.layer and check.verdict is Verdict.PASS]
    if not passed:
        raise InputError("the reference has only tensors inside loops or branches, and they cannot be judged alone")
    standard = f"consistent with {numerics.precision.name} noise"
    if found.settings.thresholds:
        standard = "within the thresholds"
    elif kept.is_exact or numerics.arithmetic is not OWN:
        standard = f"{'bit-exact' if kept.is_exact else 'consistent'} with {numerics.arithmetic.name}"
    if unchecked and set(passed) <= set(graph.outputs):
        return f"{plural(len(passed), 'output')} {standard}; layers unchecked"
    return f"{plural(len(passed), 'tensor')} {standard}" + f"; {len(unchecked):,} unchecked" * bool(unchecked)
