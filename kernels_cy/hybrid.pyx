"""The steps before and after the product of a layer with float activations and int8 weights."""

from libc.float cimport FLT_MIN
from libc.math cimport isfinite, round
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from kernels_cy cimport micro
from kernels_cy.step cimport Array, Step, require


cdef inline int32_t nearest_away(float x) noexcept nogil:
    """C's `roundf` for a small x, in a form that compilers vectorise."""
    cdef int32_t whole = <int32_t>x
    cdef float rest = x - whole
    return whole + <int32_t>(rest + rest)


cdef class QuantizeRows(Step):
    """Fits an 8-bit grid to each row of `x`. `steps` gets whole numbers, counted from the grid's zero."""

    cdef Array x, steps, scales
    cdef bint symmetric

    def __init__(self, x, steps, scales, symmetric):
        self.x = self.dense(x, "f4", (None, None))
        self.steps, self.scales = self.dense(steps, "f4", x.shape), self.dense(scales, "f4", x.shape[:1])
        self.symmetric = symmetric
        self.divide(len(x), 60 + 1.5 * x.shape[1])

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, char *scratch) noexcept nogil:
        cdef Py_ssize_t n = self.x.shape[1], row
        cdef float low, high, scale, gain, zero, one = 1, most = 127
        cdef int32_t least = -127 if self.symmetric else -128
        cdef double fine_scale
        for row in range(start, stop):
            x, steps = <float *>self.x.data + row * n, <float *>self.steps.data + row * n
            low, high = self.micro.fold(micro.FOLD_MIN, x, n), self.micro.fold(micro.FOLD_MAX, x, n)
            low, high = 0 if low > 0 else low, 0 if high < 0 else high  # in this order, a NaN stays
            if self.symmetric:
                high = -low if -low > high else high
                scale, gain, zero = high / most, most / high, 0
            else:
                fine_scale = <double>(high - low) / 255
                scale, zero = <float>fine_scale, <float>round(-128 - low / fine_scale)
                gain = one / scale
            (<float *>self.scales.data)[row] = scale
            if scale >= FLT_MIN and isfinite(scale):
                for i in range(n):
                    steps[i] = min(max(nearest_away(zero + x[i] * gain), least), 127) - zero
            else:
                memset(steps, 0, n * sizeof(float))


cdef class Extremes(Step):
    """Cuts the vector `x` into pieces, and puts the least and greatest value of piece i in y[i]."""

    cdef Array x, y

    def __init__(self, x, y):
        self.x, self.y = self.dense(x, "f4", (None,)), self.dense(y, "f4", (None, 2))
        self.divide(len(y), 40 + 0.3 * x.size / max(len(y), 1))

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, char *scratch) noexcept nogil:
        cdef Py_ssize_t piece, first, count
        for piece in range(start, stop):
            first = self.x.size * piece // self.items
            count = self.x.size * (piece + 1) // self.items - first
            x, y = <float *>self.x.data + first, <float *>self.y.data + 2 * piece
            y[0], y[1] = self.micro.fold(micro.FOLD_MIN, x, count), self.micro.fold(micro.FOLD_MAX, x, count)


cdef class QuantizeToFit(Step):
    """ONNX's dynamic quantisation of the vector `x` to uint8, given its `Extremes`."""

    cdef Array x, extremes, y, scale, zero

    def __init__(self, x, extremes, y, scale, zero):
        require(extremes is not None and scale is not None and zero is not None, "an array is missing")
        self.x, self.extremes = self.dense(x, "f4", (None,)), self.dense(extremes, "f4", (None, 2))
        self.y = self.dense(y, "u1", x.shape)
        self.scale, self.zero = self.dense(scale, "f4", ()), self.dense(zero, "u1", ())
        self.divide(len(x), 0.6, 64)

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, char *scratch) noexcept nogil:
        cdef float low = self.micro.fold(micro.FOLD_MIN, <float *>self.extremes.data, self.extremes.size)
        cdef float high = self.micro.fold(micro.FOLD_MAX, <float *>self.extremes.data, self.extremes.size)
        cdef float below = 0 if low > 0 else -low, above = 0 if high < 0 else high  # in this order, a NaN stays
        cdef float steps = 255, scale = 1 if below == above == 0 else (above + below) / steps
        cdef uint8_t zero = 0
        self.micro.quantize(&below, &zero, 1, scale, 0, False, micro.TIES_EVEN)
        x, y = <float *>self.x.data + start, <uint8_t *>self.y.data + start
        self.micro.quantize(x, y, stop - start, scale, zero, False, micro.TIES_EVEN)
        if start == 0:
            (<float *>self.scale.data)[0], (<uint8_t *>self.zero.data)[0] = scale, zero


cdef class ScaleSums(Step):
    """y = sums [blocks, rows, channels] * w_scales [channels] * x_scales [blocks] + bias [channels].

    The sums meet the two scales `in_turn`, or else their product.
    """

    cdef Array sums, y
    cdef const float *x_scales
    cdef const float *w_scales
    cdef const float *bias
    cdef bint in_turn

    def __init__(self, sums, x_scales, w_scales, bias, y, in_turn):
        self.sums = self.dense(sums, "f4", (None,) * 3)
        self.y, self.in_turn = self.dense(y, "f4", sums.shape), in_turn
        self.x_scales = <float *>self.dense(x_scales, "f4", sums.shape[:1]).data
        self.w_scales = <float *>self.dense(w_scales, "f4", sums.shape[2:]).data
        self.bias = <float *>self.dense(bias, "f4", sums.shape[2:]).data
        self.divide(len(sums) * sums.shape[1], 10 + sums.shape[2] / 2)

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, char *scratch) noexcept nogil:
        cdef Py_ssize_t n = self.sums.shape[2], row
        cdef float x_scale, inner, outer, one = 1
        w_scales, bias = self.w_scales, self.bias
        for row in range(start, stop):
            sums, y = <float *>self.sums.data + row * n, <float *>self.y.data + row * n
            x_scale = self.x_scales[row // self.sums.shape[1]]
            inner, outer = one if self.in_turn else x_scale, x_scale if self.in_turn else one
            for i in range(n):
                y[i] = sums[i] * (w_scales[i] * inner) * outer
            if bias:
                for i in range(n):
                    y[i] += bias[i]
