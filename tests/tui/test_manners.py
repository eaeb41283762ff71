import os
import pty
import select
import subprocess
import sys
import termios
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from textual.events import Key

from mslite_tool.cli.comparison_options import ComparisonOptions
from mslite_tool.cli.options import FloatType, ModelOptions
from mslite_tool.cli.tui import open_workspace
from mslite_tool.graph import Layer
from mslite_tool.runtime.debugger import Debugger
from mslite_tool.tui.commands import COMMANDS
from mslite_tool.tui.drawing.palette import DARK
from mslite_tool.tui.panes import PANES
from mslite_tool.tui.panes.scene import Scene
from mslite_tool.tui.subject import Absent
from tests.runtime.graphs import chain
from tests.tui.driver import LARGE, driving, of_graph

pytestmark = pytest.mark.anyio

X = np.float32([0, 1, 2, 3])


async def test_help_and_manual_have_every_key(alone):
    manual = (Path(__file__).parents[2] / "docs" / "tui.md").read_text(encoding="utf-8")
    assert len({command.key for command in COMMANDS.values()}) == len(COMMANDS)
    async with driving(alone, LARGE) as ui:
        await ui.press("question_mark")
        for command in COMMANDS.values():
            key = ui.app.get_key_display(command.binding)
            assert f"{key} {command.description}" in ui.words
            assert f"`{key.replace('^', 'ctrl+').replace('⏎', 'enter')}`" in manual
        await ui.press("escape")
        assert ui.app.screen is ui.bench


async def test_palette_mouse_theme_and_quit(alone):
    async with driving(alone) as ui:
        await ui.press("ctrl+p")
        ui.app.focused.value = "run the next layer"
        await ui.until(lambda: "Run the next layer" in ui.text and "Restart" not in ui.text)
        await ui.press("enter")
        await ui.until(lambda: ui.bench.state.position == 1)
        await ui.click("n Step")
        assert ui.bench.state.position == 2
        await ui.click("gain ")
        assert ui.selected == "gain"
        await ui.click("3 │", dx=-4)
        assert ui.bench.breakpoints.layers == {"mix"}
        await ui.click("5 Cause")
        await ui.click("1 Layer")
        assert "mix.w" in ui.text
        await ui.press("L")
        assert next(iter(ui.strips[4])).style.bgcolor.name == "#ffffff"
        await ui.press("Z")
        assert (" fc " in ui.text, "1 Layer" in ui.text) == (True, False)
        await ui.pilot.press("q")
    assert ui.app.return_code == 0


async def test_the_picker_survives_a_bad_file(case, tmp_path, monkeypatch):
    (tmp_path / "[red]bad.onnx").write_text("not a model")
    (tmp_path / "notes.txt").touch()
    (tmp_path / "models").symlink_to(case)
    monkeypatch.chdir(tmp_path)
    async with driving(None) as ui:
        assert ("[red]bad.onnx" in ui.text, "notes.txt" in ui.text) == (True, False)
        await ui.press("enter")
        assert "Error: " in ui.words
        await ui.press("down", "enter", "enter")
        assert "net.onnx" in ui.lines[0]
        assert "random input" in ui.lines[0]
        await ui.press("O", "escape", "n")
        assert ui.bench.state.position == 1


async def test_keys_that_arrive_in_one_packet_keep_their_meaning(compared):
    keys = [*"/skip", "enter", "b", "down", *"h", "B", "space", "enter", "d", "e"]
    async with driving(compared) as ui:
        for key in keys:
            ui.app.post_message(Key({"/": "slash"}.get(key, key), key if len(key) == 1 else None))
        await ui.settle()
        assert (ui.bench.breakpoints.layers, ui.bench.breakpoints.non_finite) == ({"skip"}, True)
        assert list(ui.bench.state.what_if.replacements) == ["gain.out"]


async def test_names_stay_text():
    graph = chain(("[red]x[/]", "add", 1), ("\x1b[2J\n[/", "add", 1))
    async with driving(of_graph(graph, x=X)) as ui:
        for key in "n12n345890mb":
            await ui.press(key)
            assert "[red]x[/]" in ui.lines[2]
            assert "\\x1b[2J\\n[/" in ui.lines[3]
            assert "\x1b" not in ui.text


async def test_failures_are_messages(monkeypatch):
    async with driving(of_graph(chain(("fine", "add", 1), ("broken", "matmul", 1)), x=X)) as ui:
        await ui.press("c")
        assert ui.status.startswith("Error: layer 'broken'")
        assert "1.000000, 2.000000" in ui.text
        monkeypatch.setattr(Debugger, "rewind", lambda *_: 1 / 0)
        await ui.press("r")
        assert ui.status == "Error: internal error: ZeroDivisionError: division by zero"


async def test_layers_that_cannot_run_are_marked_and_those_before_them_run():
    graph = chain(("fine", "add", 1))
    stuck = Layer("odd", "Custom", (), (), (), unsupported="no such op")
    async with driving(of_graph(replace(graph, layers=(*graph.layers, stuck)), x=X)) as ui:
        await ui.press("c", "down")
        assert (ui.bench.state.position, "no such op" in ui.status) == (1, True)
        for text in ("! 1 ○ odd", "This layer has no tensors.", "It cannot run: no such op"):
            assert text in ui.words


@pytest.mark.parametrize("size", [(1, 1), (12, 9), (150, 5)], ids=str)
async def test_every_pane_survives_a_tiny_terminal(ruined, size):
    async with driving(ruined, size) as ui:
        await ui.press("d", "F", "z")
        for pane in PANES:
            await ui.press(pane.key, "j")
            scene = Scene(ui.bench.state, ui.bench.subject, ui.bench.view, DARK, *size, threading.Event())
            with suppress(Absent):
                assert list(pane.draw(scene))
        await ui.press("z", "question_mark", "escape", "slash", "escape")
        await ui.pilot.resize_terminal(*LARGE)
        await ui.settle()
        assert ("Peak" in ui.text, "Error" in ui.status) == (True, False)


def test_sigterm_gives_the_terminal_back(case):
    ours, theirs = pty.openpty()
    usual, shown = termios.tcgetattr(theirs), b""
    command = [sys.executable, "-m", "mslite_tool", "tui", case / "net.onnx"]
    with subprocess.Popen(
        command, stdin=theirs, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ) as app:
        try:
            for awaited in (b"Quit", b"\x1b[?1049l"):  # the footer; and leaving the alternate screen
                while awaited not in shown:
                    assert select.select([ours], [], [], 120)[0]
                    shown += os.read(ours, 1 << 16)
                if awaited == b"Quit":
                    assert termios.tcgetattr(theirs) != usual
                    app.terminate()
            assert (app.wait(120), termios.tcgetattr(theirs)) == (143, usual)
        finally:
            app.kill()
            os.close(ours)
            os.close(theirs)


def test_the_command_refuses_what_it_cannot_use(cli, case):
    for arguments, message in (
        ([case / "net.onnx"], "needs a terminal"),
        ([case / "absent.onnx"], "absent.onnx"),
        ([case / "net.onnx", "--profile", case / "x.npy"], "x.npy"),
        (["--profile", case / "x.npy"], "needs the MODEL"),
    ):
        result = cli("tui", *arguments)
        assert (result.code, message in result.err) == (2, True), result.err


def test_the_precision_flag_is_a_what_if(case):
    options = ModelOptions(case / "net.onnx", precision=FloatType.FP16)
    assert open_workspace(options, ComparisonOptions(), options.model, None).state().what_if.half_precision
