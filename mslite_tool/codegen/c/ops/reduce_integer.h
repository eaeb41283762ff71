/* Collapsing axes of quantised values. `order` walks x with the collapsed axes last. */
#ifndef NN_REDUCE_INTEGER_H
#define NN_REDUCE_INTEGER_H

#include "fixed_point.h"
#include "walk.h"

/* A sum or mean in fixed point: the sum of raw values plus `before`, times each factor in turn, plus `after`. */
typedef struct {
    int64_t before;
    int factor_count;
    Factor factors[2];
    int64_t after;
} SumRule;

void nn_reduce_fixed(const Tensor *x, const Tensor *y, const SumRule *rule, const Walk *order);

/* TFLite's product: each step, and the result, is scaled by `share` and wraps to 32 bits. */
void nn_product_fixed(const Tensor *x, const Tensor *y, const Factor *share, const Walk *order);

/* The largest or the least raw value. */
void nn_extreme(const Tensor *x, const Tensor *y, bool largest, const Walk *order);

#endif
