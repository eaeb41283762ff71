"""An edit of our ops goes back into the file. The right file is built directly, and both are compared."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

import mslite_tool
from mslite_tool.errors import UnsupportedError
from mslite_tool.importers import read_model
from mslite_tool.repairing.hinted import edited_file
from mslite_tool.runtime.work import Work
from tests.importers.mslite.single_layers import case, normal
from tests.importers.onnx.models import on_onnxruntime
from tests.importers.tflite import files as tfl
from tests.tui.models import model_of

X, W, B = normal(1, 6, 6, 6), normal(6, 3, 3, 6, seed=1), normal(6, seed=2)
NCHW = np.ascontiguousarray(W.transpose(0, 3, 1, 2))


def as_onnx(path, op, *constants, **attributes):
    weights = {f"c{index}": each for index, each in enumerate(constants)}
    layers = [("first", "Neg", ["x"], {}), ("own", op, ["first.out", *weights], attributes)]
    onnx.save(model_of(layers, X.shape, weights), path := path.with_suffix(".onnx"))
    return path


def as_tflite(path, weights=W, **fields):
    table = tfl.options("Conv2D", **{"padding": tfl.SAME, "strideH": 1, "strideW": 1} | fields)
    op = tfl.Op("CONV_2D", [tfl.fed(X), tfl.constant(weights), tfl.constant(B)], [tfl.Tensor(np.float32)], table)
    (path := path.with_suffix(".tflite")).write_bytes(tfl.packed(tfl.model(op)))
    return path


def as_ms(path, weights=W, **attributes):
    usual = {"kernel_size": [3, 3], "stride": [1, 1], "dilation": [1, 1], "pad_list": [1] * 4, "group": 1}
    layer = case("Conv2DFusion", [X, weights, B], X, **usual | {"format": "NHWC"} | attributes)
    return layer.write(path.with_suffix(".ms"))


CASES = {
    "a number": (as_onnx, {"op": "LeakyRelu"}, {"alpha": 0.3}),
    "an axis": (as_onnx, {"op": "Softmax"}, {"axis": 1}),
    "a flag": (as_onnx, {"op": "AveragePool", "kernel_shape": [3, 3], "pads": [1] * 4}, {"count_include_pad": 1}),
    "a mode": (
        as_onnx,
        {"op": "MaxPool", "kernel_shape": [2, 2], "auto_pad": "SAME_UPPER"},
        {"auto_pad": "SAME_LOWER"},
    ),
    "pads": (as_onnx, {"op": "MaxPool", "kernel_shape": [3, 3], "pads": [1] * 4}, {"pads": [0, 2, 2, 0]}),
    "an order": (as_onnx, {"op": "Transpose", "perm": [0, 2, 1, 3]}, {"perm": [0, 3, 1, 2]}),
    "tflite activation": (as_tflite, {}, {"fusedActivationFunction": tfl.RELU6}),
    "tflite dilations": (as_tflite, {}, {"dilationHFactor": 2, "dilationWFactor": 2}),
    "tflite weights": (as_tflite, {}, {"weights": np.ascontiguousarray(W.swapaxes(1, 2))}),
    "ms activation": (as_ms, {}, {"activation_type": "RELU"}),
    "ms pads": (as_ms, {}, {"pad_list": [0, 2, 2, 0]}),
    "ms weights": (as_ms, {}, {"weights": np.ascontiguousarray(W[::-1])}),
}


def written(folder, wrong, right):
    """The right model's last layer stands for the edited one."""
    model, other = read_model(wrong), read_model(right)
    edited = replace(other, layers=(*model.layers[:-1], other.layers[-1]))
    (path := (folder / "out").with_suffix(wrong.suffix)).write_bytes(
        edited_file(model, edited, {model.inputs[0]: X}, Work())
    )
    return path


@pytest.mark.parametrize("name", CASES)
def test_the_file_gets_the_edit(tmp_path, name):
    make, usual, changed = CASES[name]
    wrong, right = make(tmp_path / "wrong", **usual), make(tmp_path / "right", **usual | changed)
    path = written(tmp_path, wrong, right)

    def result(file, x):
        if file.suffix == ".onnx":
            return on_onnxruntime(file.read_bytes(), {"x": x})["own.out"]
        model = mslite_tool.load(file)
        return next(iter(model.run({read_model(file).inputs[0]: x}).values()))

    unseen = 5 * normal(*X.shape, seed=9)
    assert np.array_equal(result(path, unseen), result(right, unseen))
    assert not np.array_equal(result(wrong, unseen), result(right, unseen))


def test_onnx_weights_and_an_attribute_together(tmp_path):
    wrong = as_onnx(tmp_path / "wrong", "Conv", NCHW, pads=[1] * 4)
    right = as_onnx(tmp_path / "right", "Conv", -NCHW, pads=[2] * 4, dilations=[2, 2])
    ours, theirs = (on_onnxruntime(x.read_bytes(), {"x": 1 + X}) for x in (written(tmp_path, wrong, right), right))
    assert np.array_equal(ours["own.out"], theirs["own.out"])


def test_another_op_is_refused(tmp_path):
    with pytest.raises(UnsupportedError, match="no attribute or weight of layer 'own'"):
        written(tmp_path, as_onnx(tmp_path / "wrong", "Relu"), as_onnx(tmp_path / "right", "Tanh"))
