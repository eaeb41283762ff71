"""Subgraphs, functions, sequences, names, and what runs when we have no op."""

import numpy as np
import onnx
import pytest

import mslite_tool
from mslite_tool.errors import LimitError, UnsupportedError
from mslite_tool.importers import read_model
from tests.importers.onnx.models import (
    assert_matches_onnxruntime,
    assert_same,
    borrowed_layers,
    ints,
    noise,
    on_onnxruntime,
    one_node,
    parse,
    saved,
)

X = noise(4, 3)

BRANCH_IN_LOOP = """g (float[4,3] x, int64 n) => (float[4,3] y, float[?,4,3] history) {
    bias = Neg(x)
    y, history = Loop(n, "", x) <body = step (int64 i, bool go, float[4,3] h) =>
                                             (bool again, float[4,3] next, float[4,3] t) {
        again = Identity(go)
        early = Less(i, two)
        t = Tanh(h)
        next = If(early) <
            then_branch = first () => (float[4,3] r) { r = Add(t, bias) },
            else_branch = later () => (float[4,3] r) { r = Mul(t, w) }
        >
    }>
}"""


def branch_in_loop():
    return parse(BRANCH_IN_LOOP, two=np.int64(2), w=noise(3))


@pytest.mark.parametrize("trips", [0, 1, 4])
def test_bodies_see_the_graphs_around_them(tmp_path, trips):
    assert_matches_onnxruntime(tmp_path, branch_in_loop(), {"x": X, "n": np.array(trips)})


def test_layers_in_bodies_are_visible_under_unique_names(tmp_path):
    path = saved(branch_in_loop(), tmp_path)
    assert [layer.name for layer in read_model(path).walk()] == ["bias", "y", "again", "early", "t", "next", "r", "r#2"]
    values = mslite_tool.load(path).trace({"x": X, "n": np.array(1)})
    assert_same(values["r"], np.tanh(X) - X)
    assert "r#2" not in values


def test_a_loop_may_grow_its_state_until_a_condition_fails(tmp_path):
    text = """g (float[4,3] x, bool start) => (float[?,3] y) {
        y = Loop("", start, x) <body = b (int64 i, bool go, float[?,3] h) => (bool again, float[?,3] next) {
            next = Concat<axis=0>(h, x)
            size = Size(next)
            again = Less(size, enough)
        }>
    }"""
    assert_matches_onnxruntime(tmp_path, parse(text, enough=np.int64(50)), {"x": X, "start": np.array(True)})


def test_an_endless_loop_stops_at_the_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("MSLITE_MAX_LOOP_TRIPS", "5")
    with pytest.raises(LimitError, match="MSLITE_MAX_LOOP_TRIPS"):
        mslite_tool.load(saved(branch_in_loop(), tmp_path)).run({"x": X, "n": np.array(2**62)})


def test_scan_axes_and_directions(tmp_path):
    text = """g (float[4,3] x) => (float[4] total, float[4,3] sums) {
        total, sums = Scan(start, x) <
            num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1],
            scan_output_axes=[-1], scan_output_directions=[1],
            body = b (float[4] s, float[4] item) => (float[4] next, float[4] out) {
                next = Add(s, item)
                out = Mul(next, start)
            }
        >
    }"""
    assert_matches_onnxruntime(tmp_path, parse(text, start=noise(4)), {"x": X})


def test_sequences_keep_their_empty_elements(tmp_path):
    text = """g (float[7] x) => (seq(float[?]) items, float[?] empty, float[?] joined) {
        parts = SplitToSequence(x, sizes)
        longer = SequenceInsert(parts, x, one)
        items = SequenceErase(longer)
        empty = SequenceAt(items, two)
        joined = ConcatFromSequence<axis=0>(items)
    }"""
    model = parse(text, sizes=ints(3, 0, 4), one=np.int64(1), two=np.int64(2))
    assert_matches_onnxruntime(tmp_path, model, {"x": noise(7)})


def test_a_sequence_may_start_empty(tmp_path):
    text = """g (float[7] x) => (int64 count) {
        nothing = SequenceEmpty()
        items = SequenceInsert(nothing, x)
        count = SequenceLength(items)
    }"""
    assert_matches_onnxruntime(tmp_path, parse(text), {"x": noise(7)})


FUNCTIONS = """g (float[4,3] x) => (float[4,3] y) {
    [first] a = local.Twice<slope=0.5>(x)
    [second] y = local.Act(a, top)
}
<domain: "local", opset_import: ["": 18, "local": 1]>
Twice <slope> (p) => (q) {
    [inner] m = local.Act<slope: float = @slope>(p)
    q = Add(m, m)
}
<domain: "local", opset_import: ["": 18]>
Act <slope: float = 0.25> (p, most) => (q) {
    leaky = LeakyRelu<alpha: float = @slope>(p)
    q = Clip(leaky, "", most)
}"""


def test_functions_are_inlined_with_their_attributes(tmp_path):
    model = parse(FUNCTIONS, top=np.float32(1))
    assert_matches_onnxruntime(tmp_path, model, {"x": X})
    names = [layer.name for layer in read_model(tmp_path / "model.onnx").layers]
    assert names == ["first/inner/leaky", "first/inner/q", "first/q", "second/leaky", "second/q"]


def test_constants_are_weights_and_nodes_may_be_out_of_order(tmp_path):
    text = """g (float[4,3] x) => (float[4,3] y, int64[2] pair) {
        y = Mul(a, c)
        [named] a = Relu(x)
        c = Constant<value_float=2.0>()
        pair = Constant<value_ints=[1, 2]>()
    }"""
    assert_matches_onnxruntime(tmp_path, parse(text), {"x": X})
    assert [layer.name for layer in read_model(tmp_path / "model.onnx").layers] == ["named", "y"]


def test_weights_listed_as_inputs_are_not_asked_for(tmp_path):
    model = parse("g (float[N,?] x, float[3] w) => (float[N,3] y) { y = Add(x, w) }", w=noise(3))
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = -1
    graph = read_model(saved(model, tmp_path))
    assert (graph.inputs, graph.tensors["x"].shape) == (("x",), ("N", "?"))


def test_rare_operators_are_borrowed_at_the_model_s_opset(tmp_path):
    text = """g (float[3,3] x) => (float d, float[8] window, float[3,3] scaled) {
        d = Det(x)
        window = HammingWindow(size)
        scaled = ai.onnx.ml.Binarizer<threshold=0.5>(x)
    }"""
    path, feeds = saved(parse(text, size=np.int64(8)), tmp_path), {"x": noise(3, 3)}
    assert borrowed_layers(read_model(path)) == ["d", "window", "scaled"]
    results = mslite_tool.load(path).run(feeds)
    for name, want in on_onnxruntime(path, feeds).items():
        assert_same(results[name], want)


def test_unknown_operators_are_all_listed(tmp_path):
    text = "g (float[4,3] x) => (float[4,3] y) { [one] a = local.Warp(x)  b = Relu(a)  [two] y = Frobnicate(b) }"
    path = saved(parse(text), tmp_path)
    assert len(read_model(path).layers) == 3
    with pytest.raises(UnsupportedError, match=r"(?s)'one' \(Warp\).*domain 'local'.*'two' \(Frobnicate\)"):
        mslite_tool.load(path).run({"x": X})


def test_the_broadcasting_of_old_opsets_is_refused_not_misread(tmp_path):
    model = parse("g (float[3,3] x) => (float[3,3] y) { y = Add<broadcast=1, axis=0>(x, w) }", opset=6, w=noise(3))
    assert "opset 6 is too old" in read_model(saved(model, tmp_path)).layers[0].unsupported


def test_sparse_weights(tmp_path):
    model = parse("g (float[4,3] x) => (float[4,3] y) { a = Add(x, flat)  y = Mul(a, rows) }")
    for name, indices in (("flat", ints(1, 7)), ("rows", ints(0, 2, 3, 1).reshape(2, 2))):
        parts = onnx.numpy_helper.from_array(noise(2), name), onnx.numpy_helper.from_array(indices)
        model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, [4, 3]))
    assert_matches_onnxruntime(tmp_path, model, {"x": X})


@pytest.mark.parametrize(
    ("kind", "attributes"),
    [("GridSample", {"mode": 3}), ("Gelu", {"approximate": 1}), ("com.microsoft.QuickGelu", {"alpha": "x"})],
)
def test_attributes_are_checked_where_no_schema_covers_them(tmp_path, kind, attributes):
    model, _ = one_node(kind, *[noise(1, 1, 2, 2)] * (1 + (kind == "GridSample")), opset=13, **attributes)
    with pytest.raises(mslite_tool.Error, match=r"layer 'node'.*attribute .* has the wrong type"):
        read_model(saved(model, tmp_path))
