#include "quantize.h"

void nn_store_quantized(const Tensor *t, size_t i, float real)
{
    const size_t channel = nn_channel(t->quant, i);
    const float steps = real / t->quant->scales[channel];
    const int32_t zero_point = t->quant->zero_points[channel];
    if (t->quant->rounding == NN_ROUND_MSLITE && !isnan(steps))
        nn_store_raw(t, i, nn_whole(roundf(steps + (float)zero_point)));
    else
        nn_store_raw(t, i, nn_whole(t->quant->rounding == NN_ROUND_ONNX ? rintf(steps) : roundf(steps)) + zero_point);
}

void nn_quantize(const Tensor *x, const Tensor *y)
{
    for (size_t i = 0; i < y->size; i++)
        nn_store_quantized(y, i, ((const float *)x->data)[i]);
}

void nn_dequantize(const Tensor *x, const Tensor *y)
{
    for (size_t i = 0; i < y->size; i++) {
        const size_t channel = nn_channel(x->quant, i);
        const int32_t steps = (int32_t)nn_load_raw(x, i) - x->quant->zero_points[channel];
        ((float *)y->data)[i] = (float)steps * x->quant->scales[channel];
    }
}
