"""Arrays that do not exist yet: a place in a buffer, with a shape and strides.

Compiled because each new input shape makes thousands of them.
"""

cimport cython
cimport numpy as cnp
from cpython.ref cimport Py_INCREF, PyTypeObject

import numpy as np

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    enum:
        MOST_AXES "NPY_MAXDIMS"
    PyTypeObject PyArray_Type
    cnp.ndarray PyArray_NewFromDescr(
        PyTypeObject *, cnp.dtype, int, cnp.npy_intp *, cnp.npy_intp *, void *, int, void *
    )


@cython.final
@cython.no_gc
cdef class Buffer:
    """Bytes that the arena will hold, or a constant's own."""

    cdef readonly object size
    cdef readonly object data
    cdef object realigned  # a copy of `data`, which a mapped file may hold at any address

    def __init__(self, size, data=None):
        self.size, self.data = size, data


cpdef tuple memory_order(strides):
    """The axes from the slowest in memory to the fastest."""
    cdef list order = []
    cdef Py_ssize_t axis, place
    for axis in range(len(strides)):
        place, stride = axis, abs(strides[axis])
        while place and abs(strides[order[place - 1]]) < stride:
            place -= 1
        order.insert(place, axis)
    return tuple(order)


def inverse(order):
    cdef list places = [0] * len(order)
    with cython.boundscheck(True), cython.wraparound(True):
        for place, axis in enumerate(order):
            places[axis] = place
    return tuple(places)


cdef object product(tuple extents):
    cdef object size = 1  # not a C integer: the limits on sizes are checked afterwards
    for extent in extents:
        size *= extent
    return size


@cython.boundscheck(True)
@cython.wraparound(True)
cdef tuple dense_strides(tuple shape, object stride, object order=None):
    cdef list strides = [0] * len(shape)
    cdef Py_ssize_t place
    for place in range(len(shape) - 1, -1, -1):
        axis = order[place] if order else place
        strides[axis] = stride
        stride *= shape[axis] or 1
    return tuple(strides)


cdef View new_view(Buffer buffer, cnp.dtype dtype, tuple shape, tuple strides, Py_ssize_t offset):
    cdef View view = View.__new__(View)
    if len(shape) != len(strides) or len(shape) > MOST_AXES:
        raise ValueError(f"there is no array of shape {shape} with strides {strides}")
    view.buffer, view.dtype, view.shape, view.strides, view.offset = buffer, dtype, shape, strides, offset
    return view


@cython.final
@cython.no_gc
@cython.boundscheck(True)
@cython.wraparound(True)
cdef class View:
    """Offset and strides are in bytes, as NumPy's are."""

    cdef readonly Buffer buffer
    cdef readonly cnp.dtype dtype
    cdef readonly tuple shape, strides
    cdef readonly Py_ssize_t offset

    def __init__(self):
        raise TypeError("a view is made by `empty` or `constant`")

    @staticmethod
    def empty(dtype, shape, order=None):
        cdef cnp.dtype kind = dtype if isinstance(dtype, cnp.dtype) else np.dtype(dtype)
        cdef tuple extents = tuple(shape)
        buffer = Buffer(product(extents) * kind.itemsize)
        return new_view(buffer, kind, extents, dense_strides(extents, kind.itemsize, order), 0)

    @staticmethod
    def constant(array):
        """Shares the array's memory if it has no gaps."""
        order = memory_order(array.strides)
        flat = np.ascontiguousarray(array.transpose(order)).reshape(-1).view(np.uint8)
        strides = dense_strides(array.shape, array.itemsize, order)
        return new_view(Buffer(flat.size, flat), array.dtype, array.shape, strides, 0)

    def __eq__(self, other):
        return isinstance(other, View) and self.fields() == (<View>other).fields()

    def __hash__(self):
        return hash((self.buffer, self.shape, self.strides, self.offset))

    def __repr__(self):
        return f"View({self.dtype}, shape={self.shape}, strides={self.strides}, offset={self.offset})"

    cdef tuple fields(self):
        return self.buffer, self.dtype, self.shape, self.strides, self.offset

    @property
    def geometry(self):
        return self.shape, self.strides, self.offset

    @property
    def ndim(self):
        return len(self.shape)

    @property
    def size(self):
        return product(self.shape)

    @property
    def order(self):
        return memory_order(self.strides)

    @property
    def is_constant(self):
        return self.buffer.data is not None

    @property
    def is_dense(self):
        """C-contiguous."""
        cdef object stride = self.dtype.itemsize
        cdef Py_ssize_t axis
        for axis in range(len(self.shape) - 1, -1, -1):
            if self.shape[axis] != 1 and self.strides[axis] != stride:
                return False
            stride *= self.shape[axis] or 1
        return True

    @property
    def data(self):
        """A constant's values, aligned as kernels need them."""
        array = self.over(self.buffer.data)
        if cnp.PyArray_ISALIGNED(array):
            return array
        if self.buffer.realigned is None:
            self.buffer.realigned = np.array(self.buffer.data)
        return self.over(self.buffer.realigned)

    @property
    def in_place(self):
        """A constant's values, aligned or not."""
        return self.over(self.buffer.data)

    cpdef cnp.ndarray over(self, cnp.ndarray memory, Py_ssize_t start=0):
        """The real array, for a buffer that begins at `start` in `memory`. Its bounds are checked."""
        if memory is None or not cnp.PyArray_IS_C_CONTIGUOUS(memory):
            raise ValueError("a view needs contiguous memory")
        cdef object first = start + self.offset if product(self.shape) else 0
        cdef object low = first, high = first + self.dtype.itemsize
        for extent, stride in zip(self.shape, self.strides):
            if stride < 0:
                low += (extent - 1) * stride
            else:
                high += (extent - 1) * stride
        if product(self.shape) and (low < 0 or high > cnp.PyArray_NBYTES(memory)):
            raise ValueError(f"{self} does not lie within its memory")
        return self.at(memory, first, self.dtype)

    cdef cnp.ndarray at(self, cnp.ndarray memory, Py_ssize_t first, cnp.dtype dtype):
        cdef cnp.npy_intp shape[MOST_AXES]
        cdef cnp.npy_intp strides[MOST_AXES]
        cdef int axis, flags = cnp.PyArray_FLAGS(memory) & cnp.NPY_ARRAY_WRITEABLE
        for axis in range(len(self.shape)):
            shape[axis], strides[axis] = self.shape[axis], self.strides[axis]
        Py_INCREF(dtype)  # NumPy steals it
        array = PyArray_NewFromDescr(
            &PyArray_Type, dtype, len(self.shape), shape, strides, cnp.PyArray_BYTES(memory) + first, flags, NULL
        )
        cnp.set_array_base(array, memory)
        return array

    cpdef View restrided(self, shape, strides):
        return new_view(self.buffer, self.dtype, tuple(shape), tuple(strides), self.offset)

    def on(self, Buffer buffer not None):
        """The same place in another buffer."""
        return new_view(buffer, self.dtype, self.shape, self.strides, self.offset)

    cpdef View transposed(self, order):
        return self.restrided([self.shape[axis] for axis in order], [self.strides[axis] for axis in order])

    def moved(self, source, target):
        cdef list order = [axis for axis in range(len(self.shape))]
        order.insert(target + len(order) if target < 0 else target, order.pop(source))
        return self.transposed(order)

    def broadcast(self, shape):
        cdef list strides = [0] * (len(shape) - len(self.shape))
        for extent, stride in zip(self.shape, self.strides):
            strides.append(0 if extent == 1 else stride)
        return self.restrided(shape, strides)

    def reshaped(self, *shape):
        """Raises ValueError if that needs a copy."""
        if self.is_dense and -1 not in shape and product(shape) == product(self.shape):
            return self.restrided(shape, dense_strides(shape, self.dtype.itemsize))
        return self.through(lambda x: x.reshape(shape, copy=False))[0]

    def part(self, axis, start, stop, step=1):
        """The indices `range(start, stop, step)` of one axis."""
        cdef list shape = list(self.shape), strides = list(self.strides)
        shape[axis], strides[axis] = len(range(start, stop, step)), strides[axis] * step
        offset = self.offset + start * self.strides[axis]
        return new_view(self.buffer, self.dtype, tuple(shape), tuple(strides), offset)

    def through(self, function):
        """What a function that only takes NumPy views makes of this one. It must not touch an element."""
        cdef cnp.ndarray x
        cdef list views = []
        results = function(self.at(_NOWHERE, 0, self.dtype))
        for x in results if isinstance(results, tuple) else (results,):
            offset = self.offset + (cnp.PyArray_BYTES(x) - cnp.PyArray_BYTES(_NOWHERE))
            views.append(new_view(self.buffer, self.dtype, (<object>x).shape, (<object>x).strides, offset))
        return views


cdef cnp.ndarray _NOWHERE = np.empty(1, np.uint64)


def placed(arguments, memory, dict offsets):
    """The arguments with each view as an array. `offsets` says where in `memory` the buffers begin."""
    cdef list arrays = []
    cdef View view
    for argument in arguments:
        if isinstance(argument, View):
            view = <View>argument
            argument = view.over(memory, offsets[view.buffer]) if view.buffer.data is None else view.data
        arrays.append(argument)
    return arrays


def lifetimes(moments):
    """The first and the last of the moments, which are lists of arguments, in which each variable buffer appears."""
    cdef dict first = {}, last = {}
    for moment, arguments in enumerate(moments):
        for argument in arguments:
            if isinstance(argument, View) and (<View>argument).buffer.data is None:
                first.setdefault((<View>argument).buffer, moment)
                last[(<View>argument).buffer] = moment
    return first, last
