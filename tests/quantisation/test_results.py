"""The figures over a data set are held to those of ONNX Runtime's outputs."""

import shutil

import numpy as np
import onnx
import pytest

from mslite_tool.diagnosis.outputs.error import RUINED, ErrorSum
from tests.quantisation.models import (
    CLASSES,
    Subject,
    classifier,
    detector,
    encoder,
    parsed,
    relative_error,
    run,
    spots,
)


def classes_of(outputs):
    return np.concatenate(outputs).argmax(1)


@pytest.fixture
def clipped(here):
    """A classifier that was calibrated on too narrow a range, and its answers."""
    subject = classifier().save(here)
    return subject, classes_of(subject.outputs(subject.quantise(here / "int8.onnx", subject.scaled(0.4))))


@pytest.fixture
def sound(here):
    classifier().save(here).quantise(here / "int8.onnx")
    return classifier()


def test_a_sound_model_passes_and_keeps_nothing_in_float(sound, diff):
    result = diff()
    assert (result.code, result.report["task"]["agreement"]) == (0, 1)
    assert result.report["results"]["error"] == pytest.approx(sound.error("int8.onnx"), rel=0.05)
    assert result.report["quantisation"]
    assert not any(each["keep_float"] for each in result.report["quantisation"])
    assert "keep in float" not in result.out


def test_a_ruined_one_fails_with_its_flips_and_worst_sample(clipped, diff):
    subject, ours = clipped
    report, flips = diff().report, np.flatnonzero(ours != classes_of(subject.outputs()))
    noises = np.square(np.subtract(subject.outputs("int8.onnx"), subject.outputs())).sum((1, 2))
    assert report["verdict"] == "fail"
    assert 0 < len(flips) < 20
    assert report["task"]["flipped"] == [f"{index:02}.npz" for index in flips]
    assert report["results"]["worst_sample"] == f"{noises.argmax():02}.npz"
    assert report["results"]["error"] == pytest.approx(subject.error("int8.onnx"), rel=0.02)


LABEL_FILES = {
    "by name, in another order": lambda rows: "file,label\n" + "".join(f"{n}.npz,{c}\n" for n, c in rows[::-1]),
    "as a spreadsheet saves it": lambda rows: "\ufeffid;class\r\n" + "".join(f'"{n}.npz";{c}\r\n' for n, c in rows),
    "words": lambda rows: "".join(f"samples/{n}.npz,{'abcde'[c]}\n" for n, c in rows),
    "a column": lambda rows: "label\n" + "".join(f"{c}\n" for _, c in rows),
}


@pytest.mark.parametrize("form", [*LABEL_FILES, "numbers", "one-hot", "folders"])
def test_labels_give_both_accuracies(clipped, diff, here, form):
    subject, ours = clipped
    rows, flags = [(f"{index:02}", label) for index, label in enumerate(subject.labels)], ["--labels", "labels.csv"]
    if form in LABEL_FILES:
        (here / "labels.csv").write_text(LABEL_FILES[form](rows), newline="")
    elif form == "folders":
        for name, label in rows:
            (here / f"samples/class{label}").mkdir(exist_ok=True)
            shutil.move(here / f"samples/{name}.npz", here / f"samples/class{label}")
        flags = []
    else:
        np.save("labels.npy", subject.labels if form == "numbers" else np.eye(CLASSES)[subject.labels])
        flags[1] = "labels.npy"
    task = diff(*flags).report["task"]
    assert (task["accuracy"], task["reference_accuracy"]) == (np.mean(ours == subject.labels), 1)


def test_a_budget_replaces_the_automatic_one_on_the_same_figure_alone(clipped, diff):
    subject, ours = clipped
    np.save("labels.npy", subject.labels)
    right = round(100 * np.mean(ours == subject.labels))
    reports = [diff("--min-agreement", f"{right + more}%").report for more in (0, 1)]
    assert [(each["verdict"], "agree" in each["summary"]) for each in reports] == [("fail", False), ("fail", True)]
    reports = [diff("--labels", "labels.npy", "--max-drop", f"{100 - right - less}%").report for less in (0, 1)]
    assert [(each["verdict"], "accuracy" in each["summary"]) for each in reports] == [("fail", False), ("fail", True)]
    refused = diff("--max-drop", "1%")
    assert (refused.code, "needs a metric to check" in refused.err) == (2, True)


def test_labels_that_the_reference_fails_too_cannot_pass_a_budget(clipped, diff):
    np.save("labels.npy", (clipped[0].labels + 1) % CLASSES)
    assert "gets only 0% of the labels right" in diff("--labels", "labels.npy").report["warnings"][0]
    assert diff("--labels", "labels.npy", "--max-drop", "1%").code == 2


@pytest.mark.parametrize("form", ["stack", "rows", "files", "folders"])
def test_a_stored_reference_may_hold_many_samples(clipped, diff, here, form):
    subject, ours = clipped
    right, reference = subject.outputs(), "right.npy" if form in ("stack", "rows") else "right"
    np.save("right.npy", np.stack(right) if form == "stack" else np.concatenate(right))
    for index, each in enumerate(right):
        path = here / "right" / (f"{index:02}.npy" if form == "files" else f"{index:02}/y.npy")
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, each)
    report = diff(reference=reference).report
    assert (report["verdict"], report["samples"], report["hints"][0]["kind"]) == ("fail", 20, "calibration-range")
    assert report["task"]["agreement"] == np.mean(ours == classes_of(right))


def test_a_fault_in_one_stored_sample_is_found(here, diff):
    right = np.concatenate(classifier().save(here).outputs())
    right[13] = right[13][::-1].copy()
    np.save("right.npy", right)
    report = diff(model="float.onnx", reference="right.npy").report
    assert (report["verdict"], report["results"]["worst_sample"]) == ("fail", "13.npz")


def test_the_cosine_of_embeddings_leaves_padded_tokens_out(here, diff):
    subject = encoder().save(here)
    subject.quantise(here / "int8.onnx")
    is_real = np.concatenate([feed["attention_mask"] for feed in subject.samples]) == 1
    ours, right = (np.concatenate(subject.outputs(path)) for path in ("int8.onnx", None))
    cosines = (ours * right).sum(2) / np.linalg.norm(ours, axis=2) / np.linalg.norm(right, axis=2)
    report = diff().report
    assert abs(cosines.mean() - cosines[is_real].mean()) > 0.005
    assert report["task"]["cosine"] == pytest.approx(cosines[is_real].mean(), abs=0.001)
    assert report["results"]["error"] == pytest.approx(subject.error("int8.onnx"), rel=0.02)


def test_only_a_fill_is_left_out_of_the_error():
    def error(ours, right):
        (found := ErrorSum()).add(np.array([[ours]]), np.array([[right]]))
        return found.error

    depths = np.array([-30e3, -22e3, -15e3, -11e3, -100])
    assert error(depths[[3, 2, 1, 0, 4]], depths) == pytest.approx(relative_error([depths[[3, 2, 1, 0, 4]]], [depths]))
    assert error([1, 2, 3, 5, -65504], [1, 2, 3, 4, -1e9]) == pytest.approx(
        relative_error([[1, 2, 3, 5]], [[1, 2, 3, 4]])
    )


def test_a_projected_embedding_is_not_taken_for_scores(here, diff):
    classifier("embedding").save(here).quantise(here / "int8.onnx")
    task = diff().report["task"]
    assert (task["agreement"], task["cosine"] > 0.999) == (None, True)


def test_a_dynamically_quantised_classifier_is_one(here, diff):
    classifier().save(here).quantise_dynamically(here / "int8.onnx")
    task = diff().report["task"]
    assert (task["agreement"], task["cosine"]) == (1, None)


def dense(here, weights, bias, x, batch=1):
    text = f"g (float[{batch},{x.shape[1]}] x) => (float[{batch},{len(bias)}] y) {{ [dense] y = Gemm(x, w, b) }}"
    feeds = [{"x": each[None]} for each in x.astype("f")]
    return Subject(parsed(text, {"w": weights, "b": bias}), feeds, feeds).save(here)


@pytest.mark.parametrize("weights", [np.float64([[1], [-1], [2]]), np.eye(3)[::-1]], ids=["one logit", "square"])
def test_odd_classifiers_have_an_accuracy_too(here, diff, weights):
    x = np.random.default_rng(0).normal(size=(40, 3)) / 4
    dense(here, weights, np.zeros(weights.shape[1]), x)
    np.save("labels.npy", (x @ weights).argmax(1) if weights.shape[1] > 1 else (x @ weights > 0).astype(int))
    assert diff("--labels", "labels.npy", model="float.onnx").report["task"]["accuracy"] == 1


def test_a_small_quantity_beside_a_large_one_is_held_to_its_own_spread(here, diff):
    subject = dense(here, np.diag([1e4, 0.02, 0])[:, :2], [5e4, 0.1], np.random.default_rng(0).normal(size=(16, 3)))
    subject.quantise(here / "int8.onnx")
    assert subject.error("int8.onnx") < 0.02
    result = diff()
    assert (result.code, "column 1 of output 'y' is off" in result.out) == (1, True)


@pytest.mark.parametrize("factor", [1, 0.2])
def test_a_map_of_classes_that_loses_its_small_objects_is_ruined(here, diff, factor):
    subject = spots("int64[1,1,32,32] y", "[scores] c = Conv(x, w2, b2) [top] y = ArgMax<axis = 1>(c)").save(here)
    subject.quantise(here / "int8.onnx", subject.scaled(factor))
    assert np.mean(np.not_equal(subject.outputs("int8.onnx"), subject.outputs())) < 0.04
    assert np.any(subject.outputs("int8.onnx")) == (factor == 1)
    assert diff().report["verdict"] == ("pass" if factor == 1 else "fail")


def test_a_few_lost_peaks_among_many_probabilities_ruin_them():
    right, found = np.full((1, 80, 8400), 1e-4), ErrorSum(is_probability=True)
    right[0, 0, :30] = 0.9
    for _ in range(8):
        found.add(np.zeros_like(right), right)
    assert found.error > RUINED


@pytest.mark.parametrize(("moves", "verdict"), [(1, "fail"), (0.01, "pass")], ids=["varied", "a still scene"])
def test_quantities_with_means_far_apart_are_held_to_their_own_moves(here, diff, moves, verdict):
    x = 1 + moves * np.random.default_rng(0).normal(size=(16, 3))
    subject = dense(here, np.eye(3)[:, :2] * 2, [2000.0, 1000.0], x)
    subject.quantise(here / "int8.onnx")
    ours, right = np.concatenate(subject.outputs("int8.onnx")), np.concatenate(subject.outputs())
    assert (np.sqrt(np.square(ours - right).mean(0)) > 0.5 * right.std(0)).all()
    report = diff().report
    assert report["verdict"] == verdict
    assert report["results"]["worst_error"] >= report["results"]["error"]


def test_a_sample_whose_output_has_another_shape_is_the_worst(here, diff):
    text = "g (float[1,4] x) => (int64[2,N] y) {{ a = {}(x) y = NonZero(a) }}"
    feeds = [{"x": np.float32([[1, 2, 3, sign]])} for sign in (1, -1, 1)]
    Subject(parsed(text.format("Abs"), {}), feeds, feeds).save(here)
    onnx.save(parsed(text.format("Relu"), {}), "other.onnx")
    results = diff(model="other.onnx").report["results"]
    assert (results["worst_sample"], results["worst_error"]) == ("01.npz", 1)


def test_the_rows_of_one_batch_count_as_samples(here, diff):
    x = np.random.default_rng(0).normal(size=(30, 4))
    subject = dense(here, np.ones((4, 1)), [0.0], x, batch="N")
    subject.quantise(here / "int8.onnx", subject.scaled(0.4))
    np.save("x.npy", x.astype("f"))
    assert 0.32 < subject.error("int8.onnx") < 0.6
    assert diff(samples="x.npy").report["verdict"] == "fail"


def test_a_detector_is_judged_by_its_boxes(here, diff):
    subject = detector().save(here)
    subject.quantise(here / "int8.onnx")
    result = diff()
    assert (result.code, result.report["task"]["matched_boxes"]) == (0, 1)
    subject.quantise(here / "int8.onnx", subject.scaled(0.3))
    assert not any(len(boxes) for boxes, _ in run("int8.onnx", subject.samples))
    report = diff().report
    assert (report["verdict"], report["task"]["matched_boxes"]) == ("fail", 0)
    assert report["hints"][0]["kind"] == "calibration-range"
    assert diff("--min-agreement", "50%").code == 1


def test_a_quantiser_for_each_reader_is_no_fault(here, diff):
    classifier().save(here).quantise(here / "int8.onnx", extra_options={"DedicatedQDQPair": True})
    assert [node.input[0] for node in onnx.load("int8.onnx").graph.node].count("b") == 2
    assert diff().code == 0
