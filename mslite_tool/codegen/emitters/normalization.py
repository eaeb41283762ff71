"""Batch norm and softmax."""

from __future__ import annotations

import numpy as np

from mslite_tool.codegen.program import Pointer, Variable
from mslite_tool.codegen.site import Site, emits, factor, require_real
from mslite_tool.ops.quantized.normalization import (
    int16_softmax_terms,
    is_onnx_softmax,
    onnx_softmax_terms,
    softmax_exponentials,
)
from mslite_tool.ops.quantized.operands import scale_of


@emits("batch_norm")
def batch_norm(site: Site, y: Variable, x: Variable, *statistics: Variable | None, epsilon: float, axis: int) -> None:
    fields = dict(zip(("scale", "bias", "mean", "variance"), statistics, strict=True))
    norm = Pointer("Norm", {**fields, "epsilon": epsilon, "axis": axis % x.ndim})
    site.call_real("batch_norm", x, y, norm, in_place=(x, y))


@emits("softmax")
def softmax(site: Site, y: Variable, x: Variable, *, axis: int, beta: float) -> None:
    require_real(x, y)
    if is_onnx_softmax(y, x, beta):
        exponentials, gain = onnx_softmax_terms(y, x, x.shape[axis])
        table = site.constant("exponentials", exponentials, np.float32)
        site.call("softmax_onnx", x, y, axis % x.ndim, table, gain, in_place=(x, y))
    elif site.has_integer_rule() and x.dtype == np.int16:
        ratio, *knots = int16_softmax_terms(scale_of(x) * beta)
        tables = (site.constant("knots", each, np.int16) for each in knots)
        site.call("softmax_int16", x, y, axis % x.ndim, factor(ratio), *tables, in_place=(x, y))
    elif site.has_integer_rule():
        table = site.constant("exponentials", softmax_exponentials(scale_of(x), beta), np.int32)
        site.call("softmax_fixed", x, y, axis % x.ndim, table, in_place=(x, y))
    else:
        site.call("softmax", x, y, axis % x.ndim, beta, in_place=(x, y))


@emits("log_softmax")
def log_softmax(site: Site, y: Variable, x: Variable, *, axis: int) -> None:
    site.call_real("softmax.log_softmax", x, y, axis % x.ndim, in_place=(x, y))
