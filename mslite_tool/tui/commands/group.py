"""How a function becomes a command."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

from textual.binding import Binding

from mslite_tool.tui.workbench import Workbench

Action: TypeAlias = Callable[[Workbench], None]


@dataclass(frozen=True)
class Command:
    name: str
    key: str
    title: str  # for the footer
    description: str  # for the help and the palette
    run: Action

    @property
    def binding(self) -> Binding:
        return Binding(self.key, f"run({self.name!r})", self.description)


@dataclass
class Group:
    """A section of the help."""

    title: str
    commands: list[Command] = field(default_factory=list)

    def command(self, key: str, title: str, description: str) -> Callable[[Action], Action]:
        def register(run: Action) -> Action:
            self.commands.append(Command(run.__name__, key, title, description, run))
            return run

        return register
