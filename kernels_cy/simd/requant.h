/* From int32 sums to stored integers, rounding exactly as the source runtimes do. */
#pragma once

#include "micro.h"
#include "vec.h"

/* What REQUANT_FIXED_POINT needs for one vector of channels; worked out once for many rows. */
typedef struct {
    vi multiplier, right, half, tie;
} FixedPoint;

INLINE FixedPoint fixed_point_of(vi multiplier, vi exponent) {
    vi right = imax(-exponent, isplat(0));
    return (FixedPoint){multiplier, right, (vi)((vu)isplat(1) << (vu)right >> 1), exponent >> 31};
}

INLINE FixedPoint fixed_point(const Requant *q, ptrdiff_t channel, ptrdiff_t n) {
    return fixed_point_of(iload(q->multiplier + channel, n), iload(q->exponent + channel, n));
}

/* Rounds twice: ties upward in the multiplication, then ties away from zero in the shift. */
INLINE vi scale_fixed_point(vi sum, FixedPoint f) {
    vi high = rounded_high(sum, f.multiplier);
    return iadd(iadd(high, f.half), high >> 31 & f.tie) >> f.right;
}

INLINE void store_clamped(char *y, vi steps, const Requant *q, ptrdiff_t n) {
    steps = imin(imax(steps, isplat(q->low - q->zero_point)), isplat(q->high - q->zero_point));
    store_bytes(y, steps + q->zero_point, n);
}

/* Rounds to even. Adding 1.5 * 2^23 does that, and leaves the result in the low bits. */
INLINE void store_rounded(char *y, vf steps, const Requant *q, ptrdiff_t n) {
    steps = clamp(steps, (float)(q->low - q->zero_point), (float)(q->high - q->zero_point));
    store_bytes(y, (vi)(steps + 0x1.8p23f) + q->zero_point, n);
}

/* Every kind but the common ones. `sums` has `rows` vectors, for columns `column` on of the rows `y`. */
static void requantize_rare(const Requant *q, const vi *sums, ptrdiff_t rows, char *const *y, ptrdiff_t column,
                            ptrdiff_t channel, ptrdiff_t n) {
    vd real = {0};
    if (n >= LANES) memcpy(&real, q->real + channel, sizeof real);
    else memcpy(&real, q->real + channel, (size_t)n * sizeof(double));
    const vf single = load(q->single + channel, n);
    for (ptrdiff_t row = 0; row < rows; row++) {
        vi sum = sums[row];
        if (q->kind == REQUANT_FLOAT64) {
            const vf estimate = to_float(sum) * single; /* tells which lanes saturate, and might not fit an int32 */
            const vi fits = vabs(estimate) < 512;
            const vd scaled = __builtin_convertvector(sum & fits, vd) * real;
            sum = __builtin_convertvector(scaled, vi);
            sum += __builtin_convertvector((scaled - __builtin_convertvector(sum, vd)) * 2, vi);
            sum |= to_int(clamp(estimate, -512, 512)) & ~fits;
        } else {
            sum = (vi)((vu)sum << (vu)imax(iload(q->exponent + channel, n), isplat(0)));
            FixedPoint f = fixed_point(q, channel, n);
            if (q->kind == REQUANT_FIXED_POINT_UP) f.tie = isplat(0);
            sum = scale_fixed_point(sum, f);
        }
        store_clamped(y[row] + column, sum, q, n);
    }
}

/* Stores the first `rows` of `most` vectors; `most` is a constant, so that they stay in registers. */
INLINE void requantize(const Requant *shared, const vi *sums, const int most, ptrdiff_t rows, char *const *y,
                       ptrdiff_t column, ptrdiff_t channel, ptrdiff_t n) {
    const Requant q = *shared; /* byte stores could alias the original */
    if (q.kind == REQUANT_FIXED_POINT && !q.enlarges) {
        FixedPoint f = fixed_point(&q, channel, n);
        UNROLL for (int row = 0; row < most; row++)
            if (row < rows) store_clamped(y[row] + column, scale_fixed_point(sums[row], f), &q, n);
    } else if (q.kind == REQUANT_FLOAT32) {
        const vf factor = load(q.single + channel, n);
        UNROLL for (int row = 0; row < most; row++)
            if (row < rows) store_rounded(y[row] + column, to_float(sums[row]) * factor, &q, n);
    } else if (q.kind == REQUANT_NONE) {
        UNROLL for (int row = 0; row < most; row++)
            if (row < rows) store((int32_t *)y[row] + column, (vf)sums[row], n);
    } else {
        vi spilled[8];
        char *targets[8];
        UNROLL for (int row = 0; row < most; row++) spilled[row] = sums[row], targets[row] = y[row];
        requantize_rare(shared, spilled, rows, targets, column, channel, n);
    }
}
