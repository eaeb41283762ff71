"""A repair as text and as JSON. The field names are public."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from mslite_tool.diagnosis.experiments.simulation import Form
from mslite_tool.diagnosis.outputs.scoring import Score
from mslite_tool.quantisation.levels import Levels
from mslite_tool.quantisation.quantisers import Quantiser, Range, place
from mslite_tool.remedies.job import Outcome, Repair
from mslite_tool.remedies.search import HELPS, Step
from mslite_tool.reports.table import Table
from mslite_tool.reports.text import Line
from mslite_tool.text import plural

_BAR = 40  # cells, for the largest error
_SHOWN = 0.005  # a smaller share would be printed as 0%
_COLOURS = {Outcome.IMPROVED: "yellow", Outcome.UNHELPED: "red"}


def summary(repair: Repair) -> tuple[Outcome, str]:
    """The outcome in a word, and in a sentence."""
    outcome, judge = repair.outcome, repair.judge
    (name, unit), (before, after) = measure_of(repair), (shown(repair, each) for each in repair.errors)
    is_by_metric = judge and not judge.accepts(judge.before)
    if outcome is Outcome.GOOD:
        error = max(shown(repair, repair.before), before)
        state = f"{_score(judge.before)}, within the limit" if judge else f"the {name} is {error:.2g}{unit}"
        return outcome, f"{state}, so there is nothing to repair"
    if not repair.steps:
        blamed = (
            f"no change within the budget helps; {_advice(repair)}"
            if repair.floor < repair.before / 2
            else "it is not the quantisers' doing, or not of those that can be undone; try calibration-diff"
        )
        error = shown(repair, repair.before)
        state = _score(judge.before) if judge and is_by_metric else f"the {name} stays at {error:.2g}{unit}"
        return outcome, f"{state}: {blamed}"
    change = f"the {name} {'falls' if after < HELPS * before else 'goes'} from {before:.2g} to {after:.2g}{unit}"
    if judge and (score := repair.score_after) and (is_by_metric or not judge.accepts(score)):
        change, left = score_change(judge.before, score), f"more than {score.amount(judge.limit)} off"
    else:
        left = "ruined"
    if outcome is Outcome.UNHELPED:
        return outcome, f"the changes do not hold up when they are checked: {change}"
    return outcome, change + f", which is still {left}; {_advice(repair)}" * (not repair.succeeded)


def measure_of(repair: Repair) -> tuple[str, str]:
    """What its errors are called, and their unit."""
    return ("mean KL", "") if repair.is_of_writing else ("error", " of the outputs' spread")


def shown(repair: Repair, error: float) -> float:
    return error**2 if repair.is_of_writing else error


def score_change(before: Score, after: Score) -> str:
    return f"{after.metric.name} goes from {before.ours:.4g} to {after.ours:.4g} (in float, {after.reference:.4g})"


def _score(score: Score) -> str:
    return f"{score.metric.name} is {score.ours:.4g} (in float, {score.reference:.4g})"


def _advice(repair: Repair) -> str:
    share = repair.price_before.macs
    if not repair.has_budget_left:
        return "calibration-diff may tell what is left"
    return "raise --max-float" + f", since {share:.0%} of the MACs are in float already" * (share >= _SHOWN)


def show_repair(out: Console, repair: Repair, warnings: Sequence[str]) -> None:
    outcome, text = summary(repair)
    out.print(Text.assemble((outcome.upper(), f"bold {_COLOURS.get(outcome, 'green')}"), "  ", (text, "bold")))
    if repair.steps:
        share = repair.price_before.macs
        already = f"; {share:.0%} of the MACs were in float already" * (share >= _SHOWN)
        out.print(Line("price", f"{repair.steps[-1].price}{already}"))
        out.print(Line("checked", _check(repair)))
        if repair.judge and (score := repair.score_after):
            samples = f"on {plural(score.count, 'sample')}, with those of the search"
            out.print(Line("metric", f"{score_change(repair.judge.before, score)} {samples}"))
    for warning in warnings:
        out.print(Line("warning", warning, "yellow"))
    if repair.steps:
        table = Table(">#", "what", "change", ">MACs", ">quantisers")
        for number, step in enumerate(repair.steps, 1):
            table.add_row(str(number), *described(step), f"{step.price.macs:.1%}", f"{step.price.quantisers:.1%}")
        for each in (
            Text(),
            table,
            Text(),
            Text(f"Error against cost, on the {plural(repair.searched, 'sample')} of the search"),
            _curve(repair),
        ):
            out.print(each)


def _check(repair: Repair) -> str:
    if repair.held_before is None or repair.held_after is None:
        return "on no other samples than those of the search: give 4 or more"
    before, after = shown(repair, repair.held_before), shown(repair, repair.held_after)
    name = f"{measure_of(repair)[0]} " * bool(repair.is_of_writing or repair.judge)
    return (
        f"with {'the written model' if repair.is_proved_on_file else 'a simulation'}: "
        f"{name}from {before:.2g} to {after:.2g} on {plural(len(repair.held_out), 'sample')} held out of the search"
    )


def _curve(repair: Repair) -> Table:
    points = [
        (0, repair.price_before.macs, 0.0, repair.before),
        *((n, x.price.macs, x.price.quantisers, x.error) for n, x in enumerate(repair.steps, 1) if x.error is not None),
    ]
    points = [(*each[:3], shown(repair, each[3])) for each in points]
    table = Table(">changes", ">MACs", ">quantisers", f">{measure_of(repair)[0]}", "")
    top = max(min(each[3], 1e6) for each in points)
    for count, macs, quantisers, error in points:
        bar = Text("█" * max(round(_BAR * min(error / top, 1)), 1), "cyan")
        table.add_row(str(count), f"{macs:.0%}", f"{quantisers:.0%}", f"{error:.3g}", bar)
    return table


def described(step: Step) -> tuple[str, str]:
    """What it changes, and to what."""
    (quantiser, setting), *others = step.choices.items()
    if setting is Form.FLOAT:
        names = (layer.name for layer in step.layers)
        return ", ".join(names) if step.layers else " and ".join(map(place, step.choices)), "float"
    if isinstance(setting, Form):
        return f"the weights of {len(step.choices):,} layers" if others else place(quantiser), setting.value
    if others or not isinstance(quantiser, Range) or not (old := quantiser.levels):
        return "all the ranges", "calibrated on these samples"
    return place(quantiser), f"range {setting.low:.3g} to {setting.high:.3g}, not {old.low:.3g} to {old.high:.3g}"


def repair_json(repair: Repair, model: Path, reference: Path, warnings: Sequence[str]) -> dict[str, Any]:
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
        "steps": [
            {
                "changes": list(_changes(step)),
                "layers": [layer.name for layer in step.layers],
                "macs": step.price.macs,
                "quantisers": step.price.quantisers,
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


def _changes(step: Step) -> Iterator[dict[str, Any]]:
    def of(quantiser: Quantiser) -> dict[str, Any]:
        tensor = quantiser.tensors[0] if isinstance(quantiser, Range) else None
        return {"layer": quantiser.layer and quantiser.layer.name, "tensor": tensor}

    for quantiser, setting in step.choices.items():
        if isinstance(setting, Levels):
            yield {**of(quantiser), "change": "range", "range": (setting.low, setting.high)}
        else:
            yield {**of(quantiser), "change": "float" if setting is Form.FLOAT else "per-channel", "range": None}
