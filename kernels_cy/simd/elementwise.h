/* Broadcasting float arithmetic, and the 8-bit sum of residual networks. */
#pragma once

#include "activation.h"
#include "requant.h"

INLINE vf combine(const BinaryKind kind, vf a, vf b) {
    switch (kind) {
    case BIN_ADD: return a + b;
    case BIN_SUB: return a - b;
    case BIN_MUL: return a * b;
    case BIN_DIV: return a / b;
    case BIN_MIN: return vmin(a, b);
    case BIN_MAX: return vmax(a, b);
    case BIN_SQUARED_DIFFERENCE: return (a - b) * (a - b);
    default: return below(a, splat(0), a * b, a);
    }
}

INLINE vf column_of(Rows x, ptrdiff_t row, ptrdiff_t i, ptrdiff_t n) {
    return x.step ? load(x.data + row * x.stride + i, n) : splat(x.data[row * x.stride]);
}

INLINE void binary_of(const BinaryKind kind, Rows a, Rows b, Rows addend, float *y, ptrdiff_t y_stride, ptrdiff_t rows,
                      ptrdiff_t count, const Activation *activation) {
    const Bounds bounds = inline_bounds(activation);
    for (ptrdiff_t row = 0; row < rows; row++, y += y_stride) {
        EACH_VECTOR(count, {
            vf value = combine(kind, column_of(a, row, i, n), column_of(b, row, i, n));
            if (addend.data) value += column_of(addend, row, i, n);
            store(y + i, clamp(value, bounds.low, bounds.high), n);
        });
        if (!bounds.complete) activate(y, y, count, activation);
    }
}

static void binary(BinaryKind kind, Rows a, Rows b, Rows addend, float *y, ptrdiff_t y_stride, ptrdiff_t rows,
                   ptrdiff_t count, const Activation *activation) {
#define CASE(each) case each: binary_of(each, a, b, addend, y, y_stride, rows, count, activation); break;
    switch (kind) {
        CASE(BIN_ADD) CASE(BIN_SUB) CASE(BIN_MUL) CASE(BIN_DIV) CASE(BIN_MIN) CASE(BIN_MAX)
        CASE(BIN_SQUARED_DIFFERENCE) CASE(BIN_PRELU)
    }
#undef CASE
}

INLINE vf fmadd_rounded_once(vf a, vf b, vf c) {
#ifdef ISA_portable
    const vd product = __builtin_convertvector(a, vd) * __builtin_convertvector(b, vd);
    return __builtin_convertvector(product + __builtin_convertvector(c, vd), vf);
#else
    return fmadd(a, b, c);
#endif
}

INLINE void add_in_float32(const Requant q, const char *a, const char *b, char *y, ptrdiff_t count, const int is_signed) {
    const vf a_ratio = splat(q.single[0]), b_ratio = splat(q.single[1]), offset = splat(q.single[2]);
    EACH_VECTOR(count, {
        const vf second = fmadd_rounded_once(to_float(load_bytes(b + i, n, is_signed)), b_ratio, offset);
        store_rounded(y + i, fmadd_rounded_once(to_float(load_bytes(a + i, n, is_signed)), a_ratio, second), &q, n);
    });
}

static void add_q8(const Sum *sum, const char *a, const char *b, char *y, ptrdiff_t count) {
    const Sum s = *sum;
    const Requant q = *s.requant;
    if (q.kind == REQUANT_FLOAT32) {
        if (s.is_signed) add_in_float32(q, a, b, y, count, 1);
        else add_in_float32(q, a, b, y, count, 0);
        return;
    }
    FixedPoint f[3];
    UNROLL for (int k = 0; k < 3; k++) f[k] = fixed_point_of(isplat(q.multiplier[k]), isplat(q.exponent[k]));
    EACH_VECTOR(count, {
        vi first = scale_fixed_point((load_bytes(a + i, n, s.is_signed) - s.zero_points[0]) * (1 << 20), f[0]);
        vi second = scale_fixed_point((load_bytes(b + i, n, s.is_signed) - s.zero_points[1]) * (1 << 20), f[1]);
        store_clamped(y + i, scale_fixed_point(first + second, f[2]), &q, n);
    });
}
