/* Functions of one quantised value, by tables. */
#ifndef NN_LOOKUP_H
#define NN_LOOKUP_H

#include "tensor.h"

/* The table has the result for each value of x, from the least. */
void nn_lookup(const Tensor *x, const Tensor *y, const Tensor *table);

/* In int16. The 513 knots are the results for every 128th value. */
void nn_interpolate(const Tensor *x, const Tensor *y, const Tensor *knots);

static inline int32_t nn_between_knots(const Tensor *knots, int32_t x)
{
    const int16_t *knot = (const int16_t *)knots->data + 256 + (x >> 7);
    return knot[0] + (((knot[1] - knot[0]) * (x & 127) + 64) >> 7);
}

/* TFLite's int16 sigmoid or tanh. x * multiplier / 2^shift is a place in `curve`, 256 int32 values of the sigmoid. */
void nn_squash(const Tensor *x, const Tensor *y, const Tensor *curve, int64_t multiplier, int shift, bool is_tanh);

#endif
