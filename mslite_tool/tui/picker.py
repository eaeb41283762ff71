"""Choosing a model file."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import Label, OptionList

from mslite_tool.text import format_bytes
from mslite_tool.tui.dialogs import literal
from mslite_tool.tui.jobs import Job, JobEnded, Jobs, explain
from mslite_tool.tui.workspace import Workspace

_SUFFIXES = (".onnx", ".tflite", ".lite", ".ms")


class Picker(Screen[Workspace]):
    """Gives the workspace of the chosen model, or None. A file that will not open leaves the picker up."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("backspace,left", "parent"),
        Binding("a", "toggle_all"),
        Binding("escape", "dismiss"),
        Binding("q", "app.quit"),
    ]

    def __init__(self, folder: Path, open_workspace: Callable[[Path], Workspace]) -> None:
        super().__init__()
        self._folder = folder.absolute()
        self._open_workspace = open_workspace
        self._all_files = False
        self._paths: list[Path] = []
        self.jobs = Jobs(self)

    def compose(self) -> ComposeResult:
        yield Label("Open a model: ONNX, TFLite or MindSpore Lite", id="title")
        yield OptionList()
        yield Label(id="status")
        yield Label(
            "[b $accent]⏎[/] Open  [b $accent]←[/] Up  [b $accent]a[/] All files  [b $accent]q[/] Quit", id="footer"
        )

    def on_mount(self) -> None:
        self._list(self._folder)

    def action_parent(self) -> None:
        self._list(self._folder.parent)

    def action_toggle_all(self) -> None:
        self._all_files = not self._all_files
        self._list(self._folder)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        path = self._paths[event.option_index]
        if path.is_dir():
            self._list(path)
        elif not self.jobs.current:
            self._say(f"Opening {path.name}…")
            self.jobs.submit(Job("Opening", lambda _: self._open_workspace(path)))

    def on_job_ended(self, ended: JobEnded) -> None:
        self.jobs.retire()
        if ended.failure:
            self._say(f"Error: {explain(ended.failure)}")
        else:
            self.dismiss(ended.result)

    def _list(self, folder: Path) -> None:
        try:
            entries = sorted(path for path in folder.iterdir() if self._all_files or not path.name.startswith("."))
            folders = [path for path in entries if path.is_dir()]
            files = [p for p in entries if p.is_file() and (self._all_files or p.suffix.lower() in _SUFFIXES)]
            names = [f"{path.name}  ({format_bytes(path.stat().st_size)})" for path in files]
        except OSError as error:
            self._say(f"Error: {folder}: {error.strerror}")
            return
        self._folder, self._paths = folder, [folder.parent, *files, *folders]
        options = self.query_one(OptionList)
        options.set_options(map(literal, ["../", *names, *(f"{path.name}/" for path in folders)]))
        options.highlighted, options.border_title = min(1, len(self._paths) - 1), literal(str(folder))
        self._say("" if files else "No model in this folder.")

    def _say(self, text: str) -> None:
        self.query_one("#status", Label).update(literal(text))
