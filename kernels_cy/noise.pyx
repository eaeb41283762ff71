"""Rounding on purpose. A simulation does it to every tensor of a model, which NumPy takes ten runs' time for."""

from cython cimport floating
from libc.math cimport INFINITY, fabs
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

cdef double WHOLE = 2.0 ** 52 + 2.0 ** 51  # a sum with it has no fraction, and unlike rint that vectorises on any CPU
cdef uint64_t EXPONENT = 0x7ff0000000000000


def coarsen(const floating[::1] x, floating[::1] y, int bits, double stretch, double step):
    """To `bits` significant bits of x * stretch, or to `step`. Small whole numbers, NaN and infinity stay."""
    if x.shape[0] != y.shape[0]:
        raise ValueError("the sizes differ")
    cdef double unit = 2.0 ** (1 - bits), limit = 2.0 ** bits, shrink = 1 / stretch, value, wide, spacing
    cdef floating given, rounded
    cdef uint64_t pattern
    cdef int is_whole, is_lost
    with nogil:
        for i in range(x.shape[0]):
            memcpy(&given, &x[i], sizeof(given))  # a mapped file may hold it at any address
            value = given
            wide = value * stretch
            memcpy(&pattern, &wide, sizeof(pattern))
            pattern &= EXPONENT
            memcpy(&spacing, &pattern, sizeof(spacing))
            spacing = max(spacing * unit, step)
            rounded = <floating>((wide / spacing + WHOLE - WHOLE) * spacing * shrink)
            is_whole = (value + WHOLE - WHOLE == value) & (fabs(value) < limit)
            is_lost = not fabs(rounded) < INFINITY
            y[i] = given if is_whole | is_lost else rounded


def to_levels(const float[:, ::1] x, float[:, ::1] y, int bits, bint is_symmetric):
    """Each row to evenly spaced levels from its least value to its greatest, or else around zero."""
    if x.shape[0] != y.shape[0] or x.shape[1] != y.shape[1]:
        raise ValueError("the shapes differ")
    cdef float low, high, step, divisor, whole = 2.0 ** 23 + 2.0 ** 22
    cdef float steps = (1 << bits - is_symmetric) - 1
    with nogil:
        for row in range(x.shape[0]):
            low, high = INFINITY, -INFINITY
            for i in range(x.shape[1]):
                low, high = min(x[row, i], low), max(x[row, i], high)
            if is_symmetric:
                low, high = 0, max(-low, high)
            step = (high - low) / steps
            divisor = step if step else 1
            for i in range(x.shape[1]):
                y[row, i] = ((x[row, i] - low) / divisor + whole - whole) * step + low
