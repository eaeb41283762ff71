import csv
import io
import itertools
import json

import pytest

from mslite_tool import samples
from mslite_tool.profiling import roofline
from tests.cli.onnx_files import write_onnx
from tests.profiling.models import save_convnet
from tests.profiling.test_device import MINDSPORE

QUICK = ("--loops", 2, "--warmup", 0, "--threads", 1)


@pytest.fixture(autouse=True)
def small_probes(monkeypatch):
    monkeypatch.setattr(roofline, "_WORKING_SETS", (1 << 12, 1 << 16))


@pytest.fixture
def model(tmp_path):
    return save_convnet(tmp_path / "model.onnx", shape=(1, 16, 8, 8))


def report(cli, *arguments):
    result = cli("benchmark", *arguments, "--json", "-")
    assert result.code == 0, result.err
    return json.loads(result.out)


def test_the_json_has_every_layer_and_says_whose_time_it_is(cli, model):
    found = report(cli, model, *QUICK)
    layers = [row for row in found["layers"] if row["kind"] == "layer"]
    assert (found["schema"], found["runtime"], found["threads"], found["others"]) == (1, "mslite-tool", 1, [])
    assert [row["name"] for row in layers] == ["conv1", "relu", "conv2", "pool", "softmax"]
    assert all((row["ms"] == 0) == (row["ran_on"] in ("fused", "folded")) for row in layers)
    assert sum(row["macs"] for row in layers) == 16 * 8 * 8 * 16 * (9 + 1)
    assert sum(row["share"] for row in found["layers"]) == pytest.approx(1)
    assert sum(op["ms"] for op in found["ops"]) == pytest.approx(sum(row["ms"] for row in found["layers"]))
    assert found["latency_ms"]["runs"] == 2
    assert found["plan_check"]["passed"]
    assert min(found[key] for key in ("load_ms", "prepare_ms", "first_run_ms", "peak_memory_bytes")) > 0


def test_no_fuse_times_each_layer(cli, model):
    assert all(row["ms"] for row in report(cli, model, *QUICK, "--no-fuse")["layers"] if row["kind"] == "layer")


def test_the_text_report(cli):
    result = cli("benchmark", samples.TFLITE.model, *QUICK, "--all-layers")
    assert result.code == 0
    assert result.out.startswith("digits_int8.tflite: mslite-tool's kernels")
    for text in ("median", "of 2 runs", "SOFTMAX-15", "GFLOP/s", "int8 GOP/s", "profiling overhead"):
        assert text in result.out
    assert "random values" in result.err


def test_runtimes_threads_and_shapes_are_swept_together(cli, tmp_path):
    path = save_convnet(tmp_path / "model.onnx")
    sweep = ("--runtime", "reference,onnxruntime", "--threads", "1,2", "--shape", "1,16,4,4", "--shape", "1,16,6,6")
    result = cli("benchmark", path, "--loops", 1, *sweep, "--json", tmp_path / "out.json")
    found = json.loads((tmp_path / "out.json").read_text())
    points = [(each["shapes"]["x"][-1], each["threads"], each["runtime"]) for each in (found, *found["others"])]
    assert points == list(itertools.product((4, 6), (1, 2), ("reference", "onnxruntime")))
    assert all(text in result.out for text in ("NumPy reference", "ONNX Runtime", "#8", "x=1x16x6x6", "conv1"))


def test_litert_has_a_latency_but_no_layers(cli):
    result = cli("benchmark", samples.TFLITE.model, *QUICK, "--runtime", "litert")
    assert "LiteRT" in result.out.splitlines()[0]
    assert "reports no per-layer times" in result.out


def test_csv_and_trace(cli, model, tmp_path):
    result = cli("benchmark", model, *QUICK, "--csv", "-", "--trace", tmp_path / "trace.json")
    rows = list(csv.DictReader(io.StringIO(result.out)))
    spans = [event for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"] if event["ph"] == "X"]
    assert {span["name"] for span in spans} == {r["name"] for r in rows if float(r["ms"]) and r["kind"] != "overhead"}
    assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-6 for a, b in itertools.pairwise(spans))


def test_device_profiles_are_shown_and_compared(cli, tmp_path):
    before, after, stored = tmp_path / "before.log", tmp_path / "after.log", tmp_path / "old.json"
    before.write_text(MINDSPORE.replace("some new node", "[red]\x9b2J"))
    after.write_text(before.read_text().replace("0.150000", "0.300000").replace("1.500000", "3.000000"))
    command = ("benchmark", samples.TFLITE.model, "--profile")
    shown = cli(*command, before, "--json", stored)
    assert "MindSpore Lite, from before.log" in shown.out
    assert r"[red]\x9b2J" in shown.out
    assert cli(*command, before, "--baseline", stored).code == 0
    slower = cli(*command, after, "--baseline", stored)
    assert slower.code == 1
    assert "SOFTMAX-15" in slower.out.partition("FAIL: 18.7% slower")[2]
    assert cli(*command, after, "--baseline", stored, "--max-regression", "20%").code == 0
    assert (
        json.loads(cli(*command, after, "--baseline", stored, "--json", "-").out)["comparisons"][0]["passed"] is False
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--runtime", "fast"], "no runtime 'fast'"),
        (["--runtime", "litert"], "TFLite models only"),
        (["--runtime", "onnxruntime", "--precision", "fp16"], "--precision fp16 applies"),
        (["--threads", "1,0"], "--threads takes"),
        (["--max-time", "nan"], "--max-time"),
        (["--max-regression", "5%"], "needs --baseline"),
        (["--baseline", "MODEL", "--max-regression", "lots"], "percentage"),
        (["--baseline", "MODEL"], "is not a report"),
        (["--profile", "missing.csv"], "No such file"),
        (["--json", "MODEL"], "will not write over"),
        (["--json", "-", "--csv", "-"], "different destinations"),
        (["--shape", "a=1"] * 2 + ["--shape", "b=1"] * 3, "to sweep shapes"),
    ],
)
def test_bad_usage(cli, model, arguments, cause):
    result = cli("benchmark", model, *(model if each == "MODEL" else each for each in arguments))
    assert (result.code, result.out) == (2, "")
    assert cause in result.err


@pytest.mark.parametrize(
    "stored",
    [
        [],
        {"schema": 2},
        {"schema": 1, "passed": True},
        {"schema": 1, "latency_ms": {"median": -1}, "layers": []},
        {"schema": 1, "latency_ms": {"median": 1}, "layers": [{"name": "a", "op": "b", "ran_on": "kernel"}]},
    ],
)
def test_a_bad_baseline(cli, model, tmp_path, stored):
    (tmp_path / "old.json").write_text(json.dumps(stored))
    result = cli("benchmark", model, "--baseline", tmp_path / "old.json")
    assert result.code == 2
    assert "old.json" in result.err


def test_no_fuse_applies_to_onnx_runtime_too(cli):
    flags = "--runtime", "onnxruntime", "--loops", "2", "--no-fuse", "--json", "-"
    report = json.loads(cli("benchmark", samples.ONNX.model, *flags).out)
    assert "unfused" in report["title"] and {row["ran_on"] for row in report["layers"]} == {"kernel"}


def test_time_is_summed_by_module(cli, tmp_path):
    graph = """g (float[64, 64] x) => (float[64, 64] y) {
        ["/body/one/MatMul"] a = MatMul(x, x) ["/head/MatMul"] b = MatMul(a, x) ["/body/two/MatMul"] y = MatMul(b, x)
    }"""
    model = write_onnx(tmp_path / "m.onnx", graph)
    found = report(cli, model, *QUICK)
    modules = {each["module"]: each for each in found["modules"]}
    assert list(modules) == ["body", "body.one", "body.two", "head"]
    inside = [row["ms"] for row in found["layers"] if row["name"].startswith("/body/")]
    assert (modules["body"]["ms"], modules["body"]["macs"]) == (pytest.approx(sum(inside)), 2 * 64**3)
    assert "\n  body.two " in cli("benchmark", model, *QUICK).out
