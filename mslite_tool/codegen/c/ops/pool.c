#include "pool.h"

#include "real.h"

void nn_pool(const Tensor *x, const Tensor *y, Pooling kind, const Window *window, bool count_pads)
{
    for (size_t n = 0, i; n < y->size; n++) {
        Taps taps = nn_taps(x, y, window, n);
        double total = kind == NN_POOL_MAX ? -INFINITY : 0;
        while (nn_next_tap(&taps, &i)) {
            const double value = nn_load(x, i);
            total = kind == NN_POOL_MAX ? nn_max(total, value) : total + (kind == NN_POOL_L2 ? value * value : value);
        }
        const double mean = total / (count_pads ? taps.padded : taps.inside);
        nn_store(y, n, kind == NN_POOL_MAX ? total : kind == NN_POOL_L2 ? sqrt(mean) : mean);
    }
}
