"""The screen itself."""

from __future__ import annotations

from mslite_tool.tui.commands.group import Command, Group
from mslite_tool.tui.drawing.palette import DARK_THEME, LIGHT_THEME
from mslite_tool.tui.panes import PANES, Pane
from mslite_tool.tui.workbench import Workbench


def _tab(pane: Pane) -> Command:
    return Command(pane.command, pane.key, pane.title, f"Show the {pane.title} pane", lambda bench: bench.show(pane))


group = Group("Screen", [_tab(pane) for pane in PANES])


@group.command("tab", "Focus", "Move between the list and the pane")
def switch_focus(bench: Workbench) -> None:
    zoomed = bench.has_class("-list-only") or bench.has_class("-panes-only")
    to_list = bench.focused is not bench.layer_list
    bench.set_class(zoomed and to_list, "-list-only").set_class(zoomed and not to_list, "-panes-only")
    bench.set_focus(bench.layer_list if to_list else bench.details)
    bench.favour_list(to_list)


@group.command("z", "Zoom", "Give the pane the whole screen, or share it")
def zoom(bench: Workbench) -> None:
    bench.toggle_class("-panes-only")
    bench.show(bench.details.pane)


@group.command("Z", "Zoom list", "Give the list the whole screen, or share it")
def zoom_list(bench: Workbench) -> None:
    bench.toggle_class("-list-only").remove_class("-panes-only")
    bench.set_focus(bench.layer_list)


@group.command("escape", "Interrupt", "Interrupt, or leave a prompt, zoom or filter")
def interrupt(bench: Workbench) -> None:
    if bench.prompt.question:
        if (question := bench.close_prompt()) and question.typing:
            question.typing(question.value)
    elif bench.jobs.current:
        bench.jobs.interrupt()
    elif bench.has_class("-list-only") or bench.has_class("-panes-only") or bench.focused is bench.details:
        bench.remove_class("-list-only", "-panes-only")
        bench.set_focus(bench.layer_list)
    elif bench.layer_list.outline.filter:
        bench.layer_list.outline.filter = ""
        bench.layer_list.rearrange()
        bench.select(bench.view.layer)
    else:
        bench.say("Nothing is running. q quits.")


@group.command("L", "Light/dark", "Switch between light and dark")
def toggle_theme(bench: Workbench) -> None:
    bench.app.theme = (LIGHT_THEME if bench.app.current_theme.dark else DARK_THEME).name


@group.command("O", "Open", "Open another model")
def open_model(bench: Workbench) -> None:
    bench.call_next(bench.run_action, "app.pick_model")


@group.command("ctrl+p", "Commands", "Search all commands")
def palette(bench: Workbench) -> None:
    bench.app.action_command_palette()


@group.command("question_mark", "Help", "List the keys")
def show_help(bench: Workbench) -> None:
    bench.call_next(bench.run_action, "app.show_keys")


@group.command("q", "Quit", "Quit")
def quit_app(bench: Workbench) -> None:
    bench.app.exit()
