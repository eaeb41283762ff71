/* Collapsing axes of real values. `order` walks x with the collapsed axes last. */
#ifndef NN_REDUCE_H
#define NN_REDUCE_H

#include "real.h"
#include "walk.h"

typedef enum { NN_REDUCE_SUM, NN_REDUCE_MEAN, NN_REDUCE_PROD, NN_REDUCE_MAX, NN_REDUCE_MIN } Reduction;

void nn_reduce(const Tensor *x, const Tensor *y, Reduction kind, const Walk *order);

#endif
