/* Reductions, and the normalisations that are built on them. */
#pragma once

#include "maths.h"
#include "micro.h"

/* Long sums are taken in blocks, so that their rounding error grows with the block and not the whole. */
#define FOLD_BLOCK 256

INLINE float neutral(const FoldKind kind) {
    return kind == FOLD_MAX ? -INFINITY : kind == FOLD_MIN ? INFINITY : kind == FOLD_PROD ? 1 : 0;
}

INLINE vf merge(const FoldKind kind, vf a, vf b) {
    return kind == FOLD_MAX ? vmax(a, b) : kind == FOLD_MIN ? vmin(a, b) : kind == FOLD_PROD ? a * b : a + b;
}

INLINE vf take(const FoldKind kind, vf so_far, vf x) {
    return kind == FOLD_SUM_SQUARES ? fmadd(x, x, so_far) : merge(kind, so_far, x);
}

INLINE float across(const FoldKind kind, vf v) {
#if LANES == 16
    v = merge(kind, v, SHUFFLE(v, 8, 9, 10, 11, 12, 13, 14, 15, 0, 1, 2, 3, 4, 5, 6, 7));
    v = merge(kind, v, SHUFFLE(v, 4, 5, 6, 7, 0, 1, 2, 3, 12, 13, 14, 15, 8, 9, 10, 11));
#elif LANES == 8
    v = merge(kind, v, SHUFFLE(v, 4, 5, 6, 7, 0, 1, 2, 3));
#endif
    return merge(kind, merge(kind, splat(v[0]), splat(v[1])), merge(kind, splat(v[2]), splat(v[3])))[0];
}

/* Folds x - centre. Four vectors are taken in turn, since each step waits for the one before it. */
INLINE float fold_of(const FoldKind kind, const float *x, ptrdiff_t count, float centre) {
    const vf nothing = splat(neutral(kind));
    vf total = nothing;
    for (ptrdiff_t start = 0; start < count;) {
        const ptrdiff_t end = count - start < FOLD_BLOCK * LANES ? count : start + FOLD_BLOCK * LANES;
        vf parts[4] = {nothing, nothing, nothing, nothing};
        for (; start + 4 * LANES <= end; start += 4 * LANES)
            UNROLL for (int k = 0; k < 4; k++) parts[k] = take(kind, parts[k], load(x + start + k * LANES, LANES) - centre);
        vf block = merge(kind, merge(kind, parts[0], parts[1]), merge(kind, parts[2], parts[3]));
        EACH_VECTOR(end - start, block = take(kind, block, only_first(load(x + start + i, n) - centre, n, neutral(kind))));
        total = merge(kind, total, block);
        start = end;
    }
    return across(kind, total);
}

INLINE void columns_of(const FoldKind kind, const float *x, ptrdiff_t stride, ptrdiff_t rows, float scale, float *y,
                       ptrdiff_t count) {
    EACH_VECTOR(count, store(y + i, splat(neutral(kind)), n));
    for (ptrdiff_t start = 0; start < rows; start += FOLD_BLOCK / 4) {
        const ptrdiff_t end = rows - start < FOLD_BLOCK / 4 ? rows : start + FOLD_BLOCK / 4;
        EACH_VECTOR(count, {
            vf block = splat(neutral(kind));
            for (ptrdiff_t row = start; row < end; row++) block = take(kind, block, load(x + row * stride + i, n));
            store(y + i, merge(kind, load(y + i, n), block), n);
        });
    }
    EACH_VECTOR(count, store(y + i, load(y + i, n) * scale, n));
}

/* FOLD_SUM_SQUARES ends with a square root here: it serves L2 pooling. */
INLINE void pixels_of(const FoldKind kind, const float *const *pixels, const float *weights, ptrdiff_t taps,
                      float scale, float *y, ptrdiff_t count) {
    EACH_VECTOR(count, {
        vf total = splat(neutral(kind));
        for (ptrdiff_t t = 0; t < taps; t++) {
            vf x = load(pixels[t] + i, n);
            total = kind == FOLD_SUM && weights ? fmadd(x, splat(weights[t]), total) : take(kind, total, x);
        }
        store(y + i, kind == FOLD_SUM_SQUARES ? vsqrt(total * scale) : total * scale, n);
    });
}

#define EACH_FOLD(call)                                      \
    switch (kind) {                                          \
    case FOLD_SUM: call(FOLD_SUM); break;                    \
    case FOLD_SUM_SQUARES: call(FOLD_SUM_SQUARES); break;    \
    case FOLD_MAX: call(FOLD_MAX); break;                    \
    case FOLD_MIN: call(FOLD_MIN); break;                    \
    case FOLD_PROD: call(FOLD_PROD); break;                  \
    }

static float fold(FoldKind kind, const float *x, ptrdiff_t count) {
    float result = 0;
#define CALL(each) result = fold_of(each, x, count, 0)
    EACH_FOLD(CALL)
#undef CALL
    return result;
}

static void fold_columns(FoldKind kind, const float *x, ptrdiff_t stride, ptrdiff_t rows, float scale, float *y,
                         ptrdiff_t count) {
    if (rows > 8 * FOLD_BLOCK) {
        float rest[FOLD_COLUMNS];
        fold_columns(kind, x, stride, rows / 2, 1, y, count);
        fold_columns(kind, x + rows / 2 * stride, stride, rows - rows / 2, 1, rest, count);
        EACH_VECTOR(count, store(y + i, merge(kind, load(y + i, n), load(rest + i, n)) * scale, n));
        return;
    }
#define CALL(each) columns_of(each, x, stride, rows, scale, y, count)
    EACH_FOLD(CALL)
#undef CALL
}

static void fold_pixels(FoldKind kind, const float *const *pixels, const float *weights, ptrdiff_t taps, float scale,
                        float *y, ptrdiff_t count) {
#define CALL(each) pixels_of(each, pixels, weights, taps, scale, y, count)
    EACH_FOLD(CALL)
#undef CALL
}

/* e^x * 2^64 for x <= 0. Even the least result is then a normal number, so its power needs no splitting. */
INLINE vf raised_exp(vf x) {
    vu power;
    const vf fraction = exp_parts(at_least(x, splat(-104)), &power);
    return (vf)((vi)(fraction * two_to(power + 64)) & ~(x < -104));
}

static void softmax(const float *x, float *y, ptrdiff_t count, float beta, int logarithm) {
    const float peak = beta < 0 ? fold_of(FOLD_MIN, x, count, 0) : fold_of(FOLD_MAX, x, count, 0);
    EACH_VECTOR(count, store(y + i, raised_exp((load(x + i, n) - peak) * beta), n));
    /* Leaving the peak's own term out of the sum keeps the digits of a probability that is nearly 1. */
    for (ptrdiff_t i = 0; logarithm && i < count; i++)
        if (y[i] == 0x1p64f) {
            y[i] = 0;
            break;
        }
    const float total = fold_of(FOLD_SUM, y, count, 0);
    const float factor = logarithm ? log1pf(total * 0x1p-64f) : 1 / total;
    if (logarithm) EACH_VECTOR(count, store(y + i, (load(x + i, n) - peak) * beta - factor, n));
    else EACH_VECTOR(count, store(y + i, load(y + i, n) * factor, n));
}

static void layer_norm(const float *x, const float *scale, const float *bias, float *y, ptrdiff_t count,
                       float epsilon) {
    const float mean = fold_of(FOLD_SUM, x, count, 0) / (float)count;
    const float factor = 1 / sqrtf(fold_of(FOLD_SUM_SQUARES, x, count, mean) / (float)count + epsilon);
    EACH_VECTOR(count, {
        vf value = (load(x + i, n) - mean) * factor;
        if (scale) value *= load(scale + i, n);
        store(y + i, bias ? value + load(bias + i, n) : value, n);
    });
}
