"""A tensor's dump, statistics and histogram."""

from __future__ import annotations

from collections.abc import Iterator

from textual.strip import Strip

from mslite_tool.reports.viewing.numbers import is_numeric
from mslite_tool.reports.viewing.statistics import Statistics
from mslite_tool.tensorio.tensor_string import tensor_to_string
from mslite_tool.tui.drawing import charts
from mslite_tool.tui.drawing.lines import BLANK, PLAIN, Part, beside, line, number, spread, table, wrapped
from mslite_tool.tui.panes import heat, layer
from mslite_tool.tui.panes.scene import Drawn, Scene
from mslite_tool.tui.subject import Absent

_FIGURES = 25  # cells across
_FIGURE_COUNT = 8
_SMALLEST_MAP = 8  # lines
_LONGEST_DUMP = 12  # lines; a tensor list's has two for each item


def draw(scene: Scene) -> Iterator[Drawn]:
    subject = scene.subject
    yield scene.tensor_title()
    try:
        text = tensor_to_string(subject.name, subject.value, subject.tensor.quant)
    except Absent as why:  # the layer itself is the next best thing to show
        yield from (*wrapped(str(why), scene.width, scene.palette.notable), BLANK, *layer.draw(scene))
        return
    dump = [*scene.gap, *wrapped(text, scene.width)[:_LONGEST_DUMP]]
    yield from dump
    if not is_numeric(subject.array):
        return
    summary = list(_summary(scene, scene.height - 2 - len(dump)))
    yield from summary
    if (room := scene.height - 1 - len(dump) - len(summary) - 2) >= _SMALLEST_MAP:
        yield from scene.heading("Map", scene.plane_title())
        yield from heat.picture(scene, room)


def _summary(scene: Scene, room: int) -> Iterator[Strip]:
    """The figures beside the histogram: in one column if `room` lines allow it, else in two."""
    folded = room < _FIGURE_COUNT
    taken = 2 * _FIGURES if folded else _FIGURES + 6
    width = max(8, scene.width - taken - 2)
    found = scene.subject.statistics(scene.view.real, min(width, 256), scene.cancel)
    rows, half = _figures(scene, found), _FIGURE_COUNT // 2
    parts = (rows[:half], rows[half:]) if folded else (rows,)
    figures = beside(*((table(part, "<<"), taken // len(parts)) for part in parts), gap=0)
    yield from scene.heading("Statistics", f"{found.count:,} values")
    height = min(max(room, 4), _FIGURE_COUNT)
    yield from beside((figures, taken), (_histogram(scene, found, width, height), width))


def _figures(scene: Scene, found: Statistics) -> list[tuple[Part, Part]]:
    palette = scene.palette

    def counted(count: int, alarming: bool) -> Part:
        share = f"{count / found.count:.1%}" if count * 1000 >= found.count else "<0.1%"
        text = f"{count:,} ({share})" if count else "0"
        return text, palette.bad if count and alarming else PLAIN

    rows: dict[str, Part] = {
        "min": number(found.minimum, 6),
        "max": number(found.maximum, 6),
        "mean": number(found.mean, 6),
        "deviation": number(found.deviation, 6),
        "zeros": counted(found.zeros, False),
        "clipped": counted(found.clipped, False),
        "NaN": counted(found.nans, True),
        "Inf": counted(found.infinities, True),
    }
    return [((label, palette.muted), value) for label, value in rows.items()]


def _histogram(scene: Scene, found: Statistics, width: int, height: int) -> list[Strip]:
    counts, muted = found.histogram, scene.palette.muted
    if not counts:
        return [line(("no finite values", muted))]
    # By the square root, so that a ReLU's zeros leave the rest visible.
    tallest = max(counts)
    shares = [(counts[span[0]] / tallest) ** 0.5 for span in charts.spans(len(counts), width)]
    bars = [line((row, scene.palette.accent)) for row in charts.columns(shares, height - 1)]
    low, high = number(found.minimum), number(found.maximum)
    middle = "√count".center(len(shares) - len(low) - len(high) - 1)
    return [*bars, spread(line((low + middle, muted)), line((high, muted)), len(shares))]
