"""One tensor against the reference: verdict, hints, heat maps, metrics, channels and worst elements."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from textual.strip import Strip

from mslite_tool.diagnosis import Diagnosis, TensorCheck, Verdict
from mslite_tool.tui.drawing import charts
from mslite_tool.tui.drawing.heat import Scale
from mslite_tool.tui.drawing.lines import PLAIN, Part, beside, line, link, number, table, wrapped
from mslite_tool.tui.drawing.palette import VALUE_RAMP
from mslite_tool.tui.panes.scene import Drawn, Hotspot, Scene, mark
from mslite_tool.tui.viewing.heat import heat_map
from mslite_tool.tui.viewing.numbers import Difference

_METRICS = {
    "rel. L2": "relative_l2",
    "max abs": "max_abs",
    "mean abs": "mean_abs",
    "SQNR dB": "sqnr_db",
    "cosine": "cosine",
    "steps": "steps",
}
_BELOW_MAPS = 17  # lines, when roomy
_WORST_WIDTH = 52


def draw(scene: Scene) -> Iterator[Drawn]:
    subject, diagnosis = scene.subject, scene.state.diagnosis
    yield scene.tensor_title()
    verdict = list(_verdict(scene, diagnosis)) if diagnosis else []
    yield from verdict
    subject.pair(scene.view.local)  # says why not, if there is nothing to compare
    assert subject.check
    room = scene.height - 1 - len(verdict) - (_BELOW_MAPS + 3 if scene.roomy else 2)
    yield from _maps(scene, max(room, 5))
    yield from scene.heading("Error", f"against {subject.check.pair.theirs}, matched by {subject.check.pair}")
    yield from _metrics(scene, subject.check)
    if not subject.worst(scene.view.local):
        yield line(("No element differs.", scene.palette.muted))
    elif scene.width >= 2 * _WORST_WIDTH - 10:
        width = scene.width - _WORST_WIDTH - 2
        yield from beside((_channels(scene, width), width), (_worst(scene, _WORST_WIDTH), _WORST_WIDTH))
    else:
        yield from (*_channels(scene, scene.width), *_worst(scene, scene.width))


def _verdict(scene: Scene, diagnosis: Diagnosis) -> Iterator[Strip]:
    check, palette = scene.subject.check, scene.palette
    if check:
        glyph, style = mark(check.verdict, palette)
        fine = f"rounding at {diagnosis.numerics.precision.name} explains its own error"
        text = fine if check.verdict is Verdict.PASS else check.reason
        yield from wrapped(text, scene.width, lead=(f"{glyph} {check.verdict.upper()}  ", style))
    for hint in diagnosis.hints:
        if hint.tensor == scene.subject.name:
            yield from wrapped(hint.text, scene.width, palette.notable, ("→ ", palette.notable))


def _maps(scene: Scene, height: int) -> Iterator[Drawn]:
    palette, plane = scene.palette, scene.subject.plane(scene.view)
    ours, theirs = scene.subject.pair(scene.view.local)
    width = max(4, (scene.width - 4) // 3)
    maps = [heat_map(each, plane, 2 * height, width, scene.cancel) for each in (ours, theirs, Difference(ours, theirs))]
    shared = Scale(VALUE_RAMP, min(maps[0].low, maps[1].low), max(maps[0].high, maps[1].high))
    peak = max(-maps[2].low, maps[2].high)
    scales = shared, shared, Scale(palette.signed_ramp, -peak, peak)
    titles = [
        line(
            ("Rerun" if scene.view.local else "Ours", palette.heading),
            (f"  {scene.plane_title(paged=width > 30)}", palette.muted),
        ),
        line(("Reference", palette.heading)),
        line(("Error", palette.heading), ("  local" if scene.view.local else "  accumulated", palette.muted)),
    ]
    yield from scene.gap
    yield from beside(*(([title], width) for title in titles))
    yield from (Hotspot(index * (width + 2), each) for index, each in enumerate(maps))
    pictures = (
        [*scale.paint(each.pixels), scale.legend(max(each.pixels.shape[1], min(width, 24)), palette.muted)]
        for scale, each in zip(scales, maps, strict=True)
    )
    yield from beside(*((picture, width) for picture in pictures))


def _metrics(scene: Scene, check: TensorCheck) -> list[Strip]:
    muted = scene.palette.muted
    known = {title: each for title, each in (("local", check.local), ("accumulated", check.accumulated)) if each}
    fields = {title: key for title, key in _METRICS.items() if any(getattr(m, key) is not None for m in known.values())}
    rows: list[list[Part]] = [["", *((title, muted) for title in (*fields, "NaN/Inf"))]]
    for title, metrics in known.items():
        values = (getattr(metrics, key) for key in fields.values())
        figures = ("" if value is None else number(value) for value in values)
        rows.append([(title, muted), *figures, str(metrics.nan + metrics.inf)])
    return table(rows, "<" + ">" * (len(fields) + 1))


def _channels(scene: Scene, width: int) -> list[Strip]:
    subject, palette = scene.subject, scene.palette
    if subject.array.ndim < 2:
        return []
    errors = np.nan_to_num(subject.channel_errors(scene.view.local), nan=np.inf, posinf=np.inf)
    worst, shown = int(errors.argmax()), subject.plane(scene.view).axes[subject.channel_axis]
    top = float(errors.max(initial=0, where=np.isfinite(errors))) or 1
    spans = charts.spans(len(errors), min(width, 4 * len(errors)))
    pitch = len(spans) // len(errors)
    gaps = range(pitch - 1, len(spans), pitch) if pitch > 1 else ()
    shares = [0 if x in gaps else float(errors[span].max()) / top for x, span in enumerate(spans)]
    styles = [palette.notable if shown in span else palette.accent for span in spans]
    pointer = next((x for x, span in enumerate(spans) if shown in span), None)
    label = (
        "" if pointer is None else f"{' ' * pointer}▲{shown}" if pointer < width - 6 else f"{shown}▲".rjust(pointer + 1)
    )
    return [
        *scene.heading("By channel", f"RMS of {len(errors):,}; worst is {worst}, {number(errors[worst], 3)}", width),
        *(line(*zip(row, styles, strict=True)) for row in charts.columns(shares, 8 if scene.roomy else 3)),
        line((label, palette.notable)),
    ]


def _worst(scene: Scene, width: int) -> list[Strip]:
    muted = scene.palette.muted
    rows: list[list[Part]] = [[(title, muted) for title in ("index", "ours", "reference", "error")]]
    for each in scene.subject.worst(scene.view.local):
        index = link(str(list(each.index)), scene.palette.accent, element=tuple(each.index))
        error = number(each.ours - each.reference, 3)
        rows.append([index, number(each.ours, 5), number(each.reference, 5), (error, PLAIN)])
    return [*scene.heading("Worst elements", "w shows them in the grid", width), *table(rows, "<>>>")]
