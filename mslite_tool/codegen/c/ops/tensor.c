#include "tensor.h"

Axis nn_axis(const Tensor *t, int axis)
{
    Axis around = {1, (size_t)t->shape[axis], 1};
    for (int i = 0; i < axis; i++)
        around.outer *= (size_t)t->shape[i];
    for (int i = axis + 1; i < t->rank; i++)
        around.inner *= (size_t)t->shape[i];
    return around;
}

size_t nn_item_bytes(const Tensor *t)
{
    static const uint8_t bytes[] = {
        [NN_FLOAT32] = 4, [NN_FLOAT64] = 8, [NN_INT8] = 1,  [NN_UINT8] = 1,
        [NN_INT16] = 2,   [NN_INT32] = 4,   [NN_INT64] = 8, [NN_BOOL] = 1,
    };
    return bytes[t->type];
}
