"""The workbench with its commands bound to keys, clicks and the footer."""

from __future__ import annotations

from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from mslite_tool.tui import frame
from mslite_tool.tui.commands import COMMANDS, footer_keys
from mslite_tool.tui.widgets.bar import Bar
from mslite_tool.tui.workbench import Workbench


class KeyedWorkbench(Workbench):
    BINDINGS: ClassVar[list[BindingType]] = [
        *(command.binding for command in COMMANDS.values()),
        Binding("ctrl+c", "run('interrupt')"),
    ]

    def compose(self) -> ComposeResult:
        yield from super().compose()
        yield Bar(lambda width: [frame.footer(*footer_keys(self), self.palette, width)], "footer")

    def action_run(self, name: str) -> None:
        with self._reporting():
            COMMANDS[name].run(self)
        self._make_room()
        self.redraw_frame()

    def on_click(self, event: events.Click) -> None:
        """Textual calls the workbench's handler too."""
        if name := event.style.meta.get("command"):
            self.action_run(name)
