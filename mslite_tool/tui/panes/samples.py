"""The data set, worst first, with the pictures of the samples round the cursor."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from textual.strip import Strip

from mslite_tool.errors import Cancelled, Error
from mslite_tool.reports.samples import SampleRow, thumbnail
from mslite_tool.text import plural
from mslite_tool.tui.drawing import charts
from mslite_tool.tui.drawing.heat import photo
from mslite_tool.tui.drawing.lines import BLANK, PLAIN, Part, beside, cell, fitted, line, number, spread, table
from mslite_tool.tui.drawing.palette import BOLD
from mslite_tool.tui.judging import PROBE
from mslite_tool.tui.panes import texts
from mslite_tool.tui.panes.scene import Scene
from mslite_tool.tui.subject import Absent

_HEADER = 2  # lines
_TILE = 16  # pixels each way
_BAR = 8  # cells across
_LONGEST_CLASS = 16


def draw(scene: Scene) -> Iterator[Strip]:
    state, rows = scene.state, scene.state.sample_rows
    if not rows:
        raise Absent("The samples have not been compared. C compares them all.")
    if state.writing:
        yield from texts.draw(scene, state.writing)
        return
    yield _summary(scene, rows)
    cursor, height = scene.view.sample_rank(state), max(1, scene.height - _HEADER)
    start = max(0, min(cursor - height // 2, len(rows) - height))
    size = min(2 * height, scene.width // (3 if scene.roomy else 4))
    picture = _picture(scene, rows[cursor], size)
    width = scene.width - (size + 2 if picture else 0)
    listed = _table(scene, rows[start : start + height], rows[cursor], width)
    sheet = _sheet(scene, rows, cursor, size, height - len(picture))
    yield from beside((listed, width), ([BLANK, *picture, *sheet], size)) if picture else listed


def _summary(scene: Scene, rows: Sequence[SampleRow]) -> Strip:
    has_probe, rows = rows[0].index == PROBE, [each for each in rows if each.index != PROBE]
    flipped, muted = sum(each.is_flipped for each in rows), scene.palette.muted
    order = ", worst first" if rows[0].error is not None and len(rows) > 1 else ""
    parts: list[Part] = [(plural(len(rows), "sample"), BOLD), (order, muted)]
    if flipped:
        parts += [(" · ", muted), (f"{flipped:,} flipped", scene.palette.bad)]
    if has_probe:
        parts += [(" · ", muted), ("a probe that failed", scene.palette.bad)]
    advice = "enter loads one" if len(rows) > 1 or has_probe else "--input takes a folder of them"
    return spread(line(*parts), line((advice, muted)), scene.width)


def _table(scene: Scene, rows: Sequence[SampleRow], cursor: SampleRow, width: int) -> list[Strip]:
    palette, first = scene.palette, scene.state.sample_rows[-1]
    answers = [key for key in ("ours", "reference", "label") if getattr(first, key)]
    sizes = {key: min(max(len(key), *(cell_len(getattr(x, key)) for x in rows)), _LONGEST_CLASS) for key in answers}
    figures = ["error", ""] if first.error is not None else []
    room = max(8, width - 3 - sum(size + 2 for size in sizes.values()) - (_BAR + 11 if figures else 0))
    names = min(room, max(6, *(cell_len(each.name) for each in rows)))
    worst = max((each.error or 0 for each in scene.state.sample_rows), default=0)
    cells: list[list[Part]] = [[(title, palette.muted) for title in ("   sample", *answers, *figures)]]
    for row in rows:
        loaded = "▶" if row.index == scene.state.sample_index else " "
        name = line((loaded, palette.notable), ("✗ " if row.is_flipped else "  ", palette.bad), cell(row.name, names))
        styles = {"ours": palette.bad if row.is_flipped else PLAIN, "label": palette.muted}
        cells.append([name, *((cell(getattr(row, key), sizes[key]), styles.get(key, PLAIN)) for key in answers)])
        if row.error is None:
            cells[-1] += [""] * len(figures)
        else:
            cells[-1] += [number(row.error, 2).rjust(7), (charts.bar(row.error / (worst or 1), _BAR), palette.accent)]
    header, *lines = table(cells, "<" * (1 + len(answers)) + "><"[: len(figures)])
    return [
        header,
        *(
            fitted(each, width)
            .apply_style(palette.cursor if row is cursor else PLAIN)
            .apply_meta({"sample": row.index})
            for row, each in zip(rows, lines, strict=True)
        ),
    ]


def _picture(scene: Scene, row: SampleRow, size: int) -> list[Strip]:
    if scene.cancel.is_set():
        raise Cancelled
    try:
        pixels = thumbnail(scene.state.graph, scene.state.sample_at(row.index), max(size, 1))
    except Error:  # loading it tells why
        return []
    return [] if pixels is None else photo(pixels)


def _sheet(scene: Scene, rows: Sequence[SampleRow], cursor: int, width: int, height: int) -> list[Strip]:
    """The pictures of the next few, as far as they fit."""
    across, down = (width + 2) // (_TILE + 2), height // (_TILE // 2 + 2)
    tiles = []
    for row in rows[cursor + 1 : cursor + 1 + across * down]:
        tile = [BLANK, line((cell(row.name, _TILE), scene.palette.muted)), *_picture(scene, row, _TILE)]
        tiles.append(([each.apply_meta({"sample": row.index}) for each in tile], _TILE))
    return [each for start in range(0, len(tiles), across or 1) for each in beside(*tiles[start : start + across])]
