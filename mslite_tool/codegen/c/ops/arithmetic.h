/* Element-wise functions of two tensors' real values. Both broadcast to the shape of y. */
#ifndef NN_ARITHMETIC_H
#define NN_ARITHMETIC_H

#include "real.h"

void nn_add(const Tensor *a, const Tensor *b, const Tensor *y);
void nn_sub(const Tensor *a, const Tensor *b, const Tensor *y);
void nn_mul(const Tensor *a, const Tensor *b, const Tensor *y);
void nn_div(const Tensor *a, const Tensor *b, const Tensor *y);
void nn_floor_div(const Tensor *a, const Tensor *b, const Tensor *y);
void nn_floor_mod(const Tensor *a, const Tensor *b, const Tensor *y);
void nn_pow(const Tensor *a, const Tensor *b, const Tensor *y);
void nn_minimum(const Tensor *a, const Tensor *b, const Tensor *y);
void nn_maximum(const Tensor *a, const Tensor *b, const Tensor *y);
void nn_squared_difference(const Tensor *a, const Tensor *b, const Tensor *y);
void nn_prelu(const Tensor *a, const Tensor *b, const Tensor *y); /* b is the slope */

#endif
