/* One vector of 32-bit lanes. Operators come from the compiler's vector extensions; each vec_<isa>.h adds:
 *
 *   fmadd(a, b, c)               a * b + c
 *   at_least(x, low), at_most    a NaN in x survives
 *   below(x, limit, a, b)        x < limit ? a : b
 *   vsqrt, round_even
 *   load_tail, store_tail        the first n < LANES floats; missing lanes load as 0
 *   load_bytes, store_bytes      n <= LANES 8-bit integers, widened or truncated
 *   widen_half, narrow_half      LANES float16 values
 *   imin, imax
 *   dot4(acc, a, b)              acc + the products of a's four uint8 and b's four int8; or, without HAS_DOT4,
 *   dot2(acc, a, b)              the same for two of them, each widened to 16 bits. Neither saturates.
 *   paired_dot4(acc, a, b)       with HAS_PAIRED_DOT4: a quicker dot4, if each two products add up within int16
 *   load_words(p)                with it too: 2 * LANES uint8 as int16, and then dot2 takes any int16
 *   dot1(acc, a, b)              acc + a * b, for a within int16 and b an int16 in the lane's low half
 *   rounded_high(a, m)           (a * m + 2^30) >> 31, in 64 bits
 */
#pragma once

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(ISA_avx512) || defined(ISA_avx512vnni)
#define LANES 16
#elif defined(ISA_avx2)
#define LANES 8
#else
#define LANES 4
#endif

#define INLINE static inline __attribute__((always_inline))
#define COLD static __attribute__((noinline, unused)) /* keeps rare paths from bloating unrolled loops */
#ifndef UNROLL /* sanitized builds define it away, to compile sooner */
#define UNROLL _Pragma("GCC unroll 32")
#endif

/* GCC has Clang's spelling only from version 12. */
#ifdef __clang__
#define SHUFFLE(v, ...) __builtin_shufflevector(v, v, __VA_ARGS__)
#else
#define SHUFFLE(v, ...) __builtin_shuffle(v, (vi){__VA_ARGS__})
#endif

typedef float vf __attribute__((vector_size(4 * LANES)));
typedef double vd __attribute__((vector_size(8 * LANES)));
typedef int32_t vi __attribute__((vector_size(4 * LANES)));
typedef uint32_t vu __attribute__((vector_size(4 * LANES)));
typedef int16_t vs __attribute__((vector_size(4 * LANES)));
typedef uint16_t vus __attribute__((vector_size(4 * LANES)));

INLINE vf splat(float x) { return x - (vf){0}; }
INLINE vi isplat(int32_t x) { return x + (vi){0}; }
INLINE vf to_float(vi x) { return __builtin_convertvector(x, vf); }
INLINE vi to_int(vf x) { return __builtin_convertvector(x, vi); }
INLINE vf pick(vi mask, vf a, vf b) { return (vf)((mask & (vi)a) | (~mask & (vi)b)); }
INLINE vf vabs(vf x) { return (vf)((vi)x & INT32_MAX); }
INLINE vf with_sign(vf magnitude, vf sign) { return (vf)((vi)magnitude | ((vi)sign & INT32_MIN)); }
/* Sums of int32 wrap, as they do in the runtimes. */
INLINE vi iadd(vi a, vi b) { return (vi)((vu)a + (vu)b); }

#if LANES == 16
#include "vec_avx512.h"
#elif LANES == 8
#include "vec_avx2.h"
#elif defined(ISA_neon)
#include "vec_neon.h"
#else
#include "vec_portable.h"
#endif

/* The even (`half` 0) or odd bytes, widened to 16 bits. */
INLINE vi unsigned_half(vi x, const int half) { return (vi)(half ? (vus)x >> 8 : (vus)x & 255); }
INLINE vi signed_half(vi x, const int half) { return (vi)((vs)(half ? (vus)x : (vus)x << 8) >> 8); }

#ifndef HAS_DOT4
INLINE vi dot4(vi acc, vi a, vi b) {
    return dot2(dot2(acc, unsigned_half(a, 0), signed_half(b, 0)), unsigned_half(a, 1), signed_half(b, 1));
}
#endif

/* At most n lanes. */
INLINE vf load(const void *p, ptrdiff_t n) {
    vf v;
    if (__builtin_expect(n < LANES, 0)) return load_tail(p, n);
    memcpy(&v, p, sizeof v);
    return v;
}

INLINE void store(void *p, vf v, ptrdiff_t n) {
    if (__builtin_expect(n < LANES, 0)) store_tail(p, v, n);
    else memcpy(p, &v, sizeof v);
}

INLINE vi iload(const void *p, ptrdiff_t n) { return (vi)load(p, n); }

/* `fill` in the lanes from n on. */
INLINE vf only_first(vf v, ptrdiff_t n, float fill) {
    static const int32_t index[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return n >= LANES ? v : pick(iload(index, LANES) < (int32_t)n, v, splat(fill));
}

/* NaN on either side wins. */
INLINE vf vmax(vf a, vf b) { return pick(b != b, b, at_least(a, b)); }
INLINE vf vmin(vf a, vf b) { return pick(b != b, b, at_most(a, b)); }
INLINE vf clamp(vf x, float low, float high) { return at_most(at_least(x, splat(low)), splat(high)); }

/* Runs the statement for each vector of `count` elements, with `i` its start and `n` its lanes. */
#define EACH_VECTOR(count, ...)                             \
    do {                                                    \
        ptrdiff_t i = 0;                                    \
        for (; i + LANES <= (count); i += LANES) {          \
            const ptrdiff_t n = LANES;                      \
            __VA_ARGS__;                                    \
        }                                                   \
        if (i < (count)) {                                  \
            const ptrdiff_t n = ((count) - i) & (LANES - 1); \
            __VA_ARGS__;                                    \
        }                                                   \
    } while (0)
