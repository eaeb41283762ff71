#include "rescale.h"

void nn_rescale(const Tensor *x, const Tensor *y, const Factor *above, const Factor *below, int32_t low, int32_t high)
{
    for (size_t i = 0; i < y->size; i++) {
        const int32_t steps = nn_load_steps(x, i);
        const int64_t raw = nn_scale(steps, steps < 0 ? *below : *above) + y->quant->zero_points[0];
        nn_store_raw(y, i, nn_clamp(raw, low, high));
    }
}
