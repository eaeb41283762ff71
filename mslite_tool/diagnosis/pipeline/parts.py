"""Which frame of a stream, or which signature of a file, a diagnosis is about."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from mslite_tool.diagnosis.explain import Hint, HintKind
from mslite_tool.diagnosis.explain.hidden_state import reads_state
from mslite_tool.diagnosis.findings import Diagnosis
from mslite_tool.diagnosis.layers import Verdict
from mslite_tool.diagnosis.results import Results
from mslite_tool.text import some

_JUMP = 4  # times the error of the frames before; rounding that adds up in the state never grows so fast
_GRAVITY = Verdict.FAIL, Verdict.INCONCLUSIVE, Verdict.PASS


def frames_to_examine(results: Results, worst: Sequence[int]) -> list[int]:
    """In order: the first two, the worst, and those around each jump of the error, which state may delay by one."""
    highest = list(itertools.accumulate(results.errors, max))
    jumps = [index for index in range(1, len(highest)) if highest[index] > 2 * highest[index - 1]]
    return sorted({*range(min(len(highest), 2)), *worst, *jumps, *(index - 1 for index in jumps)})


def of_stream(found: Diagnosis, hidden: Mapping[str, str], is_ruined: bool) -> Diagnosis:
    """`hidden` is the state, if the reference had its own on this frame."""
    frame, errors = found.comparison.sample, found.results.errors
    if not found.culprits or len(errors) < 2:
        return found
    where = f"frame {frame.index + 1:,} ({frame.name})"
    has_crept = bool(hidden) and errors[frame.index] < _JUMP * max(errors[: frame.index])
    if is_ruined or not has_crept or any(x.edit for x in found.hints) or not reads_state(found.culprits[0], hidden):
        return replace(found, summary=f"in {where}, {found.summary}")
    text = "Compare with the source model as the reference: each frame is then judged alone."
    return replace(
        found,
        verdict=Verdict.INCONCLUSIVE,
        summary=f"the error creeps up until {where}, as rounding in the state could make it",
        culprits=(),
        hints=(Hint(HintKind.NEXT_STEP, text),),
    )


def of_signatures(found: Mapping[str, Diagnosis]) -> Diagnosis:
    """The worst, with a word on the others."""
    name = min(found, key=lambda each: _GRAVITY.index(found[each].verdict))
    notes = [
        f"Signature {key!r}: {each.verdict}, {each.summary}{', on random input' * bool(each.comparison.sample.random)}."
        for key, each in found.items()
        if key != name
    ]
    worst, guessed = found[name], found[name].comparison.sample.random
    if guessed and name != next(iter(found)):
        notes.append(f"Signature {name!r} got random values for {some(guessed)}. Give it inputs with --signature.")
    return replace(worst, summary=f"in signature {name!r}, {worst.summary}", warnings=(*worst.warnings, *notes))
