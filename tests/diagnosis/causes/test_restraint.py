"""Where the evidence leaves a rival open, the report says no more than it knows."""

import numpy as np
import pytest

import mslite_tool
from mslite_tool.reports.text import as_text
from tests.diagnosis.devices import PICTURE, Net, normal

WEIGHTS = {"w": normal(8, 3, 3, 3, seed=0), "b": normal(8, seed=1), "v": normal(12, 8, seed=2), "c": normal(12, seed=3)}
NET = Net(
    {
        "conv": ("Conv", "x w b"),
        "act": ("Relu", "conv"),
        "mean": ("GlobalAveragePool", "act"),
        "flat": ("Flatten", "mean"),
        "y": ("Gemm", "flat v c", {"transB": 1}),
    },
    WEIGHTS,
)


def test_a_dump_without_the_input_leaves_that_in_doubt(tmp_path):
    diagnosis = NET.against(NET.but(x=PICTURE**2.2).dump(), tmp_path)
    assert "or in the input 'x'" in diagnosis.summary and "Save 'x' too" in as_text(diagnosis)


def test_a_gain_may_be_the_inputs_or_the_first_weights(tmp_path):
    text = NET.against(NET.but(x=PICTURE * np.float32(0.7)).dump(), tmp_path).hints[0].text
    assert "its weights times 0.7" in text and "a std of 1.429" in text


def test_an_offset_further_back_is_not_pinned_on_the_last_bias(tmp_path):
    shifted = Net({**NET.layers, "act": ("Add", "conv d")} | {"y": NET.layers["y"]}, WEIGHTS | {"d": 0.4})
    linear, inputs = NET.but(act=("Identity", "conv")), [normal(*PICTURE.shape, seed=seed) for seed in range(8)]
    results = {"y": np.concatenate([shifted.but(x=x).dump("y")["y"] for x in inputs])}
    culprit = mslite_tool.compare(linear.save(tmp_path / "m.onnx"), results, inputs).to_dict()["culprits"][0]
    assert "ACT" in culprit["span"] and not (culprit["located"] and culprit["layer"] == "Y")


def test_an_epsilon_shows_on_small_values(tmp_path):
    ours, theirs = (
        Net({"y": ("LayerNormalization", "x g", {"epsilon": each})}, {"g": np.ones(10)}, 4 * PICTURE - 2)
        for each in (1e-5, 1e-12)
    )
    diagnosis = ours.against(theirs.save(tmp_path / "source.onnx"), tmp_path)
    assert diagnosis.verdict == "fail" and "epsilon" in diagnosis.hints[0].text


def test_a_gate_that_only_silence_opens_shows_on_zeros(tmp_path):
    def gated(x):
        return NET.but(x=x).dump("y")["y"] * x.any()

    assert mslite_tool.compare(NET.save(tmp_path / "m.onnx"), gated, PICTURE).summary.startswith("with zeros in 'x'")


@pytest.mark.parametrize(("gain", "passes"), [(1, True), (1.04, False)])
def test_decimals_are_no_quantisation(tmp_path, gain, passes):
    net = Net(
        {"a": ("Conv", "x w b"), "r": ("Relu", "a"), "y": ("Conv", "r u")}, WEIGHTS | {"u": normal(4, 8, 3, 3, seed=4)}
    )
    diagnosis = net.against({"y": np.rint(net.dump("y")["y"] * gain * 10) / np.float32(10)}, tmp_path)
    assert diagnosis.passed == passes and "int8" not in diagnosis.summary


def test_rounding_that_is_all_there_is_on_zeros_is_no_fault(tmp_path):
    layers = {"a": ("Add", "x b"), "m": ("ReduceMean", "a axes"), "y": ("Sub", "a m")}
    net = Net(layers, {"b": normal(10, seed=0), "axes": np.int64([1, 2])})

    def centred(x):
        return np.float32((a := x + net.weights["b"].astype(float)) - a.mean((1, 2), keepdims=True))

    assert mslite_tool.compare(net.save(tmp_path / "m.onnx"), centred, PICTURE).passed


def test_names_that_one_more_layer_has_shifted_pair_nothing(tmp_path):
    steps = [("Mul", "{} k"), ("Tanh", "{}"), ("Mul", "{} g"), ("Softplus", "{}"), ("Mul", "{} k"), ("Tanh", "{}")]

    def exported(steps):
        """With the names that an exporter counts out."""
        layers, last = {}, "x"
        for op, inputs in steps:
            name = f"{op.lower()}_{sum(each.startswith(op.lower()) for each in layers)}"
            layers[name], last = (op, inputs.format(last)), name
        return Net(layers, {"k": 1.2, "g": normal(10, seed=1), "half": 0.5})

    diagnosis = exported([("Mul", "{} half"), *steps]).against(exported(steps).save(tmp_path / "source.onnx"), tmp_path)
    assert diagnosis.verdict == "fail" and len(diagnosis.culprits) == 1
