#include "arithmetic_onnx.h"

#include "walk.h"

static float scale(const Tensor *t) { return t->quant->scales[0]; }
static float zero_point(const Tensor *t) { return (float)t->quant->zero_points[0]; }

void nn_add_onnx(const Tensor *a, const Tensor *b, const Tensor *y)
{
    const float ratio_a = scale(a) / scale(y), ratio_b = scale(b) / scale(y);
    const float offset = zero_point(y) - fmaf(zero_point(a), ratio_a, zero_point(b) * ratio_b);
    Walk left = nn_broadcast(a, y), right = nn_broadcast(b, y);
    for (size_t i = 0; i < y->size; i++) {
        const float u = (float)nn_load_raw(a, nn_next(&left)), v = (float)nn_load_raw(b, nn_next(&right));
        nn_store_raw(y, i, nn_whole(rintf(fmaf(u, ratio_a, fmaf(v, ratio_b, offset)))));
    }
}

void nn_mul_onnx(const Tensor *a, const Tensor *b, const Tensor *y)
{
    const float ratio = scale(a) * scale(b) / scale(y);
    Walk left = nn_broadcast(a, y), right = nn_broadcast(b, y);
    for (size_t i = 0; i < y->size; i++) {
        const float u = (float)nn_load_steps(a, nn_next(&left)), v = (float)nn_load_steps(b, nn_next(&right));
        const float steps = u * v * ratio;
        nn_store_raw(y, i, nn_whole(rintf(steps + zero_point(y))));
    }
}
