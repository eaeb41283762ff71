import json
import re

import numpy as np
import onnx
import pytest
from onnx import helper

from mslite_tool import samples
from mslite_tool.dropin.affinity import choose_cores
from mslite_tool.profiling.device import parse_profile


@pytest.fixture
def echo(cli, tmp_path):
    """Runs a model whose two outputs, y and z, are its input."""
    values = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, "n"]) for name in ("x:0", "y", "z")]
    nodes = [helper.make_node("Identity", ["x:0"], [name], f"copy/{name}") for name in "yz"]
    graph = helper.make_graph(nodes, "echo", values[:1], values[1:])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), tmp_path / "echo.onnx")

    def run(x, calibration, *flags):
        np.float32(x).tofile(tmp_path / "x.bin")
        (tmp_path / "out.txt").write_text(calibration)
        files = f"--inDataFile={tmp_path / 'x.bin'}", f"--benchmarkDataFile={tmp_path / 'out.txt'}"
        return cli(f"--modelFile={tmp_path / 'echo.onnx'}", f"--inputShape=x:0:1,{len(x)}", *files, *flags)

    return run


def test_the_accuracy_report_line_by_line(echo):
    result = echo([3, 4], "z 3 1 2 1\n3 4\ny 2 1 2\n3 4.01\n", "--cosineDistanceThreshold=0.9")
    assert result.code == 0
    assert "AccuracyThreshold = 0.5\n" in result.out
    bias, cosine = result.out.partition("MarkAccuracy\n")[2].split("\n\n", 1)
    assert bias.splitlines() == [
        "InData 0: 3 4 ",
        "================ Comparing Output data ================",
        "Data of node y : 3 4 ",
        "Mean bias of node/tensor y : 0.249382%",  # 0.01 / 4.01 in float32; the equal element does not count
        "Data of node z : 3 4 ",
        "Mean bias of node/tensor z : 0%",
        "Mean bias of all nodes/tensors: 0.124691%",
        "=======================================================",
    ]
    assert "Mean cosine distance of node/tensor z : 100%\nCosine distance of all nodes/tensors: 0.999999" in cosine
    assert cosine.endswith("=\n\nRun Benchmark echo.onnx Success.\n")


@pytest.mark.parametrize(
    ("x", "calibration", "flags", "cause"),
    [
        ([1, 2], "y 2 1 2\n1 4\nz 2 1 2\n1 2\n", [], "Mean bias of all nodes/tensors is too big: 25%"),
        ([1, np.nan], "y 2 1 2\n1 2\nz 2 1 2\n1 2\n", [], "Output tensor has nan or inf data, compare fail"),
        ([1, 2], "y 2 1 2\n1 nan\nz 2 1 2\n1 2\n", [], "not finite"),
        ([1, 2], "y 2 1 2\n1 2\n", [], "exactly the model's outputs"),
        ([1, 2], "y 1 2\n1 2\nz 2 1 2\n1 2\n", [], "output 'y' has shape [1, 2]"),
        (
            [0, 0],
            "y 2 1 2\n1 2\nz 2 1 2\n0 0\n",
            ["--accuracyThreshold=100", "--cosineDistanceThreshold=0.9"],
            "Mean cosine distance of all nodes/tensors is too small: 0.5",
        ),
    ],
)
def test_failed_checks(echo, x, calibration, flags, cause):
    result = echo(x, calibration, *flags)
    assert result.code == 255
    assert result.out.endswith("Run MarkAccuracy error: -1\n")
    assert cause in result.err
    assert result.err.endswith("Run Benchmark echo.onnx Failed : -1\n")


def test_fp16_rounds_the_values(echo):
    assert "Data of node y : 2048 " in echo([2049], "y 1 1\n2048\nz 1 1\n2048\n", "--enableFp16=true").out


def test_timing_tables_read_back_as_a_profile(cli):
    result = cli("benchmark", f"--modelFile={samples.TFLITE.model}", "--loopCount=2", "--timeProfiling=true")
    lines = result.out.splitlines()
    time = r"\d+\.\d{3}000 ms"
    summary = (
        f"Model = digits_int8.tflite, NumThreads = 2, MinRunTime = {time}, MaxRuntime = {time}, AvgRunTime = {time}"
    )
    assert re.fullmatch(summary, lines[-2])
    assert (result.code, lines[-1]) == (0, "Run Benchmark digits_int8.tflite Success.")
    by_name, by_type = ([line.split() for line in table.splitlines()[1:]] for table in result.out.split("-" * 73)[1:])
    assert by_name[0] == ["opName", "avg(ms)", "percent", "calledTimes", "opTotalTime"]
    assert sum(float(row[2]) for row in by_name[1:]) == pytest.approx(1, abs=1e-4)
    assert next(row[3] for row in by_type if row[0] == "CONV_2D") == "8"
    names = [node.name for node in parse_profile(result.out).nodes]
    assert (len(names), names) == (17, sorted(names))


@pytest.mark.parametrize(
    ("flag", "cause", "ending"),
    [
        ("--enableParallel=true", "--enableParallel is not supported", "--timeProfiling=false"),
        ("--loopCount=many", "--loopCount must be a whole number", "--timeProfiling=false"),
        ("--loopCount", "needs a value", "--timeProfiling=false"),
        ("--device=GPU", "--device=GPU is not supported", "Benchmark init Error : -1"),
        ("--loopCount=0", "must be greater than 0", "Benchmark init Error : -1"),
        ("--cpuCoreList=99999", "--cpuCoreList", "Benchmark init Error : -1"),
        ("--benchmarkDataType=DOUBLE", "use FLOAT or INT32", "Benchmark init Error : -1"),
        ("--inputShapes=1,2:3", "has 2 shapes", "Failed : -1"),
        ("--inputShape=other:1", "with a name among 'image'", "Failed : -1"),
        ("--inDataFile=missing.bin", "No such file", "Failed : -1"),
        (f"--inDataFile={samples.ONNX.input}", "takes 4,096", "Failed : -1"),
    ],
)
def test_refusals(cli, flag, cause, ending):
    result = cli(f"--modelFile={samples.ONNX.model}", flag)
    assert result.code == 255
    assert cause in result.err
    assert result.err.endswith(f"{ending}\n")


@pytest.fixture
def dumping(cli, tmp_path, monkeypatch):
    np.load(samples.ONNX.input).tofile(tmp_path / "x.bin")
    monkeypatch.setenv("MINDSPORE_DUMP_CONFIG", str(tmp_path / "config.json"))

    def run(model=samples.ONNX.model, **settings):
        settings = {"common_dump_settings": {"path": str(tmp_path), **settings}}
        (tmp_path / "config.json").write_text(json.dumps(settings))
        return cli(f"--modelFile={model}", f"--inDataFile={tmp_path / 'x.bin'}", "--loopCount=1")

    return run


def test_dumps_of_chosen_layers_go_to_a_new_folder_each_time(dumping, tmp_path):
    for number in "01":
        result = dumping(dump_mode=1, net_name="net", kernels=["stem/conv"])
        assert f"Dumped file is saved to : {tmp_path / 'net' / number}\n" in result.out
    files = sorted((tmp_path / "net" / "1").iterdir())
    assert [file.name for file in files] == [
        "stem.conv_input_0_shape_1_1_32_32_Float32_NCHW.bin",
        "stem.conv_input_1_shape_12_1_3_3_Float32_KCHW.bin",
        "stem.conv_input_2_shape_12_Float32_NCHW.bin",
        "stem.conv_output_0_shape_1_12_32_32_Float32_NCHW.bin",
    ]
    assert files[0].read_bytes() == (tmp_path / "x.bin").read_bytes()


def test_calibration_diff_finds_the_fault_in_a_dump(cli, dumping, tmp_path):
    assert dumping(samples.FAULTY.model, dump_mode=0, input_output=2).code == 0
    command = "calibration-diff", samples.ONNX.model, tmp_path / "default" / "0", "--input", samples.ONNX.input
    assert json.loads(cli(*command, "--json", "-").out)["culprits"][0]["layer"] == samples.FAULTY_LAYER


def test_long_and_colliding_names_are_dumped_and_read_back(cli, dumping, tmp_path):
    model = onnx.load(samples.ONNX.model)
    for node, name in zip(model.graph.node, ["a/b", "a.b", "A.B", "层" * 90, "层" * 91], strict=False):
        node.name = name
    onnx.save(model, path := tmp_path / "m.onnx")
    assert dumping(path, dump_mode=0).code == 0
    result = cli("calibration-diff", path, tmp_path / "default" / "0", "--input", samples.ONNX.input, "--json", "-")
    assert [tensor["verdict"] for tensor in json.loads(result.out)["tensors"]] == ["pass"] * 20


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, '"dump_mode" is required'),
        ({"dump_mode": 0, "kernels": ["a"]}, "should be 1"),
        ({"dump_mode": 0, "input_output": 3}, "0, 1 or 2"),
        ({"dump_mode": 0, "path": 7}, '"path" cannot be 7'),
        ({"dump_mode": 1, "kernels": ["a"]}, "no such layer"),
    ],
)
def test_a_bad_dump_config(dumping, settings, cause):
    result = dumping(**settings)
    assert result.code == 255
    assert cause in result.err


@pytest.mark.parametrize(
    ("threads", "mid", "cores"), [(1, False, {4}), (2, False, {2, 3, 4}), (2, True, {2, 3}), (9, True, {0, 1, 2, 3, 4})]
)
def test_cores_are_chosen_by_class(threads, mid, cores):
    assert choose_cores(dict(enumerate([1, 1, 2, 2, 3])), threads, mid) == cores


@pytest.mark.parametrize("suffix", ["ms", "tflite"])
def test_upstreams_own_test_files(cli, shared_cases, suffix):
    stem = shared_cases / "calibration" / "upstream" / "mindrt_parallel_model"
    flags = f"--modelFile={stem}.{suffix}", f"--inDataFile={stem}.bin", f"--benchmarkDataFile={stem}.out"
    result = cli("benchmark", *flags, "--cosineDistanceThreshold=0.9999")
    assert result.code == 0
    assert float(re.search(r"Mean bias of all nodes/tensors: (.*)%", result.out)[1]) < 0.01


def test_upstream_s_other_flags_pass_at_their_defaults(cli):
    flags = "--interOpParallelNum=1 --enableParallelPredict=false --configFile= --enableParallel=false --workersNum=4"
    done = cli(f"--modelFile={samples.MSLITE.model}", "--loopCount=1", "--inputShapes=1,32,32,1", *flags.split())
    assert done.code == 0
    assert "\nCalibDataType = FLOAT\nResize Dims: 1 32 32 1 \nstart unified benchmark run\nPrepareTime" in done.out
