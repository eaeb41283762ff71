/* Float functions of one value, alone or as the last part of another kernel. */
#pragma once

#include "maths.h"
#include "micro.h"

/* The part of an activation that a kernel applies in registers. Unless `complete`, it calls `activate` next. */
typedef struct {
    float low, high;
    int complete;
} Bounds;

INLINE Bounds inline_bounds(const Activation *f) {
    if (!f) return (Bounds){-INFINITY, INFINITY, 1};
    if (f->kind == ACT_CLIP && f->scale == 1 && f->shift == 0) return (Bounds){f->a, f->b, 1};
    return (Bounds){-INFINITY, INFINITY, 0};
}

INLINE vf hard_sigmoid(vf x, float slope, float offset) { return clamp(fmadd(x, splat(slope), splat(offset)), 0, 1); }

INLINE vf round_to_half(vf x) {
    uint16_t halves[LANES];
    narrow_half(halves, x);
    return widen_half(halves);
}

static vf by_lane(ActivationKind kind, vf v, float a, float b) {
    for (int i = 0; i < LANES; i++) {
        const float x = v[i];
        v[i] = kind == ACT_LOG        ? logf(x)
               : kind == ACT_SIN      ? sinf(x)
               : kind == ACT_COS      ? cosf(x)
               : kind == ACT_POWER    ? powf(x, a)
               : kind == ACT_SOFTPLUS ? (x < 0 ? 0 : x) + log1pf(expf(-fabsf(x)))
                                      : b * (x < 0 ? a * expm1f(x) : x);
    }
    return v;
}

INLINE vf function_of(const ActivationKind kind, vf x, float a, float b) {
    switch (kind) {
    case ACT_CLIP: return clamp(x, a, b);
    case ACT_LEAKY_RELU: return below(x, splat(0), x * a, x);
    case ACT_HARD_SIGMOID: return hard_sigmoid(x, a, b);
    case ACT_HARD_SWISH: return x * hard_sigmoid(x, a, b);
    case ACT_SIGMOID: return vsigmoid(x);
    case ACT_SILU: return x * vsigmoid(x);
    case ACT_TANH: return vtanh(x);
    case ACT_GELU: return x * normal_cdf(x);
    case ACT_GELU_TANH: return x * vsigmoid(x * fmadd(x * x, splat(0.0713548163f), splat(1.59576912f)));
    case ACT_ERF: return verf(x);
    case ACT_EXP: return vexp(x);
    case ACT_ABS: return vabs(x);
    case ACT_NEG: return -x;
    case ACT_SIGN: return below(splat(0), vabs(x), with_sign(splat(1), x), x);
    case ACT_SQUARE: return x * x;
    case ACT_SQRT: return vsqrt(x);
    case ACT_RSQRT: return 1 / vsqrt(x);
    case ACT_RECIPROCAL: return 1 / x;
    case ACT_FLOOR: return vfloor(x);
    case ACT_CEIL: return -vfloor(-x);
    case ACT_ROUND: return round_even(x);
    case ACT_HALF_RANGE: return pick((vabs(x) >= 0x1p-14f) & (vabs(x) < 65520), x, round_to_half(x));
    case ACT_ROUND_TO_HALF: return round_to_half(x);
    default: return by_lane(kind, x, a, b);
    }
}

INLINE void activate_as(const ActivationKind kind, const char *const *xs, char *const *ys, ptrdiff_t rows,
                        ptrdiff_t column, ptrdiff_t count, const Activation f) {
    const vf scale = splat(f.scale), shift = splat(f.shift == 0 ? -0.0f : f.shift); /* -0 keeps a zero's sign */
    for (ptrdiff_t row = 0; row < rows; row++) {
        const float *x = (const float *)xs[row] + column;
        float *y = (float *)ys[row] + column;
        EACH_VECTOR(count, store(y + i, fmadd(function_of(kind, load(x + i, n), f.a, f.b), scale, shift), n));
    }
}

static void activate_into(const char *const *xs, char *const *ys, ptrdiff_t rows, ptrdiff_t column, ptrdiff_t count,
                          const Activation *f) {
#define CASE(each) case each: activate_as(each, xs, ys, rows, column, count, *f); break;
    switch (f->kind) {
        CASE(ACT_CLIP) CASE(ACT_LEAKY_RELU) CASE(ACT_ELU) CASE(ACT_HARD_SIGMOID) CASE(ACT_HARD_SWISH)
        CASE(ACT_SIGMOID) CASE(ACT_SILU) CASE(ACT_TANH) CASE(ACT_GELU) CASE(ACT_GELU_TANH) CASE(ACT_SOFTPLUS)
        CASE(ACT_ERF) CASE(ACT_EXP) CASE(ACT_LOG) CASE(ACT_SIN) CASE(ACT_COS) CASE(ACT_ABS) CASE(ACT_NEG)
        CASE(ACT_SIGN) CASE(ACT_SQUARE) CASE(ACT_SQRT) CASE(ACT_RSQRT) CASE(ACT_RECIPROCAL) CASE(ACT_FLOOR)
        CASE(ACT_CEIL) CASE(ACT_ROUND) CASE(ACT_POWER) CASE(ACT_HALF_RANGE) CASE(ACT_ROUND_TO_HALF)
    }
#undef CASE
}

INLINE void activate_rows(char *const *rows, ptrdiff_t count, ptrdiff_t column, ptrdiff_t columns, const Activation *f) {
    activate_into((const char *const *)rows, rows, count, column, columns, f);
}

static void activate(const float *x, float *y, ptrdiff_t count, const Activation *f) {
    const char *source = (const char *)x;
    char *target = (char *)y;
    activate_into(&source, &target, 1, 0, count, f);
}
