/* Softmax of real values along one axis. */
#ifndef NN_SOFTMAX_H
#define NN_SOFTMAX_H

#include "real.h"

void nn_softmax(const Tensor *x, const Tensor *y, int axis, double beta);
void nn_log_softmax(const Tensor *x, const Tensor *y, int axis);

#endif
