/* The fixed-point arithmetic of TFLite and MindSpore Lite. Qm.n has m integer and n fractional bits. */
#ifndef NN_FIXED_POINT_H
#define NN_FIXED_POINT_H

#include "tensor.h"

/* The real factor multiplier * 2^(exponent - 31). */
typedef struct {
    int32_t multiplier, exponent;
} Factor;

static inline int64_t nn_power_of_two(int bits) { return (int64_t)1 << bits; }

static inline int nn_bit_length(int64_t x)
{
    int bits = 0;
    while (x >> bits)
        bits++;
    return bits;
}

static inline int64_t nn_saturate(int64_t x) { return nn_clamp(x, INT32_MIN, INT32_MAX); }
static inline int16_t nn_int16(int64_t x) { return (int16_t)nn_clamp(x, INT16_MIN, INT16_MAX); }

/* a * b / 2^31, ties upward. */
static inline int64_t nn_high_product(int64_t a, int64_t b) { return nn_saturate((a * b + (1 << 30)) >> 31); }

/* x / 2^bits, ties away from zero. */
static inline int64_t nn_shift_right(int64_t x, int bits)
{
    bits = bits > 62 ? 62 : bits;
    return bits <= 0 ? x : (x + nn_power_of_two(bits - 1) - (x < 0)) >> bits;
}

/* x * factor, rounding twice. The left shift wraps, as it does in the runtimes. */
static inline int64_t nn_scale(int64_t x, Factor factor)
{
    const int32_t shifted = (int32_t)((uint32_t)x << (factor.exponent > 0 ? factor.exponent : 0));
    return nn_shift_right(nn_high_product(shifted, factor.multiplier), -factor.exponent);
}

/* For the 48-bit sums of int16 layers: a 16-bit multiplier, and one rounding. */
static inline int64_t nn_scale_wide(int64_t x, Factor factor)
{
    const int bits = factor.exponent < 15 ? 15 - factor.exponent : 1;
    return (x * nn_int16(((int64_t)factor.multiplier + (1 << 15)) >> 16) + nn_power_of_two(bits - 1)) >> bits;
}

/* 1 / x, for a positive x with that many integer bits. */
static inline Factor nn_invert(int64_t x, int integer_bits)
{
    const int headroom = 32 - nn_bit_length(x);
    const int64_t half = (x << headroom) >> 1;                           /* in [0.5, 1) */
    int64_t estimate = 1515870810 + nn_high_product(half, -1010580540); /* 48/17 - 32/17 * half, in Q2.29 */
    for (int round = 0; round < 3; round++) {                            /* Newton-Raphson */
        const int64_t shortfall = (1 << 29) - nn_high_product(half, estimate);
        estimate += nn_saturate(4 * nn_high_product(estimate, shortfall));
    }
    return (Factor){(int32_t)nn_saturate(2 * estimate), headroom - integer_bits};
}

#endif
