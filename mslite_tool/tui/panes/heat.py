"""One plane of a tensor as a heat map."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from textual.strip import Strip

from mslite_tool.reports.viewing.heat import HeatMap, heat_map
from mslite_tool.reports.viewing.numbers import BLOCK, Difference, Numbers, is_numeric
from mslite_tool.reports.viewing.plane import Plane
from mslite_tool.reports.viewing.ramps import VALUE_RAMP
from mslite_tool.tui.drawing.heat import Scale
from mslite_tool.tui.drawing.lines import beside, line, link, spread
from mslite_tool.tui.panes.scene import Drawn, Hotspot, Scene
from mslite_tool.tui.subject import Absent

_THUMBNAIL = 16  # pixels each way


def draw(scene: Scene) -> Iterator[Drawn]:
    yield scene.tensor_title()
    yield line((scene.plane_title(), scene.palette.accent))
    yield from picture(scene, scene.height - 2)


def picture(scene: Scene, height: int) -> Iterator[Drawn]:
    """The map and its legend, in at most `height` lines."""
    subject, muted = scene.subject, scene.palette.muted
    if not is_numeric(subject.array):
        raise Absent("It holds no real numbers. The grid shows its elements.")
    source, plane = subject.numbers(scene.view.real), subject.plane(scene.view)
    found = heat_map(source, plane, 2 * max(1, height - 1), scene.width, scene.cancel)
    scale = Scale(VALUE_RAMP, found.low, found.high)
    painted, taken = scale.paint(found.pixels), found.pixels.shape[1]
    room = scene.width - taken - 3
    yield Hotspot(0, found)
    yield from beside((painted, taken), (_contact_sheet(scene, room, height - 1), room), gap=3) if room > 0 else painted
    yield spread(scale.legend(scene.width // 2, muted), line((_caption(found), muted)), scene.width)


def three_maps(
    scene: Scene, ours: Numbers, theirs: Numbers, plane: Plane, titles: Sequence[tuple[str, str]], height: int
) -> Iterator[Drawn]:
    """Both sides on one scale, and their difference. Each has a title and a note."""
    palette, width = scene.palette, max(4, (scene.width - 4) // 3)
    maps = [heat_map(each, plane, 2 * height, width, scene.cancel) for each in (ours, theirs, Difference(ours, theirs))]
    shared = Scale(VALUE_RAMP, min(maps[0].low, maps[1].low), max(maps[0].high, maps[1].high))
    peak = max(-maps[2].low, maps[2].high)
    scales = shared, shared, Scale(palette.signed_ramp, -peak, peak)
    yield from beside(
        *(([line((title, palette.heading), (f"  {note}", palette.muted))], width) for title, note in titles)
    )
    yield from (Hotspot(index * (width + 2), each) for index, each in enumerate(maps))
    pictures = (
        [*scale.paint(each.pixels), scale.legend(max(each.pixels.shape[1], min(width, 24)), palette.muted)]
        for scale, each in zip(scales, maps, strict=True)
    )
    yield from beside(*((picture, width) for picture in pictures))


def _contact_sheet(scene: Scene, width: int, height: int) -> list[Strip]:
    """The channels round the one in view, each on its own scale, where they fit and are quick to draw."""
    source, plane = scene.subject.numbers(scene.view.real), scene.subject.plane(scene.view)
    across, down = (width + 1) // (_THUMBNAIL + 1), height // (_THUMBNAIL // 2 + 1)
    if min(plane.pages, across * down, *plane.size) < 2 or math.prod(plane.size) > BLOCK:
        return []
    first = plane.page - plane.page % (across * down)
    tiles = []
    for page in range(first, min(first + across * down, plane.pages)):
        small = heat_map(source, plane.turned(page - plane.page), _THUMBNAIL, _THUMBNAIL, scene.cancel)
        style = scene.palette.heading if page == plane.page else scene.palette.muted
        label = link(f"{'▸' if page == plane.page else ''}{page}".ljust(_THUMBNAIL), style, page=page)
        tiles.append(([line(label), *Scale(VALUE_RAMP, small.low, small.high).paint(small.pixels)], _THUMBNAIL))
    return [row for start in range(0, len(tiles), across) for row in beside(*tiles[start : start + across], gap=1)]


def _caption(found: HeatMap) -> str:
    rows, columns = found.plane.size
    return f"{rows}×{columns}" + (", each pixel the peak of several" if found.pixels.size < rows * columns else "")
