/* Element-wise functions of one tensor. y may be x's own memory. */
#ifndef NN_ACTIVATION_H
#define NN_ACTIVATION_H

#include "real.h"

/* For libm's functions. */
void nn_apply(const Tensor *x, const Tensor *y, double (*function)(double));

void nn_clip(const Tensor *x, const Tensor *y, double low, double high);
void nn_elu(const Tensor *x, const Tensor *y, double alpha, double gamma);
void nn_gelu(const Tensor *x, const Tensor *y, bool approximate);
void nn_hard_sigmoid(const Tensor *x, const Tensor *y, double alpha, double beta);
void nn_hard_swish(const Tensor *x, const Tensor *y, double alpha, double beta);
void nn_leaky_relu(const Tensor *x, const Tensor *y, double alpha);
void nn_neg(const Tensor *x, const Tensor *y);
void nn_reciprocal(const Tensor *x, const Tensor *y);
void nn_rsqrt(const Tensor *x, const Tensor *y);
void nn_sigmoid(const Tensor *x, const Tensor *y);
void nn_silu(const Tensor *x, const Tensor *y);
void nn_softplus(const Tensor *x, const Tensor *y);
void nn_square(const Tensor *x, const Tensor *y);

#endif
