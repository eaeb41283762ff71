"""A repair as text and as JSON. The field names are public."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from mslite_tool.diagnosis.outputs.scoring import Score
from mslite_tool.profiling.units import format_ms, format_share
from mslite_tool.remedies.alternatives import OFFERED_INT16
from mslite_tool.remedies.job import Outcome, Repair
from mslite_tool.remedies.steps import HELPS, Change, Kind, Step
from mslite_tool.reports.plain import printed
from mslite_tool.reports.table import Table
from mslite_tool.reports.text import Line
from mslite_tool.text import format_bytes, plural

_MOST_ROWS, _MOST_GAIN = 8, 0.9  # of the changes that are listed
_BAR = 24  # cells, for the largest error
_SHOWN = 0.005  # a smaller share would be printed as 0%
_UNDONE = "the quantisers' doing, or not of those that can be undone"
_HARDWARE = (
    "where results and sums are float16, as on GPUs and NPUs. Most CPU kernels, ONNX Runtime's too, use float32."
)
_COLOURS = {Outcome.IMPROVED: "yellow", Outcome.UNHELPED: "red"}


def summary(repair: Repair, more_float: str = "raise --max-float") -> tuple[Outcome, str]:
    """The outcome in a word, and in a sentence. `more_float` tells the user how to allow a larger budget."""
    outcome, judge = repair.outcome, repair.judge
    (name, unit), (before, after) = measure_of(repair), (shown(repair, each) for each in repair.errors)
    is_by_metric, advice = judge and not judge.accepts(judge.before), _advice(repair, more_float)
    if outcome is Outcome.GOOD:
        error = max(shown(repair, repair.before), before)
        state = f"{_score(judge.before)}, within the limit" if judge else f"the {name} is {error:.2g}{unit}"
        return outcome, f"{state}, so there is nothing to repair"
    there = f" on {repair.on_runtime.title}" if repair.on_runtime and repair.goes_by_runtime else ""
    if there and (not repair.steps or outcome is Outcome.UNHELPED):
        here = f"though it is {shown(repair, repair.after):.2g} by the file's own arithmetic"
        step = advice if repair.is_requantised else "calibration-diff with that runtime shows why"
        return outcome, f"the {name} is {after:.2g}{unit}{there}, {here}; {step}"
    if not repair.steps:
        blamed = (
            f"no change {'within the budget ' * repair.has_budget_left}helps; {advice}"
            if repair.floor < repair.before / 2
            else f"it is not {'an overflow or underflow' if repair.is_float16 else _UNDONE}; try calibration-diff"
        )
        error = shown(repair, repair.before)
        state = _score(judge.before) if judge and is_by_metric else f"the {name} stays at {error:.2g}{unit}"
        return outcome, f"{state}: {blamed}"
    change = f"the {name} {'falls' if after < HELPS * before else 'goes'} from {before:.2g} to {after:.2g}{unit}{there}"
    if judge and (score := repair.score_after) and (is_by_metric or not judge.accepts(score)):
        change, left = score_change(judge.before, score), f"more than {score.amount(judge.limit)} off"
    else:
        left = "ruined"
    if repair.on_runtime and repair.fails_on_runtime:
        return outcome, f"{change} here, but not on {repair.on_runtime.title}; calibration-diff with that shows why"
    if outcome is Outcome.UNHELPED:
        return outcome, f"the changes do not hold up when they are checked: {change}"
    return outcome, change + f", which is still {left}; {advice}" * (not repair.succeeded)


def measure_of(repair: Repair) -> tuple[str, str]:
    """What its errors are called, and their unit."""
    return ("mean KL", "") if repair.is_of_writing else ("error", " of the outputs' spread")


def shown(repair: Repair, error: float) -> float:
    return error**2 if repair.is_of_writing else error


def score_change(before: Score, after: Score) -> str:
    return f"{after.metric.name} goes from {before.ours:.4g} to {after.ours:.4g} (in float, {after.reference:.4g})"


def _score(score: Score) -> str:
    return f"{score.metric.name} is {score.ours:.4g} (in float, {score.reference:.4g})"


def _advice(repair: Repair, more_float: str) -> str:
    share = repair.price_before.macs
    if not repair.has_budget_left:
        return (
            f"most of it comes from {repair.remainder}"
            if repair.remainder
            else "calibration-diff may tell what is left"
        )
    return more_float + f", since {share:.0%} of the MACs are in float already" * (share >= _SHOWN)


def repair_text(repair: Repair, warnings: Sequence[str]) -> str:
    return printed(lambda out: show_repair(out, repair, warnings))


def show_repair(out: Console, repair: Repair, warnings: Sequence[str]) -> None:
    outcome, text = summary(repair)
    out.print(Text.assemble((outcome.upper(), f"bold {_COLOURS.get(outcome, 'green')}"), "  ", (text, "bold")))
    for label, line in facts(repair):
        out.print(Line(label, line))
    for warning in warnings:
        out.print(Line("warning", warning, "yellow"))
    if not repair.steps:
        return
    rows, left = leading_changes(repair)
    table = Table("where", "change", *[">share of the gain"] * (not repair.is_float16))
    for where, what, share in rows:
        table.add_row(where, what, *[format_share(share)] * (not repair.is_float16))
    more = [Text(f"and {plural(left, 'more change')}; --json lists all", "dim")] * bool(left)
    title = Text(f"Error against cost, on the {plural(repair.searched, 'sample')} of the search")
    for each in (Text(), table, *more, *(() if repair.is_float16 else (Text(), title, _curve(repair)))):
        out.print(each)


def facts(repair: Repair) -> Iterator[tuple[str, str]]:
    """What follows the summary, each with a label."""
    if repair.is_float16:
        yield "device", f"These figures hold {_HARDWARE}"
    if repair.steps:
        price, share = repair.steps[-1].price, repair.price_before.macs
        own = f"{plural(len(repair.steps[-1].layers), 'layer')} in float32, with {price.macs:.0%} of the MACs"
        yield (
            "price",
            f"{own if repair.is_float16 else price}"
            + f"; {share:.0%} of the MACs were in float already" * (share >= _SHOWN),
        )
        yield "checked", _check(repair)
        if repair.judge and (score := repair.score_after):
            samples = f"on {plural(score.count, 'sample')}, with those of the search"
            yield "metric", f"{score_change(repair.judge.before, score)} {samples}"
        if ran := repair.on_runtime:
            errors = " to ".join(f"{shown(repair, each):.2g}" for each in ran.errors)
            times = " to ".join(map(format_ms, ran.ms))
            figures = f"{measure_of(repair)[0]} from {errors} on {plural(ran.samples, 'sample')}"
            yield "runtime", f"{ran.title}: {figures}, and a run from {times}"
        if repair.sizes:
            yield "size", f"from {' to '.join(map(format_bytes, repair.sizes))}"
    if (error := repair.with_8_bits) is not None:
        yield "hint", f"Plain 8-bit weights would be as small, and leave less: {shown(repair, error):.2g}."
    if (error := repair.with_int16) is not None:
        flags = f"--max-int16 {OFFERED_INT16:.0%} --max-float 0%"
        yield "hint", f"If the device runs wider integers, {flags} would leave about {shown(repair, error):.2g}."


def _check(repair: Repair) -> str:
    how = "the written model" if repair.is_proved_on_file else "a simulation"
    if repair.is_float16:
        return f"with {how}, on {plural(repair.searched, 'sample')}"
    if repair.held_before is None or repair.held_after is None:
        return "on no other samples than those of the search: give 4 or more"
    before, after = shown(repair, repair.held_before), shown(repair, repair.held_after)
    name = f"{measure_of(repair)[0]} " * bool(repair.is_of_writing or repair.judge)
    return f"with {how}: {name}from {before:.2g} to {after:.2g} on {plural(len(repair.held_out), 'held-out sample')}"


def leading_changes(repair: Repair) -> tuple[list[tuple[str, str, float]], int]:
    """Where, what and the share of the gain, for the modules that give most of it; and how many changes are left."""
    groups: dict[object, list[Change]] = {}
    for change in _lasting(repair):
        groups.setdefault((change.layer and (change.layer.origin.module or change.layer)) or change.place, []).append(
            change
        )
    gains = {key: max(sum(each.gain for each in own), 0) for key, own in groups.items()}
    rows, left, whole = list[tuple[str, str, float]](), sum(map(len, groups.values())), sum(gains.values()) or 1
    for key in sorted(groups, key=lambda key: -gains[key])[:_MOST_ROWS]:
        if sum(share for *_, share in rows) >= _MOST_GAIN:
            break
        first, *others = sorted(groups[key], key=lambda each: -each.gain)
        is_one_place = all(each.place == first.place for each in others)
        where = first.place if is_one_place else key if isinstance(key, str) else first.layer and first.layer.label
        details = (x.detail if is_one_place or x.kind is not Kind.RANGE else "new ranges" for x in (first, *others))
        kinds = {x.kind: detail for x, detail in zip((first, *others), details, strict=True)}
        rows.append((str(where), "; ".join(kinds.values()), gains[key] / whole))
        left -= len(groups[key])
    return rows, left


def _lasting(repair: Repair) -> list[Change]:
    """A quantiser's later change takes over the gain of an earlier one that it makes void."""
    found: dict[tuple[object, ...], list[Change]] = {}
    for change in (each for step in repair.steps for each in step.changes):
        own = found.setdefault((change.layer, change.tensor), [])
        void = [each for each in own if each.kind is change.kind or change.kind in (Kind.FLOAT, Kind.WIDER)]
        own[:] = [*(x for x in own if x not in void), replace(change, gain=change.gain + sum(x.gain for x in void))]
    return [each for own in found.values() for each in own]


def _curve(repair: Repair) -> Table:
    points = [Step("as it is", (), repair.price_before, repair.before), *repair.steps]
    is_wide, top = points[-1].price.is_wide, min(max(shown(repair, each.error) for each in points), 1e6)
    titles = ">MACs in float", ">quantisers gone", *[">wider"] * is_wide
    table = Table("remedy", ">changes", *titles, f">{measure_of(repair)[0]}", "")
    for step in points:
        price, error = step.price, shown(repair, step.error)
        shares = price.macs, price.quantisers, *[max(price.wide_macs, price.wide_quantisers)] * is_wide
        bar = Text("█" * max(round(_BAR * min(error / top, 1) if math.isfinite(error) else _BAR), 1), "cyan")
        table.add_row(step.remedy, f"{len(step.changes) or ''}", *map(format_share, shares), f"{error:.3g}", bar)
    return table


def repair_json(repair: Repair, model: Path | None, reference: Path, warnings: Sequence[str]) -> dict[str, Any]:
    outcome, text = summary(repair)
    return {
        "model": model,
        "reference": reference,
        "outcome": outcome,
        "summary": text,
        "warnings": warnings,
        "search": {"samples": repair.searched, "before": repair.before, "after": repair.after},
        "held_out": {"samples": len(repair.held_out), "before": repair.held_before, "after": repair.held_after},
        "macs_in_float_before": repair.price_before.macs if repair.price_before.has_integer_kernels else 1.0,
        "task": _task(repair),
        "checked_on_file": repair.is_proved_on_file,
        "bytes": _pair(repair.sizes),
        "runtime": (own := repair.on_runtime) and {"name": own.title, "error": _pair(own.errors), "ms": _pair(own.ms)},
        "steps": [
            {
                "remedy": step.remedy,
                "changes": list(map(_change, step.changes)),
                "layers": [layer.name for layer in step.layers],
                "macs": step.price.macs,
                "quantisers": step.price.quantisers,
                "int16_macs": step.price.wide_macs,
                "int16_quantisers": step.price.wide_quantisers,
                "error": step.error,
            }
            for step in repair.steps
        ],
    }


def _task(repair: Repair) -> dict[str, Any]:
    before = repair.judge.before if repair.judge else None
    after, (kl_before, kl) = (
        repair.score_after or before,
        (x**2 if repair.is_of_writing else None for x in repair.errors),
    )
    return {
        "metric_name": before and before.metric.name,
        "metric_before": before and before.ours,
        "metric": after and after.ours,
        "reference_metric": before and before.reference,
        "kl_before": kl_before,
        "kl": kl,
    }


def _pair(figures: tuple[float, float] | None) -> dict[str, float] | None:
    return figures and {"before": figures[0], "after": figures[1]}


def _change(change: Change) -> dict[str, Any]:
    return {
        "layer": change.layer and change.layer.name,
        "tensor": change.tensor,
        "change": change.kind,
        "range": change.ends,
    }
