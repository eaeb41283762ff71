import pytest

from mslite_tool import samples
from tests.cli.onnx_files import write_onnx
from tests.targets.models import parted, save_float


@pytest.mark.parametrize("target", ["onnxruntime", "openvino", "mnn", "ncnn"])
def test_a_sound_model_runs(ask, target):
    done = ask(samples.ONNX.model, target)
    assert (done.code, done.found) == (0, []) and done.out.startswith("RUNS")


def test_each_layer_without_a_kernel_is_named(ask, tmp_path):
    graph = """g (double[4] x) => (double[4] y) {
        [first] a = Tan(x) [fine] b = Abs(a) [second] c = Asinh(b) [last] y = Neg(c) }"""
    done = ask(write_onnx(tmp_path / "m.onnx", graph), "onnxruntime")
    assert (done.code, [each["layer"] for each in done.fit["problems"]]) == (1, ["first", "second"])


def test_the_layer_that_parts_a_delegates_pieces_is_named(ask, tmp_path):
    done = ask(save_float(tmp_path / "m.tflite", parted("LOGISTIC", "SIGN")), "litert")
    assert (done.code, done.found) == (0, [("cpu", "SIGN")])
    assert done.fit["partitions"] == [["CONV_2D-0", "LOGISTIC-1", "CONV_2D-2"], ["CONV_2D-4"]]
