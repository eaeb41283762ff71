"""Devices behind --runner. Most are played in this process, where a run costs no start of Python."""

import json
import shlex
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from ai_edge_litert import schema_py_generated as schema
from onnx import helper, numpy_helper

import mslite_tool
from mslite_tool import samples
from mslite_tool.backends import Crash
from mslite_tool.backends.command import Command
from tests.diagnosis.devices import CNN
from tests.importers.tflite.files import litert, packed

PLACES = "{model} {inputs} {outputs}"


@pytest.fixture
def on_device(cli, tmp_path, monkeypatch):
    """`device(model, feeds)` gives the outputs by name. The report gains `runs` and `code`."""

    def diff(device, *flags, sample=None):
        runs = []

        def run(command, paths, work):
            runs.append(paths["model"])
            np.savez(paths["outputs"] / "out.npz", **device(paths["model"], dict(np.load(paths["inputs"]))))

        monkeypatch.setattr(Command, "run", run)
        np.save(tmp_path / "x.npy", CNN.x)
        model, x = (sample.model, sample.input) if sample else (CNN.save(tmp_path / "m.onnx"), tmp_path / "x.npy")
        done = cli("calibration-diff", model, "-i", x, "--runner", f"device {PLACES}", "--json", "-", *flags)
        return json.loads(done.out or "{}") | {"runs": len(runs), "code": done.code, "err": done.err}

    return diff


def onnx_device(faulty="", fused=False, most_outputs=99, crashes_on=""):
    """ONNX Runtime, which scales the result of one layer; if `fused`, only while that is no output."""

    def device(path, feeds):
        model = onnx.load(path)
        graph, shown = model.graph, [each.name for each in model.graph.output]
        if len(shown) > most_outputs or any(node.name == crashes_on for node in graph.node):
            raise Crash("its command ended with status 3", ": out of memory")
        for at, node in enumerate(list(graph.node)):
            if node.name == faulty and not (fused and node.output[0] in shown):
                name, node.output[0] = node.output[0], "unscaled"
                graph.initializer.append(numpy_helper.from_array(np.float32(1.3), "gain"))
                graph.node.insert(at + 1, helper.make_node("Mul", ["unscaled", "gain"], [name]))
        results = onnxruntime.InferenceSession(model.SerializeToString()).run(shown, feeds)
        return dict(zip(shown, results, strict=True))

    return device


@pytest.mark.parametrize(("flags", "runs"), [(["--no-probe"], 1), ([], 5)])
def test_a_healthy_device_takes_one_run_and_one_for_each_probe(on_device, flags, runs):
    report = on_device(onnx_device(), *flags)
    assert (report["verdict"], report["runs"]) == ("pass", runs)


@pytest.mark.parametrize("layer", ["STEM", "LEFT", "RIGHT", "POOL", "Y"])
@pytest.mark.parametrize("most_outputs", [1, 99])
def test_the_faulty_layer_is_found_on_either_branch(on_device, layer, most_outputs):
    report = on_device(onnx_device(layer, most_outputs=most_outputs))
    assert [(each["layer"], each["located"]) for each in report["culprits"]] == [(layer, True)]
    assert report["runs"] <= (5 if most_outputs > 1 else 20)


def test_a_fault_that_hides_names_the_layers_that_it_needs(on_device):
    report = on_device(onnx_device("LEFT", fused=True))
    assert report["culprits"][0]["span"] == ["LEFT", "GATE"]
    assert report["hints"][0]["kind"] == "fusion" and "'left' is made an output" in report["hints"][0]["text"]


def test_the_layer_that_crashes_a_device_is_named(on_device):
    report = on_device(onnx_device(crashes_on="GATE"))
    assert (report["code"], report["summary"]) == (1, "the device cannot run layer 'GATE' (HardSigmoid)")
    assert "out of memory" in report["culprits"][0]["reason"]


def test_a_device_that_runs_nothing_blames_no_layer(on_device):
    report = on_device(onnx_device(most_outputs=0))
    assert report["code"] == 2 and "out of memory" in report["err"]


def test_a_fault_that_comes_and_goes_is_not_searched_for(on_device):
    devices = iter([onnx_device("LEFT")])
    report = on_device(lambda *arguments: next(devices, onnx_device())(*arguments))
    assert report["verdict"] == "fail" and len(report["culprits"][0]["span"]) == len(CNN.layers)
    assert "does not show in every run" in report["warnings"][0]


def test_the_code_around_the_model_is_suspected_first(on_device):
    report = on_device(lambda path, feeds: onnx_device()(path, {"x": feeds["x"][:, ::-1].copy()}))
    assert report["runs"] == 1 and "BGR" in report["hints"][0]["text"]


@pytest.mark.parametrize(("fused", "nodes"), [(False, ["LEFT"]), (True, ["LEFT", "GATE"])])
def test_the_repro_is_the_smallest_model_that_fails_there(on_device, tmp_path, fused, nodes):
    device, folder = onnx_device("LEFT", fused), tmp_path / "repro"
    on_device(device, "--repro", folder)
    assert [node.name for node in onnx.load(folder / "model.onnx").graph.node] == nodes
    feeds, ours = (dict(np.load(folder / name)) for name in ("inputs.npz", "ours.npz"))
    ((name, right),) = onnx_device()(folder / "model.onnx", feeds).items()
    np.testing.assert_allclose(ours[name], right, atol=1e-5)
    assert np.abs(device(folder / "model.onnx", feeds)[name] - right).max() > 0.01


def test_a_tflite_model_is_searched(on_device):
    def device(path, feeds):
        """LiteRT, whose depthwise convolutions lose their bias. It numbers its outputs."""
        model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
        for each in model.subgraphs[0].operators:
            if isinstance(each.builtinOptions, schema.DepthwiseConv2DOptionsT):
                buffer = model.buffers[model.subgraphs[0].tensors[each.inputs[2]].buffer]
                buffer.data = np.zeros_like(buffer.data)
        return {f"out{index}": each for index, each in enumerate(litert(packed(model), feeds.values()))}

    report = on_device(device, sample=samples.TFLITE)
    assert [each["op"] for each in report["culprits"]] == ["DEPTHWISE_CONV_2D"] and report["runs"] <= 6


def test_a_mindspore_lite_model_is_searched(on_device, monkeypatch):
    def device(path, feeds):
        """Our executor, with a max pooling that averages."""
        with monkeypatch.context() as patch:
            patch.setattr(mslite_tool.importers.plugins, "_FUNCTIONS", {"MaxPoolFusion": averaged})
            return mslite_tool.load(path).run(feeds)

    def averaged(x, **_):
        return x.reshape(1, x.shape[1] // 2, 2, x.shape[2] // 2, 2, -1).mean((2, 4))

    report = on_device(device, sample=samples.MSLITE)
    assert [each["op"] for each in report["culprits"]] == ["MaxPoolFusion"] and report["runs"] <= 6


RAW_DEVICE = """
import sys, numpy as np, onnxruntime
model, inputs, outputs = sys.argv[1:]
x = np.fromfile(f"{inputs}/input_0.bin", np.float32).reshape(1, 1, 32, 32)
onnxruntime.InferenceSession(model).run(None, {"image": x})[0].tofile(f"{outputs}/output_0.bin")
"""


def real_run(cli, tmp_path, code, *flags, places=PLACES):
    (script := tmp_path / "a script; true.py").write_text(code)
    runner = f"{shlex.join([sys.executable, str(script)])} {places}"
    return cli("calibration-diff", samples.ONNX.model, "-i", samples.ONNX.input, "--runner", runner, *flags)


def test_raw_files_serve_a_device_that_dies_once_it_has_written_them(cli, tmp_path):
    done = real_run(cli, tmp_path, RAW_DEVICE + "sys.exit(139)", places="{model} {raw_inputs} {outputs}")
    assert done.code == 0 and "left all its outputs" in done.out


def test_a_failing_command_has_its_stderr_shown(cli, tmp_path):
    done = real_run(cli, tmp_path, "raise SystemExit('no device attached')")
    assert done.code == 2 and "status 1: no device attached" in done.err


def test_a_flood_of_output_is_not_stored(cli, tmp_path):
    code = "import os, sys; print('x' * 10**8, file=sys.stderr); sys.exit(str(os.fstat(2).st_size >= 10**6))"
    done = real_run(cli, tmp_path, code)
    assert done.code == 2 and done.err.endswith("x | False\n") and len(done.err) < 1000


def test_no_report_replaces_the_runners_script(cli, tmp_path):
    done = real_run(cli, tmp_path, RAW_DEVICE, "--json", script := tmp_path / "a script; true.py")
    assert (done.code, script.read_text()) == (2, RAW_DEVICE)


def test_a_command_is_ended_with_its_children_when_its_time_is_up(cli, tmp_path):
    code = "import os, sys, time; os.fork(); open(sys.argv[4], 'a').write(f'{os.getpid()} '); time.sleep(60)"
    done = real_run(cli, tmp_path, code, "--runner-timeout", "1", places=f"{PLACES} {tmp_path / 'pids'}")
    assert done.code == 2 and "did not end within 1 s" in done.err
    stats = [Path("/proc", pid, "stat") for pid in (tmp_path / "pids").read_text().split()]
    assert len(stats) == 2 and all(not each.exists() or ") Z" in each.read_text() for each in stats)


@pytest.mark.parametrize(
    ("runner", "problem"),
    [
        ("run {model} {outputs}", "must hold"),
        (f"run {PLACES} > log", "does not go through a shell"),
        (f"run '{PLACES}", "no closing quotation"),
        (f"./absent {PLACES}", "cannot be started"),
    ],
)
def test_a_wrong_command_is_told_so(cli, runner, problem):
    done = cli("calibration-diff", samples.ONNX.model, "--runner", runner)
    assert done.code == 2 and problem in done.err


def test_the_adb_example_moves_its_files(cli, tmp_path, monkeypatch):
    """Against a stand-in for adb, which keeps the device's files in a folder. The model is linked, as in a cache."""
    onnx.save(onnx.load(samples.ONNX.model), tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    (snapshot := tmp_path / "snapshot").mkdir()
    for name in ("m.onnx", "m.data"):
        (snapshot / name).symlink_to((tmp_path / name).rename(tmp_path / f"blob{name[-1]}"))
    (adb := tmp_path / "adb").write_text(
        f"""#!{sys.executable}
import shutil, subprocess, sys, os
verb, *words = (each.replace("/data/local/tmp", {str(tmp_path)!r}) for each in sys.argv[1:])
if verb == "shell":
    sys.exit(subprocess.call(words))
shutil.copytree(*words, dirs_exist_ok=True) if os.path.isdir(words[0]) else shutil.copy(*words)
"""
    )
    (program := tmp_path / "run_model").write_text(f"#!{sys.executable}{RAW_DEVICE}")
    adb.chmod(0o755), program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    script = Path(__file__).parents[2] / "examples" / "run_over_adb.sh"
    runner = f"{shlex.quote(str(script))} /data/local/tmp/run_model {{model}} {{raw_inputs}} {{outputs}}"
    assert cli("calibration-diff", snapshot / "m.onnx", "-i", samples.ONNX.input, "--runner", runner).code == 0
    assert not list(tmp_path.glob("mslite-tool-*"))
