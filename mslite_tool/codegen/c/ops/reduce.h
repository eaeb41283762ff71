/* Collapsing axes. `order` walks x with the collapsed axes last. */
#ifndef NN_REDUCE_H
#define NN_REDUCE_H

#include "fixed_point.h"
#include "walk.h"

typedef enum { NN_REDUCE_SUM, NN_REDUCE_MEAN, NN_REDUCE_PROD, NN_REDUCE_MAX, NN_REDUCE_MIN } Reduction;

void nn_reduce(const Tensor *x, const Tensor *y, Reduction kind, const Walk *order);

/* A sum or mean in fixed point: the sum of raw values plus `before`, times each factor in turn, plus `after`. */
typedef struct {
    int64_t before;
    int factor_count;
    Factor factors[2];
    int64_t after;
} SumRule;

void nn_reduce_fixed(const Tensor *x, const Tensor *y, const SumRule *rule, const Walk *order);

/* TFLite's product: each step, and the result, is scaled by multiplier / 2^bits and wraps to 32 bits. */
void nn_product_fixed(const Tensor *x, const Tensor *y, int multiplier, int bits, const Walk *order);

#endif
