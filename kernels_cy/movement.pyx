"""Kernels that copy elements of any type."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from kernels_cy.micro cimport transpose
from kernels_cy.step cimport Array, Map, Step, ceil_div, require

ctypedef fused Word:
    uint8_t
    uint16_t
    uint32_t
    uint64_t


cdef class Copy(Map):
    """y = x, with any strides. It is fastest when the axes are in `y`'s memory order."""

    cdef Py_ssize_t itemsize

    def __init__(self, x, y):
        self.itemsize = y.itemsize
        require(x.itemsize == y.itemsize and y.itemsize in (1, 2, 4, 8), "elements must have 1, 2, 4 or 8 bytes")
        self.over(((y, None), (x, None)), y.itemsize / 12)
        if self.step[1] not in (0, y.itemsize):  # a transposition: rows that share cache lines go together
            self.divide(y.size, 1.5, 16 * self.grid.shape[self.grid.ndim - 1])

    cdef void block(self, char **p, Py_ssize_t rows, Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t size = self.itemsize, row, start, height
        if n * size >= 16 and self.step[0] == size and self.step[1] == size:
            for row in range(rows):
                memcpy(p[0] + row * self.stride[0], p[1] + row * self.stride[1], n * size)
        elif n * size >= 16 and self.step[0] == size and self.step[1] == self.stride[1] == 0 and is_run(p[1], size):
            for row in range(rows):
                memset(p[0] + row * self.stride[0], p[1][0], n * size)
        elif size == 4 and self.step[0] == self.stride[1] == 4 and n >= 4:
            for start in range(0, rows, 32):
                height = min(rows - start, 32)
                transpose(p[1] + 4 * start, self.step[1], p[0] + start * self.stride[0], self.stride[0], n, height)
        elif size == 1:
            copy_words(<uint8_t *>p[0], <uint8_t *>p[1], self.stride, self.step, rows, n)
        elif size == 2:
            copy_words(<uint16_t *>p[0], <uint16_t *>p[1], self.stride, self.step, rows, n)
        elif size == 4:
            copy_words(<uint32_t *>p[0], <uint32_t *>p[1], self.stride, self.step, rows, n)
        else:
            copy_words(<uint64_t *>p[0], <uint64_t *>p[1], self.stride, self.step, rows, n)


cdef inline bint is_run(const char *bytes, Py_ssize_t count) noexcept nogil:
    for i in range(1, count):
        if bytes[i] != bytes[0]:
            return False
    return True


cdef void copy_words(
    Word *y, const Word *x, const Py_ssize_t *strides, const Py_ssize_t *steps, Py_ssize_t rows, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t size = sizeof(Word), start, row, i
    cdef Py_ssize_t y_row = strides[0] // size, x_row = strides[1] // size
    cdef Py_ssize_t y_step = steps[0] // size, x_step = steps[1] // size
    if n < 8 < rows:  # the inner loop should be the long one
        rows, n, y_row, y_step, x_row, x_step = n, rows, y_step, y_row, x_step, x_row
    for start in range(0, n, 128):
        for row in range(rows):
            for i in range(start, min(start + 128, n)):
                y[row * y_row + i * y_step] = x[row * x_row + i * x_step]


cdef class Gather(Step):
    """y[b, o, i] = x[b, o, indices[b, i]], for contiguous x [batch, outer, extent, inner].

    Indices are checked as they are read, and negative ones count from the end.
    """

    cdef Array x, indices, y
    cdef int64_t bad_index

    def __init__(self, x, indices, y):
        self.x = self.strided(x, None, 4)
        require(x.flags.c_contiguous, "an array is not contiguous")  # it need not be aligned
        self.indices = self.dense(indices, "i4 i8", (len(x), None))
        self.y = self.dense(y, None, (*x.shape[:2], indices.shape[1], x.shape[3]))
        require(x.itemsize == y.itemsize, "the arrays differ in type")
        self.divide(x.shape[1] * indices.size, 8 + ceil_div(x.shape[3] * x.itemsize, 12))

    def error(self):
        return IndexError(f"index {self.bad_index} is out of range for an axis of {self.x.shape[2]}")

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, char *scratch) noexcept nogil:
        cdef Py_ssize_t count = self.indices.shape[1], extent = self.x.shape[2]
        cdef Py_ssize_t size = self.x.shape[3] * self.x.itemsize, slab, first, at
        cdef int64_t index
        cdef const char *source
        while start < stop:
            slab = start // count
            first = slab // self.x.shape[1] * count
            for at in range(first + start % count, first + min(count, stop - slab * count)):
                if self.indices.itemsize == 4:
                    index = (<int32_t *>self.indices.data)[at]
                else:
                    index = (<int64_t *>self.indices.data)[at]
                if not -extent <= index < extent:
                    self.bad_index, self.failed = index, True
                    return
                source = self.x.data + (slab * extent + (index + extent if index < 0 else index)) * size
                if size == 4:  # a constant size needs no call
                    memcpy(self.y.data + start * 4, source, 4)
                else:
                    memcpy(self.y.data + start * size, source, size)
                start += 1
