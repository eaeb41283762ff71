"""All the sums behind the error metrics, in one pass over two tensors."""

from cython cimport floating
from libc.math cimport fabs, isinf, isnan
from libc.string cimport memcpy

from kernels_cy.micro cimport ErrorSums, Micro, transpose
from kernels_cy.step cimport current_micro

from kernels_cy.step import isa


cdef extern from * nogil:
    void __builtin_prefetch(const void *)


cdef enum:
    BAND = 64  # rows at a time, so that both a plain and a transposed side are read several cache lines on end
    RUN = 4096  # elements that are summed in single precision at a time
    SHORTEST_RUN = 512  # fewer are summed in double


cdef struct Sums:
    double noise, energy, signal, product, total  # of (a - b)^2, a^2, b^2, a * b and |a - b|
    double largest, peak, reference_peak
    double bias
    Py_ssize_t biased, skipped, nan, inf, reference_nan, reference_inf, mismatches


cdef inline void _add(Sums *s, double a, double b) noexcept nogil:
    cdef double error = fabs(a - b), size = fabs(b)
    if not error <= 1e-8 + 1e-5 * size or isinf(size):
        if isnan(a) or isinf(a) or isnan(b) or isinf(b):
            s.skipped += 1
            s.nan += isnan(a) != 0
            s.inf += isinf(a) != 0
            s.reference_nan += isnan(b) != 0
            s.reference_inf += isinf(b) != 0
            s.mismatches += not (a == b or isnan(a) and isnan(b))
            return
        # MindSpore Lite's mean bias looks only at the elements that are noticeably off.
        if size >= 1.19e-7 or error > 1e-5:
            s.bias += error / size if size >= 1.19e-7 else error
            s.biased += 1
    s.noise += error * error
    s.energy += a * a
    s.signal += b * b
    s.product += a * b
    s.total += error
    s.largest = max(s.largest, error)
    s.peak = max(s.peak, fabs(a))
    s.reference_peak = max(s.reference_peak, size)


cdef void _add_run(
    const Micro *micro, Sums *s, const floating *ours, const floating *reference, Py_ssize_t count
) noexcept nogil:
    cdef ErrorSums run
    if floating is float:
        run = micro.error_sums(ours, reference, count)
        # Otherwise a square may have left float32's range, or a value is not finite.
        if count >= SHORTEST_RUN and run.energy + run.signal < 1e36 and 1e-8 < min(run.peak, run.reference_peak):
            s.noise += run.noise
            s.energy += run.energy
            s.signal += run.signal
            s.product += run.product
            s.total += run.total
            s.bias += run.bias
            s.biased += <Py_ssize_t>run.biased
            s.largest = max(s.largest, run.largest)
            s.peak = max(s.peak, run.peak)
            s.reference_peak = max(s.reference_peak, run.reference_peak)
            return
    cdef floating a, b
    for i in range(count):
        memcpy(&a, ours + i, sizeof(a))
        memcpy(&b, reference + i, sizeof(b))
        _add(s, a, b)


cdef const floating *_gathered(
    const floating *x, const Py_ssize_t *strides, floating *y, Py_ssize_t height, Py_ssize_t width
) noexcept nogil:
    """The tile at `x` as one run, in `y` unless it is one already. `x` may not be aligned."""
    cdef const char *first = <const char *>x
    cdef Py_ssize_t size = sizeof(floating), row, column
    if height == 1 and strides[1] == size:
        return x
    if size == strides[0] == 4 and height > 1:
        for column in range(width):  # the processor does not foresee these short strided runs
            for row in range(0, height, 16):
                __builtin_prefetch(first + column * strides[1] + row * 4)
        transpose(first, strides[1], <char *>y, width * size, width, height)
        return y
    for row in range(height):
        if strides[1] == size:
            memcpy(y + row * width, first + row * strides[0], width * size)
        else:
            for column in range(width):
                memcpy(y + row * width + column, first + row * strides[0] + column * strides[1], sizeof(floating))
    return y


def error_sums(const floating[:, :] ours, const floating[:, :] reference):
    """The fields of `Sums` by name. Elements that are not finite on both sides are only counted."""
    if ours.shape[0] != reference.shape[0] or ours.shape[1] != reference.shape[1]:
        raise ValueError("the shapes differ")
    isa()
    cdef const Micro *micro = current_micro()
    cdef Sums s = Sums(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0)
    cdef floating a[RUN]
    cdef floating b[RUN]
    cdef Py_ssize_t rows = ours.shape[0], columns = ours.shape[1], tile, band, height, width
    cdef Py_ssize_t widest = RUN // max(min(rows, BAND), 1)
    with nogil:
        for tile in range((columns + widest - 1) // widest):
            width = min(columns - tile * widest, widest)
            for band in range((rows + BAND - 1) // BAND):
                height = min(rows - band * BAND, BAND)
                _add_run(
                    micro,
                    &s,
                    _gathered(&ours[band * BAND, tile * widest], ours.strides, &a[0], height, width),
                    _gathered(&reference[band * BAND, tile * widest], reference.strides, &b[0], height, width),
                    height * width,
                )
    return s
