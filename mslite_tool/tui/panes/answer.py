"""The loaded sample and the model's answer to it. It is no tab, but fills the room under a short list."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
from textual.strip import Strip

from mslite_tool.graph import Array
from mslite_tool.reports.samples import thumbnail
from mslite_tool.reports.viewing.numbers import is_numeric
from mslite_tool.text import format_shape
from mslite_tool.tui.drawing import charts
from mslite_tool.tui.drawing.heat import photo
from mslite_tool.tui.drawing.lines import PLAIN, Part, beside, line, number, shortened, table, wrapped
from mslite_tool.tui.panes import heat
from mslite_tool.tui.panes.scene import Scene
from mslite_tool.tui.subject import Absent, Selection, Subject

_PICTURE = 32  # pixels each way, at most
_MOST_SCORES, _MOST_INPUTS = 10, 4


def draw(scene: Scene) -> Iterator[Strip]:
    state, height = scene.state, scene.height - 1
    name = "random" if state.sample.random else shortened(state.sample.name, scene.width // 2)
    yield scene.rule("Input and output", name)
    size = min(2 * height, _PICTURE, scene.width // 3)
    pixels = thumbnail(state.graph, state.sample, max(size, 1))
    width = scene.width - (0 if pixels is None else size + 2)
    inputs = [] if pixels is not None else [_title(scene, name, "in ") for name in state.graph.inputs[:_MOST_INPUTS]]
    part, outputs = replace(scene, width=width, height=height - len(inputs)), state.graph.outputs[:height]
    part = replace(part, height=part.height // max(len(outputs), 1))
    answer = [*inputs, *(row for name in outputs for row in _output(part, name))][:height]
    yield from answer if pixels is None else beside((photo(pixels), size), (answer, width))


def _title(scene: Scene, name: str, role: str) -> Strip:
    muted, (dtype, shape) = scene.palette.muted, scene.state.type_of(name)
    return line((f"{role} ", muted), shortened(name, scene.width // 2), (f"  {dtype} {format_shape(shape)}", muted))


def _output(scene: Scene, name: str) -> Iterator[Strip]:
    yield _title(scene, name, "out")
    subject, height = Subject(scene.state, name), scene.height - 3
    try:
        if height < 2 or not is_numeric(array := subject.array):
            return
    except Absent as why:
        yield from wrapped(str(why), scene.width, scene.palette.muted)
        return
    sides = {"ours": subject.numbers()}
    with suppress(Absent):
        sides["reference"] = subject.pair(False)[1]
    view = Selection(scene.view.layer, name)
    if max(array.shape, default=1) == array.size:
        yield from _scores(scene, {title: each[()].ravel() for title, each in sides.items()})
    elif len(sides) == 1:
        drawn = heat.picture(replace(scene, subject=subject, view=view), min(height, _PICTURE // 2))
        yield from (each for each in drawn if isinstance(each, Strip))
    else:
        titles = [("Ours", ""), ("Reference", ""), ("Error", "")]
        drawn = heat.three_maps(scene, sides["ours"], sides["reference"], subject.plane(view), titles, height)
        yield from (each for each in drawn if isinstance(each, Strip))


def _scores(scene: Scene, sides: Mapping[str, Array]) -> Iterator[Strip]:
    """The highest on either side."""
    palette, width, height = scene.palette, scene.width, scene.height
    scores = np.nan_to_num(np.array([*sides.values()], float), nan=-math.inf)
    highest = np.argsort(-scores.max(0), kind="stable")[: min(height - 2, _MOST_SCORES)].tolist()
    shown = np.array([each[highest] for each in sides.values()], float)
    finite = shown[np.isfinite(shown)]
    low, high = finite.min(initial=0), finite.max(initial=finite.min(initial=0))
    rows: list[list[Part]] = [[(title, palette.muted) for title in ("index", *(x for key in sides for x in (key, "")))]]
    for index in sorted(highest):
        rows.append([(str(index), palette.muted)])
        for values, own in zip(sides.values(), scores, strict=True):
            share, is_top = (np.clip(own[index], low, high) - low) / (high - low or 1), index == own.argmax()
            bar = charts.bar(round(share, 2), max(1, (width - 32) // 2)), palette.accent if is_top else palette.lane
            rows[-1] += [(number(values[index], 3), PLAIN if is_top else palette.muted), bar]
    yield from table(rows, ">" + "><" * len(sides), gap=1)
