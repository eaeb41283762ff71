"""The tabs. Each is a function from a `Scene` to lines, called on a thread."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from mslite_tool.tui.panes import (
    answer,
    both,
    changes,
    checked,
    depth,
    diff,
    grid,
    heat,
    layer,
    memory,
    quantisation,
    samples,
    tensor,
    timing,
)
from mslite_tool.tui.panes.scene import Drawn, Scene


@dataclass(frozen=True)
class Pane:
    key: str
    title: str
    draw: Callable[[Scene], Iterable[Drawn]]
    commands: tuple[str, ...]  # those that the footer offers with it
    has_cursor: bool = False  # it takes the arrow keys

    @property
    def command(self) -> str:
        return f"show_{self.title.lower()}"


_MENDING = ("calibrate", "widen", "keep_in_float", "repair", "write", "undo")

DEPTH = Pane(
    "6", "Depth", depth.draw, ("apply_hint", "repair", "write", "use_reference_everywhere", "undo", "show_checked")
)
CHECKED = Pane("V", "Checked", checked.draw, ("write", "open_reference"))
SAMPLES = Pane("8", "Samples", samples.draw, ("next_sample", "previous_sample"), True)
DIFF = Pane(
    "5",
    "Diff",
    diff.draw,
    ("apply_hint", "write", "use_reference", "undo", "worst_element", "next_page", "toggle_local"),
)
LAYER = Pane("1", "Layer", layer.draw, ("producer", "consumer", "search", "filter_layers", "sort"))
BOTH = Pane("0", "Both", both.draw, ("apply_hint", "write", "undo"))
TENSOR = Pane("2", "Tensor", tensor.draw, ("next_tensor", "toggle_raw", "save"))
GRID = Pane(
    "3", "Grid", grid.draw, ("choose_slice", "go_to_index", "next_page", "worst_element", "toggle_side_by_side"), True
)
MAP = Pane("4", "Map", heat.draw, ("next_page", "choose_slice", "next_tensor"))
QUANTISATION = Pane("9", "Quant", quantisation.draw, (*_MENDING, "next_tensor"))
CHANGES = Pane("M", "Changes", changes.draw, ("write", "undo", "apply_hint", *_MENDING))
TIMING = Pane("7", "Timing", timing.draw, ("benchmark", "sort", "open_profile", "switch_timing"))
MEMORY = Pane("m", "Memory", memory.draw, ())
ANSWER = Pane("", "Answer", answer.draw, ())

# In the order of the job: what is wrong, where and why, the numbers there, the cure, and then the time.
SECTIONS = {
    "Result": (DEPTH, CHECKED, SAMPLES),
    "Cause": (DIFF, LAYER, BOTH),
    "Values": (TENSOR, GRID, MAP),
    "Mend": (QUANTISATION, CHANGES),
    "Speed": (TIMING, MEMORY),
}
PANES = tuple(pane for panes in SECTIONS.values() for pane in panes)
