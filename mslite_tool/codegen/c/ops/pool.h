/* Pooling of real values over a sliding window. */
#ifndef NN_POOL_H
#define NN_POOL_H

#include "taps.h"

typedef enum { NN_POOL_MAX, NN_POOL_AVERAGE, NN_POOL_L2 } Pooling;

/* With count_pads, padding counts towards a mean's divisor. What hangs over the padding never does. */
void nn_pool(const Tensor *x, const Tensor *y, Pooling kind, const Window *window, bool count_pads);

#endif
