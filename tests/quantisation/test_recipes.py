"""Quantising again with a recipe gives the error that the report claims."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import QuantFormat, QuantType, quantize_dynamic
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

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


@pytest.mark.parametrize(("nameless", "words"), [(99, "model's have none"), (3, "The recipe lacks 'c'")])
def test_nameless_nodes_are_owned_up_to(here, repair, nameless, words):
    subject = OUTLIERS.but()
    for node in subject.model.graph.node[:nameless]:
        node.name = ""
    subject.save(here).quantise(here / "int8.onnx")
    result = repair("--recipe", "recipe.json")
    assert words in result.out + result.err


def forms_in(path):
    """Each node's type, with the types and the numbers of scales of the quantised tensors that it reads."""
    graph = onnx.load(path).graph
    stored, makers = {x.name: x for x in graph.initializer}, {name: x for x in graph.node for name in x.output}

    def form(name):
        parameters = makers[name].input[1:] if name in makers and makers[name].op_type == "DequantizeLinear" else [name]
        return [(stored[x].data_type, tuple(stored[x].dims)) for x in parameters if x in stored]

    return {x.name: [x.op_type, *map(form, x.input)] for x in graph.node if re.search("Conv|Gemm|MatMul", x.op_type)}


def stored_peak(path):
    arrays = map(onnx.numpy_helper.to_array, onnx.load(path).graph.initializer)
    return max(np.abs(each.astype(int)).max() for each in arrays if each.ndim > 1 and each.dtype.kind in "iu")


@pytest.mark.parametrize(
    "options",
    [
        {"nodes_to_exclude": ["stem", "stem_relu"]},
        {"nodes_to_exclude": ["head"], "activation_type": QuantType.QInt8, "reduce_range": True},
        {"nodes_to_exclude": ["stem", "stem_relu"], "quant_format": QuantFormat.QOperator, "reduce_range": True},
        {"activation_type": QuantType.QInt16},
        {"activation_type": QuantType.QInt8, "extra_options": {"ActivationSymmetric": True}},
        {"weight_type": QuantType.QUInt8, "reduce_range": True},
        {"dynamic": True, "nodes_to_exclude": ["stem"], "weight_type": QuantType.QUInt8},
        {"dynamic": True, "nodes_to_exclude": ["head_MatMul"], "weight_type": QuantType.QUInt8},
    ],
    ids=str,
)
def test_the_recipe_and_its_remark_hold_all_that_the_model_had(here, repair, options):
    """The second call has no keyword but those."""
    subject, options = classifier(flaw="outlier channels", opset=21).save(here), dict(options)

    def quantise(function, name, **keywords):
        if function == "quantize_dynamic":
            quantize_dynamic("float.onnx", name, **keywords)
        else:
            subject.quantise(here / name, **{"per_channel": False, "activation_type": QuantType.QInt8} | keywords)

    first = "quantize_dynamic" if options.pop("dynamic", False) else "quantize_static"
    static = {"activation_type": QuantType.QUInt8} if first == "quantize_static" else {}
    quantise(first, "int8.onnx", per_channel=True, **static | options)
    report = repair("--recipe", "recipe.json", "--max-float", "40%").report
    ((function, told),) = (
        x.groups() for each in report["warnings"] if (x := re.search(r"(quantize_\w+), with (.*)\.", each))
    )
    recipe = json.loads(Path("recipe.json").read_text())
    quantise(function, "again.onnx", **eval(f"dict({told})"), **recipe)

    assert set(options.get("nodes_to_exclude", [])) <= set(recipe["nodes_to_exclude"])
    changed = {name.removesuffix("_quant") for step in report["steps"] for name in step["layers"]}
    before, after = (
        {k: v for k, v in forms_in(x).items() if not k.startswith(tuple(changed))} for x in ("int8.onnx", "again.onnx")
    )
    assert (bool(changed), len(after) > 1, after) == (True, True, before)
    assert stored_peak("again.onnx") == stored_peak("int8.onnx")
    assert subject.error("again.onnx") == pytest.approx(claimed(report, "after"), rel=0.25)


def test_weights_in_blocks(here, repair):
    def quantise(**keywords):
        tool = MatMulNBitsQuantizer(onnx.load("float.onnx"), **keywords)
        tool.process()
        return tool.model.model

    subject = encoder(outlier=100.0).save(here)
    onnx.save(quantise(block_size=16, is_symmetric=True, nodes_to_exclude=["query"]), "int8.onnx")
    report = repair("--recipe", "recipe.json", "--max-float", "50%").report
    assert report["warnings"][-1].endswith("with bits=4, block_size=16, is_symmetric=True.")
    again = quantise(block_size=16, is_symmetric=True, **json.loads(Path("recipe.json").read_text()))
    assert "query" in [node.name for node in again.graph.node]
    assert subject.error(again) == pytest.approx(claimed(report, "after"), rel=0.25)


@pytest.fixture
def stored(repair):
    np.save("x.npy", channels_last(OUTLIERS.samples))

    def run(name, *flags, source=None):
        names = {"model": FILES / name, "source": source or FILES / f"float{Path(name).suffix}"}
        return repair("--recipe", "recipe", *flags, samples="x.npy", **names)

    return run


def litert_error(name):
    content = (FILES / name).read_bytes()
    ends = tfl.Interpreter(model_content=content)
    (given,), (taken,) = ends.get_input_details(), ends.get_output_details()
    (x_scale, x_zero), (y_scale, y_zero), raw = (
        given["quantization"],
        taken["quantization"],
        channels_last(OUTLIERS.samples),
    )
    if x_scale:
        bounds = np.iinfo(given["dtype"])
        raw = np.clip(np.rint(raw / x_scale) + x_zero, bounds.min, bounds.max).astype(bounds.dtype)
    ours = [(tfl.litert(content, [x])[0] * 1.0 - y_zero) * (y_scale or 1) for x in raw]
    return relative_error(ours, OUTLIERS.outputs())


def litert_forms(name):
    """By LiteRT's schema: the type and the number of scales of each layer's weights, and of the model's two ends."""
    model = tfl.schema.ModelT.InitFromPackedBuf((FILES / name).read_bytes(), 0)
    (graph,) = model.subgraphs

    def form(index):
        tensor = graph.tensors[index]
        return tensor.type, np.size(tensor.quantization.scale) if tensor.quantization else 1

    found = {"x": form(graph.inputs[0]), "y": form(graph.outputs[0])}
    sources = {op.outputs[0]: op.inputs[0] for op in graph.operators}
    for op in (each for each in graph.operators if len(each.inputs) == 3):
        x, w, _ = op.inputs
        found[graph.tensors[sources.get(w, w)].name.decode()] = form(x), form(w), form(sources.get(w, w))
    return found


@pytest.mark.parametrize(
    ("form", "in_float"),
    [
        ("", {"w2", "w3"}),
        ("16x8_", {"w3"}),
        ("partly_", {"w2", "w3"}),
        ("weight_only_", {"w1", "w3"}),
        ("mixed_", {"w2", "w3"}),
        ("per_tensor_", {"w3"}),
    ],
)
def test_ai_edge_quantizer(stored, form, in_float):
    report = stored(f"{form}quantised.tflite", "--quantiser", "ai-edge-quantizer").report
    assert Path("recipe").read_text() == (FILES / f"{form}tflite.recipe").read_text()
    assert claimed(report, "before") == pytest.approx(litert_error(f"{form}quantised.tflite"), rel=0.1)
    assert claimed(report, "after") == pytest.approx(litert_error(f"{form}mended.tflite"), rel=0.25)
    # A scale for each channel makes the one form into the other.
    before = litert_forms(f"{form.replace('per_tensor', '16x8')}quantised.tflite")
    floats = {name: each for name, each in litert_forms("float.tflite").items() if name in in_float}
    assert litert_forms(f"{form}mended.tflite") == before | floats


@pytest.mark.parametrize(
    ("form", "keywords"),
    [
        ("", {"denylisted_nodes": ["net/depthwise", "net/pointwise"], "fully_quantize": True}),
        ("partly_", {"denylisted_nodes": ["net/stem", "net/depthwise", "net/pointwise"]}),
    ],
)
def test_tensorflow_knows_a_layer_by_its_result(stored, form, keywords):
    assert stored(f"{form}quantised.tflite").code == 0
    assert json.loads(Path("recipe").read_text()) == keywords


@pytest.mark.parametrize("form", ["16x8_", "weight_only_", "mixed_"])
def test_tensorflow_is_not_asked_for_what_it_would_make_int8(stored, form):
    result = stored(f"{form}quantised.tflite", "--quantiser", "tensorflow")
    assert (result.code, "int8 throughout" in result.err, Path("recipe").exists()) == (2, True, False)
    stored(f"{form}quantised.tflite")
    assert Path("recipe").read_text() == (FILES / f"{form}tflite.recipe").read_text()


@pytest.mark.parametrize("source", [None, "float.onnx"])
def test_mindspore_lite(here, stored, diff, source):
    OUTLIERS.save(here)
    report = stored("quantised.ms", source=source).report
    assert Path("recipe").read_text() == (FILES / "ms.recipe").read_text()
    mended = read_model(FILES / "mended.ms")
    quants = {x.name: quant for x in mended.layers for name in x.inputs if (quant := mended.tensors[name].quant)}
    assert {name: quant.bits for name, quant in quants.items()} == {"wide": 5}
    error = diff(model=FILES / "mended.ms", samples="x.npy").report["results"]["error"]
    assert claimed(report, "after") == pytest.approx(error, rel=0.05)


def test_the_names_must_be_those_that_the_quantiser_sees(here, stored):
    OUTLIERS.save(here)
    result = stored("quantised.tflite", source="float.onnx")
    assert (result.code, "the float TFLite model" in result.err) == (2, True)
