"""What every kernel is built on: checked access to arrays, and work that is cut into tasks."""

import os

cimport numpy as cnp
from libc.float cimport FLT_MAX
from libc.stdint cimport int32_t
from libc.string cimport memset

from kernels_cy.micro cimport REQUANT_NONE, RequantKind, micro_available

from kernels_cy.parameters import ACTIVATIONS, REQUANTS

cnp.import_array()

# A task is long enough to hide the cost of handing it out, and short enough to share work evenly.
cdef double TASK_CYCLES = 16000
cdef const Micro *_micro = NULL


def available_isas():
    """The instruction sets that this machine can run, best first."""
    names = []
    while micro_available(len(names)):
        names.append(micro_available(len(names)).name.decode())
    return names


def use_isa(name):
    """Choose the instruction set for steps that are made from now on."""
    global _micro
    names = available_isas()
    if name not in names:
        raise ValueError(f"MSLITE_ISA is {name!r}, but this machine has {', '.join(names)}")
    _micro = micro_available(names.index(name))


def isa():
    """The instruction set in use: the best, unless MSLITE_ISA names another."""
    if _micro == NULL:
        use_isa(os.environ.get("MSLITE_ISA") or available_isas()[0])
    return _micro.name.decode()


cdef const Micro *current_micro() noexcept:
    return _micro


cdef int require(bint condition, str problem) except -1:
    if not condition:
        raise ValueError(problem)
    return 0


cdef bint is_among(cnp.dtype dtype, str codes) except -1:
    cdef Py_ssize_t i
    if codes is None:
        return not dtype.hasobject
    for i in range(0, len(codes), 3):
        if codes[i] == <Py_UCS4>dtype.kind and ord(codes[i + 1]) - ord("0") == dtype.itemsize:
            return cnp.PyArray_ISNBO(dtype.byteorder)
    return False


cdef Grid grid_of(const Array *arrays, int count, int first_axis, int end_axis) except *:
    """The axes of the first array. The grid always has at least two."""
    cdef Grid grid
    cdef int axis, i
    cdef bint merges
    memset(&grid, 0, sizeof(grid))
    grid.size = 1
    for axis in range(first_axis, end_axis):
        extent = arrays[0].shape[axis]
        merges = grid.ndim > 0
        for i in range(count):
            if arrays[i].data:
                require(axis < arrays[i].ndim and arrays[i].shape[axis] == extent, "the arrays differ in shape")
            merges = merges and grid.strides[grid.ndim - 1][i] == arrays[i].strides[axis] * extent
        grid.size *= extent
        if extent > 1:
            grid.ndim += not merges
            grid.shape[grid.ndim - 1] = extent * (grid.shape[grid.ndim - 1] if merges else 1)
            for i in range(count):
                grid.strides[grid.ndim - 1][i] = arrays[i].strides[axis]
    while grid.ndim < 2:
        grid.shape[1], grid.shape[0] = grid.shape[0] if grid.ndim else 1, 1
        for i in range(count):
            grid.strides[1][i], grid.strides[0][i] = grid.strides[0][i], 0
        grid.ndim += 1
    return grid


cdef class Step:
    """One prepared kernel call. A subclass checks its arrays, calls `divide`, and implements `work`."""

    def __cinit__(self, *_args, **_kwargs):
        if _micro == NULL:
            isa()
        self._held = []
        self.micro = _micro

    def error(self):
        """What to raise once `failed` is set."""
        return ValueError("a kernel failed")

    cdef Array strided(self, object array, str dtypes, int ndim=-1) except *:
        """Keep `array` alive and describe it. `dtypes` lists codes such as "f4"; None allows any."""
        cdef Array result
        cdef int axis
        memset(&result, 0, sizeof(result))
        if array is None:
            return result
        cdef cnp.ndarray x = array
        if not is_among(x.descr, dtypes):
            raise TypeError(f"{type(self).__name__} takes {dtypes}, not {x.dtype}")
        require(x.ndim <= MAX_RANK and ndim in (-1, x.ndim), "an array has the wrong rank")
        result.data, result.ndim, result.size = cnp.PyArray_BYTES(x), x.ndim, cnp.PyArray_SIZE(x)
        result.itemsize = cnp.PyArray_ITEMSIZE(x)
        for axis in range(x.ndim):
            result.shape[axis], result.strides[axis] = x.shape[axis], x.strides[axis]
        self._held.append(array)
        return result

    cdef Array dense(self, object array, str dtypes, tuple shape) except *:
        """Like `strided`, for a C-contiguous array of `shape`, in which None matches any extent."""
        cdef Array result = self.strided(array, dtypes, len(shape))
        if array is not None:
            require(cnp.PyArray_ISCARRAY_RO(array), "an array is not contiguous")
            for axis, extent in enumerate(shape):
                if extent is not None and extent != result.shape[axis]:
                    raise ValueError(f"{type(self).__name__} needs shape {shape}, not {array.shape}")
        return result

    cdef Activation activation_of(self, object activation) except *:
        kind, a, b, scale, shift = activation
        return Activation(ACTIVATIONS.index(kind), a, b, scale, shift)

    cdef Requant requant_of(self, object requant, Py_ssize_t channels, Py_ssize_t itemsize) except *:
        cdef Requant result
        result.kind = <RequantKind><int>REQUANTS.index(requant.kind)
        require(itemsize == (4 if result.kind == REQUANT_NONE else 1), "the result has the wrong type")
        result.real = <double *>self.dense(requant.real, "f8", (channels,)).data
        single = requant.real.clip(-FLT_MAX, FLT_MAX).astype("f4")
        result.single = <float *>self.dense(single, "f4", (channels,)).data
        result.multiplier = <int32_t *>self.dense(requant.multiplier, "i4", (channels,)).data
        result.exponent = <int32_t *>self.dense(requant.exponent, "i4", (channels,)).data
        result.zero_point, result.low, result.high = requant.zero_point, requant.low, requant.high
        result.enlarges = False
        for i in range(channels):
            require(-32 < result.exponent[i] < 32, "a scale is out of range")
            result.enlarges |= result.exponent[i] > 0
        return result

    cdef Window window_of(self, object window) except *:
        require(min(window.kernel + window.strides + window.dilations) > 0, "the window is empty")
        require(all([abs(n) < 2**31 for field in window for n in field]), "the window is too large")
        return Window(window.kernel, window.strides, window.dilations, window.pads)

    cdef void divide(self, Py_ssize_t items, double cycles_each, Py_ssize_t multiple=1) noexcept:
        """Cut `items` of roughly this cost into tasks, each with a multiple of `multiple` of them."""
        self.items = items
        self.grain = round_up(<Py_ssize_t>(TASK_CYCLES / max(cycles_each, 0.01)) + 1, multiple)
        self.tasks = ceil_div(items, self.grain)
        if self.tasks:
            self.grain = round_up(ceil_div(items, self.tasks), multiple)
            self.tasks = ceil_div(items, self.grain)

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, char *scratch) noexcept nogil:
        """Do items [start, stop). `scratch` is this thread's own `scratch_bytes`, aligned to 64."""


cdef class Map(Step):
    """A step that visits arrays of one shape together, in blocks of rows and columns."""

    cdef int over(self, tuple arrays, double cycles_each) except -1:
        """`arrays` are pairs of an array and its dtypes, with the result first."""
        cdef Array held[MAX_OPERANDS]
        for i, (array, dtypes) in enumerate(arrays):
            held[i] = self.strided(array, dtypes, arrays[0][0].ndim)
            self.data[i] = held[i].data
        self.grid = grid_of(held, len(arrays), 0, held[0].ndim)
        for i in range(len(arrays)):
            self.stride[i] = self.grid.strides[self.grid.ndim - 2][i]
            self.step[i] = self.grid.strides[self.grid.ndim - 1][i] if self.grid.size > 1 else held[i].itemsize
        columns = self.grid.shape[self.grid.ndim - 1]
        self.divide(self.grid.size, cycles_each + 8.0 / columns, columns if columns < 4096 else 64)
        return 0

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, char *scratch) noexcept nogil:
        cdef Py_ssize_t offsets[MAX_OPERANDS]
        cdef char *p[MAX_OPERANDS]
        cdef Py_ssize_t height = self.grid.shape[self.grid.ndim - 2], width = self.grid.shape[self.grid.ndim - 1]
        cdef Py_ssize_t rows, n
        cdef int i
        while start < stop:
            n = min(width - locate(&self.grid, start, offsets), stop - start)
            rows = min((stop - start) // width, height - start // width % height) if n == width else 1
            for i in range(MAX_OPERANDS):
                p[i] = self.data[i] + offsets[i] if self.data[i] else NULL
            self.block(p, rows, n)
            start += rows * n

    cdef void block(self, char **p, Py_ssize_t rows, Py_ssize_t n) noexcept nogil:
        """Element (row, i) of array k is at p[k] + row * stride[k] + i * step[k]."""
