"""All that a pass must show, and what must not stand in its way."""

import sys

import numpy as np
import pytest

import mslite_tool
from tests.importers.onnx.models import ints, noise, on_onnxruntime, parse, saved


@pytest.fixture
def written(tmp_path):
    def write(text, **weights):
        (folder := tmp_path / str(len(list(tmp_path.iterdir())))).mkdir()
        return saved(parse(f"g {text}", 20, **weights), folder)

    return write


def results(path, **feeds):
    return dict(on_onnxruntime(path, feeds))


def checked(report):
    return {each["check"]: each["status"] for each in report.to_dict()["checked"]}


X, W = noise(1, 16), noise(16, 6)
HEADS = "(float[1,16] x) => (float[1,6] y, int64[1,1] best) { y = MatMul(x, w) best = ArgMax <axis = 1> (y) }"
ONE_HEAD = "(float[1,16] x) => (float[1,6] y) { y = MatMul(x, w) }"


# Every output, on every sample.


def test_a_pass_says_what_it_rests_on(written):
    model = written(HEADS, w=W)
    assert checked(mslite_tool.compare(model, written(HEADS, w=W), X)) == dict.fromkeys(
        ["outputs", "weights", "probes", "loading"], "shown"
    )
    stored = checked(mslite_tool.compare(model, results(model, x=X), X))
    assert stored == {"outputs": "shown", "weights": "untried", "probes": "untried", "loading": "shown"}


def test_an_output_of_either_side_needs_a_partner_unless_it_is_left_out(written):
    both, one = written(HEADS, w=W), written(ONE_HEAD, w=W)
    for model, reference, verdict in (
        (one, both, "fail"),
        (both, one, "inconclusive"),
        (one, results(both, x=X), "inconclusive"),
        (both, results(one, x=X), "inconclusive"),
    ):
        report = mslite_tool.compare(model, reference, X)
        assert (report.verdict, "'best'" in report.summary, "--map best=" in str(report)) == (verdict, True, True)
        assert mslite_tool.compare(model, reference, X, map={"best": None}).verdict == "pass"


@pytest.mark.parametrize("place", [0, 17, 39])
def test_one_wrong_class_among_many_samples(written, place):
    model, xs = written(HEADS, w=W), noise(40, 16)
    y = xs @ W
    best = y.argmax(1, keepdims=True)
    assert mslite_tool.compare(model, {"y": y, "best": best}, xs).verdict == "pass"
    best[place] = y[place].argmin()
    assert mslite_tool.compare(model, {"y": y, "best": best}, xs).to_dict()["sample"] == place + 1
    assert mslite_tool.compare(model, {"y": y, "best": best}, xs).verdict == "fail"


def test_a_class_that_agrees_does_not_clear_the_scores_before_it(written):
    text = "(float[1,16] x) => (float[1,3] v, int64[1,3] i) { m = MatMul(x, w) s = Add(m, b) v, i = TopK(s, k) }"
    bias = np.zeros(6, np.float32)
    model, source = (
        written(text.replace(" s", f" s{n}").replace("(s", f"(s{n}"), w=W, b=bias + n, k=ints(3)) for n in (0, 1)
    )
    assert mslite_tool.compare(model, source, X).verdict == "fail"


def test_an_output_that_is_transposed_is_no_layout(written):
    text, x = "(float[1,1,9,9] x) => (float[1,1,9,9] y) {{ {} }}", noise(1, 1, 9, 9)
    source, turned = (
        written(text.format(x)) for x in ("y = Tanh(x)", "t = Tanh(x) y = Transpose <perm = [0,1,3,2]> (t)")
    )
    for reference in source, results(source, x=x):
        assert mslite_tool.compare(turned, reference, x).verdict == "fail"
    assert mslite_tool.compare(source, {"y": np.tanh(x).reshape(1, 9, 9, 1)}, x).verdict == "pass"


def test_the_last_of_two_equal_nameless_tensors_is_the_output(written, tmp_path):
    model, xs = written("(float[1,16] x) => (float[1,6] y) { m = MatMul(x, w) y = Identity(m) }", w=W), noise(12, 16)
    ends = xs @ W
    ends[7, 0] += 9
    assert mslite_tool.compare(model, {"t0": xs @ W, "t1": ends}, xs).verdict == "fail"


def test_a_dead_probability_does_not_hide(written):
    text = "(float[1,16] x) => (float[1,6] y) {{ m = MatMul(x, w) s = Add(m, b) p = Sigmoid(s) {} }}"
    weights = {"w": W / 8, "b": np.float32([-5.5] * 6), "step": np.float32(0.25)}
    source = written(text.format("y = Identity(p)"), **weights)
    dead = written(text.format("q = QuantizeLinear(p, step) y = DequantizeLinear(q, step)"), **weights)
    assert not results(dead, x=X)["y"].any()
    assert not mslite_tool.compare(dead, source, noise(20, 16))


def test_numbered_columns_may_stand_in_any_order(written, tmp_path):
    xs, order = noise(3, 16), [2, 0, 1, 5, 4, 3]
    (inputs := tmp_path / "inputs").mkdir()
    lines = ["file," + ",".join(f"p{at}" for at in order)]
    for name, x in zip("abc", xs, strict=True):
        np.save(inputs / f"{name}.npy", x[None])
        lines.append(",".join([f"{name}.npy", *map(str, (x @ W)[order])]))
    (path := tmp_path / "r.csv").write_text("\n".join(lines))
    assert mslite_tool.compare(written(ONE_HEAD, w=W), path, inputs).verdict == "pass"


@pytest.mark.parametrize("form", ["log", "records", "list", "columns"])
@pytest.mark.parametrize("is_right", [True, False])
def test_names_count_wherever_the_results_have_them(written, tmp_path, form, is_right):
    (inputs := tmp_path / "inputs").mkdir()
    (folder := tmp_path / "results").mkdir()
    xs, order = noise(6, 16), [4, 0, 5, 1, 3, 2]
    for index, x in enumerate(xs):
        np.save(inputs / f"img{index}.npy", x[None])
    names, rows = [f"img{at}.npy" for at in order], (xs @ W)[order if is_right else slice(None)].tolist()
    heading, lines = {
        "log": ("", "Processing {0}\noutput: {1}\n"),
        "records": ("", '{{"meta": {{"path": "{0}"}}, "y": [{1}]}}\n'),
        "list": ("", "{0}\n"),
        "columns": ("file,p0,p1,p2,p3,p4,p5,ms\n", "{0},{1},3.5\n"),
    }[form]
    path = folder / {"records": "r.jsonl", "columns": "r.csv"}.get(form, "r.txt")
    path.write_text(heading + "".join(lines.format(x, str(row)[1:-1]) for x, row in zip(names, rows, strict=True)))
    np.save(folder / "y.npy", np.float32(rows))
    report = mslite_tool.compare(written(ONE_HEAD, w=W), folder if form == "list" else path, inputs)
    assert report.verdict == ("pass" if is_right else "fail")


def test_boxes_that_are_listed_twice(written):
    text = """(float[1,6,4] x) => (float[k,4] y) {{ chosen = NonMaxSuppression(x, scores, most, overlap)
        places = Gather <axis = 1> (chosen, two) flat = Squeeze(x) once = Gather(flat, places) y = {} }}"""
    weights = {"scores": np.abs(noise(1, 1, 6)), "most": ints(6), "overlap": np.float32([0.5]), "two": np.array(2)}
    model, source = (written(text.format(x), **weights) for x in ("Concat <axis = 0> (once, once)", "Identity(once)"))
    x = np.float32(np.arange(6)[None, :, None] + [0.1, 0.1, 0.9, 0.9])
    assert [mslite_tool.compare(each, source, x).verdict for each in (source, model)] == ["pass", "fail"]


@pytest.mark.parametrize(("gain", "verdict"), [(1, "pass"), (0.8, "fail")])
def test_scores_do_not_hide_beside_boxes_in_pixels(written, gain, verdict):
    text = "({0}[1,6,64] x) => ({0}[1,6,64] y) {{ s = Sigmoid(x) y = Mul(s, sizes) }}"
    sizes, x = np.float32([640, 640, 640, 640, 1, 1])[:, None], noise(1, 6, 64)
    model = written(text.format("float16"), sizes=np.float16(np.where(sizes > 1, sizes, gain)))
    assert mslite_tool.compare(model, written(text.format("float"), sizes=sizes), x).verdict == verdict


# The constants.


def test_rows_of_a_table_that_no_sample_reaches(written):
    text, table = "(int64[1,4] x) => (float[1,4,8] y) { y = Gather(t, x) }", noise(300, 8)
    source, cut = (written(text, t=table * (np.arange(300) < rows)[:, None]) for rows in (300, 290))
    report = mslite_tool.compare(cut, source, ints(1, 2, 3, 4)[None], probe=False)
    assert (report.verdict, "10 of 300 rows, from 290 to 299, where ours are zeros" in str(report)) == ("fail", True)


def test_a_lost_bias_does_not_hide_in_the_noise_of_4_bits(written):
    w, bias = noise(64, 32) / 6, noise(64) / 20
    scales = np.abs(w).max(1) / 7
    steps = (np.rint(w / scales[:, None]) + 8).astype(np.uint8)
    stored = {"w": (steps[:, ::2] | steps[:, 1::2] << 4)[:, None], "s": scales}
    text = "(float[1,32] x) => (float[1,64] y) {{ y = {} }}"
    source = written(text.format("Gemm <transB = 1> (x, w, b)"), w=w, b=bias)
    product = text.format('com.microsoft.MatMulNBits <K = 32, N = 64, block_size = 32> (x, w, s, "", "", b)')
    verdicts = [
        mslite_tool.compare(written(product, **stored, b=b), source, noise(9, 32)).verdict for b in (bias, 0 * bias)
    ]
    assert verdicts == ["pass", "fail"]


def test_a_bias_of_zeros_does_not_hide_behind_the_scale_that_a_quantiser_gives_it(written):
    bias, inputs = noise(6) / 4, "(float[1,16] x) => (float[1,6] y)"
    source = written(f"{inputs} {{ h = MatMul(x, w) y = Add(h, b) }}", w=W, b=bias)
    text, step = f"{inputs} {{ h = MatMul(x, w) b = DequantizeLinear(q, s) y = Add(h, b) }}", np.abs(bias).max() / 127
    twins = (
        written(text, w=W, q=np.rint(b / s).astype(np.int8), s=np.float32(s)) for b, s in ((bias, step), (0 * bias, 1))
    )
    assert [mslite_tool.compare(each, source, X).verdict for each in twins] == ["pass", "fail"]


@pytest.mark.parametrize("is_whole", [True, False])
def test_units_that_change_places_in_both_layers_are_no_fault(written, is_whole):
    text = "(float[1,16] x) => (float[1,6] y) { m = MatMul(x, a) r = Relu(m) n = Neg(r) y = MatMul(n, b) }"
    a, b, order = noise(16, 24), noise(24, 6), np.random.default_rng(0).permutation(24)
    model = written(text, a=a[:, order], b=b[order] if is_whole else b)
    assert mslite_tool.compare(model, written(text, a=a, b=b), X).verdict == ("pass" if is_whole else "fail")


def test_queries_and_keys_that_change_places_alike_are_no_fault(written):
    text = """(float[5,16] x) => (float[5,5] y) {
        q = MatMul(x, a) k = MatMul(x, b) p = Tanh(q) t = Transpose(k) y = MatMul(p, t) }"""
    a, b, order = noise(16, 8), noise(16, 8, seed=1), np.random.default_rng(0).permutation(8)
    model = written(text, a=a[:, order], b=b[:, order])
    assert mslite_tool.compare(model, written(text, a=a, b=b), noise(5, 16)).verdict == "pass"


# Other shapes and values.

MEAN = "(float[1,length,4] x) => (float[1,4] y) {{ {} }}"


@pytest.mark.parametrize(
    ("frozen", "words"),
    [
        ("s = ReduceSum <keepdims = 0> (x, axes) y = Div(s, six)", "differ"),
        ("r = Reshape(x, shape) y = ReduceMean <keepdims = 0> (r, axes)", "the reference runs and the model does not"),
    ],
)
def test_a_length_that_an_export_froze(written, frozen, words):
    weights, x = {"axes": ints(1), "six": np.float32(6), "shape": ints(1, 6, 4)}, noise(1, 6, 4)
    source, model = (
        written(MEAN.format(each), **weights) for each in ("y = ReduceMean <keepdims = 0> (x, axes)", frozen)
    )
    report = mslite_tool.compare(model, source, x)
    assert (report.verdict, words in report.summary) == ("fail", True)
    assert report.summary.startswith("with axis 1 of 'x' ('length') at 1 and not 6")
    assert mslite_tool.compare(model, source, x, probe=False).verdict == "pass"
    assert mslite_tool.compare(source, model, x).verdict == ("fail" if words == "differ" else "pass")  # it refuses them


def test_a_clip_that_the_samples_never_reach(written):
    text, x = "(float[1,16] x) => (float[1,16] y) {{ y = {} }}", np.abs(X).clip(0, 1)
    model, source = (
        written(text.format(each), low=np.float32(0), high=np.float32(6)) for each in ("Relu(x)", "Clip(x, low, high)")
    )
    assert mslite_tool.compare(model, source, x).summary.startswith("with values 30 times as large in 'x'")


@pytest.mark.parametrize(
    ("layers", "verdict"),
    [
        ("y = Relu(x)", "fail"),
        ("y = Clip(x, low, high)", "pass"),
        # With large values, the squares overflow and the result is zero.
        ("a = Mul(x, gain) s = Mul(a, a) t = Add(s, high) q = Div(a, t) y = Clip(q, low, high)", "pass"),
    ],
)
def test_large_values_in_float16_find_a_cap_and_may_overflow(written, layers, verdict):
    right = "y = Clip(x, low, high)" if verdict == "fail" else layers
    model, source = (
        written(f"({name}[1,16] x) => ({name}[1,16] y) {{ {each} }}", low=kind(0), high=kind(6), gain=kind(100))
        for name, kind, each in (("float16", np.float16, layers), ("float", np.float32, right))
    )
    assert mslite_tool.compare(model, source, np.abs(X).clip(0, 1)).verdict == verdict


def test_two_activations_are_not_blamed_for_one_with_another_number(written):
    text = "(float[1,16] x) => (float[1,16] y) {{ y = LeakyRelu <alpha = {}> (x) }}"
    report = mslite_tool.compare(written(text.format(0.5)), results(written(text.format(0.1)), x=X), X)
    assert "alpha 0.1 instead of 0.5" in str(report)


def test_every_index_is_tried_against_a_function(written):
    table = noise(50, 8)
    model = written("(int64[1,4] x) => (float[1,4,8] y) { y = Gather(t, x) }", t=table)
    other = np.where(np.arange(50)[:, None] == 41, 0, table)
    verdicts = [mslite_tool.compare(model, each.__getitem__, ints(1, 2, 3, 4)[None]).verdict for each in (table, other)]
    assert verdicts == ["pass", "fail"]


def test_a_guard_that_float16_can_hold_passes_and_one_that_it_cannot_fails(written):
    text = "({0}[1,16] x) => ({0}[1,16] y) {{ n = ReduceL2(x) d = Add(n, tiny) y = Div(x, d) }}"
    source = written(text.format("float"), tiny=np.float32(1e-12))
    models = (written(text.format("float16"), tiny=np.float16(tiny)) for tiny in (1e-7, 0))
    assert [mslite_tool.compare(each, source, X).verdict for each in models] == ["pass", "fail"]


def test_a_maximum_that_is_taken_over_the_whole_batch(written):
    text = "(float[batch,16] x) => (float[batch,16] y) { a = Abs(x) m = ReduceMax(a, axes) y = Div(x, m) }"
    model, source = (written(text, axes=axes) for axes in (ints(0, 1), ints(1)))
    assert mslite_tool.compare(model, source, X).summary.startswith("with axis 0 of 'x' ('batch') at 3")


def test_an_output_whose_shape_froze(written):
    model = written("(float[batch,16] x) => (float[a,b] z) { m = MatMul(x, w) z = Reshape(m, s) }", w=W, s=ints(1, -1))
    source = written("(float[batch,16] x) => (float[batch,6] y) { y = MatMul(x, w) }", w=W)
    assert [mslite_tool.compare(model, source, X, probe=each).verdict for each in (False, True)] == ["pass", "fail"]


def test_a_cause_that_a_probe_suggests_must_hold_on_the_users_sample(written):
    text = "(float[1,length,16] x) => (float[1,6] y) {{ m = MatMul(x, w) s = ReduceSum <keepdims = 0> (m, axes) {} }}"
    model = written(text.format("y = Identity(s)"), w=W, axes=ints(1))
    report = mslite_tool.compare(model, lambda x: (x @ W).mean(1) * 4, noise(1, 4, 16))
    assert (report.verdict, "weights times" in str(report)) == ("fail", False)


def test_an_empty_cache_is_filled(written):
    text = "(float[1,new,4] x, float[1,past,4] cache) => (float[1,4] y) {{ all = Concat <axis = 1> ({}) {} }}"
    mean = "y = ReduceMean <keepdims = 0> (all, axes)"
    model, source = (written(text.format(each, mean), axes=ints(1)) for each in ("x, x", "cache, x"))
    report = mslite_tool.compare(model, source, {"x": noise(1, 3, 4), "cache": noise(1, 0, 4)})
    assert report.summary.startswith("with axis 1 of 'cache' ('past') at 1 and not 0")


def test_zeros_that_a_normalisation_magnifies_are_no_fault(written):
    text = "(float[1,3,16,16] x) => (float[1,8,16,16] y) { c = Conv(x, w, b) y = InstanceNormalization(c, g, z) }"
    model = written(text, w=noise(8, 3, 1, 1), b=9 * noise(8), g=noise(8), z=0 * noise(8))
    assert mslite_tool.compare(model, "onnxruntime", noise(1, 3, 16, 16)).verdict == "pass"


# The format's runtime.


def test_a_runtime_that_crashes_on_the_file_does_not_take_us_along(written, tmp_path, monkeypatch):
    model = written(ONE_HEAD, w=W)
    (tmp_path / "onnxruntime.py").write_text("import os\nos.kill(os.getpid(), 9)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.delitem(sys.modules, "onnxruntime")
    assert mslite_tool.compare(model, {"y": X @ W}, X).summary.endswith("it crashes, with signal 9")


def test_a_file_that_its_runtime_refuses(written):
    model, x = written("(int16[1,4] x) => (int16[1,4] y) { y = Relu(x) }"), noise(1, 4, dtype=np.int16)
    with pytest.raises(Exception, match="NOT_IMPLEMENTED"):
        results(model, x=x)
    report = mslite_tool.compare(model, {"y": np.maximum(x, 0)}, x)
    assert (report.verdict, "cannot load the file" in report.summary) == ("fail", True)
    assert mslite_tool.compare(model, {"y": np.maximum(x, 0)}, x, probe=False).verdict == "pass"


# No false alarms.


@pytest.mark.parametrize(("theirs", "verdict"), [([2, 0, 3], "pass"), ([0, 2, 1], "fail"), ([0, 0, 3], "fail")])
def test_ties_may_be_broken_either_way(written, theirs, verdict):
    model = written("(float[1,5] x) => (int64[1,3] i) { r = Relu(x) v, i = TopK(r, k) }", k=ints(3))
    assert mslite_tool.compare(model, {"i": ints(*theirs)[None]}, np.float32([[7, 1, 7, 4, 0]])).verdict == verdict


def test_a_mask_in_float16_is_no_other_order(written):
    text, hidden = "({0}[5,5] x) => ({0}[5,5] y) {{ s = Add(x, mask) y = Softmax(s) }}", np.triu(np.ones((5, 5)), 1)
    model, source = (
        written(text.format(name), mask=dtype(hidden * np.finfo(dtype).min))
        for name, dtype in (("float16", np.float16), ("float", np.float32))
    )
    assert mslite_tool.compare(model, source, noise(5, 5)).verdict == "pass"


def test_the_largest_of_a_regressions_values_is_no_class(written):
    text, xs = "(float[1,16] x) => (float[1,6] y) { y = MatMul(x, w) }", noise(60, 16)
    alike = W[:, :1] + W / 3000
    right = xs @ alike.astype(np.float16).astype(np.float32)
    assert np.mean(right.argmax(1) == (xs @ alike).argmax(1)) < 0.8
    assert mslite_tool.compare(written(text, w=alike), {"y": right}, xs, reference_precision="fp16").verdict == "pass"


def test_two_float_files_have_no_integer_precision(written):
    coarse = np.round(noise(16, 6) * 4) / 4
    report = mslite_tool.compare(written(ONE_HEAD, w=W), written(ONE_HEAD, w=coarse), np.round(X))
    assert (report.verdict, report.to_dict()["precision"]["name"]) == ("fail", "fp32")


def test_results_with_three_significant_digits(written, tmp_path):
    model, xs = written(ONE_HEAD, w=W / 30), noise(9, 16)
    for gain, verdict in (1, "pass"), (1.05, "fail"):
        np.savetxt(path := tmp_path / "y.txt", gain * xs @ W / 30, "%.3g")
        assert mslite_tool.compare(model, path, xs).verdict == verdict


def test_a_second_result_is_not_taken_for_padding(written, tmp_path):
    model = written("(float[1,16] x) => (float[1,4] y) { y = MatMul(x, w) }", w=W[:, :4])
    for tail, verdict in (np.zeros(4), "pass"), (X[0, :4], "fail"):
        assert mslite_tool.compare(model, {"y": np.float32([*(X @ W)[0, :4], *tail])}, X).verdict == verdict
