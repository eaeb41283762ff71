import sys

import numpy as np
import onnx
import pytest

from mslite_tool import samples
from mslite_tool.backends import RunOptions, open_runtime, runtime_class
from mslite_tool.errors import InputError, ModelError
from mslite_tool.importers import read_model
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
    with pytest.raises(InputError, match="choose from mslite-tool, litert, onnxruntime, openvino"):
        runtime_class("other")
    with pytest.raises(ModelError, match=r"ONNX Runtime .* cannot run this model"):
        open_runtime("onnxruntime", graph).run({"image": np.zeros(3, np.float32)})
