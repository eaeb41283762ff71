"""A quantised tensor's values against the range of its scale, and the layers whose quantisers do most harm."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from textual.strip import Strip

from mslite_tool.diagnosis import Diagnosis
from mslite_tool.quantisation.levels import quantised_form
from mslite_tool.reports.ranges import RangeUse, range_use
from mslite_tool.tui.drawing import charts
from mslite_tool.tui.drawing.lines import PLAIN, Part, line, number, spread, table, wrapped
from mslite_tool.tui.drawing.palette import BOLD
from mslite_tool.tui.panes.scene import Scene
from mslite_tool.tui.subject import Subject

_STARVED = 1 / 16  # of the levels: half of the bits of a byte are lost
_CLOSE_UP = 0.25  # of the width: values that fill less get a histogram of their own
_MOST_RANKED = 8


def draw(scene: Scene) -> Iterator[Strip]:
    state, name = scene.state, scene.subject.name
    yield scene.tensor_title()
    quantised = Subject(state, quantised_form(state.graph, name) if name else name)
    if quantised.tensor.quant and quantised.array.dtype.kind in "iu":
        use = scene.subject.once(
            "range", lambda: range_use(state.graph, quantised.tensor, quantised.array, state.diagnosis)
        )
        yield from _range(scene, use)
        yield from _channels(scene, use)
    else:
        yield from scene.gap
        is_raw = quantised.tensor.data is not None and "int" in quantised.tensor.data.dtype.name
        why = "These integers have no scale of their own." if is_raw else "This tensor is not quantised."
        yield from wrapped(f"{why} o goes through the layer's others.", scene.width, scene.palette.muted)
    if hints := list(scene.hints([name, quantised.name])):
        yield from (*scene.gap, *hints)
    if state.headline and state.headline.quantisation:
        yield from _ranking(scene, state.headline)


def _range(scene: Scene, use: RangeUse) -> Iterator[Strip]:
    palette, levels = scene.palette, use.levels
    is_starved = use.used < _STARVED * min(use.count, use.values.size) and not use.is_wide
    whose = "float values" if use.is_unrounded else "our own values"
    yield from scene.heading("Range", f"{whose}, {number(use.low, 3)} to {number(use.high, 3)}")
    clipped = "" if use.clipped is None else "none clipped" if not use.clipped else f"{_share(use.clipped)} clipped"
    figures: list[Part] = [
        (
            f"{use.used:,} of {use.count:,} levels used ({math.log2(use.used):.1f} bits)",
            palette.bad if is_starved else BOLD,
        ),
        (f"   {clipped}" if clipped else "", palette.bad if (use.clipped or 0) >= 0.01 else PLAIN),
        (
            f"   step {number(levels.step, 3)}"
            + " at most" * (len(use.tensor.quant.scales) > 1 if use.tensor.quant else 0),
            palette.muted,
        ),
    ]
    yield line(*figures)
    low, high = use.extent
    height = 6 if scene.roomy else max(2, min(4, scene.height - 8))
    yield from _histogram(scene, use, low, high, height)
    if scene.roomy and 0 < use.high - use.low < _CLOSE_UP * (high - low):
        yield from scene.heading(
            "Close up", "each ┿ is a level" if (use.high - use.low) / levels.step < scene.width / 2 else ""
        )
        margin = levels.step / 2
        yield from _histogram(scene, use, max(use.low - margin, low), min(use.high + margin, high), height - 2)


def _share(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 else "<0.1%"


def _histogram(scene: Scene, use: RangeUse, low: float, high: float, height: int) -> Iterator[Strip]:
    """Over a ruler that shows the range. The counts go by their square root, so that zeros leave the rest visible."""
    palette, levels, width = scene.palette, use.levels, max(scene.width - 1, 4)
    counts, edges = use.histogram(low, high, width), np.linspace(low, high, width + 1)
    inside = use.covers(edges)
    styles = [palette.accent if each else palette.bad for each in inside]
    for row in charts.columns(np.sqrt(counts / max(counts.max(), 1)).tolist(), height):
        yield line(*zip(row, styles, strict=True))

    def place(value: float) -> int:
        return min(int((value - low) / (high - low or 1) * width), width - 1)

    ruler = ["━" if each else " " for each in inside]
    if levels.step and (high - low) / levels.step < width / 2:
        steps = range(
            math.ceil(max(low, levels.low) / levels.step), math.floor(min(high, levels.high) / levels.step) + 1
        )
        for step in steps:
            ruler[place(step * levels.step)] = "┿"
    for end, glyph in ((levels.low, "┣"), (levels.high, "┫")):
        if low <= end <= high:
            ruler[place(end)] = glyph
    yield line(("".join(ruler), palette.notable))
    ends = number(low, 3), number(high, 3)
    covered = f"the scale covers {number(levels.low, 3)} to {number(levels.high, 3)}"
    middle = covered.center(width - len(ends[0]) - len(ends[1]) - 1)
    yield spread(line((ends[0], palette.muted), (middle, palette.notable)), line((ends[1], palette.muted)), width)


def _channels(scene: Scene, use: RangeUse) -> Iterator[Strip]:
    """A column that stands for several shows the narrowest."""
    if len(shares := use.channels) < 2:
        return
    palette, spans = scene.palette, charts.spans(len(shares), min(scene.width, 4 * len(shares)) or 1)
    least, most = (round(each * use.count) for each in (shares.min(), shares.max()))
    yield from scene.heading("Channels", f"{len(shares):,}, spanning from {least:,} to {most:,} levels")
    lows = [float(shares[span].min()) for span in spans]
    styles = [palette.bad if each < _STARVED else palette.accent for each in lows]
    heights = [0 if is_gap else each for each, is_gap in zip(lows, charts.gaps(spans), strict=True)]
    rows = charts.columns(heights, 4 if scene.roomy else 2)
    yield from (line(*zip(row, styles, strict=True)) for row in rows if row.strip())


def _ranking(scene: Scene, diagnosis: Diagnosis) -> Iterator[Strip]:
    muted, has_effects = scene.palette.muted, any(each.effect for each in diagnosis.quantisation)
    yield from scene.heading("Layers", "most harmful first" if has_effects else "noisiest first")
    titles = ("layer", "of the error" * has_effects, "SQNR dB", "of the noise", "clipped")
    rows: list[list[Part]] = [[(title, muted) for title in titles]]
    for each in sorted(diagnosis.quantisation, key=lambda each: -(each.effect or 0))[:_MOST_RANKED]:
        effect = f"{each.effect:.0%}" if each.effect is not None and has_effects else ""
        figures = f"{each.sqnr_db:.1f}", f"{each.share:.0%}", f"{each.clipped:.1%}"
        rows.append(
            [
                scene.layer_link(each.layer, scene.width // 3),
                (effect, scene.palette.notable if each.keep_float else PLAIN),
                *figures,
            ]
        )
    yield from table(rows, "<>>>>")
