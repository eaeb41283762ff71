"""Matrix products and dense convolutions, in float32 and in 8 bits."""

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memcpy, memset

from kernels_cy cimport micro as simd
from kernels_cy.step cimport (
    MAX_OPERANDS, Array, Grid, Step, ceil_div, current_micro, grid_of, has_contiguous_rows, locate, require, round_up,
)

import numpy as np

from kernels_cy.parameters import IDENTITY
from kernels_cy.step import isa

cdef enum:
    MAX_ROWS = 216  # of one task, which reads them again for each panel
    ROW_BYTES = 256 * 1024  # so they must stay in the L2 cache beside two panels


def packed_columns(Py_ssize_t columns):
    """`columns`, rounded up to whole vectors."""
    if current_micro() == NULL:
        isa()
    return round_up(columns, current_micro().lanes)


def paired_lanes():
    """The columns of a vector, if this instruction set has a `PairedProduct`; else 0."""
    isa()
    return current_micro().lanes if current_micro().product_paired != NULL else 0


cdef class Pack(Step):
    """Lays weights [*batch, columns, taps, depth] out in panels, as [*batch, packed_columns * taps * depth].

    An element has 4 bytes: a float32, which is multiplied by its column's `scale`, four int8 or eight nibbles.
    """

    cdef Array w, packed
    cdef Grid batch
    cdef const float *scale
    cdef Py_ssize_t columns, taps, depth, width, panels

    def __init__(self, w, packed, scale=None):
        cdef Array pair[2]
        require(w.ndim >= 3 and packed.ndim == w.ndim - 2, "the arrays have the wrong ranks")
        *batch, self.columns, self.taps, self.depth = w.shape
        size = packed_columns(self.columns) * self.taps * self.depth
        self.w = pair[0] = self.strided(w, "f4" if scale is not None else "f4 i4")
        self.packed = pair[1] = self.dense(packed, w.dtype.str[1:], (*batch, size))
        self.scale = <float *>self.dense(scale, "f4", (self.columns,)).data
        self.batch = grid_of(pair, 2, 0, w.ndim - 3)
        self.width = panel_width(self.columns, self.micro.lanes, self.micro.panel)
        self.panels = ceil_div(self.columns, self.width)
        self.divide(self.batch.size * self.panels, self.width * self.taps * self.depth)

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, char *scratch) noexcept nogil:
        cdef Py_ssize_t offsets[MAX_OPERANDS]
        cdef Py_ssize_t item, column, columns, width, k
        cdef float *panel
        for item in range(start, stop):
            locate(&self.batch, item // self.panels, offsets)
            column = item % self.panels * self.width
            columns = min(self.width, self.columns - column)
            width = round_up(columns, self.micro.lanes)
            panel = <float *>(self.packed.data + offsets[1]) + column * self.taps * self.depth
            if columns < width:
                memset(panel, 0, width * self.taps * self.depth * sizeof(float))
            for k in range(0, self.depth, 32):
                self.fill(self.w.data + offsets[0], panel, column, columns, width, k, min(k + 32, self.depth))

    cdef void fill(
        self, const char *w, float *panel, Py_ssize_t column, Py_ssize_t columns, Py_ssize_t width,
        Py_ssize_t first, Py_ssize_t end,
    ) noexcept nogil:
        """Depths [first, end) of a panel, few enough to stay cached while the source is read in its order."""
        cdef const Py_ssize_t *strides = self.w.strides + self.w.ndim - 3
        cdef Py_ssize_t step = strides[0], tap_step = strides[1], depth_step = strides[2], tap, k, j
        cdef bint taps_are_fastest = tap_step == 4 and self.taps >= 4
        cdef const char *source
        cdef float *rows
        w += column * step
        for k in range(first, end if taps_are_fastest else first):
            rows = panel + k * width
            simd.transpose(w + k * depth_step, step, <char *>rows, 4 * self.depth * width, columns, self.taps)
        for tap in range(self.taps):
            source, rows = w + tap * tap_step + first * depth_step, panel + (tap * self.depth + first) * width
            if step == 4:
                for k in range(end - first):
                    memcpy(rows + k * width, source + k * depth_step, 4 * columns)
            elif depth_step == 4:
                simd.transpose(source, step, <char *>rows, 4 * width, columns, end - first)
            elif not taps_are_fastest:
                for j in range(columns):
                    for k in range(end - first):
                        memcpy(rows + k * width + j, source + j * step + k * depth_step, 4)
            if self.scale:
                self.micro.binary(
                    simd.BIN_MUL, simd.Rows(rows, width, 1), simd.Rows(self.scale + column, 0, 1),
                    simd.Rows(NULL, 0, 0), rows, width, end - first, columns, NULL,
                )


cdef class Product(Step):
    """c = activation(a @ weights + bias + addend), or for 8-bit `a`, requant(a @ weights + bias).

    a       [*batch, *rows, *taps, depth]; its rows may overlap, as a convolution's windows do
    packed  [*batch, size], from `Pack`
    c       [*batch, *rows, columns], and `addend` likewise
    bias    [*batch, columns]

    Only the last axes must be contiguous. An 8-bit `a` counts as unsigned (int8 plus 128), and has a
    depth that is a multiple of 4; each sum gains `row_factor` times the sum of its row. `requant`
    has an entry for every column of every batch item.
    """

    cdef Array a, packed, c, addend, bias
    cdef Grid batch, batch_bias, rows
    cdef simd.Product product
    cdef simd.Activation activation
    cdef simd.Requant requant
    cdef int32_t row_factor
    cdef Py_ssize_t columns, width, panels, block_rows, blocks, column_bytes
    cdef int packing  # each stored weight is smaller than an element of `a` by this power of 2

    def __init__(
        self, a, packed, c, bias=None, addend=None, activation=IDENTITY, requant=None, row_factor=0, threads=1
    ):
        cdef Array arrays[4]
        cdef int batch_axes = packed.ndim - 1, row_end = c.ndim - 1
        cdef bint integer = requant is not None
        require(0 <= batch_axes <= row_end < a.ndim, "the arrays have the wrong ranks")
        self.c = arrays[0] = self.strided(c, "i1 u1 i4" if integer else "f4")
        self.a = arrays[1] = self.strided(a, "i1 u1" if integer else "f4")
        self.addend = arrays[2] = self.strided(addend, "f4", c.ndim)
        self.packed = arrays[3] = self.strided(packed, "i4" if integer or self.packing else "f4")
        self.batch, self.rows = grid_of(arrays, 4, 0, batch_axes), grid_of(arrays, 3, batch_axes, row_end)
        self.bias = arrays[1] = self.strided(bias, "i4" if integer else "f4", packed.ndim)
        self.batch_bias = grid_of(arrays, 2, 0, batch_axes)

        self.columns, self.product.depth = c.shape[row_end], a.shape[a.ndim - 1]
        self.locate_taps(row_end)
        self.column_bytes = self.product.taps * self.product.depth * a.itemsize
        require(
            has_contiguous_rows(&self.a) and has_contiguous_rows(&self.packed) and has_contiguous_rows(&self.c)
            and has_contiguous_rows(&self.bias) and has_contiguous_rows(&self.addend),
            "an array's last axis is not contiguous",
        )
        for each in (bias, addend):
            require(each is None or each.shape[each.ndim - 1] == self.columns, "the arrays differ in columns")
        stored_bytes = packed_columns(self.columns) * self.column_bytes >> self.packing
        require(packed.shape[batch_axes] * 4 == stored_bytes, "wrongly packed")
        if integer:
            require(self.product.depth % 4 == 0 and bias is not None and addend is None, "not an integer product")
            self.requant = self.requant_of(requant, self.batch.size * self.columns, c.itemsize)
            self.product.requant, self.product.a_signed = &self.requant, a.dtype.kind == "i"
        self.activation, self.row_factor = self.activation_of(activation), row_factor
        self.product.activation = &self.activation
        self.cut(max(threads, 1))

    cdef int locate_taps(self, int first_axis) except -1:
        cdef Py_ssize_t count = 1, extent, i, j
        cdef int axis
        for axis in range(first_axis, self.a.ndim - 1):
            count *= self.a.shape[axis]
        cdef ptrdiff_t *offsets = <ptrdiff_t *>self.strided(np.zeros(count, np.intp), None).data
        self.product.taps, self.product.tap_offsets, count = count, offsets, min(count, 1)
        for axis in range(self.a.ndim - 2, first_axis - 1, -1):
            extent = self.a.shape[axis]
            for i in range(1, extent):
                for j in range(count):
                    offsets[i * count + j] = offsets[j] + i * self.a.strides[axis]
            count *= extent
        return 0

    cdef void cut(self, Py_ssize_t threads) noexcept:
        """An item is one panel against one block of rows."""
        cdef Py_ssize_t tile = self.micro.tile_rows, most = MAX_ROWS
        cdef Py_ssize_t row_bytes = max(self.product.depth * self.a.itemsize, 1)
        self.width = panel_width(self.columns, self.micro.lanes, self.micro.panel)
        self.panels = ceil_div(self.columns, self.width)
        if self.column_bytes * self.columns < ROW_BYTES:  # the weights stay cached, so keep the rows in L1
            most = min(max(16384 // row_bytes, 4 * tile), 16 * tile)
        most = min(most, max(ROW_BYTES // row_bytes, 9 * tile))
        self.blocks = max(ceil_div(self.rows.size, most), 1)
        # Threads that divide the rows keep the pixels they had in the step before, and so does each one's cache.
        # Otherwise they divide the panels, which is better only when the weights are much the larger.
        if self.batch.size == 1 and self.rows.size >= 2 * tile * threads:
            if self.column_bytes * self.columns < 8 * self.rows.size * (row_bytes + self.columns * self.c.itemsize):
                self.blocks = round_up(self.blocks, threads)
        self.block_rows = max(ceil_div(self.rows.size, self.blocks), 1)
        if self.blocks > 2 * threads:  # whole tiles matter more than equal shares
            self.block_rows = round_up(self.block_rows, tile)
        self.blocks = ceil_div(self.rows.size, self.block_rows)
        self.scratch_bytes = self.block_rows * (3 * sizeof(char *) + sizeof(int32_t))
        cycles = (min(self.block_rows, self.rows.size + 2) * (self.column_bytes / 4.0 + 8)
                  * self.width / self.micro.lanes)
        whole_blocks = self.blocks >= 16 and cycles * self.panels < 4e6
        self.divide(self.batch.size * self.blocks * self.panels, cycles, max(self.panels, 1) if whole_blocks else 1)

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, char *scratch) noexcept nogil:
        cdef simd.Product p = self.product
        cdef const char *weights = NULL
        cdef Py_ssize_t item, panel, panel_bytes = self.width * self.column_bytes >> self.packing
        cdef Py_ssize_t total = round_up(self.columns, self.micro.lanes) * self.column_bytes >> self.packing
        for item in range(start, stop):
            panel = item % self.panels
            if item == start or panel == 0:
                weights = self.begin_block(&p, item // self.panels, <char **>scratch)
            p.column = panel * self.width
            p.columns = min(self.width, self.columns - p.column)
            p.panel = weights + panel * panel_bytes
            p.next = weights + (panel + 1) % self.panels * panel_bytes
            p.next_bytes = min(panel_bytes, weights + total - p.next) if self.panels > 1 else 0
            self.multiply(&p, scratch)

    cdef void multiply(self, simd.Product *p, char *scratch) noexcept nogil:
        if p.requant:
            self.micro.product_q8(p)
        else:
            self.micro.product(p)

    cdef const char *begin_block(self, simd.Product *p, Py_ssize_t block, char **pointers) noexcept nogil:
        """Point `p` at the block's rows, and return its weights."""
        cdef Py_ssize_t base[MAX_OPERANDS]
        cdef Py_ssize_t offsets[MAX_OPERANDS]
        cdef Py_ssize_t item = block // self.blocks, first = block % self.blocks * self.block_rows, done = 0, run
        cdef const Py_ssize_t *steps = self.rows.strides[self.rows.ndim - 1]
        cdef int32_t *terms = <int32_t *>(pointers + 3 * self.block_rows)
        locate(&self.batch_bias, item, base)
        p.bias = self.bias.data + base[1] if self.bias.data else NULL
        p.first_channel = item * self.columns
        locate(&self.batch, item, base)
        p.rows = min(self.block_rows, self.rows.size - first)
        p.c, p.a = pointers, <const char **>(pointers + self.block_rows)
        p.addend = <const char **>(pointers + 2 * self.block_rows) if self.addend.data else NULL
        while done < p.rows:
            run = min(self.rows.shape[self.rows.ndim - 1] - locate(&self.rows, first + done, offsets), p.rows - done)
            spread(pointers + done, self.c.data + base[0] + offsets[0], steps[0], run)
            spread(<char **>p.a + done, self.a.data + base[1] + offsets[1], steps[1], run)
            if p.addend:
                spread(<char **>p.addend + done, self.addend.data + base[2] + offsets[2], steps[2], run)
            done += run
        if self.row_factor:
            self.micro.row_terms(p, self.row_factor, terms)
            p.row_terms = terms
        return self.packed.data + base[3]


cdef class PairedProduct(Product):
    """An 8-bit `Product` whose weights are those in `packed` plus their `excess`; see simd/micro.h."""

    cdef simd.Excess excess
    cdef Py_ssize_t vectors  # of each batch item

    def __init__(self, a, packed, excess, c, bias, requant, row_factor=0, threads=1):
        cdef Py_ssize_t i, entries = len(excess.places)
        require(self.micro.product_paired != NULL and requant is not None, "there is no such product")
        Product.__init__(self, a, packed, c, bias, None, IDENTITY, requant, row_factor, threads)
        self.vectors = ceil_div(self.columns, self.micro.lanes)
        starts = <int32_t *>self.dense(excess.starts, "i4", (self.batch.size * self.vectors + 1,)).data
        places = <int32_t *>self.dense(excess.places, "i4", (entries, 2)).data
        weights = <int32_t *>self.dense(excess.weights, "i4", (entries, self.micro.lanes)).data
        self.excess = simd.Excess(starts, places, weights)
        for i in range(self.batch.size * self.vectors + 1):
            require(0 <= starts[i] <= entries, "an entry is missing")
        for i in range(entries):
            fits = 0 <= places[2 * i] < self.product.taps and 0 <= places[2 * i + 1] <= self.product.depth - 4
            require(fits, "an entry lies outside its row")

    cdef void multiply(self, simd.Product *p, char *scratch) noexcept nogil:
        cdef simd.Excess excess = self.excess
        excess.starts += p.first_channel // self.columns * self.vectors + p.column // self.micro.lanes
        self.micro.product_paired(p, &excess)


cdef class NibbleProduct(Product):
    """A float32 `Product` by one matrix of unsigned 4-bit weights, which are widened a panel at a time.

    `packed`, `scales` and `zeros` are from `Pack`. The last two have a row for each `block` of the depth.
    """

    cdef const float *scales
    cdef const float *zeros
    cdef Py_ssize_t block, widened_at

    def __init__(self, a, packed, scales, zeros, block, c, bias=None, addend=None, activation=IDENTITY, threads=1):
        self.packing, self.block = 3, block
        Product.__init__(self, a, packed, c, bias, addend, activation, None, 0, threads)
        require(packed.ndim == 1 and self.product.taps == 1 and scales is not None and zeros is not None, "no matrix")
        require(self.block > 0 and self.block % 8 == self.product.depth % 8 == 0, "the blocks are not whole words")
        shape = (packed_columns(self.columns) * ceil_div(self.product.depth, self.block),)
        self.scales = <float *>self.dense(scales, "f4", shape).data
        self.zeros = <float *>self.dense(zeros, "f4", shape).data
        self.widened_at = round_up(self.scratch_bytes, 64)
        self.scratch_bytes = self.widened_at + self.width * self.column_bytes

    cdef void multiply(self, simd.Product *p, char *scratch) noexcept nogil:
        cdef Py_ssize_t first = p.column * ceil_div(p.depth, self.block)
        cdef simd.Nibbles nibbles = simd.Nibbles(
            p.depth, round_up(p.columns, self.micro.lanes), self.block, <const uint32_t *>p.panel,
            self.scales + first, self.zeros + first,
        )
        self.micro.widen_nibbles(&nibbles, <float *>(scratch + self.widened_at))
        p.panel = scratch + self.widened_at
        self.micro.product(p)


cdef inline void spread(char **pointers, char *first, Py_ssize_t step, Py_ssize_t count) noexcept nogil:
    for i in range(count):
        pointers[i] = first + i * step
