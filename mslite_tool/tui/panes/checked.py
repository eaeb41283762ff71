"""What the verdict rests on: the checks that were made or left out, the warnings, the target and the inputs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from textual.strip import Strip

from mslite_tool.diagnosis import Diagnosis
from mslite_tool.diagnosis.checked import Status
from mslite_tool.reports.target import figures, headline, problems_by_cause
from mslite_tool.targets import Fit
from mslite_tool.text import some
from mslite_tool.tui.drawing.lines import wrapped
from mslite_tool.tui.panes.scene import Scene
from mslite_tool.tui.state import glyph_of

_TOPIC = 9  # cells across


def draw(scene: Scene) -> Iterator[Strip]:
    state, palette = scene.state, scene.palette
    if found := state.judgement.of_file:
        yield from _section(scene, "Warnings", found.warnings, is_grave=True)
        yield from _checks(scene, found)
    else:
        yield from wrapped(state.why_no_diagnosis, scene.width, palette.muted)
    if state.fit:
        yield from _target(scene, state.fit)
    yield from _section(scene, "Inputs", state.notes)
    if own := state.diagnosis:
        for title, names in (("Tensors without a partner", own.unchecked), ("Only in the reference", own.unmatched)):
            yield from _section(scene, title, [some(names)] * bool(names))


def _section(scene: Scene, title: str, texts: Iterable[str], is_grave: bool = False) -> Iterator[Strip]:
    style, lead = (scene.palette.notable, "! ") if is_grave else (scene.palette.muted, "")
    if lines := [row for text in texts for row in wrapped(text, scene.width, style, (lead, style))]:
        yield from (*scene.heading(title), *lines)


def _checks(scene: Scene, found: Diagnosis) -> Iterator[Strip]:
    palette = scene.palette
    looks = {Status.FAILED: ("✗", palette.bad), Status.OPEN: ("?", palette.notable), Status.SHOWN: ("✓", palette.good)}
    yield from scene.heading("Checked")
    for status, (glyph, style) in looks.items():
        for each in (each for each in found.checked if each.status is status):
            yield from wrapped(each.text, scene.width, lead=(f"{glyph} {each.topic:{_TOPIC}}", style))
    if least := found.could_miss:
        text = f"A fault could be missed if it moves a compared tensor by under {least:.2g}."
        yield from wrapped(text, scene.width, palette.muted)
    yield from _section(scene, "Not tried", (each.text for each in found.checked if each.status is Status.UNTRIED))


def _target(scene: Scene, fit: Fit) -> Iterator[Strip]:
    palette, (word, _, text) = scene.palette, headline(fit)
    yield from scene.heading("Target", "f is:target lists its marked layers" * any(x.layer for x in fit.problems))
    yield from wrapped(text, scene.width, lead=(f"{word}  ", palette.good if fit.is_sound else palette.bad))
    for label, figure in figures(fit):
        yield from wrapped(figure, scene.width, lead=(f"{label:{_TOPIC}}", palette.muted))
    for (kind, op, reason), names in problems_by_cause(fit).items():
        lead = f"{glyph_of(kind)} ", palette.of_problem(kind)
        where = f" ({some(names, 3)})" * bool(names)
        yield from wrapped(f"{op or 'The whole model'}: {reason}{where}", scene.width, lead=lead)
