"""The line at the bottom that asks for a search, a slice or a file."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.suggester import Suggester
from textual.widgets import Input, Label

from mslite_tool.errors import InputError


@dataclass(frozen=True)
class Question:
    label: str
    answered: Callable[[str], object]
    value: str = ""
    example: str = ""
    typing: Callable[[str], object] | None = None  # called on each key, and with `value` again on escape
    for_path: bool = False
    advice: str = ""  # for the status line, while it is asked


class PathSuggester(Suggester):
    def __init__(self) -> None:
        super().__init__(use_cache=False, case_sensitive=True)

    async def get_suggestion(self, value: str) -> str | None:
        folder, start = os.path.split(value)
        try:
            found = min(entry for entry in as_path(folder or ".").iterdir() if entry.name.startswith(start))
            return (
                value + found.name[len(start) :] + ("/" if found.is_dir() else "") if found.name.isprintable() else None
            )
        except (OSError, ValueError, InputError):
            return None


def as_path(text: str) -> Path:
    """No shell has seen what is typed here, so `~` is still to be expanded."""
    if not text.strip():
        raise InputError("no file was named")
    return Path(os.path.expanduser(text.strip()))  # noqa: PTH111 (pathlib's raises on an unknown user)


class Prompt(Horizontal):
    question: Question | None = None

    def compose(self) -> ComposeResult:
        yield Label(markup=False)
        field = Input(compact=True)
        field.cursor_blink = False  # an idle screen sends nothing down the line
        yield field

    def open(self, question: Question) -> None:
        self.question, self.display = question, True
        self.query_one(Label).update(f"{question.label} ")
        field = self.query_one(Input)
        field.placeholder, field.suggester = question.example, PathSuggester() if question.for_path else None
        with field.prevent(Input.Changed):
            field.value = question.value
        self.screen.set_focus(field)

    def close(self) -> Question | None:
        question, self.question, self.display = self.question, None, False
        return question
