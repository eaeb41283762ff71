"""Changing the model, to see whether its outputs heal."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path

from mslite_tool.diagnosis import Verdict
from mslite_tool.errors import InputError
from mslite_tool.text import plural
from mslite_tool.tui.commands.group import Group
from mslite_tool.tui.drawing.lines import number
from mslite_tool.tui.frame import Tone
from mslite_tool.tui.jobs import Job
from mslite_tool.tui.widgets.prompt import Question, as_path
from mslite_tool.tui.workbench import Workbench

group = Group("What if")

_MOST_OUTPUTS = 3
_Outcome = tuple[str, dict[str, float], dict[str, float]]  # a title; the errors of the outputs before and after


@group.command("e", "Use reference", "Replace this output with the reference's")
def use_reference(bench: Workbench) -> None:
    def change(job: Job, name: str) -> str:
        bench.workspace.replace_from_reference(job, [name])
        return f"With the reference's {name}"

    _try(bench, change)


@group.command("A", "Fix all", "Replace the outputs of all culprits")
def use_reference_everywhere(bench: Workbench) -> None:
    def change(job: Job, _: str) -> str:
        culprits = bench.workspace.diagnose(job).culprits
        if not (names := [culprit.check.name for culprit in culprits if culprit.layer]):
            raise InputError("no layer is a culprit")
        bench.workspace.replace_from_reference(job, names)
        return "With the reference's outputs for all culprits"

    _try(bench, change)


@group.command("E", "Use file", "Replace this output from a file")
def use_file(bench: Workbench) -> None:
    def change(path: Path, job: Job, name: str) -> str:
        bench.workspace.replace_from_file(job, name, path)
        return f"With {name} from {path.name}"

    bench.ask(Question("Replace from", lambda text: _try(bench, partial(change, as_path(text))), for_path=True))


@group.command("p", "fp16", "Switch to fp16, or back")
def toggle_half_precision(bench: Workbench) -> None:
    debugger = bench.workspace.debugger

    def change(*_: object) -> str:
        debugger.set_half_precision(half := not debugger.what_if.half_precision)
        return "In fp16" if half else "In fp32"

    _try(bench, change)


@group.command("u", "Undo", "Undo the last change")
def undo(bench: Workbench) -> None:
    def change(*_: object) -> str:
        bench.workspace.debugger.undo()
        return "Undone"

    _try(bench, change)


def _try(bench: Workbench, change: Callable[[Job, str], str]) -> None:
    """Make the change, rerun what follows, and say how the outputs' errors moved.

    `change` gets the tensor in view, and returns what to call the result.
    """
    workspace = bench.workspace

    def work(job: Job) -> _Outcome:
        tensor, before = bench.view.tensor, workspace.output_errors(job)
        title = change(job, tensor)
        workspace.run(job)
        return title, before, workspace.output_errors(job)

    def report(outcome: _Outcome) -> None:
        (title, before, after), diagnosis = outcome, bench.state.diagnosis
        names = sorted(before.keys() & after.keys(), key=lambda name: (-after[name], name))[:_MOST_OUTPUTS]
        moves = ", ".join(f"{name} {number(before[name], 2)} → {number(after[name], 2)}" for name in names)
        if not diagnosis:
            bench.say(f"{title}. Relative error against the unchanged model: {moves or 'no output compares'}.")
            return
        if diagnosis.verdict is Verdict.PASS:
            verdict = "the model matches the reference"
        else:
            verdict = f"{plural(len(diagnosis.culprits), 'culprit')} now" if diagnosis.culprits else "it still differs"
        outputs = f" Output error: {moves}." if moves else ""
        bench.say(f"{title}: {verdict}.{outputs}", Tone.of(diagnosis.verdict))

    bench.submit("Running", work, report)
