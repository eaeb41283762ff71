"""Each cure's file is run on ONNX Runtime beside the original. No test depends on a time."""

import json

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

import mslite_tool
from mslite_tool import samples
from mslite_tool.errors import InputError
from mslite_tool.importers import read_model
from mslite_tool.profiling.slowness.cures import cured
from mslite_tool.profiling.slowness.suspects import SCORE_THRESHOLD, suspects_in
from mslite_tool.runtime.survey import survey
from tests.profiling.test_device import tflite_profile
from tests.quantisation.models import classifier, parsed, relative_error, run
from tests.targets.models import parted, save_float

RANDOM = np.random.default_rng(0)
TABLE, MIXER = RANDOM.normal(size=(300, 32)), RANDOM.normal(size=(32, 32))
TOKENS = {"ids": RANDOM.integers(300, size=(1, 6))}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def kinds_in(path, feeds):
    return {each.kind: each for each in suspects_in(survey(read_model(path), feeds))}


def before_and_after(path, kind, feeds):
    """The first output, without the cure and with it. The cured file must no longer be suspect."""
    (after := path.with_name("cured.onnx")).write_bytes(cured(read_model(path), kinds_in(path, feeds)[kind]))
    onnx.checker.check_model(after)
    assert kind not in kinds_in(after, feeds)
    return [run(each, [feeds])[0][0] for each in (path, after)]


def save_language_model(path, head=TABLE.T):
    text = """g (int64[1, n] ids) => (float[1, n, 300] logits) {
        [embed] e = Gather(table, ids) [mix] h = MatMul(e, mixer) [head] logits = MatMul(h, head) }"""
    onnx.save(parsed(text, {"table": TABLE, "mixer": MIXER, "head": head}), path)
    return path


def test_sound_models_have_no_suspects(path):
    subject = classifier().save(path.parent)
    assert not kinds_in(path.with_name("float.onnx"), subject.samples[0])
    assert not kinds_in(subject.quantise(path), subject.samples[0])


@pytest.mark.parametrize("form", list(quantization.QuantFormat))
def test_unsigned_activations_give_the_same_results(path, form):
    subject = classifier().save(path.parent)
    subject.quantise(path, activation_type=quantization.QuantType.QInt8, quant_format=form, reduce_range=True)
    np.testing.assert_allclose(*before_and_after(path, "signed-activations", subject.samples[0]), atol=1e-6)


def test_float_convolutions_are_as_near_to_the_source(path):
    subject = classifier().save(path.parent)
    before, after = before_and_after(subject.quantise_dynamically(path), "dynamic-convolutions", subject.samples[0])
    right = subject.outputs()[0]
    assert relative_error([after], [right]) < 1.5 * relative_error([before], [right]) < 0.1


def test_float16_is_widened_between_the_same_ends(path):
    subject = classifier()
    onnx.save(convert_float_to_float16(subject.model), path)
    before, after = before_and_after(path, "float16", {"x": subject.samples[0]["x"].astype(np.float16)})
    assert after.dtype == np.float16 and relative_error([after], [before.astype("f")]) < 0.01


def test_weights_stop_being_inputs(path):
    subject = classifier()
    for each in subject.model.graph.initializer:
        subject.model.graph.input.append(onnx.helper.make_tensor_value_info(each.name, each.data_type, each.dims))
    onnx.save(subject.model, path)
    np.testing.assert_allclose(*before_and_after(path, "weights-as-inputs", subject.samples[0]), atol=1e-5)


def test_other_optional_inputs_stay(path):
    text = "g (float[1, 32] x, float[32, 32] w, float gain) => (float[1, 32] y) { h = MatMul(x, w) y = Mul(h, gain) }"
    onnx.save(parsed(text, {"w": MIXER, "gain": 2.0}), path)
    suspect = kinds_in(path, {"x": np.ones((1, 32), "f")})["weights-as-inputs"]
    model = onnx.load_from_string(cured(read_model(path), suspect))
    assert [each.name for each in model.graph.input] == ["x", "gain"]


def test_a_cure_that_changes_the_outputs_is_told_and_not_written(path, monkeypatch):
    monkeypatch.setattr("mslite_tool.profiling.slowness.trying._SURE", np.inf)  # as if every cure were faster
    written = path.with_name("faster.onnx")
    report = mslite_tool.benchmark(save_language_model(path, -TABLE.T), TOKENS, loops=3, output=written)
    (note,) = (each for each in report.to_dict()["waste"] if each["kind"] == "all-logits")
    assert "is [1, 1, 300] and not [1, 6, 300]" in note["text"]
    assert not (note["gain"]["is_kept"] or written.exists())


def test_subnormal_weights_become_zero(path):
    subject = classifier().but(w4=lambda weights: np.where(weights < 0, 1e-41, weights))
    onnx.save(subject.model, path)
    np.testing.assert_allclose(*before_and_after(path, "subnormal-weights", subject.samples[0]), atol=1e-6)


def test_the_accuracy_level_costs_little(path):
    text = """g (float[2, 64] x) => (float[2, 16] y) {
        y = com.microsoft.MatMulNBits<K = 64, N = 16, bits = 4, block_size = 32>(x, w, scales) }"""
    model = parsed(text, {"w": RANDOM.integers(256, size=(16, 2, 16), dtype=np.uint8), "scales": np.full(32, 0.1)})
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    onnx.save(model, path)
    before, after = before_and_after(path, "accuracy-level", {"x": RANDOM.normal(size=(2, 64)).astype("f")})
    assert relative_error([after], [before]) < 0.02


def test_suppression_drops_only_the_boxes_under_the_threshold(path):
    text = """g (float[1, 40, 4] boxes, float[1, 1, 40] scores) => (int64[n, 3] kept) {
        kept = NonMaxSuppression(boxes, scores, most, overlap) }"""
    onnx.save(parsed(text, {"most": [40], "overlap": [0.5]}), path)
    feeds = {"boxes": RANDOM.random((1, 40, 4), "f"), "scores": RANDOM.random((1, 1, 40), "f") ** 4}
    before, after = before_and_after(path, "suppression", feeds)
    np.testing.assert_array_equal(after, before[feeds["scores"][0, 0, before[:, 2]] > SCORE_THRESHOLD])
    assert len(after) < len(before)


def test_the_last_positions_logits_stay(path):
    before, after = before_and_after(save_language_model(path, -TABLE.T), "all-logits", TOKENS)
    np.testing.assert_allclose(after, before[:, -1:], rtol=1e-4, atol=1e-4)


def test_tied_weights_are_stored_once(path):
    report = mslite_tool.benchmark(
        save_language_model(path), {"ids": [[7]]}, loops=3, output=(written := path.with_name("less.onnx"))
    )
    (note,) = (each for each in report.to_dict()["waste"] if each["kind"] == "tied-weights")
    assert (note["layers"], note["gain"]["bytes_after"]) == (["head", "embed"], written.stat().st_size)
    assert written.stat().st_size < 0.6 * path.stat().st_size
    np.testing.assert_allclose(*(run(each, [TOKENS])[0][0] for each in (path, written)), rtol=1e-4, atol=1e-4)


def test_nothing_is_written_without_a_cure(cli, path):
    done = cli("benchmark", samples.ONNX.model, "--loops", 3, "--output", path, "--json", "-")
    assert not path.exists() and json.loads(done.out)["own_runtime"]["name"] == "onnxruntime"


def test_the_model_is_not_overwritten(path):
    content = save_language_model(path).read_bytes()
    with pytest.raises(InputError):
        mslite_tool.benchmark(path, TOKENS, loops=3, output=path)
    assert path.read_bytes() == content


def test_the_rows_of_a_float16_model_on_onnx_runtime_are_its_layers(path):
    onnx.save(convert_float_to_float16(classifier().model), path)
    rows = mslite_tool.benchmark(path, runtime="onnxruntime", loops=3).to_dict()["layers"]
    assert {"stem", "wide", "head"} <= {each["name"] for each in rows if each["ms"] and each["kind"] == "layer"}


@pytest.mark.parametrize("source", ["runtime", "profile"])
def test_the_layer_that_cuts_a_model_into_pieces_is_named(cli, tmp_path, source):
    nodes = [
        ("TfLiteXNNPackDelegate", "[conv_2d0]:3"),
        ("SIGN", "[sign1]:1"),
        ("TfLiteXNNPackDelegate", "[conv_2d2]:4"),
    ]
    (log := tmp_path / "log").write_text(tflite_profile(*(f"{op}, 1, 1, 33%, 33%, 0, 1, {name}" for op, name in nodes)))
    flags = ("--loops", 3) if source == "runtime" else ("--profile", log)
    done = cli("benchmark", save_float(tmp_path / "m.tflite", parted("SIGN")), *flags, "--json", "-")
    assert [each["layers"] for each in json.loads(done.out)["waste"] if each["kind"] == "pieces"] == [["SIGN-1"]]
