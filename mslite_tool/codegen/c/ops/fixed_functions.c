#include "fixed_functions.h"

static int32_t times(int64_t a, int64_t b) { return nn_int16((a * b + (1 << 14)) >> 15); }

/* e^x for x <= 0: a polynomial on the last quarter, times a factor for each higher bit. */
static int32_t exp_of_negative(int32_t x, int integer_bits)
{
    static const int32_t factors[] = {25520, 19875, 12055, 4435, 600, 11, 0}; /* e^-1/4, e^-1/2, ... e^-16 */
    const int32_t eighth_root = 28918, third = 10923;                         /* e^-1/8, 1/3 */
    const int32_t quarter = 1 << (13 - integer_bits), rest = (x & (quarter - 1)) - quarter;
    const int32_t t = rest * (1 << integer_bits) + (1 << 12), t2 = times(t, t);
    const int64_t higher_terms = nn_shift_right(times(nn_shift_right(times(t2, t2), 2) + times(t2, t), third) + t2, 1);
    int32_t result = nn_int16(eighth_root + times(t + higher_terms, eighth_root));
    for (int bit = 0; bit < 7 && bit < integer_bits + 2; bit++)
        if ((rest - x) & quarter << bit)
            result = times(result, factors[bit]);
    return x == 0 ? INT16_MAX : x < -128 * quarter ? 0 : result;
}

/* 2 / (1 + x) in Q2.13, by Newton-Raphson. */
static int32_t two_over_one_plus(int32_t x)
{
    const int32_t half = (x + (1 << 15)) >> 1;
    int32_t estimate = 23130 + times(half, -15420); /* 48/17 - 32/17 * half */
    for (int round = 0; round < 3; round++)
        estimate += nn_int16(4 * times(estimate, (1 << 13) - times(half, estimate)));
    return estimate;
}

int32_t nn_sigmoid16(int32_t x, int integer_bits)
{
    const int32_t upper = nn_int16(2 * two_over_one_plus(exp_of_negative(x < 0 ? x : -x, integer_bits)));
    return x == 0 ? 1 << 14 : x > 0 ? upper : INT16_MAX - upper;
}

int32_t nn_tanh16(int32_t x, int integer_bits)
{
    const int32_t ratio = two_over_one_plus(exp_of_negative(x < 0 ? x : -x, integer_bits + 1));
    const int32_t size = nn_int16(4 * (ratio - (1 << 13)));
    return x == 0 ? 0 : x > 0 ? size : -size;
}

Factor nn_inverse_sqrt(int64_t x)
{
    if (x <= 1)
        return (Factor){INT32_MAX, 0};
    const int pairs = (29 - nn_bit_length(x)) >> 1, exponent = pairs - 11; /* of bits, to bring x into [2^27, 2^29) */
    const int64_t half = nn_shift_right((pairs < 0 ? x >> -2 * pairs : x << 2 * pairs) >> 1, 1);
    int64_t estimate = 1 << 28;
    for (int round = 0; round < 5; round++) { /* Newton-Raphson, in Q3.28 */
        const int64_t cube = nn_saturate(64 * nn_high_product(nn_high_product(estimate, estimate), estimate));
        estimate = nn_saturate(8 * (nn_high_product(3 << 27, estimate) - nn_high_product(half, cube)));
    }
    const int64_t multiplier = nn_high_product(estimate, 1518500250); /* the root of a half */
    return exponent > 0 ? (Factor){(int32_t)(multiplier << exponent), 0} : (Factor){(int32_t)multiplier, exponent};
}
