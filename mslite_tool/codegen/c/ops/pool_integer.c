#include "pool_integer.h"

static int64_t average(int64_t sum, int64_t count, bool ties_up)
{
    const int64_t below_zero = sum < 0 ? 2 * count - ties_up : 0; /* since the division truncates */
    return count ? (2 * sum + count - below_zero) / (2 * count) : 0;
}

void nn_pool_integer(const Tensor *x, const Tensor *y, IntegerPooling kind, const Window *window, bool count_pads)
{
    for (size_t n = 0, i; n < y->size; n++) {
        Taps taps = nn_taps(x, y, window, n);
        int64_t peak = INT32_MIN, sum = 0;
        float real_sum = 0;
        while (nn_next_tap(&taps, &i)) {
            const int64_t value = kind == NN_POOL_ONNX_WHOLE ? nn_load_steps(x, i) : nn_load_raw(x, i);
            peak = value > peak ? value : peak;
            sum += value;
            if (kind == NN_POOL_ONNX_AVERAGE)
                real_sum += (float)nn_load_steps(x, i) * x->quant->scales[0];
        }
        const int count = count_pads ? taps.padded : taps.inside;
        if (kind == NN_POOL_ONNX_AVERAGE) {
            const float steps = count ? real_sum / (float)count / y->quant->scales[0] : 0;
            nn_store_raw(y, n, nn_whole(rintf(steps + (float)y->quant->zero_points[0])));
        } else if (kind == NN_POOL_ONNX_WHOLE) {
            const float factor = x->quant->scales[0] / (y->quant->scales[0] * (float)count);
            nn_store_steps(y, n, nn_whole(rintf((float)sum * factor)));
        } else {
            nn_store_raw(y, n, kind == NN_POOL_RAW_MAX ? peak : average(sum, count, kind == NN_POOL_RAW_AVERAGE_UP));
        }
    }
}
