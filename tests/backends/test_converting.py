"""MNN and ncnn, through their converters."""

import json
import sys

import numpy as np
import onnxruntime
import pytest

import mslite_tool
from mslite_tool import samples
from mslite_tool.backends import RunOptions, open_runtime
from mslite_tool.backends.apart import Apart
from mslite_tool.importers import read_model
from mslite_tool.runtime.work import Work
from tests.cli.onnx_files import write_onnx
from tests.quantisation.models import classifier

MODEL, INPUT = samples.ONNX.model, samples.ONNX.input


@pytest.mark.parametrize("name", ["mnn", "ncnn"])
def test_their_results_are_onnx_runtimes(name):
    graph = read_model(MODEL)
    feeds = {graph.inputs[0]: np.load(INPUT)}
    (expected,) = onnxruntime.InferenceSession(MODEL).run(None, feeds)
    (got,) = open_runtime(name, graph, RunOptions(plain_kernels=True)).run(feeds).values()
    np.testing.assert_allclose(np.reshape(got, expected.shape), expected, atol=1e-4)


@pytest.mark.parametrize(("name", "is_half"), [("mnn", 0), ("ncnn", 0), ("mnn:--fp16", 1), ("ncnn:fp16=1", 1)])
def test_a_sound_model_passes_at_the_precision_that_the_options_give(name, is_half):
    report = mslite_tool.compare(MODEL, name, INPUT)
    assert report.passed and ("fp16" in str(report).splitlines()[0] or "float16" in str(report)) == is_half


@pytest.mark.parametrize("name", ["mnn", "ncnn"])
def test_a_model_that_they_cannot_take_does_not_pass(cli, tmp_path, name):
    model = write_onnx(tmp_path / "m.onnx", "g (float[1, 4] x) => (float[1, 4] y) { [odd] y = Hardmax(x) }")
    done = cli("calibration-diff", model, name)
    assert done.code != 0 and "PASS" not in done.out


def modules_after_a_conversion():
    import tempfile
    from contextlib import chdir

    from mslite_tool.backends.converting import Conversion
    from mslite_tool.backends.mnn import Mnn

    graph = read_model(MODEL)
    inputs = ((graph.inputs[0], np.load(INPUT).shape, np.dtype("f")),)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Mnn.open(Conversion(MODEL.absolute(), graph.format, inputs, graph.outputs, (), 1, True))
    return list(sys.modules)


def test_mnns_usage_log_is_not_loaded():
    with Apart() as apart:
        modules = apart.call(Work(), modules_after_a_conversion)
    assert "MNN" in modules and not [each for each in modules if each.startswith(("MNN.tools", "aliyun"))]


def test_no_layer_is_blamed_for_how_a_converter_stores_integers(cli, tmp_path):
    classifier().save(tmp_path).quantise(model := tmp_path / "int8.onnx")
    done = cli("inspect", model, "--target", "mnn", "--json", "-")
    assert not [each for each in json.loads(done.out)["target"]["problems"] if each["kind"] == "wrong"]


def test_a_scalar_input_reaches_ncnn(cli, tmp_path):
    model = write_onnx(tmp_path / "m.onnx", "g (float[1, 4] x, float k) => (float[1, 4] y) { y = Mul(x, k) }")
    assert cli("inspect", model, "--target", "ncnn").code == 0
