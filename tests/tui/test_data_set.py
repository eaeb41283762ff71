"""The Samples and Quant panes, on a model that quantisation has ruined."""

import numpy as np
import onnx
import pytest

from mslite_tool import session
from mslite_tool.errors import Cancelled
from mslite_tool.tui.drawing.palette import DARK
from tests.tui.driver import LARGE, driving, of_files
from tests.tui.models import CLASSES, model_of, oracle_scores, pixels_of

pytestmark = pytest.mark.anyio


async def test_samples_come_worst_first_and_one_loads_into_every_pane(ruined, stripes):
    ours, right = oracle_scores(stripes, "int8.onnx"), oracle_scores(stripes, "float.onnx")
    flipped = {name: ours[name].argmax() != right[name].argmax() for name in ours}
    order = sorted(ours, key=lambda name: (not flipped[name], -np.linalg.norm(ours[name] - right[name])))
    async with driving(ruined, LARGE) as ui:
        await ui.press("8")
        assert f"24 samples, worst first · {sum(flipped.values())} flipped" in ui.text
        assert [row.name for row in ui.bench.state.sample_rows] == order
        for name in (order[0], order[-1]):
            assert (
                f"{name} {CLASSES[ours[name].argmax()]} {CLASSES[right[name].argmax()]} {name.split('/')[0]}"
                in ui.words
            )
        await ui.press("home", "down", "down")
        greys = {
            each.style.color.triplet.red for strip in ui.strips for each in strip.crop(160, 200) if "▄" in each.text
        }
        assert np.rint(255 * pixels_of(stripes / "pictures" / order[2]).max()) in greys
        await ui.press("enter")
        assert order[2] in ui.lines[0]
        await ui.press("right_curly_bracket", "escape", "end", "3")
        np.testing.assert_allclose(ui.bench.state.value("fc.out")[0], ours[order[3]], atol=1e-6)
        np.testing.assert_allclose(ui.bench.subject.pair(False)[1][()][0], right[order[3]], atol=1e-5)
        assert ("✗ FAIL" in ui.lines[1], "over 24 samples" in ui.lines[1]) == (True, True)
        await ui.press("8")
        await ui.click(order[-1])
        assert ui.bench.state.sample.name == order[-1]


async def test_without_a_reference_the_samples_are_listed_as_they_come(stripes):
    async with driving(of_files(stripes / "float.onnx", inputs=[stripes / "pictures"])) as ui:
        await ui.press("n", "8", "down", "enter")
        assert (ui.bench.state.sample.name, ui.bench.state.position) == ("across/03.png", 1)
        assert np.array_equal(
            ui.bench.state.value("flat.out").ravel(), pixels_of(stripes / "pictures/across/03.png").ravel()
        )


async def test_after_an_interrupt_one_sample_is_compared_and_the_verdict_says_so(ruined, monkeypatch):
    def interrupted(*_):
        monkeypatch.undo()
        raise Cancelled

    monkeypatch.setattr(session, "gather", interrupted)
    async with driving(ruined, LARGE) as ui:
        assert "NOT COMPARED" in ui.lines[1]
        await ui.press("d", "8")
        assert ("on this sample" in ui.lines[1], "C compares them all" in ui.text) == (True, True)
        await ui.press("C")
        assert "over 24 samples" in ui.lines[1]


async def test_no_layer_of_a_ruined_model_is_green(ruined):
    async with driving(ruined, LARGE) as ui:
        await ui.press("plus")
        assert not [each for strip in ui.strips for each in strip if each.style.color == DARK.good.color]


async def test_the_range_of_a_scale_and_keeping_its_layer_in_float(ruined, stripes):
    ours, right = (np.array([*oracle_scores(stripes, name).values()]) for name in ("int8.onnx", "float.onnx"))
    error = np.linalg.norm(ours - right) / np.linalg.norm(right - right.mean())
    async with driving(ruined, LARGE) as ui:
        await ui.press("d")
        x = pixels_of(stripes / "pictures" / ui.bench.state.sample.name)
        for text in (
            f"float values, 0 to {x.max():.3g}",
            f"{len(np.unique(x.round()))} of 256 levels used",
            "covers 0 to 255",
        ):
            assert text in ui.words
        await ui.press("home", "F")
        assert ui.bench.state.remedy.figures == (pytest.approx(error, 0.05), pytest.approx(0, abs=1e-5))
        assert ("simulated" in ui.lines[1], ui.status[0]) == (True, "✓")
        assert " float" in ui.row("▸ x.quantised")[:90]
        await ui.press("F")
        assert "simulated" not in ui.text
        await ui.press("9", "end", "o", "o")
        assert "float values, -0.25 to 0.25" in ui.words  # the weights


async def test_clipping_is_counted(stripes, tmp_path):
    np.save(tmp_path / "x.npy", np.linspace(-64, 188, 64, dtype=np.float32).reshape(1, 1, 8, 8))  # 16 are negative
    async with driving(of_files(stripes / "int8.onnx", stripes / "float.onnx", [tmp_path / "x.npy"]), LARGE) as ui:
        await ui.press("9")
        assert "48 of 256 levels used (5.6 bits) 25.0% clipped" in ui.words


async def test_repair_marks_its_choices(ruined, compared):
    async with driving(ruined, LARGE) as ui:
        await ui.press("X", "enter")
        assert ui.bench.state.remedy.figures[1] < ui.bench.state.remedy.figures[0] / 10
        assert ("With the repair" in ui.text, ui.bench.state.changes["x.quantised"]) == (True, "range")
        await ui.press("u")
        assert not ui.bench.state.changes
    async with driving(compared) as ui:
        for keys in ("F", "N", "X enter"):
            await ui.press(*keys.split())
            assert ui.status == "Error: this needs the float model as the reference; R opens it"


async def test_a_layer_is_compared_by_its_quantised_result(tmp_path):
    gain, scale = ("gain", "Mul", ["x", "k"], {}), {"s": np.float32(1 / 32), "z": np.int8(0)}
    rounding = [
        ("q", "QuantizeLinear", ["gain.out", "s", "z"], {}),
        ("dq", "DequantizeLinear", ["q.out", "s", "z"], {}),
    ]
    ours = model_of([gain, *rounding, ("end", "Neg", ["dq.out"], {})], [8, 8], {"k": np.float32(3), **scale})
    onnx.save(ours, tmp_path / "ours.onnx")
    onnx.save(model_of([gain, ("end", "Neg", ["gain.out"], {})], [8, 8], {"k": np.float32(2)}), tmp_path / "float.onnx")
    np.save(tmp_path / "x.npy", np.linspace(-1, 1, 64, dtype=np.float32).reshape(8, 8))
    async with driving(of_files(tmp_path / "ours.onnx", tmp_path / "float.onnx", [tmp_path / "x.npy"]), LARGE) as ui:
        await ui.press("d")
        assert (ui.selected, ui.listed, "Worst elements" in ui.text) == ("gain", ["gain", "end"], True)
        await ui.press("w")
        assert "ours -3 reference -2 error -1" in ui.words
