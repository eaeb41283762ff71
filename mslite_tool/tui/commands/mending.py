"""Changing the quantisers, and writing the result."""

from __future__ import annotations

import re
from functools import partial

from mslite_tool.diagnosis.outputs.error import GOOD, RUINED
from mslite_tool.errors import InputError
from mslite_tool.remedies.by_hand import HandChange
from mslite_tool.remedies.steps import Kind
from mslite_tool.repairing.job import Wanted, usual_max_float
from mslite_tool.reports.repair import summary
from mslite_tool.tui import writing
from mslite_tool.tui.commands.group import Group
from mslite_tool.tui.frame import Tone
from mslite_tool.tui.jobs import Job
from mslite_tool.tui.panes import CHANGES
from mslite_tool.tui.remedies import MORE_FLOAT
from mslite_tool.tui.state import Written
from mslite_tool.tui.widgets.prompt import Question, as_path
from mslite_tool.tui.workbench import Workbench

group = Group("Mend and write")

_SHARE = r"(\d+(?:\.\d*)?|\.\d+)\s*%?"


@group.command("N", "New range", "Calibrate this range again, then all")
def calibrate(bench: Workbench) -> None:
    _change(bench, Kind.RANGE)


@group.command("I", "More bits", "Give this layer more bits, or undo that")
def widen(bench: Workbench) -> None:
    _change(bench, Kind.WIDER)


@group.command("F", "Float", "Keep this layer in float, or undo that")
def keep_in_float(bench: Workbench) -> None:
    _change(bench, Kind.FLOAT)


@group.command("X", "Repair", "Search for a repair, within a budget")
def repair(bench: Workbench) -> None:
    workspace, target = bench.workspace, bench.workspace.session.request.settings.target

    def answered(text: str) -> None:
        budget = _budget(text)
        bench.submit("Repairing", lambda job: workspace.change_quantisers(job, budget), found)

    def found(_: None) -> None:
        assert bench.state.remedy
        repair = bench.state.remedy.repair
        text = f"With the repair, {bench.state.remedy.effect if repair.succeeded else summary(repair, MORE_FLOAT)[1]}."
        bench.show(CHANGES)
        bench.say(f"{text} W writes it.", Tone.GOOD if repair.succeeded else Tone.BAD)

    usual = f"{usual_max_float(target):.0%} 0%"
    advice = "The shares of the MACs and of the quantisers that may be in float, and in 16 bits."
    bench.ask(Question("Budget", answered, usual, advice=advice))


@group.command("W", "Write", "Write a model, recipe, page or reproducer")
def write(bench: Workbench) -> None:
    def answered(text: str) -> None:
        def work(job: Job) -> Written:
            bench.workspace.written = writing.write(bench.workspace, path, job)
            return bench.workspace.written

        bench.confirm_writing(path := as_path(text), partial(bench.submit, "Writing", work, done))

    def done(written: Written) -> None:
        bench.show(CHANGES)
        bench.say(
            f"Wrote {written.path}. {written.summary}", Tone.of(written.verdict) if written.verdict else Tone.GOOD
        )

    advice = f"By its suffix: {writing.choices(bench.state)}."
    bench.ask(Question("Write to", answered, writing.likely_name(bench.state), for_path=True, advice=advice))


def _budget(text: str) -> Wanted:
    found = re.fullmatch(rf"{_SHARE}(?:[\s,]+{_SHARE})?", text.strip())
    if not found or max(shares := [float(each or 0) / 100 for each in found.groups()]) > 1:
        raise InputError(f"a budget is one or two percentages, such as 25% or 0% 25%, not {text!r}")
    return Wanted(shares[0], shares[1])


def _change(bench: Workbench, kind: Kind) -> None:
    """To the activation in view if that is one of the layer's inputs, and else to the selected layer or group."""
    workspace, view, entry = bench.workspace, bench.view, bench.layer_list.selected
    if view.tensor in view.layer.reads and not (view.group or bench.state.graph.is_constant(view.tensor)):
        change = HandChange(kind, tensor=view.tensor)
    else:
        entries = (entry.parent if entry.attends and entry.parent else entry).walk()
        change = HandChange(kind, tuple(each.layer.name for each in entries if not each.attends))
    bench.submit("Simulating", lambda job: workspace.change_quantisers(job, change), lambda _: tell(bench))


def tell(bench: Workbench) -> None:
    """What the changes to the quantisers now do."""
    if not (remedy := bench.state.remedy):
        bench.say("Every quantiser is as in the file again.")
        return
    last, (before, after) = remedy.changes[-1] if remedy.changes else None, remedy.errors
    title = "the repair" if last is None else last.title + " too" * (len(remedy.repair.steps) > 1)
    is_one_range = last and last.kind is Kind.RANGE and last != HandChange(Kind.RANGE)
    more = "N again calibrates the other ranges." if is_one_range else "X searches for a repair."
    tone = Tone.BAD if after > RUINED else Tone.GOOD if after < before else Tone.PLAIN
    bench.show(CHANGES)
    bench.say(f"With {title}, {remedy.effect}. {'W writes it.' if after <= GOOD else more}", tone)
