#include "reduce.h"

static double combine(Reduction kind, double total, double value)
{
    switch (kind) {
    case NN_REDUCE_PROD: return total * value;
    case NN_REDUCE_MAX: return nn_max(total, value);
    case NN_REDUCE_MIN: return nn_min(total, value);
    default: return total + value;
    }
}

void nn_reduce(const Tensor *x, const Tensor *y, Reduction kind, const Walk *order)
{
    const size_t count = x->size / y->size;
    Walk walk = *order;
    for (size_t i = 0; i < y->size; i++) {
        double total = nn_load(x, nn_next(&walk));
        for (size_t k = 1; k < count; k++)
            total = combine(kind, total, nn_load(x, nn_next(&walk)));
        nn_store(y, i, kind == NN_REDUCE_MEAN ? total / (double)count : total);
    }
}

void nn_reduce_fixed(const Tensor *x, const Tensor *y, const SumRule *rule, const Walk *order)
{
    const size_t count = x->size / y->size;
    Walk walk = *order;
    for (size_t i = 0; i < y->size; i++) {
        int64_t sum = rule->before;
        for (size_t k = 0; k < count; k++)
            sum += nn_load_raw(x, nn_next(&walk));
        for (int k = 0; k < rule->factor_count; k++)
            sum = nn_scale(sum, rule->factors[k]);
        nn_store_raw(y, i, sum + rule->after);
    }
}

static int32_t rescaled(int64_t x, int multiplier, int bits)
{
    return (int32_t)((x * multiplier + nn_power_of_two(bits - 1)) >> bits);
}

void nn_product_fixed(const Tensor *x, const Tensor *y, int multiplier, int bits, const Walk *order)
{
    const size_t count = x->size / y->size;
    const int64_t zero = x->quant->zero_points[0];
    Walk walk = *order;
    for (size_t i = 0; i < y->size; i++) {
        int64_t total = nn_load_raw(x, nn_next(&walk)) - zero;
        for (size_t k = 1; k < count; k++)
            total = rescaled(total * (nn_load_raw(x, nn_next(&walk)) - zero), multiplier, bits);
        nn_store_raw(y, i, (int64_t)rescaled(total, multiplier, bits) + y->quant->zero_points[0]);
    }
}
