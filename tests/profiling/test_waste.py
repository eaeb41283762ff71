import json

import numpy as np
import onnx
import pytest
from numpy import float32, int8

from mslite_tool import samples
from mslite_tool.importers import read_model
from mslite_tool.profiling.report import Kind, Row
from mslite_tool.profiling.waste import waste_in_run
from mslite_tool.runtime.survey import survey
from tests.cli.onnx_files import write_onnx
from tests.importers.tflite.files import Net, Op, Tensor, constant, fed, model, packed

QDQ = """g (float[8, 2] x) => (float[8, 2] y)
<int8[2, 2] q = {1, 2, 3, 4}, float[2, 2] v = {1, 2, 3, 4}, float s = {0.1}, int8 z = {0}> {
    w = DequantizeLinear(q, s, z) [in] a = QuantizeLinear(x, s, z) [out] b = DequantizeLinear(a, s, z)
    [first] c = MatMul(b, w) [second] y = MatMul(c, v)
}"""


def waste(cli, path):
    return {each["kind"]: each for each in json.loads(cli("inspect", path, "--json", "-").out)["waste"]}


@pytest.mark.parametrize(
    ("value", "count", "is_told"),
    [(-1e-39, 4, True), (1e-45, 4, True), (1e-39, 3, False), (-1.2e-38, 9, False), (-0.0, 9, False)],
)
def test_subnormal_weights(cli, tmp_path, value, count, is_told):
    made = onnx.load(
        write_onnx(tmp_path / "m.onnx", "g (float[1, 200] x) => (float[1, 200] y) { [fc] y = MatMul(x, w) }")
    )
    weights = np.ones((200, 200), float32)
    weights[7, :count] = value
    made.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(made, tmp_path / "m.onnx")
    assert [each["layers"] for each in waste(cli, tmp_path / "m.onnx").values()] == [["fc"]] * is_told


def test_float_weights_among_quantised_ones(cli, tmp_path):
    (found,) = waste(cli, write_onnx(tmp_path / "m.onnx", QDQ)).values()
    assert found["layers"] == ["second"] and "50% of the MACs and 16 B of weights" in found["text"]


def test_a_float_island_in_an_integer_model(cli, tmp_path):
    x, a, d = fed(np.ones((16, 4), int8), (0.1, 0)), Tensor(int8, quant=(0.1, 0)), Tensor(int8, quant=(0.1, 0))
    b, c, e = Tensor(float32), Tensor(float32), Tensor(float32)
    ops = [
        Op("FULLY_CONNECTED", [x, constant(np.ones((4, 4), int8), (0.1, 0))], [a]),
        Op("DEQUANTIZE", [a], [b]),
        Op("SIN", [b], [c]),
        Op("QUANTIZE", [c], [d]),
        Op("DEQUANTIZE", [d], [e]),
        Op("COS", [e], [Tensor(float32)]),
    ]
    (tmp_path / "m.tflite").write_bytes(packed(model(Net(ops))))
    found = waste(cli, tmp_path / "m.tflite")
    assert found["left-in-float"]["layers"] == ["SIN-2"]
    assert found["conversions"]["layers"] == ["DEQUANTIZE-1", "QUANTIZE-3", "DEQUANTIZE-4"]


def test_transposes_count_by_the_bytes_that_they_move(cli, tmp_path):
    path = write_onnx(tmp_path / "m.onnx", "g (float[4, 8] x) => (float[8, 4] y) { [t] a = Transpose(x) y = Relu(a) }")
    assert "note: Transposes and layout copies take 50% of the bytes moved: 't'." in cli("inspect", path).out


def test_times_decide_where_there_are_any(tmp_path):
    sizes = survey(read_model(write_onnx(tmp_path / "m.onnx", QDQ)), {"x": np.ones((8, 2), float32)})
    rows = [
        Row("in", "QuantizeLinear", 2, "kernel", share=0.2),
        Row("out", "DequantizeLinear", 6, "kernel", share=0.6),
        Row("first", "MatMul", 0, "fused", fused_into="out"),
        Row("second (layout copy)", "LayoutCopy", 1, "kernel", Kind.LAYOUT, share=0.07),
        Row("added", "ReorderInput", 1, "kernel", Kind.UNPLACED, share=0.13),
    ]
    found = {each.kind: each for each in waste_in_run(sizes, rows)}
    assert found["conversions"].layers == ("in",)
    assert found["layout"].layers == ("added", "second (layout copy)") and "20% of the time" in found["layout"].text


@pytest.mark.parametrize(("microseconds", "is_told"), [(4, False), (400, True)])
def test_what_a_profiler_adds_to_each_node_is_no_waste(cli, tmp_path, microseconds, is_told):
    path = write_onnx(tmp_path / "m.onnx", "g (float[4] x) => (float[4] y) { [relu] y = Relu(x) }")
    events = [
        {"cat": "Node", "name": f"{name}_kernel_time", "ts": at, "dur": microseconds, "args": {"op_name": op}}
        for at, name, op in ((0, "copy", "ReorderInput"), (microseconds, "relu", "Relu"))
    ]
    (profile := tmp_path / "p.json").write_text(json.dumps([*events, {"name": "model_run", "ts": 0, "dur": 900}]))
    assert ("layout copies take" in cli("benchmark", path, "--profile", profile).out) == is_told


@pytest.mark.parametrize("sample", [samples.ONNX, samples.TFLITE])
def test_a_lean_model_gets_no_note(cli, sample):
    assert waste(cli, sample.model) == {}
