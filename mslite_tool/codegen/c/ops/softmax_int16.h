/* TFLite's softmax of 16-bit values. */
#ifndef NN_SOFTMAX_INT16_H
#define NN_SOFTMAX_INT16_H

#include "fixed_point.h"
#include "lookup.h"

/* The knots are those of exp(x) on [-10, 0], and of 1 / (1 + x) on [0, 1]. `factor` is from x to the first. */
void nn_softmax_int16(const Tensor *x, const Tensor *y, int axis, const Factor *factor, const Tensor *exp_knots,
                      const Tensor *inverse_knots);

#endif
