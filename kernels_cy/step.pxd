from kernels_cy.micro cimport Activation, Micro, Requant


cdef enum:
    MAX_RANK = 16
    MAX_OPERANDS = 4


cdef struct Array:  # strides are in bytes; an omitted array has NULL data
    char *data
    int ndim
    Py_ssize_t itemsize, size
    Py_ssize_t shape[MAX_RANK]
    Py_ssize_t strides[MAX_RANK]


cdef struct Grid:  # axes that several arrays share, merged where all their strides allow
    int ndim
    Py_ssize_t size
    Py_ssize_t shape[MAX_RANK]
    Py_ssize_t strides[MAX_RANK][MAX_OPERANDS]


cdef struct Window:
    Py_ssize_t kernel[2]
    Py_ssize_t strides[2]
    Py_ssize_t dilations[2]
    Py_ssize_t pads[2]


cdef class Step:
    cdef list _held
    cdef const Micro *micro
    cdef Py_ssize_t tasks, items, grain, scratch_bytes
    cdef bint alone  # the tasks run in order on one thread
    cdef bint failed  # `error` is raised after the step

    cdef Array strided(self, object array, str dtypes, int ndim=*) except *
    cdef Array dense(self, object array, str dtypes, tuple shape) except *
    cdef Activation activation_of(self, object activation) except *
    cdef Requant requant_of(self, object requant, Py_ssize_t channels, Py_ssize_t itemsize) except *
    cdef Window window_of(self, object window) except *
    cdef void divide(self, Py_ssize_t items, double cycles_each, Py_ssize_t multiple=*) noexcept
    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, char *scratch) noexcept nogil


cdef class Map(Step):
    cdef Grid grid
    cdef char *data[MAX_OPERANDS]
    cdef Py_ssize_t stride[MAX_OPERANDS]  # between rows of a block
    cdef Py_ssize_t step[MAX_OPERANDS]  # between columns

    cdef int over(self, tuple arrays, double cycles_each) except -1
    cdef void block(self, char **p, Py_ssize_t rows, Py_ssize_t n) noexcept nogil


cdef const Micro *current_micro() noexcept
cdef int require(bint condition, str problem) except -1
cdef Grid grid_of(const Array *arrays, int count, int first_axis, int end_axis) except *


cdef inline Py_ssize_t ceil_div(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return (a + b - 1) // b


cdef inline Py_ssize_t round_up(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return ceil_div(a, b) * b


cdef inline bint has_contiguous_rows(const Array *x) noexcept:
    return x.size == 0 or x.shape[x.ndim - 1] == 1 or x.strides[x.ndim - 1] == x.itemsize


cdef inline Py_ssize_t locate(const Grid *grid, Py_ssize_t index, Py_ssize_t *offsets) noexcept nogil:
    """Set each array's byte offset for a flat index, and return the index along the last axis."""
    cdef Py_ssize_t position, last = index % grid.shape[grid.ndim - 1]
    cdef int axis, i
    for i in range(MAX_OPERANDS):
        offsets[i] = 0
    for axis in range(grid.ndim - 1, -1, -1):
        position = index % grid.shape[axis]
        index //= grid.shape[axis]
        for i in range(MAX_OPERANDS):
            offsets[i] += position * grid.strides[axis][i]
    return last


cdef inline Py_ssize_t clipped(
    const Window *window, int axis, Py_ssize_t index, Py_ssize_t extent, Py_ssize_t *end
) noexcept nogil:
    """The first position of window `index` that is inside the image; `end` gets the bound on the last."""
    cdef Py_ssize_t first = index * window.strides[axis] - window.pads[axis], dilation = window.dilations[axis]
    end[0] = min(first + window.kernel[axis] * dilation, extent)
    return first if first >= 0 else (first % dilation + dilation) % dilation


cdef inline Py_ssize_t window_pixels(
    const Window *window, const Array *x, const Array *y, Py_ssize_t pixel, Py_ssize_t channel, const char **found
) noexcept nogil:
    """Point `found` at `channel` of each pixel of contiguous NHWC `x` under pixel `pixel` of `y`, and count them."""
    cdef Py_ssize_t height = x.shape[1], width = x.shape[2], channels = x.shape[3]
    cdef Py_ssize_t per_image = y.shape[1] * y.shape[2], count = 0, column, row_end = 0, column_end = 0
    cdef Py_ssize_t row = clipped(window, 0, pixel % per_image // y.shape[2], height, &row_end)
    cdef Py_ssize_t first_column = clipped(window, 1, pixel % y.shape[2], width, &column_end)
    cdef const char *image = x.data + (pixel // per_image * height * width * channels + channel) * x.itemsize
    while row < row_end:
        column = first_column
        while column < column_end:
            found[count] = image + (row * width + column) * channels * x.itemsize
            count += 1
            column += window.dilations[1]
        row += window.dilations[0]
    return count
