"""What the keys do. Bindings, footer, help and palette are all made from `COMMANDS`."""

from __future__ import annotations

from mslite_tool.diagnosis import HintKind, Verdict
from mslite_tool.tui.commands import diffing, general, layers, mending, running, samples, tensors, timing, what_if
from mslite_tool.tui.commands.group import Command
from mslite_tool.tui.state import State
from mslite_tool.tui.workbench import Workbench

GROUPS = tuple(
    module.group for module in (running, diffing, what_if, mending, samples, timing, tensors, layers, general)
)
COMMANDS: dict[str, Command] = {command.name: command for group in GROUPS for command in group.commands}

_ALWAYS = ("show_help", "quit_app")
_OUT_OF_FLOAT16 = (HintKind.FP16_OVERFLOW, HintKind.FP16_UNDERFLOW)


def footer_keys(bench: Workbench) -> tuple[list[tuple[str, str, str]], int]:
    """The arguments of `frame.footer`: the main keys, then those of the pane in view."""
    is_suspect = bench.state.reference and not (bench.state.headline and bench.state.headline.verdict is Verdict.PASS)
    main: tuple[str, ...] = (
        ("next_culprit",) if is_suspect else () if bench.state.reference else ("step", "resume", "toggle_breakpoint")
    )
    if bench.view.layer.bodies or bench.state.entered:
        main += ("step_in",)
    if bench.layer_list.selected.children and bench.focused is bench.layer_list:
        main += ("toggle_fold",)
    more = ("step", "resume", "toggle_breakpoint", "run_to_here", "next_page", "search", "benchmark", "zoom", "palette")
    own = (name for name in bench.details.pane.commands if _has_use(name, bench.state))
    names = [*dict.fromkeys((*main, *own, *more)), *_ALWAYS]
    keys = [(bench.app.get_key_display(COMMANDS[name].binding), COMMANDS[name].title, name) for name in names]
    return keys, len(_ALWAYS)


def _has_use(command: str, state: State) -> bool:
    headline, what_if = state.headline, state.what_if
    is_quantised = headline and headline.numerics.is_twin
    hints = headline.hints if headline else ()
    uses = {
        **dict.fromkeys(("calibrate", "widen", "keep_in_float"), is_quantised),
        "repair": is_quantised or (not state.runs_our_file and any(each.kind in _OUT_OF_FLOAT16 for each in hints)),
        "write": state.remedy or state.edits or (headline and headline.culprits and not is_quantised),
        "apply_hint": any(each.edit for each in hints),
        "use_reference_everywhere": headline and any(each.layer for each in headline.culprits),
        "undo": state.edits or state.remedy or what_if.replacements or what_if.half_precision,
    }
    return bool(uses.get(command, True))
