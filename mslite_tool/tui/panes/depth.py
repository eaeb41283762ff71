"""The whole model against the reference: its results, the error over depth, culprits and hints."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from rich.style import Style
from textual.strip import Strip

from mslite_tool.diagnosis import Culprit, Diagnosis
from mslite_tool.diagnosis.experiments.modules import ModuleEffect
from mslite_tool.reports.depth import DepthPoint, ErrorAxis, error_of
from mslite_tool.reports.marks import Mark
from mslite_tool.reports.task import task_figures
from mslite_tool.tui.drawing import charts
from mslite_tool.tui.drawing.lines import Part, line, link, number, shortened, spread, table, wrapped
from mslite_tool.tui.panes.scene import Scene
from mslite_tool.tui.subject import Absent

_MOST_RANKED = 8
_AXIS = 6  # cells across


def draw(scene: Scene) -> Iterator[Strip]:
    headline, palette = scene.state.headline, scene.palette
    if not headline:
        raise Absent(scene.state.why_no_diagnosis)
    head = _task(scene, headline)
    head += scene.hints([each.tensor for each in headline.culprits[:1]])
    yield from head
    if (depth := scene.state.judgement.depth) and len(depth[1]) > 1:
        yield from scene.heading("Relative error by depth", "─ accumulated   • each layer's own")
        height = 19 if scene.height >= 36 else max(5, min(9, scene.height - len(head) - 2))
        yield from _plot(scene, *depth, height)
    if headline.culprits:
        yield from scene.heading("Culprits", "likeliest first; d goes to each")
        for rank, culprit in enumerate(headline.culprits, 1):
            yield _culprit(scene, rank, culprit)
            for hint in headline.hints_for(culprit) if rank > 1 else ():
                yield from wrapped(scene.worded(hint), scene.width, palette.notable, ("    → ", palette.notable))
    explained = {culprit.tensor for culprit in headline.culprits}
    if hints := [scene.worded(each) for each in headline.hints if each.tensor not in explained]:
        yield from scene.heading("Hints")
        yield from (row for text in hints for row in wrapped(text, scene.width, palette.notable))
    if modules := headline.evidence[0].modules:
        yield from _modules(scene, modules)
    if not headline.culprits:
        yield from _largest(scene)


def _task(scene: Scene, diagnosis: Diagnosis) -> list[Strip]:
    return wrapped(" · ".join(each.alone for each in task_figures(diagnosis)), scene.width, scene.palette.muted)


def _plot(scene: Scene, axis: ErrorAxis, points: list[DepthPoint], height: int) -> Iterator[Strip]:
    """A column that stands for several tensors shows the worst."""
    decades = axis.high - axis.low
    height -= (height - 1) % decades if height > decades else 0  # so that the labels are evenly spaced

    def row_of(share: float) -> int:
        return round((1 - share) * (height - 1))

    palette, spans = scene.palette, charts.spans(len(points), max(1, scene.width - _AXIS))
    groups = [points[span.start : span.stop] for span in spans]
    traced = charts.trace([row_of(max(each.accumulated for each in group)) for group in groups], height)
    rows: list[list[Part]] = [[] for _ in traced]
    repeats = max(1, len(spans) // len(points))
    for x, group in enumerate(groups):
        mark, own, _, check = max(group, key=lambda each: (each.mark, each.own or 0))
        target = {"layer": check.layer.name} if check.layer else {}
        line_style, marked = palette.accent + Style.from_meta(target), None
        if own is not None and x % repeats == repeats // 2:
            marked = row_of(own)
            rows[marked].append(link(mark.glyph if mark >= Mark.SUSPECT else "•", palette.of_mark(mark), **target))
        for y in (y for y in range(height) if y != marked):
            rows[y].append((traced[y][x], line_style))
    name = scene.view.layer.name
    place = next((n for n, each in enumerate(points) for layer in each.check.span if layer.name == name), -1)
    pointer = next((x + repeats // 2 for x, span in enumerate(spans) if place in span), None)
    stride = math.ceil(decades / (height - 1))
    labels = {round(n / decades * (height - 1)): axis.high - n for n in range(0, decades + 1, stride)}
    for y, row in enumerate(rows):
        label = "" if y not in labels else f"1e{labels[y]}" if labels[y] else "1"
        yield line((label.rjust(_AXIS - 2), palette.muted), (" ┤" if label else " │", palette.faint), *row)
    yield scene.axis(_AXIS, len(spans), pointer)


def _largest(scene: Scene) -> Iterator[Strip]:
    state, muted = scene.state, scene.palette.muted
    if layers := [state.layers[name] for name in state.judgement.by_own_error[:_MOST_RANKED]]:
        yield from scene.heading("Largest own errors", "d goes to each")
        yield from table(
            [(scene.layer_link(x), (x.type, muted), number(state.errors[x.name], 2)) for x in layers], "<<>"
        )


def _modules(scene: Scene, modules: Sequence[ModuleEffect]) -> Iterator[Strip]:
    accent, whole = scene.palette.accent, sum(each.effect for each in modules) or 1
    yield from scene.heading("Modules", "the KL that each makes when it alone is quantised")
    rows: list[list[Part]] = []
    for each in modules[:_MOST_RANKED]:
        name = link(shortened(each.name, scene.width // 2), accent, layer=each.layers[0].name)
        rows.append([name, number(each.effect, 2), (charts.bar(each.effect / whole, scene.width // 3), accent)])
    yield from table(rows, "<><")


def _culprit(scene: Scene, rank: int, culprit: Culprit) -> Strip:
    muted, layer = scene.palette.muted, culprit.layer
    name = (
        line(scene.layer_link(layer), (f"  {layer.type}", muted)) if layer else f"input {shortened(culprit.tensor, 40)}"
    )
    span = f"  or another of {len(culprit.span)} layers, from {culprit.span[0].name}" if len(culprit.span) > 1 else ""
    error = line((f"error {number(error_of(culprit.check.local or culprit.check.accumulated), 2)}", muted))
    return spread(line((f"{rank:>2}  ", scene.palette.bad), name, (span, muted)), error, scene.width)
