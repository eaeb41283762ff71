"""The tabs. Each is a function from a `Scene` to lines, called on a thread."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from mslite_tool.tui.panes import (
    answer,
    both,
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


LAYER = Pane("1", "Layer", layer.draw, ("producer", "consumer", "search", "filter_layers", "sort"))
TENSOR = Pane("2", "Tensor", tensor.draw, ("next_tensor", "toggle_raw", "save"))
GRID = Pane(
    "3", "Grid", grid.draw, ("choose_slice", "go_to_index", "next_page", "worst_element", "toggle_side_by_side"), True
)
MAP = Pane("4", "Map", heat.draw, ("next_page", "choose_slice", "next_tensor"))
DIFF = Pane(
    "5", "Diff", diff.draw, ("apply_hint", "use_reference", "undo", "worst_element", "next_page", "toggle_local")
)
DEPTH = Pane("6", "Depth", depth.draw, ("apply_hint", "use_reference_everywhere", "undo", "toggle_half_precision"))
TIMING = Pane("7", "Timing", timing.draw, ("benchmark", "sort", "open_profile", "switch_timing"))
SAMPLES = Pane("8", "Samples", samples.draw, ("next_sample", "previous_sample"), True)
QUANTISATION = Pane("9", "Quant", quantisation.draw, ("keep_in_float", "repair", "undo", "next_tensor"))
BOTH = Pane("0", "Both", both.draw, ("apply_hint", "undo"))
MEMORY = Pane("m", "Memory", memory.draw, ())
ANSWER = Pane("", "Answer", answer.draw, ())
PANES = (LAYER, TENSOR, GRID, MAP, DIFF, DEPTH, TIMING, SAMPLES, QUANTISATION, BOTH, MEMORY)
