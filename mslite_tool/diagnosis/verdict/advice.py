"""What to do next."""

from __future__ import annotations

from dataclasses import replace

from mslite_tool.diagnosis.comparison import computing
from mslite_tool.diagnosis.explain import (
    Hint,
    HintKind,
    dump_these,
    reset_advice,
)
from mslite_tool.diagnosis.explain.hints import OUTSIDE_KINDS
from mslite_tool.diagnosis.layers import Culprit
from mslite_tool.diagnosis.numerics import Standing
from mslite_tool.diagnosis.settings import Settings
from mslite_tool.diagnosis.verdict.examination import Examination
from mslite_tool.ops import Trait, downstream_of
from mslite_tool.text import some

_LONG_SPAN = 3  # layers, which a user can no longer simply look at


def advise(text: str) -> Hint:
    return Hint(HintKind.NEXT_STEP, text)


def after_failure(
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


def more_evidence(found: Examination, settings: Settings) -> tuple[Hint | None, ...]:
    check = max(found.doubtful or found.layers.checks, key=lambda each: each.allowed or 0)
    dump = dump_these(found.comparison, check.span, None, settings.command)
    return dump, advise("Results for other inputs would tell more too: give a folder of each.")


def to_be_sure(found: Examination, settings: Settings) -> tuple[Hint, ...]:
    """Behind many layers of integers, a pass that is not exact leaves room for a fault."""
    numerics, comparison = found.numerics, found.comparison
    loose = [each for each in found.layers.checks if each.stands(Standing.LOOSE) and numerics.has_same_steps(each.name)]
    widest = max(loose, key=lambda each: len(each.span), default=None)
    if not widest or numerics.is_twin or comparison.dump.graph or len(computing(widest.span)) <= _LONG_SPAN:
        return ()
    dump = dump_these(comparison, widest.span, None, settings.command)
    text = "No kernel that we know rounds just so. An accelerator may, but a small fault would look the same."
    return (replace(dump, text=f"{text} {dump.text}"),) if dump and not found.probe else ()


def same_draws(found: Examination, settings: Settings) -> Hint:
    graph = found.comparison.graph
    by_chance = downstream_of(graph, Trait.RANDOM)
    drawn = [x.outputs[0] for x in graph.layers if by_chance.intersection(x.outputs) and by_chance.isdisjoint(x.reads)]
    if found.comparison.dump.outputs:
        return advise(
            f"{some(drawn)} is drawn at random. Export after eval(), and make any noise an input of the model."
        )
    return advise(f"Dump {some(drawn)} from the reference too, so that we can use its draws. Then: {settings.command}")
