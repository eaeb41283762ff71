"""Changing the model, to see whether its outputs heal."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mslite_tool.diagnosis import Diagnosis, Verdict
from mslite_tool.errors import InputError
from mslite_tool.text import plural
from mslite_tool.tui.commands import mending
from mslite_tool.tui.commands.group import Group
from mslite_tool.tui.drawing.lines import number
from mslite_tool.tui.frame import Tone
from mslite_tool.tui.jobs import Job
from mslite_tool.tui.widgets.prompt import Question, as_path
from mslite_tool.tui.workbench import Workbench

group = Group("What if")

_MOST_OUTPUTS = 3


@dataclass(frozen=True)
class _Errors:
    errors: dict[str, float]  # of each output, on the loaded sample
    headline: Diagnosis | None


@group.command("a", "Apply hint", "Apply a hint's edit, and compare again")
def apply_hint(bench: Workbench) -> None:
    def change(job: Job, name: str) -> str:
        bench.workspace.apply_hint(job, [name, *bench.view.layer.outputs])
        return "With the runtime's fault imitated" if bench.state.runs_our_file else "With the hint's edit"

    _try(bench, change)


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
    def change(*_: object) -> str:
        bench.workspace.set_half_precision(half := not bench.workspace.debugger.what_if.half_precision)
        return "In fp16" if half else "In fp32"

    _try(bench, change)


@group.command("u", "Undo", "Undo the last change")
def undo(bench: Workbench) -> None:
    def change(*_: object) -> str:
        bench.workspace.undo()
        return "Undone"

    if bench.workspace.is_remedy_last:
        bench.submit("Undoing", lambda _: bench.workspace.undo(), lambda _: mending.tell(bench))
    else:
        _try(bench, change)


def _try(bench: Workbench, change: Callable[[Job, str], str]) -> None:
    """Make the change, rerun what follows, and say how the outputs' errors moved.

    `change` gets the tensor in view, and returns what to call the result.
    """
    workspace = bench.workspace

    def errors(job: Job) -> _Errors:
        return _Errors(workspace.output_errors(job), workspace.diagnose(job) if workspace.reference else None)

    def work(job: Job) -> tuple[str, _Errors, _Errors]:
        tensor, before = bench.subject.name, errors(job)
        title = change(job, tensor)
        workspace.run(job)
        return title, before, errors(job)

    bench.submit("Running", work, lambda outcome: bench.say(*_told(len(bench.state.samples), *outcome)))


def _told(samples: int, title: str, before: _Errors, after: _Errors) -> tuple[str, Tone]:
    names = sorted(before.errors.keys() & after.errors.keys(), key=lambda name: (-after.errors[name], name))
    moves = {
        f"{name} " * (len(after.errors) > 1): (before.errors[name], after.errors[name])
        for name in names[:_MOST_OUTPUTS]
    }
    old, new, scope = before.headline, after.headline, ""
    if old and new and len(old.sample_names) == len(new.sample_names) > 1:
        moves, scope = {"": (old.results.error, new.results.error)}, f" over {len(new.sample_names):,} samples"
    moved = ", ".join(f"{name}{number(a, 2)} → {number(b, 2)}" for name, (a, b) in moves.items())
    if not (old and new):
        return f"{title}. Relative error against the unchanged model: {moved or 'no output compares'}.", Tone.PLAIN
    left = len(new.culprits)
    if new.verdict is Verdict.PASS:
        verdict = "the model matches the reference" + " on this sample" * (len(new.sample_names) < samples)
    else:
        verdict = f"{plural(left, 'culprit')} {'remains' if left == 1 else 'remain'}" if left else "it still differs"
    text = f"{title}: {verdict}." + f" Output error{scope}: {moved}." * bool(moved)
    if 0 < left < len(old.culprits) and any(b > a for a, b in moves.values()):
        text += " Faults can partly cancel, so it may rise until the last is gone; A replaces them all."
    return text, Tone.of(new.verdict)
