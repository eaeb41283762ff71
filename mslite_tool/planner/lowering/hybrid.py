"""The two ends of a layer with float activations and 8-bit weights."""

from __future__ import annotations

import math

import numpy as np

from kernels_cy.hybrid import Extremes, QuantizeRows, QuantizeToFit, ScaleSums
from mslite_tool.planner.lowering.calls import Calls
from mslite_tool.planner.lowering.table import Domain, lowers
from mslite_tool.planner.unit import Unit
from mslite_tool.planner.view import View

_PIECE = 4096  # values that stay in the first cache while both their extremes are found


@lowers(Domain.FLOAT, "tflite_dynamic_quantize")
def _quantize(calls: Calls, unit: Unit, x: View) -> list[View]:
    steps, scales = (calls.empty(np.float32, y.shape) for y in unit.results)
    rows = (scales.size, x.size // scales.size)
    matrices = calls.dense(x).reshaped(*rows), steps.reshaped(*rows)
    calls(QuantizeRows, *matrices, scales.reshaped(scales.size), unit.attrs["symmetric"])
    return [steps, scales]


@lowers(Domain.PLAIN, "onnx_dynamic_quantize")
def _quantize_to_uint8(calls: Calls, _unit: Unit, x: View) -> list[View] | None:
    if x.dtype != np.float32:
        return None
    order = x.order
    values, y = calls.dense(x.transposed(order)).reshaped(x.size), calls.empty(np.uint8, x.shape, order)
    extremes = calls.empty(np.float32, (-(-x.size // _PIECE), 2))
    scale, zero = calls.empty(np.float32, ()), calls.empty(np.uint8, ())
    calls(Extremes, values, extremes)
    calls(QuantizeToFit, values, extremes, y.transposed(order).reshaped(x.size), scale, zero)
    return [y, scale, zero]


@lowers(Domain.FLOAT, "scale_sums")
def _scale(
    calls: Calls, unit: Unit, sums: View, x_scales: View, w_scales: View, bias: View | None = None
) -> View | None:
    if any(each and each.dtype != np.float32 for each in (x_scales, w_scales, bias)) or x_scales.shape[-1:] != (1,):
        return None
    x_scales, channels = x_scales.broadcast((1,) * (sums.ndim - x_scales.ndim) + x_scales.shape), sums.shape[-1]
    leading = sums.shape[: max((axis + 1 for axis, n in enumerate(x_scales.shape) if n > 1), default=0)]
    blocks = (math.prod(leading), math.prod(sums.shape[len(leading) : -1]), channels)
    x_scales = calls.dense(x_scales.broadcast(leading + x_scales.shape[len(leading) :])).reshaped(blocks[0])
    w_scales, bias = calls.dense(w_scales.broadcast([channels])), bias and calls.dense(bias).reshaped(channels)
    y = calls.empty(np.float32, sums.shape)
    source = calls.dense(sums).reshaped(*blocks)
    calls(ScaleSums, source, x_scales, w_scales, bias, y.reshaped(*blocks), unit.attrs["in_turn"])
    return y
