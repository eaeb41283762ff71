/* Elements as real values. An operator reads them as double, computes, and rounds once as it stores. Its result then
 * does not depend on the CPU or on the order of a sum. */
#ifndef NN_REAL_H
#define NN_REAL_H

#include "tensor.h"

/* The general forms of nn_load and nn_store. */
double nn_decode(const Tensor *t, size_t i);
void nn_encode(const Tensor *t, size_t i, double real);

static inline double nn_load(const Tensor *t, size_t i)
{
    return t->type == NN_FLOAT32 ? ((const float *)t->data)[i] : nn_decode(t, i);
}

static inline void nn_store(const Tensor *t, size_t i, double real)
{
    if (t->type == NN_FLOAT32)
        ((float *)t->data)[i] = (float)real;
    else
        nn_encode(t, i, real);
}

/* Unlike fmax and fmin, these pass NaN on. */
static inline double nn_max(double a, double b) { return a > b || isnan(a) ? a : b; }
static inline double nn_min(double a, double b) { return a < b || isnan(a) ? a : b; }

#endif
