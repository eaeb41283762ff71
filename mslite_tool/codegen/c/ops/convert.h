/* Changes of type. */
#ifndef NN_CONVERT_H
#define NN_CONVERT_H

#include "real.h"

/* The same real values as y stores them: quantise, dequantise or cast. */
void nn_convert(const Tensor *x, const Tensor *y);

/* The nearest float16 values, kept as float32. */
void nn_round_to_half(const Tensor *x, const Tensor *y);

#endif
