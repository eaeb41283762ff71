"""The layers of a float16 model that need float32. onnx.reference, which keeps float16, has the right answers."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from tests.quantisation.models import Subject, parsed, relative_error

NORM = """[first] h = MatMul(x, w1) [square] s = Mul(h, h) [mean] p = ReduceMean<axes = [2]>(s) [guard] g = Add(p, tiny)
    [root] r = Sqrt(g) [divide] u = Div(h, r) [last] y = MatMul(u, w2)"""
PRODUCTS = {  # with the axes of its weights
    "MatMul(x, w1)": "io",
    'Einsum<equation = "bi,oi->bo">(x, w1)': "oi",
    "Gemm<transB = 1>(x, w1)": "oi",
    "Conv(x, w1)": "oi11",
    "ConvTranspose(x, w1)": "io11",
}
NAMES = {"model": "half.onnx"}


def save(here, layers, gain, tiny=1e-4, **options):
    random = np.random.default_rng(0)
    weights = {"w1": random.normal(size=(64, 64)) * gain / 8, "w2": random.normal(size=(64, 16)) / 8, "tiny": tiny}
    model = parsed(f"g (float[1,8,64] x) => (float[1,8,16] y) {{ {layers} }}", weights | {"ones": np.ones(64)})
    feeds = [{"x": each} for each in random.normal(size=(12, 1, 8, 64)).astype("f")]
    subject = Subject(model, feeds, feeds).save(here)
    onnx.save(convert_float_to_float16(subject.but().model, **options), "half.onnx")
    return subject


def error_in_float16(path, subject):
    evaluator = ReferenceEvaluator(str(path))
    dtype = onnx.helper.tensor_dtype_to_np_dtype(onnx.load(path).graph.input[0].type.tensor_type.elem_type)
    with np.errstate(all="ignore"):
        found = [evaluator.run(None, {"x": each["x"].astype(dtype)})[0] for each in subject.samples]
        return np.nan_to_num(relative_error(found, subject.outputs()), nan=np.inf)


def sorted_nodes(path):
    """The converter puts its casts last."""
    model = onnx.load(path)
    nodes = sorted(model.graph.node, key=lambda node: "x" not in node.input)
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    onnx.save(model, path)


@pytest.mark.parametrize("keep_io_types", [False, True])
@pytest.mark.parametrize(("gain", "tiny", "words"), [(400, 1e-4, "reaches"), (3e-4, 1e-12, "falls to")])
def test_a_norm_that_leaves_the_range(here, repair, gain, tiny, words, keep_io_types):
    subject = save(here, NORM, gain, tiny, keep_io_types=keep_io_types)
    result = repair("--output", "mended.onnx", "--recipe", "list.json", **NAMES)
    sorted_nodes("half.onnx")
    onnx.checker.check_model("mended.onnx", full_check=True)
    assert error_in_float16("half.onnx", subject) > 0.2 > 0.003 > error_in_float16("mended.onnx", subject)
    assert (result.code, words in result.out, "GPUs and NPUs" in result.out) == (0, True, True)
    assert json.loads(Path("list.json").read_text()) == {"node_block_list": ["square", "mean", "guard", "root"]}
    assert Path("mended.onnx").stat().st_size < 1.1 * Path("half.onnx").stat().st_size


def test_the_list_serves_the_converter(here, repair):
    subject = save(here, NORM, 400)
    result = repair("--recipe", "list.json", **NAMES)
    again = OnnxModel(subject.but().model)
    again.convert_float_to_float16(use_symbolic_shape_infer=False, **json.loads(Path("list.json").read_text()))
    again.save_model_to_file("again.onnx")
    assert error_in_float16("again.onnx", subject) < 0.003
    assert "OnnxModel(model).convert_float_to_float16" in " ".join((result.out + result.err).split())


def test_a_list_of_names_that_the_float_model_lacks_is_refused(here, repair):
    save(here, NORM, 400)
    model = onnx.load("float.onnx")
    for node in model.graph.node:
        node.name += "_before"
    onnx.save(model, "float.onnx")
    result = repair("--recipe", "list.json", **NAMES)
    assert (result.code, "no layers of these names" in result.err, Path("list.json").exists()) == (2, True, False)


def test_a_sum_can_overflow_though_no_tensor_does(here, repair):
    subject = save(
        here, "[first] h = MatMul(x, w1) [norm] u = LayerNormalization(h, ones) [last] y = MatMul(u, w2)", 60
    )
    h = subject.samples[0]["x"] @ onnx.numpy_helper.to_array(subject.model.graph.initializer[0])
    assert np.abs(h).max() < 1e3 < 65504 < np.square(h).sum(-1).max()
    result = repair("--output", "mended.onnx", **NAMES)
    assert (result.code, result.report["steps"][0]["layers"], "a sum in layer 'norm'" in result.out) == (
        0,
        ["norm"],
        True,
    )


def test_a_model_within_the_range_is_good(here, repair):
    save(here, NORM, 1)
    assert repair("--output", "mended.onnx", **NAMES).report["outcome"] == "good"


def test_a_product_in_float32_counts_against_the_budget(here, repair):
    save(here, NORM, 3e4)
    assert "raise --max-float" in repair(**NAMES).out
    assert "first" in repair("--max-float", "90%", **NAMES).report["steps"][0]["layers"]


def test_a_float_model_that_a_device_will_run_in_float16_gets_the_list(here, repair):
    save(here, NORM, 400)
    refused, listed = (
        repair("--precision", "fp16", flag, "out", model="float.onnx") for flag in ("--output", "--recipe")
    )
    assert (refused.code, listed.code) == (2, 0)
    assert json.loads(Path("out").read_text())["node_block_list"] == ["square", "mean", "guard", "root"]


def test_an_output_beyond_float16_is_told_and_not_repaired(here, repair):
    save(here, "[first] h = MatMul(x, w1) [square] s = Mul(h, h) [last] y = MatMul(s, w2)", 300)
    result = repair("--output", "mended.onnx", **NAMES)
    assert result.code == 2 and "float32 outputs" in result.err


@pytest.mark.parametrize("product", PRODUCTS)
@pytest.mark.parametrize("gain", [1e3, 3e3])
def test_a_products_running_sum_can_overflow_though_its_terms_cancel(here, repair, product, gain):
    w = np.repeat([[gain], [-gain]], 32, 0) * np.ones(4)
    more = ",1,1" * product.startswith("Conv")
    laid_out = (w if PRODUCTS[product][0] == "i" else w.T)[..., *(None,) * PRODUCTS[product].count("1")]
    model = parsed(f"g (float[1,64{more}] x) => (float[1,4{more}] y) {{ [sum] y = {product} }}", {"w1": laid_out})
    xs = np.random.default_rng(0).uniform(0.5, 1.5, (8, 1, 64)).astype("f2").astype("f")
    feeds = [{"x": each[..., None, None] if more else each} for each in xs]
    onnx.save(convert_float_to_float16(Subject(model, feeds, feeds).save(here).but().model), "half.onnx")
    with np.errstate(over="ignore"):
        overflows = np.isinf(np.cumsum((xs[:, 0] * w[:, 0]).astype("f2"), 1, "f2")).any()
    result = repair("--max-float", "100%", **NAMES)
    assert (result.code, "a sum in layer 'sum'" in result.out, overflows) == (0, gain > 1e3, gain > 1e3)
