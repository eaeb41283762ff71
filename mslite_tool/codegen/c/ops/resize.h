/* Resampling one axis by a table. */
#ifndef NN_RESIZE_H
#define NN_RESIZE_H

#include "real.h"

/* y[i] is the sum over t of x[indices[i][t]] * weights[i][t]. */
void nn_resize(const Tensor *x, const Tensor *y, int axis, const Tensor *indices, const Tensor *weights);

#endif
