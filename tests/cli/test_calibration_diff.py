import csv
import json

import numpy as np
import onnx
import pytest

from mslite_tool import samples
from mslite_tool.tensorio.dumps import write_dump
from tests.diagnosis.devices import CNN, Net

FAULTY = CNN.but(gate=("HardSigmoid", "left", {"alpha": 0.25}))


@pytest.fixture
def diff(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    CNN.save("model.onnx")
    np.save("x.npy", CNN.x)
    np.savez("good.npz", **CNN.dump())
    np.savez("bad.npz", **FAULTY.dump())
    return lambda *arguments: cli("calibration-diff", "model.onnx", *arguments, "--input", "x.npy")


def test_the_verdict_comes_first_and_fits_a_screen(diff):
    result = diff("bad.npz")
    lines = result.out.splitlines()
    assert (result.code, lines[0]) == (1, "FAIL  layer 'GATE' (HardSigmoid) differs from the reference")
    assert "alpha 0.25 instead of 0.2" in lines[1]
    assert "error by depth" in result.out
    assert len(lines) < 24
    assert diff("good.npz").code == 0


def test_all_lists_every_tensor(diff):
    rows = [line.split()[:2] for line in diff("bad.npz", "--all").out.splitlines()[-10:]]
    assert rows == [["FAIL" if name == "gate" else "PASS", name] for name in CNN.layers]


def test_json_and_csv(diff, tmp_path):
    report = json.loads(diff("bad.npz", "--json", "-", "--csv", "table.csv").out)
    assert (report["schema"], report["passed"], report["hints"][0]["kind"]) == (1, False, "attribute")
    assert [(each["layer"], each["tensor"]) for each in report["culprits"]] == [("GATE", "gate")]
    error = np.abs(CNN.dump()["y"] - FAULTY.dump()["y"]).max()
    assert report["tensors"][-1]["max_abs"] == pytest.approx(error, rel=1e-3)
    last = list(csv.DictReader((tmp_path / "table.csv").read_text().splitlines()))[-1]
    assert float(last["max_abs"]) == pytest.approx(error, rel=1e-3)
    assert float(last["local_max_abs"]) < 1e-5


def test_the_sample_calibration_text(cli):
    def report(sample):
        return json.loads(
            cli("calibration-diff", sample.model, sample.calibration, "-i", sample.input, "--json", "-").out
        )

    assert report(samples.ONNX)["passed"]
    assert report(samples.TFLITE)["passed"]
    assert report(samples.FAULTY)["culprits"][0]["layer"] == samples.FAULTY_LAYER


def test_one_raw_file_is_taken_for_the_output(diff):
    CNN.dump()["y"].tofile("good.bin")
    FAULTY.dump()["y"].tofile("bad.bin")
    assert (diff("good.bin").code, diff("bad.bin").code) == (0, 1)


def test_a_dump_folder_of_fused_nodes(diff, tmp_path):
    (folder := tmp_path / "dump").mkdir()
    values = FAULTY.dump()
    for node, name in {"STEM": "act", "LEFT": "left", "GATE": "gate", "MIX": "mix"}.items():
        write_dump(folder, node, "output", 0, np.moveaxis(values[name], 1, -1), "NHWC")
    report = json.loads(diff("dump", "--json", "-").out)
    assert [each["layer"] for each in report["culprits"]] == ["GATE"]
    assert (report["tensors"][0]["name"], report["tensors"][0]["matched_by"]) == ("act", "layer name, channels last")


def test_a_test_data_set_brings_its_input(diff, cli, tmp_path):
    (folder := tmp_path / "test_data_set_0").mkdir()
    for name, value in {"input_0.pb": CNN.x, "output_0.pb": CNN.dump()["y"]}.items():
        onnx.save_tensor(onnx.numpy_helper.from_array(value), folder / name)
    assert cli("calibration-diff", "model.onnx", folder).code == 0


def test_a_folder_of_inputs_ranks_the_layers(cli, tmp_path):
    x = np.load(samples.ONNX.input)
    for index in range(3):
        np.save(tmp_path / f"{index}.npy", np.roll(x, index, -1))
    arguments = ("calibration-diff", samples.ONNX.model, samples.TFLITE.model, "-i", tmp_path)
    report = json.loads(cli(*arguments, "--json", "-").out)
    shares = [each["share"] for each in report["quantisation"]]
    assert (report["passed"], report["samples"], shares) == (True, 3, sorted(shares, reverse=True))
    assert "keep in float" not in cli(*arguments).out


def test_names_stay_text(cli, tmp_path):
    name = "[red]\x1b[2J"
    net = Net({name: ("Exp", "x")})
    np.savez(tmp_path / "reference.npz", x=net.x, **{name: net.x})
    result = cli("calibration-diff", net.save(tmp_path / "model.onnx"), tmp_path / "reference.npz", "--all")
    assert (result.code, "\x1b" in result.out, "[red]" in result.out) == (1, False, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.npz"], "missing.npz"),
        (["good.npz", "--map", "y"], "OURS=THEIRS"),
        (["good.npz", "--map", "z=y"], "no tensor or layer 'z'"),
        (["good.npz", "--map", "y=z"], "no tensor 'z'"),
        (["good.npz", "--layer", "z*"], "no layer matches"),
        (["good.npz", "--json", "good.npz"], "will not write over"),
        (["good.npz", "--json", "-", "--csv", "-"], "cannot both"),
        (["good.npz", "--atol", "nan"], "--atol"),
        (["good.npz", "--default-kernels"], "litert"),
        (["litert"], "TFLite models only"),
    ],
)
def test_bad_arguments(diff, arguments, message):
    result = diff(*arguments)
    assert result.code == 2
    assert message in result.err


def test_no_report_replaces_a_later_samples_result(cli, tmp_path):
    x = np.load(samples.ONNX.input)
    for index in range(3):
        (tmp_path / "x").mkdir(exist_ok=True), (tmp_path / f"y/s{index}").mkdir(parents=True)
        np.save(tmp_path / f"x/s{index}.npy", x)
        np.save(tmp_path / f"y/s{index}/probabilities.npy", np.zeros((1, 10), np.float32))
    for kept in (tmp_path / "y/s2/probabilities.npy", tmp_path / "x/s2.npy"):
        done = cli("calibration-diff", samples.ONNX.model, tmp_path / "y", "-i", f"image={tmp_path}/x", "--json", kept)
        assert done.code == 2 and np.load(kept).ndim > 1
