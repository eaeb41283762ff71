"""Bounds the arrays that other people's NumPy code may allocate."""

cimport numpy
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New

from contextlib import contextmanager

numpy.import_array()


cdef extern from *:
    """
    static _Thread_local size_t most_bytes, refused_bytes;
    """
    size_t most_bytes, refused_bytes

    ctypedef struct PyDataMemAllocator:
        void *ctx
        void *(*malloc)(void *, size_t) noexcept nogil
        void *(*calloc)(void *, size_t, size_t) noexcept nogil
        void *(*realloc)(void *, void *, size_t) noexcept nogil

    ctypedef struct PyDataMem_Handler:
        PyDataMemAllocator allocator

    object PyDataMem_GetHandler()
    object PyDataMem_SetHandler(object)


cdef const char *CAPSULE = "mem_handler"
_usual_capsule = PyDataMem_GetHandler()
cdef PyDataMem_Handler usual = (<PyDataMem_Handler *>PyCapsule_GetPointer(_usual_capsule, CAPSULE))[0]
cdef PyDataMem_Handler bounded = usual


cdef bint _fits(size_t size) noexcept nogil:
    global refused_bytes
    if most_bytes and size > most_bytes:  # an array may grow after the block has ended, or on another thread
        refused_bytes = size
        return False
    return True


cdef void *_malloc(void *context, size_t size) noexcept nogil:
    return usual.allocator.malloc(context, size) if _fits(size) else NULL


cdef void *_calloc(void *context, size_t count, size_t size) noexcept nogil:
    return usual.allocator.calloc(context, count, size) if _fits(count * size) else NULL


cdef void *_realloc(void *context, void *memory, size_t size) noexcept nogil:
    return usual.allocator.realloc(context, memory, size) if _fits(size) else NULL


bounded.allocator.malloc, bounded.allocator.calloc, bounded.allocator.realloc = _malloc, _calloc, _realloc
_bounded_capsule = PyCapsule_New(&bounded, CAPSULE, NULL)


class TooLarge(Exception):
    def __init__(self, size):
        super().__init__(size)
        self.size = size


@contextmanager
def arrays_of_at_most(size):
    """In this thread, an array of more bytes is not allocated, and the block raises `TooLarge`."""
    global most_bytes, refused_bytes
    outer_bytes, outer_capsule = most_bytes, PyDataMem_SetHandler(_bounded_capsule)
    most_bytes, refused_bytes = min(max(size, 1), 2**63), 0
    try:
        yield
    except Exception:
        if refused_bytes:  # the code may have turned the MemoryError into another
            raise TooLarge(refused_bytes) from None
        raise
    finally:
        most_bytes = outer_bytes
        PyDataMem_SetHandler(outer_capsule)
