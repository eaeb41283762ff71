/* Products of real values. The row is float64. */
#ifndef NN_PRODUCT_REAL_H
#define NN_PRODUCT_REAL_H

#include "product.h"

extern const Arithmetic nn_sum_real;

#endif
