"""One tensor against the reference: verdict, hints, heat maps, metrics, channels and worst elements."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from textual.strip import Strip

from mslite_tool.diagnosis import Diagnosis, TensorCheck, Verdict
from mslite_tool.reports.marks import Mark, check_mark
from mslite_tool.reports.viewing.plane import worst_channel
from mslite_tool.tui.drawing import charts
from mslite_tool.tui.drawing.lines import PLAIN, Part, beside, line, link, number, table, wrapped
from mslite_tool.tui.panes import heat
from mslite_tool.tui.panes.scene import Drawn, Scene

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
    if check := scene.subject.check:
        mark, palette = check_mark(check, scene.state.marks), scene.palette
        fine = f"rounding at {diagnosis.numerics.precision.name} explains its own error"
        text = check.reason if check.verdict is not Verdict.PASS else fine if mark is Mark.PASS else mark.meaning
        yield from wrapped(text, scene.width, lead=(f"{mark.glyph} {mark.name}  ", palette.of_mark(mark)))
    yield from scene.hints([scene.subject.name, scene.view.tensor])


def _maps(scene: Scene, height: int) -> Iterator[Drawn]:
    ours, theirs = scene.subject.pair(scene.view.local)
    titles = [
        ("Rerun" if scene.view.local else "Ours", scene.plane_title(paged=scene.width > 120)),
        ("Reference", ""),
        ("Error", "local" if scene.view.local else "accumulated"),
    ]
    yield from scene.gap
    yield from heat.three_maps(scene, ours, theirs, scene.subject.plane(scene.view), titles, height)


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
    worst, shown = worst_channel(errors), subject.plane(scene.view).axes[subject.channel_axis]
    top = float(errors.max(initial=0, where=np.isfinite(errors))) or 1
    spans = charts.spans(len(errors), max(1, min(width, 4 * len(errors))))
    shares = [0 if gap else float(errors[x].max()) / top for x, gap in zip(spans, charts.gaps(spans), strict=True)]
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
