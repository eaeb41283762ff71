#include "arithmetic_fixed.h"

#include "walk.h"

/* Store `expression` of each pair of elements u of a and v of b in y, all in steps from the zero point. */
#define ZIP(expression)                                                                           \
    Walk left = nn_broadcast(a, y), right = nn_broadcast(b, y);                                   \
    for (size_t i = 0; i < y->size; i++) {                                                        \
        const int64_t u = nn_load_steps(a, nn_next(&left)), v = nn_load_steps(b, nn_next(&right)); \
        nn_store_steps(y, i, (expression));                                                       \
    }

static int64_t aligned_sum(int64_t u, int64_t v, int sign, const Alignment *align)
{
    const int64_t unit = nn_power_of_two(align->headroom);
    return nn_scale(u * unit, align->a) + sign * nn_scale(v * unit, align->b);
}

static int64_t square(int64_t x) { return x * x; }

/* Division by zero saturates. */
static int64_t quotient(int64_t u, int64_t v, Factor factor)
{
    if (v == 0)
        return u * nn_power_of_two(31);
    const int64_t dividend = v < 0 ? -u : u;
    const Factor inverse = nn_invert(v < 0 ? -v : v, 31);
    const int headroom = 31 - nn_bit_length(dividend < 0 ? ~dividend : dividend);
    const int64_t unscaled = nn_scale(dividend, (Factor){inverse.multiplier, headroom});
    const int64_t fine = nn_high_product(unscaled, factor.multiplier);
    return nn_shift_right(fine, headroom - inverse.exponent - factor.exponent);
}

void nn_add_fixed(const Tensor *a, const Tensor *b, const Tensor *y, const Alignment *align)
{
    ZIP(nn_scale(aligned_sum(u, v, 1, align), align->y))
}

void nn_sub_fixed(const Tensor *a, const Tensor *b, const Tensor *y, const Alignment *align)
{
    ZIP(nn_scale(aligned_sum(u, v, -1, align), align->y))
}

void nn_squared_difference_fixed(const Tensor *a, const Tensor *b, const Tensor *y, const Alignment *align)
{
    ZIP(nn_scale(square(aligned_sum(u, v, -1, align)), align->y))
}

void nn_mul_fixed(const Tensor *a, const Tensor *b, const Tensor *y, const Factor *factor)
{
    ZIP(nn_scale(u * v, *factor))
}

void nn_div_fixed(const Tensor *a, const Tensor *b, const Tensor *y, const Factor *factor)
{
    ZIP(quotient(u, v, *factor))
}

void nn_prelu_fixed(const Tensor *a, const Tensor *b, const Tensor *y, const Factor *above, const Factor *below)
{
    ZIP(u >= 0 ? nn_scale(u, *above) : nn_scale(u * v, *below))
}

static void choose(const Tensor *a, const Tensor *b, const Tensor *y, bool larger)
{
    Walk left = nn_broadcast(a, y), right = nn_broadcast(b, y);
    for (size_t i = 0; i < y->size; i++) {
        const int64_t u = nn_load_raw(a, nn_next(&left)), v = nn_load_raw(b, nn_next(&right));
        nn_store_raw(y, i, (u > v) == larger ? u : v);
    }
}

void nn_minimum_fixed(const Tensor *a, const Tensor *b, const Tensor *y) { choose(a, b, y, false); }
void nn_maximum_fixed(const Tensor *a, const Tensor *b, const Tensor *y) { choose(a, b, y, true); }
