#include "real.h"

#include "quantize.h"

double nn_decode(const Tensor *t, size_t i)
{
    if (t->type == NN_FLOAT64)
        return ((const double *)t->data)[i];
    if (!t->quant)
        return (double)nn_load_raw(t, i);
    const size_t channel = nn_channel(t->quant, i);
    return (double)(nn_load_raw(t, i) - t->quant->zero_points[channel]) * t->quant->scales[channel];
}

void nn_encode(const Tensor *t, size_t i, double real)
{
    if (t->type == NN_FLOAT64)
        ((double *)t->data)[i] = real;
    else if (t->quant)
        nn_store_quantized(t, i, (float)real);
    else
        nn_store_raw(t, i, isnan(real) ? 0 : (int64_t)fmin(fmax(round(real), INT32_MIN), INT32_MAX));
}
