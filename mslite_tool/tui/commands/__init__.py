"""What the keys do. Bindings, footer, help and palette are all made from `COMMANDS`."""

from __future__ import annotations

from mslite_tool.tui.commands import diffing, general, layers, running, tensors, timing, what_if
from mslite_tool.tui.commands.group import Command
from mslite_tool.tui.workbench import Workbench

GROUPS = tuple(module.group for module in (running, diffing, what_if, timing, tensors, layers, general))
COMMANDS: dict[str, Command] = {command.name: command for group in GROUPS for command in group.commands}

_ALWAYS = ("show_help", "quit_app")


def footer_keys(bench: Workbench) -> tuple[list[tuple[str, str, str]], int]:
    """The arguments of `frame.footer`: the main keys, then those of the pane in view."""
    main: tuple[str, ...] = ("step", "resume", "next_culprit" if bench.state.reference else "toggle_breakpoint")
    if bench.view.layer.bodies or bench.state.entered:
        main = (main[0], "step_in", *main[1:])
    more = ("toggle_breakpoint", "run_to_here", "next_page", "search", "benchmark", "zoom", "palette")
    names = [*dict.fromkeys((*main, *bench.details.pane.commands, *more)), *_ALWAYS]
    keys = [(bench.app.get_key_display(COMMANDS[name].binding), COMMANDS[name].title, name) for name in names]
    return keys, len(_ALWAYS)
