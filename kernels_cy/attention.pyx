"""Attention, a block of queries at a time, so that its scores never leave the cache."""

from libc.stddef cimport ptrdiff_t
from libc.string cimport memset

from kernels_cy cimport micro as simd
from kernels_cy.product cimport panel_width
from kernels_cy.step cimport (
    MAX_OPERANDS, Array, Grid, Step, ceil_div, grid_of, has_contiguous_rows, locate, require, round_up,
)

from kernels_cy.product import packed_columns

cdef enum:
    SCORE_BYTES = 128 * 1024  # of one block, which share the L2 cache with a head's keys and values


cdef class Attention(Step):
    """y = softmax(q @ keys + bias + mask) @ values, with the arithmetic of `Product` and `Softmax`.

    q       [*batch, rows, depth]
    keys    [*batch, size], from `Pack`, with `length` columns; `values` likewise, with a depth of `length`
    y       [*batch, rows, columns]
    bias    [length]
    mask    [*batch, rows, length]

    The softmax of a row is NaN if the row has NaN or +Inf, or is all -Inf. With `zeroes_nan` it is 0 instead.
    """

    cdef Array q, keys, values, y, bias, mask
    cdef Grid heads, packed_heads
    cdef Py_ssize_t length, block_rows, blocks
    cdef bint zeroes_nan

    def __init__(self, q, keys, values, y, length, bias=None, mask=None, zeroes_nan=False):
        cdef Array arrays[3]
        cdef int axis = y.ndim - 2
        require(axis >= 0 and length > 0 and q is not None and keys is not None and values is not None, "no attention")
        self.y = arrays[0] = self.strided(y, "f4")
        self.q = arrays[1] = self.strided(q, "f4", y.ndim)
        self.mask = arrays[2] = self.strided(mask, "f4", y.ndim)
        self.heads = grid_of(arrays, 3, 0, axis)
        self.keys = arrays[1] = self.strided(keys, "f4", y.ndim - 1)
        self.values = arrays[2] = self.strided(values, "f4", y.ndim - 1)
        self.packed_heads = grid_of(arrays, 3, 0, axis)
        self.bias, self.length, self.zeroes_nan = self.dense(bias, "f4", (length,)), length, zeroes_nan

        rows, depth, columns = self.y.shape[axis], self.q.shape[axis + 1], self.y.shape[axis + 1]
        require(self.q.shape[axis] == rows and (mask is None or mask.shape[axis:] == (rows, length)), "wrong rows")
        require(self.keys.shape[axis] == packed_columns(length) * depth, "the keys are wrongly packed")
        require(self.values.shape[axis] == packed_columns(columns) * length, "the values are wrongly packed")
        require(
            has_contiguous_rows(&self.q) and has_contiguous_rows(&self.keys) and has_contiguous_rows(&self.values)
            and has_contiguous_rows(&self.y) and has_contiguous_rows(&self.mask),
            "an array's last axis is not contiguous",
        )
        tile = self.micro.tile_rows
        self.block_rows = min(max(SCORE_BYTES // (4 * self.length) // tile, 4), 8) * tile
        self.blocks = ceil_div(rows, self.block_rows)
        self.scratch_bytes = self.block_rows * (4 * sizeof(char *) + self.score_bytes())
        cycles = min(rows, self.block_rows) * self.length * (depth + columns + 32.0) / (2 * self.micro.lanes)
        self.divide(self.heads.size * self.blocks, cycles)

    cdef Py_ssize_t score_bytes(self) noexcept nogil:
        """Of a row: an odd number of cache lines, so that the rows of a tile fall in different sets."""
        return round_up(4 * self.length, 64) | 64

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, char *scratch) noexcept nogil:
        cdef Py_ssize_t at[MAX_OPERANDS]
        cdef Py_ssize_t packed_at[MAX_OPERANDS]
        cdef Py_ssize_t axis = self.y.ndim - 2, item, first, rows, r
        cdef char **scores = <char **>(scratch + self.block_rows * self.score_bytes())
        cdef char **queries = scores + self.block_rows
        cdef char **masks = queries + self.block_rows
        cdef char **results = masks + self.block_rows
        cdef float *row
        for item in range(start, stop):
            locate(&self.heads, item // self.blocks, at)
            locate(&self.packed_heads, item // self.blocks, packed_at)
            first = item % self.blocks * self.block_rows
            rows = min(self.block_rows, self.y.shape[axis] - first)
            for r in range(rows):
                scores[r] = scratch + r * self.score_bytes()
                results[r] = self.y.data + at[0] + (first + r) * self.y.strides[axis]
                queries[r] = self.q.data + at[1] + (first + r) * self.q.strides[axis]
                if self.mask.data:
                    masks[r] = self.mask.data + at[2] + (first + r) * self.mask.strides[axis]
            self.multiply(
                queries, self.keys.data + packed_at[1], scores, rows, self.q.shape[axis + 1], self.length,
                self.bias.data, masks if self.mask.data else NULL,
            )
            for r in range(rows):
                row = <float *>scores[r]
                self.micro.softmax(row, row, self.length, 1, False)
                if self.zeroes_nan and row[0] != row[0]:  # all share the sum, so one NaN makes them all NaN
                    memset(row, 0, 4 * self.length)
            self.multiply(
                scores, self.values.data + packed_at[2], results, rows, self.length, self.y.shape[axis + 1], NULL, NULL
            )

    cdef void multiply(
        self, char **a, const char *packed, char **c, Py_ssize_t rows, Py_ssize_t depth, Py_ssize_t columns,
        const char *bias, char **addend,
    ) noexcept nogil:
        cdef Py_ssize_t width = panel_width(columns, self.micro.lanes, self.micro.panel)
        cdef Py_ssize_t total = round_up(columns, self.micro.lanes) * depth * 4
        cdef ptrdiff_t offset = 0
        cdef simd.Product p
        memset(&p, 0, sizeof(p))
        p.rows, p.taps, p.depth, p.tap_offsets, p.bias = rows, 1, depth, &offset, bias
        p.a, p.c, p.addend = <const char **>a, c, <const char **>addend
        while p.column < columns:
            p.columns, p.panel = min(width, columns - p.column), packed + p.column * depth * 4
            p.next = packed + min((p.column + width) * depth * 4, total)
            p.next_bytes = min(width * depth * 4, packed + total - p.next)
            self.micro.product(&p)
            p.column += width
