"""Float products by 4-bit weights in blocks, which stay packed."""

from __future__ import annotations

import numpy as np

from kernels_cy.product import NibbleProduct
from mslite_tool.graph import Array, Quant
from mslite_tool.planner.lowering.calls import Calls
from mslite_tool.planner.lowering.matmul import addend_rows, empty_like_rows, one_tap
from mslite_tool.planner.lowering.table import Domain, lowers
from mslite_tool.planner.lowering.weights import folded, packed_now
from mslite_tool.planner.unit import Unit
from mslite_tool.planner.view import View


@lowers(Domain.QUANTIZED_WEIGHTS, "matmul", "dense", takes_fused=True)
def _product(calls: Calls, unit: Unit, a: View, w: View, bias: View | None = None) -> View | None:
    quant, depth_axis = unit.operand(1).quant, int(unit.attrs.get("transpose_b", True))
    if not (quant and quant.bits == 4 and quant.block and w.ndim == 2 and quant.axis == depth_axis and w.size):
        return None
    depth, columns = w.shape[depth_axis], w.shape[1 - depth_axis]
    are_floats = all(not x or x.dtype == np.float32 for x in (a, bias, unit.y))
    if not are_floats or unit.attrs.get("transpose_a") or depth % 8 or quant.block % 8:
        return None
    if bias and (bias.shape != (columns,) or (unit.scale is not None and not bias.is_constant)):
        return None
    bias, scale = bias and calls.dense(bias), None
    if unit.scale is not None:
        bias, scale = calls.kept(folded, bias, unit.scale, unit.shift, columns)
    weights = calls.kept(_packed, w, quant, scale)
    rows = calls.with_contiguous_rows(calls.reshaped(a, *unit.y.shape[:-1], depth))
    y, addend = empty_like_rows(calls, rows, unit.y.dtype, unit.y.shape), calls.views.get(unit.addend)
    addend = addend and addend_rows(calls, addend, y.shape)
    calls(NibbleProduct, rows, *weights, quant.block, y, bias, addend, unit.activation, calls.threads)
    return y


def _packed(w: View, quant: Quant, factors: Array | None) -> list[View]:
    """The weights made unsigned, eight to a word; their scales, times each column's factor; and their zero points."""
    raw, offset = w.in_place if quant.axis else w.in_place.T, 8 * (w.dtype.kind == "i")
    unsigned = raw.view(np.uint8) + np.uint8(offset)
    words = np.ascontiguousarray(unsigned[:, ::2] | unsigned[:, 1::2] << 4).view("<i4")
    scales, zeros = (
        np.reshape(each, (len(raw), -1)) if quant.axis else np.reshape(each, (-1, len(raw))).T
        for each in (quant.scales, quant.zero_points)
    )
    scales = scales if factors is None else scales * factors[:, None]
    matrices = words, scales.astype(np.float32), (zeros + offset).astype(np.float32)
    return [packed_now(one_tap(View.constant(each)).data) for each in matrices]
