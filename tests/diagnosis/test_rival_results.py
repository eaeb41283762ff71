import numpy as np
import pytest

from mslite_tool import samples
from mslite_tool.errors import InputError
from tests.diagnosis.devices import CNN, Net


def test_a_log_with_two_results_is_not_paired_by_the_one_that_agrees(cli, tmp_path):
    right = samples.ONNX.calibration.read_text().splitlines()[-1]
    (log := tmp_path / "board.log").write_text(f"host: {right}\ndevice: {' '.join(reversed(right.split()))}\n")
    command = "calibration-diff", samples.ONNX.model, log, "--input", samples.ONNX.input
    refused = cli(*command)
    assert refused.code == 2 and "'host', 'device' could each be the output" in refused.err
    assert cli(*command, "--map", "probabilities=device").code == 1


@pytest.mark.parametrize("order", [1, -1])
def test_nor_are_two_arrays(order, tmp_path):
    net = Net(CNN.layers | {"p": ("Softmax", "y")}, CNN.weights)
    y, p = net.dump("y p").values()
    with pytest.raises(InputError, match="could each be the output"):
        net.against(dict([("expected", p), ("actual", p[:, ::-1])][::order]), tmp_path)
    assert net.against({"a": y, "b": p}, tmp_path).verdict == "pass"


@pytest.mark.parametrize("other", ["y_dev", "npu/y"])
def test_a_differing_variant_of_the_outputs_name_must_be_chosen(other, tmp_path):
    y = CNN.dump("y")["y"]
    with pytest.raises(InputError, match=f"'y', '{other}' could each be the output 'y'"):
        CNN.against({"y": y, other: y * 1.3}, tmp_path)
    assert CNN.against({"y": y, other: y * 1.3}, tmp_path, pairs=("y=y",)).verdict == "pass"
    assert CNN.against({"y": y, other: y * 1.3}, tmp_path, pairs=(f"y={other}",)).verdict == "fail"


@pytest.mark.parametrize(("other", "gain", "verdict"), [("y_dev", 1, "pass"), ("key", 1.3, "inconclusive")])
def test_a_copy_is_no_rival_and_another_result_may_be_a_lost_output(other, gain, verdict, tmp_path):
    y = CNN.dump("y")["y"]
    assert CNN.against({"y": y, other: y * gain}, tmp_path).verdict == verdict
    assert CNN.against({"y": y, other: y * gain}, tmp_path, pairs=(f"{other}=",)).verdict == "pass"


@pytest.mark.parametrize(("error", "verdict"), [(0, "pass"), (0.2, "fail")])
def test_a_result_that_was_printed_with_one_decimal(error, verdict, tmp_path):
    net = Net(CNN.layers | {"big": ("Mul", "y gain"), "p": ("Softmax", "big")}, CNN.weights | {"gain": 9.0})
    (log := tmp_path / "result.txt").write_text(" ".join(f"{value + error:.1f}" for value in net.dump("p")["p"].flat))
    assert net.against(log, tmp_path).verdict == verdict


def test_a_variant_that_is_equal_but_for_rounding_is_not_pointed_out(tmp_path):
    net = Net({"y": ("Log", "x")}, x=np.float32([[-1, 2, 3]]))
    y = net.dump()["y"]
    assert net.against({"y": y, "y_dev": np.nextafter(y, np.float32(9))}, tmp_path).warnings == ()


def test_zeros_with_six_decimals_were_not_printed_too_short(tmp_path):
    (log := tmp_path / "result.txt").write_text("0.000000 0.000000 0.000000")
    diagnosis = Net({"y": ("Relu", "x")}, x=np.float32([[0.01, 0.02, 0.03]])).against(log, tmp_path)
    assert (diagnosis.passed, diagnosis.warnings) == (False, ())
