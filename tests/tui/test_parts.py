"""Files with several signatures, and streams."""

import numpy as np
import onnx
import onnx.parser
import pytest

from mslite_tool.cli.comparison_options import ComparisonOptions
from mslite_tool.cli.options import ModelOptions
from mslite_tool.cli.tui import open_workspace
from tests.importers.tflite.files import Op, Tensor, fed, model, packed, signed
from tests.tui.driver import LARGE, driving, of_files

pytestmark = pytest.mark.anyio


def two_signatures(path, *kinds):
    x = np.float32([1, 2, 3])
    made = model(*(Op(kind, [fed(x), fed(x)], [Tensor(np.float32, (3,))]) for kind in kinds))
    path.write_bytes(packed(signed(signed(made, "first", 0, ["a", "b"], ["y"]), "second", 1, ["a", "b"], ["y"])))
    return path


async def test_a_fault_in_another_signature_is_not_shown_as_a_pass(tmp_path):
    source = two_signatures(tmp_path / "source.tflite", "SUB", "DIV")
    async with driving(of_files(two_signatures(tmp_path / "bad.tflite", "SUB", "MUL"), source), LARGE) as ui:
        assert "FAIL" in ui.lines[1] and "in signature 'second', layer 'MUL-0'" in ui.lines[1]
        await ui.press("d")
        assert ui.status == "Signature 'second' does not pass; start with --signature to open it."
    async with driving(of_files(two_signatures(tmp_path / "good.tflite", "SUB", "DIV"), source), LARGE) as ui:
        assert "PASS" in ui.lines[1] and "Not compared" not in ui.words


async def test_a_fault_in_the_open_signature_can_be_visited(tmp_path):
    source = two_signatures(tmp_path / "source.tflite", "SUB", "DIV")
    async with driving(of_files(two_signatures(tmp_path / "bad.tflite", "ADD", "MUL"), source)) as ui:
        await ui.press("d")
        assert "Culprit 1 of 1: ADD-0" in ui.status


@pytest.fixture
def recurrent(tmp_path):
    for name, op in (("ours", "Sigmoid"), ("source", "Tanh")):
        text = f"""<ir_version: 8, opset_import: ["": 17]>
            net (float[1, 12] x, float[1, 12] h) => (float[1, 12] h_out) {{ s = Add(x, h) h_out = {op}(s) }}"""
        onnx.save(onnx.parser.parse_model(text), tmp_path / f"{name}.onnx")
    (tmp_path / "frames").mkdir()
    for index, frame in enumerate(np.random.default_rng(0).normal(size=(3, 1, 12))):
        np.save(tmp_path / f"frames/{index}.npy", frame.astype(np.float32))
    return tmp_path


async def test_an_edit_in_a_stream_is_judged_on_the_loaded_frame(recurrent):
    """The later frames have the faulty model's state, so their error would stay."""
    files = recurrent / "ours.onnx", recurrent / "source.onnx", [f"x={recurrent / 'frames'}"]
    async with driving(of_files(*files, stream=True), LARGE) as ui:
        await ui.press("d", "a")
        assert "matches the reference on this sample" in ui.status
        assert float(ui.status.rpartition("→")[2].rstrip(".")) < 1e-6
        loaded = ui.bench.state.sample.name
        await ui.press("right_curly_bracket")
        assert ui.bench.state.sample.name != loaded and "PASS" in ui.lines[1]
        await ui.press("u")
        assert "FAIL" in ui.lines[1] and "over 3 samples" in ui.lines[1]


def test_a_model_that_is_picked_later_is_no_stream(recurrent):
    options = ModelOptions(recurrent / "ours.onnx", inputs=[f"x={recurrent / 'frames'}"], threads=1)
    workspace = open_workspace(options, ComparisonOptions(state=["h=h_out"]), recurrent / "source.onnx", None)
    assert len(workspace.session.samples) == 1
