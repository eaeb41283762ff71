"""The result of aligning: each of our tensors' partner in the reference, and how to read it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import TypeAlias

import numpy as np

from mslite_tool.backends import Dump
from mslite_tool.diagnosis.align.layouts import Arrangement
from mslite_tool.graph import Array, Quant, Shape


class Match(StrEnum):
    """How a pair was made. The values appear in reports."""

    MAP = "map"
    NAME = "name"
    LAYER_NAME = "layer name"
    MODULE = "module"
    POSITION = "position"
    ORDER_AND_VALUES = "order and values"
    VALUES = "values"
    ORDER_AND_SHAPE = "order and shape"
    LATER_VALUES = "later values"

    @property
    def is_guess(self) -> bool:
        return self in (Match.ORDER_AND_VALUES, Match.VALUES, Match.ORDER_AND_SHAPE)


Partners: TypeAlias = dict[str, tuple[str, Match]]  # by our tensors' names


@dataclass(frozen=True)
class Pair:
    theirs: str
    match: Match
    arrangement: Arrangement | None  # None if the shapes cannot be reconciled
    decoding: Quant | None = None  # for integers that came without their scale
    is_fitted: bool = False  # that scale was fitted to our values

    def __str__(self) -> str:
        layout = self.arrangement.label if self.arrangement else ""
        return ", ".join(filter(None, (self.match, layout, "scale fitted" * self.is_fitted)))

    def fits(self, dump: Dump, shape: Shape) -> bool:
        has_it = self.arrangement is not None and self.theirs in dump.values
        return has_it and self.arrangement.fits(shape, dump.values.shape(self.theirs))  # type: ignore[union-attr]

    def expected(self, dump: Dump, shape: Shape) -> Array:
        """The partner's real values, in our `shape`."""
        assert self.arrangement
        value = self.arrangement.apply(dump.real(self.theirs), shape)
        if value.dtype == np.float16:  # too narrow for the ranges that it is compared with
            value = value.astype(np.float32)
        return self.decoding.decode(value) if self.decoding else value


Alignment: TypeAlias = Mapping[str, Pair]  # by our tensors' names, in running order; it serves every sample
