"""A twin is held to what quantisation must cost. The right figures are ONNX Runtime's."""

import numpy as np
import onnx
import pytest

from tests.quantisation.models import Subject, parsed

CLASSES = 40


@pytest.fixture
def subject(here):
    """A linear classifier that is right on most of 1,500 samples, which are in x.npy."""
    random = np.random.default_rng(0)
    w, labels = random.normal(size=(32, CLASSES)) / 6, random.integers(CLASSES, size=1500)
    feeds = [{"x": np.float32(3 * w[:, label] + random.normal(size=(1, 32)))} for label in labels]
    model = parsed(f"g (float[1,32] x) => (float[1,{CLASSES}] y) {{ y = MatMul(x, w) }}", {"w": w})
    Subject(model, [], feeds[:16]).save(here)
    np.save("x.npy", np.concatenate([each["x"] for each in feeds]))
    np.save("labels.npy", labels)
    return Subject(model, feeds[:200], feeds, labels)


def with_outlier(subject, path, times):
    return subject.quantise(path, [*subject.calibration, {"x": subject.calibration[0]["x"] * np.float32(times)}])


def test_ranges_that_cost_several_times_what_they_must_fail_and_are_named(subject, diff, here):
    sound, spiked = (subject.error(with_outlier(subject, here / f"{n}.onnx", n)) for n in (1, 20))
    assert 4 * sound < spiked < 0.3
    assert diff(model="1.onnx").report["verdict"] == "pass"
    report = diff(model="20.onnx").report
    assert (report["verdict"], report["hints"][0]["kind"]) == ("fail", "calibration-range")
    assert "where well-fitted ranges give" in report["summary"]


def test_the_worst_of_many_samples_does_not_condemn_sound_ranges(subject, diff, here):
    subject.quantise(here / "int8.onnx", subject.calibration[:60])
    assert diff(samples="x.npy").report["verdict"] == "pass"


def test_a_sure_loss_of_over_a_point_fails_and_a_pass_gives_its_interval(subject, diff, here):
    def drop(path):
        return np.subtract(
            *(
                np.mean(np.concatenate(x).argmax(1) == subject.labels)
                for x in (subject.outputs(), subject.outputs(path))
            )
        )

    sound, spiked = (drop(with_outlier(subject, here / f"{n}.onnx", n)) for n in (1, 50))
    assert (abs(sound) < 0.01, 0.02 < spiked < 0.1) == (True, True)
    done = diff("--labels", "labels.npy", model="1.onnx", samples="x.npy")
    low, high = done.report["task"]["drop_interval"]
    assert (done.code, low < sound < high, "95% interval" in done.out) == (0, True, True)
    assert "accuracy falls" in diff("--labels", "labels.npy", model="50.onnx", samples="x.npy").report["summary"]


def test_a_reference_that_only_guesses_proves_nothing(subject, diff, here):
    subject.quantise(here / "int8.onnx")
    np.save("labels.npy", np.roll(subject.labels, 1))
    report = diff("--labels", "labels.npy", samples="x.npy").report
    assert (report["verdict"], "no better than guessing" in report["summary"]) == ("inconclusive", True)


def two_layers(activation, kept=8):
    random = np.random.default_rng(0)
    first, second = random.normal(size=(8, 8)) / 3, random.normal(size=(8, 8)) / 3
    text = f"g (float[1,8] x) => (float[1,8] y) {{ m = MatMul(x, a) r = {activation}(m) y = MatMul(r, b) }}"
    feeds = [{"x": np.float32(random.normal(size=(1, 8)))} for _ in range(40)]
    return Subject(parsed(text, {"a": first * (np.arange(8) < kept), "b": second}), feeds, feeds[:10])


@pytest.mark.parametrize(
    ("exported", "source", "verdict"),
    [
        (two_layers("Relu"), "Relu", "pass"),
        (two_layers("Relu", kept=7), "Relu", "fail"),  # a channel of zeros has a scale of 1
        (two_layers("Relu"), "LeakyRelu <alpha = 0.1>", "fail"),  # the ReLU has gone into a range
    ],
)
def test_a_fault_does_not_hide_in_the_scales(diff, here, exported, source, verdict):
    exported.save(here).quantise(here / "int8.onnx")
    onnx.save(two_layers(source).model, "float.onnx")
    assert diff().report["verdict"] == verdict


@pytest.mark.parametrize("reference", ["float.onnx", "onnxruntime"])
def test_a_dynamically_quantised_lstm_passes(diff, here, reference):
    random = np.random.default_rng(0)
    text = "g (float[12,batch,16] x) => (float[12,1,batch,32] y) { y = LSTM <hidden_size = 32> (x, w, r) }"
    weights = {"w": random.normal(size=(1, 128, 16)) / 5, "r": random.normal(size=(1, 128, 32)) / 5}
    feeds = [{"x": np.float32(random.normal(size=(12, 1, 16)))} for _ in range(10)]
    Subject(parsed(text, weights), [], feeds).save(here).quantise_dynamically(here / "int8.onnx", reduce_range=True)
    assert diff(reference=reference).report["verdict"] == "pass"


def test_layers_that_compute_from_quantised_constants_alone_pass(diff, here):
    random = np.random.default_rng(0)
    text = "g (float[1,8] x) => (float[1,8] y) { t = Tanh(p) k = MatMul(t, w) s = Add(b, k) y = MatMul(x, s) }"
    weights = {name: random.normal(size=(8, 8)) for name in "pwb"}
    feeds = [{"x": np.float32(random.normal(size=(1, 8)))} for _ in range(10)]
    Subject(parsed(text, weights), [], feeds).save(here).quantise_dynamically(here / "int8.onnx")
    assert diff().report["verdict"] == "pass"


def test_a_tied_table_that_is_quantised_in_the_graph_passes(diff, here):
    random = np.random.default_rng(0)
    text = "g (int64[1,6] x) => (float[1,6,30] y) { e = Gather(w, x) t = Transpose(w) y = MatMul(e, t) }"
    feeds = [{"x": random.integers(30, size=(1, 6))} for _ in range(10)]
    Subject(parsed(text, {"w": random.normal(size=(30, 16))}), feeds, feeds).save(here).quantise(here / "int8.onnx")
    assert diff().report["verdict"] == "pass"


def test_masked_logits_do_not_make_the_float_models_results_seem_the_twins_own(diff, here):
    subject = two_layers("Relu")
    text = "g (float[1,8] x) => (float[1,8] y) { m = MatMul(x, a) y = Add(m, mask) }"
    model = parsed(text, {"a": np.random.default_rng(0).normal(size=(8, 8)), "mask": -1e9 * (np.arange(8) > 5)})
    subject = Subject(model, [], subject.samples).save(here)
    subject.quantise_dynamically(here / "int8.onnx")
    np.save("y.npy", np.concatenate(subject.outputs()))
    assert diff(reference="y.npy").report["verdict"] == "pass"
