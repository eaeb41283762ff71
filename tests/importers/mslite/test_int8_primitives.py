"""Primitives in int8, against the same ones in float32 on the values that the integers stand for."""

from dataclasses import replace

import numpy as np
import pytest

import mslite_tool
from sample_models.scripts.ms_writer import MsWriter, quant_params
from tests.importers.mslite.test_primitives import CASES

PRODUCTS = ("Conv2DFusion", "Conv2dTransposeFusion", "FullConnection", "MatMulFusion")
LEFT_OUT = {
    *("IsFinite", "Resize"),  # their cases have infinities or factors, which cannot be quantised
    "Cast",  # it converts the stored integers
    *("L2NormalizeFusion", "LpNormalization", "Softmax"),  # their outputs have a fixed scale
    *("EmbeddingLookupFusion", "GRU", "LSTM"),  # the importer does not give their results the output's scale
}


def scale_for(x):
    return float(np.float32(np.abs(x).max() / 127 or 1)) if x.dtype.kind == "f" else None


def described(scale):
    return {"quantParams": quant_params(scale)} if scale else {}


def quantised_inputs(each):
    """Each input as it is stored, and its scale if it has one."""
    scales, types = [scale_for(x) for x in each.inputs], [np.int8] * len(each.inputs)
    if each.primitive in PRODUCTS and len(scales) > 2:  # a bias counts in steps of the sum
        scales[2], types[2] = scales[0] * scales[1], np.int32
    parts = zip(each.inputs, scales, types, strict=True)
    return [(np.asarray(np.rint(x / scale), dtype) if scale else x, scale) for x, scale, dtype in parts]


def run_in_int8(folder, each, stored, y_scales):
    writer, fed = MsWriter(), dict(zip(each.feeds, stored, strict=False))
    inputs = [writer.input(name, x.shape, x.dtype, **described(scale)) for name, (x, scale) in fed.items()]
    inputs += [writer.constant(x, **described(scale)) for x, scale in stored[each.fed :]]
    outputs = [
        writer.tensor(np.int8 if scale else y.dtype, y.shape, **described(scale))
        for y, scale in zip(each.expected, y_scales, strict=True)
    ]
    writer.node(each.primitive, *inputs, outputs=outputs, quant_type="QUANT_ALL", **each.attributes)
    return mslite_tool.load(writer.save(folder / "int8.ms")).run({name: x for name, (x, _) in fed.items()}).values()


@pytest.mark.parametrize(
    "each",
    [each for each in CASES if each.inputs[0].dtype.kind == "f" and each.primitive not in LEFT_OUT],
    ids=lambda each: each.primitive,
)
def test_within_a_step_of_float32(each, tmp_path):
    stored = quantised_inputs(each)
    expected = replace(each, inputs=[np.float32(x * scale) if scale else x for x, scale in stored]).run(tmp_path)
    # No finer than the input's, because the runtime's pools and clips round before they rescale.
    y_scales = [scale and max(scale, stored[0][1]) for scale in map(scale_for, expected)]
    for got, want, scale in zip(run_in_int8(tmp_path, each, stored, y_scales), expected, y_scales, strict=True):
        if scale:
            assert (got.dtype, got.shape) == (np.int8, want.shape)
            np.testing.assert_allclose(got, want / scale, rtol=0, atol=1)
        else:
            np.testing.assert_array_equal(got, want, strict=True)
