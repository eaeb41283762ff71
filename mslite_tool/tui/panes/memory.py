"""The bytes of activations that are live at each layer, and what makes up the peak."""

from __future__ import annotations

from collections.abc import Iterator

from textual.strip import Strip

from mslite_tool.graph import Layer
from mslite_tool.runtime.liveness import Liveness, Peak
from mslite_tool.text import format_bytes, format_shape
from mslite_tool.tui.drawing import charts
from mslite_tool.tui.drawing.lines import Part, line, link, shortened, table, wrapped
from mslite_tool.tui.drawing.palette import BOLD
from mslite_tool.tui.panes.scene import Scene
from mslite_tool.tui.subject import Absent

_AXIS = 10  # cells across
_BAR = 20
_MOST_TENSORS = 12


def draw(scene: Scene) -> Iterator[Strip]:
    sizes, palette = scene.state.sizes, scene.palette
    if not sizes or not (peak := sizes.memory.peak):
        raise Absent("The sizes of its tensors are not known.")
    memory, layer = sizes.memory, scene.state.layers[peak.layer]
    least = "" if memory.is_complete else "at least "
    yield line((f"Peak {least}{format_bytes(peak.bytes)}", BOLD), " at ", scene.layer_link(layer, scene.width // 2))
    here = memory.by_layer.get(scene.view.layer, 0)
    yield from scene.heading("Live activations", f"{format_bytes(here)} at the selected layer ▲")
    yield from _plot(scene, memory, peak, 16 if scene.height >= 32 else max(3, min(8, scene.height - 7)))
    yield from scene.heading("Live at the peak")
    yield from _tensors(scene, peak)
    yield from scene.gap
    text = "Each tensor counts from the layer that makes it to the last that reads it. Weights do not count."
    yield from wrapped(text + " Some sizes are not known." * (not memory.is_complete), scene.width, palette.muted)


def _plot(scene: Scene, memory: Liveness, peak: Peak, height: int) -> Iterator[Strip]:
    """A column that stands for several layers shows the fullest."""
    palette, layers = scene.palette, list(memory.by_layer)
    spans = charts.spans(len(layers), max(1, scene.width - _AXIS))
    fullest: list[Layer] = [max(layers[span.start : span.stop], key=memory.by_layer.__getitem__) for span in spans]
    shares = [memory.by_layer[each] / (peak.bytes or 1) for each in fullest]
    shares = [0 if is_gap else share for share, is_gap in zip(shares, charts.gaps(spans), strict=True)]
    styles = [palette.notable if each.name == peak.layer else palette.accent for each in fullest]
    for y, row in enumerate(charts.columns(shares, height)):
        label = format_bytes(peak.bytes) if y == 0 else "0" if y == height - 1 else ""
        cells = (link(glyph, style, layer=each.name) for glyph, style, each in zip(row, styles, fullest, strict=True))
        yield line((label.rjust(_AXIS - 2), palette.muted), (" │", palette.faint), *cells)
    place = layers.index(scene.view.layer) if scene.view.layer in memory.by_layer else -1
    yield scene.axis(_AXIS, len(spans), next((x for x, span in enumerate(spans) if place in span), None))


def _tensors(scene: Scene, peak: Peak) -> list[Strip]:
    state, palette = scene.state, scene.palette
    rows: list[list[Part]] = []
    for each in peak.tensors[:_MOST_TENSORS]:
        dtype, shape = state.type_of(each.name)
        maker, width = state.graph.producers.get(each.name), scene.width // 3
        name = scene.layer_link(maker, width) if maker else shortened(each.name, width)
        bar = charts.bar(each.bytes / (peak.bytes or 1), min(_BAR, scene.width // 6))
        kind = f"{dtype} {format_shape(shape)}", palette.muted
        rows.append([name, kind, format_bytes(each.bytes), (bar, palette.accent)])
    more = len(peak.tensors) - _MOST_TENSORS
    return table(rows, "<<><") + [line((f"and {more:,} more", palette.muted))] * (more > 0)
