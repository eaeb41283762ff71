"""A part of the screen where a pane is drawn."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.message import Message
from textual.strip import Strip

from mslite_tool.errors import Cancelled
from mslite_tool.graph import Shape
from mslite_tool.tui.drawing.lines import BLANK, line, wrapped
from mslite_tool.tui.jobs import explain
from mslite_tool.tui.panes import Pane
from mslite_tool.tui.panes.grid import HEADER_LINES
from mslite_tool.tui.panes.scene import Drawn, Hotspot, Scene
from mslite_tool.tui.subject import Absent
from mslite_tool.tui.widgets.line_view import LineView

_PATIENCE = 0.025  # seconds for which the old picture may stand in for the new one
_FAR = 1 << 62


@dataclass
class Page(Message):
    """A finished drawing."""

    scene: Scene
    lines: list[Strip | Callable[[], Strip]]
    hotspots: list[tuple[int, Hotspot]]  # each with its first line

    @classmethod
    def of(cls, scene: Scene, drawing: Iterable[Drawn]) -> Page:
        """What was drawn before a failure is kept, and the reason follows it."""
        page = cls(scene, [], [])
        try:
            for item in drawing:
                if isinstance(item, Hotspot):
                    page.hotspots.append((len(page.lines), item))
                else:
                    page.lines.append(item)
        except Exception as failure:
            style = scene.palette.muted if isinstance(failure, Absent | Cancelled) else scene.palette.bad
            page.lines += [BLANK, *wrapped(explain(failure), scene.width, style)]
        return page


class Details(LineView):
    """Panes are drawn on a thread, so no tensor is too large for a key to be answered."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move(-1, 0)", "Scroll, or move the cursor"),
        Binding("down", "move(1, 0)", "Scroll, or move the cursor"),
        Binding("left", "move(0, -1)", "Scroll, or move the cursor"),
        Binding("right", "move(0, 1)", "Scroll, or move the cursor"),
        Binding("pageup", "page(-1)", "By a page"),
        Binding("pagedown", "page(1)", "By a page"),
        Binding("home", f"move(-{_FAR}, -{_FAR})", "To either end"),
        Binding("end", f"move({_FAR}, {_FAR})", "To either end"),
    ]

    @dataclass
    class CursorMoved(Message):
        rows: int
        columns: int

    @dataclass
    class ElementClicked(Message):
        element: Shape

    class Resized(Message):
        pass

    def __init__(self, pane: Pane, id: str) -> None:
        super().__init__(id=id)
        self.pane = pane
        self._scene: Scene | None = None
        self._page: Page | None = None
        self._showing = self.pane

    @property
    def is_drawing(self) -> bool:
        return self._scene is not None

    def draw(self, scene: Scene) -> None:
        self.abandon()
        self._scene, drawing = scene, self.pane.draw(scene)
        threading.Thread(target=lambda: self.post_message(Page.of(scene, drawing)), daemon=True).start()
        self.set_timer(_PATIENCE, lambda: self._admit_delay(scene))

    def abandon(self) -> None:
        if self._scene:
            self._scene.cancel.set()

    def _admit_delay(self, scene: Scene) -> None:
        if scene is self._scene:
            self._present(Page(scene, [BLANK, line(("Working…", scene.palette.muted))], []))

    def on_page(self, page: Page) -> None:
        page.stop()
        if page.scene is self._scene:
            self._scene = None
            self._present(page)

    def _present(self, page: Page) -> None:
        self._page = page
        self.virtual_size = Size(0, len(page.lines))
        if self._showing is not self.pane:
            self._showing = self.pane
            self.scroll_to(y=0, animate=False, immediate=True)
        self.refresh()

    def render_line(self, y: int) -> Strip:
        lines, index = self._page.lines if self._page else [], y + self.scroll_offset.y
        found = lines[index] if index < len(lines) else BLANK
        return self.finished(found() if callable(found) else found)

    def action_move(self, rows: int, columns: int) -> None:
        if self.pane.has_cursor:
            self.post_message(self.CursorMoved(rows, columns))
        else:
            self.scroll_to(y=self.scroll_y + rows, animate=False, immediate=True)

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(1, self.size.height - HEADER_LINES), 0)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._wheel(event, 3)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._wheel(event, -3)

    def _wheel(self, event: events.MouseEvent, steps: int) -> None:
        if self.pane.has_cursor:
            self.action_move(*((0, steps) if event.shift or event.ctrl else (steps, 0)))

    def on_click(self, event: events.Click) -> None:
        at = event.get_content_offset(self)
        if at is None or not self._page:
            return
        for top, spot in self._page.hotspots:
            y, x = 2 * (at.y + self.scroll_offset.y - top), at.x - spot.x
            if 0 <= y < spot.heat.pixels.shape[0] and 0 <= x < spot.heat.pixels.shape[1]:
                self.post_message(self.ElementClicked(spot.heat.element(y, x)))

    def on_resize(self) -> None:
        self.post_message(self.Resized())

    def on_unmount(self) -> None:
        self.abandon()
