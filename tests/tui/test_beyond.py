"""A device, a target, probes, warnings and generated texts."""

import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from mslite_tool import samples
from mslite_tool.tui.state import State
from tests.language import decoders
from tests.tui.driver import LARGE, driving, of_files
from tests.tui.models import model_of

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("here")]


async def test_a_runner_is_closed_in_on_and_its_fault_is_written_as_a_reproducer(monkeypatch):
    trails, suspecting = [], State.suspecting
    monkeypatch.setattr(State, "suspecting", lambda self, trail: trails.append(trail) or suspecting(self, trail))
    runner = shlex.join([sys.executable, str(samples.FOLDER / "device.py")]) + " {model} {inputs} {outputs}"
    (pool,) = (each.name for each in onnx.load(samples.ONNX.model).graph.node if each.op_type == "AveragePool")
    async with driving(of_files(samples.ONNX.model, None, [samples.ONNX.input], runner)) as ui:
        assert (len(trails[-1][0]) > 10, trails[-1][-1]) == (True, {pool})
        await ui.press("d")
        assert (ui.selected, "W writes a reproducer" in ui.status) == (pool, True)
        await ui.press("a")
        await ui.answer("W", "imitation.onnx")
        assert ("imitates the runtime's fault" in ui.status, Path("imitation.onnx").exists()) == (True, False)
        await ui.press("W", "enter")
    assert [each.op_type for each in onnx.load("digits_repro/model.onnx").graph.node] == ["AveragePool"]
    path = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}
    assert subprocess.run(["sh", "digits_repro/repro.sh"], env=path, capture_output=True).stdout.startswith(b"FAIL")


async def test_layers_that_the_target_leaves_out_are_marked():
    pytest.importorskip("ethosu.vela")
    async with driving(of_files(samples.TFLITE.model, target="ethos-u55"), LARGE) as ui:
        assert ui.status.startswith("✓ RUNS")
        await ui.answer("f", "is:target")
        assert [ui.bench.state.layers[name].type for name in ui.listed] == ["QUANTIZE", "DEQUANTIZE"]
        assert ui.row(" DEQUANTIZE ").split()[0] == "c"
        await ui.press("V")
        assert "the NPU takes 15 of 17 layers" in ui.words


@pytest.mark.parametrize("crashes", [False, True])
async def test_a_probe_that_failed_loads_like_a_sample(crashes):
    """The export has frozen the batch: as a divisor, or as a shape."""
    layers = [("mean", "ReduceMean", ["x"], {"axes": [0]}), ("end", "Neg", ["mean.out"], {})]
    onnx.save(model_of(layers, ["n", 4], {}), "source.onnx")
    total = [("sum", "ReduceSum", ["x", "axes"], {}), ("mean", "Div", ["sum.out", "count"], {}), layers[1]]
    fixed = [("pin", "Reshape", ["x", "shape"], {}), ("mean", "ReduceMean", ["pin.out"], {"axes": [0]}), layers[1]]
    weights = {"shape": [2, 4]} if crashes else {"axes": [0], "count": np.float32(2)}
    onnx.save(model_of(fixed if crashes else total, ["n", 4], weights), "ours.onnx")
    np.save("x.npy", np.arange(8, dtype=np.float32).reshape(2, 4))
    async with driving(of_files(Path("ours.onnx"), "source.onnx", ["x.npy"])) as ui:
        await ui.press("8", "end", "enter")
        assert ("a probe that failed" in ui.text, ui.bench.state.value("x").shape) == (True, (2, 4))
        await ui.press("home", "enter")
        assert ("a probe" in ui.lines[0], "FAIL" in ui.lines[1]) == (True, True)
        await ui.press("c")
        assert ("'pin'" in ui.status) == crashes
        assert len(ui.bench.state.value("x")) != 2
        await ui.press("V")
        assert "✗ probes" in ui.words


async def test_a_warning_is_beside_a_pass_and_d_goes_to_the_largest_error(stripes):
    Path("labels.txt").write_text("".join(f"{number % 2}\n" for number in range(24)))
    np.save("x.npy", np.random.default_rng(0).uniform(size=(24, 1, 8, 8)).astype(np.float32))
    async with driving(of_files(stripes / "float.onnx", "onnxruntime", ["x.npy"], labels=Path("labels.txt"))) as ui:
        (warning,) = ui.bench.state.headline.warnings
        assert ("PASS with a warning" in ui.lines[1], warning[:40] in " ".join(ui.lines[1:5])) == (True, True)
        assert "2 layers" in ui.lines[0]
        await ui.press("V")
        assert "✓ outputs 1 output on 24 samples" in ui.words
    np.save("x.npy", np.random.default_rng(0).uniform(0, 255, (8, 1, 8, 8)).astype(np.float32))
    async with driving(of_files(stripes / "int8.onnx", stripes / "float.onnx", ["x.npy"])) as ui:
        await ui.press("d")
        errors = ui.bench.state.errors
        assert (ui.status.startswith("No culprit"), errors[ui.selected]) == (True, max(errors.values()))


async def test_the_rows_go_to_what_is_looked_at():
    async with driving(of_files(samples.ONNX.model, inputs=[samples.ONNX.input])) as ui:
        for keys, is_list in (("", True), ("1", False), ("j", False), ("down", True), ("4", False), ("s", True)):
            await ui.press(*keys.split())
            assert (ui.bench.layer_list.size.height > ui.bench.details.size.height) == is_list, keys


async def test_a_token_loads_its_step():
    decoders.write_text_files()
    ours, theirs = decoders.weights(V=1.5), decoders.weights()
    files = decoders.as_onnx(Path("ours.onnx"), ours), decoders.as_onnx(Path("theirs.onnx"), theirs)
    async with driving(of_files(*files, ["prompts.txt"], tokenizer=Path("tokenizer.json"), generate=7), LARGE) as ui:
        await ui.press("8", "down", *["left"] * 7, "right", "right", "right", "enter")
        prompt = decoders.PROMPTS[ui.bench.state.sample_rows[1].index]
        tokens = decoders.written(theirs, prompt, 7)
        assert ui.row(" source ").split("source")[-1].split() == [decoders.WORDS[x] for x in tokens[-7:]]
        assert "at token 4" in ui.lines[0]
        found = ui.bench.state.value("logits").ravel()
        np.testing.assert_allclose(found, decoders.logits(ours, tokens[:-4])[-1], atol=1e-4)


async def test_d_goes_to_the_layer_behind_a_token():
    """All the weights but one matrix are whole numbers of steps already, so rounding leaves them as they are."""
    decoders.write_text_files()
    exact = decoders.weights()
    coarse = {name: np.float32(np.rint(each * 2) / 2) for name, each in exact.items()}
    source = decoders.as_onnx(Path("theirs.onnx"), coarse | {"V": exact["V"]})
    model = onnx.load(decoders.as_onnx(Path("ours.onnx"), coarse))
    for stored in [each for each in model.graph.initializer if each.name in ("Q", "K", "V", "O")]:
        name = stored.name
        stored.CopyFrom(onnx.numpy_helper.from_array(np.int8(2 * coarse[name]), f"{name}8"))
        model.graph.node.insert(0, onnx.helper.make_node("DequantizeLinear", [f"{name}8", "step"], [name]))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(0.5), "step"))
    onnx.save(model, "ours.onnx")
    workspace = of_files(Path("ours.onnx"), source, ["prompts.txt"], tokenizer=Path("tokenizer.json"), generate=7)
    async with driving(workspace) as ui:
        await ui.press("8", "enter", "d")
        assert (ui.selected, "Its weights alone make a KL" in ui.status) == ("to_v", True)
