import numpy as np
import pytest

from mslite_tool.tui.listing.rows import Rows
from tests.runtime.graphs import branching, chain
from tests.tui.driver import driving, of_graph

pytestmark = pytest.mark.anyio

X = np.float32([0, 1, 2, 3])


async def test_search_filter_and_sort(compared):
    async with driving(compared) as ui:
        assert ui.row(" gain ").split()[:6] == ["✗", "2", "├─●", "gain", "Mul", "1×4×8×8"]
        await ui.answer("slash", "CONV")
        assert ui.selected == "stem"
        await ui.press("full_stop")
        assert ui.selected == "mix"
        await ui.press("slash", "f", "c")
        assert ui.selected == "fc"
        await ui.press("escape")
        assert ui.selected == "mix"

        await ui.answer("f", "is:fail")
        assert (ui.listed, ui.selected) == (["gain", "fc"], "gain")
        await ui.answer("f", "absent")
        assert "No layer matches" in ui.text
        await ui.press("escape", "s")
        assert (len(ui.listed), ui.listed[:3]) == (8, ["stem", "mix", "fc"])  # 2304, 1024 and 12 MACs
        await ui.press("s")
        assert set(ui.listed[:2]) == {"gain", "fc"}
        await ui.press("s")
        assert ui.listed[:3] == ["stem", "relu", "gain"]


async def test_the_layer_pane_and_jumps_along_tensors(alone):
    async with driving(alone) as ui:
        await ui.press("1")
        assert "weight stem.w float32 [4, 1, 3, 3]" in ui.words
        assert "pads [1, 1, 1, 1]" in ui.words.replace("(", "[").replace(")", "]")
        assert "2.3k MACs" in ui.words
        await ui.press("less_than_sign")
        assert ui.status == "It has no producers among the layers."
        await ui.press("greater_than_sign", "greater_than_sign")
        assert "Consumers" in ui.text
        await ui.press("down", "enter")
        assert ui.selected == "skip"
        await ui.press("o", "less_than_sign")
        assert ui.selected == "mix"
        await ui.click("from gain", dx=6)
        assert ui.selected == "gain"


async def test_bodies_open_and_show_their_tensors():
    async with driving(of_graph(branching(), x=X, flag=np.array(True))) as ui:
        await ui.press("c", "up")
        assert "▸ choice" in ui.text
        await ui.press("enter", "down")
        assert ui.listed == ["before", "choice", "twice", "less", "after"]
        assert "2.000000, 4.000000, 6.000000, 8.000000," in ui.text
        await ui.press("down")
        assert "a body that did not run" in ui.text
        await ui.press("enter")
        assert (ui.listed, ui.selected) == (["before", "choice", "after"], "choice")
        await ui.answer("slash", "twice")
        assert (ui.selected, len(ui.listed)) == ("twice", 5)


async def test_only_the_visible_rows_of_a_long_model_are_drawn(monkeypatch):
    drawn, draw = set(), Rows.row
    monkeypatch.setattr(Rows, "row", lambda self, entry, *rest: drawn.add(entry.number) or draw(self, entry, *rest))
    async with driving(of_graph(chain(*((f"n{i}", "add", 1) for i in range(2000))), x=X)) as ui:
        await ui.press("end", "pageup")
        assert ui.selected in ui.row(f" {ui.selected[1:]} ")
        assert 1999 in drawn
        assert len(drawn) < 50  # three screens
