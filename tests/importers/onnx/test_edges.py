"""Pads and windows that reach past a tensor, against the definitions written out."""

import numpy as np
import pytest

import mslite_tool
from mslite_tool.importers import read_model
from mslite_tool.runtime.executor import Executor, Options
from tests.importers.onnx.models import ints, noise, one_node, saved


def results(folder, model, feeds):
    path = saved(model, folder)
    for found in (
        mslite_tool.load(path).run(feeds),
        Executor(read_model(path), None, Options(kernels=False)).run(feeds),
    ):
        yield found["y0"]


@pytest.mark.parametrize("before", range(-5, 4))
def test_a_crop_may_reach_into_the_other_border(tmp_path, before):
    x = ints(1, 2, 3)
    for after in range(max(-5, -3 - before), 5):
        expected = [x[i] if 0 <= i < 3 else 9 for i in range(-before, 3 + after)]
        for y in results(tmp_path, *one_node("Pad", x, ints(before, after), np.int64(9))):
            assert y.tolist() == expected


@pytest.mark.parametrize("stride", [1, 2, 3, 7])
@pytest.mark.parametrize("after", [0, 1, 2])
def test_a_dilated_average_counts_its_overhang(tmp_path, stride, after):
    attributes = {"kernel_shape": [3], "dilations": [2], "strides": [stride], "pads": [1, after]}
    for length in range(5, 13):
        x = noise(1, 1, length)
        count = -(-(1 + length + after - 5) // stride) + 1
        starts = [start for start in range(0, count * stride, stride) if start < 1 + length]
        expected = [np.pad(x.ravel(), (1, 12))[start : start + 5 : 2].mean() for start in starts]
        model = one_node("AveragePool", x, opset=19, ceil_mode=1, count_include_pad=1, **attributes)
        for y in results(tmp_path, *model):
            np.testing.assert_allclose(y.ravel(), expected, atol=1e-6)
