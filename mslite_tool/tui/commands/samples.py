"""Going through the data set."""

from __future__ import annotations

from mslite_tool.tui.commands.group import Group
from mslite_tool.tui.panes import SAMPLES
from mslite_tool.tui.workbench import Workbench

group = Group("Samples")


@group.command("right_curly_bracket", "Next sample", "Load the next sample, worst first")
def next_sample(bench: Workbench) -> None:
    _load_neighbour(bench, 1)


@group.command("left_curly_bracket", "Previous", "Load the previous sample")
def previous_sample(bench: Workbench) -> None:
    _load_neighbour(bench, -1)


@group.command("C", "Compare", "Compare all samples, and load the worst")
def compare_all(bench: Workbench) -> None:
    bench.compare_all()


def _load_neighbour(bench: Workbench, stride: int) -> None:
    if len(rows := bench.state.sample_rows) < 2:
        bench.show(SAMPLES)
    else:
        bench.load_sample(rows[(bench.view.sample_rank(bench.state) + stride) % len(rows)].index)
