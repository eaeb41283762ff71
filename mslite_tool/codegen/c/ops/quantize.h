/* Between float32 and 8 or 16 bits, in single precision as the runtimes do it. */
#ifndef NN_QUANTIZE_H
#define NN_QUANTIZE_H

#include "tensor.h"

static inline size_t nn_channel(const Quant *quant, size_t i)
{
    return quant->channels == 1 ? 0 : i / quant->stride % quant->channels;
}

/* NaN becomes the zero point. */
void nn_store_quantized(const Tensor *t, size_t i, float real);

void nn_quantize(const Tensor *x, const Tensor *y);
void nn_dequantize(const Tensor *x, const Tensor *y);

#endif
