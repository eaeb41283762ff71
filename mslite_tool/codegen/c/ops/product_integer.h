/* Products of integers, by how the runtime scales their sums. The row is int32. */
#ifndef NN_PRODUCT_INTEGER_H
#define NN_PRODUCT_INTEGER_H

#include "product.h"

extern const Arithmetic nn_sum_fixed_point; /* factors: int32 pairs of multiplier and exponent */
extern const Arithmetic nn_sum_wide;        /* the same, cut to 16 bits for sums of 48 */
extern const Arithmetic nn_sum_float32;     /* factors: float32; ties to even */
extern const Arithmetic nn_sum_float64;     /* factors: int64 pairs of a 63-bit fraction and exponent; ties away */

#endif
