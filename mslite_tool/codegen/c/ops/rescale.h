/* A change of scale in fixed point, with a slope of its own below zero, and then a clip. */
#ifndef NN_RESCALE_H
#define NN_RESCALE_H

#include "fixed_point.h"

/* The bounds are raw values of y. */
void nn_rescale(const Tensor *x, const Tensor *y, const Factor *above, const Factor *below, int32_t low, int32_t high);

#endif
