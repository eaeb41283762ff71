/* The steps before and after the product of a TFLite layer with float input and int8 weights. They
 * are in single precision, like the runtime's: the next such layer turns a last bit into a whole step. */
#ifndef NN_HYBRID_H
#define NN_HYBRID_H

#include "real.h"

/* Fit an 8-bit grid to each block of x. Gives the steps from zero, and a scale for each block. */
void nn_quantize_dynamically(const Tensor *x, const Tensor *steps, const Tensor *scales, bool symmetric);

typedef struct {
    const Tensor *x_scales;        /* broadcast to the sums */
    const Tensor *w_scales, *bias; /* along the last axis; the bias may be NULL */
    bool in_turn;                  /* the sums meet one scale after the other, not their product */
} Scales;

void nn_scale_sums(const Tensor *sums, const Tensor *y, const Scales *scales);

#endif
