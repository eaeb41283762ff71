/* Elementary functions in fixed point, step for step as TFLite approximates them. */
#ifndef NN_FIXED_FUNCTIONS_H
#define NN_FIXED_FUNCTIONS_H

#include "fixed_point.h"

/* Of 16-bit numbers with that many integer bits. The results are in Q0.15. */
int32_t nn_sigmoid16(int32_t x, int integer_bits);
int32_t nn_tanh16(int32_t x, int integer_bits);

/* Anything less than 1 counts as 1. */
Factor nn_inverse_sqrt(int64_t x);

#endif
