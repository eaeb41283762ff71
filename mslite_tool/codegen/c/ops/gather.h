/* Picking positions along one axis, of values of any type. */
#ifndef NN_GATHER_H
#define NN_GATHER_H

#include "tensor.h"

/* y[i] = x[indices[i]]. */
void nn_gather(const Tensor *x, const Tensor *y, int axis, const Tensor *indices);

#endif
