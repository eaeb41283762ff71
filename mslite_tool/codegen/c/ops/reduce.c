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
