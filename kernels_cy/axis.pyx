"""float32 kernels that work along one axis of a contiguous array."""

from libc.math cimport powf, sqrtf
from libc.stdint cimport int64_t

from kernels_cy cimport micro as simd
from kernels_cy.step cimport Array, Step, ceil_div, require

from kernels_cy.parameters import FOLDS

cdef Py_ssize_t COLUMNS = simd.FOLD_COLUMNS  # of one item of a reduction


cdef class Reduce(Step):
    """y [outer, inner] = scale * the fold of x [outer, extent, inner]."""

    cdef Array x, y
    cdef simd.FoldKind kind
    cdef float scale

    def __init__(self, x, y, kind, scale=1.0):
        self.x = self.dense(x, "f4", (None,) * 3)
        self.y = self.dense(y, "f4", x.shape[::2])
        self.kind, self.scale = <simd.FoldKind><int>FOLDS.index(kind), scale
        self.divide(len(x) * ceil_div(x.shape[2], COLUMNS), 20 + x.shape[1] * min(x.shape[2], COLUMNS) / 4)

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, char *scratch) noexcept nogil:
        cdef Py_ssize_t extent = self.x.shape[1], inner = self.x.shape[2], parts = ceil_div(inner, COLUMNS)
        cdef Py_ssize_t item, column
        cdef float *x
        cdef float *y
        for item in range(start, stop):
            column = item % parts * COLUMNS
            x = <float *>self.x.data + item // parts * extent * inner + column
            y = <float *>self.y.data + item // parts * inner + column
            if inner == 1:
                y[0] = self.micro.fold(self.kind, x, extent) * self.scale
            else:
                self.micro.fold_columns(self.kind, x, inner, extent, self.scale, y, min(inner - column, COLUMNS))


cdef class Resample(Step):
    """y[o, i] = the sum over t of weights[i, t] * x[o, indices[i, t]], for x [outer, extent, inner]."""

    cdef Array x, y, indices, weights

    def __init__(self, x, indices, weights, y):
        self.x = self.dense(x, "f4", (None,) * 3)
        self.indices = self.dense(indices.copy(), "i8", (None, None))
        self.weights = self.dense(weights, "f4", indices.shape)
        self.y = self.dense(y, "f4", (len(x), len(indices), x.shape[2]))
        require(((indices >= 0) & (indices < x.shape[1])).all(), "an index is out of range")
        self.scratch_bytes = indices.shape[1] * sizeof(char *)
        self.divide(len(x) * len(indices), 20 + x.shape[2] * indices.shape[1] / 4)

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, char *scratch) noexcept nogil:
        cdef const float **pixels = <const float **>scratch
        cdef Py_ssize_t count = self.indices.shape[0], taps = self.indices.shape[1], inner = self.x.shape[2]
        cdef Py_ssize_t item, first, t
        for item in range(start, stop):
            first = item % count * taps
            for t in range(taps):
                index = item // count * self.x.shape[1] + (<int64_t *>self.indices.data)[first + t]
                pixels[t] = <float *>self.x.data + index * inner
            self.micro.fold_pixels(
                simd.FOLD_SUM, pixels, <float *>self.weights.data + first, taps, 1,
                <float *>self.y.data + item * inner, inner,
            )


cdef class EachRow(Step):
    """A function from each row of a matrix to a row of the same length."""

    cdef Array x, y

    cdef int between(self, x, y, double cycles_each) except -1:
        self.x = self.dense(x, "f4", (None, None))
        self.y = self.dense(y, "f4", x.shape)
        self.divide(len(x), 50 + cycles_each * x.shape[1])
        return 0

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, char *scratch) noexcept nogil:
        cdef Py_ssize_t n = self.x.shape[1], row
        for row in range(start, stop):
            self.row(<float *>self.x.data + row * n, <float *>self.y.data + row * n, n)

    cdef void row(self, const float *x, float *y, Py_ssize_t n) noexcept nogil:
        pass


cdef class Softmax(EachRow):
    cdef float beta
    cdef bint logarithm

    def __init__(self, x, y, beta=1.0, logarithm=False):
        self.beta, self.logarithm = beta, logarithm
        self.between(x, y, 2)

    cdef void row(self, const float *x, float *y, Py_ssize_t n) noexcept nogil:
        self.micro.softmax(x, y, n, self.beta, self.logarithm)


cdef class LayerNorm(EachRow):
    cdef const float *scale
    cdef const float *bias
    cdef float epsilon

    def __init__(self, x, y, scale, bias, epsilon):
        self.between(x, y, 1)
        self.scale = <float *>self.dense(scale, "f4", x.shape[1:]).data
        self.bias, self.epsilon = <float *>self.dense(bias, "f4", x.shape[1:]).data, epsilon

    cdef void row(self, const float *x, float *y, Py_ssize_t n) noexcept nogil:
        self.micro.layer_norm(x, self.scale, self.bias, y, n, self.epsilon)


cdef class RmsNorm(LayerNorm):
    """`LayerNorm` without the mean. The bias applies only with a scale."""

    cdef void row(self, const float *x, float *y, Py_ssize_t n) noexcept nogil:
        cdef float one = 1, factor = one / sqrtf(self.micro.fold(simd.FOLD_SUM_SQUARES, x, n) / n + self.epsilon)
        cdef simd.Rows nothing = simd.Rows(NULL, 0, 0)
        self.micro.binary(simd.BIN_MUL, simd.Rows(x, 0, 1), simd.Rows(&factor, 0, 0), nothing, y, 0, 1, n, NULL)
        if self.scale:
            self.micro.binary(
                simd.BIN_MUL, simd.Rows(y, 0, 1), simd.Rows(self.scale, 0, 1), simd.Rows(self.bias, 0, 1), y, 0, 1, n,
                NULL,
            )


cdef class L2Normalize(EachRow):
    cdef float epsilon

    def __init__(self, x, y, epsilon):
        self.epsilon = epsilon
        self.between(x, y, 1)

    cdef void row(self, const float *x, float *y, Py_ssize_t n) noexcept nogil:
        cdef float norm = sqrtf(self.micro.fold(simd.FOLD_SUM_SQUARES, x, n))
        if norm < self.epsilon:
            norm = self.epsilon
        for i in range(n):
            y[i] = x[i] / norm


cdef class LocalResponseNorm(EachRow):
    cdef Py_ssize_t before, after
    cdef float bias, alpha, beta

    def __init__(self, x, y, before, after, bias, alpha, beta):
        require(before >= 0 and after >= -1, "the window is empty")
        self.before, self.after = min(before, x.shape[1]), min(after, x.shape[1])
        self.bias, self.alpha, self.beta = bias, alpha, beta
        self.between(x, y, 30 + self.before + self.after)

    cdef void row(self, const float *x, float *y, Py_ssize_t n) noexcept nogil:
        cdef float squares
        for i in range(n):
            squares = 0
            for j in range(max(i - self.before, 0), min(i + self.after + 1, n)):
                squares += x[j] * x[j]
            y[i] = x[i] / powf(self.bias + self.alpha * squares, self.beta)
