"""Quantising again with a recipe gives the error that the report claims."""

import json
from pathlib import Path

import numpy as np
import pytest
from onnxruntime.quantization import QuantFormat

from mslite_tool.importers import read_model
from tests.importers.tflite import files as tfl
from tests.quantisation.models import channels_last, claimed, classifier, encoder, relative_error

FILES = Path(__file__).with_name("files")  # from ai-edge-quantizer and MindSpore Lite's converter; see make.py
OUTLIERS = classifier(flaw="outlier channels")


def followed(repair, subject, quantise, *flags, leaves=0.1):
    """`quantise` is first called with no keywords, and then with the recipe's."""
    before = subject.error(quantise(Path("int8.onnx").resolve()))
    result = repair("--recipe", "recipe.json", *flags)
    again = quantise(Path("again.onnx").resolve(), **(recipe := json.loads(Path("recipe.json").read_text())))
    for optimised in (False, True):
        assert subject.error(again, optimised) == pytest.approx(claimed(result.report, "after"), rel=0.25)
    assert subject.error(again) < leaves * before
    return recipe


@pytest.mark.parametrize("form", list(QuantFormat), ids=str)
def test_nodes_to_exclude(here, repair, form):
    def quantise(path, **recipe):
        return OUTLIERS.quantise(path, quant_format=form, reduce_range=form is QuantFormat.QOperator, **recipe)

    recipe = followed(repair, OUTLIERS.save(here), quantise, "--max-float", "15%")
    assert {"depthwise", "depthwise_relu", "pointwise"} <= set(recipe["nodes_to_exclude"])


def test_per_channel(here, repair):
    subject = classifier(flaw="dead channel").save(here)

    def quantise(path, **recipe):
        return subject.quantise(path, **{"per_channel": False} | recipe)

    assert followed(repair, subject, quantise, "--max-float", "0%") == {"nodes_to_exclude": [], "per_channel": True}


def test_a_mask(here, repair):
    assert {"hide", "softmax"} <= set(followed(repair, encoder().save(here), encoder().quantise)["nodes_to_exclude"])


def test_quantize_dynamic(here, repair):
    subject = classifier(flaw="dead channel").but(w5=lambda w: np.where(w == w[0, 0], 100, w)).save(here)
    recipe = followed(repair, subject, subject.quantise_dynamically, "--max-float", "40%")
    assert {"depthwise", "head_MatMul"} <= set(recipe["nodes_to_exclude"])


def test_calibrating_again_is_one_step(here, repair):
    subject = classifier().save(here)
    subject.quantise(here / "int8.onnx", subject.scaled(255))
    result = repair("--recipe", "recipe.json", "--max-float", "0%")
    assert (len(result.report["steps"]), "calibrate on these samples" in result.out) == (1, True)
    again = subject.quantise(here / "again.onnx", subject.samples)
    assert subject.error(again) == pytest.approx(claimed(result.report, "after"), rel=0.25)


@pytest.mark.parametrize(("nameless", "words"), [(99, "these have none"), (3, "The recipe lacks 'c'")])
def test_nameless_nodes_are_owned_up_to(here, repair, nameless, words):
    subject = OUTLIERS.but()
    for node in subject.model.graph.node[:nameless]:
        node.name = ""
    subject.save(here).quantise(here / "int8.onnx")
    result = repair("--recipe", "recipe.json")
    assert words in result.out + result.err


@pytest.fixture
def stored(repair):
    np.save("x.npy", channels_last(OUTLIERS.samples))

    def run(suffix, *flags, source=None):
        names = {"model": FILES / f"quantised.{suffix}", "source": source or FILES / f"float.{suffix}"}
        return repair("--recipe", "recipe", *flags, samples="x.npy", **names)

    return run


def litert_error(name):
    content = (FILES / name).read_bytes()
    ends = tfl.Interpreter(model_content=content)
    (x_scale, x_zero), (y_scale, y_zero) = (
        details[0]["quantization"] for details in (ends.get_input_details(), ends.get_output_details())
    )
    raw = np.clip(np.rint(channels_last(OUTLIERS.samples) / x_scale) + x_zero, -128, 127).astype(np.int8)
    return relative_error([(tfl.litert(content, [x])[0] * 1.0 - y_zero) * y_scale for x in raw], OUTLIERS.outputs())


def test_ai_edge_quantizer(stored):
    report = stored("tflite", "--quantiser", "ai-edge-quantizer").report
    assert Path("recipe").read_text() == (FILES / "tflite.recipe").read_text()
    assert claimed(report, "before") == pytest.approx(litert_error("quantised.tflite"), rel=0.1)
    assert claimed(report, "after") == pytest.approx(litert_error("mended.tflite"), rel=0.25)


def test_tensorflow_knows_a_layer_by_its_result(stored):
    assert stored("tflite").code == 0
    assert json.loads(Path("recipe").read_text()) == {"denylisted_nodes": ["net/depthwise", "net/pointwise"]}


@pytest.mark.parametrize("source", [None, "float.onnx"])
def test_mindspore_lite(here, stored, diff, source):
    OUTLIERS.save(here)
    report = stored("ms", source=source).report
    assert Path("recipe").read_text() == (FILES / "ms.recipe").read_text()
    mended = read_model(FILES / "mended.ms")
    assert [x.name for x in mended.layers if any(mended.tensors[name].quant for name in x.inputs)] == ["wide"]
    error = diff(model=FILES / "mended.ms", samples="x.npy").report["results"]["error"]
    assert claimed(report, "after") == pytest.approx(error, rel=0.05)


def test_the_names_must_be_those_that_the_quantiser_sees(here, stored):
    OUTLIERS.save(here)
    result = stored("tflite", source="float.onnx")
    assert (result.code, "the float TFLite model" in result.err) == (2, True)
