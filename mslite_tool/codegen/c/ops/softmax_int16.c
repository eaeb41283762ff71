#include "softmax_int16.h"

void nn_softmax_int16(const Tensor *x, const Tensor *y, int axis, const Factor *factor, const Tensor *exp_knots,
                      const Tensor *inverse_knots)
{
    const Axis around = nn_axis(x, axis);
    const size_t step = around.inner, span = around.extent * step;
    for (size_t line = 0; line < around.outer * step; line++) {
        const size_t start = line / step * span + line % step, end = start + span;
        int64_t peak = INT16_MIN, sum = 0;
        for (size_t i = start; i < end; i += step)
            peak = nn_load_raw(x, i) > peak ? nn_load_raw(x, i) : peak;
        for (size_t i = start; i < end; i += step) {
            const int32_t place = nn_int16(INT16_MAX + nn_scale(nn_load_raw(x, i) - peak, *factor));
            nn_store_raw(y, i, nn_between_knots(exp_knots, place));
            sum += nn_load_raw(y, i);
        }
        const int bits = nn_bit_length(sum) - 1;
        const int64_t fraction = nn_shift_right(sum * 65536, bits) - 32768 - 65536;
        const int32_t inverse = nn_between_knots(inverse_knots, nn_int16(fraction));
        for (size_t i = start; i < end; i += step)
            nn_store_raw(y, i, nn_clamp(nn_shift_right(nn_load_raw(y, i) * inverse, bits), 0, INT16_MAX));
    }
}
