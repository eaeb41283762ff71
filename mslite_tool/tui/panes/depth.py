"""The whole model against the reference: verdict, error over depth, culprits and hints."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

from textual.strip import Strip

from mslite_tool.diagnosis import Culprit, Diagnosis, Hint, TensorCheck, Verdict
from mslite_tool.diagnosis.metrics import Metrics
from mslite_tool.reports.depth import ErrorAxis, error_of
from mslite_tool.text import some
from mslite_tool.tui.drawing import charts
from mslite_tool.tui.drawing.lines import Part, line, link, number, spread, table, wrapped
from mslite_tool.tui.drawing.palette import BOLD
from mslite_tool.tui.panes.scene import Scene, mark
from mslite_tool.tui.subject import Absent

_AXIS = 6  # cells across
_MOST_RANKED = 10


def draw(scene: Scene) -> Iterator[Strip]:
    diagnosis, palette = scene.state.diagnosis, scene.palette
    if not diagnosis:
        raise Absent(scene.state.why_no_diagnosis)
    glyph, style = mark(diagnosis.verdict, palette)
    summary = wrapped(diagnosis.summary, scene.width, BOLD, (f"{glyph} ", style))
    yield from summary
    yield from scene.heading("Relative error by depth", "bars: accumulated   • local   ✗ local, fails")
    yield from _plot(
        scene, diagnosis.tensors, 18 if scene.height >= 36 else max(3, min(9, scene.height - len(summary) - 2))
    )
    if diagnosis.culprits:
        yield from scene.heading("Culprits", "likeliest first; d goes to each")
        for rank, culprit in enumerate(diagnosis.culprits, 1):
            yield _culprit(scene, rank, culprit)
            yield from _hints(scene, diagnosis.hints_for(culprit), "    → ")
    explained = {culprit.tensor for culprit in diagnosis.culprits}
    if hints := [hint for hint in diagnosis.hints if hint.tensor not in explained]:
        yield from scene.heading("Hints")
        yield from _hints(scene, hints, "→ ")
    if diagnosis.warnings:
        yield from scene.heading("Warnings")
        yield from (row for text in diagnosis.warnings for row in wrapped(text, scene.width, palette.notable))
    if diagnosis.quantisation:
        yield from scene.heading("Quantisation noise", "noisiest first")
        yield from _noise(scene, diagnosis)
    for title, names in (("Unchecked", diagnosis.unchecked), ("Only in the reference", diagnosis.unmatched)):
        if names:
            yield from scene.heading(title, f"{len(names):,}")
            yield from wrapped(some(names), scene.width, palette.muted)


def _plot(scene: Scene, checks: tuple[TensorCheck, ...], height: int) -> Iterator[Strip]:
    def height_of(metrics: Metrics | None) -> float:
        """The least error still shows, half a row high."""
        share = axis.height(metrics)
        return 0 if share is None else (0.5 + share * (height - 0.5)) / height

    palette, axis = scene.palette, ErrorAxis.covering(checks)
    groups = [checks[span.start : span.stop] for span in charts.spans(len(checks), max(1, scene.width - _AXIS))]
    bars = charts.columns([max(height_of(check.accumulated) for check in group) for group in groups], height)
    rows: list[list[Part]] = [[] for _ in bars]
    pointer = ""
    for x, group in enumerate(groups):
        worst = max(group, key=lambda check: (check.verdict is Verdict.FAIL, height_of(check.local)))
        target = {"layer": worst.layer.name} if worst.layer else {}
        repeated = x and group[0] is groups[x - 1][0]
        level = height - max(1, math.ceil(height_of(worst.local or worst.accumulated) * height))
        failed = worst.verdict is Verdict.FAIL
        for y, row in enumerate(rows):
            if y == level and not repeated and (worst.local or failed):
                style = (palette.bad if failed else palette.good) + (palette.behind if bars[y][x] == "█" else None)
                row.append(link("✗" if failed else "•", style, **target))
            else:
                row.append(link(bars[y][x], palette.area, **target))
        here = not repeated and any(check.name in scene.view.layer.outputs for check in group)
        pointer += "▲" if here else "─"
    labelled = None
    for y, row in enumerate(rows):
        power = round(axis.high - (axis.high - axis.low) * y / max(height - 1, 1))
        label = "" if power == labelled else f"1e{power}" if power else "1"
        labelled = power
        yield line((label.rjust(_AXIS - 2), palette.muted), (" │", palette.faint), *row)
    yield line(
        ("└".rjust(_AXIS), palette.faint), *((c, palette.accent if c == "▲" else palette.faint) for c in pointer)
    )


def _culprit(scene: Scene, rank: int, culprit: Culprit) -> Strip:
    muted, layer = scene.palette.muted, culprit.layer
    name = line(scene.layer_link(layer), (f"  {layer.type}", muted)) if layer else f"input {culprit.tensor}"
    span = f"  or another of {len(culprit.span)} layers, from {culprit.span[0].name}" if len(culprit.span) > 1 else ""
    error = line((f"error {number(error_of(culprit.check.local or culprit.check.accumulated), 2)}", muted))
    return spread(line((f"{rank:>2}  ", scene.palette.bad), name, (span, muted)), error, scene.width)


def _hints(scene: Scene, hints: Iterable[Hint], lead: str) -> Iterator[Strip]:
    for hint in hints:
        yield from wrapped(hint.text, scene.width, scene.palette.notable, (lead, scene.palette.notable))


def _noise(scene: Scene, diagnosis: Diagnosis) -> list[Strip]:
    rows: list[list[Part]] = [[(title, scene.palette.muted) for title in ("layer", "SQNR dB", "share", "clipped", "")]]
    for each in diagnosis.quantisation[:_MOST_RANKED]:
        advice = ("keep in float" if each.keep_float else "", scene.palette.notable)
        name = scene.layer_link(each.layer, scene.width // 3)
        rows.append([name, f"{each.sqnr_db:.1f}", f"{each.share:.0%}", f"{each.clipped:.1%}", advice])
    return table(rows, "<>>><")
