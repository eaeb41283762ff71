"""The sample as a .ms file."""

import numpy as np

import mslite_tool
from mslite_tool import samples
from mslite_tool.importers import read_model
from mslite_tool.tensorio.reading import read_tensors


def test_every_layer_of_the_sample_matches_onnx_runtime():
    trace = mslite_tool.load(samples.MSLITE.model).trace({"image": np.load(samples.MSLITE.input)})
    expected = read_tensors(samples.MSLITE.calibration)
    assert len(expected) == 20
    for name, want in expected.items():
        got = np.moveaxis(trace[name], -1, 1)
        np.testing.assert_allclose(got, want, atol=1e-5 * np.abs(want).max(), err_msg=name)


def test_attributes_are_shown_by_name():
    layers = {layer.name: layer for layer in read_model(samples.MSLITE.model).layers}
    assert layers["stem/relu"].attributes["activation_type"] == "RELU"
    assert layers["stem/bn"].attributes["epsilon"] == 1e-5
    assert layers["down/conv"].type == "Conv2DFusion"
    assert layers["down/conv"].attributes["stride"] == (2, 2)
