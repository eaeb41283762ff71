"""What a pane is drawn from, and the pieces that panes share."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

from rich.style import Style
from textual.strip import Strip

from mslite_tool.diagnosis import Verdict
from mslite_tool.graph import Layer
from mslite_tool.text import format_shape
from mslite_tool.tui.drawing.lines import BLANK, Part, line, link, shortened, spread
from mslite_tool.tui.drawing.palette import BOLD, Palette
from mslite_tool.tui.state import State, tensors_of
from mslite_tool.tui.subject import Selection, Subject
from mslite_tool.tui.viewing.heat import HeatMap

_ROOMY = 24  # lines


@dataclass(frozen=True)
class Hotspot:
    """Says that a heat map starts on the next line, so that a click can find its element."""

    x: int
    heat: HeatMap


# A function stands for a line that is drawn only if it is scrolled into view.
Drawn: TypeAlias = Strip | Callable[[], Strip] | Hotspot


@dataclass(frozen=True)
class Scene:
    state: State
    subject: Subject
    view: Selection
    palette: Palette
    width: int
    height: int
    cancel: threading.Event

    @property
    def roomy(self) -> bool:
        return self.height >= _ROOMY

    @property
    def gap(self) -> list[Strip]:
        """A blank line, where there is room for one."""
        return [BLANK] if self.roomy else []

    def heading(self, title: str, note: str = "", width: int | None = None) -> Iterator[Strip]:
        yield from self.gap
        words = line((title, self.palette.heading), (f"  {note} " if note else " ", self.palette.muted))
        yield line(words, ("─" * ((width or self.width) - words.cell_length), self.palette.faint))

    def layer_link(self, layer: Layer, width: int = 40) -> Part:
        return link(shortened(layer.name, width), self.palette.accent, layer=layer.name)

    def tensor_title(self) -> Strip:
        subject, layer = self.subject, self.view.layer
        dtype, shape = self.state.type_of(subject.name)
        siblings = tensors_of(layer)
        role = "output" if subject.name in layer.outputs else "input" if subject.tensor.data is None else "weight"
        notes = [role, f"{siblings.index(subject.name) + 1}/{len(siblings)}"]
        if subject.tensor.quant:
            notes.insert(0, "real values ·" if self.view.real else "raw values ·")
        if subject.name in self.state.what_if.replacements:
            notes.insert(0, "replaced ·")
        right = line((" ".join(notes), self.palette.muted))
        kind = f"  {dtype} {format_shape(shape)}"
        name = shortened(subject.name, max(12, self.width - len(kind) - right.cell_length - 1))
        return spread(line((name, BOLD), (kind, self.palette.muted)), right, self.width)

    def plane_title(self, paged: bool = True) -> str:
        plane, value = self.subject.plane(self.view), self.subject.value
        item = f"item {self.view.item % len(value)} of {len(value)}, " if isinstance(value, list) else ""
        return f"{item}[{plane}]" + (
            f"  plane {plane.page} of 0–{plane.pages - 1}" if paged and plane.pages > 1 else ""
        )


def mark(verdict: Verdict, palette: Palette) -> tuple[str, Style]:
    """Each verdict has its own glyph, so none rests on colour."""
    marks = {
        Verdict.PASS: ("✓", palette.good),
        Verdict.FAIL: ("✗", palette.bad),
        Verdict.INCONCLUSIVE: ("?", palette.notable),
    }
    return marks.get(verdict, ("·", palette.muted))
