"""Splits 8-bit weights for the instruction that adds each two products in 16 bits, so that it cannot saturate."""

from __future__ import annotations

import numpy as np

from kernels_cy.parameters import Excess
from mslite_tool.graph import Array
from mslite_tool.ops.quantized.saturation import LARGEST_PAIR

# That product takes three instructions where the other takes more than four, and each entry is a further three.
_MOST_ENTRIES = 1 / 3


def take_excess(weights: Array, lanes: int) -> Excess | None:
    """Halve the pairs that could saturate, in place, and return the other halves. None if they are too many.

    `weights` is int8 [batch, columns, taps, depth], with a depth that is a multiple of 4.
    """
    batch, columns, taps, depth = weights.shape
    pairs = weights.reshape(batch, columns, taps, depth // 2, 2)
    sums = pairs[..., 0].astype(np.int16) + pairs[..., 1]  # of opposite signs, it is never too large
    where = np.unravel_index(np.flatnonzero(np.abs(sums, out=sums) > LARGEST_PAIR), sums.shape)
    item, column, tap, pair = where
    grid = batch * -(-columns // lanes), taps, depth // 4
    vector = item * -(-columns // lanes) + column // lanes
    found, entry = np.unique(np.ravel_multi_index((vector, tap, pair // 2), grid), return_inverse=True)
    if len(found) > _MOST_ENTRIES * np.prod(grid):
        return None
    rest = np.zeros((len(found), lanes, 2, 2), np.int8)
    rest[entry, column % lanes, pair % 2] = halves = pairs[where] // 2
    pairs[where] -= halves
    vectors, found_taps, quads = np.unravel_index(found, grid)
    starts, places = np.searchsorted(vectors, np.arange(grid[0] + 1)), np.stack([found_taps, 4 * quads], axis=1)
    return Excess(starts.astype(np.int32), places.astype(np.int32), rest.reshape(len(found), 4 * lanes).view(np.int32))
