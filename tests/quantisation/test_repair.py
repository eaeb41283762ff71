"""A repaired file runs on ONNX Runtime, plain and optimised, with the error that the report claims."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnxruntime.quantization import QuantFormat, QuantType
from onnxruntime.transformers.float16 import convert_float_to_float16

from mslite_tool.diagnosis.outputs.error import RUINED
from mslite_tool.importers import read_model
from mslite_tool.remedies.files.onnx import OnnxFile
from tests.quantisation.models import (
    Subject,
    assorted,
    claimed,
    classifier,
    detector,
    encoder,
    parsed,
    pictures,
    relative_error,
    run,
    spots,
)

DEAD = classifier(flaw="dead channel")


@pytest.fixture
def proved(repair):
    def check(subject, *flags, leaves=0.1, **names):
        result = repair("--output", "mended.onnx", *flags, **names)
        assert (result.code, result.report["outcome"]) == (0, "repaired")
        onnx.checker.check_model("mended.onnx", full_check=True)
        before, after = subject.error("int8.onnx"), subject.error("mended.onnx")
        assert claimed(result.report, "before") == pytest.approx(before, rel=0.1)
        assert claimed(result.report, "after") == pytest.approx(after, rel=0.1, abs=1e-5)
        assert subject.error("mended.onnx", optimised=True) == pytest.approx(after, rel=0.1, abs=1e-5)
        assert after < leaves * before
        return result

    return check


def changes(result):
    return [(each["layer"], each["change"]) for step in result.report["steps"] for each in step["changes"]]


def parameters(path, op, index):
    graph = onnx.load(path).graph
    stored = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    return [stored[x.input[index]] for x in graph.node if x.op_type == op and x.input[index] in stored]


@pytest.mark.parametrize("factor", [255, 0.2])
def test_bad_ranges_are_mended_in_integers(here, proved, factor):
    subject = classifier().save(here)
    subject.quantise(here / "int8.onnx", subject.scaled(factor))
    result = proved(subject, "--max-float", "0%")
    assert (changes(result)[0][1], result.report["steps"][0]["error"] < 0.05) == ("range", True)
    assert result.report["steps"][-1]["quantisers"] == 0
    assert "Error against cost" in result.out


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weight_type": QuantType.QUInt8},
        {"activation_type": QuantType.QInt16, "extra_options": {"UseQDQContribOps": True}},
        {"extra_options": {"AddQDQPairToWeight": True, "QuantizeBias": False}},
        {"extra_options": {"DedicatedQDQPair": True}},
        {"extra_options": {"QDQKeepRemovableActivations": True}},
        {"use_external_data_format": True},
    ],
    ids=str,
)
def test_every_form_of_qdq(here, proved, options):
    DEAD.save(here).quantise(here / "int8.onnx", DEAD.scaled(8), per_channel=False, **options)
    assert ("depthwise", "per-channel") in changes(proved(DEAD))


def test_what_a_runtime_demands_of_the_parameters_is_kept(here, proved):
    options = {"activation_type": QuantType.QInt8, "extra_options": {"ActivationSymmetric": True}, "reduce_range": True}
    DEAD.save(here).quantise(here / "int8.onnx", DEAD.scaled(8), per_channel=False, **options)
    assert {"range", "per-channel"} <= {change for _, change in changes(proved(DEAD))}
    assert not np.any(parameters("mended.onnx", "QuantizeLinear", 2))
    weights = [each for each in parameters("mended.onnx", "DequantizeLinear", 0) if each.dtype == np.int8]
    assert max(np.abs(each).max() for each in weights) == 64


def test_4_bit_weights_stay_so(here, proved):
    subject = classifier(flaw="dead channel", opset=21).save(here)
    subject.quantise(here / "int8.onnx", per_channel=False, weight_type=QuantType.QInt4)
    assert changes(proved(subject, leaves=0.5))[0] == ("depthwise", "per-channel")
    assert {each.dtype.name for each in parameters("mended.onnx", "DequantizeLinear", 0)} == {"int4", "int32"}


def test_float16(here, proved):
    def halved(feeds):
        return [{"x": each["x"].astype(np.float16)} for each in feeds]

    model = convert_float_to_float16(classifier(flaw="dead channel", opset=19).but().model)
    subject = replace(DEAD, model=model, calibration=halved(DEAD.calibration), samples=halved(DEAD.samples))
    subject.save(here).quantise(here / "int8.onnx", per_channel=False)
    proved(subject)


def test_before_opset_13_float_weights_stay_float_in_an_optimised_session(here, proved):
    subject = classifier(flaw="dead channel", opset=11).save(here)
    subject.quantise(here / "int8.onnx", per_channel=False)
    result = proved(subject)
    assert ("depthwise", "float") in changes(result)
    assert "needs opset 13" in result.report["warnings"][0]


def in_opset(subject, opset):
    model = subject.but().model
    model.opset_import[0].version, model.ir_version = opset, onnx.helper.find_min_ir_version_for(model.opset_import)
    if opset < 11:
        (clip,) = (node for node in model.graph.node if node.op_type == "Clip")
        del clip.input[1:]
        clip.attribute.extend(map(onnx.helper.make_attribute, ("min", "max"), (0.0, 6.0)))
    return replace(subject, model=model)


def list_weights_as_inputs(path, ir_version):
    model = onnx.load(path)
    model.ir_version = ir_version
    model.graph.input.extend(
        onnx.helper.make_tensor_value_info(x.name, x.data_type, x.dims) for x in model.graph.initializer
    )
    onnx.save(model, path)


@pytest.mark.parametrize(
    ("opset", "ir_version"), [*((opset, None) for opset in range(10, 27)), (10, 3), (10, 4), (13, 3)]
)
def test_every_opset_and_old_ir_versions(here, proved, opset, ir_version):
    """The ReLU6 that a range stood for must come back, as a Clip of that opset."""
    subject = in_opset(
        DEAD.but(
            w2=lambda w: w * np.reshape([1] + [0.003] * 7, (8, 1, 1, 1)),
            b2=lambda b: b / 300,
            w3=lambda w: w * np.reshape([1] + [300] * 7, (8, 1, 1)),
        ),
        opset,
    )
    subject.save(here).quantise(here / "int8.onnx", per_channel=False)
    if ir_version:
        list_weights_as_inputs("int8.onnx", ir_version)
    proved(subject, "--max-float", "60%", leaves=0.3)
    assert "Clip" in [node.op_type for node in onnx.load("mended.onnx").graph.node]


@pytest.mark.parametrize("damage", ["cut short", "unknown operator"])
def test_a_model_that_does_not_run_never_reaches_the_target(here, repair, monkeypatch, damage):
    def damaged(file, patch, right=OnnxFile.written):
        content = right(file, patch)
        return content[:-99] if damage == "cut short" else content.replace(b"Gemm", b"Gimm")

    monkeypatch.setattr(OnnxFile, "written", damaged)
    DEAD.save(here).quantise(here / "int8.onnx", per_channel=False)
    Path("mended.onnx").write_text("yesterday's")
    result = repair("--output", "mended.onnx")
    assert (result.code, "so it was not written" in result.err) == (2, True)
    assert Path("mended.onnx").read_text() == "yesterday's"


@pytest.mark.parametrize("weight_type", [QuantType.QInt8, QuantType.QInt4], ids=str)
def test_external_data_behind_links(here, proved, weight_type):
    """Hugging Face's cache keeps each file under its hash, and links to it by name."""
    subject = classifier(flaw="dead channel", opset=21).save(here)
    subject.quantise(here / "int8.onnx", per_channel=False, weight_type=weight_type)
    for folder in ("blobs", "snapshot"):
        Path(folder).mkdir()
    for name in ("int8", "float"):
        options = {"save_as_external_data": True, "location": f"{name}.data", "size_threshold": 0}
        onnx.save(onnx.load(f"{name}.onnx"), f"snapshot/{name}.onnx", **options)
    for index, path in enumerate(sorted(Path("snapshot").iterdir())):
        path.symlink_to(Path("..", path.rename(f"blobs/{index}")))
    proved(subject, "--recipe", "recipe.json", leaves=0.5, model="snapshot/int8.onnx", source="snapshot/float.onnx")


def test_a_model_over_2_gib_is_refused(here, repair):
    model = onnx.load(DEAD.save(here).quantise(here / "int8.onnx", per_channel=False))
    huge = model.graph.initializer.add(name="huge", data_type=onnx.TensorProto.UINT8, dims=[2**31])
    huge.data_location = huge.EXTERNAL
    huge.external_data.add(key="location", value="huge.data")
    model.graph.node.append(onnx.helper.make_node("Shape", ["huge"], ["size"]))
    model.graph.output.append(onnx.helper.make_tensor_value_info("size", onnx.TensorProto.INT64, [1]))
    Path("int8.onnx").write_bytes(model.SerializeToString())
    with Path("huge.data").open("wb") as file:
        file.truncate(2**31)  # a hole, which takes no room
    result = repair("--output", "mended.onnx")
    assert (result.code, "over 2 GiB" in result.err, Path("mended.onnx").exists()) == (2, True, False)


def test_rarer_layers_and_shared_weights(here, proved):
    subject = assorted().but(tied=lambda w: np.where(w == w[0, 0], 40, w)).save(here)
    subject.quantise(here / "int8.onnx", subject.scaled(8), per_channel=False)
    assert {("up", "per-channel"), ("first", "float")} <= set(changes(proved(subject, "--max-float", "70%")))


def test_an_overflowed_bias(here, proved):
    subject = classifier(flaw="tiny weights").save(here)
    subject.quantise(here / "int8.onnx", extra_options={"QDQDisableWeightAdjustForInt32Bias": True})
    proved(subject)


def test_a_mask_costs_one_quantiser(here, proved):
    encoder().save(here).quantise(here / "int8.onnx")
    assert changes(proved(encoder()))[0] == ("hide", "float")


def test_it_does_not_call_a_ruined_model_repaired(here, repair):
    subject = classifier(flaw="outlier channels").save(here)
    subject.quantise(here / "int8.onnx", subject.scaled(255))
    result = repair("--max-float", "0%", "--output", "mended.onnx")
    assert subject.error("mended.onnx") > RUINED
    assert (result.code, result.report["outcome"]) == (1, "improved")


def test_dynamic_convolutions(here, proved):
    DEAD.save(here).quantise_dynamically(here / "int8.onnx")
    assert changes(proved(DEAD))[0] == ("depthwise_quant", "per-channel")


def test_dynamic_products(here, proved):
    subject = encoder(outlier=100.0).save(here)
    subject.quantise_dynamically(here / "int8.onnx", op_types_to_quantize=["MatMul"])
    assert ("down_quant", "float") in changes(proved(subject, "--max-float", "40%"))


def test_a_dynamically_quantised_table(here, proved):
    subject = encoder().but(table=lambda table: np.where(table == table[0, 0], 400, table)).save(here)
    subject.quantise_dynamically(here / "int8.onnx", op_types_to_quantize=["Gather"])
    assert changes(proved(subject)) == [("embed", "float")]


def test_one_batch_is_split_into_samples(here, proved):
    subject = classifier(batch="N").save(here)
    subject.quantise(here / "int8.onnx", subject.scaled(255))
    np.save("x.npy", np.concatenate([feed["x"] for feed in subject.samples]))
    report = proved(subject, samples="x.npy").report
    assert (report["search"]["samples"], report["held_out"]["samples"]) == (15, 5)


def test_classes_come_back(here, repair):
    subject = classifier("argmax").save(here)
    subject.quantise(here / "int8.onnx", subject.scaled(255))
    assert repair("--output", "mended.onnx").code == 0
    assert np.ravel(subject.outputs("mended.onnx")).tolist() == subject.labels.tolist()


def test_boxes_come_back(here, repair):
    subject = detector().save(here)
    subject.quantise(here / "int8.onnx", subject.scaled(0.3))
    assert repair("--output", "mended.onnx").code == 0
    for ours, right in zip(run("mended.onnx", subject.samples), run(subject.model, subject.samples), strict=True):
        np.testing.assert_allclose(np.sort(ours[0], 0), np.sort(right[0], 0), atol=1)  # a quarter of a box


def test_scores_that_share_a_scale_with_boxes_come_back(here, repair):
    layers = """[class] c = Conv(x, w, b) [score] s = Sigmoid(c) [box] corners = Conv(x, wide)
        [join] j = Concat<axis = 1>(corners, s) [flat] y = Reshape(j, table)"""
    subject = spots("float[1,5,1024] y", layers).save(here)
    assert subject.error(subject.quantise(here / "int8.onnx")) < 0.02
    assert repair("--output", "mended.onnx", "--max-float", "50%").report["outcome"] == "repaired"
    before, after, right = (np.stack(subject.outputs(path))[:, 0, 4] for path in ("int8.onnx", "mended.onnx", None))
    assert np.abs(before - right).max() > 0.5 > 0.05 > np.abs(after - right).max()


@pytest.mark.parametrize("factor", [1, 20])
def test_a_quantised_inputs_scale_changes_only_if_it_is_the_fault(here, repair, factor):
    DEAD.save(here)
    model = onnx.load(DEAD.quantise(here / "int8.onnx", DEAD.scaled(factor), per_channel=False))
    (store,) = (node for node in model.graph.node if node.input[0] == "x")
    model.graph.input[0].name, model.graph.input[0].type.tensor_type.elem_type = store.output[0], onnx.TensorProto.UINT8
    model.graph.node.remove(store)
    onnx.save(model, "int8.onnx")
    result = repair("--output", "mended.onnx")
    old, new = (read_model(Path(each)).tensors[store.output[0]].quant for each in ("int8.onnx", "mended.onnx"))
    assert (result.code, new == old, f"now has {new}, and not {old}" in result.out) == (0, factor == 1, factor != 1)
    feeds = [{store.output[0]: new.encode(each["x"], np.dtype(np.uint8))} for each in DEAD.samples]
    assert relative_error([y for (y,) in run("mended.onnx", feeds)], DEAD.outputs()) < 0.05


@pytest.mark.parametrize("odd", range(4))
def test_one_bad_sample_is_mended_whether_or_not_it_was_held_out(here, repair, odd):
    subject = classifier().save(here)
    options = {"activation_type": QuantType.QInt16, "extra_options": {"UseQDQContribOps": True}}
    subject.quantise(here / "int8.onnx", **options)
    feeds = [{"x": feed["x"] * np.float32(3 if index == odd else 1)} for index, feed in enumerate(subject.samples[:4])]
    np.save("x.npy", np.stack([feed["x"] for feed in feeds]))
    result = repair("--output", "mended.onnx", samples="x.npy")
    before, after = map(replace(subject, samples=feeds).error, ("int8.onnx", "mended.onnx"))
    assert (result.out.startswith("REPAIRED  the error falls"), after < before / 10) == (True, True)


def test_a_good_model_is_written_as_it_is(here, repair):
    subject = classifier().save(here)
    subject.quantise(here / "int8.onnx", activation_type=QuantType.QInt16, extra_options={"UseQDQContribOps": True})
    result = repair("--output", "mended.onnx")
    assert (result.code, result.report["outcome"], result.report["steps"]) == (0, "good", [])
    np.testing.assert_array_equal(subject.outputs("mended.onnx"), subject.outputs("int8.onnx"))


@pytest.mark.parametrize(
    ("model", "flags", "words"),
    [
        ("float.onnx", (), "no quantiser that can be undone"),
        ("int8.onnx", ("--recipe", "r", "--max-int16", "5%"), "a recipe holds no widths"),
        ("int8.onnx", ("--recipe", "r", "--quantiser", "tensorflow"), "tensorflow does not write ONNX models"),
        ("int8.onnx", ("--recipe", "float.onnx"), "float.onnx"),
    ],
)
def test_refusals(here, repair, model, flags, words):
    DEAD.save(here).quantise(here / "int8.onnx", quant_format=QuantFormat.QOperator)
    result = repair(*flags, model=model)
    assert (result.code, words in result.err, Path("mended.onnx").exists()) == (2, True, False)
    assert onnx.load("float.onnx") == DEAD.model


def test_a_rare_sample_among_many_is_not_clipped(here, repair):
    """It is the last of 200, and the only one that needs the wide ranges."""
    usual = [{"x": each[None]} for each in pictures(200, 5)[0]]
    subject = replace(classifier(), samples=[*usual[1:], {"x": 6 * usual[0]["x"]}]).save(here)
    subject.quantise(here / "int8.onnx", subject.scaled(255))
    assert repair("--output", "mended.onnx", "--max-float", "0%").code == 0
    assert replace(subject, samples=subject.samples[-1:]).error("mended.onnx") < 0.1


def test_the_models_in_the_wrong_order_are_refused(here, repair):
    subject = classifier().save(here)
    subject.quantise(here / "int8.onnx")
    result = repair(source="int8.onnx")
    assert result.code == 2 and "give the quantised model first" in result.err


def test_the_output_keeps_its_format(here, repair):
    classifier().save(here).quantise(here / "int8.onnx")
    result = repair("--output", "mended.tflite")
    assert result.code == 2 and "does not convert" in result.err


@pytest.mark.parametrize("form", list(QuantFormat))
def test_many_scores_beside_a_box_are_not_lost_in_its_size(here, diff, repair, form):
    text = """g (float[1, 16] x) => (float[1, 44] y) {
        [box] b = MatMul(x, w) [logits] z = MatMul(x, v) [scores] p = Sigmoid(z) [join] y = Concat<axis = 1>(b, p) }"""
    random = np.random.default_rng(0)
    model = parsed(text, {"w": 20 * random.normal(size=(16, 4)), "v": random.normal(size=(16, 40)) / 2})
    feeds = [{"x": each} for each in random.normal(size=(24, 1, 16)).astype("f")]
    subject = Subject(model, feeds, feeds).save(here)
    subject.quantise(here / "int8.onnx", quant_format=form, reduce_range=True)
    assert diff().report["verdict"] == "fail"
    result = repair("--output", "mended.onnx")
    assert (result.report["outcome"] == "repaired") == (form is QuantFormat.QDQ)
    assert not Path("mended.onnx").exists() or subject.error("mended.onnx") < 0.05


def test_a_processor_whose_sums_saturate_does_not_stop_a_repair(here, proved):
    """Without VNNI, ONNX Runtime's default session ruins this model whatever its ranges are."""
    text = "g (float[1, 64] x) => (float[1, 32] y) { [dense] y = MatMul(x, w) }"
    random = np.random.default_rng(0)
    feeds = [{"x": each} for each in random.uniform(0.5, 1, size=(24, 1, 64)).astype("f")]
    subject = Subject(parsed(text, {"w": random.choice([-1, -0.9, 0.9, 1], (64, 32))}), feeds, feeds).save(here)
    subject.quantise(here / "int8.onnx", subject.scaled(8))
    proved(subject, "--max-float", "0%", leaves=0.5)
