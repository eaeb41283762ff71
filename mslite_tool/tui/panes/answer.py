"""The loaded sample and the model's answer to it. It is no tab, but fills the room under a short list."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from textual.strip import Strip

from mslite_tool.reports.samples import thumbnail
from mslite_tool.text import format_shape
from mslite_tool.tui.drawing import charts
from mslite_tool.tui.drawing.heat import photo
from mslite_tool.tui.drawing.lines import PLAIN, Part, beside, line, number, shortened, table
from mslite_tool.tui.panes.scene import Scene
from mslite_tool.tui.subject import Absent, Subject

_PICTURE = 32  # pixels each way, at most
_MOST_SCORES = 10


def draw(scene: Scene) -> Iterator[Strip]:
    state, height = scene.state, scene.height - 1
    name = "random" if state.sample.random else shortened(state.sample.name, scene.width // 2)
    yield scene.rule("Input and output", name)
    size = min(2 * height, _PICTURE, scene.width // 3)
    pixels = thumbnail(state.graph, state.sample, max(size, 1))
    width = scene.width - (0 if pixels is None else size + 2)
    answer = [row for name in state.graph.outputs for row in _output(scene, name, width, height)][:height]
    yield from answer if pixels is None else beside((photo(pixels), size), (answer, width))


def _output(scene: Scene, name: str, width: int, height: int) -> Iterator[Strip]:
    """A vector shows its highest values, on either side."""
    subject, palette, (dtype, shape) = Subject(scene.state, name), scene.palette, scene.state.type_of(name)
    yield line(shortened(name, width // 2), (f"  {dtype} {format_shape(shape)}", palette.muted))
    try:
        if subject.array.dtype.kind not in "fiu" or max(subject.array.shape, default=1) != subject.array.size:
            return
    except Absent:
        return
    try:
        sides = {
            title: each[()].ravel() for title, each in zip(("ours", "reference"), subject.pair(False), strict=True)
        }
    except Absent:
        sides = {"ours": subject.numbers()[()].ravel()}
    scores = np.nan_to_num(np.array([*sides.values()], float), nan=-math.inf)
    highest = np.argsort(-scores.max(0), kind="stable")[: min(height - 2, _MOST_SCORES)].tolist()
    low, high = min(scores[:, highest].min(), 0), scores.max()
    rows: list[list[Part]] = [[(title, palette.muted) for title in ("index", *(x for key in sides for x in (key, "")))]]
    for index in sorted(highest):
        rows.append([(str(index), palette.muted)])
        for values, own in zip(sides.values(), scores, strict=True):
            share, is_top = (own[index] - low) / (high - low or 1), index == own.argmax()
            bar = charts.bar(round(share, 2), max(1, (width - 32) // 2)), palette.accent if is_top else palette.lane
            rows[-1] += [(number(values[index], 3), PLAIN if is_top else palette.muted), bar]
    yield from table(rows, ">" + "><" * len(sides), gap=1)
