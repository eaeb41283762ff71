"""What a verdict rests on, and what could not be tried."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from mslite_tool.diagnosis.evidence import Evidence, Examination
from mslite_tool.diagnosis.layers import Verdict
from mslite_tool.diagnosis.outputs.error import GOOD
from mslite_tool.quantisation.levels import quantised_form
from mslite_tool.targets import runtime_of
from mslite_tool.text import plural


class Topic(StrEnum):
    """The values appear in reports."""

    OUTPUTS = "outputs"
    LAYERS = "layers"
    RESULTS = "results"
    WEIGHTS = "weights"
    PROBES = "probes"
    LOADING = "loading"
    TARGET = "target"
    RANGES = "ranges"
    DECODING = "decoding"


class Status(StrEnum):
    SHOWN = "shown"
    FAILED = "failed"
    OPEN = "open"
    UNTRIED = "untried"


@dataclass(frozen=True)
class Checked:
    topic: Topic
    status: Status
    text: str


def shown(found: Evidence) -> Iterator[Checked]:
    """What was checked for each topic that applies, assuming that no rule of the verdict fails it."""
    kept, task, settings = found.examination, found.results.task, found.settings
    graph, dump = kept.comparison.graph, kept.comparison.dump
    stopped = "--layer was given" if settings.layers else "a fault was found first"
    skipped = stopped if settings.probes else "probes are off"

    def either(topic: Topic, is_shown: object, text: str, untried: str) -> Checked:
        return Checked(topic, Status.SHOWN, text) if is_shown else Checked(topic, Status.UNTRIED, untried)

    outputs = sum(name in kept.comparison.pairs for name in graph.outputs)
    count = (
        f"{outputs:,} of {len(graph.outputs):,} outputs" if outputs < len(graph.outputs) else plural(outputs, "output")
    )
    samples = plural(len(found.sample_names), "random input" if kept.comparison.sample.random else "sample")
    if task.writing:
        count, samples = plural(task.writing.places, "generated token"), plural(len(found.sample_names), "prompt")
    yield either(Topic.OUTPUTS, outputs and not settings.layers, f"{count} on {samples}", f"the outputs ({stopped})")
    inner = sum(x.verdict is Verdict.PASS and x.name not in graph.outputs for x in kept.layers.checks if x.layer)
    if inner or unchecked_tensors(kept):
        yield either(Topic.LAYERS, inner, plural(inner, "inner tensor"), "inner tensors (the reference shows none)")
    if writing := task.writing:
        text = "decoding step by step agrees with one pass"
        yield either(Topic.DECODING, not writing.excuse, text, f"one pass over the text ({writing.excuse})")
    elif score := task.score:
        ends = sorted(each * (1 if score.metric.is_loss else -1) for each in score.interval)
        text = f"{score.metric.name} changes by {100 * ends[0] + 0:+.3g} to {score.amount(ends[1], '+')} (95% interval)"
        is_known = all(map(math.isfinite, ends))
        yield either(Topic.RESULTS, is_known, text, f"an interval for {score.metric.name} (too few samples)")
    elif task.drop and not task.has_strange_labels:
        _, least, most = (-100 * each + 0 for each in task.drop)
        yield Checked(
            Topic.RESULTS, Status.SHOWN, f"accuracy changes by {most:+.1f} to {least:+.1f} points (95% interval)"
        )
    if constants := found.constants:
        if constants.count:
            text = f"{constants.paired:,} of {plural(constants.count, 'weight tensor')}"
            yield either(Topic.WEIGHTS, constants.paired, text, "weights (none has a counterpart in the reference)")
    elif dump.outputs or not found.can_rerun:
        yield Checked(
            Topic.WEIGHTS, Status.UNTRIED, f"weights ({stopped if dump.outputs else 'the reference has none'})"
        )
    if probing := found.probing:
        kinds = (probing.shapes, "of another shape"), (probing.values, "with other values")
        text = " and ".join(f"{plural(number, 'probe')} {kind}" for number, kind in kinds if number)
        if text or probing.refused:
            refused = f" (the reference refused {probing.refused:,} more)" * bool(probing.refused)
            yield either(Topic.PROBES, text, text + refused, "other inputs (the reference refused them)")
    elif not task.writing:
        why = "the reference is stored" if not found.can_rerun else skipped if found.state is None else "it is a stream"
        yield Checked(Topic.PROBES, Status.UNTRIED, f"other inputs ({why})")
    if loading := found.loading:
        untried = f"loading in {loading.runtime} ({loading.excuse})"
        verb = "has kernels for it" if loading.is_from_table else "runs it" if settings.target else "loads it"
        yield either(Topic.LOADING, not loading.excuse, f"{loading.runtime} {verb}", untried)
        if settings.target and not runtime_of(settings.target):
            yield Checked(Topic.TARGET, Status.UNTRIED, f"results on {settings.target} (only --runner reaches it)")
        elif settings.target:
            text = f"the outputs are those of {found.results_from}" if found.results_from else "its results match ours"
            yield either(Topic.TARGET, found.has_run_there, text, f"results on {settings.target} (it cannot run it)")
    else:
        yield either(Topic.LOADING, found.has_run_there, "the reference loads it", f"loading it ({skipped})")
    if cost := found.range_cost:
        text = f"an error of {cost.error:.2g}, against {cost.sound_error:.2g} with ranges from the samples"
        yield Checked(
            Topic.RANGES, Status.SHOWN, text if cost.error != cost.sound_error else "ranges that fit the samples"
        )
    elif kept.numerics.is_twin and any(each.levels.step for each in kept.numerics.storage.values()):
        is_real = not kept.comparison.sample.random
        why = (
            "they need real inputs"
            if not is_real
            else stopped
            if kept.explanation.culprits
            else "they cannot be undone"
        )
        yield either(Topic.RANGES, is_real and found.results.error <= GOOD, "a negligible error", f"the ranges ({why})")


def unchecked_tensors(kept: Examination) -> tuple[str, ...]:
    graph, is_twin = kept.comparison.graph, kept.numerics.is_twin
    judged = {each.name for each in kept.layers.checks if each.verdict is not Verdict.UNCHECKED}
    judged.update(each.check.name for each in kept.explanation.culprits)
    left = (name for name in graph.layer_outputs if name not in judged and not graph.is_constant(name))
    return tuple(name for name in left if not (is_twin and quantised_form(graph, name) in judged))
