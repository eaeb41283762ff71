"""Each remedy, and each further form of file, against ONNX Runtime on samples that the search has not seen."""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import QuantFormat, QuantType
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

import mslite_tool
from mslite_tool.importers import read_model
from mslite_tool.quantisation.channels import channels_in
from mslite_tool.quantisation.constants import constants_in
from mslite_tool.runtime.survey import survey
from tests.quantisation.models import Subject, channels_last, claimed, classifier, encoder, parsed, relative_error

FILES = Path(__file__).with_name("files")
FREE = ("--max-float", "0%", "--output", "mended.onnx")


def kinds(result):
    return {each["change"] for step in result.report["steps"] for each in step["changes"]}


def unseen_errors(subject):
    unseen = replace(subject, samples=subject.calibration)
    return unseen.error("int8.onnx"), unseen.error("mended.onnx")


def correlated(layers, opset=21, **more):
    """Its inputs lie near a few directions, as real ones do."""
    random = np.random.default_rng(0)
    weights = {"w1": random.normal(size=(64, 64)) / 8, "w2": random.normal(size=(64, 32)) / 8}
    x = random.normal(size=(48, 1, 16, 6)) @ random.normal(size=(6, 64)) + random.normal(size=(48, 1, 16, 64)) / 20
    feeds = [{"x": each} for each in x.astype("f")]
    text = f"g (float[1,16,64] x) => (float[1,16,32] y) {{ {layers} }}"
    return Subject(parsed(text, weights | more, opset), feeds[:24], feeds[24:])


MLP = "[up] h = MatMul(x, w1) [tanh] t = Tanh(h) [down] y = MatMul(t, w2)"


def in_blocks(**keywords):
    tool = MatMulNBitsQuantizer(onnx.load("float.onnx"), **{"block_size": 16} | keywords)
    tool.process()
    onnx.save(tool.model.model, "int8.onnx")


@pytest.mark.parametrize("form", [QuantFormat.QOperator, QuantFormat.QDQ], ids=str)
@pytest.mark.parametrize("is_symmetric", [False, True])
def test_4_bit_weights_are_rounded_so_that_their_errors_cancel(here, repair, diff, form, is_symmetric):
    subject = correlated(MLP).save(here)
    in_blocks(is_symmetric=is_symmetric, quant_format=form)
    result = repair(*FREE)
    before, after = unseen_errors(subject)
    assert (kinds(result), after < 0.6 * before) == ({"rounding"}, True)
    assert claimed(result.report, "after") == pytest.approx(subject.error("mended.onnx"), rel=0.05)
    assert Path("mended.onnx").stat().st_size < 1.05 * Path("int8.onnx").stat().st_size
    assert diff(model="mended.onnx").code == 0


@pytest.mark.parametrize("form", [QuantFormat.QOperator, QuantFormat.QDQ], ids=str)
@pytest.mark.parametrize("flag", ["--max-int16", "--max-float"])
def test_weights_in_blocks_get_8_bits_or_float(here, repair, form, flag):
    subject = correlated(MLP).save(here)
    in_blocks(is_symmetric=False, quant_format=form)
    result = repair(*FREE, flag, "100%")
    before, after = unseen_errors(subject)
    assert ({"--max-int16": "wider", "--max-float": "float"}[flag] in kinds(result), after < before / 5) == (True, True)
    assert "Plain 8-bit weights would be as small" in result.out or after < 0.01


@pytest.mark.parametrize("per_channel", [False, True])
def test_integer_operators_get_new_parameters(here, repair, per_channel):
    subject = classifier(flaw="dead channel").save(here)
    subject.quantise(
        here / "int8.onnx", subject.scaled(40), quant_format=QuantFormat.QOperator, per_channel=per_channel
    )
    result = repair("--output", "mended.onnx")
    assert result.code == 0
    sound = subject.quantise(here / "sound.onnx", subject.samples, quant_format=QuantFormat.QOperator)
    assert unseen_errors(subject)[1] < 1.1 * replace(subject, samples=subject.calibration).error(sound)
    before, after = ([node.op_type for node in onnx.load(each).graph.node] for each in ("int8.onnx", "mended.onnx"))
    assert (after, "QLinearConv" in after) == (before, True)


def test_a_range_that_stands_for_a_relu6_is_not_widened_past_it(here, repair):
    subject = classifier().but(w2=lambda w: w * 6).save(here)
    subject.quantise(here / "int8.onnx", subject.scaled(0.2), quant_format=QuantFormat.QOperator, reduce_range=True)
    assert repair("--output", "mended.onnx").code == 0
    assert subject.error("mended.onnx") < 0.05


def test_copies_of_a_sample_are_not_held_out_and_nan_is_refused(here, repair):
    subject = classifier().save(here)
    subject.quantise(here / "int8.onnx", subject.scaled(255))
    np.save("x.npy", xs := np.stack([subject.samples[0]["x"]] * 8))
    assert repair(samples="x.npy").report["held_out"]["samples"] == 0
    np.save("x.npy", np.concatenate([xs, xs[:1] * np.nan]))
    assert "gives NaN for 'x.npy[8]'" in repair(samples="x.npy").err


def test_scale_moves_across_a_relu_and_a_skip(here, repair, diff):
    subject = rescaled_by_hand(np.float32([60, 1, 0.2, 1, 1, 30, 1, 1]))
    classifier().save(here).quantise(here / "sound.onnx")
    onnx.save(subject.model, "float.onnx")
    subject.quantise(here / "int8.onnx")
    result = repair(*FREE)
    before, after = unseen_errors(subject)
    assert ("equalised" in kinds(result), before > 0.2, after < 2 * subject.error("sound.onnx")) == (True, True, True)
    assert diff(model="mended.onnx").code == 0


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_scale_moves_from_a_norm_into_the_next_weights(here, repair, is_dynamic):
    gain = np.where(np.arange(64) % 16, 1.0, 80)
    subject = correlated(
        f"[norm] n = LayerNormalization(x, gain, shift) {MLP.replace('(x,', '(n,')}", gain=gain, shift=gain / 9
    )
    subject = subject.but(w1=lambda w: w / gain[:, None]).save(here)
    quantise = subject.quantise_dynamically if is_dynamic else subject.quantise
    quantise(here / "int8.onnx", op_types_to_quantize=["MatMul"])
    result = repair(*FREE)
    before, after = unseen_errors(subject)
    assert ("equalised" in kinds(result), after < before / 4) == (True, True)


@pytest.mark.parametrize("opset", [17, 21])
def test_16_bits_are_offered_and_then_used(here, repair, opset):
    subject = classifier(flaw="outlier channels", opset=opset).save(here)
    subject.quantise(here / "int8.onnx")
    assert "--max-int16 25%" in repair("--max-float", "0%").out
    result = repair(*FREE, "--max-int16", "25%")
    onnx.checker.check_model("mended.onnx", full_check=True)
    before, after = unseen_errors(subject)
    graph = onnx.load("mended.onnx").graph
    types = {each.name: each.data_type for each in graph.initializer}
    wide = np.mean([types[x.input[2]] == onnx.TensorProto.UINT16 for x in graph.node if x.op_type == "QuantizeLinear"])
    assert (after < before / 10, result.report["steps"][-1]["int16_quantisers"]) == (True, pytest.approx(wide))
    assert (0 < wide <= 0.25, result.report["steps"][-1]["macs"]) == (True, 0)


def test_a_layer_in_float_keeps_the_name_of_its_activations_result(here, repair, diff):
    classifier(flaw="outlier channels").save(here).quantise(here / "int8.onnx")
    assert "float" in kinds(repair("--output", "mended.onnx"))
    assert diff(model="mended.onnx").code == 0


def real_error(path, xs, right):
    graph, model = read_model(path), mslite_tool.load(path)
    x, y = (graph.tensors[each[0]] for each in (graph.inputs, graph.outputs))
    return relative_error([y.real(model.run({x.name: x.stored(each, x.dtype)})[y.name]) for each in xs], right)


@pytest.mark.parametrize(("name", "flags"), [("quantised", ()), ("quantised", ("--max-int16", "50%")), ("int8", ())])
def test_mindspore_lite_files(repair, name, flags):
    """Our executor gives the real runtime's results for these forms, as the importer's tests show."""
    subject = classifier(flaw="outlier channels")
    np.save("x.npy", channels_last(subject.samples))
    names = {"model": FILES / f"{name}.ms", "source": FILES / "float.tflite", "samples": "x.npy"}
    assert repair("--output", "mended.ms", *flags, **names).code == 0
    xs, right = channels_last(subject.calibration), replace(subject, samples=subject.calibration).outputs()
    before, after = (real_error(path, xs, right) for path in (names["model"], Path("mended.ms")))
    assert after < before / 2


def test_the_function_does_what_the_command_does(here, repair):
    subject = encoder().save(here)
    subject.quantise(here / "int8.onnx", activation_type=QuantType.QUInt8)
    command = repair("--output", "mended.onnx")
    report = mslite_tool.repair("int8.onnx", "float.onnx", subject.samples, output="again.onnx", threads=1)
    assert (bool(report), report.outcome, report.summary) == (True, "repaired", command.report["summary"])
    assert (str(report).splitlines()[0], report.to_dict().keys()) == (
        command.out.splitlines()[0],
        command.report.keys(),
    )
    assert Path("again.onnx").read_bytes() == Path("mended.onnx").read_bytes()
    with pytest.raises(mslite_tool.Error, match="fractions"):
        mslite_tool.repair("int8.onnx", "float.onnx", subject.samples, max_float=25)
    with pytest.raises(mslite_tool.Error, match="one of the inputs"):
        mslite_tool.repair("int8.onnx", "float.onnx", subject.samples, output="float.onnx")


def test_scale_moves_through_a_gate(here, repair):
    gain = np.where(np.arange(64) % 16, 1.0, 80)
    layers = "[up] h = MatMul(x, w1) g = MatMul(x, w3) s = Sigmoid(g) [gated] t = Mul(s, h) [down] y = MatMul(t, w2)"
    subject = correlated(layers, w3=np.eye(64) / 4).but(w1=lambda w: w * gain, w2=lambda w: w / gain[:, None])
    subject.save(here).quantise(here / "int8.onnx")
    result = repair(*FREE)
    before, after = unseen_errors(subject)
    assert ("equalised" in kinds(result), after < before / 4) == (True, True)


@pytest.mark.parametrize(
    ("gated", "groups"),
    [("Mul(h, g)", 1), ("Mul(s, r)", 1), ("Mul(h, h)", 0), ("Mul(r, h)", 0), ("Mul(g, s)", 0)],
)
def test_gains_leave_the_float_model_as_it_is(here, gated, groups):
    layers = f"h = MatMul(x, w1) r = Relu(h) g = MatMul(x, w3) s = Sigmoid(g) t = {gated} y = MatMul(t, w2)"
    subject = correlated(layers, w3=np.eye(64)).save(here)
    graph = read_model(here / "float.onnx")
    found = channels_in(graph, constants_in(graph), survey(graph, subject.samples[0]).operands)
    gains = np.random.default_rng(0).uniform(0.2, 5, 64)
    edits = {x.name: partial(np.multiply, y) for each in found for x, y in each.factors(gains).items()}
    assert (len(found), relative_error(subject.but(**edits).outputs(), subject.outputs()) < 1e-5) == (groups, True)


def test_a_range_is_cut_where_a_later_layer_ignores_the_values(here, repair):
    """Rare values far below zero stretch the sum's range, and the tanh hides what happens to them."""
    layers = "[up] h = MatMul(x, w1) [exp] e = Exp(h) [minus] d = Sub(h, e) [tanh] t = Tanh(d) [down] y = MatMul(t, w2)"
    subject = correlated(layers).but(w1=lambda w: w / 2.5).save(here)
    subject.quantise(here / "int8.onnx", op_types_to_quantize=["MatMul", "Tanh"])
    changes = [each for step in repair(*FREE).report["steps"] for each in step["changes"] if each["layer"] == "minus"]
    before, after = unseen_errors(subject)
    assert (-16 < changes[-1]["range"][0] < -2, after < before / 5) == (True, True)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("middle", ["s = Sigmoid(h) u = Mul(s, h) t = Mul(u, h)", "u = Sub(h, shift) t = Relu(u)"])
def test_few_samples_do_not_undo_what_a_large_calibration_has_met(here, repair, middle, seed):
    """The first has rare large values, and the second has channels that are zero on most samples."""
    random = np.random.default_rng(seed)
    weights = {
        "w1": random.normal(size=(16, 32)) / 2,
        "w2": random.normal(size=(32, 8)),
        "shift": np.linspace(0, 4, 32),
    }
    text = f"g (float[1,16] x) => (float[1,8] y) {{ h = MatMul(x, w1) {middle} y = MatMul(t, w2) }}"
    feeds = [{"x": each} for each in random.normal(size=(600, 1, 16)).astype("f")]
    subject = Subject(parsed(text, weights), feeds[:300], feeds[:8]).save(here)
    subject.quantise(here / "int8.onnx", per_channel=False)
    written = "int8.onnx" if repair(*FREE).report["outcome"] == "unhelped" else "mended.onnx"
    unseen = replace(subject, samples=feeds[300:])
    assert unseen.error(written) < 1.1 * unseen.error("int8.onnx")


def rescaled_by_hand(gains, **more):
    """As another maker's equalisation leaves the classifier. The float model's outputs stay the same."""
    return classifier().but(
        **{
            "w1": lambda w: w * gains[:, None, None, None],
            "b1": lambda b: b * gains,
            "w2": lambda w: w / gains[:, None, None, None],
            "w3": lambda w: w * gains[:, None, None, None],
            "b3": lambda b: b * gains,
            "w4": lambda w: w / gains[:, None, None],
        }
        | more
    )


@pytest.mark.parametrize("per_channel", [True, False])
@pytest.mark.parametrize(
    ("faulty", "culprit"),
    [(None, None), ("w1", "stem"), ("w3", "pointwise"), ("w4", "wide"), ("w5", "head")],
)
def test_scale_that_a_quantiser_has_moved_is_no_fault_and_hides_none(here, diff, per_channel, faulty, culprit):
    subject = rescaled_by_hand(np.float32([1, 1.3, 1, 1, 0.8, 1, 1, 1])).but(**{str(faulty): lambda w: w * 1.3})
    subject.save(here).quantise(here / "int8.onnx", per_channel=per_channel)
    onnx.save(classifier().model, "float.onnx")
    result = diff()
    assert (result.code, "scale moved between its layers" in result.out + result.err) == (bool(faulty), True)
    assert not faulty or result.out.startswith(f"FAIL  layer '{culprit}'")


def test_gains_that_no_later_layer_divides_out_are_a_fault(here, diff):
    subject = rescaled_by_hand(np.float32([1, 1.3, 1, 1, 0.8, 1, 1, 1]), w2=lambda w: w, w4=lambda w: w).save(here)
    subject.quantise(here / "int8.onnx")
    onnx.save(classifier().model, "float.onnx")
    assert ((result := diff()).code, "'stem'" in result.out.splitlines()[0]) == (1, True)


@pytest.mark.parametrize("is_wrong", [False, True])
def test_corrected_biases_are_no_fault_and_hide_none(here, diff, is_wrong):
    """Narrow ranges clip each layer's result, and the next bias makes up for the mean of that."""
    random = np.random.default_rng(0)
    names = ["x", "h1", "h2", "h3", "y"]
    layers = " ".join(f"[l{n}] {y} = Gemm({x}, w{n}, b{n})" for n, (x, y) in enumerate(pairwise(names)))
    weights = {f"w{n}": random.normal(size=(32, 32)) / 6 for n in range(4)}
    weights |= {f"b{n}": random.normal(size=32) / 2 for n in range(4)}
    feeds = [{"x": each} for each in random.normal(size=(8, 256, 32)).astype("f")]
    subject = Subject(parsed(f"g (float[256,32] x) => (float[256,32] y) {{ {layers} }}", weights, 21), feeds, feeds)
    exact = ours = feeds[0]["x"]
    shifts, ends = {}, {}
    for n, name in enumerate(names[1:]):
        exact, ours = (each @ weights[f"w{n}"] + weights[f"b{n}"] for each in (exact, ours))
        shifts[f"b{n}"] = partial(np.add, shift := (exact - ours).mean(0))
        end = np.float32((2.5 if name != "y" else 6) * exact.std())
        ours, ends[name] = np.clip(ours + shift, -end, end), [{"rmin": -end, "rmax": end}]
    sixteen = {"activation_type": QuantType.QUInt16, "weight_type": QuantType.QInt16}
    subject.but(**shifts).save(here).quantise(
        here / "int8.onnx", extra_options={"TensorQuantOverrides": ends}, **sixteen
    )
    onnx.save(subject.but(b2=lambda b: b + 0.2 * is_wrong).model, "float.onnx")
    result = diff()
    assert (result.code, "'l2'" in result.out.splitlines()[0]) == (is_wrong, is_wrong), result.out
