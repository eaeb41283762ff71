"""Changing quantisers by hand or by a search, and writing the result. The files are judged by their own runtimes."""

import json
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import QuantType

import mslite_tool
from mslite_tool import samples
from mslite_tool.tensorio.guard import guarding_inputs
from tests.importers.onnx.models import on_onnxruntime
from tests.importers.tflite import files as tfl
from tests.quantisation import tflite_twins as twins
from tests.quantisation.models import Subject, classifier, parsed
from tests.tui.driver import driving, of_files

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("here")]
UNSEEN = twins.pictures(2, 64)


def tflite_twin(factor, **flags):
    net = twins.branching()
    Path("float.tflite").write_bytes(tfl.packed(twins.float_model(net)))
    Path("int8.tflite").write_bytes(tfl.packed(twins.int8_model(net, twins.pictures(0) * factor)))
    np.save("x.npy", twins.pictures(1))
    return of_files(Path("int8.tflite"), "float.tflite", ["x.npy"], **flags)


def litert_error(name):
    return twins.error(name, "float.tflite", UNSEEN)


def onnx_twin(here, **flags):
    subject = classifier().save(here)
    subject.quantise(here / "int8.onnx", subject.scaled(30))
    return subject, of_files(Path("int8.onnx"), "float.onnx", ["samples"], **flags)


async def test_bad_ranges_are_calibrated_again_and_the_written_model_passes():
    tflite_twin(1)
    sound = litert_error("int8.tflite")
    with guarding_inputs():
        async with driving(tflite_twin(255)) as ui:
            await ui.press("d", "N")
            assert "N again" in ui.status
            await ui.press("N", "W", "enter")
            assert (ui.status.split(".")[0], "PASS" in ui.status) == ("✓ Wrote int8_mended", True)
            assert "Input 'x' now has scale" in ui.words
            assert litert_error("int8_mended.tflite") == pytest.approx(ui.bench.state.remedy.figures[1], rel=0.3)
            assert litert_error("int8_mended.tflite") < 1.3 * sound

            await ui.press("u", "W", "enter", "down", "enter")  # a file that was checked can be written again
            assert (ui.status[0], "FAIL" in ui.status, litert_error("int8_mended.tflite") > 3 * sound) == (
                "✗",
                True,
                True,
            )
            before = Path("float.tflite").read_bytes()
            await ui.answer("W", "float.tflite")
            assert ("one of the inputs" in ui.status, Path("float.tflite").read_bytes()) == (True, before)


@pytest.mark.parametrize("key", "IF")
@pytest.mark.parametrize("is_onnx", [False, True])
async def test_the_simulated_gain_holds_in_the_written_file(here, key, is_onnx):
    subject, workspace = onnx_twin(here) if is_onnx else (None, tflite_twin(8))
    error = subject.error if is_onnx else litert_error
    async with driving(workspace) as ui:
        for name in ("depthwise", "wide") if is_onnx else ("2D-0", "-4"):
            await ui.answer("slash", name)
            await ui.press(key)
        await ui.press("W", "enter")
        found, suffix = ui.bench.state.remedy.repair, workspace.graph.path.suffix
        assert len(found.steps) == 2
        assert (found.steps[-1].price.is_wide, found.steps[-1].price.macs > 0) == (key == "I", key == "F")
        # A tensor that also has a narrow reader is simulated as narrow for all, so the file may do better.
        assert error(f"int8_mended{suffix}") / error(f"int8{suffix}") < 1.15 * found.after / found.before < 1.15


async def test_float_takes_the_place_of_16_bits_and_is_taken_back(here):
    async with driving(onnx_twin(here)[1]) as ui:
        await ui.answer("slash", "depthwise")
        for key, word in (("I", "wider"), ("F", "float"), ("F", None), ("u", "float"), ("u", "wider"), ("u", None)):
            await ui.press(key)
            assert ui.bench.state.changes == ({"depthwise": word} if word else {})


async def test_changes_of_all_kinds_are_undone_in_their_order(here):
    async with driving(onnx_twin(here)[1]) as ui:
        await ui.answer("slash", "depthwise")
        states = []
        for key in "IpFuuu":
            await ui.press(key)
            states.append((ui.bench.state.changes.get("depthwise"), ui.bench.state.what_if.half_precision))
        assert states[3:] == [("wider", True), ("wider", False), (None, False)]


async def test_a_search_keeps_to_its_budget_and_the_suffix_says_what_is_written(here):
    Path("labels.txt").write_text("".join(f"{each}\n" for each in classifier().labels))
    Path("score.py").write_text(
        "def score(outputs, labels):\n    return sum(y.flat[n] for y, n in zip(outputs, labels))\n"
    )
    subject, workspace = onnx_twin(here, metric="score.py:score", labels=Path("labels.txt"))
    async with driving(workspace) as ui:
        for budget in ("lots", "101%"):
            await ui.answer("X", budget)
            assert ui.status.startswith("Error: a budget is one or two percentages")
        await ui.answer("X", "0%")
        assert "score goes from" in ui.status
        assert ui.bench.state.remedy.repair.steps[-1].price.quantisers == 0
        for name in ("out.onnx", "out.json", "out.html"):
            await ui.answer("W", name)
            assert ui.status.startswith(f"✓ Wrote {name}")
        assert subject.error("out.onnx") < subject.error("int8.onnx") / 5
        assert json.loads(Path("out.json").read_text())["nodes_to_exclude"] == []
        assert "REPAIRED" in Path("out.html").read_text()
        for name in ("out.tflite", "out.txt"):
            await ui.answer("W", name)
            assert (ui.status.startswith("Error"), Path(name).exists()) == (True, False)


async def test_a_recipe_has_the_layers_that_were_put_in_float_and_no_widths(here):
    async with driving(onnx_twin(here)[1]) as ui:
        await ui.answer("slash", "pointwise")
        await ui.press("I")
        await ui.answer("W", "recipe.json")
        assert ("cannot hold more bits" in ui.status, Path("recipe.json").exists()) == (True, False)
        await ui.press("F")
        await ui.answer("W", "recipe.json")
        assert "pointwise" in json.loads(Path("recipe.json").read_text())["nodes_to_exclude"]


async def test_the_edit_of_a_hint_is_written():
    sample = samples.FAULTY
    async with driving(of_files(sample.model, sample.calibration, [sample.input])) as ui:
        await ui.answer("W", "early.onnx")
        assert ui.status.startswith("Error: the model has no change to write")
        await ui.answer("W", "page.html")
        assert samples.FAULTY_LAYER in Path("page.html").read_text()
        await ui.press("a", "W", "enter")
        assert "PASS" in ui.status

    def kernel(path):
        graph = onnx.load(path).graph
        (name,) = (each.input[1] for each in graph.node if each.name == samples.FAULTY_LAYER)
        return next(onnx.numpy_helper.to_array(each) for each in graph.initializer if each.name == name)

    assert np.array_equal(kernel("digits_faulty_mended.onnx"), kernel(samples.ONNX.model))


@pytest.mark.parametrize(("ours", "theirs"), [("Clip(x, low, high)", "Relu(x)"), ("Relu(x)", "Clip(x, low, high)")])
async def test_an_edit_that_the_loaded_sample_does_not_show_is_written_or_refused(ours, theirs):
    limits = {"low": 0.0, "high": 6.0}
    for name, layer in (("ours.onnx", ours), ("theirs.onnx", theirs)):
        onnx.save(parsed(f"g (float[1,8] x) => (float[1,8] y) {{ [cap] y = {layer} }}", limits), name)
    np.save("x.npy", np.float32([np.arange(-2, 6) * 4, np.arange(-2, 6) / 4]))
    async with driving(of_files(Path("ours.onnx"), "theirs.onnx", ["x.npy"])) as ui:
        await ui.press("a", "right_curly_bracket")
        assert ui.bench.state.sample.values["x"].max() < 6
        await ui.answer("W", "out.onnx")
        if ours == "Relu(x)":
            assert ("cannot hold the edit" in ui.status, Path("out.onnx").exists()) == (True, False)
        else:
            assert on_onnxruntime(Path("out.onnx"), {"x": np.full((1, 8), 9, "f")})["y"].max() == 9


async def test_a_job_that_ends_leaves_the_prompt_open(here):
    async with driving(onnx_twin(here)[1]) as ui:
        gate = threading.Event()
        ui.bench.submit("Waiting", lambda _: gate.wait())
        await ui.pilot.press("N", "W")
        gate.set()
        await ui.settle()
        await ui.press("q")
        assert (ui.bench.state.remedy is not None, ui.app.focused.value) == (True, "q")


async def test_a_tensor_is_not_saved_among_the_samples(here):
    async with driving(onnx_twin(here)[1]) as ui:
        await ui.press("c")
        await ui.answer("S", "samples/new.npy")
        assert ("count as samples" in ui.status, Path("samples/new.npy").exists()) == (True, False)


def with_a_tanh_and_shared_weights(here):
    """ONNX Runtime's quantiser passes over a Tanh, which then lies between the quantisers of its neighbours."""
    random = np.random.default_rng(0)
    text = (
        "g (float[1, 32] x) => (float[1, 32] y) { [a] a = MatMul(x, v) t = Tanh(a) b = MatMul(t, w) y = MatMul(b, w) }"
    )
    weights = {name: random.normal(size=(32, 32)) / 6 for name in "vw"}
    feeds = [{"x": each} for each in random.normal(size=(24, 1, 32)).astype(np.float32)]
    subject = Subject(parsed(text, weights), [*feeds, {"x": 40 * feeds[0]["x"]}], feeds).save(here)
    subject.quantise(here / "int8.onnx", activation_type=QuantType.QInt8)
    return subject


async def test_a_recipe_gives_what_it_says_beside_an_op_that_is_never_quantised(here):
    subject = with_a_tanh_and_shared_weights(here)
    async with driving(of_files(Path("int8.onnx"), "float.onnx", ["samples"])) as ui:
        await ui.press("d", "F")
        await ui.answer("W", "recipe.json")
        promised = float(ui.status.rstrip(".").split()[-1])
    subject.quantise(
        here / "again.onnx", activation_type=QuantType.QInt8, **json.loads(Path("recipe.json").read_text())
    )
    assert subject.error("again.onnx") == pytest.approx(promised, rel=0.2)


def test_a_model_that_onnx_runtime_refuses_under_an_option_still_gets_a_verdict(here):
    """Without VNNI its default session saturates, and it cannot open shared weights with exact sums."""
    with_a_tanh_and_shared_weights(here)
    report = mslite_tool.compare("int8.onnx", "onnxruntime", "samples").to_dict()
    assert report["passed"] or report["hints"][0]["kind"] in ("fusion", "saturation")
