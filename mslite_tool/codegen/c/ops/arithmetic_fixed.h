/* Fixed-point arithmetic on two quantised tensors. Both broadcast to the shape of y. */
#ifndef NN_ARITHMETIC_FIXED_H
#define NN_ARITHMETIC_FIXED_H

#include "fixed_point.h"

/* Shifting the operands left by `headroom` and scaling them by a and b brings them to one fine
 * scale. Scaling by y takes the result from there. */
typedef struct {
    int headroom;
    Factor a, b, y;
} Alignment;

void nn_add_fixed(const Tensor *a, const Tensor *b, const Tensor *y, const Alignment *align);
void nn_sub_fixed(const Tensor *a, const Tensor *b, const Tensor *y, const Alignment *align);
void nn_squared_difference_fixed(const Tensor *a, const Tensor *b, const Tensor *y, const Alignment *align);
void nn_mul_fixed(const Tensor *a, const Tensor *b, const Tensor *y, const Factor *factor);
void nn_div_fixed(const Tensor *a, const Tensor *b, const Tensor *y, const Factor *factor);
void nn_prelu_fixed(const Tensor *a, const Tensor *b, const Tensor *y, const Factor *above, const Factor *below);

/* Of raw values: the runtime takes the three scales to be equal. */
void nn_minimum_fixed(const Tensor *a, const Tensor *b, const Tensor *y);
void nn_maximum_fixed(const Tensor *a, const Tensor *b, const Tensor *y);

#endif
