"""What a pane is drawn from, and the pieces that panes share."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import TypeAlias

from textual.strip import Strip

from mslite_tool.diagnosis import Hint
from mslite_tool.diagnosis.advice import TRY_TUI
from mslite_tool.diagnosis.causes.quantisers import TRY_REPAIR
from mslite_tool.graph import Layer
from mslite_tool.reports.viewing.heat import HeatMap
from mslite_tool.text import format_shape
from mslite_tool.tui.drawing.lines import BLANK, Part, line, link, shortened, spread, wrapped
from mslite_tool.tui.drawing.palette import BOLD, Palette
from mslite_tool.tui.state import State, tensors_of
from mslite_tool.tui.subject import Selection, Subject

_ROOMY = 24  # lines
_MENDING = "N calibrates a range again, I and F give it 16 bits or float, and X searches for a repair."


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
        yield self.rule(title, note, width)

    def rule(self, title: str, note: str = "", width: int | None = None) -> Strip:
        words = line((title, self.palette.heading), (f"  {note} " if note else " ", self.palette.muted))
        return line(words, ("─" * ((width or self.width) - words.cell_length), self.palette.faint))

    def layer_link(self, layer: Layer, width: int = 40) -> Part:
        return link(shortened(layer.name, width), self.palette.accent, layer=layer.name)

    def axis(self, margin: int, length: int, pointer: int | None) -> Strip:
        """Under a plot by layers, with an arrow at the selected one."""
        faint = self.palette.faint
        if pointer is None:
            return line(("└".rjust(margin) + "─" * length, faint))
        return line(("└".rjust(margin) + "─" * pointer, faint), ("▲", BOLD), ("─" * (length - pointer - 1), faint))

    def hints(self, tensors: Collection[str]) -> Iterator[Strip]:
        """Those about the tensors. One whose edit changes many layers is shown with each."""
        if not (headline := self.state.headline):
            return
        makers, style = headline.comparison.graph.producers, self.palette.notable
        nodes = {node for name in tensors if name in makers for node in makers[name].nodes}
        for hint in headline.hints:
            if hint.tensor in tensors or (hint.edit and nodes & hint.edit.nodes):
                yield from wrapped(self.worded(hint), self.width, style, ("→ ", style))

    @staticmethod
    def worded(hint: Hint) -> str:
        """Advice to run a command names the keys that do the same here."""
        return hint.text.replace(TRY_TUI, "").replace(TRY_REPAIR, _MENDING).replace("--repro DIR", "W")

    def layer_title(self) -> Strip:
        layer, mark = self.view.layer, self.state.marks.get(self.view.layer.name)
        judged = "" if mark is None else (f"{mark.glyph} {mark.meaning}", self.palette.of_mark(mark))
        name = shortened(layer.name, max(12, self.width // 2))
        return line((name, BOLD), (f"  {layer.type}  ", self.palette.muted), judged)

    def tensor_title(self) -> Strip:
        subject, layer = self.subject, self.view.layer
        dtype, shape = self.state.type_of(subject.name)
        siblings = tensors_of(layer)
        name = self.view.tensor
        role = (
            "output" if name in layer.outputs else "weight" if name and self.state.graph.is_constant(name) else "input"
        )
        notes = [role if name == subject.name else f"quantised {role}", f"{siblings.index(name) + 1}/{len(siblings)}"]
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
