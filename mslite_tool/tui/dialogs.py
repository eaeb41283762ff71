"""Small windows over the main screen."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import OptionList
from textual.widgets.option_list import Option

from mslite_tool.text import printable


def literal(text: str) -> Content:
    """Textual would read a plain string as markup."""
    return Content(printable(text))


class Menu(ModalScreen[int]):
    """Gives the index of the choice, or None."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "dismiss")]

    def __init__(self, title: str, choices: Sequence[str]) -> None:
        super().__init__()
        self._options = OptionList(*map(literal, choices), classes="dialog")
        self._options.border_title = literal(title)
        self._options.border_subtitle = "enter chooses · esc cancels"

    def compose(self) -> ComposeResult:
        yield self._options

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(event.option_index)


@dataclass(frozen=True)
class Conditions:
    non_finite: bool
    divergence: bool
    op_types: frozenset[str]


class BreakDialog(ModalScreen[Conditions]):
    """Its ticks are text, because Textual's own check boxes differ only in colour."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("space", "tick"),
        Binding("enter,escape,q,B", "done", priority=True),
    ]

    def __init__(self, current: Conditions, op_types: Sequence[str], has_reference: bool) -> None:
        super().__init__()
        self._op_types = op_types
        self._labels = ["a new NaN or Inf", "divergence from the reference", *(f"any {op}" for op in op_types)]
        self._ticked = [current.non_finite, current.divergence, *(op in current.op_types for op in op_types)]
        options = (Option(self._text(i), disabled=i == 1 and not has_reference) for i in range(len(self._labels)))
        self._choices = OptionList(*options, classes="dialog")
        self._choices.border_title, self._choices.border_subtitle = "Break on", "space toggles · enter closes"

    def compose(self) -> ComposeResult:
        yield self._choices

    def _text(self, index: int) -> Content:
        return literal(f"[{'x' if self._ticked[index] else ' '}] {self._labels[index]}")

    def on_option_list_option_selected(self) -> None:
        self.action_tick()

    def action_tick(self) -> None:
        if (index := self._choices.highlighted) is not None:
            self._ticked[index] ^= True
            self._choices.replace_option_prompt_at_index(index, self._text(index))

    def action_done(self) -> None:
        non_finite, divergence, *ops = self._ticked
        self.dismiss(Conditions(non_finite, divergence, frozenset(compress(self._op_types, ops))))
