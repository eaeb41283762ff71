"""The changes so far, what they do to the results, and the file that was last written."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from textual.strip import Strip

from mslite_tool.diagnosis.outputs.error import RUINED
from mslite_tool.remedies.alternatives import OFFERED_INT16
from mslite_tool.reports.repair import leading_changes, measure_of, score_change, shown
from mslite_tool.text import plural
from mslite_tool.tui.drawing import charts
from mslite_tool.tui.drawing.lines import PLAIN, Part, line, number, shortened, table, wrapped
from mslite_tool.tui.drawing.palette import BOLD
from mslite_tool.tui.panes.scene import Scene
from mslite_tool.tui.remedies import Remedy
from mslite_tool.tui.state import Written

_BAR = 24  # cells across
_KEYS = (
    ("a", "applies a hint's edit"),
    ("N", "calibrates the range in view again"),
    ("I F", "give the selected layer 16 bits, or float"),
    ("X", "searches for a repair, within a budget"),
    ("W", "writes the model, a recipe, the page or a reproducer"),
)


def draw(scene: Scene) -> Iterator[Strip]:
    state, palette = scene.state, scene.palette
    if state.written:
        yield from _written(scene, state.written)
    if state.remedy:
        yield from _remedy(scene, state.remedy)
    if state.edits:
        yield from scene.heading("Edits of hints")
        yield from (
            row for each in state.edits for row in wrapped(each.text, scene.width, lead=("→ ", palette.notable))
        )
    if not (state.written or state.remedy or state.edits):
        yield line(("Nothing has been changed yet.", palette.muted))
        yield from table([((key, palette.heading), text) for key, text in _KEYS], "><")


def _written(scene: Scene, written: Written) -> Iterator[Strip]:
    yield from scene.heading("Written", shortened(str(written.path), scene.width - 12))
    yield from wrapped(
        written.summary, scene.width, scene.palette.of_verdict(written.verdict) if written.verdict else BOLD
    )
    yield from _labelled(scene, written.details)


def _labelled(scene: Scene, texts: Iterable[tuple[str, str]]) -> Iterator[Strip]:
    palette, texts = scene.palette, list(texts)
    width = max((len(label) for label, _ in texts), default=0) + 2
    for label, text in texts:
        style = palette.notable if label == "warning" else PLAIN
        yield from wrapped(text, scene.width, style, (label.ljust(width), palette.muted))


def _remedy(scene: Scene, remedy: Remedy) -> Iterator[Strip]:
    repair, palette = remedy.repair, scene.palette
    name, _ = measure_of(repair)
    yield from scene.heading("Changes", f"the {name} after each, simulated on {plural(repair.searched, 'sample')}")
    points = [("as it is", repair.before), *((step.remedy, step.error) for step in repair.steps)]
    top = max(shown(repair, min(error, 1e3)) for _, error in points) or 1
    rows: list[list[Part]] = []
    for title, error in points:
        bar = charts.bar(min(shown(repair, error) / top, 1), min(_BAR, scene.width // 4))
        style = palette.bad if error > RUINED else palette.good
        rows.append([shortened(title, scene.width // 2), number(shown(repair, error), 2), (bar, style)])
    yield from table(rows, "<><")
    yield from _labelled(scene, _figures(remedy))
    if remedy.searched:
        leading, more = leading_changes(repair)
        yield from scene.heading("Greatest gains", f"the list marks {more:,} more" * bool(more))
        yield from table([(shortened(x, scene.width // 2), (how, palette.notable)) for x, how, _ in leading], "<<")


def _figures(remedy: Remedy) -> Iterator[tuple[str, str]]:
    repair = remedy.repair
    if repair.judge and repair.score_after:
        yield "metric", score_change(repair.judge.before, repair.score_after)
    if repair.held_before is not None and repair.held_after is not None:
        before, after = (shown(repair, each) for each in (repair.held_before, repair.held_after))
        yield "checked", f"from {before:.2g} to {after:.2g} on {plural(len(repair.held_out), 'held-out sample')}"
    yield "price", str(repair.steps[-1].price)
    if (error := repair.with_int16) is not None:
        yield "hint", f"With 16 bits, X and a budget of 0% {OFFERED_INT16:.0%} leave about {shown(repair, error):.2g}."
    if (error := repair.with_8_bits) is not None:
        yield "hint", f"Plain 8-bit weights would be as small, and leave less: {shown(repair, error):.2g}."
    yield from (("warning", each) for each in remedy.warnings)
