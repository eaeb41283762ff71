"""The list of keys, made from the bindings themselves."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.strip import Strip

from mslite_tool.reports.marks import Mark
from mslite_tool.tui.commands import GROUPS
from mslite_tool.tui.drawing.lines import BLANK, beside, line, table
from mslite_tool.tui.drawing.palette import BOLD, Palette
from mslite_tool.tui.widgets.bar import Bar
from mslite_tool.tui.widgets.details import Details
from mslite_tool.tui.widgets.layer_list import LayerList

_COLUMN = 56  # cells across
_MARKS = {
    **{mark.glyph: mark.meaning for mark in reversed(Mark)},
    "!": "It cannot run, or the target gets it wrong",
    "△ c": "A risk on the target; left to its CPU",
    "◆ ▶": "A breakpoint; the last layer that ran",
    "▲ ▼": "It feeds the selected layer; it reads it",
    "▸ ▾": "A group, quantisers or a body: closed, open",
}


class Help(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q,question_mark", "dismiss")]

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="dialog") as window:
            window.border_title, window.border_subtitle = "Keys", "↑ ↓ scroll · esc closes"
            yield Bar(self._lines, "keys")

    def _lines(self, width: int) -> list[Strip]:
        """Sections go to the shortest of as many columns as fit."""
        palette = Palette.of(self.app.current_theme)
        columns: list[list[Strip]] = [[] for _ in range(max(1, width // _COLUMN))]
        for title, entries in self._sections():
            rows = table([((keys.rjust(9), palette.heading), text) for keys, text in entries], "><")
            min(columns, key=len).extend([line((title, BOLD)), *rows, BLANK])
        return beside(*((column, width // len(columns)) for column in columns), gap=0)

    def _sections(self) -> Iterator[tuple[str, Iterable[tuple[str, str]]]]:
        for group in GROUPS:
            yield group.title, self._entries(command.binding for command in group.commands)
        yield "In the list", self._entries(LayerList.BINDINGS)
        yield "In the pane", self._entries(Details.BINDINGS)
        yield "Marks", _MARKS.items()

    def _entries(self, bindings: Iterable[BindingType]) -> list[tuple[str, str]]:
        keys: dict[str, list[str]] = {}
        for binding in Binding.make_bindings(bindings):
            keys.setdefault(binding.description, []).append(self.app.get_key_display(binding))
        return [(" ".join(each), description) for description, each in keys.items()]
