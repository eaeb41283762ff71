"""Models of 4-bit weights, as ONNX Runtime's quantiser writes them."""

import numpy as np
import pytest

import mslite_tool
from mslite_tool.importers import read_model
from mslite_tool.runtime.survey import survey
from tests.importers.onnx.models import ints, noise, on_onnxruntime, parse, saved

WEIGHTS = noise(40, 32)
SCALES = np.abs(WEIGHTS).max(1, keepdims=True) / 7
STEPS = (np.rint(WEIGHTS / SCALES) + 8).astype(np.uint8)
STORED = {"w": STEPS[:, ::2] | STEPS[:, 1::2] << 4, "s": SCALES}
PRODUCT = "com.microsoft.MatMulNBits <K = 32, N = 40, block_size = 32{}>"
FORMS = {
    "table": ("Gather(w, x)", "com.microsoft.GatherBlockQuantized <block_size = 32> (w, x, s)", ints(*range(40))),
    "float zero points": ("Gemm <transB = 1> (x, w)", PRODUCT.format("") + "(x, w, s, z)", noise(9, 32)),
}


def written(folder, node, x, **weights):
    folder.mkdir()
    kind = f"{'int64' if x.dtype.kind == 'i' else 'float'}{list(x.shape)}"
    return saved(parse(f"g ({kind} x) => (y) {{ y = {node} }}", 21, **weights), folder)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("zero", "verdict"), [(8, "pass"), (6, "fail")])
def test_weights_without_a_label_are_allowed_their_rounding(tmp_path, form, zero, verdict):
    plain, quantised, x = FORMS[form]
    source = written(tmp_path / "float", plain, x, w=WEIGHTS + (zero - 8) * SCALES)
    blocks = {} if form == "table" else {"w": STORED["w"][:, None]}
    model = written(tmp_path / "int4", quantised, x, **STORED | blocks, z=np.full_like(SCALES, 8))
    assert mslite_tool.compare(model, source, {"x": x}).verdict == verdict


@pytest.mark.parametrize(("gain", "verdict"), [(1, "pass"), (1.03, "fail")])
def test_a_dump_with_int8_activations_is_not_taken_for_the_float_models(tmp_path, gain, verdict):
    node, x, w = PRODUCT.format(", accuracy_level = 4"), noise(9, 32), STORED["w"][:, None]
    text = f"g (float[9, 32] x) => (a, b, c) {{ a = {node}(x, w, s) b = {node}(x, w, t) c = {node}(x, w, t) }}"
    dump = on_onnxruntime(saved(parse(text, 21, w=w, s=SCALES, t=SCALES), tmp_path), {"x": x})
    model = saved(parse(text, 21, w=w, s=SCALES * np.float32(gain), t=SCALES), tmp_path)
    assert mslite_tool.compare(model, dump, {"x": x}).verdict == verdict


@pytest.mark.parametrize(("form", "beside"), [("table", 40), ("float zero points", 80)])
def test_packed_weights_count_as_parameters(tmp_path, form, beside):
    _, quantised, x = FORMS[form]
    graph = read_model(written(tmp_path / "int4", quantised, x, **STORED, z=np.full_like(SCALES, 8)))
    assert survey(graph, {"x": x}).cost(graph.layers[0]).parameters == WEIGHTS.size + beside
