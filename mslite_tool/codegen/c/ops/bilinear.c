#include "bilinear.h"

enum { FRACTION_BITS = 10 };

typedef struct {
    size_t index;
    float weight; /* whole in fixed point */
} Tap;

static Tap tap_of(const Neighbours *neighbours, size_t position, bool upper, float unit)
{
    const float weight = ((const float *)neighbours->weight->data)[position];
    const int64_t index = nn_load_raw(upper ? neighbours->upper : neighbours->lower, position);
    return (Tap){(size_t)index, upper ? weight : unit - weight};
}

void nn_bilinear(const Tensor *x, const Tensor *y, const Neighbours *rows, const Neighbours *columns,
                 const Mixing *rule)
{
    const bool fixed = rule->weighing == NN_WEIGH_FIXED;
    const float unit = fixed ? 1 << FRACTION_BITS : 1;
    const Axis in = nn_axis(x, 1), out = nn_axis(y, 1);
    const size_t channels = (size_t)x->shape[3];
    for (size_t i = 0; i < y->size; i++) {
        const size_t item = i / out.inner / out.extent, row = i / out.inner % out.extent;
        float real_sum = 0;
        int64_t fixed_sum = 0;
        for (int corner = 0; corner < 4; corner++) {
            const Tap down = tap_of(rows, row, corner % 3 == 0, unit);
            const Tap across = tap_of(columns, i % out.inner / channels, corner / 2, unit);
            const size_t at = (item * in.extent + down.index) * in.inner + across.index * channels + i % channels;
            if (fixed)
                fixed_sum += nn_load_raw(x, at) * (int32_t)down.weight * (int32_t)across.weight;
            else if (rule->weighing == NN_WEIGH_FUSED)
                real_sum = fmaf((float)nn_load_raw(x, at), down.weight * across.weight, real_sum);
            else if (rule->weighing == NN_WEIGH_PAIRED)
                real_sum += (float)nn_load_raw(x, at) * (down.weight * across.weight);
            else
                real_sum += (float)nn_load_raw(x, at) * down.weight * across.weight;
        }
        const int64_t whole = (int64_t)1 << 2 * FRACTION_BITS;
        const int halves = !rule->half ? 0 : rule->away && fixed_sum < 0 ? -1 : 1;
        nn_store_raw(y, i, fixed ? (fixed_sum + halves * whole / 2) / whole : (int32_t)(real_sum + halves * 0.5f));
    }
}
