"""Samples, rows and frames against each other, and the rule that a cause must hold on others."""

import numpy as np
import pytest

import mslite_tool
from tests.diagnosis.devices import normal
from tests.importers.onnx.models import ints, on_onnxruntime, parse, saved

W = normal(6, 10, seed=0)
MODEL = "g (float[B, T, 6] x) => (y) { h = MatMul(x, w) y = Tanh(h) }"


def compared(folder, inputs, results, text=MODEL, stream=False, **weights):
    (folder / "results").mkdir()
    for index, y in enumerate(results):
        np.savez(folder / f"results/{index:02}.npz", y=np.float32(y))
    model = saved(parse(text, **weights or {"w": W}), folder)
    return mslite_tool.compare(model, folder / "results", inputs, threads=1, stream=stream).to_dict()


def texts(report, kind):
    return " ".join(each["text"] for each in report["hints"] if each["kind"] == kind)


def right(x):
    return np.tanh(x @ W)


def spoiled(x):
    return right(x) + normal(*right(x).shape)


def silenced(x):
    return x * np.float32(np.arange(x.shape[1]) < 3)[:, None]


@pytest.mark.parametrize(
    ("change", "wrong", "text"),
    [
        (
            lambda x: np.tile(x, (1, 4, 1)),
            [1, 2, 6],
            "5 of 8 samples agree. It goes wrong only where the length of 'x' on axis 1 is 20",
        ),
        (silenced, [2, 5], "only where there is silence"),
        (lambda x: x * 50, [0, 3, 4], "the largest magnitude in 'x'"),
        (lambda x: x, [5, 6, 7], "All are wrong from sample 6 on"),
        (lambda x: x, [0], "Only the first sample is wrong"),
    ],
)
def test_what_parts_the_samples_that_agree_from_the_rest(change, wrong, text, tmp_path):
    xs = [(change if at in wrong else np.asarray)(normal(1, 5, 6, seed=at)) for at in range(8)]
    report = compared(tmp_path, xs, [(spoiled if at in wrong else right)(x) for at, x in enumerate(xs)])
    assert text in report["hints"][0]["text"]
    assert {each["kind"] for each in report["hints"]} == {"pattern", "next-step"}


def test_only_the_first_row_of_a_batch_is_right(tmp_path):
    x = normal(4, 5, 6)
    report = compared(tmp_path, [x], [np.concatenate([right(x[:1]), spoiled(x[1:])])])
    assert report["hints"][0]["text"] == "1 of 4 batch rows agrees. It is the first."


def test_a_reference_that_computes_is_run_at_other_lengths(tmp_path):
    model = saved(parse(MODEL, w=W), tmp_path)
    report = mslite_tool.compare(
        model, lambda x: spoiled(x) if x.shape[1] > 13 else right(x), normal(1, 30, 6)
    ).to_dict()
    assert "13, and not at 14" in texts(report, "pattern")


@pytest.mark.parametrize(
    ("order", "text"),
    [
        ([None, 0, 1, 2, 3, 4], "a frame late"),
        ([1, 1, 3, 3, 5, 5], "the next sample"),
        ([0] * 6, "the first sample"),
        ([3, 5, 4, 0, 2, 1], "another order than the inputs"),
    ],
)
def test_a_result_that_is_another_samples(order, text, tmp_path):
    xs = [normal(1, 5, 6, seed=at) for at in range(6)]
    report = compared(tmp_path, xs, [np.full((1, 5, 10), 3) if at is None else right(xs[at]) for at in order])
    assert report["summary"] == "the reference has the results of other samples"
    assert text in texts(report, "sample-order")


@pytest.mark.parametrize(("pads", "text"), [("4, 0", "chunks before it"), ("2, 2", "chunks before and after it")])
def test_chunks_that_lack_their_context(pads, text, tmp_path):
    model = f"g (float[1, 2, T] x) => (y) {{ h = Conv<pads=[{pads}]>(x, w) y = Tanh(h) }}"
    signal, w = normal(1, 2, 80, scale=1), normal(3, 2, 5)
    [whole] = on_onnxruntime(saved(parse(model, w=w), tmp_path), {"x": signal}).values()
    report = compared(tmp_path, np.split(signal, 5, 2), np.split(whole, 5, 2), model.replace("T]", "16]"), w=w)
    assert text in texts(report, "input-context")


def test_chunks_whose_place_for_the_context_is_left_empty(tmp_path):
    model, signal, w = "g (float[1, 20] x) => (y) { y = MatMul(x, w) }", normal(1, 84, scale=1), normal(20, 12)
    signal[:, :4] = 0
    windows = [signal[:, at : at + 20] for at in range(0, 80, 16)]
    report = compared(
        tmp_path, [x * np.float32(np.arange(20) >= 4) for x in windows], [x @ w for x in windows], model, w=w
    )
    assert "in its first 4 positions" in texts(report, "input-context")


DECODER = """g (float[1, 1, 8] x, float[1, P, 8] past) => (y, float[1, Q, 8] present) {{
    {} present = Concat<axis=1>(past, token)
    keys = Transpose<perm=[0, 2, 1]>(present) scores = MatMul(token, keys) p = Softmax(scores)
    mixed = MatMul(p, present) y = MatMul(mixed, w) }}"""
TABLE, HEAD = normal(9, 8, scale=1, seed=1), normal(8, 30, seed=2)


def decoded(tokens):
    weights = np.exp(tokens @ tokens.T) * np.tri(len(tokens))
    return (weights / weights.sum(1, keepdims=True) @ tokens @ HEAD)[:, None, None]


def test_a_position_in_a_table_that_never_advances(tmp_path):
    xs, step = normal(6, 8, scale=0.5), "[lookup] row = Slice(table, start, end) token = Add(x, row)"
    frames, weights = [{"x": x[None, None]} for x in xs], {"table": TABLE, "start": ints(0), "end": ints(1), "w": HEAD}
    report = compared(tmp_path, frames, decoded(xs + TABLE[:6]), DECODER.format(step), True, **weights)
    assert report["culprits"][0]["layer"] == "lookup"
    assert "always starts from position 0" in texts(report, "position")


def test_a_rotation_that_is_frozen_at_position_0(tmp_path):
    step = "turned = MatMul(x, quarter) a = Mul(x, cos) b = Mul(turned, sin) token = Add(a, b)"
    xs, quarter = normal(6, 8, scale=0.5), np.float32(np.eye(8, k=4) - np.eye(8, k=-4))
    angles = np.tile(np.arange(6)[:, None] * 10_000 ** -(np.arange(4) / 4), 2)
    weights = {"quarter": quarter, "cos": np.ones(8, "f"), "sin": np.zeros(8, "f"), "w": HEAD}
    results = decoded(xs * np.cos(angles) + xs @ quarter * np.sin(angles))
    report = compared(tmp_path, [{"x": x[None, None]} for x in xs], results, DECODER.format(step), True, **weights)
    assert "position 0, in a rotary embedding of base 10,000" in texts(report, "position")


@pytest.mark.parametrize("frames", [2, 6])
def test_two_tokens_confirm_no_number(frames, tmp_path):
    """Any change to two scores is a change of the softmax's temperature."""
    xs = normal(frames, 8, scale=0.5)
    scores = np.exp(xs @ xs.T + normal(frames, frames)) * np.tri(frames)
    results = (scores / scores.sum(1, keepdims=True) @ xs @ HEAD)[:, None, None]
    report = compared(
        tmp_path, [{"x": x[None, None]} for x in xs], results, DECODER.format("token = Identity(x)"), True, w=HEAD
    )
    assert (report["verdict"], texts(report, "attribute")) == ("fail", "")


def test_one_value_a_sample_proves_a_cause_over_several(tmp_path):
    model = "g (float[1, 6] x) => (y) { h = MatMul(x, w) a = LeakyRelu<alpha=0.1>(h) y = MatMul(a, v) }"
    xs, v = [normal(1, 6, scale=1, seed=at) for at in range(8)], normal(10, 1)
    report = compared(tmp_path, xs, [np.maximum(x @ W, 0.25 * x @ W) @ v for x in xs], model, w=W, v=v)
    assert "alpha 0.25 instead of 0.1" in texts(report, "attribute")
