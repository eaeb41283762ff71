/* Batch normalisation with stored statistics. */
#ifndef NN_BATCH_NORM_H
#define NN_BATCH_NORM_H

#include "real.h"

typedef struct {
    const Tensor *scale, *bias; /* either may be NULL */
    const Tensor *mean, *variance;
    double epsilon;
    int axis;
} Norm;

void nn_batch_norm(const Tensor *x, const Tensor *y, const Norm *norm);

#endif
