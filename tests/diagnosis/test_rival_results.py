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
    assert net.against({"a": y, "b": p}, tmp_path).passed
