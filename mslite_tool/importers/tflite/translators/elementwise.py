"""Arithmetic, activations and changes of type."""

from __future__ import annotations

import math
from functools import reduce
from typing import Any

import numpy as np

from mslite_tool.errors import ModelError, UnsupportedError
from mslite_tool.graph import Quant, Rounding, Tensor
from mslite_tool.graph.quant import round_half_away
from mslite_tool.importers.table import Translator
from mslite_tool.importers.tflite.site import TRANSLATORS, Site, translates

CLIPS = {"RELU": (0, np.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}

_UNARY = """ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOG LOGICAL_NOT NEG ROUND RSQRT SIGN SIN SQRT SQUARE TANH"""
_BINARY = """ATAN2 BITWISE_XOR DIV EQUAL FLOOR_DIV FLOOR_MOD GREATER GREATER_EQUAL LESS LESS_EQUAL LOGICAL_AND
    LOGICAL_OR MAXIMUM MINIMUM MUL NOT_EQUAL POW PRELU RIGHT_SHIFT SQUARED_DIFFERENCE"""


def _unary(op: str, **attrs: Any) -> Translator:
    return lambda site, x: site.result(op, x, **attrs)


def _binary(op: str) -> Translator:
    return lambda site, a, b: site.result(op, a, b)


def _sum(op: str) -> Translator:
    def translator(site: Site, a: str, b: str, *, pot_scale_int16: bool = False) -> str:
        """With that option, and scales that are powers of two, the finer operand is rounded before it is added."""
        y = site.output
        if pot_scale_int16 and y.dtype == np.int16 and y.quant:
            scales = [quant.scale if (quant := site.tensor(x).quant) else 0.0 for x in (a, b)]
            if max(scales) == y.quant.scale and all(math.frexp(each)[0] == 0.5 for each in scales):
                a, b = (
                    x if site.tensor(x).quant == y.quant else site.result("convert", site.emit("convert", x))
                    for x in (a, b)
                )
        return site.result(op, a, b)

    return translator


TRANSLATORS.update({name: _unary(name.lower()) for name in _UNARY.split()})
TRANSLATORS.update({name: _binary(name.lower()) for name in _BINARY.split()})
TRANSLATORS.update({name: _unary("clip", low=float(low), high=float(high)) for name, (low, high) in CLIPS.items()})
TRANSLATORS.update(
    ADD=_sum("add"),
    SUB=_sum("sub"),
    LOGISTIC=_unary("sigmoid"),
    STABLEHLO_ADD=_binary("add"),
    STABLEHLO_MULTIPLY=_binary("mul"),
    STABLEHLO_MAXIMUM=_binary("maximum"),
    STABLEHLO_MINIMUM=_binary("minimum"),
    QUANTIZE=_unary("convert"),
    DENSIFY=_unary("identity"),  # sparse constants are expanded when they are read
    REAL=_unary("complex_part", part="real"),
    IMAG=_unary("complex_part", part="imag"),
    COMPLEX_ABS=_unary("complex_part", part="abs"),
    RFFT2D=_binary("rfft2d"),
)


def activate(site: Site, x: str, activation: str) -> str:
    if activation == "NONE":
        return x
    if activation not in (*CLIPS, "TANH"):
        raise UnsupportedError(f"its fused activation is {activation}")
    return str(TRANSLATORS[activation](site, x))


@translates("LEAKY_RELU")
def leaky_relu(site: Site, x: str, *, alpha: float = 0.0) -> str:
    return site.result("leaky_relu", x, alpha=alpha)


@translates("GELU")
def gelu(site: Site, x: str, *, approximate: bool = False) -> str:
    return site.result("gelu", x, approximate=approximate)


@translates("ADD_N")
def add_n(site: Site, first: str, *rest: str) -> str:
    return reduce(lambda total, x: site.emit("add", total, x), rest, first)


@translates("SELECT_V2")
def select(site: Site, condition: str, a: str, b: str) -> str:
    return site.result("where", condition, a, b)


@translates("SELECT")
def select_rows(site: Site, condition: str, a: str, b: str) -> str:
    """A condition of rank 1 chooses along the first axis, not the last."""
    rank = len(site.tensor(a).shape or ())
    if len(site.tensor(condition).shape or ()) == 1 < rank:
        condition = site.emit("unsqueeze", condition, np.arange(1, rank))
    return select(site, condition, a, b)


@translates("CAST")
def cast(site: Site, x: str) -> str:
    source, target = site.tensor(x).dtype, site.output.dtype
    if source is not None and target is not None and source.kind == "c" != target.kind:
        x = site.emit("complex_part", x, part="real")
    return site.result("cast", x, to=target)


@translates("BITCAST")
def bitcast(site: Site, x: str) -> str:
    return site.result("bitcast", x, to=site.output.dtype)


@translates("DEQUANTIZE")
def dequantize(site: Site, x: str) -> str:
    return site.result("convert", x) if site.tensor(x).quant else cast(site, x)


@translates("FAKE_QUANT")
def fake_quant(site: Site, x: str, *, min: float, max: float, num_bits: int) -> str:
    if not (min < max and 2 <= num_bits <= 16):
        raise ModelError(f"it cannot spread {num_bits} bits from {min} to {max}")
    steps = 2**num_bits - 1
    scale = (np.float32(max) - np.float32(min)) / np.float32(steps)
    zero = float(np.clip(round_half_away(np.array(-np.float32(min) / scale)), 0, steps))
    stored = Tensor("", np.dtype(np.int32), quant=Quant.of(scale, 0, Rounding.TFLITE))
    clipped = site.emit("clip", x, low=float(-zero * scale), high=float((steps - zero) * scale))
    return site.result("convert", site.emit("convert", clipped, like=stored))
