#include "gather.h"

#include <string.h>

void nn_gather(const Tensor *x, const Tensor *y, int axis, const Tensor *indices)
{
    const Axis in = nn_axis(x, axis);
    const size_t bytes = in.inner * nn_item_bytes(x);
    char *out = y->data;
    for (size_t outer = 0; outer < in.outer; outer++)
        for (size_t i = 0; i < indices->size; i++, out += bytes)
            memcpy(out, (const char *)x->data + (outer * in.extent + (size_t)nn_load_raw(indices, i)) * bytes, bytes);
}
