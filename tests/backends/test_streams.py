"""State carried across frames, and files with several signatures. LiteRT and NumPy give the right results."""

import json

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from numpy import float32
from onnx import helper, numpy_helper

import mslite_tool
from mslite_tool import backends
from mslite_tool.backends import Crash
from mslite_tool.backends.command import Command
from mslite_tool.backends.litert import LiteRT
from mslite_tool.backends.onnx_runtime import OnnxRuntime
from tests.importers.tflite.files import Net, Op, Tensor, constant, fed, model, options, packed, signed

RANDOM = np.random.default_rng(3)
FRAMES = RANDOM.normal(size=(11, 1, 12)).astype(float32)
KEEP = RANDOM.uniform(0.3, 0.9, (1, 12)).astype(float32)


def recurrent(keep=KEEP, first=0, name="kept"):
    """total = tanh(x + keep * total), and the output is its logistic. The variable holds `keep * total`."""

    def handle():
        made = Tensor(np.int32, fields={"type": schema.TensorType.RESOURCE})
        return made, Op("VAR_HANDLE", [], [made], options("VarHandle", container="", sharedName=name))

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
    start = Op("ASSIGN_VARIABLE", [again, constant(np.full((1, 12), first, float32))], [])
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
        report = diff(right, reference, "-i", "x=frames", "--stream")
        assert (report["verdict"], report["samples"]) == ("pass", 11)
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
    (stored_results(recurrent(), tmp_path / "results") / "f10.npy").unlink()
    assert "no result for 'f10.npy'" in diff("right.tflite", "results", "-i", "frames", "--stream")
    (tmp_path / "plain.tflite").write_bytes(packed(model(Op("TANH", [fed(FRAMES[0])], [Tensor(float32)]))))
    assert "keeps no state" in diff("plain.tflite", "litert", "-i", "frames", "--stream")


def parsed(path, text):
    onnx.save(onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 20]> net {text}'), path)
    return path


def two_states(path, h_in, c_in, h_out, c_out):
    kind = "float[1, 12]"
    return parsed(
        path,
        f"""({kind} x, {kind} {h_in}, {kind} {c_in}) => ({kind} y, {kind} {h_out}, {kind} {c_out}) {{
            {c_out} = Add(x, {c_in}) s = Sub({c_out}, {h_in}) {h_out} = Tanh(s) y = Mul({h_out}, x) }}""",
    )


def test_state_is_paired_by_the_input_that_it_feeds(diff):
    source = two_states("source.onnx", "h0", "c0", "hn", "cn")
    right, swapped = (two_states(f"{a}.onnx", "a_in", "b_in", f"{a}_out", f"{b}_out") for a, b in ("ab", "ba"))
    assert diff(right, source, "-i", "x=frames", "--stream")["verdict"] == "pass"
    report = diff(swapped, source, "-i", "x=frames", "--stream")
    assert report["verdict"] == "fail" and report["results"]["error"] > 0.1


def test_state_that_cannot_be_paired_is_said_to_be_unchecked(diff):
    source = two_states("source.onnx", "p", "q", "r", "s2")
    arguments = two_states("m.onnx", "a_in", "b_in", "b_out", "a_out"), source, "-i", "x=frames", "--stream"
    assert "shows only with --map" in diff(*arguments)["warnings"][1]
    assert diff(*arguments, "--map", "a_out=r", "--map", "b_out=s2")["verdict"] == "fail"


def test_swapped_state_is_not_taken_for_a_badly_prepared_input(diff, tmp_path):
    (tmp_path / "results").mkdir()
    h = c = np.zeros((1, 12), float32)
    for index, x in enumerate(FRAMES):
        np.savez(f"results/f{index}.npz", y=(h := np.tanh((c := c + x) - h)) * x)
    report = diff(two_states("m.onnx", "a_in", "b_in", "b_out", "a_out"), "results", "-i", "x=frames", "--stream")
    assert report["summary"].startswith("in frame 2 (f1.npy)") and "state" in [each["kind"] for each in report["hints"]]


@pytest.mark.parametrize(("first", "verdict"), [(0, "pass"), (0.5, "fail")])
def test_the_first_state_is_compared_whatever_it_is_called(diff, tmp_path, first, verdict):
    made = schema.ModelT.InitFromPackedBuf(recurrent(first=first, name="other"))
    for index, tensor in enumerate(tensor for graph in made.subgraphs for tensor in graph.tensors):
        tensor.name = f"renamed{index}"
    (tmp_path / "m.tflite").write_bytes(packed(made))
    report = diff("m.tflite", "right.tflite", "-i", "frames", "--stream")
    assert report["verdict"] == verdict and (report["results"]["error"] > 0) == bool(first)


@pytest.mark.parametrize("prefix", ["f", "result"])
def test_a_folder_of_archives_has_the_results_of_every_sample(diff, tmp_path, prefix):
    (tmp_path / "results").mkdir()
    for index, x in enumerate(FRAMES):
        np.savez(f"results/{prefix}{index}.npz", y=np.tanh(x) if index != 9 else x)
    report = diff(parsed("m.onnx", "(float[1, 12] x) => (float[1, 12] y) { y = Tanh(x) }"), "results", "-i", "frames")
    assert (report["verdict"], report["samples"]) == ("fail", 11)


def test_a_cache_that_grows_starts_empty(diff, tmp_path):
    text = """(float[1, 12] x, float[past, 12] past_key) => (float[1, 12] y, float[total, 12] present_key)
        <int64[1] rows = {0}> { present_key = Concat<axis = 0>(past_key, x) y = ReduceMean(present_key, rows) }"""
    (tmp_path / "results").mkdir()
    for index in range(len(FRAMES)):
        np.savez(f"results/f{index}.npz", y=FRAMES[: index + 1].mean(0))
    assert diff(parsed("m.onnx", text), "results", "-i", "x=frames", "--stream")["verdict"] == "pass"


def test_a_cause_that_would_spoil_the_frames_before_is_not_stated(diff, tmp_path):
    """From frame 7 on, the count is stuck. A larger gain would make up for that in any one frame."""
    text = """(float[1, 12] x, float[1] n_in) => (float[1, 12] y, float[1] n_out)
        <float one = {1}, float most = {6}, float gain = {0.25}> {
        n_out = Add(n_in, one) n = Min(n_out, most) drift = Mul(n, gain) y = Add(x, drift) }"""
    (tmp_path / "results").mkdir()
    for index, x in enumerate(FRAMES):
        np.savez(f"results/f{index}.npz", y=x + float32(0.25 * (index + 1)))
    report = diff(parsed("m.onnx", text), "results", "-i", "x=frames", "--stream")
    assert report["summary"].startswith("in frame 7 (f6.npy)")
    assert not any("instead of" in hint["text"] for hint in report["hints"])


def test_state_answers_to_its_names_in_the_signature(diff, tmp_path):
    x, h, c = (fed(frame) for frame in FRAMES[:3])
    c_out, h_out = Tensor(float32, (1, 12)), Tensor(float32, (1, 12))
    net = Net([Op("ADD", [x, c], [c_out]), Op("SUB", [c_out, h], [h_out])], [x, h, c], [c_out, h_out])
    made = signed(model(net), "main", 0, ["x", "h_in", "c_in"], ["c_out", "h_out"])
    (tmp_path / "m.tflite").write_bytes(packed(made))
    for flags in ["--stream"], ["--state", "h_in=h_out", "--state", "c_in=c_out"]:
        assert diff("m.tflite", "litert", "-i", "x=frames", *flags)["verdict"] == "pass"


@pytest.mark.parametrize("runtime", [LiteRT, OnnxRuntime])
def test_a_stream_is_judged_on_the_default_session_too(diff, monkeypatch, runtime):
    class Fusing(runtime):
        """Its default session gets the first output wrong in one frame."""

        def run(self, inputs, names=None):
            values, output = dict(super().run(inputs, names)), self.graph.outputs[0]
            if self.options.fuse and output in values and np.array_equal(inputs[self.graph.inputs[0]], FRAMES[4]):
                values[output] = values[output][:, ::-1]
            return values

    monkeypatch.setitem(backends._built_in(), "fusing", Fusing)
    arguments = ("right.tflite", "frames") if runtime is LiteRT else (fed_back("m.onnx"), "x=frames")
    report = diff(arguments[0], "fusing", "-i", arguments[1], "--stream")
    assert report["summary"].startswith("in frame 5 (f4.npy), the runtime's optimisations go wrong")


def test_a_runner_that_dies_after_its_outputs_is_mentioned(diff, monkeypatch):
    def run(self, paths, work):
        session = onnxruntime.InferenceSession(paths["model"])
        names = [each.name for each in session.get_outputs()]
        results = session.run(names, dict(np.load(paths["inputs"])))
        np.savez(paths["outputs"] / "all.npz", **dict(zip(names, results, strict=True)))
        raise Crash("its command ended with status 139")

    monkeypatch.setattr(Command, "run", run)
    report = diff(fed_back("m.onnx"), "--runner", "device {model} {inputs} {outputs}", "-i", "x=frames", "--stream")
    assert report["verdict"] == "pass" and "left all its outputs" in report["warnings"][0]


def test_state_is_alive_throughout(cli, diff):
    report = json.loads(cli("inspect", "right.tflite", "--json", "-").out)
    live = {layer["name"]: layer["live_bytes"] for layer in report["layers"]}
    assert (live["ADD-3"], live["LOGISTIC-7"]) == (48 + 3 * 48, 48 + 2 * 48)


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


def test_two_files_are_compared_on_the_signatures_that_they_share(diff, tmp_path):
    (tmp_path / "both.tflite").write_bytes(two_signatures())
    ratio = model(Op("DIV", [fed(KEEP), fed(KEEP)], [Tensor(float32, (1, 12))]))
    (tmp_path / "one.tflite").write_bytes(packed(signed(ratio, "ratio", 0, ["b", "a"], ["y"])))
    for files in ("both.tflite", "one.tflite"), ("one.tflite", "both.tflite"):
        report = diff(*files)
        assert report["verdict"] == "pass" and "signature 'difference'" in report["warnings"][0]
    assert "no signature 'difference'" in diff("both.tflite", "one.tflite", "--signature", "difference")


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
