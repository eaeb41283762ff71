#include <immintrin.h>

#define TILE_VECTORS 2 /* 6 x 2 sums, 2 weights and an input fit 16 registers */

INLINE vf fmadd(vf a, vf b, vf c) { return _mm256_fmadd_ps(a, b, c); }
INLINE vf at_least(vf x, vf low) { return _mm256_max_ps(low, x); }
INLINE vf at_most(vf x, vf high) { return _mm256_min_ps(high, x); }
INLINE vf below(vf x, vf limit, vf a, vf b) { return _mm256_blendv_ps(b, a, _mm256_cmp_ps(x, limit, _CMP_LT_OQ)); }
INLINE vf vsqrt(vf x) { return _mm256_sqrt_ps(x); }
INLINE vf round_even(vf x) { return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }

INLINE vf load_tail(const void *p, ptrdiff_t n) {
    return _mm256_maskload_ps(p, (__m256i)((vi){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)n));
}

/* In pieces, since the masked store is very slow on AMD. */
INLINE void store_tail(void *p, vf v, ptrdiff_t n) {
    float *y = p;
    __m128 part = _mm256_castps256_ps128(v);
    if (n & 4) _mm_storeu_ps(y, part), part = _mm256_extractf128_ps(v, 1), y += 4;
    if (n & 2) memcpy(y, &part, 8), part = _mm_movehl_ps(part, part), y += 2;
    if (n & 1) _mm_store_ss(y, part);
}

INLINE vi load_bytes(const void *p, ptrdiff_t n, int is_signed) {
    uint64_t word = 0;
    if (n >= LANES) memcpy(&word, p, LANES);
    else for (ptrdiff_t i = 0; i < n; i++) word |= (uint64_t)((const uint8_t *)p)[i] << 8 * i;
    __m128i bytes = _mm_cvtsi64_si128((int64_t)word);
    return (vi)(is_signed ? _mm256_cvtepi8_epi32(bytes) : _mm256_cvtepu8_epi32(bytes));
}

INLINE void store_bytes(void *p, vi v, ptrdiff_t n) {
    __m256i low = _mm256_shuffle_epi8((__m256i)v, _mm256_set1_epi32(0x0c080400));
    __m128i joined = _mm_unpacklo_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1));
    uint64_t word = (uint64_t)_mm_cvtsi128_si64(joined);
    if (n >= LANES) memcpy(p, &word, LANES);
    else for (ptrdiff_t i = 0; i < n; i++) ((uint8_t *)p)[i] = (uint8_t)(word >> 8 * i);
}

INLINE vf widen_half(const void *p) { return _mm256_cvtph_ps(_mm_loadu_si128(p)); }
INLINE void narrow_half(void *p, vf v) { _mm_storeu_si128(p, _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT)); }
INLINE vi imin(vi a, vi b) { return (vi)_mm256_min_epi32((__m256i)a, (__m256i)b); }
INLINE vi imax(vi a, vi b) { return (vi)_mm256_max_epi32((__m256i)a, (__m256i)b); }
INLINE vi dot1(vi acc, vi a, vi b) { return iadd(acc, (vi)_mm256_madd_epi16((__m256i)a, (__m256i)b)); }

/* Not vpmaddubsw, which saturates. As assembly because GCC regroups the sums, and then runs out of registers. */
INLINE vi dot2(vi acc, vi a, vi b) {
    vi pairs;
    __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+x"(acc), "=&x"(pairs) : "x"(a), "x"(b));
    return acc;
}

#define HAS_PAIRED_DOT4

INLINE vs load_words(const void *p) { return (vs)_mm256_cvtepu8_epi16(_mm_loadu_si128(p)); }

/* The ones come from memory, since a tile leaves no register for them. */
INLINE vi paired_dot4(vi acc, vi a, vi b) {
    static const vs ones = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    vi sums;
    __asm__("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
            : "+x"(acc), "=&x"(sums)
            : "x"(a), "x"(b), "m"(ones));
    return acc;
}

INLINE vi rounded_high(vi a, vi m) {
    __m256i half = _mm256_set1_epi64x(1 << 30), x = (__m256i)a, y = (__m256i)m;
    __m256i even = _mm256_add_epi64(_mm256_mul_epi32(x, y), half);
    __m256i odd = _mm256_add_epi64(_mm256_mul_epi32(_mm256_srli_epi64(x, 32), _mm256_srli_epi64(y, 32)), half);
    return (vi)_mm256_blend_epi32(_mm256_srli_epi64(even, 31), _mm256_add_epi64(odd, odd), 0xaa);
}
