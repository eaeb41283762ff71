"""Attention as one step, after its keys and values are packed."""

from __future__ import annotations

import numpy as np

from kernels_cy.attention import Attention
from mslite_tool.planner.attention import ATTENTION
from mslite_tool.planner.lowering.calls import Calls
from mslite_tool.planner.lowering.matmul import addend_rows, empty_like_rows, one_tap
from mslite_tool.planner.lowering.table import Domain, lowers
from mslite_tool.planner.lowering.weights import folded, packed
from mslite_tool.planner.unit import Unit
from mslite_tool.planner.view import View


@lowers(Domain.FLOAT, ATTENTION, takes_fused=True)
def _attention(calls: Calls, unit: Unit, q: View, k: View, v: View) -> View | None:
    k = k if unit.attrs["keys_by_row"] else k.moved(-1, -2)
    v = v.moved(-1, -2) if unit.attrs["values_by_row"] else v
    (*batch, rows, _), length = unit.y.shape, k.shape[-2]
    if 0 in (q.size, k.size, v.size):
        return None
    bias, scale = (None, None) if unit.scale is None else calls.kept(folded, None, unit.scale, unit.shift, length)
    keys, values = packed(calls, one_tap(k), scale), packed(calls, one_tap(v))
    keys, values = (each.broadcast((*batch, each.shape[-1])) for each in (keys, values))
    mask = calls.views.get(unit.addend)
    mask = mask and addend_rows(calls, mask, (*batch, rows, length))
    q = calls.with_contiguous_rows(q)
    y = empty_like_rows(calls, q, np.dtype(np.float32), unit.y.shape)
    calls(
        Attention, q.broadcast((*batch, *q.shape[-2:])), keys, values, y, length, bias, mask, unit.attrs["zeroes_nan"]
    )
    return y
