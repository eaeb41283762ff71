#include "lookup.h"

void nn_lookup(const Tensor *x, const Tensor *y, const Tensor *table)
{
    for (size_t i = 0; i < y->size; i++)
        nn_store_raw(y, i, nn_load_raw(table, (size_t)(nn_load_raw(x, i) - nn_least(x))));
}

void nn_interpolate(const Tensor *x, const Tensor *y, const Tensor *knots)
{
    for (size_t i = 0; i < y->size; i++)
        nn_store_raw(y, i, nn_between_knots(knots, (int32_t)nn_load_raw(x, i)));
}

void nn_squash(const Tensor *x, const Tensor *y, const Tensor *curve, int64_t multiplier, int shift, bool is_tanh)
{
    const int32_t *knots = curve->data;
    const int bits = is_tanh ? 8 : 9;
    for (size_t i = 0; i < y->size; i++) {
        const int64_t at = (nn_load_raw(x, i) * multiplier + ((int64_t)1 << shift >> 1)) >> shift;
        const int64_t distance = at < 0 ? -at : at, index = distance >> bits, rest = distance - (index << bits);
        int64_t upper = is_tanh ? 0xFFFF << 8 : 0x7FFF << 10;
        if (index < 255)
            upper = (knots[index] << bits) + rest * (knots[index + 1] - knots[index]);
        const int64_t sigmoid = at >= 0 ? upper : ((int64_t)1 << (16 + bits)) - upper - 1;
        nn_store_raw(y, i, is_tanh ? (sigmoid - (1 << 23) + (1 << 7)) >> 8 : (sigmoid + (1 << 9)) >> 10);
    }
}
