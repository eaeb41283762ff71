"""The precisions that a reference may have worked at, which set how much error is only rounding."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from enum import StrEnum


class Source(StrEnum):
    """What a precision was inferred from. The values appear in reports."""

    DEFAULT = "default"
    FLAG = "the flag"
    RUNTIME = "the runtime"
    TYPES = "the models' types"
    VALUES = "the reference's values"
    RERUNS = "reruns of its layers"


@dataclass(frozen=True)
class Precision:
    name: str
    bits: int  # the significant bits that a float keeps
    underflow: float = 0.0  # magnitudes below this are lost
    integer_bits: int | None = None  # set if only one side is quantised, or each in its own way
    weight_bits: int = 8  # The most bits that weights have: 16-bit activations usually come with 8-bit weights.
    same_weights: bool = False  # only the activations are quantised differently
    unknown_grids: bool = True  # some of that quantisation is not described by the scales in our model
    narrow_sums: bool = False  # sums are rounded after each term, and not just at the end

    @property
    def unit(self) -> float:
        return 2.0**-self.bits

    def with_narrow_sums(self) -> Precision:
        return replace(self, name=f"{self.name} (sums too)", narrow_sums=True)


# Of float32's 24 bits, 8 are left to the order of sums, Winograd transforms and polynomial approximations.
FP32 = Precision("fp32", 16, 2.0**-126)
# Converters raise an epsilon such as 1e-12 to 1e-7, which is two of float16's smallest steps.
FP16 = Precision("fp16", 11, 2.0**-23)
TF32 = Precision("TF32", 11, 2.0**-126)
BF16 = Precision("bf16", 8, 2.0**-126)
INT8 = replace(FP32, name="int8", integer_bits=8)
INT16 = replace(FP32, name="int16", integer_bits=16)
PRECISIONS = {each.name.lower(): each for each in (FP32, TF32, FP16, BF16, INT8, INT16)}


def text_precision(digits: int) -> Precision:
    return replace(FP32, name=f"{digits}-digit text", bits=min(FP32.bits, int((digits - 1) * math.log2(10)) + 1))
