"""Finding what differs from the reference."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from mslite_tool.diagnosis import Culprit, HintKind
from mslite_tool.diagnosis.causes.hints import QUANTISATION_KINDS
from mslite_tool.diagnosis.metrics import Element
from mslite_tool.tui.commands.group import Group
from mslite_tool.tui.frame import Tone
from mslite_tool.tui.jobs import Job
from mslite_tool.tui.panes import DEPTH, DIFF, GRID, QUANTISATION
from mslite_tool.tui.widgets.prompt import Question, as_path
from mslite_tool.tui.workbench import Workbench

group = Group("Diff")

_OF_QUANTISERS = QUANTISATION_KINDS | {HintKind.COLLAPSED_RANGE}
_MENDING = "N calibrates it again."


@group.command("d", "Culprit", "Go to the likeliest culprit, then the next")
def next_culprit(bench: Workbench) -> None:
    _go_to_culprit(bench, 1)


@group.command("D", "Previous culprit", "Go to the previous culprit")
def previous_culprit(bench: Workbench) -> None:
    _go_to_culprit(bench, -1)


@group.command("w", "Worst", "Show the worst element, then the next")
def worst_element(bench: Workbench) -> None:
    def work(_: Job) -> tuple[str, tuple[Element, ...]]:
        return bench.subject.name, bench.subject.worst(bench.view.local)

    def found(result: tuple[str, tuple[Element, ...]]) -> None:
        name, worst = result
        if bench.subject.name != name:
            return
        if not worst:
            bench.say("No element differs.")
            return
        indices = [element.index for element in worst]
        cursor = bench.view.cursor if bench.details.pane is GRID else None
        rank = (indices.index(cursor) + 1) % len(indices) if cursor is not None and cursor in indices else 0
        bench.show_element(indices[rank])
        bench.say(f"Worst element {rank + 1} of {len(indices)}.")

    bench.submit("Comparing", work, found)


@group.command("l", "Local", "Show the local or the accumulated error")
def toggle_local(bench: Workbench) -> None:
    bench.look(local=not bench.view.local)
    local = "Local error: this layer alone, rerun on the reference's inputs."
    bench.say(local if bench.view.local else "Accumulated error: the plain run, with all that came before.")


@group.command("v", "Beside", "Show the reference in the grid, or hide it")
def toggle_side_by_side(bench: Workbench) -> None:
    bench.look(side_by_side=not bench.view.side_by_side)


@group.command("R", "Reference", "Open a reference")
def open_reference(bench: Workbench) -> None:
    example = "a file, a folder, a runtime, or COMMAND {model} {inputs} {outputs}"

    def answered(text: str) -> None:
        bench.post_message(bench.ReferenceChosen(text if "{model}" in text else str(as_path(text))))

    bench.ask(Question("Reference", answered, example=example, for_path=True))


def _go_to_culprit(bench: Workbench, stride: int) -> None:
    """Without a culprit it goes to the layers that move a generated token most, or that have the largest errors."""
    workspace = bench.workspace

    def work(job: Job) -> Callable[[], None]:
        culprits, harmful = workspace.diagnose(job).culprits, workspace.harmful_layers(job)
        largest = workspace.judgement(job).by_own_error
        rank = workspace.judge.visit(stride, count := len(harmful or culprits or largest))
        if harmful:
            layer, module = harmful[rank]
            text = (
                f"Its weights alone make a KL of {layer.effect:.2g} here, and all of {module.name} {module.effect:.2g}."
            )
            return partial(
                _show_lead, bench, layer.name, f"Layer {rank + 1} of {count}", f"{text} F keeps it in float."
            )
        if culprits:
            if culprit := culprits[rank].layer:
                workspace.run_through(job, culprit.name)
            return partial(_show_culprit, bench, culprits[rank], f"Culprit {rank + 1} of {count}")
        if largest and not workspace.state().elsewhere:
            text = f"Its own error is {workspace.judgement(job).errors[largest[rank]]:.2g}."
            return partial(_show_lead, bench, largest[rank], f"No culprit. Largest error {rank + 1} of {count:,}", text)
        return partial(_show_nothing, bench)

    bench.submit("Comparing", work, lambda show: show())


def _show_nothing(bench: Workbench) -> None:
    bench.show(DEPTH)
    bench.say(bench.state.elsewhere or "No layer differs from the reference.")


def _show_lead(bench: Workbench, name: str, title: str, text: str) -> None:
    bench.select(layer := bench.state.layers[name])
    bench.view = replace(bench.view, plane=None, cursor=None)
    bench.show(DIFF)
    bench.say(f"{title}: {layer.name} ({layer.type}). {text}")


def _show_culprit(bench: Workbench, culprit: Culprit, title: str) -> None:
    graph = bench.state.graph
    bench.select(culprit.layer or graph.consumers.get(culprit.tensor, graph.layers)[0], culprit.tensor)
    hints = bench.state.headline.hints_for(culprit) if bench.state.headline else []
    is_quantisation = any(each.kind in _OF_QUANTISERS for each in hints)
    bench.view = replace(bench.view, plane=None, cursor=None)
    bench.show(QUANTISATION if is_quantisation else DIFF)
    advice = _MENDING if is_quantisation else "e tries the reference's output."
    advice = "a applies the hint." if any(each.edit and each.edit.rule for each in hints) else advice
    if bench.state.runs_our_file:
        advice = "W writes a reproducer."
    if culprit.layer:
        among = (
            f", or another of the {len(culprit.span)} layers from {culprit.span[0].name}"
            if not culprit.is_located
            else ""
        )
        bench.say(f"{title}: {culprit.layer.name} ({culprit.layer.type}){among}. {advice}", Tone.BAD)
    else:
        bench.say(f"{title}: the input {culprit.tensor}." + f" {_MENDING}" * is_quantisation, Tone.BAD)
