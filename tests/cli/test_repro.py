"""What --repro gives away, and that it shows the fault."""

import json
import shlex

import numpy as np
import onnx
import pytest

from mslite_tool import samples
from tests.diagnosis.devices import CNN, Net, normal
from tests.importers.onnx.models import parse

FAULTY = CNN.but(w1=CNN.weights["w1"].swapaxes(2, 3))


@pytest.fixture
def repro(cli, tmp_path, monkeypatch):
    """Writes it for a net and a reference; gives the notes, and the report of its script."""
    monkeypatch.chdir(tmp_path)

    def run(model, reference, given):
        if isinstance(reference, dict):
            np.savez("dump.npz", **reference)
            reference = "dump.npz"
        if isinstance(given, np.ndarray):
            np.save("x.npy", given)
            given = "x.npy"
        done = cli("calibration-diff", model, reference, "-i", given, "--repro", "out")
        assert done.code == 1
        if not (script := tmp_path / "out/repro.sh").exists():
            return done.err, None
        assert str(tmp_path) not in script.read_text()
        monkeypatch.chdir("out")
        words = shlex.split(script.read_text().partition("exec mslite-tool")[2])[:-1]
        report = json.loads(cli(*words, "--json", "-").out)
        monkeypatch.chdir(tmp_path)
        return done.err, report

    return run


def nodes():
    return [node.name for node in onnx.load("out/model.onnx").graph.node]


def holds(values):
    return any(np.isin(values, each).mean() > 0.1 for each in np.load("out/inputs.npz").values())


@pytest.mark.parametrize("form", ["model", "every layer", "outputs"])
def test_it_has_the_named_layer_alone_on_random_input(repro, tmp_path, form):
    references = {
        "model": FAULTY.save(tmp_path / "other.onnx"),
        "every layer": FAULTY.dump(),
        "outputs": FAULTY.dump("y"),
    }
    notes, report = repro(CNN.save(tmp_path / "m.onnx"), references[form], CNN.x)
    first = next(iter(CNN.layers))
    assert (nodes(), holds(CNN.x), "inputs.npz: random numbers" in notes) == ([first.upper()], False, True)
    assert [each["layer"] for each in report["culprits"]] == nodes()
    onnx.checker.check_model("out/model.onnx")
    (x,) = np.load("out/inputs.npz").values()
    for file, net in ("ours", CNN), ("reference", FAULTY):
        right = Net(net.layers, net.weights, x).dump()[first]
        np.testing.assert_allclose(np.load(f"out/{file}.npz")[first], right, atol=1e-5)


def test_the_users_data_goes_in_only_if_nothing_else_shows_the_fault(repro, tmp_path):
    dump = CNN.dump()
    notes, report = repro(CNN.save(tmp_path / "m.onnx"), dump | {"y": dump["y"] + normal(*dump["y"].shape)}, CNN.x)
    assert (nodes(), report["verdict"], "your own data" in notes) == (["Y"], "fail", True)
    assert "your own data" in (tmp_path / "out/README.txt").read_text()


def test_it_has_no_metadata(repro, tmp_path):
    model = onnx.load(CNN.save(tmp_path / "m.onnx"))
    model.doc_string = model.graph.doc_string = model.graph.name = model.producer_name = "secret"
    for each in (model, *model.graph.node, *model.graph.initializer, *model.graph.input):
        each.doc_string = "secret"
        each.metadata_props.add(key="trace", value="secret")
    model.functions.add(name="secret", domain="local")
    onnx.save(model, "m.onnx")
    assert repro("m.onnx", FAULTY.dump(), CNN.x)[1]["verdict"] == "fail"
    assert not any(b"secret" in each.read_bytes() for each in (tmp_path / "out").iterdir())


def test_another_format_needs_no_input_of_the_whole_model(repro, tmp_path):
    _, report = repro(samples.TFLITE.model, samples.FAULTY.model, samples.TFLITE.input)
    assert (report["model"], report["verdict"], len(report["tensors"])) == ("model.tflite", "fail", 2)
    names = {each.name for each in (tmp_path / "out").glob("[!.]*")}
    assert names == {"model.tflite", "inputs.npz", "ours.npz", "reference.npz", "repro.sh", "README.txt"}


def test_nothing_is_written_for_a_fault_outside_the_model(repro, tmp_path):
    turned = Net(CNN.layers, CNN.weights, CNN.x[:, ::-1].copy())
    notes, _ = repro(CNN.save(tmp_path / "m.onnx"), turned.dump("y"), CNN.x)
    assert ("no layer is at fault" in notes, (tmp_path / "out").exists()) == (True, False)


def test_a_failed_probe_is_saved(repro, cli, tmp_path):
    x = np.abs(normal(1, 40))
    model, source = (Net({"y": (op, "x")}, x=x).save(tmp_path / f"{op}.onnx") for op in ("Abs", "Relu"))
    notes, report = repro(model, source, x)
    assert ("values of both signs" in notes, report["verdict"]) == (True, "fail")
    assert cli("calibration-diff", model, source, "-i", "out/probe.npz", "--no-probe").code == 1
    assert cli("calibration-diff", model, source, "-i", "x.npy", "--no-probe").code == 0


def test_single_numbers_and_masks_are_scrambled_too(repro, tmp_path):
    text = "g (float[1,1] age, float[1,40] seen) => (float[1,40] y) {{ y = {}(age, seen) }}"
    for op in "Add", "Sub":
        onnx.save(parse(text.format(op)), f"{op}.onnx")
    np.savez("row.npz", age=np.float32([[47]]), seen=(seen := np.float32(normal(1, 40) > 0)))
    assert "inputs.npz: random numbers\n" in repro("Add.onnx", "Sub.onnx", "row.npz")[0]
    saved = np.load("out/inputs.npz")
    assert (saved["age"].item() < 2, np.array_equal(saved["seen"], seen)) == (True, False)


def test_a_layer_within_a_function_is_not_cut_out(repro):
    text = """g (float[1,8] x) => (float[1,8] y) {{ y = local.f(x) }}
        <domain: "local", opset_import: ["": 18]> f (a) => (b) {{ t = {}(a) b = Neg(t) }}"""
    for op in "Tanh", "Sigmoid":
        onnx.save(parse(text.format(op)), f"{op}.onnx")
    assert "nothing is written" in repro("Tanh.onnx", "Sigmoid.onnx", normal(1, 8))[0]


def test_no_report_replaces_a_script(cli, tmp_path):
    (script := tmp_path / "device.py").write_text("precious")
    done = cli("calibration-diff", samples.ONNX.model, samples.ONNX.model, "--json", script)
    assert (done.code, script.read_text()) == (2, "precious")


@pytest.mark.parametrize("folder", ["data", "data/out"])
def test_it_stays_out_of_the_data_set(cli, tmp_path, folder):
    (tmp_path / "data").mkdir()
    np.save(tmp_path / "data/a.npy", CNN.x)
    models = CNN.save(tmp_path / "m.onnx"), FAULTY.save(tmp_path / "other.onnx")
    done = cli("calibration-diff", *models, "-i", tmp_path / "data", "--repro", tmp_path / folder)
    assert (done.code, "count as samples" in done.err) == (2, True)
    assert [each.name for each in (tmp_path / "data").iterdir()] == ["a.npy"]
