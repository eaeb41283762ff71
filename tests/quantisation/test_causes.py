"""Each cause is planted through ONNX Runtime's quantiser, and must be the only one that is named."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from sample_models.scripts.ms_writer import MsWriter, quant_params
from tests.importers.tflite import files as tfl
from tests.quantisation.models import Subject, channels_last, classifier, encoder, parsed

FILES = Path(__file__).with_name("files")


def cause_of(result):
    (hint,) = (each for each in result.report["hints"] if each["kind"] != "next-step")
    before, after = map(float, re.search(r"falls from (\S+) to (\S+)\.$", hint["text"]).groups())
    assert (result.code, after < before / 3) == (1, True)
    return hint["kind"], hint["text"]


@pytest.mark.parametrize("head", ["softmax", "argmax"])
@pytest.mark.parametrize(("factor", "words"), [(255, "uses 2 of its 256 levels"), (0.2, "of the values are clipped")])
def test_another_range(here, diff, head, factor, words):
    subject = classifier(head).save(here)
    subject.quantise(here / "int8.onnx", subject.scaled(factor))
    kind, text = cause_of(diff())
    assert kind == "calibration-range"
    assert f"The scale of input 'x' covers 0 to {0.9933 * factor:.3g}, and your data is 0 to 0.9" in text
    assert words in text


def test_one_extreme_calibration_sample(here, diff):
    subject = classifier().save(here)
    subject.quantise(here / "int8.onnx", [*subject.calibration, subject.scaled(100)[0]])
    assert "an outlier stretched it" in cause_of(diff())[1]


def test_outliers_in_the_data(here, diff):
    encoder(outlier=400.0).save(here).quantise(here / "int8.onnx", nodes_to_exclude=["hide", "softmax"])
    assert cause_of(diff())[1].startswith("Outliers in your data stretch the output of layer 'up'")


def test_one_sample_that_is_somewhat_off_does_not_show_a_ruin(here, diff):
    subject = encoder(outlier=200.0).save(here)
    subject.quantise_dynamically(here / "int8.onnx", op_types_to_quantize=["MatMul"])
    assert 0.35 < replace(subject, samples=subject.samples[:1]).error("int8.onnx") < 0.6
    assert [diff(samples=each).report["verdict"] for each in ("samples/00.npz", "samples")] == ["inconclusive", "fail"]


def test_one_weight_scale_and_the_advice_to_keep_it_in_float(here, diff, cli):
    subject = classifier(flaw="dead channel").save(here)
    subject.quantise(here / "int8.onnx", per_channel=False)
    result = diff()
    assert cause_of(result)[0] == "weight-scale"
    assert "most channels under 4 bits: 'depthwise'" in cli("inspect", "int8.onnx").out
    kept = [each["layer"] for each in result.report["quantisation"] if each["keep_float"]]
    assert (kept, "keep in float" in result.out) == (["depthwise"], True)
    subject.quantise(here / "advised.onnx", per_channel=False, nodes_to_exclude=kept)
    assert subject.error("advised.onnx") < subject.error("int8.onnx") / 10


def test_a_range_needs_the_layers_on_both_sides_in_float(here, diff):
    subject = encoder().save(here)
    subject.quantise(here / "int8.onnx")
    kept = [each["layer"] for each in diff().report["quantisation"] if each["keep_float"]]
    assert sorted(kept) == ["hide", "softmax"]
    assert subject.error(subject.quantise(here / "advised.onnx", nodes_to_exclude=kept)) < 0.05


@pytest.mark.parametrize("fill", [-5e3, -1e4, -3.4e38])
def test_a_quantised_attention_mask(here, diff, cli, fill):
    subject = encoder(fill).save(here)
    subject.quantise(here / "int8.onnx")
    assert cause_of(diff())[0] == "quantised-mask"
    assert "An attention mask is quantised" in cli("inspect", "int8.onnx").out
    subject.quantise(here / "int8.onnx", nodes_to_exclude=["hide", "softmax"])  # the mask alone is harmless
    assert (diff().code, "warning" in cli("inspect", "int8.onnx").out) == (0, False)


def test_scores_far_below_zero_are_no_mask(here, cli):
    text = """g (float[1,6,4] x) => (float[1,6,4] y) { q = MatMul(x, a) k = Transpose<perm=[0,2,1]>(x)
        s = MatMul(q, k) t = Mul(s, half) p = Softmax(t) y = MatMul(p, x) }"""
    rows = np.random.default_rng(0).uniform(0, 3, (20, 1, 6, 4)).astype(np.float32)
    feeds = [{"x": each} for each in rows]
    Subject(parsed(text, {"a": -20 * np.eye(4), "half": 0.5}), feeds, feeds).save(here).quantise(here / "int8.onnx")
    assert "mask" not in cli("inspect", "int8.onnx").out


def test_a_bias_that_overflows(here, diff, cli):
    options = {"QDQDisableWeightAdjustForInt32Bias": True}
    classifier(flaw="tiny weights").save(here).quantise(here / "int8.onnx", extra_options=options)
    words = "Tensor 'b3_quantized' cannot work: its values have overflowed int32"
    assert cause_of(diff())[1].startswith(words)
    assert words in cli("inspect", "int8.onnx").out


def test_a_zero_point_outside_its_type(here, diff, cli):
    weights = np.int8([[1, 2, 3, 4], [-4, 1, 0, 2]]) * 20
    writer = MsWriter()
    writer.node("FullConnection", writer.input("x", [1, 4]), np.float32(weights / 100), name="y")
    writer.save(here / "float.ms")
    writer = MsWriter()
    raw, sums = (
        writer.tensor(np.int8, name=name, quantParams=quant_params(*parameters))
        for name, parameters in {"raw": (1 / 255, 128), "sums": (1 / 50, 0)}.items()  # as if it were uint8
    )
    writer.node("QuantDTypeCast", writer.input("x", [1, 4]), outputs=[raw])
    stored = writer.constant(weights, quantParams=quant_params(0.01))
    writer.node("FullConnection", raw, stored, outputs=[sums], quant_type="QUANT_ALL")
    writer.node("QuantDTypeCast", sums, name="y")
    writer.save(here / "int8.ms")
    np.save("x.npy", np.random.default_rng(0).uniform(size=(12, 1, 4)).astype("f"))
    words = "Tensor 'raw' cannot work: its zero point, 128, lies outside int8."
    assert cause_of(diff(model="int8.ms", reference="float.ms", samples="x.npy"))[1].startswith(words)
    assert words in cli("inspect", "int8.ms").out


def test_tflite_refuses_such_a_zero_point(here, diff):
    model = tfl.schema.ModelT.InitFromPackedBuf((FILES / "mended.tflite").read_bytes())
    (tensor,) = (each for each in model.subgraphs[0].tensors if each.name == b"net/skip")
    tensor.quantization.zeroPoint = [128]
    Path("odd.tflite").write_bytes(tfl.packed(model))
    np.save("x.npy", channels_last(classifier().samples))
    result = diff(model="odd.tflite", reference=FILES / "float.tflite", samples="x.npy")
    assert "tensor 'net/skip': a zero point does not fit int8" in result.err


def test_a_real_fault_is_not_blamed_on_quantisation(here, diff, repair):
    classifier().save(here).quantise(here / "int8.onnx")
    other = classifier().but(w4=lambda weights: weights[:, :, ::-1])
    Path("other.onnx").write_bytes(other.model.SerializeToString())
    report = diff(reference="other.onnx").report
    assert (report["verdict"], report["culprits"][0]["layer"]) == ("fail", "wide")
    assert "quantisation" not in report["summary"]
    result = repair("--output", "mended.onnx", source="other.onnx")
    assert (result.code, result.report["outcome"], Path("mended.onnx").exists()) == (1, "unhelped", False)
    assert "The weights of 'wide' stay as they are" in result.report["warnings"][0]
