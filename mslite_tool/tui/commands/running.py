"""Stepping and breakpoints."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from mslite_tool.runtime.breakpoints import Breakpoints, Reason, Stop
from mslite_tool.tui.commands.group import Group
from mslite_tool.tui.dialogs import BreakDialog, Conditions
from mslite_tool.tui.frame import Tone
from mslite_tool.tui.jobs import Job
from mslite_tool.tui.workbench import Workbench

group = Group("Running")

_STOPS = {
    Reason.ARRIVED: ("Ran {}.", Tone.PLAIN),
    Reason.BREAKPOINT: ("Breakpoint: stopped after {}.", Tone.PLAIN),
    Reason.OP_TYPE: ("Break on op type: stopped after {}.", Tone.PLAIN),
    Reason.DIVERGENCE: ("Divergence: {} differs from the reference.", Tone.BAD),
    Reason.NON_FINITE: ("A NaN or Inf first appears in {}.", Tone.BAD),
    Reason.FINISHED: ("Finished with {}. r restarts.", Tone.PLAIN),
}


@group.command("n", "Step", "Run the next layer")
def step(bench: Workbench) -> None:
    _run(bench, lambda job, breaks: bench.workspace.debugger.step(False, breaks, job.cancel))


@group.command("i", "Step in", "Step into a loop or branch")
def step_in(bench: Workbench) -> None:
    _run(bench, lambda job, breaks: bench.workspace.debugger.step(True, breaks, job.cancel))


@group.command("c", "Continue", "Continue to a breakpoint or the end")
def resume(bench: Workbench) -> None:
    _run(bench, lambda job, breaks: bench.workspace.run(job, None, breaks))


@group.command("h", "To here", "Run to the selected layer")
def run_to_here(bench: Workbench) -> None:
    aim = bench.view.layer.name
    _run(bench, lambda job, breaks: bench.workspace.debugger.run_to(aim, breaks, job.cancel, job.advance), aim)


@group.command("r", "Restart", "Restart from the first layer")
def restart(bench: Workbench) -> None:
    def restarted(_: None) -> None:
        bench.select(bench.state.graph.layers[0])
        bench.say("Restarted.")

    bench.submit("Restarting", lambda _: bench.workspace.debugger.rewind(), restarted)


@group.command("b", "Breakpoint", "Toggle a breakpoint on this layer")
def toggle_breakpoint(bench: Workbench) -> None:
    layer = bench.layer_list.selected.layer
    layers = bench.breakpoints.layers ^ {layer.name}
    bench.breakpoints = replace(bench.breakpoints, layers=layers)
    bench.layer_list.set_breakpoints(layers)
    bench.say(f"Breakpoint {'set on' if layer.name in layers else 'removed from'} {layer.name}.")


@group.command("B", "Break on", "Break on NaN/Inf, divergence or an op type")
def break_on(bench: Workbench) -> None:
    def chosen(conditions: Conditions | None) -> None:
        if conditions:
            bench.breakpoints = replace(
                bench.breakpoints, non_finite=conditions.non_finite, op_types=conditions.op_types
            )
            bench.break_on_divergence = conditions.divergence
            bench.redraw_frame()

    current = Conditions(bench.breakpoints.non_finite, bench.break_on_divergence, bench.breakpoints.op_types)
    op_types = sorted(bench.state.op_types)
    bench.app.push_screen(BreakDialog(current, op_types, bench.state.reference is not None), chosen)


def _run(bench: Workbench, go: Callable[[Job, Breakpoints], Stop], aim: str | None = None) -> None:
    workspace, breakpoints, on_divergence = bench.workspace, bench.breakpoints, bench.break_on_divergence

    def work(job: Job) -> Stop:
        diverging = workspace.failing_layers(job) if on_divergence else frozenset()
        job.begin("Running")
        return go(job, replace(breakpoints, diverging=diverging))

    def stopped(stop: Stop) -> None:
        assert stop.layer  # a workspace's model has layers
        layer, (text, tone) = bench.state.layers[stop.layer], _STOPS[stop.reason]
        if aim not in (None, layer.name) and stop.reason in (Reason.ARRIVED, Reason.FINISHED):
            bench.say(f"{layer.name} ended without reaching {aim}.")
            return
        within = "".join(f", in pass {number} of {name}" for name, number in reversed([*bench.state.entered.items()]))
        bench.select(layer)
        bench.say(text.format(f"{layer.name} ({layer.type}){within}"), tone)

    bench.submit("Running", work, stopped)
