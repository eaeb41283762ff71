"""One plane of a tensor as numbers, beside the reference's and the error. Only what is visible is read."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from rich.style import Style
from textual.strip import Strip

from mslite_tool.graph import Array, Shape
from mslite_tool.reports.viewing.numbers import Difference, Source, is_numeric
from mslite_tool.tensorio.tensor_string import format_value
from mslite_tool.tui.drawing.lines import PLAIN, Part, cell, line, link, number, shortened
from mslite_tool.tui.panes.scene import Scene
from mslite_tool.tui.subject import Absent

HEADER_LINES = 4  # at most
_RULE = " │"
_DIGITS = 4  # with sign, point, exponent and a space, seven more cells


def draw(scene: Scene) -> Iterator[Strip]:
    yield scene.tensor_title()
    plane, cursor, sources = scene.subject.plane(scene.view), scene.subject.cell(scene.view), _sources(scene)
    at_cursor = {title: plane.window(each, _one(cursor[0]), _one(cursor[1])) for title, each in sources.items()}
    yield _position(scene, plane.element(*cursor), at_cursor)

    margin, muted = len(str(max(plane.shape, default=0))), scene.palette.muted
    width = max(margin + 1, *map(_cell_width, at_cursor.values()))
    across = max(1, ((scene.width - margin) // len(sources) - len(_RULE)) // width)
    down = max(1, scene.height - HEADER_LINES + (len(sources) == 1))
    rows, columns = _around(cursor[0], down, plane.size[0]), _around(cursor[1], across, plane.size[1])
    rule, indices = (_RULE, scene.palette.faint), plane.ranges[1][columns]
    if len(sources) > 1:
        titles = (
            line(rule, (cell(title.rjust(width * len(indices)), width * len(indices)), scene.palette.heading))
            for title in sources
        )
        yield line(" " * margin, *titles)
    labels = "".join(str(index if plane.size[1] > 1 else "").rjust(width) for index in indices)
    yield line(" " * margin, *[line(rule, (labels, muted))] * len(sources))
    windows = [plane.window(source, rows, columns) for source in sources.values()]
    for y, row in enumerate(range(rows.start, rows.stop)):
        parts: list[Part] = [(str(plane.ranges[0][row]).rjust(margin), muted)]
        for window in windows:
            parts.append(rule)
            for column, value in enumerate(window[y], columns.start):
                parts.append(_cell(scene, value, plane.element(row, column), (row, column) == cursor, width))
        yield line(*parts)


def _position(scene: Scene, element: Shape, values: dict[str, Array]) -> Strip:
    """The element under the cursor, to all its digits where they fit."""
    spacious = scene.width > 100 or len(values) == 1
    shown = list(values.items())[: None if spacious else 2]
    exact = "  ".join(f"{title} {_written(value[0, 0], 9 if spacious else 7)}".strip() for title, value in shown)
    where = (scene.plane_title(paged=spacious), scene.palette.accent), (f"  at {list(element)}  ", scene.palette.muted)
    return line(*where, exact)


def _sources(scene: Scene) -> dict[str, Source]:
    subject, view = scene.subject, scene.view
    alone: dict[str, Source] = {"": subject.numbers(view.real)}
    if not (view.side_by_side and is_numeric(subject.array)):
        return alone
    try:
        ours, theirs = subject.pair(view.local, view.real)
    except Absent:
        return alone
    return {"rerun" if view.local else "ours": ours, "reference": theirs, "error": Difference(ours, theirs)}


def _cell(scene: Scene, value: Any, element: Shape, is_cursor: bool, width: int) -> Part:
    style: Style = PLAIN
    if isinstance(value, np.floating) and not math.isfinite(value):
        style = scene.palette.bad
    elif not value:
        style = scene.palette.muted
    if is_cursor:
        style += scene.palette.cursor + Style(underline=True)
    return link(shortened(_written(value, _DIGITS), width - 1).rjust(width), style, element=element)


def _written(value: Any, digits: int) -> str:
    return number(float(value), digits) if isinstance(value, np.floating) else format_value(value)


def _cell_width(sample: Array) -> int:
    return 5 if sample.dtype.itemsize == 1 else _DIGITS + 7 if is_numeric(sample) else 20


def _one(index: int) -> slice:
    return slice(index, index + 1)


def _around(index: int, length: int, extent: int) -> slice:
    """The cursor stays in the middle, except near an edge."""
    start = max(0, min(index - length // 2, extent - length))
    return slice(start, min(start + length, extent))
