"""The list of layers. Only the rows in view are drawn."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.cache import LRUCache
from textual.geometry import Size
from textual.message import Message
from textual.strip import Strip

from mslite_tool.graph import Layer
from mslite_tool.tui.drawing.lines import BLANK, PLAIN, line
from mslite_tool.tui.drawing.palette import Palette
from mslite_tool.tui.listing.branches import Branches, Relation
from mslite_tool.tui.listing.outline import Outline
from mslite_tool.tui.listing.rows import Rows
from mslite_tool.tui.listing.tree import Entry
from mslite_tool.tui.state import State
from mslite_tool.tui.widgets.line_view import LineView


class LayerList(LineView):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move(-1)", "Select a layer"),
        Binding("down", "move(1)", "Select a layer"),
        Binding("left", "fold(False)", "Close or open what is folded"),
        Binding("right", "fold(True)", "Close or open what is folded"),
        Binding("pageup", "page(-1)", "By a page"),
        Binding("pagedown", "page(1)", "By a page"),
        Binding("home", "end(False)", "To either end"),
        Binding("end", "end(True)", "To either end"),
    ]

    @dataclass
    class Moved(Message):
        """`selected` has changed."""

    class Browsed(Message):
        """One of its own keys has been pressed."""

    def __init__(self, state: State) -> None:
        super().__init__()
        self.state = state
        self.outline = Outline(state.graph)
        self.selected = self.outline.roots[0]
        self.breakpoints: Collection[str] = ()
        self.entries: list[Entry] = []
        self._branches: Branches | None = None
        self._places: dict[Entry, int] = {}
        self._rows: tuple[int, Rows] | None = None  # with the width that they are for
        self._drawn: LRUCache[object, Strip] = LRUCache(256)

    def on_mount(self) -> None:
        self.rearrange()

    def show(self, state: State) -> None:
        self.state = state
        self.rearrange()

    def set_breakpoints(self, layers: Collection[str]) -> None:
        self.breakpoints = layers
        self._drawn.clear()
        self.refresh()

    def rearrange(self) -> None:
        """Follow a change of the outline."""
        self._rows = None
        entries, self._branches = self.outline.shown(self.state)
        if entries is not self.entries:
            self.entries, self._places = entries, {entry: row for row, entry in enumerate(entries)}
            self.virtual_size = Size(0, len(entries) + 1)
            self.call_after_refresh(self._scroll_to_selected)
        self.refresh()

    def select(self, layer: Layer) -> None:
        if self.outline.reveal(layer, self.state):
            self.rearrange()
        self._point_at(self.outline.entries[layer])

    def fold(self, entries: Iterable[Entry], is_open: bool) -> None:
        """The selection moves up to the nearest row that is left."""
        self.outline.set_open(entries, is_open)
        self.rearrange()
        closed = (each for each in self.selected.ancestors if each not in self.outline.opened)
        self._choose(next(closed, self.selected) if self.outline.is_tree else self.selected)

    def action_fold(self, is_open: bool) -> None:
        entry = self.selected
        self.fold([entry if is_open or entry in self.outline.opened else entry.parent or entry], is_open)

    def action_move(self, rows: int) -> None:
        if self.entries:
            row = self._places[self.selected] + rows if self.selected in self._places else 0
            self._choose(self.entries[min(max(row, 0), len(self.entries) - 1)])

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(1, self.size.height - 2))

    def action_end(self, last: bool) -> None:
        self.action_move(len(self.entries) if last else -len(self.entries))

    def on_key(self, event: events.Key) -> None:
        if any(event.key == each.key for each in Binding.make_bindings(self.BINDINGS)):
            self.post_message(self.Browsed())

    def on_click(self, event: events.Click) -> None:
        at = event.get_content_offset(self)
        if at is not None and at.y and (row := at.y - 1 + self.scroll_offset.y) < len(self.entries):
            self._choose(self.entries[row])
            if at.x < 2 or event.chain == 2:
                self.call_next(self.run_action, f"screen.run('{'toggle_breakpoint' if at.x < 2 else 'toggle_fold'}')")

    def on_resize(self) -> None:
        self._scroll_to_selected()

    def _choose(self, entry: Entry) -> None:
        self._point_at(entry)
        self.post_message(self.Moved())

    def _point_at(self, entry: Entry) -> None:
        self.selected = entry
        self._scroll_to_selected()
        self.refresh()

    def _scroll_to_selected(self) -> None:
        if self.selected not in self._places or (height := self.size.height - 1) < 1:
            return
        row, top, margin = self._places[self.selected], self.scroll_offset.y, min(2, (height - 1) // 2)
        if not top - 1 <= row <= top + height:
            top = row - height // 2
        self.scroll_to(y=min(max(top, row + margin + 1 - height), row - margin), animate=False, immediate=True)

    def render_line(self, y: int) -> Strip:
        palette, row = Palette.of(self.app.current_theme), y - 1 + self.scroll_offset.y
        if not self._rows or self._rows[0] != self.line_width:
            self._rows = self.line_width, Rows(self.outline, self.entries, self._branches, self.state, self.line_width)
            self._drawn.clear()
        rows = self._rows[1]
        if y == 0:
            return self.finished(rows.header(palette))
        if row >= len(self.entries):
            return self.finished(line(("    No layer matches the filter.", palette.muted)) if y == 1 else BLANK)
        entry, branches, selected = self.entries[row], self._branches, self._places.get(self.selected, -1)
        cursor = PLAIN if row != selected else palette.cursor if self.has_focus else palette.idle_cursor
        graph = branches.cells(row, selected, rows.columns.pitch) if branches else ()
        relation = branches.relation(row, selected) if branches else Relation.NONE
        if (key := (entry, graph, cursor, self.base_style)) not in self._drawn:
            breaks = any(each.name in self.breakpoints for each in rows.members(entry))
            strip = rows.row(entry, graph, relation, breaks, palette).adjust_cell_length(self.line_width, PLAIN)
            self._drawn[key] = self.finished(strip.apply_style(cursor).simplify())
        return self._drawn[key]
