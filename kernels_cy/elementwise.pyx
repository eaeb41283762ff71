"""Vectorised element-wise kernels. Operands are broadcast to the result's shape, and its last axis is contiguous."""

from libc.stdint cimport int32_t, uint8_t, uint16_t

from kernels_cy cimport micro as simd
from kernels_cy.step cimport Map, require

from kernels_cy.parameters import ARITHMETIC, IDENTITY, TIES


cdef class RowMap(Map):
    """A function of one array whose rows are contiguous, like the result's."""

    cdef int between(self, x, str x_dtypes, y, str y_dtypes, double cycles_each) except -1:
        self.over(((y, y_dtypes), (x, x_dtypes)), cycles_each)
        return require(y.size == 0 or (self.step[0], self.step[1]) == (y.itemsize, x.itemsize), "strided rows")

    cdef void block(self, char **p, Py_ssize_t rows, Py_ssize_t n) noexcept nogil:
        for row in range(rows):
            self.row(p[1] + row * self.stride[1], p[0] + row * self.stride[0], n)

    cdef void row(self, const char *x, char *y, Py_ssize_t n) noexcept nogil:
        pass


cdef class Activate(RowMap):
    cdef simd.Activation activation

    def __init__(self, x, y, activation):
        self.activation = self.activation_of(activation)
        self.between(x, "f4", y, "f4", 0.3 if activation.kind == "clip" else 1)

    cdef void row(self, const char *x, char *y, Py_ssize_t n) noexcept nogil:
        self.micro.activate(<float *>x, <float *>y, n, &self.activation)


cdef class ConvertHalf(RowMap):
    """float16 to float32, or back."""

    cdef bint widens

    def __init__(self, x, y):
        self.widens = x.itemsize == 2
        self.between(x, "f2" if self.widens else "f4", y, "f4" if self.widens else "f2", 0.3)

    cdef void row(self, const char *x, char *y, Py_ssize_t n) noexcept nogil:
        if self.widens:
            self.micro.from_half(<uint16_t *>x, <float *>y, n)
        else:
            self.micro.to_half(<float *>x, <uint16_t *>y, n)


cdef class ConvertSums(RowMap):
    """int32 to float32."""

    def __init__(self, x, y):
        self.between(x, "i4", y, "f4", 0.2)

    cdef void row(self, const char *x, char *y, Py_ssize_t n) noexcept nogil:
        self.micro.from_int32(<int32_t *>x, <float *>y, n)


cdef class ConvertQuantized(RowMap):
    """8-bit integers to float32, or back."""

    cdef bint widens, is_signed
    cdef float scale
    cdef int32_t zero_point
    cdef simd.Ties ties

    def __init__(self, x, y, scale, zero_point, ties):
        require(-256 < zero_point < 256, "the zero point is out of range")
        self.widens, self.is_signed = x.itemsize == 1, "i" in (x.dtype.kind, y.dtype.kind)
        self.scale, self.zero_point, self.ties = scale, zero_point, TIES.index(ties)
        self.between(x, "i1 u1" if self.widens else "f4", y, "f4" if self.widens else "i1 u1", 0.6)

    cdef void row(self, const char *x, char *y, Py_ssize_t n) noexcept nogil:
        if self.widens:
            self.micro.dequantize(<uint8_t *>x, <float *>y, n, self.scale, self.zero_point, self.is_signed)
        else:
            self.micro.quantize(<float *>x, <uint8_t *>y, n, self.scale, self.zero_point, self.is_signed, self.ties)


cdef class Arithmetic(Map):
    """y = activation(kind(a, b) + addend), in float32. Along the last axis an operand is contiguous or constant."""

    cdef simd.BinaryKind kind
    cdef simd.Activation activation

    def __init__(self, kind, a, b, y, addend=None, activation=IDENTITY):
        require(a is not None and b is not None, "two operands are needed")
        self.kind, self.activation = ARITHMETIC.index(kind), self.activation_of(activation)
        self.over(((y, "f4"), (a, "f4"), (b, "f4"), (addend, "f4")), 0.4)
        for i in range(4):
            require(y.size == 0 or self.step[i] == 4 or (i and self.step[i] == 0), "strided rows")

    cdef void block(self, char **p, Py_ssize_t rows, Py_ssize_t n) noexcept nogil:
        self.micro.binary(
            self.kind, self.operand(p, 1), self.operand(p, 2), self.operand(p, 3),
            <float *>p[0], self.stride[0] // 4, rows, n, &self.activation,
        )

    cdef simd.Rows operand(self, char **p, int i) noexcept nogil:
        return simd.Rows(<float *>p[i], self.stride[i] // 4, self.step[i] // 4)


cdef class QuantizedAdd(Map):
    """The 8-bit sum of TFLite or of ONNX Runtime. `requant` has three channels: see `Sum` in simd/micro.h."""

    cdef simd.Requant requant
    cdef simd.Sum sum

    def __init__(self, y, a, b, zero_points, requant):
        code = y.dtype.str[1:]
        self.over(((y, "i1 u1"), (a, code), (b, code)), 1.5)
        self.requant = self.requant_of(requant, 3, 1)
        require(self.step[0] == self.step[1] == self.step[2] == 1, "strided rows")
        require(not self.requant.enlarges and max(map(abs, zero_points)) < 256, "the scales are out of range")
        self.sum.requant, self.sum.zero_points, self.sum.is_signed = &self.requant, zero_points, code == "i1"

    cdef void block(self, char **p, Py_ssize_t rows, Py_ssize_t n) noexcept nogil:
        for row in range(rows):
            self.micro.add_q8(
                &self.sum, p[1] + row * self.stride[1], p[2] + row * self.stride[2], p[0] + row * self.stride[0], n
            )


cdef class Lookup(Map):
    """y = table[a] or table[a, b], indexed by bytes: any function of 8-bit values, with its exact rounding."""

    cdef const uint8_t *table

    def __init__(self, table, y, a, b=None):
        require(table is not None and a is not None, "a table and an operand are needed")
        self.table = <uint8_t *>self.dense(table, "i1 u1 b1", (256,) * (1 if b is None else 2)).data
        self.over(((y, "i1 u1 b1"), (a, "i1 u1"), (b, "i1 u1")), 2)

    cdef void block(self, char **p, Py_ssize_t rows, Py_ssize_t n) noexcept nogil:
        cdef const uint8_t *table = self.table
        cdef Py_ssize_t y_step = self.step[0], a_step = self.step[1], b_step = self.step[2], row, i
        cdef uint8_t *y
        cdef uint8_t *a
        cdef uint8_t *b
        for row in range(rows):
            y, a = <uint8_t *>p[0] + row * self.stride[0], <uint8_t *>p[1] + row * self.stride[1]
            if p[2]:
                b = <uint8_t *>p[2] + row * self.stride[2]
                for i in range(n):
                    y[i * y_step] = table[a[i * a_step] << 8 | b[i * b_step]]
            else:
                for i in range(n):
                    y[i * y_step] = table[a[i * a_step]]
