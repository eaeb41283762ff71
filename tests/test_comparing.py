"""`compare` and `assert_matches`."""

import gc
import json
import pickle

import numpy as np
import onnx
import pytest

import mslite_tool
from mslite_tool import samples
from mslite_tool.graph import Graph
from mslite_tool.testing import assert_matches
from tests.diagnosis.devices import CNN, Net

FAULTY = samples.FAULTY.model, samples.FAULTY.calibration, samples.FAULTY.input


def test_the_report_is_what_the_command_prints_and_writes(cli):
    report, command = mslite_tool.compare(*FAULTY), ("calibration-diff", *FAULTY[:2], "-i", FAULTY[2])
    assert (report.verdict, report.passed, bool(report)) == ("fail", False, False)
    assert report.to_dict() == json.loads(cli(*command, "--json", "-").out)
    assert str(report).split("\n\n")[0].split() == cli(*command).out.split("\n\n")[0].split()


def test_the_report_is_plain_data():
    def graphs():
        gc.collect()
        return sum(type(each) is Graph for each in gc.get_objects())

    before, report = graphs(), mslite_tool.compare(*FAULTY)
    assert graphs() <= before
    assert pickle.loads(pickle.dumps(report)) == report
    report.to_dict()["culprits"].clear()
    assert report.to_dict()["culprits"]


def test_a_failed_assertion_shows_the_verdict_the_layer_and_the_hint():
    with pytest.raises(AssertionError, match=rf"(?s)^FAIL.*{samples.FAULTY_LAYER}.*hint.*kernel transposed"):
        assert_matches(*FAULTY)
    assert assert_matches(samples.ONNX.model, *FAULTY[1:]).verdict == "pass"


def test_a_mapping_or_a_function_is_a_reference(tmp_path):
    model = mslite_tool.load(CNN.save(tmp_path / "m.onnx"))
    wrong = CNN.but(b2=np.zeros(8))
    assert mslite_tool.compare(model, CNN.dump(), {"x": CNN.x}).verdict == "pass"
    assert mslite_tool.compare(model, wrong.dump(), CNN.x).to_dict()["culprits"][0]["layer"] == "LEFT"
    several = [CNN.x, 1 - CNN.x]
    assert mslite_tool.compare(model, lambda x: CNN.but(x=x).dump("y")["y"], several).to_dict()["samples"] == 2
    assert not mslite_tool.compare(model, lambda x: CNN.dump("y")["y"], several)


@pytest.mark.parametrize(
    ("reference", "inputs", "options", "problem"),
    [
        (3, None, {}, "a reference is a path"),
        (None, None, {}, "needs a reference"),
        (lambda image: None, None, {}, "returned nothing"),
        ("reference", [1.0, 2.0], {}, "must hold samples"),
        ("reference", {"other": np.zeros(3)}, {}, "takes inputs"),
        ("reference", None, {"min_agreement": 99}, "fractions"),
        ("reference", None, {"reference_precision": "half"}, "must be one of"),
    ],
)
def test_bad_arguments_are_errors(reference, inputs, options, problem):
    with pytest.raises(mslite_tool.Error, match=problem):
        mslite_tool.compare(samples.ONNX.model, reference, inputs, **options)


def test_a_sound_twin_with_4_bit_activations_is_given_no_cause(tmp_path):
    """As ONNX Runtime's quantiser does, it leaves the ReLU's work to the range."""
    weights = {"w": np.eye(10, dtype=np.float32)}
    x = np.linspace(-1, 1, 40, dtype=np.float32).reshape(4, 10)
    source = Net({"sum": ("MatMul", "x w"), "y": ("Relu", "sum")}, weights, x).save(tmp_path / "float.onnx")
    layers = {"sum": ("MatMul", "x w"), "q": ("QuantizeLinear", "sum s z"), "y": ("DequantizeLinear", "q s z")}
    twin = Net(layers, weights | {"s": 1 / 15}, x).proto(["y"])
    twin.graph.initializer.append(onnx.helper.make_tensor("z", onnx.TensorProto.UINT4, [], [0]))
    twin.opset_import[0].version, twin.ir_version = 21, 10
    onnx.save(twin, tmp_path / "twin.onnx")
    report = mslite_tool.compare(tmp_path / "twin.onnx", source, x).to_dict()
    assert report["passed"] and report["culprits"] == []
