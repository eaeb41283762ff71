"""Benchmarks and device profiles."""

from __future__ import annotations

from mslite_tool.errors import InputError
from mslite_tool.profiling.report import Timing
from mslite_tool.profiling.units import format_ms
from mslite_tool.tui.commands.group import Group
from mslite_tool.tui.panes import TIMING
from mslite_tool.tui.widgets.prompt import Question, as_path
from mslite_tool.tui.workbench import Workbench

group = Group("Timing")


@group.command("t", "Benchmark", "Benchmark the model")
def benchmark(bench: Workbench) -> None:
    bench.submit("Benchmarking", bench.workspace.benchmark, lambda timing: _show(bench, timing))


@group.command("P", "Profile", "Open a device's profile")
def open_profile(bench: Workbench) -> None:
    def answered(text: str) -> None:
        path = as_path(text)
        bench.submit("Reading", lambda _: bench.workspace.read_profile(path), lambda timing: _show(bench, timing))

    bench.ask(Question("Profile", answered, example="a MindSpore Lite, ONNX Runtime or TFLite profile", for_path=True))


@group.command("T", "Switch", "Switch between benchmark and profile")
def switch_timing(bench: Workbench) -> None:
    def switch(_: object) -> Timing:
        if len(bench.workspace.timings) < 2:
            raise InputError("switching needs both a benchmark (t) and a device's profile (P)")
        bench.workspace.timings.reverse()
        return bench.workspace.timings[0]

    bench.submit("Switching", switch, lambda timing: _show(bench, timing))


def _show(bench: Workbench, timing: Timing) -> None:
    bench.show(TIMING)
    bench.say(f"{format_ms(timing.latency.typical)} a run: {timing.title}.")
