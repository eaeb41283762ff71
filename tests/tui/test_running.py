import threading

import numpy as np
import pytest

from mslite_tool.errors import Cancelled
from mslite_tool.runtime.debugger import Debugger
from tests.runtime.graphs import chain
from tests.runtime.test_stepping_in_bodies import nested_loops
from tests.tui.driver import driving, of_files, of_graph

pytestmark = pytest.mark.anyio


async def test_step_break_continue_run_to_here_and_restart(alone):
    async with driving(alone) as ui:
        assert "Not run yet" in ui.text
        await ui.press("n", "n")
        assert (ui.selected, "2/8 run" in ui.lines[0], "▶" in ui.row(" relu ")) == ("relu", True, True)
        await ui.press("down", "down", "b", "home", "c")
        assert (ui.status, "◆▶" in ui.row(" mix ")) == ("Breakpoint: stopped after mix (Conv).", True)
        await ui.press("b", "down", "down", "h")
        assert (ui.selected, ui.bench.state.position) == ("pool", 6)
        await ui.press("home", "h")
        assert ui.bench.state.position == 1
        await ui.press("c")
        assert ui.status.startswith("Finished with fc")
        await ui.press("r")
        assert (ui.selected, "0/8 run" in ui.lines[0], "Not run yet" in ui.text) == ("stem", True, True)


async def test_breaking_on_divergence_and_on_an_op_type(compared):
    async with driving(compared) as ui:
        await ui.press("B", "down", "space", "down", "space", "enter")
        assert "break on divergence, Add" in ui.lines[0]
        await ui.press("c")
        assert ui.status == "✗ Divergence: gain (Mul) differs from the reference."
        await ui.press("c")
        assert ui.status == "Break on op type: stopped after skip (Add)."


async def test_breaking_where_a_nan_is_born():
    graph = chain(("fine", "mul", 2), ("ratio", "div", 0), ("end", "add", 1))
    async with driving(of_graph(graph, x=np.float32([0, 0, 0, 1]))) as ui:
        await ui.press("B", "space", "enter", "c")
        assert ui.status == "✗ A NaN or Inf first appears in ratio (Div)."
        assert "NaN 3 (75.0%)" in ui.words
        assert "Inf 1 (25.0%)" in ui.words
        await ui.press("4")
        assert "!!!!" in ui.text


async def test_a_long_run_shows_progress_leaves_keys_working_and_can_be_interrupted(alone, monkeypatch):
    step, stuck = Debugger._advance, threading.Event()

    def slow_step(self, enters, cancel):
        if self.position == 4 and not stuck.is_set():
            stuck.set()
            assert cancel.wait(120)
            raise Cancelled
        return step(self, enters, cancel)

    monkeypatch.setattr(Debugger, "_advance", slow_step)
    async with driving(alone) as ui:
        await ui.pilot.press("c", "r", "down")
        await ui.until(lambda: "50%" in ui.text and ui.selected == "relu")
        assert "Running…" in ui.text
        await ui.press("escape")
        assert (ui.status, ui.bench.state.position) == ("Interrupted.", 4)
        await ui.press("c")
        assert ui.bench.state.position == 8


async def test_stepping_and_breaking_inside_a_loop(tmp_path):
    async with driving(of_graph(nested_loops(tmp_path), x=np.float32([1]))) as ui:
        await ui.press("i")
        assert (ui.status, "▶" in ui.row(" double ")) == ("Ran double (Add), in pass 1 of outer.", True)
        await ui.press("b", "c", "c")
        assert ui.status == "Breakpoint: stopped after double (Add), in pass 3 of outer."
        assert "pass 3" in ui.lines[0] and "20.000000" in ui.text
        await ui.press("home", "h")
        assert ui.status == "Ran outer (Loop)."


async def test_an_early_pass_is_not_held_against_the_references_last(tmp_path):
    async with driving(of_files(nested_loops(tmp_path).path, "reference")) as ui:
        await ui.press("i", "5")
        assert "once the loop or branch has ended" in ui.words
