"""3x3 convolution with fewer multiplications. In float32 it rounds differently; in 8 bits it is exact."""

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t
from libc.string cimport memset

from kernels_cy cimport micro as simd
from kernels_cy.product cimport panel_width
from kernels_cy.step cimport Array, Step, ceil_div, require, round_up

from kernels_cy.parameters import IDENTITY
from kernels_cy.product import packed_columns

cdef enum:
    MAX_TILES = 54


class NotFinite(Exception):
    """A transform smears NaN and Inf over its tile, so such a result must be computed directly."""


cdef class WinogradWeights(Step):
    """From `Pack`'s layout for 9 taps to the same layout for size * size points."""

    cdef Array packed, points
    cdef Py_ssize_t size, channels, columns, width

    def __init__(self, packed, points, Py_ssize_t size, Py_ssize_t channels, Py_ssize_t columns):
        require(size in (4, 6), "tiles have 4 or 6 points a side")
        self.size, self.channels, self.columns = size, channels, packed_columns(columns)
        self.packed = self.dense(packed, "f4", (9 * channels * self.columns,))
        self.points = self.dense(points, "f4", (size * size * channels * self.columns,))
        self.width = panel_width(columns, self.micro.lanes, self.micro.panel)
        self.divide(ceil_div(columns, self.width), 9 * channels * self.width)

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, char *scratch) noexcept nogil:
        cdef Py_ssize_t panel, before
        for panel in range(start, stop):
            before = panel * self.width * self.channels
            self.micro.winograd_weights(
                self.size, <float *>self.packed.data + 9 * before,
                self.channels * min(self.width, self.columns - panel * self.width),
                <float *>self.points.data + self.size * self.size * before,
            )


cdef class Tiled(Step):
    """A convolution of contiguous NHWC images, with stride 1. Its transformed points have elements of 4 bytes.

    An item transforms a block of tiles, multiplies and transforms back, all within the cache.
    """

    cdef Array x, weights, y, bias
    cdef Py_ssize_t size, top, left, across, per_image, tiles, block, depth, width, panels, parts
    cdef Py_ssize_t input_stride, output_stride
    cdef void (*product)(const simd.Product *) noexcept nogil

    cdef int cut(self, weights, str dtype, y, Py_ssize_t size, pads, Py_ssize_t threads) except -1:
        """Once `x`, `y` and the `depth` of a point are set."""
        require(size in (4, 6) and 0 <= min(pads) <= max(pads) < 2**31, "not a Winograd convolution")
        columns = y.shape[3]
        self.weights = self.dense(weights, dtype, (size * size * self.depth * packed_columns(columns),))
        self.size, (self.top, self.left) = size, pads
        self.across = ceil_div(y.shape[2], size - 2)
        self.per_image = self.across * ceil_div(y.shape[1], size - 2)
        self.tiles = self.per_image * len(y)
        self.width = panel_width(columns, self.micro.lanes, self.micro.panel)
        self.panels = ceil_div(columns, self.width)

        # Weights that fit the L2 cache leave room for few tiles. Larger ones stream, so many should share them.
        most = 12 if weights.nbytes < 640 * 1024 else MAX_TILES
        blocks = max(ceil_div(self.tiles, most), 1)
        self.block = min(max(round_up(ceil_div(self.tiles, blocks), 6), 1), max(self.tiles, 1))
        blocks = ceil_div(self.tiles, self.block)
        # With too few blocks to go round, threads share the panels and each transforms the input itself.
        self.parts = min(self.panels, threads) if blocks < 2 * threads and blocks % threads else 1
        # An odd number of cache lines between points keeps them out of each other's cache sets.
        self.input_stride = (ceil_div(self.block * self.depth, 16) | 1) * 16
        self.output_stride = (ceil_div(self.block * self.width, 16) | 1) * 16
        self.scratch_bytes = size * size * (self.input_stride + self.output_stride) * sizeof(float)
        self.divide(blocks * self.parts, self.block * weights.size / self.micro.lanes)
        return 0

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, char *scratch) noexcept nogil:
        cdef float *inputs = <float *>scratch
        cdef float *outputs = inputs + self.size * self.size * self.input_stride
        cdef Py_ssize_t item, first, count, part, panel, column, i
        cdef simd.Tile tile
        for item in range(start, stop):
            first, part = item // self.parts * self.block, item % self.parts
            count = min(self.block, self.tiles - first)
            for i in range(count):
                tile = self.tile_of(&self.x, first + i, self.top, self.left, self.input_stride)
                self.begin(&tile, inputs + i * self.depth)
            for panel in range(part * self.panels // self.parts, (part + 1) * self.panels // self.parts):
                column = panel * self.width
                self.multiply(inputs, outputs, count, column)
                for i in range(count):
                    tile = self.tile_of(&self.y, first + i, 0, 0, self.output_stride)
                    tile.origin += column
                    tile.channels = min(self.width, tile.channels - column)
                    bias = self.bias.data + 4 * column if self.bias.data else NULL
                    self.finish(&tile, outputs + i * self.width, bias, column)

    cdef simd.Tile tile_of(
        self, const Array *image, Py_ssize_t index, Py_ssize_t top, Py_ssize_t left, Py_ssize_t point_stride
    ) noexcept nogil:
        cdef Py_ssize_t height = image.shape[1], width = image.shape[2], channels = image.shape[3]
        cdef Py_ssize_t row = index % self.per_image // self.across * (self.size - 2) - top
        cdef Py_ssize_t column = index % self.across * (self.size - 2) - left
        cdef Py_ssize_t origin = ((index // self.per_image * height + row) * width + column) * channels
        return simd.Tile(
            self.size, channels, point_stride, width * channels, channels, origin,
            -row, height - row, -column, width - column,
        )

    cdef void multiply(self, float *inputs, float *outputs, Py_ssize_t count, Py_ssize_t column) noexcept nogil:
        cdef const char *a[MAX_TILES]
        cdef char *c[MAX_TILES]
        cdef ptrdiff_t offset = 0
        cdef Py_ssize_t points = self.size * self.size, point, i
        cdef simd.Product p
        memset(&p, 0, sizeof(p))
        p.rows, p.taps, p.depth, p.a, p.c, p.tap_offsets = count, 1, self.depth, a, c, &offset
        p.columns = min(self.width, self.y.shape[3] - column)
        p.next = self.weights.data + points * column * p.depth * sizeof(float)
        p.next_bytes = round_up(p.columns, self.micro.lanes) * p.depth * sizeof(float)
        for i in range(count):
            a[i], c[i] = <char *>(inputs + i * p.depth), <char *>(outputs + i * self.width)
        for point in range(points):
            p.panel, p.next = p.next, p.next + p.next_bytes
            offset, p.column = point * self.input_stride * sizeof(float), point * self.output_stride
            self.product(&p)

    cdef void begin(self, const simd.Tile *tile, void *points) noexcept nogil:
        pass

    cdef void finish(self, const simd.Tile *tile, void *points, void *bias, Py_ssize_t column) noexcept nogil:
        pass


cdef class Winograd(Tiled):
    """y = activation(conv(x) + bias + addend)."""

    cdef Array addend
    cdef simd.Activation activation

    def __init__(self, x, weights, y, size, pads, bias=None, addend=None, activation=IDENTITY, threads=1):
        self.x = self.dense(x, "f4", (None,) * 4)
        self.y = self.dense(y, "f4", (len(x), None, None, None))
        self.bias, self.addend = self.dense(bias, "f4", y.shape[3:]), self.dense(addend, "f4", y.shape)
        self.activation, self.depth, self.product = self.activation_of(activation), x.shape[3], self.micro.product
        self.cut(weights, "f4", y, size, pads, threads)

    def error(self):
        return NotFinite()

    cdef void begin(self, const simd.Tile *tile, void *points) noexcept nogil:
        self.micro.winograd_input(tile, <float *>self.x.data, <float *>points)

    cdef void finish(self, const simd.Tile *tile, void *points, void *bias, Py_ssize_t column) noexcept nogil:
        if not self.micro.winograd_output(
            tile, <float *>points, <float *>bias, <float *>self.addend.data, <float *>self.y.data, &self.activation
        ):
            self.failed = True


cdef class IntegerWinograd(Tiled):
    """y = requant(conv(x - zero_point) + bias). simd/winograd_q8.h has the form of the weights, and the limits."""

    cdef simd.Requant requant
    cdef int32_t zero_point
    cdef bint is_signed

    def __init__(self, x, weights, y, pads, zero_point, bias, requant, threads=1):
        self.x = self.dense(x, "i1 u1", (None,) * 4)
        self.y = self.dense(y, "i1 u1 i4", (len(x), None, None, None))
        require(self.micro.product_q16 != NULL and x.shape[3] % (2 * self.micro.lanes) == 0, "there is no such kernel")
        self.bias, self.requant = self.dense(bias, "i4", y.shape[3:]), self.requant_of(requant, y.shape[3], y.itemsize)
        self.zero_point, self.is_signed = zero_point, x.dtype.kind == "i"
        self.depth, self.product = x.shape[3] // 2, self.micro.product_q16
        self.cut(weights, "i4", y, 6, pads, threads)

    cdef void begin(self, const simd.Tile *tile, void *points) noexcept nogil:
        self.micro.winograd_input_q8(tile, self.x.data, self.is_signed, self.zero_point, <int32_t *>points)

    cdef void finish(self, const simd.Tile *tile, void *points, void *bias, Py_ssize_t column) noexcept nogil:
        self.micro.winograd_output_q8(tile, <int32_t *>points, <int32_t *>bias, self.y.data, &self.requant, column)
