"""The selected layer beside the reference model's, with the differences marked."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rich.style import Style
from textual.strip import Strip

from mslite_tool.graph import Layer
from mslite_tool.reports.counterpart import Counterpart, Line, counterpart, main_layers, written
from mslite_tool.reports.marks import Mark
from mslite_tool.reports.viewing.numbers import Numbers
from mslite_tool.reports.viewing.plane import Plane
from mslite_tool.tui.drawing.lines import PLAIN, beside, cell, line, wrapped
from mslite_tool.tui.drawing.palette import BOLD
from mslite_tool.tui.panes import heat
from mslite_tool.tui.panes.scene import Scene
from mslite_tool.tui.subject import Absent

_LABEL = 16  # cells across, at least
_MOST_LAYERS = 6


def draw(scene: Scene) -> Iterator[Strip]:
    state, palette = scene.state, scene.palette
    if not state.diagnosis:
        raise Absent(state.why_no_diagnosis)
    comparison = state.diagnosis.comparison
    layer = next(each for each in comparison.graph.walk() if each.name == scene.view.layer.name)
    yield scene.layer_title()
    yield from scene.hints(layer.outputs)
    if comparison.dump.other_model is None:
        raise Absent("The reference is not another model, so it has no layers to show. 1 shows ours.")
    if not (sides := counterpart(comparison, layer)):
        raise Absent("No tensor near this layer has a partner in the reference.")
    lines = list(sides.lines())
    is_harmless = state.marks[layer.name] in (Mark.PASS, Mark.ROUNDING)
    style = palette.notable if is_harmless else palette.bad
    yield from scene.gap
    yield from _row(
        scene, Line("", f"Ours, {sides.ours.format.value}", f"Reference, {sides.theirs.format.value}"), palette.heading
    )
    yield from _row(scene, Line("layers", _names(main_layers(sides.ours)), _names(main_layers(sides.theirs))), PLAIN)
    note = "they differ, to the same result" if is_harmless and any(each.differs for each in lines) else "≠ differs"
    yield from scene.heading("What they compute", note if any(each.differs for each in lines) else "the same")
    for each in lines:
        yield from _row(scene, each, style if each.differs else BOLD if each.is_op else PLAIN)
    if weights := max((each for each in lines if each.values), key=lambda each: each.differs, default=None):
        yield from _maps(scene, weights)
    yield from _as_stored(scene, sides, style)


def _maps(scene: Scene, constant: Line) -> Iterator[Strip]:
    assert constant.values
    ours, theirs = (Numbers(each.reshape(len(each), -1)) for each in constant.values)
    titles = [(f"Our {constant.label}", "×".join(map(str, ours.shape))), ("Reference", ""), ("Difference", "")]
    yield from scene.gap
    drawn = heat.three_maps(scene, ours, theirs, Plane.first(ours.shape), titles, 10 if scene.roomy else 4)
    yield from (each for each in drawn if isinstance(each, Strip))  # a click would lead to the wrong tensor


def _names(layers: Sequence[Layer]) -> str:
    more = [f"and {len(layers) - _MOST_LAYERS:,} more"] * (len(layers) > _MOST_LAYERS)
    return "\n".join([*(f"{each.name} ({each.type})" for each in layers[:_MOST_LAYERS]), *more])


def _as_stored(scene: Scene, sides: Counterpart, style: Style) -> Iterator[Strip]:
    """Each format has its own words, so only two layers of one type are held against each other."""
    ours, theirs = (main_layers(each) for each in (sides.ours, sides.theirs))
    if not any(each.attributes for each in (*ours, *theirs)):
        return
    yield from scene.heading("What the files say")
    if len(ours) == len(theirs) == 1 and ours[0].type == theirs[0].type:
        for key in {**ours[0].attributes, **theirs[0].attributes}:
            a, b = (written(each[0].attributes.get(key)) for each in (ours, theirs))
            yield from _row(scene, Line(key, a, b, a != b), style if a != b else PLAIN)
    else:
        left, right = (
            "\n".join(
                f"{key} {written(value)}" for each in layers[:_MOST_LAYERS] for key, value in each.attributes.items()
            )
            for layers in (ours, theirs)
        )
        yield from _row(scene, Line("", left, right), scene.palette.muted)


def _row(scene: Scene, row: Line, style: Style) -> list[Strip]:
    labels = max(_LABEL, scene.width // 4)
    width = max(8, (scene.width - labels - 4) // 2)
    label = "" if row.is_op else row.label
    head = line(("≠ " if row.differs else "  ", style), (cell(label, labels - 2), scene.palette.muted))
    absent = "none" if row.differs else ""
    sides = ((wrapped(each or absent, width, style), width) for each in (row.ours, row.theirs))
    return beside(([head], labels), *sides)
