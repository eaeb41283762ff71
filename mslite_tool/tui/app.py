"""The application: themes, the command palette, and which screen is up."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from textual import events
from textual.app import App, SystemCommand
from textual.screen import Screen

from mslite_tool.tui.commands import GROUPS
from mslite_tool.tui.drawing.palette import DARK_THEME, LIGHT_THEME
from mslite_tool.tui.help import Help
from mslite_tool.tui.key_queue import KeyQueue
from mslite_tool.tui.keyed import KeyedWorkbench
from mslite_tool.tui.picker import Picker
from mslite_tool.tui.workbench import Workbench
from mslite_tool.tui.workspace import Workspace

Opener: TypeAlias = Callable[[Path, str | None], Workspace]  # from a model and a reference

_TURN = 0.0005  # seconds that a busy job keeps the GIL from the UI thread, which asks for it many times a frame


class DebuggerApp(App[None]):
    """Without a workspace, it starts with a file picker."""

    TITLE = "mslite-tool"
    CSS_PATH = Path(__file__).with_name("app.tcss")

    def __init__(self, opener: Opener, workspace: Workspace | None = None) -> None:
        super().__init__()
        self._opener = opener
        self._first_workspace = workspace
        self._usual_turn = sys.getswitchinterval()
        self._keys = KeyQueue(self, super().on_event)
        self.bench: Workbench | None = None
        self.animation_level = "none"
        self.register_theme(DARK_THEME)
        self.register_theme(LIGHT_THEME)
        if "TEXTUAL_THEME" not in os.environ:
            self.theme = (LIGHT_THEME if _terminal_is_light() else DARK_THEME).name

    @property
    def is_idle(self) -> bool:
        """No key, job or drawing is pending: what a program that presses keys waits for."""
        screens = [screen for screen in self.screen_stack if isinstance(screen, Workbench | Picker)]
        drawing = self.bench and self.bench.is_drawing
        return bool(screens) and not (self._keys.pending or drawing or any(screen.jobs.current for screen in screens))

    def on_mount(self) -> None:
        sys.setswitchinterval(_TURN)
        self.run_worker(self._keys.serve())
        workspace, self._first_workspace = self._first_workspace, None
        if workspace:
            self._debug(workspace)
        else:
            self.action_pick_model()

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key) and not event.is_forwarded:
            self._keys.put(event)
        else:
            await super().on_event(event)

    def on_unmount(self) -> None:
        sys.setswitchinterval(self._usual_turn)

    def action_pick_model(self) -> None:
        current = self.bench.state.graph.path if self.bench else None
        self.push_screen(
            Picker(current.parent if current else Path(), lambda path: self._opener(path, None)), self._debug
        )

    def action_show_keys(self) -> None:
        self.push_screen(Help())

    def on_workbench_reference_chosen(self, chosen: Workbench.ReferenceChosen) -> None:
        """The workspace starts afresh, because a reference may bring the inputs that go with it."""
        if self.bench and (model := self.bench.state.graph.path):
            self.bench.submit(
                "Opening", lambda _: self._opener(model, chosen.reference), partial(self.call_next, self._debug)
            )

    def _debug(self, workspace: Workspace | None) -> None:
        if workspace:
            show = self.switch_screen if self.bench else self.push_screen
            self.bench = KeyedWorkbench(workspace)
            show(self.bench)
        elif not self.bench:
            self.exit()

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        if isinstance(screen, KeyedWorkbench):
            for group in GROUPS:
                for command in group.commands:
                    keys = f"{group.title} · key {self.get_key_display(command.binding)}".replace("[", r"\[")
                    yield SystemCommand(command.description, keys, partial(screen.action_run, command.name))
        yield SystemCommand("Choose a theme", "Screen", self.action_change_theme)


def _terminal_is_light() -> bool:
    """Many terminals give their colours as `foreground;background`, where 7 and 15 are white."""
    return os.environ.get("COLORFGBG", "").rpartition(";")[2] in ("7", "15")
