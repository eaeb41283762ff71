"""The Both pane, hints' edits, and the Memory pane."""

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.tui.driver import LARGE, driving, of_files
from tests.tui.models import model_of

pytestmark = pytest.mark.anyio


async def test_differences_are_marked_and_a_applies_the_hints(converted, tmp_path):
    (right,) = onnxruntime.InferenceSession(tmp_path / "source.onnx").run(None, {"x": np.load(tmp_path / "x.npy")})
    async with driving(converted, LARGE) as ui:
        await ui.press("0")
        assert ("≠ alpha 0.125 0.25" in ui.words, "≠ beta" in ui.words) == (True, False)
        await ui.press("a")
        assert "1 culprit remains" in ui.status
        assert ("1 edit" in ui.lines[0], "alpha 0.25 0.25" in ui.words) == (True, True)
        await ui.press("down")
        assert ("≠ weights" in ui.words, "Our weights 8×8" in ui.words) == (True, True)
        await ui.press("a")
        assert "✓ PASS" in ui.lines[1]
        np.testing.assert_allclose(ui.bench.state.value("fc.out"), right, rtol=1e-6)
        await ui.press("a")
        assert ui.status == "Error: no hint has an edit to apply"
        await ui.press("u", "u")
        assert ("2 culprits remain" in ui.status, "edit" in ui.lines[0]) == (True, False)


async def test_a_hint_about_the_input_changes_what_is_fed(case, tmp_path):
    x = np.load(case / "x.npy") + 30
    np.save(tmp_path / "x.npy", x)
    (right,) = onnxruntime.InferenceSession(case / "net.onnx").run(None, {"x": x / 255})
    np.savez(tmp_path / "right.npz", **{"x": x / 255, "fc.out": right})
    async with driving(of_files(case / "net.onnx", tmp_path / "right.npz", [tmp_path / "x.npy"])) as ui:
        await ui.press("0")
        assert "The reference is not another model" in ui.words
        await ui.press("a")
        assert "✓ PASS" in ui.lines[1]
        await ui.press("u")
        assert "✗ FAIL" in ui.lines[1]


@pytest.mark.parametrize("dtype", [np.int8, np.float16])
async def test_the_storage_of_weights_is_no_difference(dtype, tmp_path):
    weights = np.sin(np.arange(64, dtype=np.float32)).reshape(8, 8)
    stored = {"w": np.rint(weights * 100).astype(dtype), "s": np.float32(0.01)}
    widen = "w.real", "DequantizeLinear", ["w", "s"], {}
    if dtype is np.float16:
        stored, widen = {"w": weights.astype(dtype)}, ("w.real", "Cast", ["w"], {"to": onnx.TensorProto.FLOAT})
    onnx.save(model_of([widen, ("fc", "MatMul", ["x", "w.real.out"], {})], [8, 8], stored), tmp_path / "ours.onnx")
    onnx.save(model_of([("fc", "MatMul", ["x", "w"], {})], [8, 8], {"w": weights}), tmp_path / "source.onnx")
    async with driving(of_files(tmp_path / "ours.onnx", tmp_path / "source.onnx"), LARGE) as ui:
        await ui.press("0")
        assert f"weights {np.dtype(dtype)} [8, 8] float32 [8, 8]" in ui.words
        assert ("apart" in ui.text, "≠" in ui.text) == (True, False)


async def test_memory_shows_the_peak_and_leads_to_it(alone):
    async with driving(alone, LARGE) as ui:
        await ui.press("m")
        assert "Peak 3 KiB at mix" in ui.words  # the skip, and mix's input and output: 256 floats each
        assert "1.25 KiB at the selected layer" in ui.words
        await ui.click("at mix", dx=3)
        assert (ui.selected, "3 KiB at the selected layer" in ui.words) == ("mix", True)
