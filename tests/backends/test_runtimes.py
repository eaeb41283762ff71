import re
import sys
from importlib.util import find_spec

import numpy as np
import onnx
import onnxruntime
import pytest

import mslite_tool
from mslite_tool import backends, samples
from mslite_tool.backends import RunOptions, open_runtime, runtime_class
from mslite_tool.backends.onnx_runtime import OnnxRuntime
from mslite_tool.backends.other_model import takes_channels_last
from mslite_tool.errors import InputError, ModelError
from mslite_tool.importers import read_model
from tests.diagnosis.devices import CNN
from tests.profiling.models import FEEDS, save_convnet


def load(sample):
    graph = read_model(sample.model)
    return graph, {graph.inputs[0]: np.load(sample.input)}


@pytest.mark.parametrize(("name", "sample"), [("onnxruntime", samples.ONNX), ("litert", samples.TFLITE)])
def test_exposed_tensors_have_our_names_and_the_references_values(name, sample):
    graph, feeds = load(sample)
    options = RunOptions(plain_kernels=True)
    theirs, ours = (open_runtime(each, graph, options).run(feeds, graph.layer_outputs) for each in (name, "reference"))
    assert set(theirs) == set(ours) == set(graph.layer_outputs)
    for key, value in theirs.items():
        assert value.dtype == ours[key].dtype
        np.testing.assert_allclose(value, ours[key], atol=1e-4, err_msg=key)


def test_tensors_inside_xnnpack_are_exposed():
    graph, feeds = load(samples.TFLITE)
    fast, plain = (
        open_runtime("litert", graph, RunOptions(plain_kernels=each)).run(feeds, graph.layer_outputs)
        for each in (False, True)
    )
    first_convolution = graph.layers[1].outputs[0]
    assert set(fast) == set(plain)
    np.testing.assert_allclose(fast[first_convolution], plain[first_convolution], atol=1)


def test_litert_follows_the_shape_of_its_feeds():
    graph, feeds = load(samples.TFLITE)
    runtime = open_runtime("litert", graph, RunOptions(plain_kernels=True))
    ((name, single),) = runtime.run(feeds).items()
    double = runtime.run({key: np.concatenate([x, x]) for key, x in feeds.items()})[name]
    np.testing.assert_array_equal(double.ravel(), np.tile(single.ravel(), 2))


def test_onnx_runtime_finds_external_weights_when_exposing(tmp_path):
    path = save_convnet(tmp_path / "model.onnx")
    expected = open_runtime("onnxruntime", read_model(path)).run(FEEDS)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights", size_threshold=0)
    exposed = open_runtime("onnxruntime", graph := read_model(path)).run(FEEDS, graph.layer_outputs)
    assert list(expected) == ["softmax_out"]
    np.testing.assert_allclose(exposed["softmax_out"], expected["softmax_out"], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "sample", "module", "package"),
    [
        ("onnxruntime", samples.ONNX, "onnxruntime", "onnxruntime"),
        ("litert", samples.TFLITE, "ai_edge_litert.interpreter", "ai-edge-litert"),
    ],
)
def test_a_missing_runtime_gets_its_install_command(monkeypatch, name, sample, module, package):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=f"pip install {package}$"):
        open_runtime(name, read_model(sample.model))


def test_refusals_name_the_cause():
    graph, _ = load(samples.ONNX)
    with pytest.raises(InputError, match="litert runs TFLite models only"):
        open_runtime("litert", graph)
    with pytest.raises(InputError, match="choose from mslite-tool, litert, mnn, ncnn, onnxruntime"):
        runtime_class("other")
    with pytest.raises(ModelError, match=r"ONNX Runtime .* cannot run this model"):
        open_runtime("onnxruntime", graph).run({"image": np.zeros(3, np.float32)})


@pytest.mark.parametrize(
    ("name", "sample", "package"),
    [
        ("openvino", samples.ONNX, "openvino"),
        ("onnxruntime:CPU", samples.ONNX, "onnxruntime"),
        ("tflite-micro", samples.TFLITE, "tflite_micro"),
    ],
)
def test_every_layer_is_compared_with_the_further_runtimes(name, sample, package):
    if not find_spec(package):
        pytest.skip(f"{name} is not installed")
    report = mslite_tool.compare(sample.model, name, sample.input).to_dict()
    assert (report["verdict"], report["unchecked"]) == ("pass", [])


def test_openvino_times_layers_and_loads_no_telemetry(cli):
    done = cli("benchmark", samples.ONNX.model, "--runtime", "openvino", "--loops", "3", "--all-layers")
    assert re.search(r"stem/conv +Conv\+BatchNormalization\+Relu .* Convolution", done.out)
    assert "openvino_telemetry" not in sys.modules


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("onnxruntime:abacus", "no provider 'abacus'.*cpu"),
        ("openvino:abacus", "no device"),
        ("reference:gpu", "no dev"),
    ],
)
def test_a_device_that_is_not_there_is_refused(name, problem):
    with pytest.raises(InputError, match=problem):
        open_runtime(name, read_model(samples.ONNX.model))


@pytest.mark.parametrize(
    "command", [("calibration-diff",), ("benchmark", "--runtime"), ("run", "--all-layers", "--runtime")]
)
def test_a_provider_that_takes_no_node_is_refused(cli, command):
    if "AzureExecutionProvider" not in onnxruntime.get_available_providers():  # it takes only remote calls
        pytest.skip("this build of ONNX Runtime has no provider that takes nothing")
    done = cli(command[0], samples.ONNX.model, *command[1:], "onnxruntime:azure")
    assert done.code == 2 and "takes no node" in done.err


def test_openvino_saves_float32_and_is_judged_at_its_own_precision(cli, tmp_path):
    """Its default session computes in bfloat16 on a CPU that has it."""
    graph, feeds = load(samples.ONNX)
    cli("run", samples.ONNX.model, "-i", samples.ONNX.input, "--runtime", "openvino", "-o", tmp_path / "y.npy")
    (right,) = onnxruntime.InferenceSession(samples.ONNX.model).run(None, feeds)
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), right, rtol=1e-4, atol=1e-7)
    shipped = open_runtime("openvino", graph)
    error = np.abs(shipped.run(feeds)[graph.outputs[0]] / right - 1).max()
    assert (error > 1e-4) == bool(shipped.precision) == shipped.title.endswith("16)")


def test_openvino_takes_an_input_that_is_not_used(tmp_path):
    model = onnx.load(samples.ONNX.model)
    model.graph.input.insert(0, onnx.helper.make_tensor_value_info("unused", onnx.TensorProto.FLOAT, [2]))
    onnx.save(model, tmp_path / "m.onnx")
    assert mslite_tool.compare(tmp_path / "m.onnx", "openvino").verdict == "pass"


PACKAGE = """
import onnxruntime
from mslite_tool import Backend

class Offset(Backend):
    name = "offset"
    formats = ("ONNX",)

    def run(self, inputs, names=None):
        results = onnxruntime.InferenceSession(self.path).run(None, inputs)
        return {name: each + 0.1 for name, each in zip(self.graph.outputs, results)}
"""


def test_another_package_adds_a_runtime(cli, tmp_path, monkeypatch):
    (tmp_path / "offset_runtime.py").write_text(PACKAGE)
    (info := tmp_path / "offset_runtime-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: offset-runtime\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[mslite_tool.backends]\noffset = offset_runtime:Offset\nodd = os:sep\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert cli("calibration-diff", samples.ONNX.model, "offset").code == 1
    assert "Latency" in cli("benchmark", samples.ONNX.model, "--runtime", "offset", "--loops", "2").out
    assert "not a subclass" in cli("calibration-diff", samples.ONNX.model, "odd").err


class Fusing(OnnxRuntime):
    """Its default session gets LEFT wrong, unless that layer's result is looked at."""

    name = ""

    def run(self, inputs, names=None):
        is_wrong = self.options.fuse and "left" not in (names or ())
        return (CNN.but(b2=np.zeros(8)) if is_wrong else CNN).dump(" ".join(names or self.graph.outputs))

    def remedies(self):
        yield "It is no cure.", self


def test_the_default_session_is_what_is_judged(tmp_path, monkeypatch):
    monkeypatch.setitem(backends._built_in(), "fusing", Fusing)
    report = mslite_tool.compare(CNN.save(tmp_path / "m.onnx"), "fusing", CNN.x).to_dict()
    assert (report["verdict"], report["culprits"][0]["span"]) == ("fail", ["LEFT", "GATE"])
    assert report["hints"][0]["text"].endswith("it goes away when 'left' is made an output.")


@pytest.mark.parametrize(("sample", "is_last"), [(samples.ONNX, False), (samples.TFLITE, True), (samples.MSLITE, True)])
def test_the_first_convolution_tells_an_inputs_layout(sample, is_last):
    graph = read_model(sample.model)
    assert takes_channels_last(graph, graph.inputs[0]) is is_last
