"""8-bit kernels that combine the pixels of a contiguous NHWC image, as the source runtimes round them."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

from kernels_cy.fixed_point cimport flip_of, multiply, nearest_even, stored
from kernels_cy.step cimport Array, Step, Window, ceil_div, require, window_pixels

cdef enum:
    CHANNELS = 256  # of one item, whose sums are kept on the stack
    MOST_TERMS = 1 << 21  # in one sum, so that twice it fits an int32
    FRACTION_BITS = 10


cdef inline void add_bytes(int32_t *sums, const uint8_t *x, uint8_t flip, Py_ssize_t n) noexcept nogil:
    for i in range(n):
        sums[i] += x[i] ^ flip


cdef class Pooling(Step):
    """Visits each window in row-major order, a slice of the channels at a time."""

    cdef Array x, y
    cdef Window window
    cdef uint8_t flip

    cdef int between(self, x, y, window) except -1:
        self.x = self.dense(x, "i1 u1", (None,) * 4)
        self.y = self.dense(y, x.dtype.str[1:], (len(x), None, None, x.shape[3]))
        self.window, self.flip = self.window_of(window), flip_of(x)
        taps = min(window.kernel[0], x.shape[1]) * min(window.kernel[1], x.shape[2])
        require(taps <= MOST_TERMS, "the window is too large")
        self.scratch_bytes = taps * sizeof(char *)
        pixels, channels = len(y) * y.shape[1] * y.shape[2], x.shape[3]
        self.divide(pixels * ceil_div(channels, CHANNELS), 60 + taps * (4 + min(channels, CHANNELS) / 4))
        return 0

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, char *scratch) noexcept nogil:
        cdef const uint8_t **taps = <const uint8_t **>scratch
        cdef Py_ssize_t channels = self.x.shape[3], slices = ceil_div(channels, CHANNELS)
        cdef Py_ssize_t per_image = self.y.shape[1] * self.y.shape[2], item, pixel, channel, count
        for item in range(start, stop):
            pixel, channel = item // slices, item % slices * CHANNELS
            count = window_pixels(&self.window, &self.x, &self.y, pixel, channel, <const char **>scratch)
            self.combine(
                taps, count, pixel % per_image, <uint8_t *>self.y.data + pixel * channels + channel,
                min(channels - channel, CHANNELS),
            )

    cdef void combine(
        self, const uint8_t **taps, Py_ssize_t count, Py_ssize_t place, uint8_t *y, Py_ssize_t n
    ) noexcept nogil:
        """`n` channels of `count` pixels make those of the result's pixel number `place`."""


cdef class IntegerMaxPool(Pooling):
    def __init__(self, x, y, window):
        self.between(x, y, window)

    cdef void combine(
        self, const uint8_t **taps, Py_ssize_t count, Py_ssize_t place, uint8_t *y, Py_ssize_t n
    ) noexcept nogil:
        cdef uint8_t largest[CHANNELS]
        cdef uint8_t flip = self.flip, value
        memset(largest, 0, n)
        for t in range(count):
            tap = taps[t]
            for i in range(n):
                value = tap[i] ^ flip
                largest[i] = max(largest[i], value)
        for i in range(n):
            y[i] = largest[i] ^ flip


cdef class IntegerAveragePool(Pooling):
    """Raw sums, divided by `divisors` [result height, result width]. Ties go upward or away from zero."""

    cdef const int32_t *divisors
    cdef bint ties_upward

    def __init__(self, x, y, window, divisors, ties_upward):
        self.between(x, y, window)
        self.divisors, self.ties_upward = <int32_t *>self.dense(divisors, "i4", y.shape[1:3]).data, ties_upward
        require(((divisors > 0) & (divisors <= MOST_TERMS)).all(), "a divisor is out of range")

    cdef void combine(
        self, const uint8_t **taps, Py_ssize_t count, Py_ssize_t place, uint8_t *y, Py_ssize_t n
    ) noexcept nogil:
        cdef int32_t sums[CHANNELS]
        cdef uint8_t flip = self.flip
        cdef int32_t divisor = self.divisors[place], negative_below = 0 if self.ties_upward else flip * divisor
        cdef double inverse = 0.5 / divisor
        for i in range(n):
            sums[i] = flip * (divisor - count)  # padding that counts is a raw 0
        for t in range(count):
            add_bytes(sums, taps[t], flip, n)
        for i in range(n):  # the extra half keeps the error of `inverse` from crossing a whole number
            y[i] = <int32_t>((2 * sums[i] + divisor - (sums[i] < negative_below) + 0.5) * inverse) ^ flip


cdef class RealAveragePool(Pooling):
    """Sums the float32 `values` that the 256 bytes stand for, divides, and quantises with ties to even."""

    cdef const float *values
    cdef const float *divisors
    cdef float scale, zero_point

    def __init__(self, x, y, window, divisors, values, scale, zero_point):
        self.between(x, y, window)
        self.divisors = <float *>self.dense(divisors, "f4", y.shape[1:3]).data
        self.values, self.scale, self.zero_point = <float *>self.dense(values, "f4", (256,)).data, scale, zero_point

    cdef void combine(
        self, const uint8_t **taps, Py_ssize_t count, Py_ssize_t place, uint8_t *y, Py_ssize_t n
    ) noexcept nogil:
        cdef float sums[CHANNELS]
        memset(sums, 0, n * sizeof(float))
        for t in range(count):
            for i in range(n):
                sums[i] += self.values[taps[t][i]]
        for i in range(n):
            y[i] = stored(nearest_even(sums[i] / self.divisors[place] / self.scale + self.zero_point), self.flip)


cdef class IntegerMean(Step):
    """y [outer, inner] from x [outer, extent, inner]: the raw sum plus `before`, scaled, plus `after`.

    `factors` is one float32 (ties go to even), or one or two pairs of a multiplier and an exponent.
    """

    cdef Array x, y
    cdef uint8_t x_flip, y_flip
    cdef int64_t before, after
    cdef float real
    cdef int stages
    cdef int32_t multipliers[2]
    cdef int32_t exponents[2]

    def __init__(self, x, y, before, factors, after):
        self.x = self.dense(x, "i1 u1", (None,) * 3)
        self.y = self.dense(y, "i1 u1", x.shape[::2])
        require(x.shape[1] <= MOST_TERMS and max(abs(before), abs(after)) < 2**31, "the sum is too large")
        self.x_flip, self.y_flip = flip_of(x), flip_of(y)
        self.before, self.after = before - self.x_flip * x.shape[1], after
        if isinstance(factors, float):
            self.real = factors
        else:
            require(len(factors) in (1, 2) and all([-63 < e < 32 for _, e in factors]), "a scale is out of range")
            self.stages = len(factors)
            for i in range(self.stages):
                self.multipliers[i], self.exponents[i] = factors[i]
        self.divide(len(x) * ceil_div(x.shape[2], CHANNELS), 30 + (x.shape[1] / 4 + 8) * min(x.shape[2], CHANNELS))

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, char *scratch) noexcept nogil:
        cdef int32_t sums[CHANNELS]
        cdef Py_ssize_t extent = self.x.shape[1], inner = self.x.shape[2], slices = ceil_div(inner, CHANNELS)
        cdef Py_ssize_t item, column, n
        cdef uint8_t flip = self.x_flip
        cdef const uint8_t *x
        cdef uint8_t *y
        for item in range(start, stop):
            column = item % slices * CHANNELS
            n = min(inner - column, CHANNELS)
            x = <uint8_t *>self.x.data + item // slices * extent * inner + column
            y = <uint8_t *>self.y.data + item // slices * inner + column
            memset(sums, 0, n * sizeof(int32_t))
            if inner == 1:
                for t in range(extent):
                    sums[0] += x[t] ^ flip
            else:
                for t in range(extent):
                    add_bytes(sums, x + t * inner, flip, n)
            for i in range(n):
                y[i] = stored(self.scaled(sums[i] + self.before) + self.after, self.y_flip)

    cdef inline int64_t scaled(self, int64_t total) noexcept nogil:
        if self.stages == 0:
            return nearest_even(<float>total * self.real)
        for i in range(self.stages):
            total = multiply(total, self.multipliers[i], self.exponents[i])
        return total


cdef struct Neighbours:
    const int64_t *lower
    const int64_t *upper
    const float *weight


cdef enum:
    FIXED, IN_TURN, PAIRED, FUSED


cdef struct Mixing:
    int32_t flip, weighing
    bint adds_half, goes_away


cdef class IntegerBilinear(Step):
    """`rule` has the tables of `rows` and `columns`, and says how the source runtime weighs and rounds."""

    cdef Array x, y
    cdef Neighbours rows, columns
    cdef Mixing rule

    def __init__(self, x, y, rule):
        self.x = self.dense(x, "i1 u1", (None,) * 4)
        self.y = self.dense(y, x.dtype.str[1:], (len(x), None, None, x.shape[3]))
        weighing = ("fixed", "in_turn", "paired", "fused").index(rule.weighing)
        self.rule = Mixing(flip_of(x), weighing, rule.half != "none", rule.half == "away")
        self.rows, self.columns = self.neighbours(rule.rows, 1), self.neighbours(rule.columns, 2)
        self.divide(len(y) * y.shape[1], y.shape[2] * (10 + 2.0 * x.shape[3]))

    cdef Neighbours neighbours(self, table, int axis) except *:
        cdef Neighbours result
        lower, upper, weight = table.lower.astype("i8"), table.upper.astype("i8"), table.weight.astype("f4")
        if self.rule.weighing == FIXED:
            weight[lower == upper] = 0  # it has no effect there, and past the edge it could overflow
        inside = (lower >= 0) & (lower <= upper) & (upper < self.x.shape[axis])
        require((inside & (abs(weight) <= (1 << FRACTION_BITS))).all(), "a neighbour is out of range")
        result.lower = <int64_t *>self.dense(lower, "i8", (self.y.shape[axis],)).data
        result.upper = <int64_t *>self.dense(upper, "i8", lower.shape).data
        result.weight = <float *>self.dense(weight, "f4", lower.shape).data
        return result

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, char *scratch) noexcept nogil:
        cdef Py_ssize_t channels = self.x.shape[3], line = self.x.shape[2] * channels, item, row, left, right
        cdef const uint8_t *image
        cdef const uint8_t *corners[4]
        cdef uint8_t *y
        for item in range(start, stop):
            row = item % self.y.shape[1]
            image = <uint8_t *>self.x.data + item // self.y.shape[1] * self.x.shape[1] * line
            top, bottom = image + self.rows.lower[row] * line, image + self.rows.upper[row] * line
            for column in range(self.y.shape[2]):
                left, right = self.columns.lower[column] * channels, self.columns.upper[column] * channels
                corners[0], corners[1], corners[2], corners[3] = bottom + left, top + left, top + right, bottom + right
                y = <uint8_t *>self.y.data + (item * self.y.shape[2] + column) * channels
                down, across = self.rows.weight[row], self.columns.weight[column]
                if self.rule.weighing == FIXED:
                    mix_fixed(corners, <int32_t>down, <int32_t>across, self.rule, y, channels)
                else:
                    mix_real(corners, down, across, self.rule, y, channels)


cdef inline void mix_fixed(
    const uint8_t **corners, int32_t down, int32_t across, Mixing rule, uint8_t *y, Py_ssize_t n
) noexcept nogil:
    cdef int32_t up = (1 << FRACTION_BITS) - down, back = (1 << FRACTION_BITS) - across, total
    cdef int32_t whole = 1 << 2 * FRACTION_BITS, half = whole // 2 * rule.adds_half, flip = rule.flip
    cdef int32_t negative_half = -half if rule.goes_away else half
    a, b, c, d = corners[0], corners[1], corners[2], corners[3]
    for i in range(n):
        total = ((a[i] ^ flip) * down + (b[i] ^ flip) * up) * back - flip * whole
        total += ((c[i] ^ flip) * up + (d[i] ^ flip) * down) * across
        y[i] = (total + (negative_half if total < 0 else half)) // whole


cdef inline void mix_real(
    const uint8_t **corners, float down, float across, Mixing rule, uint8_t *y, Py_ssize_t n
) noexcept nogil:
    cdef float one = 1, half = 0.5 * rule.adds_half, up = one - down, back = one - across, total
    cdef float first[4]
    cdef float second[4]
    cdef int32_t flip = rule.flip, value, k
    first[:], second[:] = [down, up, up, down], [back, back, across, across]
    for k in range(0 if rule.weighing == IN_TURN else 4):
        first[k], second[k] = first[k] * second[k], 1
    for i in range(n):
        total = 0
        for k in range(4):
            value = (corners[k][i] ^ flip) - flip
            if rule.weighing == FUSED:
                total = <float>(total + <double>value * first[k])
            else:
                total += value * first[k] * second[k]
        y[i] = <int32_t>(total + half)
