"""TFLite's integer LSTM."""

from __future__ import annotations

from typing import Any

import numpy as np

from mslite_tool.codegen.program import Pointer, Variable
from mslite_tool.codegen.site import Site, emits, factor, refuse_unless
from mslite_tool.ops.quantized.lstm import Gate, IntegerLstm, Term, integer_lstm
from mslite_tool.ops.recurrent.tflite import LstmWeights


@emits("tflite_lstm")
def tflite_lstm(site: Site, y: Variable, x: Variable, *inputs: Any, backward: bool, **attrs: Any) -> None:
    weights = LstmWeights.of(inputs)
    rule = integer_lstm(y, x, weights, **attrs)
    refuse_unless(
        rule and all(w.dtype == np.int8 for w in (*weights.input, *weights.recurrent) if w), "an LSTM that is not int8"
    )
    h, c = (site.scratch("state", each.dtype, each.shape) for each in (weights.h, weights.c))
    state = {"first_h": weights.h, "first_c": weights.c, "h": h, "c": c}
    scratch = site.scratch("gates", np.int16, (4, c.size // x.shape[1]))
    site.call("lstm", x, y, Pointer("Lstm", {**_fields(rule), "backward": backward, **state, "scratch": scratch}))
    for last, result in zip((h, c), site.outputs[1:], strict=False):
        site.share(last, result)


def _fields(part: object) -> Any:
    """As C initialises it. What is absent is left out, and so is zero."""
    match part:
        case IntegerLstm() | Gate() | Term():
            return {key: _fields(each) for key, each in vars(part).items() if each is not None}
        case tuple():
            return [{"least_variance": 0} if each is None else _fields(each) for each in part]
        case np.floating():
            return factor(part).value
    return part
