import re
from dataclasses import replace

import numpy as np
import pytest

import mslite_tool
from mslite_tool.diagnosis import Verdict
from mslite_tool.tui import judging
from mslite_tool.tui.workspace import Workspace
from tests.tui.driver import LARGE, driving, of_files

pytestmark = pytest.mark.anyio


async def test_d_visits_each_culprit_and_w_the_worst_elements(compared, case):
    reference = np.load(case / "good.npz")["gain.out"]
    async with driving(compared, LARGE) as ui:
        assert "✗ FAIL" in ui.lines[1]
        visited = []
        for _ in range(3):
            await ui.press("d")
            visited.append(ui.selected)
        assert visited == ["gain", "fc", "gain"]
        for text in ("✗ FAIL", "Ours [0, 1, :, :]", "Reference", "worst is 1,", "Worst elements"):
            assert text in ui.words
        await ui.press("w")
        first, peak = ui.bench.view.cursor, reference[0, 1].max()
        assert reference[first] == peak
        assert f"ours {4 * peak:g} reference {peak:g} error {3 * peak:g}" in ui.words
        await ui.press("w")
        assert ui.bench.view.cursor != first
        await ui.press("v")
        assert "reference" not in ui.row(" at [")


async def test_local_error_clears_a_layer_that_only_inherits_a_fault(compared):
    async with driving(compared) as ui:
        await ui.press("c", "home", "down", "down", "down", "5")
        assert "✓ PASS" in ui.text
        assert not re.search("0 ━+ 0 ", ui.words)
        await ui.press("l")
        assert re.search("0 ━+ 0 ", ui.words)
        await ui.press("6", "z")
        assert ui.text[ui.text.index("layer's own") : ui.text.index("Culprits")].count("✗") == 2


async def test_after_a_comparison_every_tensor_is_there_and_opens_on_its_worst_channel(compared):
    async with driving(compared, LARGE) as ui:
        await ui.press("2")
        assert ("Not run yet" in ui.text, "name: stem.out" in ui.text) == (False, True)
        await ui.press("down", "down", "5")
        assert "Ours [0, 1, :, :]" in ui.words  # the one whose gain is wrong


async def test_the_three_verdicts_look_different_and_stay_in_sight(compared, monkeypatch):
    looks, decide = set(), judging.decide
    for verdict in (Verdict.PASS, Verdict.FAIL, Verdict.INCONCLUSIVE):
        monkeypatch.setattr(judging, "decide", lambda *given, v=verdict: replace(decide(*given), verdict=v))
        async with driving(Workspace(compared.session)) as ui:
            await ui.press("n", "m", "z")
            badge = next(each for each in ui.strips[1] if verdict.upper() in each.text)
            looks |= {badge.text.split()[0], badge.style.bgcolor}
            assert ui.lines[1].endswith("error 0.84")
    assert len(looks) == 6


async def test_a_reference_can_be_opened_later(alone, case):
    async with driving(alone) as ui:
        await ui.press("d")
        assert ui.status == "Error: there is no reference to compare with; R opens one"
        await ui.answer("R", str(case / "absent.npz"))
        assert "absent.npz" in ui.status
        await ui.answer("R", str(case / "good.npz"))
        assert "net.onnx against good.npz" in ui.lines[0]


async def test_replacing_the_culprits_heals_the_outputs_until_undone(compared, case):
    async with driving(compared) as ui:
        await ui.press("d", "e")
        assert "1 culprit remains" in ui.status
        assert "1 replaced" in ui.lines[0]
        await ui.press("A")
        assert ui.status.startswith("✓ ")
        assert ui.status.endswith("→ 0.")
        np.testing.assert_array_equal(ui.bench.state.value("fc.out"), np.load(case / "good.npz")["fc.out"])
        await ui.press("u", "u")
        assert "2 culprits remain" in ui.status
        plain = mslite_tool.load(case / "net.onnx").run({"x": np.load(case / "x.npy")})
        np.testing.assert_array_equal(ui.bench.state.value("fc.out"), plain["fc.out"])
        await ui.press("u")
        assert ui.status == "Error: there is no change to undo"


async def test_replacing_from_a_file_and_half_precision(alone, tmp_path):
    np.save(tmp_path / "big.npy", np.full((1, 4, 8, 8), 60000.0))
    np.save(tmp_path / "short.npy", np.ones(3))
    async with driving(alone) as ui:
        await ui.answer("E", str(tmp_path / "short.npy"))
        assert ui.status.startswith("Error: ")
        assert "[1, 4, 8, 8], not [3]" in ui.status
        await ui.answer("E", str(tmp_path / "big.npy"))
        assert "against the unchanged model: 0 → " in ui.status
        assert ui.bench.state.value("gain.out").max() == 120000
        await ui.press("p")
        assert "fp16" in ui.lines[0]
        assert ui.bench.state.value("gain.out").max() == np.inf
        await ui.press("u")
        assert ui.bench.state.value("gain.out").max() == 120000


async def test_the_converter_bug_is_two_keys_away(shared_cases):
    folder = shared_cases / "ms" / "ppocr_cls"
    async with driving(of_files(folder / "model.ms", folder / "source.onnx", [folder / "inputs.npz"])) as ui:
        await ui.press("d", "0")
        assert ui.selected == "HardSigmoid@0"
        assert "≠ alpha 0.1666667 0.2" in ui.words
        await ui.press("1")
        assert "hard_sigmoid alpha 0.1666667" in ui.words
        await ui.press("e")
        assert ("8 culprits remain" in ui.status, "Faults can partly cancel" in ui.status) == (True, True)
        await ui.press("u", "a")
        assert "✓ PASS" in ui.lines[1]


def test_a_reference_with_the_models_name_is_shown_with_its_folder(case):
    assert of_files(case / "net.onnx", case / "net.onnx").state().reference == f"{case.name}/net.onnx"
