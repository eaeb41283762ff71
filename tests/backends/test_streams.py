"""State carried across frames, and files with several signatures. LiteRT and NumPy give the right results."""

import json

import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from numpy import float32
from onnx import helper, numpy_helper

import mslite_tool
from tests.importers.tflite.files import Net, Op, Tensor, constant, fed, model, options, packed, signed

RANDOM = np.random.default_rng(3)
FRAMES = RANDOM.normal(size=(11, 1, 12)).astype(float32)
KEEP = RANDOM.uniform(0.3, 0.9, (1, 12)).astype(float32)


def recurrent(keep=KEEP):
    """total = tanh(x + keep * total), and the output is its logistic. The variable holds `keep * total`."""

    def handle():
        made = Tensor(np.int32, fields={"type": schema.TensorType.RESOURCE})
        return made, Op("VAR_HANDLE", [], [made], options("VarHandle", container="", sharedName="kept"))

    (variable, declare), (again, declare_again) = handle(), handle()
    before, summed, total, kept, y = (Tensor(float32, (1, 12)) for _ in range(5))
    ops = [
        Op("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=1)),
        declare,
        Op("READ_VARIABLE", [variable], [before]),
        Op("ADD", [before, fed(FRAMES[0])], [summed]),
        Op("TANH", [summed], [total]),
        Op("MUL", [total, constant(keep)], [kept]),
        Op("ASSIGN_VARIABLE", [variable, kept], []),
        Op("LOGISTIC", [total], [y]),
    ]
    start = Op("ASSIGN_VARIABLE", [again, constant(np.zeros((1, 12), float32))], [])
    return packed(model(Net(ops), Net([declare_again, start])))


@pytest.fixture
def diff(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "frames").mkdir()
    for index, frame in enumerate(FRAMES):
        np.save(f"frames/f{index}.npy", frame)
    (tmp_path / "right.tflite").write_bytes(recurrent())
    (tmp_path / "wrong.tflite").write_bytes(recurrent(KEEP[:, ::-1].copy()))

    def run(*arguments):
        done = cli("calibration-diff", *arguments, "--json", "-")
        return json.loads(done.out) if done.out else done.err

    return run


def stored_results(content, folder):
    folder.mkdir()
    interpreter = Interpreter(model_content=content)
    interpreter.allocate_tensors()
    for index, frame in enumerate(FRAMES):
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], frame)
        interpreter.invoke()
        np.save(folder / f"f{index}.npy", interpreter.get_tensor(interpreter.get_output_details()[0]["index"]))
    return folder


@pytest.mark.parametrize("reference", ["litert", "reference", "right.tflite", "results"])
def test_a_healthy_stream_passes(diff, tmp_path, reference):
    stored_results(recurrent(), tmp_path / "results")
    report = diff("right.tflite", reference, "-i", "frames", "--stream")
    assert (report["verdict"], report["samples"], report["warnings"]) == ("pass", 11, [])
    assert report["results"]["worst_error"] < 1e-5


def test_a_fault_in_the_state_is_found_in_the_frame_that_makes_it(diff):
    report = diff("wrong.tflite", "right.tflite", "-i", "frames", "--stream")
    assert report["summary"].startswith("in frame 1 (f0.npy), layer 'MUL-5'")
    assert report["results"]["error"] > 0.01


def test_with_outputs_alone_the_layers_that_make_the_state_are_suspects(diff, tmp_path):
    report = diff("wrong.tflite", stored_results(recurrent(), tmp_path / "results"), "-i", "frames", "--stream")
    assert report["summary"].startswith("in frame 2 (f1.npy)")
    assert "MUL-5" in report["culprits"][0]["span"] and not report["culprits"][0]["located"]


def test_without_the_flag_each_sample_starts_afresh_and_the_state_is_mentioned(diff):
    report = diff("right.tflite", "litert", "-i", "frames")
    assert report["verdict"] == "pass" and report["results"]["worst_error"] < 1e-5
    assert "--stream" in report["warnings"][0]


def fed_back(path, keep=KEEP):
    """Its two states have one shape, and its outputs list them in the other order."""
    nodes = [
        helper.make_node("Mul", ["h_in", "keep"], ["kept"], "KEEP"),
        helper.make_node("Add", ["x", "kept"], ["h_out"], "SUM"),
        helper.make_node("Max", ["peak_in", "h_out"], ["peak_out"], "PEAK"),
        helper.make_node("Sub", ["peak_out", "h_out"], ["y"], "GAP"),
    ]
    ends = (
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, (1, 12)) for name in names]
        for names in (["x", "h_in", "peak_in"], ["y", "peak_out", "h_out"])
    )
    graph = helper.make_graph(nodes, "net", *ends, [numpy_helper.from_array(keep, "keep")])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9), path)
    return path


def test_an_onnx_models_outputs_are_fed_back_by_their_names(diff, tmp_path):
    (tmp_path / "results").mkdir()
    h = peak = np.zeros((1, 12), float32)
    for index, x in enumerate(FRAMES):
        peak = np.maximum(peak, h := x + h * KEEP)
        np.savez(f"results/f{index}.npz", y=peak - h)
    right, wrong = fed_back("right.onnx"), fed_back("wrong.onnx", KEEP / 2)
    for reference in "results", "onnxruntime":
        assert diff(right, reference, "-i", "x=frames", "--stream")["verdict"] == "pass"
    assert diff(wrong, right, "-i", "x=frames", "--stream")["summary"].startswith("in frame 2 (f1.npy), layer 'KEEP'")


def test_names_that_say_nothing_are_not_guessed_from(diff):
    renamed = onnx.load(fed_back("m.onnx"))
    names = {"h_in": "in1", "peak_in": "in2", "y": "out1", "peak_out": "out2", "h_out": "out3"}
    for each in (*renamed.graph.input, *renamed.graph.output):
        each.name = names.get(each.name, each.name)
    for node in renamed.graph.node:
        node.input[:], node.output[:] = ([names.get(name, name) for name in ends] for ends in (node.input, node.output))
    onnx.save(renamed, "m.onnx")
    assert "say which with --state" in diff("m.onnx", "onnxruntime", "-i", "x=frames", "--stream")
    stated = "m.onnx", "onnxruntime", "-i", "x=frames", "--state", "in1=out3", "--state"
    assert diff(*stated, "in2=out2")["verdict"] == "pass"
    assert "can take 'out1', 'out2', not 'out3'" in diff(*stated, "in2=out3")


def test_a_stream_needs_frames_and_state(diff, tmp_path):
    assert "two frames or more" in diff("right.tflite", "litert", "-i", "frames/f0.npy", "--stream")
    (tmp_path / "plain.tflite").write_bytes(packed(model(Op("TANH", [fed(FRAMES[0])], [Tensor(float32)]))))
    assert "keeps no state" in diff("plain.tflite", "litert", "-i", "frames", "--stream")


def two_signatures(second="DIV"):
    """Each subgraph stores `b` before `a`."""
    made = model(*(Op(kind, [fed(KEEP), fed(KEEP)], [Tensor(float32, (1, 12))]) for kind in ("SUB", second)))
    return packed(signed(signed(made, "ratio", 1, ["b", "a"], ["y"]), "difference", 0, ["b", "a"], ["y"]))


def test_two_files_are_compared_on_every_signature(diff, tmp_path):
    (tmp_path / "a.tflite").write_bytes(two_signatures())
    (tmp_path / "b.tflite").write_bytes(two_signatures("MUL"))
    assert diff("a.tflite", "b.tflite")["summary"].startswith("in signature 'ratio', layer 'DIV-0'")
    assert diff("a.tflite", "b.tflite", "--signature", "difference")["verdict"] == "pass"
    on_litert = diff("a.tflite", "litert")
    assert on_litert["verdict"] == "pass" and on_litert["warnings"][0].startswith("Signature 'ratio': pass")


def test_a_function_gets_the_signatures_names_and_the_rest_is_said_to_be_unseen(tmp_path):
    (path := tmp_path / "a.tflite").write_bytes(two_signatures())
    feeds = {"a": FRAMES[0], "b": FRAMES[1]}
    report = mslite_tool.compare(path, lambda a, b: b - a, feeds).to_dict()
    assert report["verdict"] == "pass" and "Not compared: signature 'ratio'" in report["warnings"][0]
    assert mslite_tool.compare(path, lambda a, b: b / a, feeds, signature="ratio").verdict == "pass"


def test_numbered_inputs_go_in_their_order(tmp_path):
    made = signed(model(Op("SUB", [fed(KEEP), fed(KEEP)], [Tensor(float32)])), "main", 0, ["args_1", "args_0"], ["y"])
    (path := tmp_path / "a.tflite").write_bytes(packed(made))
    assert mslite_tool.compare(path, lambda first, second: second - first, (FRAMES[0], FRAMES[1])).verdict == "pass"
