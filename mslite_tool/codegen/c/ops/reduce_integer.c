#include "reduce_integer.h"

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

void nn_product_fixed(const Tensor *x, const Tensor *y, const Factor *share, const Walk *order)
{
    const size_t count = x->size / y->size;
    Walk walk = *order;
    for (size_t i = 0; i < y->size; i++) {
        int64_t total = nn_load_steps(x, nn_next(&walk));
        for (size_t k = 1; k < count; k++)
            total = (int32_t)nn_scale_wide(total * nn_load_steps(x, nn_next(&walk)), *share);
        nn_store_steps(y, i, (int32_t)nn_scale_wide(total, *share));
    }
}

void nn_extreme(const Tensor *x, const Tensor *y, bool largest, const Walk *order)
{
    const size_t count = x->size / y->size;
    Walk walk = *order;
    for (size_t i = 0; i < y->size; i++) {
        int64_t best = nn_load_raw(x, nn_next(&walk));
        for (size_t k = 1; k < count; k++) {
            const int64_t value = nn_load_raw(x, nn_next(&walk));
            best = (value > best) == largest ? value : best;
        }
        nn_store_raw(y, i, best);
    }
}
