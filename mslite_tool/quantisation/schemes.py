"""The ways in which converters store float weights more coarsely, while the model still computes in float."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from kernels_cy.noise import to_levels
from mslite_tool.graph import Array


@dataclass(frozen=True)
class Scheme:
    name: str
    bits: int  # significant ones, for a float
    is_integer: bool = False
    truncates: bool = False
    is_symmetric: bool = False
    is_by_channel: bool = False
    block: int = 0  # neighbours in a channel that share a scale, if not all do

    def round(self, weights: Array, axis: int) -> Array:
        """`axis` is that of the channels."""
        x = np.asarray(weights, np.float32)
        if not self.is_integer:
            # The smallest float16 numbers have fewer bits.
            exponents = np.maximum(np.frexp(x)[1], -13 if self.bits > 8 else -125)
            steps = np.ldexp(np.float32(1), exponents - self.bits)
            return (np.trunc if self.truncates else np.rint)(x / steps) * steps
        moved = np.moveaxis(x, axis, 0)
        rows = moved.reshape(len(moved) if self.is_by_channel else 1, -1)
        rows = rows.reshape(-1, self.block) if self.block and not rows.shape[1] % self.block else rows
        rounded = np.empty(rows.shape, np.float32)
        to_levels(np.require(rows, requirements=["C", "A"]), rounded, self.bits, self.is_symmetric)
        return np.moveaxis(rounded.reshape(moved.shape), 0, axis)


def _integers(bits: int, is_symmetric: bool, block: int | None) -> Scheme:
    scope = "tensor" if block is None else f"block of {block}" if block else "channel"
    name = f"{bits} bits ({'symmetric' if is_symmetric else 'asymmetric'}, by {scope})"
    return Scheme(name, bits, True, False, is_symmetric, block is not None, block or 0)


SCHEMES = (
    Scheme("float16", 11),
    Scheme("float16 (towards zero)", 11, truncates=True),
    Scheme("bfloat16", 8),
    Scheme("bfloat16 (towards zero)", 8, truncates=True),
    *itertools.starmap(_integers, itertools.product(range(8, 1, -1), (False, True), (0, None, 32, 64, 128))),
)
